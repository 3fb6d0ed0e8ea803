//! A table's header and its column of URLs, going by its first rows.

use std::sync::Arc;

use minijinja::Value;

use super::UrlColumn;
use super::cells::{Cell, Separator};
use super::layout::{Format, Layout};
use crate::Row;

/// Words for a URL in a header, in lower case.
const URL_WORDS: [&str; 15] = [
    "url",
    "link",
    "href",
    "uri",
    "src",
    "链接",
    "网址",
    "地址",
    "連結",
    "網址",
    "リンク",
    "링크",
    "ссылка",
    "lien",
    "enlace",
];

/// The rank of a header that is one of those words and no more.
pub(super) const EXACT: u8 = 2;

pub(super) struct Record {
    pub line: u64,
    pub cells: Vec<Cell>,
}

impl Record {
    pub fn has_url(&self) -> bool {
        self.cells.iter().any(Cell::has_url)
    }

    pub fn url_name_rank(&self) -> u8 {
        self.cells.iter().filter_map(Cell::text).map(url_name_rank).max().unwrap_or(0)
    }

    pub fn names_url(&self) -> bool {
        self.url_name_rank() > 0
    }

    /// A lone `#` heads a column of row numbers.
    pub fn is_comment(&self) -> bool {
        self.cells.first().and_then(Cell::text).is_some_and(|text| text.starts_with('#') && text.len() > 1)
    }

    fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.is_blank()).count()
    }

    fn has_url_at(&self, column: usize) -> bool {
        self.cells.get(column).is_some_and(Cell::has_url)
    }
}

pub(super) struct Table {
    pub separator: Separator,
    /// Empty if there is none.
    header: Vec<Cell>,
    columns: Vec<Column>,
}

struct Column {
    name: Arc<str>,
    at: usize,
    /// Takes a cell's hyperlink rather than its text.
    linked: bool,
}

impl Table {
    /// Whether a row is a remark, or the header again, as in files that were joined.
    pub fn passes_over(&self, cells: &[Cell]) -> bool {
        let is_remark =
            self.header.len() > 1 && matches!(cells, [only] if only.text().is_some_and(|text| text.starts_with('#')));
        is_remark || cells == self.header
    }

    pub fn row(&self, cells: &[Cell]) -> Result<Row, String> {
        let (most, used) = (self.header.len(), cells.iter().rposition(|cell| !cell.is_blank()).map_or(0, |at| at + 1));
        if let Separator::Char(separator) = self.separator
            && (1..used).contains(&most)
        {
            return Err(format!(
                "it has {used} cells under a header of {most}; put quotes around a cell that holds {separator:?}"
            ));
        }
        let field = |column: &Column| {
            let cell = cells.get(column.at);
            let value = cell.map(|cell| cell.link.as_ref().filter(|_| column.linked).unwrap_or(&cell.value));
            (column.name.clone(), value.cloned().unwrap_or_else(|| Value::from("")))
        };
        Ok(Row::from_distinct(self.columns.iter().map(field).collect()))
    }
}

