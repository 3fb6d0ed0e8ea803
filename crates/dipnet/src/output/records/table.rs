//! Rows of JSON seen as a table: its columns, their types and its cells.

use std::borrow::Cow;
use std::collections::HashSet;
use std::{fmt, io};

use foldhash::fast::RandomState;
use indexmap::IndexMap;
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use crate::output::sort::Sorted;

/// One value of a row. Numbers keep their digits, and lists and maps are their JSON text.
#[derive(Clone)]
pub(super) enum Cell<'a> {
    Null,
    Bool(bool),
    Integer(&'a str),
    Float(&'a str),
    Text(Cow<'a, str>),
}

impl<'a> Cell<'a> {
    fn read(json: &'a str) -> io::Result<Self> {
        Ok(match json.as_bytes() {
            b"null" => Self::Null,
            b"true" => Self::Bool(true),
            b"false" => Self::Bool(false),
            [b'"', ..] => Self::Text(serde_json::from_str::<Text>(json)?.0),
            [b'[' | b'{', ..] => Self::Text(Cow::Borrowed(json)),
            _ if json.contains(['.', 'e', 'E']) => Self::Float(json),
            _ => Self::Integer(json),
        })
    }

    /// The value written out; empty for null.
    pub(super) fn as_str(&self) -> &str {
        match self {
            Self::Null => "",
            Self::Bool(true) => "true",
            Self::Bool(false) => "false",
            Self::Integer(digits) | Self::Float(digits) => digits,
            Self::Text(text) => text,
        }
    }
}

/// The narrowest type that holds all of a column's values exactly.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Kind {
    #[default]
    Empty,
    Bool,
    /// Integers that a double holds too.
    Int53,
    Int64,
    /// Integers of up to 38 digits.
    Decimal,
    Float,
    Text,
    Mixed,
}

impl Kind {
    fn of(json: &str) -> io::Result<Self> {
        // Spares unescaping, which the type does not need.
        if json.starts_with('"') {
            return Ok(Self::Text);
        }
        Ok(match Cell::read(json)? {
            Cell::Null => Self::Empty,
            Cell::Bool(_) => Self::Bool,
            Cell::Integer(digits) => match digits.parse::<i64>() {
                Ok(number) if number.unsigned_abs() <= 1 << 53 => Self::Int53,
                Ok(_) => Self::Int64,
                Err(_) if digits.trim_start_matches('-').len() <= 38 => Self::Decimal,
                Err(_) => Self::Mixed,
            },
            Cell::Float(_) => Self::Float,
            Cell::Text(_) => Self::Text,
        })
    }

    fn with(self, other: Self) -> Self {
        match (self.min(other), self.max(other)) {
            (narrow, wide) if narrow == wide => wide,
            (Self::Empty, wide)
            | (Self::Int53 | Self::Int64, wide @ (Self::Int64 | Self::Decimal))
            | (Self::Int53, wide @ Self::Float) => wide,
            _ => Self::Mixed,
        }
    }
}

/// What a format can hold.
pub(super) struct Limits {
    pub format: &'static str,
    pub columns: usize,
    pub rows: u64,
}

/// Rows whose columns are known.
pub(super) struct Table<'a> {
    pub columns: IndexMap<String, Kind, RandomState>,
    pub len: u64,
    rows: &'a mut Sorted,
}

impl<'a> Table<'a> {
    /// Reads the rows once, so that a table past a limit is refused before any of it is written.
    pub(super) fn survey(rows: &'a mut Sorted, chosen: Option<&[String]>, limits: &Limits) -> io::Result<Self> {
        let Limits { format, columns: max_columns, rows: max_rows } = *limits;
        let mut columns: IndexMap<_, _, _> =
            chosen.unwrap_or_default().iter().map(|name| (name.clone(), Kind::Empty)).collect();
        let mut len = 0;
        rows.each(&mut |_, row| {
            each_field(row, |name, json| {
                if let Some(kind) = columns.get_mut(name) {
                    *kind = Kind::of(json)?.with(*kind);
                } else if chosen.is_none() {
                    columns.insert(name.to_owned(), Kind::of(json)?);
                }
                Ok(())
            })?;
            len += 1;
            if len > max_rows {
                Err(io::Error::other(format!("{format} holds at most {max_rows} rows; use .csv, .sqlite or .parquet")))
            } else if columns.len() > max_columns {
                Err(io::Error::other(format!(
                    "{format} holds at most {max_columns} columns; choose some with `columns`, or use .jsonl"
                )))
            } else {
                Ok(())
            }
        })?;
        Ok(Self { columns, len, rows })
    }

    /// The columns as a database needs them: at least one, with names that are not empty and differ in more
    /// than letter case.
    pub(super) fn database_columns(&mut self) -> Vec<(String, Kind)> {
        if self.columns.is_empty() {
            self.columns.insert(String::new(), Kind::Empty);
        }
        let mut taken = HashSet::new();
        let mut unique = |name: &str| {
            let base = if name.is_empty() { "column".to_owned() } else { name.replace('\0', "_") };
            let (mut candidate, mut number) = (base.clone(), 1);
            // A made-up name leaves a later column its own.
            while (candidate != name && self.columns.contains_key(&candidate))
                || !taken.insert(candidate.to_ascii_lowercase())
            {
                number += 1;
                candidate = format!("{base}_{number}");
            }
            candidate
        };
        self.columns.iter().map(|(name, kind)| (unique(name), *kind)).collect()
    }

    /// Shows each row as a cell for every column, and counts the rows.
    pub(super) fn each(self, mut visit: impl FnMut(&[Cell]) -> io::Result<()>) -> io::Result<u64> {
        self.rows.each(&mut |_, row| {
            let mut cells = vec![Cell::Null; self.columns.len()];
            each_field(row, |name, json| {
                if let Some(column) = self.columns.get_index_of(name) {
                    cells[column] = Cell::read(json)?;
                }
                Ok(())
            })?;
            visit(&cells)
        })?;
        Ok(self.len)
    }
}

/// Shows the name and the JSON text of each field of an object.
pub(super) fn each_field<'a>(row: &'a [u8], visit: impl FnMut(&str, &'a str) -> io::Result<()>) -> io::Result<()> {
    Ok(serde_json::Deserializer::from_slice(row).deserialize_map(Fields(visit))?)
}

/// A string that is copied only if it has escapes.
#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

struct Fields<F>(F);

impl<'a, F: FnMut(&str, &'a str) -> io::Result<()>> Visitor<'a> for Fields<F> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a row")
    }

    fn visit_map<Map: MapAccess<'a>>(mut self, mut map: Map) -> Result<(), Map::Error> {
        while let Some((Text(name), json)) = map.next_entry::<Text, &RawValue>()? {
            (self.0)(&name, json.get()).map_err(serde::de::Error::custom)?;
        }
        Ok(())
    }
}
