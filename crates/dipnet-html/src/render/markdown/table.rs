//! Tables of data. A table that only lays a page out is left to be written as blocks.

use super::Converter;
use super::writer::{Break, Writer};
use crate::name::*;
use crate::selection::Document;
use crate::tree::Id;

const MAX_COLUMNS: usize = 200;

/// Writes a table as a grid, and tells whether it was one.
pub(super) fn write(document: &Document, table: Id, writer: &mut Writer) -> bool {
    let tree = &document.tree;
    let is_layout = tree.descendants(table).any(|id| matches!(tree.node(id).name, TABLE | PRE | H1..=H3))
        || tree.attribute(table, "role").is_some_and(|role| role == "presentation");
    let Some(rows) = (!is_layout).then(|| grid(document, table)).flatten() else { return false };
    let width = rows.iter().map(Vec::len).max().unwrap_or(0);
    let has_header = tree.descendants(table).any(|id| tree.node(id).is(TH));
    if width == 0 || width == 1 && !has_header {
        return false;
    }
    writer.owe(Break::Paragraph);
    if let Some(caption) = tree.children(table).find(|&id| tree.node(id).is(CAPTION)) {
        writer.text(&crate::render::text::line(tree, caption));
        writer.owe(Break::Paragraph);
    }
    let line = |cells: &[String], width: usize| {
        let padded = cells.iter().map(String::as_str).chain(std::iter::repeat("")).take(width.max(cells.len()));
        padded.fold("|".to_owned(), |line, cell| line + " " + cell + " |")
    };
    // The first row is the header, since a table must have one. Readers fill up the other rows.
    let mut lines = vec![line(&rows[0], width), line(&vec!["---".into(); width], width)];
    lines.extend(rows[1..].iter().map(|row| line(row, 1)));
    writer.lines(lines.iter().map(String::as_str));
    true
}

/// The cells by row, with empty ones where another cell spans. `None` if that is too wide.
fn grid(document: &Document, table: Id) -> Option<Vec<Vec<String>>> {
    let tree = &document.tree;
    let mut rows = Vec::new();
    // For each column, the first row that no cell from above reaches into.
    let mut free_from = [0; MAX_COLUMNS];
    for (index, row) in tree.descendants(table).filter(|&id| tree.node(id).is(TR)).enumerate() {
        let mut cells = Vec::new();
        for cell in tree.children(row).filter(|&id| matches!(tree.node(id).name, TD | TH)) {
            let span = |name| {
                tree.attribute(cell, name)
                    .and_then(|span| span.trim().parse::<u16>().ok())
                    .map_or(1, |span| usize::from(span.max(1)))
            };
            let column = (cells.len()..MAX_COLUMNS).find(|&column| free_from[column] <= index)?;
            cells.resize(column, String::new());
            cells.push(Converter::new(document, Writer::for_cell()).convert(cell));
            let end = (column + span("colspan")).min(MAX_COLUMNS);
            free_from[column..end].fill(index + span("rowspan"));
        }
        rows.extend((!cells.is_empty()).then_some(cells));
    }
    Some(rows)
}
