//! An Excel workbook with one sheet. Text is stored as text, so none of it is a formula.

use std::io::{self, Write};
use std::path::Path;

use rust_xlsxwriter::{Format, Workbook, Worksheet, XlsxError};

use super::table::{Cell, Limits, Table};

/// The header takes one of the sheet's rows.
pub(super) const LIMITS: Limits = Limits { format: "an Excel sheet", columns: 16_384, rows: 1_048_575 };
/// Excel rounds numbers to this many digits.
const EXACT_DIGITS: usize = 15;
/// From this many digits, Excel shows a number with an exponent unless its cell has a format.
const EXPONENT_DIGITS: usize = 12;

pub(super) fn write(mut out: impl Write + Send, file: &Path, name: &str, table: Table) -> io::Result<u64> {
    let mut workbook = Workbook::new();
    // The system's temporary folder may be held in memory.
    workbook.set_tempdir(file.with_file_name(".")).map_err(io::Error::other)?;
    let sheet = workbook.add_worksheet_with_constant_memory().map_err(io::Error::other)?;
    // A name that Excel would refuse leaves the sheet its default.
    sheet.set_name(name).ok();
    let names: Vec<String> = table.columns.keys().cloned().collect();
    write_header(sheet, &names, table.len as u32).map_err(io::Error::other)?;

    let plain_digits = Format::new().set_num_format("0");
    let (mut row, mut size) = (0, 0);
    let count = table.each(|cells| {
        row += 1;
        for (column, (cell, name)) in (0..).zip(cells.iter().zip(&names)) {
            size += largest_xml(cell);
            write_cell(sheet, row, column, cell, &plain_digits).map_err(|error| match error {
                XlsxError::MaxStringLengthExceeded => io::Error::other(format!(
                    "{name:?} in row {row} is longer than the 32767 characters that an Excel cell holds; \
                     leave it out with `columns`, or use .jsonl, .sqlite or .parquet"
                )),
                other => io::Error::other(other),
            })?;
        }
        Ok(())
    })?;

    // ZIP64 only where it may be needed, as some readers refuse it.
    workbook.use_zip_large_file(size >= u64::from(u32::MAX));
    workbook.save_to_writer(&mut out).map_err(io::Error::other)?;
    out.flush()?;
    Ok(count)
}

fn write_header(sheet: &mut Worksheet, names: &[String], rows: u32) -> Result<(), XlsxError> {
    let bold = Format::new().set_bold();
    for (column, name) in (0..).zip(names) {
        sheet.write_string_with_format(0, column, name, &bold)?.set_column_width(column, 18)?;
    }
    if let Some(last) = names.len().checked_sub(1) {
        sheet.set_freeze_panes(1, 0)?.autofilter(0, 0, rows, last as u16)?;
    }
    Ok(())
}

fn write_cell(sheet: &mut Worksheet, row: u32, column: u16, cell: &Cell, plain: &Format) -> Result<(), XlsxError> {
    let text = cell.as_str();
    let digits = text.trim_start_matches('-').len();
    let number = || text.parse::<f64>().unwrap_or(f64::NAN);
    match cell {
        Cell::Null => return Ok(()),
        Cell::Bool(flag) => sheet.write_boolean(row, column, *flag),
        Cell::Integer(_) if digits < EXPONENT_DIGITS => sheet.write_number(row, column, number()),
        Cell::Integer(_) if digits <= EXACT_DIGITS => sheet.write_number_with_format(row, column, number(), plain),
        Cell::Float(_) => sheet.write_number(row, column, number()),
        Cell::Integer(_) | Cell::Text(_) => sheet.write_string(row, column, text),
    }
    .map(drop)
}

/// A bound on the cell's size in the sheet: its markup, and every byte as an escape such as `_x0001_`.
fn largest_xml(cell: &Cell) -> u64 {
    100 + 7 * cell.as_str().len() as u64
}
