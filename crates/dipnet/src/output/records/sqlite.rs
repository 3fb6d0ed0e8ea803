//! A SQLite database with one table.

use std::io;
use std::path::Path;

use rusqlite::types::ValueRef;
use rusqlite::{Connection, params_from_iter};

use super::table::{Cell, Kind, Limits, Table};

pub(super) const LIMITS: Limits = Limits { format: "a SQLite table", columns: 2000, rows: u64::MAX };

pub(super) fn write(file: &Path, name: &str, mut table: Table) -> io::Result<u64> {
    // SQLite keeps names that start so for itself.
    let name = quoted(&if name.to_ascii_lowercase().starts_with("sqlite_") { format!("_{name}") } else { name.into() });
    let columns: Vec<_> = table.database_columns().iter().map(|(name, kind)| quoted(name) + declared(*kind)).collect();
    let slots = vec!["?"; columns.len()].join(", ");
    let columns = columns.join(", ");

    // An absolute path is never read as a `file:` URI.
    let database = Connection::open(std::path::absolute(file)?).map_err(io::Error::other)?;
    // The file gets its name only once it is whole, so it needs no journal.
    let opening =
        format!("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; BEGIN; CREATE TABLE {name} ({columns})");
    database.execute_batch(&opening).map_err(io::Error::other)?;
    let mut insert = database.prepare(&format!("INSERT INTO {name} VALUES ({slots})")).map_err(io::Error::other)?;
    let count = table
        .each(|cells| insert.execute(params_from_iter(cells.iter().map(value))).map(drop).map_err(io::Error::other))?;
    database.execute_batch("COMMIT").map_err(io::Error::other)?;
    Ok(count)
}

fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// A column with no declared type converts nothing, so each of its values keeps its own.
fn declared(kind: Kind) -> &'static str {
    match kind {
        Kind::Bool => " BOOLEAN",
        Kind::Int53 | Kind::Int64 => " INTEGER",
        Kind::Float => " REAL",
        Kind::Text => " TEXT",
        Kind::Empty | Kind::Decimal | Kind::Mixed => "",
    }
}

fn value<'a>(cell: &'a Cell) -> ValueRef<'a> {
    let text = ValueRef::Text(cell.as_str().as_bytes());
    match cell {
        Cell::Null => ValueRef::Null,
        Cell::Bool(flag) => ValueRef::Integer(i64::from(*flag)),
        Cell::Integer(digits) => digits.parse().map_or(text, ValueRef::Integer),
        Cell::Float(digits) => digits.parse().map_or(text, ValueRef::Real),
        Cell::Text(_) => text,
    }
}
