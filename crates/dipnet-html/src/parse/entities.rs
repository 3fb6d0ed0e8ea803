//! Character references.

use std::borrow::Cow;

use html5ever::data::{C1_REPLACEMENTS, NAMED_ENTITIES};

use super::search::{find, skip};

/// Where a reference stands, which decides what a missing semicolon means.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Place {
    Text,
    Attribute,
    /// A name needs its semicolon, so that a feed's unescaped `?a=1&copy=2` survives.
    Xml,
}

#[inline]
pub(crate) fn decode(text: &str, place: Place) -> Cow<'_, str> {
    if find(text.as_bytes(), 0, b'&') == text.len() {
        return text.into();
    }
    let mut decoded = String::with_capacity(text.len());
    decode_into(text, place, &mut decoded);
    decoded.into()
}

pub(crate) fn decode_into(mut text: &str, place: Place, out: &mut String) {
    while let Some((before, after)) = text.split_once('&') {
        out.push_str(before);
        let length = if after.starts_with('#') { numeric(after, out) } else { named(after, place, out) };
        if length.is_none() {
            out.push('&');
        }
        text = &after[length.unwrap_or(0)..];
    }
    out.push_str(text);
}

/// Writes the character for `#…` and returns how many bytes stood for it.
fn numeric(text: &str, out: &mut String) -> Option<usize> {
    let bytes = text.as_bytes();
    let (radix, start) = if matches!(bytes.get(1), Some(b'x' | b'X')) { (16, 2) } else { (10, 1) };
    let end = skip(bytes, start, |byte| char::from(byte).is_digit(radix));
    if end == start {
        return None;
    }
    let character = match u32::from_str_radix(&text[start..end], radix) {
        Ok(0) | Err(_) => None,
        Ok(code @ 0x80..=0x9f) => C1_REPLACEMENTS[code as usize - 0x80].or(char::from_u32(code)),
        Ok(code) => char::from_u32(code),
    };
    out.push(character.unwrap_or(char::REPLACEMENT_CHARACTER));
    Some(end + usize::from(bytes.get(end) == Some(&b';')))
}

/// Writes the characters for the longest name that `text` starts with, and returns its length.
fn named(text: &str, place: Place, out: &mut String) -> Option<usize> {
    /// `frac12` and its like are the longest names that may lack the semicolon.
    const LONGEST_BARE: usize = 6;
    let bytes = text.as_bytes();
    let letters = skip(bytes, 0, |byte| byte.is_ascii_alphanumeric());
    let closed = (bytes.get(letters) == Some(&b';')).then_some(letters + 1);
    let bare = (2..=letters.min(LONGEST_BARE)).rev().filter(|&length| match place {
        Place::Text => true,
        Place::Attribute => length == letters && bytes.get(length) != Some(&b'='),
        Place::Xml => false,
    });
    // The table also holds every prefix of a name, with no characters.
    let (length, &(first, second)) = closed.into_iter().chain(bare).find_map(|length| {
        NAMED_ENTITIES.get(&text[..length]).filter(|(first, _)| *first != 0).map(|codes| (length, codes))
    })?;
    out.extend([first, second].into_iter().filter(|&code| code != 0).filter_map(char::from_u32));
    Some(length)
}
