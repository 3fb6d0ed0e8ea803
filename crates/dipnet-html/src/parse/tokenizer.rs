//! The HTML standard's tokenizer, which copies nothing: a token is a position in the page.

use super::attributes;
use super::search::{below, ends_name, equal, find, find_text, find2, skip, word_at};
use crate::name::{self, Name};
use crate::tree::Span;

#[derive(Clone, Copy)]
pub(crate) struct Tag {
    /// [`name::OTHER`] if the name is not a known one.
    pub name: Name,
    pub spelling: Span,
    pub attributes: Span,
    pub self_closing: bool,
}

#[derive(Clone, Copy)]
pub(crate) enum Token {
    Text(Span),
    Start(Tag),
    End(Tag),
    Comment(Span),
    Cdata(Span),
    /// The whole declaration, brackets included.
    Doctype(Span),
    /// `</>`, which stands for nothing.
    Nothing,
    Finished,
}

pub(crate) struct Tokenizer<'a> {
    bytes: &'a [u8],
    pub at: usize,
}

impl<'a> Tokenizer<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { bytes: text.as_bytes(), at: 0 }
    }

    /// The next token. `in_foreign` tells whether an SVG or MathML element is open, where CDATA sections count.
    #[inline(always)]
    pub fn next(&mut self, in_foreign: impl FnOnce() -> bool) -> Token {
        let (bytes, start) = (self.bytes, self.at);
        match bytes.get(start..).unwrap_or_default() {
            [] => Token::Finished,
            [b'<', b'/', letter, ..] if letter.is_ascii_alphabetic() => {
                self.tag(start + 2).map_or(Token::Finished, Token::End)
            }
            [b'<', letter, ..] if letter.is_ascii_alphabetic() => {
                self.tag(start + 1).map_or(Token::Finished, Token::Start)
            }
            [b'<', b'!' | b'?', ..] | [b'<', b'/', _, ..] => self.declaration(in_foreign()),
            _ => {
                self.at = find(bytes, start + 1, b'<');
                Token::Text(Span::new(start, self.at))
            }
        }
    }

    /// Reads the tag whose name starts at `start`. `None` if the page ends inside it.
    #[inline(always)]
    pub fn tag(&mut self, start: usize) -> Option<Tag> {
        let bytes = self.bytes;
        let (name, name_end) = tag_name(bytes, start);
        let (mut at, mut self_closing) = (name_end, false);
        while bytes.get(at) != Some(&b'>') {
            let mark = find2(bytes, at, b'=', b'>');
            match bytes.get(mark..).unwrap_or_default() {
                [] => {
                    self.at = bytes.len();
                    return None;
                }
                [b'>', ..] => (at, self_closing) = (mark, bytes[mark - 1] == b'/'),
                [_, b'"', ..] if mark > at && bytes[mark - 1] > b'/' => at = find(bytes, mark + 2, b'"') + 1,
                _ => at = pass_attributes(bytes, at, mark),
            }
        }
        self.at = at + 1;
        Some(Tag { name, spelling: Span::new(start, name_end), attributes: Span::new(name_end, at), self_closing })
    }

    /// Reads what starts with `<!` or `<?`, or with `</` and no letter.
    #[inline(never)]
    fn declaration(&mut self, in_foreign: bool) -> Token {
        let (bytes, start) = (self.bytes, self.at);
        let rest = &bytes[start..];
        if rest.starts_with(b"<!--") {
            return Token::Comment(self.comment(start + 4));
        }
        if in_foreign && rest.starts_with(b"<![CDATA[") {
            return Token::Cdata(self.until(start + 9, "]]>"));
        }
        let content = self.until(start + if rest[1] == b'?' { 1 } else { 2 }, ">");
        if rest.starts_with(b"</>") {
            Token::Nothing
        } else if rest.get(..9).is_some_and(|opening| opening.eq_ignore_ascii_case(b"<!doctype")) {
            Token::Doctype(Span::new(start, self.at))
        } else {
            Token::Comment(content)
        }
    }

    /// Reads from `start` up to `closing`, and goes on behind that.
    pub fn until(&mut self, start: usize, closing: &str) -> Span {
        let end = find_text(self.bytes, start, closing);
        self.at = (end + closing.len()).min(self.bytes.len());
        Span::new(start, end)
    }

    fn comment(&mut self, start: usize) -> Span {
        let bytes = self.bytes;
        let mut end = start;
        loop {
            end = find(bytes, end, b'>');
            let content = &bytes[start..end];
            let closing = match content {
                [.., b'-', b'-', b'!'] => Some(3),
                [.., b'-', b'-'] => Some(2),
                [] | [b'-'] => Some(content.len()),
                [.., last] if end == bytes.len() => Some(usize::from(*last == b'-')),
                _ => None,
            };
            if let Some(closing) = closing {
                self.at = (end + 1).min(bytes.len());
                return Span::new(start, end - closing);
            }
            end += 1;
        }
    }

    /// Reads the content of an element in which tags do not count, and its end tag.
    pub fn raw_text(&mut self, element: Name) -> Span {
        let (bytes, start) = (self.bytes, self.at);
        let end = match element {
            name::PLAINTEXT => bytes.len(),
            name::SCRIPT => script_end(bytes, start),
            _ => memchr::memchr_iter(b'<', &bytes[start..])
                .map(|found| start + found)
                .find(|&at| opens_with(&bytes[at..], "</", element))
                .unwrap_or(bytes.len()),
        };
        self.at = end;
        if end < bytes.len() {
            self.tag(end + 2);
        }
        Span::new(start, end)
    }
}

