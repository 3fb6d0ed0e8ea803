//! Attributes, read from a tag's text when someone asks for them.

use std::borrow::Cow;

use foldhash::HashSet;

use super::entities::{self, Place};
use super::search::{ends_name, find, skip};
use crate::tree::{Span, lower_case};

/// Reads the attribute whose name starts at `start`: its name, its value, and where it ends.
#[inline]
pub(super) fn read(bytes: &[u8], start: usize) -> (Span, Span, usize) {
    let name_end = skip(bytes, start + 1, |byte| byte != b'=' && !ends_name(byte));
    let name = Span::new(start, name_end);
    let sign = skip(bytes, name_end, |byte| byte.is_ascii_whitespace());
    if bytes.get(sign) != Some(&b'=') {
        return (name, Span::new(sign, sign), sign);
    }
    let value = skip(bytes, sign + 1, |byte| byte.is_ascii_whitespace());
    if let Some(&quote @ (b'"' | b'\'')) = bytes.get(value) {
        let end = find(bytes, value + 1, quote);
        return (name, Span::new(value + 1, end), end + 1);
    }
    let end = skip(bytes, value, |byte| byte != b'>' && !byte.is_ascii_whitespace());
    (name, Span::new(value, end), end)
}

/// One attribute as it is written.
#[derive(Clone, Copy)]
pub(crate) struct Attribute<'a> {
    pub name: &'a str,
    pub written: &'a str,
    /// Where it starts among its element's attributes.
    pub offset: u32,
}

impl<'a> Attribute<'a> {
    #[inline]
    pub fn value(&self) -> Cow<'a, str> {
        entities::decode(self.written, Place::Attribute)
    }
}

/// The attributes of one tag in the order written, repeats included.
#[derive(Clone)]
pub(crate) struct Attributes<'a> {
    text: &'a str,
    at: usize,
}

impl<'a> Attributes<'a> {
    #[inline]
    pub fn new(text: &'a str) -> Self {
        Self { text, at: 0 }
    }

    /// The attribute at an [`Attribute::offset`].
    pub fn at(mut self, offset: u32) -> Option<Attribute<'a>> {
        self.at = offset as usize;
        self.next()
    }

    #[inline]
    pub fn named(mut self, name: &str) -> Option<Attribute<'a>> {
        self.find(|attribute| attribute.name.eq_ignore_ascii_case(name))
    }

    #[inline]
    pub fn get(self, name: &str) -> Option<Cow<'a, str>> {
        self.named(name).map(|attribute| attribute.value())
    }

    /// The first attribute of each name.
    pub fn distinct(self) -> impl Iterator<Item = Attribute<'a>> {
        let (mut few, mut count) = ([""; 8], 0);
        let mut many = HashSet::default();
        self.filter(move |attribute| {
            if few[..count].iter().any(|name| name.eq_ignore_ascii_case(attribute.name)) {
                return false;
            }
            let Some(free) = few.get_mut(count) else { return many.insert(lower_case(attribute.name)) };
            *free = attribute.name;
            count += 1;
            true
        })
    }
}

impl<'a> Iterator for Attributes<'a> {
    type Item = Attribute<'a>;

    #[inline]
    fn next(&mut self) -> Option<Attribute<'a>> {
        let bytes = self.text.as_bytes();
        let start = skip(bytes, self.at, ends_name);
        if start >= bytes.len() {
            return None;
        }
        let (name, value, end) = read(bytes, start);
        self.at = end;
        Some(Attribute { name: &self.text[name.range()], written: &self.text[value.range()], offset: name.start })
    }
}
