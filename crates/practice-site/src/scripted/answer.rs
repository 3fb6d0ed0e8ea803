//! What the scripted server sends, and how.

use std::fmt::Display;
use std::io::{self, Write};
use std::net::TcpStream;
use std::thread::sleep;
use std::time::Duration;

use super::Seen;
use crate::range;

/// A reply, with any way in which it is late or broken. `Content-Length` is added unless the script frames it.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Answer {
    /// `None` for raw bytes, which get no head.
    status: Option<u16>,
    headers: Vec<(String, String)>,
    body: Vec<u8>,
    chunked: bool,
    delay: Duration,
    drip: Option<(usize, Duration)>,
    limit: Option<usize>,
    ending: Ending,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Ending {
    #[default]
    Keep,
    Close,
    Stall,
}

impl Answer {
    /// That status, with an empty body.
    pub fn status(status: u16) -> Self {
        Self { status: Some(status), ..Self::default() }
    }

    /// A 200 with no content type.
    pub fn ok(body: impl AsRef<[u8]>) -> Self {
        Self::status(200).body(body)
    }

    /// A 200 of HTML in UTF-8.
    pub fn html(page: impl Display) -> Self {
        Self::ok(page.to_string()).header("Content-Type", "text/html; charset=utf-8")
    }

    /// A 200 of JSON, from text or a `serde_json::Value`.
    pub fn json(json: impl Display) -> Self {
        Self::ok(json.to_string()).header("Content-Type", "application/json")
    }

    /// A 302.
    pub fn redirect(location: impl Display) -> Self {
        Self::status(302).header("Location", location)
    }

    /// A 200, 206 or 416 of `content`, as `Range` and `If-Range` call for. The `ETag` is `version` in quotes.
    pub fn ranged(request: &Seen, content: &[u8], version: &str) -> Self {
        let slice = range::slice(request.header("Range"), request.header("If-Range"), content.len() as u64, version);
        let answer = Self::status(slice.status).body(&content[slice.bytes.start as usize..slice.bytes.end as usize]);
        slice.headers.into_iter().fold(answer, |answer, (name, value)| answer.header(name, value))
    }

    /// Exactly these bytes, head included. The connection stays open.
    pub fn raw(bytes: impl AsRef<[u8]>) -> Self {
        Self::default().body(bytes)
    }

    /// Closes the connection without a word.
    pub fn close() -> Self {
        Self::default().then_close()
    }

    /// Says nothing until the client leaves.
    pub fn silence() -> Self {
        Self::default().stall(0)
    }

    /// Adds a header.
    pub fn header(mut self, name: &str, value: impl Display) -> Self {
        self.headers.push((name.to_owned(), value.to_string()));
        self
    }

    /// Sets the body.
    pub fn body(self, body: impl AsRef<[u8]>) -> Self {
        Self { body: body.as_ref().to_owned(), ..self }
    }

    /// Sends the body in chunks, with no declared length.
    pub fn chunked(self) -> Self {
        Self { chunked: true, ..self }.header("Transfer-Encoding", "chunked")
    }

    /// Waits before the first byte.
    pub fn delay(self, delay: Duration) -> Self {
        Self { delay, ..self }
    }

    /// Sends the body in pieces of `size` bytes, with a pause before each.
    pub fn drip(self, size: usize, pause: Duration) -> Self {
        Self { drip: Some((size.max(1), pause)), ..self }
    }

    /// Closes the connection after at most that many bytes of the body.
    pub fn cut(self, after: usize) -> Self {
        Self { limit: Some(after), ..self }.then_close()
    }

    /// Goes silent after at most that many bytes of the body, until the client leaves.
    pub fn stall(self, after: usize) -> Self {
        Self { limit: Some(after), ending: Ending::Stall, ..self }
    }

    /// Closes the connection after the reply, without announcing it.
    pub fn then_close(self) -> Self {
        Self { ending: Ending::Close, ..self }
    }

    /// Whether the connection stays open. `active` is dropped just before the last bytes leave, since the
    /// client's next request may arrive before this thread runs again.
    pub(super) fn send<Guard>(
        &self,
        mut stream: &TcpStream,
        request: &Seen,
        active: Guard,
        count: impl Fn(usize),
    ) -> io::Result<bool> {
        sleep(self.delay);
        let bodiless = request.method == "HEAD" && self.status.is_some();
        let len = if bodiless { 0 } else { self.body.len().min(self.limit.unwrap_or(usize::MAX)) };
        let (size, pause) = self.drip.unwrap_or((64 << 10, Duration::ZERO));
        let mut pending = self.head().into_bytes();
        for (number, piece) in self.body[..len].chunks(size).enumerate() {
            if number > 0 || !pause.is_zero() {
                stream.write_all(&pending)?;
                pending.clear();
                sleep(pause);
            }
            if self.chunked {
                pending.extend([format!("{:x}\r\n", piece.len()).as_bytes(), piece, b"\r\n"].concat());
            } else {
                pending.extend_from_slice(piece);
            }
            count(piece.len());
        }
        if self.chunked && self.limit.is_none() && !bodiless {
            pending.extend_from_slice(b"0\r\n\r\n");
        }
        if self.ending == Ending::Stall {
            stream.write_all(&pending)?;
            io::copy(&mut stream, &mut io::sink())?;
        } else {
            drop(active);
            stream.write_all(&pending)?;
        }
        Ok(self.ending == Ending::Keep)
    }

    fn head(&self) -> String {
        let Some(status) = self.status else { return String::new() };
        let reason = hyper::StatusCode::from_u16(status).ok().and_then(|status| status.canonical_reason());
        let mut head = format!("HTTP/1.1 {status} {}\r\n", reason.unwrap_or("Unknown"));
        head.extend(self.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")));
        let frames = |name: &str| ["content-length", "transfer-encoding"].contains(&name.to_lowercase().as_str());
        if !self.headers.iter().any(|(name, _)| frames(name)) {
            head += &format!("Content-Length: {}\r\n", self.body.len());
        }
        head + "\r\n"
    }
}
