//! `dipnet try`: each step's requests, rows and paths, as tables.

use console::{Term, measure_text_width, style};
use dipnet::{Client, StepTrial, TriedRequest, TriedRow};

use crate::exit::{Exit, Stop};
use crate::pass::block_on;
use crate::text::{self, brief, counted, inert, padded};
use crate::{args, signals};

/// The width to keep to off a terminal.
const PAPER_WIDTH: usize = 120;
/// A column is not cut to less than this.
const NARROWEST: usize = 32;
const INDENT: &str = "    ";

pub fn show(args: args::Try) -> Result<Exit, Stop> {
    signals::listen();
    let job = args.job.load()?;
    let client = Client::new(args.settings.over(job.settings()))?;
    let trial = block_on(client.trial(&job))??;
    trial.warnings.iter().for_each(|warning| text::tell(&text::warning(warning)));
    let width = Term::stdout().size_checked().map_or(PAPER_WIDTH, |(_, columns)| columns.into());
    let steps: Vec<_> = trial.steps.iter().map(|step| describe(step, width).join("\n") + "\n").collect();
    text::emit(steps.join("\n"))?;
    let failed = trial.steps.iter().flat_map(|step| &step.requests).any(|request| request.failure.is_some());
    Ok(if failed { Exit::SomeFailed } else { Exit::Done })
}

fn describe(step: &StepTrial, width: usize) -> Vec<String> {
    let mut lines = vec![style(format!("step {}", inert(&step.name))).bold().to_string()];
    if step.requests.is_empty() {
        lines.push("  not tried: it was given no rows".into());
    }
    lines.extend(step.requests.iter().flat_map(|request| describe_request(request, width)));
    let rows: Vec<_> = step.requests.iter().flat_map(|request| &request.rows).collect();
    lines
        .extend(table(&rows, width.saturating_sub(INDENT.len() + 1)).into_iter().map(|line| format!("{INDENT}{line}")));
    let mut paths: Vec<_> = rows.iter().flat_map(|row| &row.paths).chain(&step.paths).collect();
    paths.sort_by_key(|(label, _)| *label != "save");
    for (label, path) in paths {
        let line = format!("  {label:7} {}", inert(path));
        if !lines.contains(&line) {
            lines.push(line);
        }
    }
    lines.extend(step.hints.iter().map(|hint| format!("  {} {}", style("note:").yellow().bold(), inert(hint))));
    lines
}

fn describe_request(request: &TriedRequest, width: usize) -> Vec<String> {
    let mut lines = Vec::from_iter(request.asked.iter().map(|asked| format!("  {}", inert(asked))));
    let mut detail = |label: &str, words: &str| lines.push(format!("{INDENT}{label} {words}"));
    if !request.body.is_empty() {
        detail("sent", &brief(&request.body, 2 * width));
    }
    if let Some(status) = request.status {
        detail(&status.to_string(), &format!("{}, {}", text::size(request.bytes), counted(request.row_count, "row")));
    }
    request.next.iter().for_each(|next| detail("next", &inert(next)));
    if let Some(first) = request.links.first() {
        detail("follow", &format!("{}, such as {}", counted(request.links.len() as u64, "link"), inert(first)));
    }
    if let Some((kind, why)) = &request.failure {
        detail(&style("failed").red().bold().to_string(), &format!("with {kind}: {}", inert(why)));
    }
    lines
}

/// A column for each field where they fit in `width`, and else a line for each field.
fn table(rows: &[&TriedRow], width: usize) -> Vec<String> {
    let mut names = Vec::new();
    for (name, _) in rows.iter().flat_map(|row| &row.fields) {
        if !names.contains(&name) {
            names.push(name);
        }
    }
    let cell = |row: &TriedRow, name: &String| {
        let value = row.fields.iter().find(|(known, _)| known == name).and_then(|(_, value)| value.as_deref());
        brief(value.unwrap_or("(empty)"), width)
    };
    let columns: Vec<Vec<String>> = names
        .iter()
        .map(|name| [brief(name, NARROWEST)].into_iter().chain(rows.iter().map(|row| cell(row, name))).collect())
        .collect();
    let natural: Vec<_> =
        columns.iter().map(|cells| cells.iter().map(|cell| measure_text_width(cell)).max().unwrap_or(0)).collect();
    let fits = |cap: &usize| natural.iter().map(|natural| natural.min(cap) + 2).sum::<usize>() <= width + 2;
    match (NARROWEST..=width).rev().find(fits) {
        _ if columns.is_empty() => Vec::new(),
        Some(cap) => {
            let line = |n: usize| {
                let cells = columns
                    .iter()
                    .zip(&natural)
                    .map(|(cells, &natural)| padded(&brief(&cells[n], cap), natural.min(cap)));
                cells.collect::<Vec<_>>().join("  ").trim_end().to_owned()
            };
            let rule = natural.iter().map(|&natural| "-".repeat(natural.min(cap))).collect::<Vec<_>>().join("  ");
            [style(line(0)).bold().to_string(), rule].into_iter().chain((1..=rows.len()).map(line)).collect()
        }
        None => {
            let label = columns.iter().map(|cells| measure_text_width(&cells[0])).max().unwrap_or(0);
            let room = width.saturating_sub(label + 2).max(8);
            let field = |cells: &Vec<String>, n: usize| {
                format!("{}  {}", style(padded(&cells[0], label)).bold(), brief(&cells[n], room))
            };
            let row = |n| [format!("-- row {n}")].into_iter().chain(columns.iter().map(move |cells| field(cells, n)));
            (1..=rows.len()).flat_map(row).collect()
        }
    }
}
