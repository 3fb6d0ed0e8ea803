//! Lines to cells.
//!
//! A CSV library would let one unclosed quote swallow the rest of the file in silence, and does not take a space before
//! a quote. Here such a line fails alone.

use minijinja::Value;

use super::lines::{LONGEST, Line, Lines};
use crate::extract::json;

/// The most lines that one quoted cell may span.
const MOST_LINES: usize = 1000;

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Cell {
    pub value: Value,
    /// Where a spreadsheet's cell leads, if its text does not say.
    pub link: Option<Value>,
}

impl Cell {
    pub fn new(text: &str) -> Self {
        let text = trim(text);
        // Exports write `="007"` to keep Excel from dropping the zeros.
        let text = text
            .strip_prefix("=\"")
            .and_then(|rest| rest.strip_suffix('"'))
            .filter(|s| !s.contains('"'))
            .unwrap_or(text);
        Self { value: text.into(), link: None }
    }

    pub fn text(&self) -> Option<&str> {
        self.value.as_str()
    }

    pub fn is_blank(&self) -> bool {
        self.text() == Some("") && self.link.is_none()
    }

    pub fn has_url(&self) -> bool {
        self.link.is_some() || self.text().is_some_and(is_url)
    }
}

/// Drops white space, and the invisible marks that come with copied text and joined files.
pub(super) fn trim(text: &str) -> &str {
    text.trim_matches(|c: char| {
        c.is_whitespace() || matches!(c, '\u{feff}' | '\u{200b}'..='\u{200f}' | '\u{1a}' | '\0')
    })
}

pub(super) fn is_url(text: &str) -> bool {
    ["http://", "https://"]
        .iter()
        .any(|scheme| text.get(..scheme.len()).is_some_and(|s| s.eq_ignore_ascii_case(scheme)))
}

/// A plain list's line, less the quotes that Excel or a mail program puts around a URL. `None` if it is passed over.
pub(super) fn entry(line: &str) -> Option<&str> {
    let line = trim(line);
    let unquoted = || line.strip_prefix(['"', '\'', '<', '“'])?.strip_suffix(['"', '\'', '>', '”']).map(trim);
    match unquoted() {
        Some(inner) if inner.is_empty() || is_url(inner) => Some(inner),
        _ => Some(line),
    }
    .filter(|line| !line.is_empty() && !line.starts_with('#') && !line.starts_with("// ") && !is_fence(line))
}

/// Whether a line is the edge of a Markdown code block, copied along with the list.
fn is_fence(line: &str) -> bool {
    line.starts_with("```")
}

/// How a table's lines hold their cells.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Separator {
    Char(char),
    /// One column, whose URLs may hold any separator.
    None,
    /// A JSON list for each row, as a worksheet is spooled. A cell with a link is a pair.
    #[cfg_attr(not(feature = "xlsx"), allow(dead_code))]
    Sheet,
}

/// The next row of a table that is not blank.
pub(super) fn next_record(lines: &mut Lines, separator: Separator) -> Option<Line<Vec<Cell>>> {
    loop {
        let (number, line) = lines.next()?;
        let cells = match (line, separator) {
            (Err(cause), _) => Err(cause),
            (Ok(line), _) if line.is_empty() || is_fence(line) => continue,
            (Ok(line), Separator::Sheet) => Ok(from_sheet(line)),
            (Ok(line), Separator::None) => {
                Ok(split(entry(line).unwrap_or_default(), '\n').unwrap_or_else(|_| vec![Cell::new(line)]))
            }
            (Ok(line), Separator::Char(separator)) => match split(line, separator) {
                Ok(cells) => Ok(cells),
                Err(_) => {
                    let line = line.to_owned();
                    continued(line, lines, separator)
                }
            },
        };
        if !cells.as_ref().is_ok_and(|cells| cells.iter().all(Cell::is_blank)) {
            return Some((number, cells));
        }
    }
}

fn from_sheet(line: &str) -> Vec<Cell> {
    let cells = json::parse(line).ok().and_then(|list| list.try_iter().ok()).into_iter().flatten();
    cells
        .map(|value| {
            match value.as_object().and_then(|pair| pair.get_value(&0.into()).zip(pair.get_value(&1.into()))) {
                Some((value, link)) => Cell { value, link: Some(link) },
                None => Cell { value, link: None },
            }
        })
        .collect()
}

/// Reads on to the end of a quoted cell. If it has none, the lines after the first are given back.
fn continued(mut text: String, lines: &mut Lines, separator: char) -> Result<Vec<Cell>, String> {
    let mut ahead = Vec::new();
    while text.len() < LONGEST
        && ahead.len() < MOST_LINES
        && let Some((number, line)) = lines.next()
    {
        ahead.push((number, line.clone().map(String::from)));
        let Ok(line) = line else { break };
        text.extend(["\n", line]);
        match line.contains('"').then(|| split(&text, separator)) {
            Some(Ok(cells)) => return Ok(cells),
            Some(Err(Quote::Stray)) => break,
            Some(Err(Quote::Open)) | None => {}
        }
    }
    ahead.into_iter().rev().for_each(|line| lines.unread.push_front(line));
    Err("a quote (\") opens a cell and is never closed".to_owned())
}

enum Quote {
    /// The cell may go on in the next line.
    Open,
    /// What seemed to close the cell, lines later, opens another.
    Stray,
}

fn split(mut rest: &str, separator: char) -> Result<Vec<Cell>, Quote> {
    let mut cells = Vec::new();
    loop {
        let mut cell = None;
        if let Some(quoted) = rest.trim_start_matches([' ', '\u{feff}']).strip_prefix('"') {
            let (inside, after) = until_closing_quote(quoted).ok_or(Quote::Open)?;
            if trim(after.split(separator).next().unwrap_or_default()).is_empty() {
                (cell, rest) = (Some(Cell::new(&inside.replace("\"\"", "\""))), after);
            } else if inside.contains('\n') {
                return Err(Quote::Stray);
            }
        }
        let (bare, after) = rest.split_once(separator).map_or((rest, None), |(bare, after)| (bare, Some(after)));
        cells.push(cell.unwrap_or_else(|| Cell::new(bare)));
        match after {
            Some(after) => rest = after,
            None => return Ok(cells),
        }
    }
}

fn until_closing_quote(text: &str) -> Option<(&str, &str)> {
    let mut at = 0;
    loop {
        at += text[at..].find('"')?;
        if !text[at + 1..].starts_with('"') {
            return Some((&text[..at], &text[at + 1..]));
        }
        at += 2;
    }
}
