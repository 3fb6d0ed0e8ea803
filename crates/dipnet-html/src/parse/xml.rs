//! XML, read as leniently as feeds need: nothing is an error, and HTML's character names are known.

use std::borrow::Cow;

use super::arena::Arena;
use super::attributes::Attributes;
use super::entities::{self, Place};
use super::search::{find, find2, skip};
use super::tokenizer::{Tag, Tokenizer};
use super::{MAX_DEPTH, XHTML};
use crate::name::{self, Name};
use crate::tree::{Kind, ROOT, Span, Tree};

struct Builder<'a> {
    arena: Arena<'a>,
    open: Vec<(Name, Kind)>,
}

pub(super) fn parse(page: &str) -> Tree {
    let bytes = page.as_bytes();
    let mut builder = Builder { arena: Arena::new(page), open: Vec::new() };
    let mut tokens = Tokenizer::new(page);
    let starts_name = |byte: &u8| byte.is_ascii_alphabetic() || *byte == b'_' || !byte.is_ascii();
    while tokens.at < bytes.len() {
        let start = tokens.at;
        match &bytes[start..] {
            [b'<', b'/', first, ..] if starts_name(first) => {
                tokens.tag(start + 2).iter().for_each(|tag| builder.end(tag))
            }
            [b'<', first, ..] if starts_name(first) => tokens.tag(start + 1).iter().for_each(|tag| builder.start(tag)),
            [b'<', b'?', ..] => builder.instruction(tokens.until(start + 2, ">")),
            [b'<', b'!', b'-', b'-', ..] => {
                builder.arena.leaf(Kind::Comment, name::OTHER, tokens.until(start + 4, "-->"));
            }
            rest if rest.starts_with(b"<![CDATA[") => builder.arena.text(Kind::Literal, tokens.until(start + 9, "]]>")),
            // A doctype's inner declarations are passed over one by one, and its `]>` as text outside the root.
            [b'<', b'!', ..] => tokens.at = declaration_end(bytes, start),
            _ => {
                tokens.at = find(bytes, start + 1, b'<');
                builder.text(Span::new(start, tokens.at));
            }
        }
    }
    builder.arena.finish(true, false)
}

fn declaration_end(bytes: &[u8], mut at: usize) -> usize {
    loop {
        at = skip(bytes, at, |byte| !matches!(byte, b'>' | b'[' | b'"' | b'\''));
        match bytes.get(at) {
            Some(&quote @ (b'"' | b'\'')) => at = find(bytes, at + 1, quote) + 1,
            _ => return at + 1,
        }
    }
}

impl Builder<'_> {
    fn start(&mut self, tag: &Tag) {
        let page = self.arena.page;
        if self.open.len() >= MAX_DEPTH {
            self.close_down_to(MAX_DEPTH / 2);
        }
        let kind = match Attributes::new(&page[tag.attributes.range()]).get("xmlns") {
            Some(namespace) if namespace == XHTML => Kind::Html,
            Some(_) => Kind::Xml,
            None => self.open.last().map_or(Kind::Xml, |&(_, kind)| kind),
        };
        let name = self.arena.names.intern(&page[tag.spelling.range()]);
        self.arena.open(kind, name, tag.attributes);
        if tag.self_closing { self.arena.close() } else { self.open.push((name, kind)) }
    }

    /// Closes the nearest element of the tag's name, and any left open inside it.
    fn end(&mut self, tag: &Tag) {
        let spelling = &self.arena.page[tag.spelling.range()];
        let names = &self.arena.names;
        if let Some(depth) = self.open.iter().rposition(|&(name, _)| names.text(name).eq_ignore_ascii_case(spelling)) {
            self.close_down_to(depth);
        }
    }

    fn close_down_to(&mut self, depth: usize) {
        self.open.drain(depth..).for_each(|_| self.arena.close());
    }

    fn text(&mut self, span: Span) {
        match entities::decode(&self.arena.page[span.range()], Place::Xml) {
            _ if self.arena.current == ROOT => {}
            Cow::Borrowed(_) => self.arena.text(Kind::Literal, span),
            Cow::Owned(decoded) => self.arena.made_text(&decoded),
        }
    }

    fn instruction(&mut self, span: Span) {
        let start = span.start as usize;
        let written = self.arena.page[span.range()].trim_end_matches('?');
        let target = &written[..find2(written.as_bytes(), 0, b' ', b'\n')];
        if target != "xml" {
            let content = skip(written.as_bytes(), target.len(), |byte| byte.is_ascii_whitespace());
            let name = self.arena.names.intern(target);
            self.arena.leaf(Kind::Instruction, name, Span::new(start + content, start + written.len()));
        }
    }
}
