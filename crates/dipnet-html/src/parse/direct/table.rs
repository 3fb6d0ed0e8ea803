//! The rules for tables.

use super::stack::MARKER;
use super::{Builder, Mode, Open, Step, Unusual};
use crate::name::*;
use crate::parse::attributes::Attributes;
use crate::parse::tokenizer::Tag;
use crate::tree::Span;

/// Whether an element has a place only inside a table.
pub(super) fn is_part(name: Name) -> bool {
    matches!(name, CAPTION | COL | COLGROUP | TBODY | TD | TFOOT | TH | THEAD | TR)
}

impl Builder<'_> {
    /// A start tag between cells, where the innermost element is always the one that the mode is named for.
    pub(super) fn table_start(&mut self, tag: &Tag) -> Step {
        loop {
            match (self.mode, tag.name) {
                (Mode::Row, TD | TH) | (Mode::Table, CAPTION) => {
                    self.formatting.push(MARKER);
                    return self.enter(tag, if tag.name == CAPTION { Mode::Caption } else { Mode::Cell });
                }
                (Mode::TableBody, TR) => return self.enter(tag, Mode::Row),
                (Mode::Table, TBODY | TFOOT | THEAD) => return self.enter(tag, Mode::TableBody),
                (Mode::Table, COLGROUP) => return self.enter(tag, Mode::ColumnGroup),
                (Mode::ColumnGroup, COL) => return self.void(tag),
                (Mode::TableBody, TD | TH) => self.imply(TR, Mode::Row)?,
                (Mode::Table, TD | TH | TR) => self.imply(TBODY, Mode::TableBody)?,
                (Mode::Table, COL) => self.imply(COLGROUP, Mode::ColumnGroup)?,
                (mode, name) if is_part(name) || mode == Mode::ColumnGroup && name != TEMPLATE => self.leave_part(),
                (_, STYLE | SCRIPT) => return self.raw(tag),
                (_, INPUT) if self.is_hidden(tag) => return self.void(tag),
                (_, FORM) => {
                    self.refuse_in_template()?;
                    if self.form.is_some() {
                        return Ok(());
                    }
                    self.form = Some(self.arena.nodes.len() as u32);
                    return self.void(tag);
                }
                _ => return Err(Unusual),
            }
        }
    }

    /// An end tag between cells.
    pub(super) fn table_end(&mut self, name: Name) -> Step {
        if self.mode == Mode::ColumnGroup && !matches!(name, COL | COLGROUP | TEMPLATE) {
            self.leave_part();
        }
        match name {
            TABLE | TBODY | TFOOT | THEAD | TR | COLGROUP => {
                if let Some(depth) = self.in_table_scope(name) {
                    self.mode = self.open_at(depth).mode;
                    self.close_down_to(depth);
                }
                Ok(())
            }
            P | BR | TEMPLATE => Err(Unusual),
            _ if classes(name) & FORMATTING != 0 && self.active(name).next().is_some() => Err(Unusual),
            FORM => {
                self.form = None;
                self.refuse_in_template()
            }
            // The table bounds the search for any other element.
            _ => Ok(()),
        }
    }

    /// The end tag of a table or of a part of one, in a cell or a caption.
    pub(super) fn cell_end(&mut self, name: Name) -> Step {
        if self.in_table_scope(name).is_none() {
            return Ok(());
        }
        self.close_cell()?;
        self.table_end(name)
    }

    /// Closes the cell or the caption that the mode is named for.
    pub(super) fn close_cell(&mut self) -> Step {
        let is_cell = |open: &Open| open.is(TD) || open.is(TH) || open.is(CAPTION);
        let depth = self.find_open(is_cell, |_| false).ok_or(Unusual)?;
        self.mode = self.open_at(depth).mode;
        self.close_down_to(depth);
        self.clear_formatting_to_marker();
        Ok(())
    }

    fn in_table_scope(&self, name: Name) -> Option<usize> {
        self.find_open(|open| open.is(name), |open| open.is(TABLE) || open.is(TEMPLATE))
    }

    fn imply(&mut self, name: Name, mode: Mode) -> Step {
        self.push(name, Span::default())?;
        self.mode = mode;
        Ok(())
    }

    fn leave_part(&mut self) {
        self.mode = self.top.mode;
        self.pop();
    }

    fn is_hidden(&self, input: &Tag) -> bool {
        let kind = Attributes::new(&self.arena.page[input.attributes.range()]).get("type");
        kind.is_some_and(|kind| kind.eq_ignore_ascii_case("hidden"))
    }
}
