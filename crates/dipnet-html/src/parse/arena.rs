//! Writes a tree's nodes, which must come in document order.

use std::sync::Arc;

use super::entities::{self, Place};
use crate::name::{self, Name, Names};
use crate::tree::{Id, Kind, Node, ROOT, Source, Span, Tree};

/// An element's `end` until it is closed.
const STILL_OPEN: Id = 0;

pub(super) struct Arena<'a> {
    pub page: &'a str,
    /// Text that is not in the page as it stands. Spans count it as following the page.
    made: String,
    pub nodes: Vec<Node>,
    pub names: Names,
    /// The innermost open node.
    pub current: Id,
}

impl<'a> Arena<'a> {
    pub fn new(page: &'a str) -> Self {
        let mut nodes = Vec::with_capacity((page.len() / 20 + 8).min(1 << 18));
        nodes.push(Node { kind: Kind::Document, name: name::OTHER, parent: ROOT, end: 1, span: Span::default() });
        Self { page, made: String::new(), nodes, names: Names::default(), current: ROOT }
    }

    /// Adds a node without children.
    #[inline(always)]
    pub fn leaf(&mut self, kind: Kind, name: Name, span: Span) -> Id {
        let id = self.nodes.len() as Id;
        self.nodes.push(Node { kind, name, parent: self.current, end: id + 1, span });
        id
    }

    #[inline(always)]
    pub fn open(&mut self, kind: Kind, name: Name, attributes: Span) -> Id {
        let id = self.nodes.len() as Id;
        self.nodes.push(Node { kind, name, parent: self.current, end: STILL_OPEN, span: attributes });
        self.current = id;
        id
    }

    #[inline(always)]
    pub fn is_open(&self, id: Id) -> bool {
        self.nodes[id as usize].end == STILL_OPEN
    }

    #[inline(always)]
    pub fn close(&mut self) {
        let end = self.nodes.len() as Id;
        let node = &mut self.nodes[self.current as usize];
        node.end = end;
        self.current = node.parent;
    }

    /// Adds a piece of the page as text, joining it to a text just before it.
    #[inline(always)]
    pub fn text(&mut self, kind: Kind, span: Span) {
        if self.ends_in_text() {
            self.join(kind, span);
        } else if !span.is_empty() {
            self.leaf(kind, name::OTHER, span);
        }
    }

    #[inline(always)]
    fn ends_in_text(&self) -> bool {
        self.nodes.last().is_some_and(|last| last.is_text() & (last.parent == self.current))
    }

    #[inline(never)]
    fn join(&mut self, kind: Kind, span: Span) {
        let text = &self.page[span.range()];
        self.made_text(&if kind == Kind::Text { entities::decode(text, Place::Text) } else { text.into() });
    }

    /// Adds a text that is not in the page.
    pub fn made_text(&mut self, text: &str) {
        if text.is_empty() {
            return;
        }
        let mut start = self.page.len() + self.made.len();
        if self.ends_in_text()
            && let Some(before) = self.nodes.pop()
        {
            match self.page.get(before.span.range()) {
                Some(written) if before.kind == Kind::Text => {
                    entities::decode_into(written, Place::Text, &mut self.made)
                }
                Some(written) => self.made.push_str(written),
                None if before.span.end as usize == start => start = before.span.start as usize,
                None => {
                    let range = before.span.range();
                    self.made.extend_from_within(range.start - self.page.len()..range.end - self.page.len());
                }
            }
        }
        let end = self.store(|made| made.push_str(text)).end;
        self.leaf(Kind::Literal, name::OTHER, Span { start: start as u32, end });
    }

    /// Keeps what `write` appends.
    pub fn store(&mut self, write: impl FnOnce(&mut String)) -> Span {
        let start = self.page.len() + self.made.len();
        write(&mut self.made);
        Span::new(start, self.page.len() + self.made.len())
    }

    pub fn finish(mut self, is_xml: bool, quirks: bool) -> Tree {
        while self.current != ROOT {
            self.close();
        }
        self.close();
        let text = [self.page, &self.made].concat();
        Tree { nodes: self.nodes, source: Arc::new(Source { text, names: self.names, is_xml, quirks }) }
    }
}
