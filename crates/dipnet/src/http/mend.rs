//! Rewrites a reply's head that browsers accept and hyper does not.
//!
//! Only an origin that has sent such a head pays for this, and its connections serve one request each.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::{Buf, Bytes};
use tokio::io::{AsyncRead, ReadBuf};

/// Past this, hyper gets the bytes as they are, and refuses them.
const MAX_HEAD: usize = 512 << 10;

/// Browsers look this far for the start of the status line.
const MAX_JUNK: usize = 4;

pub(super) enum Mender {
    Gathering(Vec<u8>),
    /// What is left of the mended head, and of the bytes that came with it.
    Giving(Bytes),
}

impl Mender {
    pub fn poll_read(
        &mut self,
        mut socket: Pin<&mut impl AsyncRead>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        loop {
            match self {
                Self::Giving(bytes) if bytes.is_empty() => return socket.poll_read(cx, buffer),
                Self::Giving(bytes) => {
                    let length = bytes.len().min(buffer.remaining());
                    buffer.put_slice(&bytes[..length]);
                    bytes.advance(length);
                    return Poll::Ready(Ok(()));
                }
                Self::Gathering(gathered) => {
                    let start = buffer.filled().len();
                    ready!(socket.as_mut().poll_read(cx, buffer))?;
                    let ended = buffer.filled().len() == start || gathered.len() > MAX_HEAD;
                    gathered.extend_from_slice(&buffer.filled()[start..]);
                    buffer.set_filled(start);
                    if let Some(bytes) = mend(gathered).or_else(|| ended.then(|| std::mem::take(gathered))) {
                        *self = Self::Giving(bytes.into());
                    }
                }
            }
        }
    }
}

/// The bytes with their head mended, or `None` while the head is incomplete.
pub(super) fn mend(bytes: &[u8]) -> Option<Vec<u8>> {
    let text = bytes.trim_ascii_start();
    let start = text.get(..MAX_JUNK + 4)?.windows(4).position(|word| word.eq_ignore_ascii_case(b"http"));
    let Some(start) = start else { return Some(bytes.to_vec()) };
    let mut rest = &text[start..];
    let mut next_line = || {
        let (line, after) = rest.split_at(memchr::memchr(b'\n', rest)? + 1);
        rest = after;
        Some(line.trim_ascii_end())
    };
    let mut words = next_line()?.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
    let status = words.nth(1).and_then(|word| word.get(..3)).unwrap_or(b"200");
    let mut head = [b"HTTP/1.1 ", status, b" \r\nConnection: close\r\n"].concat();
    while let line @ [_, ..] = next_line()? {
        if !line.iter().any(|byte| matches!(byte, 0 | b'\r')) && !is_unreadable_length(line) {
            head.extend([line, b"\r\n"].concat());
        }
    }
    Some([&head[..], b"\r\n", rest].concat())
}

/// Two lengths that disagree stay, and are refused: there is no telling where such a body ends.
fn is_unreadable_length(line: &[u8]) -> bool {
    let line = String::from_utf8_lossy(line);
    line.split_once(':').is_some_and(|(name, value)| {
        name.trim().eq_ignore_ascii_case("content-length")
            && value.split(',').any(|length| length.trim().parse::<u64>().is_err())
    })
}
