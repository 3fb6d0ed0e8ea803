//! What the live display shows: a line for each step, and one for each host that is being waited for.

use std::time::Duration;

use console::{measure_text_width, style};
use dipnet::{Progress, StepProgress};

use crate::text;

const HOSTS_SHOWN: usize = 3;
/// The columns after a step's name and bar, and the order in which a narrow terminal loses them.
const FIGURES: usize = 6;
const LEAST_NEEDED_FIRST: [usize; FIGURES - 1] = [4, 3, 2, 5, 1];

/// The whole display, within `width` and `height`. Rates are those since `before`.
pub fn frame(now: &Progress, before: &Progress, width: usize, height: usize) -> String {
    // A line that fills the last column wraps on some terminals.
    let width = width.saturating_sub(1).max(1);
    let seconds = now.elapsed.saturating_sub(before.elapsed).as_secs_f64().max(0.001);
    let unstarted = StepProgress::default();
    let earlier = before.steps.iter().chain(std::iter::repeat(&unstarted));
    let figures: Vec<_> = now.steps.iter().zip(earlier).map(|(step, was)| figures(step, was, seconds)).collect();
    let names: Vec<_> = now.steps.iter().map(|step| text::brief(&step.name, (width / 4).max(4))).collect();

    let name_width = names.iter().map(|name| measure_text_width(name)).max().unwrap_or(0);
    let mut widths: [usize; FIGURES] =
        std::array::from_fn(|n| figures.iter().map(|row| measure_text_width(&row[n])).max().unwrap_or(0));
    let taken = |widths: &[usize]| name_width + widths.iter().filter(|&&w| w > 0).map(|w| w + 2).sum::<usize>();
    for column in LEAST_NEEDED_FIRST {
        if taken(&widths) > width {
            widths[column] = 0;
        }
    }
    // In steps of ten, so that the bar does not twitch as the figures change length.
    let bar_width = (width.saturating_sub(taken(&widths) + 2) / 10 * 10).min(40);

    let mut lines = Vec::new();
    for ((step, name), figures) in now.steps.iter().zip(&names).zip(&figures) {
        let mut cells = vec![style(text::padded(name, name_width)).for_stderr().bold().to_string()];
        cells.extend((bar_width > 0).then(|| bar(step, bar_width)));
        for (figure, &width) in figures.iter().zip(&widths).filter(|(_, width)| **width > 0) {
            cells.push(console::pad_str(figure, width, console::Alignment::Right, None).into_owned());
        }
        lines.push(cells.join("  "));
    }
    for (host, left) in now.waits.iter().take(HOSTS_SHOWN) {
        lines.push(format!("{} {} for {}", text::notable("waiting"), text::span(*left), text::inert(host)));
    }
    if now.waits.len() > HOSTS_SHOWN {
        lines.push(format!("and for {}", text::counted((now.waits.len() - HOSTS_SHOWN) as u64, "more host")));
    }
    // In a low terminal the first steps go, since they end first.
    let shown = &lines[lines.len().saturating_sub(height.saturating_sub(1).max(1))..];
    shown.iter().map(|line| console::truncate_str(line, width, "…")).collect::<Vec<_>>().join("\n")
}

fn done(step: &StepProgress) -> u64 {
    step.counts.ok + step.counts.failed + step.counts.skipped
}

/// Done of known, failures, requests a second, bytes, bytes a second, and time left.
fn figures(step: &StepProgress, was: &StepProgress, seconds: f64) -> [String; FIGURES] {
    let rate = step.ended_here.saturating_sub(was.ended_here) as f64 / seconds;
    let flow = step.bytes.saturating_sub(was.bytes) as f64 / seconds;
    let estimates = [step.counts.pending as f64 / rate, step.bytes_left as f64 / flow];
    let left = estimates.into_iter().filter_map(|seconds| Duration::try_from_secs_f64(seconds).ok()).max();
    let busy = step.counts.pending > 0;
    let when = |shown: bool, figure: String| if shown { figure } else { String::new() };
    [
        format!("{}/{}", text::number(done(step)), text::number(done(step).saturating_add(step.counts.pending))),
        when(step.counts.failed > 0, text::bad(format!("{} failed", text::number(step.counts.failed))).to_string()),
        when(busy, if rate < 10.0 { format!("{rate:.1}/s") } else { format!("{}/s", text::number(rate as u64)) }),
        text::size(step.bytes),
        when(busy, format!("{}/s", text::size(flow as u64))),
        left.filter(|left| busy && !left.is_zero()).map(|left| text::span(left) + " left").unwrap_or_default(),
    ]
}

fn bar(step: &StepProgress, width: usize) -> String {
    let share = match (done(step), step.counts.pending) {
        (0, _) if step.bytes_left > 0 => step.bytes as f64 / (step.bytes as f64 + step.bytes_left as f64),
        (done, pending) => done as f64 / (done as f64 + pending as f64).max(1.0),
    };
    let full = (share * width as f64) as usize;
    // ASCII, since terminals set up for Chinese may draw box characters two columns wide.
    let (full, rest) = ("=".repeat(full), "-".repeat(width.saturating_sub(full)));
    format!("{}{}", style(full).for_stderr().cyan().bold(), style(rest).for_stderr().dim())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn halfway() -> Progress {
        let mut progress = Progress::default();
        for (name, ok, failed, pending) in [("目录", 1, 0, 0), ("西游记的每一回正文\x1b[2J", 998, 2, 1000)] {
            let mut step = StepProgress::default();
            step.name = name.into();
            step.counts = dipnet::Counts { ok, failed, skipped: 0, pending };
            (step.ended_here, step.bytes) = (ok + failed, ok << 10);
            progress.steps.push(step);
        }
        progress.waits.push(("example.com:443".into(), Duration::from_secs(12)));
        progress.elapsed = Duration::from_secs(20);
        progress
    }

    #[test]
    fn a_frame_fits_any_terminal() {
        for (width, height) in (2..200).zip((2..6).cycle()) {
            let frame = frame(&halfway(), &Progress::default(), width, height);
            assert!(frame.lines().all(|line| measure_text_width(line) < width), "{width}: {frame}");
            assert!(frame.lines().count() < height && !frame.contains("\x1b[2J"), "{frame}");
            assert!(width < 24 || height < 3 || frame.contains("1,000/2,000"), "{width}: {frame}");
        }
    }

    #[test]
    fn a_wide_frame_has_every_figure() {
        let frame = frame(&halfway(), &Progress::default(), 140, 24);
        for figure in ["2 failed", "50/s", "998.00 KiB", "49.90 KiB/s", "20 s left", "12 s for example.com:443"] {
            assert!(frame.contains(figure), "{figure}: {frame}");
        }
    }
}
