//! Where an HTTP/1 body ends: after a declared length, after its last chunk, or when the connection closes.

use bytes::{Bytes, BytesMut};
use http::header::{CONTENT_LENGTH, TRANSFER_ENCODING};

use super::head::{MAX_HEAD, MAX_HEADERS, ReplyHead};

/// What is expected next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::http) enum Framing {
    /// This many bytes, and then the end.
    Length(u64),
    UntilClose,
    ChunkSize,
    /// This many bytes, and then a line break.
    Chunk(u64),
    ChunkEnd,
    /// At most this many lines, up to a blank one.
    Trailers(usize),
}

impl Framing {
    pub const ENDED: Self = Self::Length(0);

    /// By RFC 9112, except that a length that is no number is passed over and a 205 needs none, as in browsers.
    pub fn of(head: &ReplyHead, answers_head_request: bool) -> Result<Self, &'static str> {
        if answers_head_request || matches!(head.status, 101 | 204 | 304) {
            return Ok(Self::ENDED);
        }
        if head.headers.list(TRANSFER_ENCODING).any(|coding| coding.eq_ignore_ascii_case(b"chunked")) {
            return Ok(Self::ChunkSize);
        }
        let mut lengths = head.headers.list(CONTENT_LENGTH).filter_map(|length| number(length, 10));
        match lengths.next() {
            Some(first) if lengths.all(|other| other == first) => Ok(Self::Length(first)),
            Some(_) => Err("it has two lengths that disagree"),
            None if head.status == 205 => Ok(Self::ENDED),
            None => Ok(Self::UntilClose),
        }
    }

    /// Takes the body's next bytes off the front of `received`. `None` if it has ended, or more must come first.
    pub fn take(&mut self, received: &mut BytesMut) -> Result<Option<Bytes>, &'static str> {
        while *self != Self::ENDED && !received.is_empty() {
            let line = match self {
                Self::UntilClose => return Ok(Some(received.split().freeze())),
                Self::Length(left) | Self::Chunk(left) => {
                    let data = received.split_to(received.len().min(usize::try_from(*left).unwrap_or(usize::MAX)));
                    *left -= data.len() as u64;
                    if *self == Self::Chunk(0) {
                        *self = Self::ChunkEnd;
                    }
                    return Ok(Some(data.freeze()));
                }
                _ => match memchr::memchr(b'\n', received) {
                    Some(end) => received.split_to(end + 1),
                    None if received.len() > MAX_HEAD / 16 => return Err("a line between its chunks has no end"),
                    None => break,
                },
            };
            *self = self.after(line.trim_ascii())?;
        }
        Ok(None)
    }

    fn after(self, line: &[u8]) -> Result<Self, &'static str> {
        match (self, line) {
            (Self::Trailers(_), []) => Ok(Self::ENDED),
            (Self::Trailers(0), _) => Err("its trailers have no end"),
            (Self::Trailers(left), _) => Ok(Self::Trailers(left - 1)),
            (Self::ChunkEnd, []) => Ok(Self::ChunkSize),
            (Self::ChunkEnd, _) => Err("a chunk is longer than it said"),
            _ => match line.split(|&byte| byte == b';').next().and_then(|size| number(size.trim_ascii(), 16)) {
                Some(0) => Ok(Self::Trailers(MAX_HEADERS)),
                Some(size) => Ok(Self::Chunk(size)),
                None => Err("a chunk has no valid size"),
            },
        }
    }

    /// Whether the body is whole if the connection closes now.
    pub fn may_close(self) -> bool {
        matches!(self, Self::ENDED | Self::UntilClose | Self::Trailers(_))
    }
}

fn number(digits: &[u8], radix: u32) -> Option<u64> {
    u64::from_str_radix(str::from_utf8(digits).ok()?, radix).ok()
}
