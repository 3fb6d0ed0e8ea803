//! JSON Lines and JSON arrays. Values are copied as they are, so every digit stays.

use std::io::{self, Write};

use indexmap::IndexSet;

use super::table::each_field;
use crate::output::sort::Sorted;

/// The text around the rows.
pub(super) struct Layout {
    open: &'static str,
    between: &'static str,
    close: &'static str,
    empty: &'static str,
}

pub(super) const LINES: Layout = Layout { open: "", between: "\n", close: "\n", empty: "" };
pub(super) const ARRAY: Layout = Layout { open: "[\n", between: ",\n", close: "\n]\n", empty: "[]\n" };

pub(super) fn write(
    mut out: impl Write,
    layout: &Layout,
    columns: Option<&[String]>,
    rows: &mut Sorted,
) -> io::Result<u64> {
    let columns: Option<IndexSet<&str>> = columns.map(|names| names.iter().map(String::as_str).collect());
    let mut count = 0;
    rows.each(&mut |_, row| {
        out.write_all(if count == 0 { layout.open } else { layout.between }.as_bytes())?;
        count += 1;
        match &columns {
            None => out.write_all(row),
            Some(columns) => write_chosen(&mut out, columns, row),
        }
    })?;
    out.write_all(if count == 0 { layout.empty } else { layout.close }.as_bytes())?;
    out.flush()?;
    Ok(count)
}

fn write_chosen(out: &mut impl Write, columns: &IndexSet<&str>, row: &[u8]) -> io::Result<()> {
    let mut values = vec!["null"; columns.len()];
    each_field(row, |name, json| {
        if let Some(column) = columns.get_index_of(name) {
            values[column] = json;
        }
        Ok(())
    })?;
    out.write_all(b"{")?;
    for (column, (name, json)) in columns.iter().zip(values).enumerate() {
        if column > 0 {
            out.write_all(b",")?;
        }
        serde_json::to_writer(&mut *out, name)?;
        write!(out, ":{json}")?;
    }
    out.write_all(b"}")
}
