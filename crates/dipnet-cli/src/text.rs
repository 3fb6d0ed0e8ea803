//! Words for the terminal: harmless, coloured where that is wanted, and written without panicking.

use std::fmt::Display;
use std::io::{self, Write};
use std::path::Path;
use std::time::Duration;

use console::{StyledObject, style};

use crate::exit::Stop;

/// Writes to standard error, whose loss is no reason to stop working.
pub fn tell(text: &str) {
    let _ = io::stderr().write_all(text.as_bytes());
}

/// Writes data to standard output, at once.
pub fn emit(data: impl AsRef<[u8]>) -> Result<(), Stop> {
    let mut out = io::stdout().lock();
    out.write_all(data.as_ref())
        .and_then(|()| out.flush())
        .map_err(|cause| Stop::file("write to", Path::new("standard output"), &cause))
}

/// One line that a terminal only shows: control codes and direction overrides are spelled out.
pub fn inert(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}') {
            shown.extend(c.escape_default());
        } else {
            shown.push(c);
        }
    }
    shown
}

/// Like [`inert`], for a message laid out in lines, where a caret may stand under a tab.
pub fn inert_lines(text: &str) -> String {
    text.lines().map(|line| inert(&line.replace('\t', " "))).collect::<Vec<_>>().join("\n")
}

/// Like [`inert`], cut to `width` columns.
pub fn brief(text: &str, width: usize) -> String {
    // Combining marks have no width, so the columns alone would not bound the length.
    let end = text.floor_char_boundary(width * 8);
    console::truncate_str(&inert(&text[..end]), width, "…").into_owned()
}

/// Fills `text` with spaces to `width` columns.
pub fn padded(text: &str, width: usize) -> String {
    console::pad_str(text, width, console::Alignment::Left, None).into_owned()
}

pub fn bad<T: Display>(text: T) -> StyledObject<T> {
    style(text).for_stderr().red().bold()
}

pub fn good<T: Display>(text: T) -> StyledObject<T> {
    style(text).for_stderr().green().bold()
}

pub fn notable<T: Display>(text: T) -> StyledObject<T> {
    style(text).for_stderr().yellow().bold()
}

pub fn warning(message: &str) -> String {
    format!("{} {}\n", notable("warning:"), inert_lines(message))
}

/// "1,200".
pub fn number(count: u64) -> String {
    match count {
        ..1000 => count.to_string(),
        _ => format!("{},{:03}", number(count / 1000), count % 1000),
    }
}

/// "1 row", "1,200 rows".
pub fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", number(count), if count == 1 { "" } else { "s" })
}

pub fn size(bytes: u64) -> String {
    match bytes.checked_ilog(1024) {
        None | Some(0) => format!("{bytes} B"),
        Some(power) => {
            let prefix = ['K', 'M', 'G', 'T', 'P', 'E'][power as usize - 1];
            format!("{:.2} {prefix}iB", bytes as f64 / 1024f64.powi(power as i32))
        }
    }
}

/// A length of time, to the precision that a person cares for.
pub fn span(time: Duration) -> String {
    match time.as_secs() {
        0 if time.as_millis() < 10 => format!("{:.1} ms", time.as_secs_f64() * 1e3),
        0 => format!("{} ms", time.as_millis()),
        1..10 => format!("{:.1} s", time.as_secs_f64()),
        seconds @ 10..60 => format!("{seconds} s"),
        seconds @ 60..3600 => format!("{}m {:02}s", seconds / 60, seconds % 60),
        seconds => format!("{}h {:02}m", seconds / 3600, seconds / 60 % 60),
    }
}

/// A path as it would be typed in a shell.
pub fn typed(path: &Path) -> String {
    let path = inert(&path.to_string_lossy());
    let is_plain = path.chars().all(|c| c.is_alphanumeric() || "/\\._-:".contains(c));
    if is_plain { path } else { format!("\"{path}\"") }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_change_form_at_each_thousand() {
        assert_eq!([0, 999, 1000, 1_002_030].map(number), ["0", "999", "1,000", "1,002,030"]);
        assert_eq!(
            [0, 1023, 1024, 3 << 19, u64::MAX].map(size),
            ["0 B", "1023 B", "1.00 KiB", "1.50 MiB", "16.00 EiB"]
        );
    }
}
