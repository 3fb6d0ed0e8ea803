//! The last words of a run: what was done, what failed and why, and what to do next.

use std::path::Path;

use dipnet::{Cause, Counts, FaultKind, Outcome, Summary, Written};

use crate::text::{self, counted, inert};

const EXAMPLES_SHOWN: usize = 5;
const FILES_SHOWN: usize = 10;

/// The summary of a run into the folder `out`, or of a `fetch`. A `queued` run shares its pass with other workers.
pub fn describe(summary: &Summary, out: Option<&Path>, queued: bool) -> String {
    let mut lines = vec![headline(summary, queued)];
    if let Some(out) = out {
        lines.extend(files(summary, out).into_iter().map(|line| format!("  {line}")));
    }
    for cause in &summary.causes {
        lines.push(format!("{} {}", text::bad("Failed:"), title(cause.kind, cause.status, cause.count)));
        lines.extend(explain(cause.kind, cause.status, cause.count, cause.examples.iter()));
    }
    lines.extend(summary.warnings.iter().map(|warning| text::warning(warning).trim_end().to_owned()));
    lines.extend(
        out.and_then(|out| next_step(summary, out, queued)).map(|next| format!("{} {next}", text::notable("Next:"))),
    );
    lines.join("\n") + "\n"
}

fn headline(summary: &Summary, queued: bool) -> String {
    let state = match summary {
        _ if summary.interrupted => text::notable("Stopped"),
        _ if summary.failed > 0 => text::notable("Finished"),
        _ => text::good("Done"),
    };
    let resumed = match summary.resumed {
        _ if queued => ", by all workers",
        true => ", with the run that was stopped",
        false => "",
    };
    let (time, bytes) = (text::span(summary.elapsed), text::size(summary.bytes));
    format!("{state} in {time}: {}{resumed}; {bytes} received", tally(counts(summary)))
}

pub fn counts(summary: &Summary) -> Counts {
    Counts { ok: summary.ok, failed: summary.failed, skipped: summary.skipped, pending: summary.pending }
}

/// "98 ok, 2 failed".
pub fn tally(counts: Counts) -> String {
    let others = [(counts.failed, "failed"), (counts.skipped, "skipped"), (counts.pending, "pending")];
    let shown = [(counts.ok, "ok")].into_iter().chain(others.into_iter().filter(|(count, _)| *count > 0));
    shown.map(|(count, word)| format!("{} {word}", text::number(count))).collect::<Vec<_>>().join(", ")
}

fn files(summary: &Summary, out: &Path) -> Vec<String> {
    let mut lines = Vec::new();
    if summary.saved > 0 {
        let folder = if out == Path::new(".") { "this folder".to_owned() } else { inert(&out.to_string_lossy()) };
        lines.push(format!("saved {} in {folder}", counted(summary.saved, "file")));
    }
    if summary.reused > 0 {
        lines
            .push(format!("skipped {} already saved; --fresh asks for everything", counted(summary.reused, "request")));
    }
    // A job may join thousands of files, and those with something wrong must not be crowded out.
    let mut written: Vec<&Written> = summary.written.iter().collect();
    written.sort_by_key(|file| file.gaps.is_empty() && file.previous.is_none());
    let inside = |path: &str| inert(&out.strip_prefix(".").unwrap_or(out).join(path).to_string_lossy());
    for file in written.iter().take(FILES_SHOWN) {
        lines.push(format!("wrote {} ({})", inside(&file.path), counted(file.rows, "row")));
        lines.extend(file.previous.iter().map(|kept| format!("  the earlier one is kept as {}", inside(kept))));
        lines.extend(file.gaps.iter().map(|url| format!("  {} {}", text::bad("gap:"), inert(url))));
    }
    if written.len() > FILES_SHOWN {
        lines.push(format!("and {}", counted((written.len() - FILES_SHOWN) as u64, "more file")));
    }
    lines
}

fn next_step(summary: &Summary, out: &Path, queued: bool) -> Option<String> {
    if summary.interrupted {
        return Some("run the same command to resume.".to_owned());
    }
    let named = |cause: &Cause| cause.examples.len().min(EXAMPLES_SHOWN) as u64;
    let place = if queued { "--queue URL".to_owned() } else { format!("-o {}", text::typed(out)) };
    let listing = match summary.causes.iter().any(|cause| cause.count > named(cause)) {
        true => format!(" `dipnet status {place} --json` lists every failure."),
        false => String::new(),
    };
    (summary.failed > 0).then(|| format!("add --retry-failed to ask only for what failed.{listing}"))
}

/// "3 requests, status 404".
pub fn title(kind: FaultKind, status: Option<u16>, count: u64) -> String {
    let status = status.filter(|_| kind == FaultKind::Status).map(|status| format!(" {status}")).unwrap_or_default();
    format!("{}, {kind}{status}", counted(count, "request"))
}

/// The lines under a cause's title: the first of its `count` failures, and advice.
pub fn explain<'a>(
    kind: FaultKind,
    status: Option<u16>,
    count: u64,
    examples: impl Iterator<Item = &'a Outcome>,
) -> Vec<String> {
    let (mut lines, mut shown, mut last_message) = (Vec::new(), 0, None);
    for example in examples.take(EXAMPLES_SHOWN) {
        let named =
            if example.url.is_empty() { format!("the row {}", example.row.to_json()) } else { example.url.clone() };
        lines.push(format!("  {}", text::brief(&named, 400)));
        if example.message != last_message {
            last_message.clone_from(&example.message);
            lines.extend(last_message.iter().map(|message| format!("    {}", text::brief(message, 600))));
        }
        shown += 1;
    }
    if count > shown {
        lines.push(format!("  and {} more", text::number(count - shown)));
    }
    lines.extend(advice(kind, status).map(|advice| format!("  hint: {advice}")));
    lines
}

/// What usually mends a kind of failure, where its own message does not say.
pub fn advice(kind: FaultKind, status: Option<u16>) -> Option<&'static str> {
    Some(match (kind, status) {
        (FaultKind::Status, Some(401 | 403)) => {
            "the site may want a login or a browser: see --cookies, -H and --user-agent"
        }
        (FaultKind::Status, Some(407)) => "give the proxy's credentials: --proxy http://USER:PASSWORD@HOST:PORT",
        (FaultKind::Status, Some(429 | 503)) => "the site is refusing traffic: try later, or with a lower --rate",
        (FaultKind::Status, Some(500..)) => "the fault is the server's, and may pass: try later, or raise --retries",
        (FaultKind::Dns, _) => "check the host's spelling and the network",
        (FaultKind::Connect, _) => "check the address, the network and any proxy",
        (FaultKind::Timeout, _) => "for a slow site, raise --timeout or --deadline, or lower --per-host",
        (FaultKind::Truncated, _) => "for a connection that keeps breaking, raise --retries",
        (FaultKind::Extract, _) => "for a job file, `dipnet try` shows what the reply holds instead",
        _ => return None,
    })
}