#[inline(always)]
fn tag_name(bytes: &[u8], start: usize) -> (Name, usize) {
    if let Some(word) = word_at(bytes, start) {
        let marks = below(word, b'0') | equal(word, b'>');
        let length = marks.trailing_zeros() as usize / 8;
        if marks != 0 && ends_name((word >> (8 * length)) as u8) {
            // Setting bit 5 lowers capitals, keeps digits, and makes no letter of anything else from `0` up.
            let lowered = (word | u64::from_ne_bytes([0x20; 8])) & ((1 << (8 * length)) - 1);
            return (name::of_word(lowered), start + length);
        }
    }
    long_tag_name(bytes, start)
}

#[inline(never)]
fn long_tag_name(bytes: &[u8], start: usize) -> (Name, usize) {
    let end = skip(bytes, start, |byte| !ends_name(byte));
    (name::known(&bytes[start..end]), end)
}

/// Goes from `at`, between attributes, to the end of the one that holds the `=` at `sign`.
#[inline(never)]
fn pass_attributes(bytes: &[u8], mut at: usize, sign: usize) -> usize {
    while at <= sign {
        at = attributes::read(bytes, skip(bytes, at, ends_name)).2;
    }
    at
}

/// Whether `bytes` start with `opening` and the whole name of `element`.
fn opens_with(bytes: &[u8], opening: &str, element: Name) -> bool {
    let name = name::text(element).as_bytes();
    let parts = bytes.strip_prefix(opening.as_bytes()).and_then(|rest| rest.split_at_checked(name.len()));
    matches!(parts, Some((found, [next, ..])) if found.eq_ignore_ascii_case(name) && ends_name(*next))
}

/// Where a script's end tag starts. Inside `<!--`, a `<script>` hides the next `</script>`.
fn script_end(bytes: &[u8], start: usize) -> usize {
    let (mut in_comment, mut hidden) = (false, false);
    let mut at = start;
    loop {
        at = find2(bytes, at, b'<', if in_comment { b'>' } else { b'<' });
        let rest = &bytes[at..];
        if rest.is_empty() {
            return at;
        } else if rest[0] == b'>' {
            if bytes[..at].ends_with(b"--") {
                (in_comment, hidden) = (false, false);
            }
        } else if opens_with(rest, "</", name::SCRIPT) {
            if !std::mem::take(&mut hidden) {
                return at;
            }
        } else if in_comment {
            hidden |= opens_with(rest, "<", name::SCRIPT);
        } else {
            in_comment = rest.starts_with(b"<!--");
        }
        at += 1;
    }
}
