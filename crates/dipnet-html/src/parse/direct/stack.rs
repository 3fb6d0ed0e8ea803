//! The stack of open elements and the list of active formatting elements.

use super::{Builder, Open, Step, Unusual};
use crate::name::{self, Name};
use crate::parse::MAX_DEPTH;
use crate::parse::attributes::Attributes;
use crate::tree::{Id, Kind, ROOT, Span};

/// Keeps the formatting elements before it out of a cell, an object or a template.
pub(super) const MARKER: Id = ROOT;

impl Open {
    #[inline(always)]
    pub fn is(&self, name: Name) -> bool {
        self.name == name && self.kind == Kind::Html
    }

    #[inline(always)]
    pub fn is_in(&self, classes: u16) -> bool {
        self.classes & classes != 0
    }
}

impl Builder<'_> {
    #[inline(always)]
    pub(super) fn push(&mut self, name: Name, attributes: Span) -> Step {
        self.push_as(Kind::Html, name, name::classes(name), attributes)
    }

    #[inline(always)]
    pub(super) fn push_as(&mut self, kind: Kind, name: Name, classes: u16, attributes: Span) -> Step {
        if self.outer.len() >= MAX_DEPTH - 1 {
            return Err(Unusual);
        }
        let hides_paragraph = (classes & name::SCOPE != 0) | ((name == name::BUTTON) & (kind == Kind::Html));
        let in_paragraph = (name == name::P) | (self.top.in_paragraph & !hides_paragraph);
        let id = self.arena.open(kind, name, attributes);
        self.outer.push(self.top);
        self.top = Open { id, name, classes, kind, mode: self.mode, in_paragraph };
        Ok(())
    }

    #[inline(always)]
    pub(super) fn pop(&mut self) {
        if let Some(parent) = self.outer.pop() {
            self.top = parent;
            self.arena.close();
        }
    }

    /// The open element that has `depth` nodes around it.
    pub(super) fn open_at(&self, depth: usize) -> &Open {
        self.outer.get(depth).unwrap_or(&self.top)
    }

    /// Closes the element at `depth` and those inside it.
    pub(super) fn close_down_to(&mut self, depth: usize) {
        for _ in depth..=self.outer.len() {
            self.pop();
        }
    }

    /// The depth of the innermost element that is `wanted`, unless one that `bounds` the search is inside it.
    #[inline]
    pub(super) fn find_open(&self, wanted: impl Fn(&Open) -> bool, bounds: impl Fn(&Open) -> bool) -> Option<usize> {
        let mut inside_out = (0..=self.outer.len()).rev().map(|depth| (depth, self.open_at(depth)));
        inside_out
            .find(|(_, open)| wanted(open) || bounds(open))
            .filter(|(_, open)| wanted(open))
            .map(|(depth, _)| depth)
    }

    pub(super) fn in_scope(&self, name: Name) -> Option<usize> {
        self.find_open(|open| open.is(name), |open| open.is_in(name::SCOPE))
    }

    /// Closes the element of that name if it is in scope, and tells whether it was.
    pub(super) fn close_in_scope(&mut self, name: Name) -> bool {
        self.in_scope(name).map(|depth| self.close_down_to(depth)).is_some()
    }

    #[inline(always)]
    pub(super) fn close_paragraph(&mut self) {
        if self.top.in_paragraph {
            self.close_in_scope(name::P);
        }
    }

    pub(super) fn close_implied(&mut self, except: Name) {
        while self.top.is_in(name::IMPLIED_END) && self.top.name != except {
            self.pop();
        }
    }

    pub(super) fn clear_formatting_to_marker(&mut self) {
        while self.formatting.pop().is_some_and(|entry| entry != MARKER) {}
    }

    /// The entries of that name since the last marker, newest first, by their index.
    #[inline(always)]
    pub(super) fn active(&self, name: Name) -> impl Iterator<Item = usize> {
        let entries = self.formatting.iter().enumerate().rev().take_while(|&(_, &id)| id != MARKER);
        entries.filter(move |&(_, &id)| self.arena.nodes[id as usize].name == name).map(|(index, _)| index)
    }

    #[inline(always)]
    pub(super) fn push_formatting(&mut self, name: Name, attributes: Span) -> Step {
        if self.active(name).nth(2).is_some() {
            self.forget_third_twin(name, attributes)?;
        }
        self.push(name, attributes)?;
        self.formatting.push(self.top.id);
        Ok(())
    }

    /// The list keeps at most three elements with the same name and attributes.
    #[inline(never)]
    fn forget_third_twin(&mut self, name: Name, attributes: Span) -> Step {
        const MOST_COMPARED: usize = 16;
        const LONGEST_COMPARED: u32 = 256;
        let span_of = |index: usize| self.arena.nodes[self.formatting[index] as usize].span;
        let is_long = |span: Span| span.end - span.start > LONGEST_COMPARED;
        if self.active(name).count() > MOST_COMPARED || self.active(name).map(span_of).chain([attributes]).any(is_long)
        {
            return Err(Unusual);
        }
        let read = |span: Span| Attributes::new(&self.arena.page[span.range()]);
        let includes = |a: Span, b: Span| read(b).distinct().all(|each| read(a).get(each.name) == Some(each.value()));
        let is_twin = |&index: &usize| includes(span_of(index), attributes) && includes(attributes, span_of(index));
        let third = self.active(name).filter(is_twin).nth(2);
        third.map(|index| self.formatting.remove(index));
        Ok(())
    }

    #[inline(always)]
    fn is_marker_or_open(&self, id: Id) -> bool {
        id == MARKER || self.arena.is_open(id)
    }

    /// Opens again the formatting elements that a block's end closed.
    #[inline(always)]
    pub(super) fn reopen_formatting(&mut self) -> Step {
        if self.formatting.last().is_none_or(|&id| self.is_marker_or_open(id)) { Ok(()) } else { self.reopen() }
    }

    #[inline(never)]
    fn reopen(&mut self) -> Step {
        let first = self.formatting.iter().rposition(|&id| self.is_marker_or_open(id)).map_or(0, |index| index + 1);
        for index in first..self.formatting.len() {
            let closed = self.arena.nodes[self.formatting[index] as usize];
            self.reopenings_left =
                self.reopenings_left.checked_sub(1 + closed.span.range().len() / 32).ok_or(Unusual)?;
            self.push(closed.name, closed.span)?;
            self.formatting[index] = self.top.id;
        }
        Ok(())
    }

    /// The "adoption agency", as far as it moves no node.
    pub(super) fn close_formatting(&mut self, name: Name) -> Step {
        if self.formatting.len() > MAX_DEPTH {
            return Err(Unusual);
        }
        if self.top.is(name) && !self.formatting.iter().rev().any(|&id| id == self.top.id) {
            self.pop();
            return Ok(());
        }
        let Some(index) = self.active(name).next() else {
            self.close_ordinary(name);
            return Ok(());
        };
        let id = self.formatting[index];
        if self.arena.is_open(id) {
            let bounds = |open: &Open| open.is_in(name::SPECIAL | name::SCOPE);
            self.close_down_to(self.find_open(|open| open.id == id, bounds).ok_or(Unusual)?);
        }
        self.formatting.remove(index);
        Ok(())
    }

    pub(super) fn close_ordinary(&mut self, name: Name) {
        if let Some(depth) = self.find_open(|open| open.is(name), |open| open.is_in(name::SPECIAL)) {
            self.close_down_to(depth);
        }
    }
}