pub(super) fn layout(records: &[Record], separator: Separator, wanted: &UrlColumn) -> Result<Layout, String> {
    let (header, body) = find_header(records, wanted);
    let passed_over = header.map_or_else(|| body.first().map_or(0, |first| first.line - 1), |header| header.line);
    let header = header.map_or(Vec::new(), |header| header.cells.clone());
    let cells_at = |at: usize| body.iter().filter_map(move |record| record.cells.get(at));
    let width = match separator {
        Separator::Char(_) if !header.is_empty() => header.len(),
        _ => records.iter().map(|record| record.cells.len()).max().unwrap_or(0),
    };

    let mut columns: Vec<Column> = Vec::new();
    for at in 0..width {
        let name = match header.get(at).filter(|cell| !cell.is_blank()) {
            Some(cell) => cell.value.to_string(),
            None if cells_at(at).all(Cell::is_blank) => continue,
            None => format!("column_{}", at + 1),
        };
        columns.push(Column { linked: url_name_rank(&name) > 0, name: unused(&name, &columns), at });
    }
    if let ([only], []) = (&mut columns[..], &header[..]) {
        (only.name, only.linked) = ("line".into(), true);
    }

    let count = |column: &Column| (column.name.clone(), cells_at(column.at).filter(|cell| cell.has_url()).count());
    let mut url_column = None;
    if let Some(picked) = pick_url_column(&columns.iter().map(count).collect::<Vec<_>>(), wanted)? {
        let Column { at, linked, .. } = columns[picked];
        if !linked && cells_at(at).any(|cell| cell.link.is_some()) {
            // Titles that are also links give two fields.
            columns.push(Column { name: unused("url", &columns), at, linked: true });
            url_column = columns.last().map(|column| column.name.clone());
        } else {
            if header.is_empty() && columns.len() > 1 {
                columns[picked].name = "url".into();
            }
            columns[picked].linked = true;
            url_column = Some(columns[picked].name.clone());
        }
    }
    let names = columns.iter().map(|column| column.name.clone()).collect();
    Ok(Layout {
        format: Format::Table(Table { separator, header, columns }),
        passed_over,
        columns: Some(names),
        url_column,
    })
}

/// `name`, or `name_2` if that is taken.
fn unused(name: &str, columns: &[Column]) -> Arc<str> {
    let mut names = std::iter::once(name.to_owned()).chain((2..).map(|n| format!("{name}_{n}")));
    names.find(|name| columns.iter().all(|column| *column.name != *name)).unwrap_or_default().into()
}

/// The header if there is one, and the rows below it and any titles.
fn find_header<'a>(records: &'a [Record], wanted: &UrlColumn) -> (Option<&'a Record>, &'a [Record]) {
    let url_cells = records.iter().flat_map(|record| (0..record.cells.len()).filter(|&at| record.has_url_at(at)));
    let url_at = commonest(url_cells);
    let is_data = |record: &Record| record.has_url_at(url_at) && !record.is_comment();
    let usual =
        commonest(records.iter().filter(|record| is_data(record) || !records.iter().any(is_data)).map(Record::filled));
    // A title has fewer cells than the rows below it. A header may lack one, above a column of row numbers.
    let is_full = |record: &Record| {
        let filled = record.filled() + usize::from(record.cells.first().is_some_and(Cell::is_blank));
        filled >= usual && record.filled() >= usual.min(2) && !record.is_comment()
    };
    let names_column = |record: &Record| match wanted {
        UrlColumn::Named(name) => record.cells.iter().any(|cell| same_name(&cell.value.to_string(), name)),
        _ => {
            record.filled() >= usual.min(2)
                && record.cells.get(url_at).and_then(Cell::text).is_some_and(|text| url_name_rank(text) == EXACT)
        }
    };
    let at =
        records.iter().position(names_column).filter(|&at| records[..at].iter().filter(|r| is_data(r)).count() < 2);
    let first_data = records.iter().position(is_data);
    let at = at.or_else(|| match first_data {
        // A block of `Exported,2026-01-05` lines is set off from the table by a blank line.
        Some(first_data) => {
            let above = &records[..first_data];
            let is_header =
                |&at: &usize| is_full(&above[at]) && !above[at].cells.iter().filter_map(Cell::text).any(resembles_url);
            let follows_gap = |&at: &usize| at > 0 && above[at].line > above[at - 1].line + 1;
            let nearest_block = (0..above.len()).filter(is_header).rfind(follows_gap);
            let one_column = (0..above.len()).rfind(is_header).filter(|_| usual == 1);
            one_column.or(nearest_block).or_else(|| (0..above.len()).find(is_header))
        }
        None => records.iter().position(is_full).filter(|&at| !records[at].cells.iter().all(is_number)),
    });
    match at {
        Some(at) => (Some(&records[at]), &records[at + 1..]),
        None => {
            let is_row =
                |record: &Record| is_full(record) || record.cells.iter().filter_map(Cell::text).any(resembles_url);
            let first = records.iter().position(|record| is_data(record) || is_row(record));
            (None, &records[first.unwrap_or(0)..])
        }
    }
}

