//! Rows as files, in bounded memory.

use std::path::Path;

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
