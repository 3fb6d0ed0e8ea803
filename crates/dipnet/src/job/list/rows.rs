//! A list's rows, read one at a time.

use std::sync::Arc;

use minijinja::Value;

use super::Numbered;
use super::cells;
use super::layout::{Format, Layout};
use super::lines::Lines;
use super::source::Source;
use crate::Row;
use crate::fault::{Fault, FaultKind};

pub(super) struct Rows {
    lines: Lines,
    layout: Arc<Layout>,
}

impl Rows {
    pub fn new(source: &Source, layout: Arc<Layout>) -> Self {
        Self { lines: Lines::new(source), layout }
    }
}

impl Iterator for Rows {
    type Item = Numbered;

    fn next(&mut self) -> Option<Numbered> {
        self.nth(0)
    }

    fn nth(&mut self, mut to_skip: usize) -> Option<Numbered> {
        let layout = &*self.layout;
        let mut is_wanted = |number: u64| {
            let reached = number > layout.passed_over && to_skip == 0;
            to_skip -= usize::from(number > layout.passed_over && !reached);
            reached
        };
        let (number, row) = loop {
            if let Format::Table(table) = &layout.format {
                let (number, cells) = cells::next_record(&mut self.lines, table.separator)?;
                if !cells.as_ref().is_ok_and(|cells| table.passes_over(cells)) && is_wanted(number) {
                    break (number, cells.and_then(|cells| table.row(&cells)));
                }
            } else {
                let (number, line) = self.lines.next()?;
                if let Some(line) = line.map(cells::entry).transpose()
                    && is_wanted(number)
                {
                    break (number, line.and_then(|line| row_of(line, layout)));
                }
            }
        };
        Some((number, row.map_err(|cause| Fault::new(FaultKind::Url, format!("line {number} of the list: {cause}")))))
    }
}

fn row_of(line: &str, layout: &Layout) -> Result<Row, String> {
    match (&layout.format, &layout.url_column) {
        (Format::Plain, Some(name)) => Ok(Row::from_distinct(vec![(name.clone(), Value::from(line))])),
        (_, url_column) => {
            let mut row = Row::from_json(line.trim_end_matches(',').as_bytes()).map_err(|fault| fault.message)?;
            // Like a blank cell, so that it fails as one does, with its line number.
            if let Some(name) = url_column.as_ref().filter(|name| row.get(name).is_none_or(Value::is_none)) {
                row.set(name.clone(), "".into());
            }
            Ok(row)
        }
    }
}
