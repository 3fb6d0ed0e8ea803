//! What kind of list a text is, going by its first lines.

use std::sync::Arc;

use super::UrlColumn;
use super::cells::{self, Cell, Separator, is_url};
use super::lines::Lines;
use super::source::Source;
use super::table::{self, Record, Table};
use crate::Row;

/// How many rows are looked at.
pub(super) const HEAD: usize = 200;

/// More lines than this above the first URL are no title, but lines that are no URLs.
const MOST_TITLE_LINES: usize = 10;

pub(super) struct Layout {
    pub format: Format,
    /// The lines of titles and header.
    pub passed_over: u64,
    pub columns: Option<Vec<Arc<str>>>,
    pub url_column: Option<Arc<str>>,
}

pub(super) enum Format {
    Plain,
    JsonLines,
    Table(Table),
}

impl Layout {
    pub fn of_text(source: &Source, extension: &str, wanted: &UrlColumn) -> Result<Self, String> {
        let mut lines = Lines::new(source);
        let read = std::iter::from_fn(|| {
            lines.next().map(|(number, line)| (number, line.map(|line| cells::entry(line).map(String::from))))
        });
        let mut entries = Vec::new();
        for (number, line) in read.filter(|(_, line)| *line != Ok(None)).take(HEAD) {
            match line {
                Err(cause) if entries.is_empty() => {
                    return Err(format!("line {number}: {cause}; a list has an entry a line"));
                }
                line => entries.extend(line.ok().flatten().map(|line| (number, line))),
            }
        }
        let Some((first_number, first)) = entries.first() else { return Ok(Self::plain(0)) };
        let start: String =
            first.chars().filter(|c| !c.is_whitespace()).take(9).collect::<String>().to_ascii_lowercase();
        if entries.iter().filter(|(_, line)| line.contains('\0')).count() * 2 >= entries.len()
            || start.starts_with("%pdf")
        {
            return Err("it is not text; lists are plain text, CSV, TSV, JSON Lines or xlsx".into());
        }
        if ["<!doctype", "<html", "<?xml", "{\\rtf"].iter().any(|markup| start.starts_with(markup)) {
            return Err("it is a web page, XML or rich text; save it as plain text, CSV or xlsx".into());
        }
        if ["[", "{"].contains(&&*start) || start.starts_with("[{") || start.starts_with("[\"") {
            return Err(
                "it is one JSON document, where JSON Lines has an object a line; `jq -c '.[]'` converts a list".into(),
            );
        }
        if entries.iter().filter(|(_, line)| line.starts_with("{\"") || line.starts_with("{ ")).count() * 2
            >= entries.len()
        {
            return Self::json_lines(&entries, wanted);
        }

        let stated = stated_separator(source, *first_number);
        let after = if stated.is_some() { *first_number } else { 0 };
        let is_sheet = stated.is_some() || ["csv", "tsv", "tab"].contains(&extension);
        let candidates = stated.map_or(vec!['，', '|', ',', ';', '\t'], |separator| vec![separator]);
        let split = |separator| (separator, head(source, Separator::Char(separator), after));
        let best = candidates.into_iter().map(split).max_by_key(|(_, records)| fit(records));
        if let Some((separator, records)) = best
            && is_table(&records, separator, is_sheet, wanted)
        {
            return table::layout(&records, Separator::Char(separator), wanted);
        }

        // One column. Above its URLs stands a header, a title or nothing.
        entries.retain(|(number, _)| *number > after);
        let titles = title_lines(&entries, wanted);
        let has_header = match wanted {
            UrlColumn::Named(name) => name != "line",
            _ => {
                let has_urls = entries.iter().any(|(_, line)| is_url(line));
                let above = if entries.len() == 1 { &entries[..] } else { &entries[..titles] };
                let named = above.last().is_some_and(|(_, line)| table::url_name_rank(line) == table::EXACT);
                named || is_sheet && (titles > 0 || !has_urls && *wanted == UrlColumn::NotNeeded)
            }
        };
        if has_header {
            return table::layout(&head(source, Separator::None, after), Separator::None, wanted);
        }
        Ok(Self::plain(entries[..titles].last().map_or(after, |(number, _)| *number)))
    }

    fn plain(passed_over: u64) -> Self {
        let line = Arc::<str>::from("line");
        Self { format: Format::Plain, passed_over, columns: Some(vec![line.clone()]), url_column: Some(line) }
    }

