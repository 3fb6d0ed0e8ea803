//! CSV that Excel opens with its text intact and no formula live.

use std::borrow::Cow;
use std::io::{self, Write};

use csv::{Terminator, WriterBuilder};

use super::table::{Cell, Limits, Table};

/// Excel's width. With no limit, rows that each bring a new field would make a file of quadratic size.
pub(super) const LIMITS: Limits = Limits { format: "a .csv file", columns: 16_384, rows: u64::MAX };

pub(super) fn write(mut out: impl Write, table: Table) -> io::Result<u64> {
    // Without the byte-order mark, Excel reads the file in the system's legacy encoding.
    out.write_all("\u{feff}".as_bytes())?;
    let mut out = WriterBuilder::new().terminator(Terminator::CRLF).from_writer(out);
    if !table.columns.is_empty() {
        out.write_record(table.columns.keys().map(|name| defused(name)))?;
    }
    let count = table.each(|cells| {
        Ok(out.write_record(cells.iter().map(|cell| match cell {
            Cell::Text(text) => defused(text),
            other => Cow::Borrowed(other.as_str().as_bytes()),
        }))?)
    })?;
    out.flush()?;
    Ok(count)
}

/// The text, with an apostrophe wherever a spreadsheet could see a formula begin.
///
/// Some locales split at `;`. Quoting the cell would not stop that, since there a quote after a comma is plain text.
fn defused(text: &str) -> Cow<'_, [u8]> {
    // Past the start, an apostrophe spoils the text for everyone else, so only a call or a link to a program gets one.
    let harms = |&(at, piece): &(usize, &str)| {
        if at == 0 { is_formula(text) } else { is_formula(piece) && piece.contains(['(', '|']) }
    };
    if !text.split(';').enumerate().any(|piece| harms(&piece)) {
        return Cow::Borrowed(text.as_bytes());
    }
    let pieces =
        text.split(';').enumerate().map(|piece| format!("{}{}", if harms(&piece) { "'" } else { "" }, piece.1));
    Cow::Owned(pieces.collect::<Vec<_>>().join(";").into_bytes())
}

/// A lone `-` or `-1.5` is none.
fn is_formula(text: &str) -> bool {
    let is_negative_number =
        || text.strip_prefix('-').is_some_and(|rest| rest.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.'));
    // After `;`, a doubled quote reads as nothing.
    let visible =
        text.trim_start_matches(|letter: char| letter.is_whitespace() || letter.is_control() || letter == '"');
    let starts_formula = visible.starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
    text.starts_with(['\t', '\r']) || (starts_formula && !is_negative_number())
}
