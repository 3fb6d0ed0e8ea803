//! Excel workbooks. A sheet is spooled to a temporary file, a line a row, and then read like any other table.

use std::error::Error;
use std::io::{BufReader, BufWriter, Write};

use calamine::{DataRef, Reader, SheetType, SheetVisible, Xlsx};
use foldhash::HashMap;
use minijinja::Value;

use super::UrlColumn;
use super::cells::{self, Separator, is_url};
use super::layout::{self, Layout};
use super::source::{self, Source};
use super::table::{self, Record};
use crate::extract::json;

type Workbook = Xlsx<BufReader<source::Reader>>;

/// Excel's own limits.
const MOST_ROWS: u32 = 1 << 20;
const MOST_COLUMNS: u32 = 1 << 14;

/// Opens the first visible sheet that has the wanted URLs. Where none are needed, the first that has rows will do.
pub(super) fn open(source: &Source, wanted: &UrlColumn) -> Result<(Source, Layout), String> {
    let damaged = |cause: &dyn Error| format!("it is not a sound .xlsx workbook ({cause}); save it as .xlsx or CSV");
    let mut workbook = Workbook::new(BufReader::new(source.reader())).map_err(|cause| damaged(&cause))?;
    let mut sheets = workbook.sheets_metadata().to_vec();
    sheets.retain(|sheet| sheet.typ == SheetType::WorkSheet && sheet.visible == SheetVisible::Visible);
    let (mut best, mut best_rank) = (Err("it has no visible sheet".to_owned()), 0);
    for sheet in sheets {
        let spooled = spool(&mut workbook, &sheet.name).map_err(|cause| damaged(&*cause))?;
        let records = layout::head(&spooled, Separator::Sheet, 0);
        let layout = table::layout(&records, Separator::Sheet, wanted);
        let has_urls = records.iter().any(Record::has_url);
        // A cover sheet has a few lines in one column.
        let is_table = records.len() > 1 && records.iter().any(|record| record.cells.len() > 1);
        let suits = has_urls || *wanted == UrlColumn::NotNeeded && is_table;
        let rank = 1 + u8::from(!records.is_empty()) + u8::from(suits) + u8::from(suits && layout.is_ok());
        if rank > best_rank {
            (best, best_rank) = (layout.map(|layout| (spooled, layout)), rank);
        }
        if rank == 4 {
            break;
        }
    }
    best
}

fn spool(workbook: &mut Workbook, sheet: &str) -> Result<Source, Box<dyn Error>> {
    let links: HashMap<(u32, u32), String> = (workbook.hyperlinks_by_sheet_name(sheet)?.into_iter())
        .filter_map(|link| {
            let target = link.target.filter(|target| is_url(target))?;
            // Excel keeps what follows `#` apart.
            Some((link.range.start, link.location.map_or(target.clone(), |fragment| format!("{target}#{fragment}"))))
        })
        .collect();
    let mut out = BufWriter::new(tempfile::tempfile()?);
    let mut reader = workbook.worksheet_cells_reader(sheet)?;
    let (mut row, mut row_number) = (Vec::<Value>::new(), 0);
    let mut end_row = |row: &mut Vec<Value>| {
        let mut line = Vec::new();
        if !row.is_empty() {
            json::write(&Value::from(std::mem::take(row)), &mut line);
        }
        line.push(b'\n');
        out.write_all(&line)
    };
    while let Some(cell) = reader.next_cell_with_formula()? {
        if !(row_number..MOST_ROWS).contains(&cell.pos.0) || cell.pos.1 >= MOST_COLUMNS {
            return Err("a cell is out of place".into());
        }
        for _ in std::mem::replace(&mut row_number, cell.pos.0)..cell.pos.0 {
            end_row(&mut row)?;
        }
        let shown = value(&cell.value);
        let link = links.get(&cell.pos).map(String::as_str).or_else(|| formula_link(cell.formula.as_deref()?));
        // A URL typed over a link leaves the old target behind, so the text wins unless it was shortened.
        let says_it = shown.as_str().is_some_and(|text| is_url(text) && !text.contains('…') && !text.ends_with("..."));
        let entry = match link.filter(|_| !says_it) {
            Some(link) => Value::from(vec![shown, link.into()]),
            None if shown.as_str() == Some("") => continue,
            None => shown,
        };
        row.resize(row.len().max(cell.pos.1 as usize + 1), "".into());
        row[cell.pos.1 as usize] = entry;
    }
    end_row(&mut row)?;
    Ok(Source::survey(out.into_inner()?)?)
}

/// The target in `HYPERLINK("https://…", "text")`.
fn formula_link(formula: &str) -> Option<&str> {
    let (function, arguments) = formula.split_once("(\"")?;
    let (target, rest) = arguments.split_once('"')?;
    let is_whole = rest.trim_start().starts_with([',', ';', ')']);
    (function.eq_ignore_ascii_case("hyperlink") && is_url(target) && is_whole).then_some(target)
}

fn value(data: &DataRef<'_>) -> Value {
    match data {
        DataRef::Int(number) => (*number).into(),
        // Excel has only floats, and an id must not become `1001.0`.
        DataRef::Float(number) if number.fract() == 0.0 && number.abs() < 1e15 => (*number as i64).into(),
        DataRef::Float(number) => (*number).into(),
        DataRef::Bool(truth) => (*truth).into(),
        DataRef::SharedString(text) => cells::trim(text).into(),
        DataRef::String(text) | DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => cells::trim(text).into(),
        DataRef::DateTime(time) if time.is_duration() || time.as_f64() < 1.0 => {
            let seconds = (time.as_f64() * 86400.0).round() as u64;
            format!("{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60).into()
        }
        DataRef::DateTime(time) => match time.to_ymd_hms_milli() {
            (year, month, day, 0, 0, 0, _) => format!("{year}-{month:02}-{day:02}").into(),
            (year, month, day, h, m, s, _) => format!("{year}-{month:02}-{day:02} {h:02}:{m:02}:{s:02}").into(),
        },
        DataRef::Error(error) => error.to_string().into(),
        DataRef::Empty => "".into(),
    }
}
