//! List files, as people save them: a URL a line, CSV, TSV, JSON Lines or xlsx.

mod cells;
mod layout;
mod lines;
mod rows;
mod source;
mod table;
#[cfg(test)]
mod tests;
#[cfg(feature = "xlsx")]
mod xlsx;

use std::path::Path;
use std::sync::Arc;

use crate::fault::Fault;
use crate::{Error, Row};
use layout::Layout;
use source::Source;

/// Whether a list must have a column of URLs, and which.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum UrlColumn {
    NotNeeded,
    /// Found by name or content.
    Find,
    Named(String),
}

/// A row or the reason that a line gives none, with the line's number.
pub(crate) type Numbered = (u64, Result<Row, Fault>);

/// An open list, whose rows are read from the file as they are wanted.
pub(crate) struct List {
    source: Source,
    layout: Arc<Layout>,
}

/// A list's path, as messages give it.
pub(super) fn name(path: &Path) -> String {
    if path == Path::new("-") { "standard input".to_owned() } else { path.display().to_string() }
}

impl List {
    /// Reads the file once for its digest and encoding, and its first lines for their layout. `-` is standard input.
    pub fn open(path: &Path, url_column: UrlColumn) -> Result<List, Error> {
        let extension = path.extension().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
        let open = || {
            let source = Source::open(path).map_err(|cause| cause.to_string())?;
            let (source, layout) = match source.beginning() {
                #[cfg(feature = "xlsx")]
                [b'P', b'K', 3, 4, ..] => xlsx::open(&source, &url_column)?,
                #[cfg(not(feature = "xlsx"))]
                [b'P', b'K', 3, 4, ..] => return Err("this build lacks the `xlsx` feature; save it as CSV".into()),
                [0xD0, 0xCF, 0x11, 0xE0, ..] => {
                    return Err("it is an old or password-protected Excel file; save it as plain .xlsx or CSV".into());
                }
                _ => {
                    let layout = Layout::of_text(&source, &extension, &url_column)?;
                    (source, layout)
                }
            };
            Ok(List { source, layout: Arc::new(layout) })
        };
        open().map_err(|cause: String| Error::Usage(format!("cannot read the list {}: {cause}", name(path))))
    }

    /// The fields of a row, or `None` for JSON Lines, where each row has its own.
    pub fn columns(&self) -> Option<&[Arc<str>]> {
        self.layout.columns.as_deref()
    }

    /// The field that holds the URL: `line` for a plain list.
    pub fn url_column(&self) -> Option<&Arc<str>> {
        self.layout.url_column.as_ref()
    }

    /// A hash of the content.
    pub fn digest(&self) -> u128 {
        self.source.digest
    }

    /// About how many rows there are.
    pub fn estimate(&self) -> u64 {
        self.source.lines.saturating_sub(self.layout.passed_over)
    }

    /// The rows, from the first. `nth` skips without making them.
    pub fn rows(&self) -> Result<Box<dyn Iterator<Item = Numbered> + Send>, Error> {
        Ok(Box::new(rows::Rows::new(&self.source, self.layout.clone())))
    }
}
