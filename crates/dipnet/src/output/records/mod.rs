//! Rows as files, in bounded memory.

mod csv;
mod json;
#[cfg(feature = "parquet")]
mod parquet;
mod sqlite;
mod table;
#[cfg(feature = "xlsx")]
mod xlsx;

use std::fs::File;
use std::io::{self, BufWriter};
use std::path::Path;

use self::table::Table;
use super::sort::Sorted;
use crate::Error;

/// A kind of records file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Format {
    JsonLines,
    Json,
    Csv,
    #[cfg(feature = "xlsx")]
    Xlsx,
    Sqlite,
    #[cfg(feature = "parquet")]
    Parquet,
}

impl Format {
    /// The format that a path's extension asks for.
    pub(crate) fn of(path: &str) -> Result<Self, String> {
        let extension = Path::new(path).extension().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
        match extension.as_str() {
            "jsonl" | "ndjson" => Ok(Self::JsonLines),
            "json" => Ok(Self::Json),
            "csv" => Ok(Self::Csv),
            #[cfg(feature = "xlsx")]
            "xlsx" => Ok(Self::Xlsx),
            "sqlite" | "sqlite3" | "db" => Ok(Self::Sqlite),
            #[cfg(feature = "parquet")]
            "parquet" => Ok(Self::Parquet),
            feature if ["xlsx", "parquet"].contains(&feature) => {
                Err(format!("{path:?} needs the Cargo feature `{feature}`, which this build of dipnet lacks"))
            }
            _ => Err(format!(
                "{path:?} names no format of records; end it in .jsonl, .json, .csv, .xlsx, .sqlite or .parquet"
            )),
        }
    }
}

/// Writes `rows`, each a JSON object, to a new file and counts them. Without `columns`, a table has every
/// field, in order of first appearance. `name` is the sheet's or the SQL table's.
pub(crate) fn write(
    format: Format,
    file: &Path,
    name: &str,
    columns: Option<&[String]>,
    rows: &mut Sorted,
) -> Result<u64, Error> {
    let mut attempt = || {
        let out = BufWriter::with_capacity(256 << 10, File::create(file)?);
        match format {
            Format::JsonLines => json::write(out, &json::LINES, columns, rows),
            Format::Json => json::write(out, &json::ARRAY, columns, rows),
            Format::Csv => csv::write(out, Table::survey(rows, columns, &csv::LIMITS)?),
            #[cfg(feature = "xlsx")]
            Format::Xlsx => xlsx::write(out, file, name, Table::survey(rows, columns, &xlsx::LIMITS)?),
            Format::Sqlite => sqlite::write(file, name, Table::survey(rows, columns, &sqlite::LIMITS)?),
            #[cfg(feature = "parquet")]
            Format::Parquet => parquet::write(out, Table::survey(rows, columns, &parquet::LIMITS)?),
        }
    };
    attempt().map_err(|cause: io::Error| Error::file("write", file, &cause))
}

#[cfg(test)]
mod tests;