    fn json_lines(entries: &[(u64, String)], wanted: &UrlColumn) -> Result<Self, String> {
        let mut urls = indexmap::IndexMap::<Arc<str>, usize>::new();
        for row in entries.iter().filter_map(|(_, line)| Row::from_json(line.as_bytes()).ok()) {
            for (name, value) in row.iter() {
                *urls.entry(name.clone()).or_default() +=
                    usize::from(value.as_str().map(cells::trim).is_some_and(is_url));
            }
        }
        let columns: Vec<_> = urls.into_iter().collect();
        let picked = table::pick_url_column(&columns, wanted)?.filter(|_| *wanted != UrlColumn::NotNeeded);
        let url_column = picked.map(|at| columns[at].0.clone());
        Ok(Self { format: Format::JsonLines, passed_over: 0, columns: None, url_column })
    }
}

/// The separator that Excel's `sep=;` line names.
fn stated_separator(source: &Source, first_number: u64) -> Option<char> {
    let mut lines = Lines::new(source);
    for _ in 1..first_number {
        lines.next()?.1.ok()?;
    }
    let (key, separator) = lines.next()?.1.ok()?.trim_start_matches('"').split_once('=')?;
    separator.chars().next().filter(|c| key.eq_ignore_ascii_case("sep") && !c.is_alphanumeric())
}

/// The first rows below line `after`.
pub(super) fn head(source: &Source, separator: Separator, after: u64) -> Vec<Record> {
    let mut lines = Lines::new(source);
    let records = std::iter::from_fn(|| cells::next_record(&mut lines, separator)).take(HEAD);
    let records = records.filter_map(|(line, cells)| Some(Record { line, cells: cells.ok()? }));
    records.filter(|record| record.line > after).collect()
}

/// How well a separator explains the lines: by the URLs that it sets apart, then by how many rows agree in width.
fn fit(records: &[Record]) -> (usize, usize) {
    let split = || records.iter().filter(|record| record.cells.len() > 1 && !record.is_comment());
    let width = table::commonest(split().map(|record| record.cells.len()));
    (split().filter(|record| record.has_url()).count(), split().filter(|record| record.cells.len() == width).count())
}

/// Whether the separator divides cells, rather than being part of the URLs or phrases of a plain list.
fn is_table(records: &[Record], separator: char, is_sheet: bool, wanted: &UrlColumn) -> bool {
    let records: Vec<_> = records.iter().filter(|record| !record.is_comment()).collect();
    let is_split = |record: &&Record| record.cells.len() > 1;
    let Some(first_url) = records.iter().position(|record| record.has_url()) else {
        let most_split = records.iter().copied().filter(is_split).count() * 2 > records.len();
        let names_url = records.first().is_some_and(|first| is_split(first) && first.names_url());
        let tabbed = separator == '\t' && most_split;
        let asked = is_sheet && (most_split || records.first().is_some_and(is_split)) && separator != '，';
        return names_url || tabbed || asked || most_split && matches!(wanted, UrlColumn::Named(_));
    };
    let with_urls = || records.iter().copied().filter(|record| record.has_url());
    let headers = || records[..first_url].iter().copied();
    let most = |test: fn(&Record) -> bool| with_urls().filter(|record| test(record)).count() * 2 > with_urls().count();
    let one_column =
        headers().next_back().is_some_and(|last| last.cells.len() == 1 && last.url_name_rank() == table::EXACT);
    let header_fits = |header: &Record| {
        is_split(&header)
            && (is_sheet && header.names_url()
                || with_urls().all(|row| is_split(&row))
                || header.url_name_rank() == table::EXACT)
    };
    // A URL never holds a tab, nor comes second.
    most(|record| !record.cells.first().is_some_and(Cell::has_url))
        || separator == '\t' && with_urls().any(|record| is_split(&record))
        || !one_column && headers().any(header_fits)
        || !one_column && is_sheet && with_urls().all(|record| is_split(&record))
}

/// How many entries above the first URL are a title. One that looks like a mistyped URL is not, and so is reported.
fn title_lines(entries: &[(u64, String)], wanted: &UrlColumn) -> usize {
    let above = entries.iter().take_while(|(_, line)| !table::resembles_url(line)).count();
    let urls = entries.iter().filter(|(_, line)| is_url(line)).count();
    // A job's list may be of search words, with the odd URL among them.
    let is_of_urls = urls > 0 && (*wanted != UrlColumn::NotNeeded || urls * 2 >= entries.len());
    if is_of_urls && above <= MOST_TITLE_LINES { above } else { 0 }
}
