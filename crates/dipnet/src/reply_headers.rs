//! A reply's headers. Few are ever read, so they stay in one piece of text and are searched in turn.

use std::ops::Range;

use bytes::{Bytes, BytesMut};

/// Names are in lower case, and values hold no control codes.
#[derive(Clone, Debug, Default)]
pub(crate) struct ReplyHeaders {
    text: Bytes,
    /// Where each name and its value are in `text`.
    fields: Vec<[Range<u32>; 2]>,
}

impl ReplyHeaders {
    /// Reads lines of `Name: value`, each with its line break. As in browsers, a line that is no header is passed over.
    pub fn parse(mut text: BytesMut) -> Self {
        // RFC 9110 lets a recipient take these for spaces.
        for byte in text.iter_mut() {
            *byte = if (*byte < b' ' && *byte != b'\n') || *byte == 0x7f { b' ' } else { *byte };
        }
        let (mut fields, mut start) = (Vec::with_capacity(16), 0);
        while let Some(end) = unfold_line(&mut text, start) {
            let line = &mut text[start..end];
            if let Some(colon) = line.iter().position(|&byte| byte == b':')
                && let name = trimmed(line, 0..colon)
                && !name.is_empty()
                && line[name.clone()].iter().all(u8::is_ascii_graphic)
            {
                line[name.clone()].make_ascii_lowercase();
                let place = |part: Range<usize>| (start + part.start) as u32..(start + part.end) as u32;
                fields.push([place(name), place(trimmed(line, colon + 1..line.len()))]);
            }
            start = end + 1;
        }
        Self { text: text.freeze(), fields }
    }

    pub fn len(&self) -> usize {
        self.fields.len()
    }

    /// Each name and value, in the order sent.
    pub fn iter(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        self.fields.iter().map(|[name, value]| (self.part(name), self.part(value)))
    }

    /// The values of one name, whatever its case.
    pub fn get_all(&self, name: impl AsRef<str>) -> impl Iterator<Item = &[u8]> {
        let length = name.as_ref().len() as u32;
        let is_it = move |other: &Range<u32>| {
            other.end - other.start == length && self.part(other).eq_ignore_ascii_case(name.as_ref().as_bytes())
        };
        self.fields.iter().filter(move |[name, _]| is_it(name)).map(|[_, value]| self.part(value))
    }

    pub fn get(&self, name: impl AsRef<str>) -> Option<&[u8]> {
        self.get_all(name).next()
    }

    /// The comma-separated items in all values of one name.
    pub fn list(&self, name: impl AsRef<str>) -> impl Iterator<Item = &[u8]> {
        self.get_all(name).flat_map(|value| value.split(|&byte| byte == b',')).map(<[u8]>::trim_ascii)
    }

    /// Drops the headers named in `without`, and sets one.
    pub fn revise(&mut self, without: &[http::HeaderName], name: http::HeaderName, value: &str) {
        let stays = |other: &[u8]| without.iter().chain([&name]).all(|gone| gone.as_str().as_bytes() != other);
        *self = self.iter().filter(|(other, _)| stays(other)).chain([(name.as_ref(), value.as_bytes())]).collect();
    }

    fn part(&self, range: &Range<u32>) -> &[u8] {
        &self.text[range.start as usize..range.end as usize]
    }
}

/// Takes names and values that are known to be sound.
impl<N: AsRef<[u8]>, V: AsRef<[u8]>> FromIterator<(N, V)> for ReplyHeaders {
    fn from_iter<I: IntoIterator<Item = (N, V)>>(pairs: I) -> Self {
        let (mut text, mut fields) = (Vec::with_capacity(256), Vec::with_capacity(16));
        for (name, value) in pairs {
            fields.push([name.as_ref(), value.as_ref()].map(|part| {
                text.extend_from_slice(part);
                (text.len() - part.len()) as u32..text.len() as u32
            }));
        }
        Self { text: text.into(), fields }
    }
}

/// The end of the line at `start`, once the indented lines that go on with it have been joined to it.
fn unfold_line(text: &mut [u8], start: usize) -> Option<usize> {
    let mut end = start + memchr::memchr(b'\n', &text[start..])?;
    while text.get(end + 1) == Some(&b' ')
        && let Some(length) = memchr::memchr(b'\n', &text[end + 1..])
    {
        text[end] = b' ';
        end += 1 + length;
    }
    Some(end)
}

fn trimmed(line: &[u8], range: Range<usize>) -> Range<usize> {
    let start = range.end - line[range.clone()].trim_ascii_start().len();
    start..start + line[start..range.end].trim_ascii_end().len()
}
