//! The heads of HTTP/1 messages: a request's is written, and a reply's is read as leniently as browsers read it.

use bytes::{Buf, BytesMut};
use http::HeaderMap;

use crate::reply_headers::ReplyHeaders;

/// As in Chromium.
pub(super) const MAX_HEAD: usize = 256 << 10;
pub(super) const MAX_HEADERS: usize = 1000;

/// Browsers look this far for the start of the status line.
const MAX_JUNK: usize = 4;

/// Appends a request's head. `target` is in pieces, to spare joining them.
pub(in crate::http) fn write_request(out: &mut Vec<u8>, method: &str, target: &[&[u8]], headers: &HeaderMap) {
    out.extend_from_slice(method.as_bytes());
    out.push(b' ');
    target.iter().for_each(|piece| out.extend_from_slice(piece));
    out.extend_from_slice(b" HTTP/1.1\r\n");
    for (name, value) in headers {
        // Some servers know a header only in the capitals that browsers give it.
        let mut before = b'-';
        out.extend(name.as_str().bytes().map(|byte| match std::mem::replace(&mut before, byte) {
            b'-' => byte.to_ascii_uppercase(),
            _ => byte,
        }));
        out.extend_from_slice(b": ");
        out.extend_from_slice(value.as_bytes());
        out.extend_from_slice(b"\r\n");
    }
    out.extend_from_slice(b"\r\n");
}

pub(in crate::http) struct ReplyHead {
    pub status: u16,
    pub headers: ReplyHeaders,
    /// HTTP/1.0 or older, which closes the connection unless it says otherwise.
    pub is_old: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub(in crate::http) enum Flaw {
    NotHttp,
    TooLarge,
}

/// Finds a reply's head in bytes that come a few at a time.
#[derive(Default)]
pub(in crate::http) struct HeadReader {
    /// No blank line begins before this.
    searched: usize,
}

impl HeadReader {
    /// Takes the final head off the front of `received`, if all of it is there. Interim replies are passed over.
    pub fn read(&mut self, received: &mut BytesMut) -> Result<Option<ReplyHead>, Flaw> {
        loop {
            received.advance(received.len() - received.trim_ascii_start().len());
            let Some(start) = received.get(..MAX_JUNK + 4) else { return Ok(None) };
            if !start.windows(4).any(|word| word.eq_ignore_ascii_case(b"http")) {
                return Err(Flaw::NotHttp);
            }
            let end = memchr::memchr_iter(b'\n', &received[self.searched..]).find_map(|at| {
                let after = self.searched + at + 1;
                match received[after..] {
                    [b'\n', ..] => Some(after + 1),
                    [b'\r', b'\n', ..] => Some(after + 2),
                    _ => None,
                }
            });
            if end.unwrap_or(received.len()) > MAX_HEAD {
                return Err(Flaw::TooLarge);
            }
            let Some(end) = end else {
                self.searched = received.len() - 2;
                return Ok(None);
            };
            self.searched = 0;
            let head = parse(received.split_to(end))?;
            if head.status >= 200 || head.status == 101 {
                return Ok(Some(head));
            }
        }
    }
}

fn parse(mut head: BytesMut) -> Result<ReplyHead, Flaw> {
    let first_line = memchr::memchr(b'\n', &head).unwrap_or(0);
    let mut words = head[..first_line].split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
    let is_old = !words.next().is_some_and(|version| version.ends_with(b"/1.1"));
    let status = match words.next() {
        Some(&[a @ b'1'..=b'9', b @ b'0'..=b'9', c @ b'0'..=b'9', ref rest @ ..])
            if !rest.first().is_some_and(u8::is_ascii_digit) =>
        {
            [a, b, c].iter().fold(0, |number, digit| number * 10 + u16::from(digit - b'0'))
        }
        _ => return Err(Flaw::NotHttp),
    };
    head.advance(first_line + 1);
    let headers = ReplyHeaders::parse(head);
    if headers.len() > MAX_HEADERS { Err(Flaw::TooLarge) } else { Ok(ReplyHead { status, headers, is_old }) }
}