fn is_number(cell: &Cell) -> bool {
    cell.text().is_none_or(|text| text.bytes().all(|byte| byte.is_ascii_digit()))
}

/// The most frequent number, and of those the largest.
pub(super) fn commonest(numbers: impl Iterator<Item = usize>) -> usize {
    let mut numbers: Vec<usize> = numbers.collect();
    numbers.sort_unstable();
    numbers.chunk_by(|a, b| a == b).max_by_key(|run| run.len()).map_or(0, |run| run[0])
}

/// Whether a text is meant as a URL, if perhaps mistyped or without its scheme.
pub(super) fn resembles_url(text: &str) -> bool {
    let word = text.split_whitespace().next().unwrap_or_default().to_ascii_lowercase();
    let is_host =
        |host: &str| host.contains('.') && host.bytes().all(|b| b.is_ascii_alphanumeric() || b".-:".contains(&b));
    let has_scheme =
        word.split_once(":/").is_some_and(|(scheme, _)| scheme.bytes().all(|byte| byte.is_ascii_alphabetic()));
    let begins_so = ["www.", "/", "http:", "https:", "http/", "https/"].iter().any(|start| word.starts_with(start));
    has_scheme || begins_so || word.split_once('/').is_some_and(|(host, _)| is_host(host))
}

/// How surely a header names a column of URLs: `EXACT`, 1 for `Image URL` or `imageUrl`, or 0.
pub(super) fn url_name_rank(header: &str) -> u8 {
    let header = header.trim_matches(|c: char| !c.is_alphanumeric()).to_lowercase();
    let singular = header.strip_suffix('s').unwrap_or(&header);
    let is_part = |word: &&str| singular.starts_with(word) || singular.ends_with(word);
    if URL_WORDS.contains(&singular) {
        EXACT
    } else {
        u8::from(URL_WORDS.iter().any(is_part) && !resembles_url(singular))
    }
}

fn same_name(a: &str, b: &str) -> bool {
    let fold = |name: &str| name.to_lowercase().replace(|c: char| c.is_whitespace() || c == '_' || c == '-', "");
    fold(a) == fold(b)
}

/// Which column holds the URLs, given each one's name and its number of URLs among the first rows.
pub(super) fn pick_url_column(columns: &[(Arc<str>, usize)], wanted: &UrlColumn) -> Result<Option<usize>, String> {
    let listed =
        |which: &[usize]| which.iter().map(|&at| format!("{:?}", columns[at].0)).collect::<Vec<_>>().join(", ");
    let all: Vec<usize> = (0..columns.len()).collect();
    if let UrlColumn::Named(name) = wanted {
        let exact = columns.iter().position(|(known, _)| **known == **name);
        let found = exact.or_else(|| columns.iter().position(|(known, _)| same_name(known, name)));
        return found.map(Some).ok_or_else(|| format!("it has no column {name:?}; its columns are {}", listed(&all)));
    }
    let most = columns.iter().map(|(_, urls)| *urls).max().unwrap_or(0);
    let rank = |at: usize| {
        let (name, urls) = &columns[at];
        let name_rank = url_name_rank(name) + u8::from(name.eq_ignore_ascii_case("url"));
        (*urls > 0, name_rank, urls * 2 > most)
    };
    let best = all.iter().map(|&at| rank(at)).max().filter(|&(has_urls, name_rank, _)| has_urls || name_rank > 0);
    let likely: Vec<usize> = all.iter().copied().filter(|&at| Some(rank(at)) == best).collect();
    match (&likely[..], wanted) {
        (&[only], _) => Ok(Some(only)),
        (_, UrlColumn::NotNeeded) => Ok(None),
        ([], _) => {
            Err(format!("none of its columns ({}) holds URLs, which begin with http:// or https://", listed(&all)))
        }
        _ => Err(format!("several columns hold URLs ({}); choose one with --url-column", listed(&likely))),
    }
}
