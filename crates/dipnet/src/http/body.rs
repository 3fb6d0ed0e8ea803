//! A reply's body: read from either protocol, decoded, and held to the limits on time and size.

use std::future::poll_fn;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};

use super::clock::Clock;
use super::coding::{Coding, Decoder};
use super::{http1, http2};
use crate::fault::{Fault, FaultKind, Retry};
use crate::request::Head;

pub(super) const MAX_IN_MEMORY: u64 = 64 << 20;
const MAX_UNDECLARED_FILE: u64 = 4 << 30;

/// A body that nobody wants is read only if that is cheaper than a new connection.
const DISCARD_BYTES: u64 = 64 << 10;
const DISCARD_TIME: Duration = Duration::from_millis(50);

/// Enough of an archive to see what its outer coding holds.
const PEEK: usize = 4096;

/// The most that is set aside on a server's word alone.
const MAX_RESERVED: u64 = 4 << 20;

pub(super) enum Source {
    One(http1::Reading),
    Two(Box<http2::Reading>),
}

/// The bytes of a body as they were sent.
pub(super) struct Wire {
    /// `None` once all has been read.
    source: Option<Source>,
    length: Option<u64>,
    /// The protocol marks the body's end, rather than leaving that to the closing of the connection.
    framed: bool,
    received: u64,
}

impl Wire {
    pub fn new(source: Source, length: Option<u64>, framed: bool) -> Self {
        let mut wire = Self { source: Some(source), length, framed, received: 0 };
        if length == Some(0) {
            wire.finish();
        }
        wire
    }

    fn finish(&mut self) {
        if let Some(Source::One(reading)) = self.source.take() {
            reading.finish();
        }
    }

    fn poll_data(&mut self, cx: &mut Context<'_>, clock: &mut Clock) -> Poll<Result<Option<Bytes>, Fault>> {
        let data = match &mut self.source {
            Some(Source::One(reading)) => ready!(reading.poll_data(cx, clock))?,
            Some(Source::Two(reading)) => ready!(reading.poll_data(cx, clock))?,
            None => return Poll::Ready(Ok(None)),
        };
        clock.end_silence();
        self.received += data.as_ref().map_or(0, |bytes| bytes.len() as u64);
        match self.length {
            Some(length) if data.is_none() && self.received < length => {
                return Poll::Ready(Err(cut("the stream ended")));
            }
            length if data.is_none() || length == Some(self.received) => self.finish(),
            _ => {}
        }
        Poll::Ready(Ok(data))
    }

    /// Drops the body, but keeps its connection where little is left to read.
    pub async fn discard(mut self, mut clock: Clock) {
        if self.source.is_some() && self.framed && self.length.unwrap_or(0) <= DISCARD_BYTES {
            let drain = async {
                while self.received <= DISCARD_BYTES
                    && matches!(poll_fn(|cx| self.poll_data(cx, &mut clock)).await, Ok(Some(_)))
                {}
            };
            let _ = tokio::time::timeout(DISCARD_TIME, drain).await;
        }
    }
}

/// The fault for a body that ended early.
pub(super) fn cut(cause: &str) -> Fault {
    Fault::new(FaultKind::Truncated, format!("the body was cut short: {cause}")).retry(Retry::Passing)
}

/// The fault for a body that is over the limit.
pub(super) fn too_large(limit: u64) -> Fault {
    let size = if limit.is_multiple_of(1 << 20) { format!("{} MiB", limit >> 20) } else { format!("{limit} bytes") };
    Fault::new(FaultKind::TooLarge, format!("the body is larger than {size}; --max-size raises the limit"))
}

/// A reply's body. Dropping it before its end closes the connection, or resets the stream.
pub(crate) struct Body {
    wire: Wire,
    /// Read from the wire, and not yet passed on.
    peeked: Option<Bytes>,
    decoder: Option<Box<Decoder>>,
    clock: Clock,
    file: bool,
    max_size: Option<u64>,
}

impl Body {
    pub(super) fn new(wire: Wire, mut clock: Clock, head: &Head, file: bool, max_size: Option<u64>) -> Self {
        if file && wire.length.is_some() {
            clock.lift_default_deadline();
        }
        let decoder = if wire.source.is_some() { Decoder::for_headers(&head.headers) } else { None };
        Self { wire, peeked: None, decoder, clock, file, max_size }
    }

    #[cfg(feature = "browser")]
    pub(super) fn in_memory(bytes: Bytes, clock: Clock) -> Self {
        let wire = Wire { source: None, length: Some(bytes.len() as u64), framed: true, received: 0 };
        Self { wire, peeked: Some(bytes), decoder: None, clock, file: false, max_size: None }
    }

    /// Refuses a body whose declared length is already too much.
    pub(super) fn admit(self) -> Result<Self, Fault> {
        if self.wire.length.unwrap_or(0) > self.limit() { Err(too_large(self.limit())) } else { Ok(self) }
    }

    fn limit(&self) -> u64 {
        self.max_size.unwrap_or(match (self.file, self.declared_len()) {
            (false, _) => MAX_IN_MEMORY,
            (true, None) => MAX_UNDECLARED_FILE,
            (true, Some(_)) => u64::MAX,
        })
    }

    /// Whether the file's name or type promises the very compression that `Content-Encoding` would take off.
    pub(super) fn may_be_archive(&self, head: &Head) -> bool {
        let (endings, media_type): (&[&str], _) = match self.decoder.as_ref().and_then(|decoder| decoder.sole_coding())
        {
            Some(Coding::Gzip) => (&[".gz", ".tgz", ".gzip", ".svgz"], "gzip"),
            Some(Coding::Zstd) => (&[".zst", ".tzst"], "zstd"),
            Some(Coding::Brotli) => (&[".br"], "brotli"),
            Some(Coding::Deflate) | None => return false,
        };
        let text = |name| head.headers.get(name).map(|value| String::from_utf8_lossy(value).to_lowercase());
        let (path, disposition) = (head.url.path().to_lowercase(), text(CONTENT_DISPOSITION).unwrap_or_default());
        let mut names = disposition.split(';').map(|part| part.trim_end_matches(['"', ' '])).chain([path.as_str()]);
        names.any(|name| endings.iter().any(|ending| name.ends_with(ending)))
            || text(CONTENT_TYPE).is_some_and(|value| value.contains(media_type))
    }

    /// Leaves an archive's compression on, unless the server has compressed the archive a second time.
    pub(super) async fn keep_as_published(&mut self, head: &Head) -> Result<(), Fault> {
        let from_start = head.status != 206 || head.span().is_some_and(|span| span.first == 0);
        let mut start = Vec::new();
        while start.len() < PEEK
            && let Some(bytes) = poll_fn(|cx| self.wire.poll_data(cx, &mut self.clock)).await?
        {
            start.extend_from_slice(&bytes);
        }
        let start = Bytes::from(start);
        self.decoder.take_if(|decoder| !(from_start && decoder.holds_archive(start.clone())));
        self.peeked = Some(start);
        Ok(())
    }

    /// The number of bytes that [`chunk`](Self::chunk) will give in all, if they come as sent and the server said so.
    pub fn declared_len(&self) -> Option<u64> {
        self.wire.length.filter(|_| self.decoder.is_none())
    }

    /// The next piece, decoded and never empty, or `None` after the last.
    pub async fn chunk(&mut self) -> Result<Option<Bytes>, Fault> {
        poll_fn(|cx| self.poll_chunk(cx)).await
    }

    fn poll_chunk(&mut self, cx: &mut Context<'_>) -> Poll<Result<Option<Bytes>, Fault>> {
        let limit = self.limit();
        loop {
            if let Some(decoder) = &mut self.decoder {
                // A little input can decode for a long time, and other tasks share this thread.
                ready!(tokio::task::coop::poll_proceed(cx)).made_progress();
                match decoder.read(limit)? {
                    Some(piece) if piece.is_empty() => continue,
                    Some(piece) => return Poll::Ready(Ok(Some(piece))),
                    None if decoder.is_ended() => return Poll::Ready(Ok(None)),
                    None => {}
                }
            }
            let data = match self.peeked.take() {
                Some(bytes) => Some(bytes),
                None => ready!(self.wire.poll_data(cx, &mut self.clock))?,
            };
            if self.wire.received > limit {
                return Poll::Ready(Err(too_large(limit)));
            }
            match (&mut self.decoder, data) {
                (_, Some(bytes)) if bytes.is_empty() => {}
                (Some(decoder), Some(bytes)) => decoder.write(bytes),
                (Some(decoder), None) => decoder.end(self.wire.framed),
                (None, data) => return Poll::Ready(Ok(data)),
            }
        }
    }

    /// The whole body. One that came in a single piece is not copied.
    pub async fn bytes(mut self) -> Result<Bytes, Fault> {
        let Some(first) = self.chunk().await? else { return Ok(Bytes::new()) };
        let Some(second) = self.chunk().await? else { return Ok(first) };
        let mut whole = Vec::with_capacity(self.declared_len().unwrap_or(0).min(MAX_RESERVED) as usize);
        for piece in [first, second] {
            whole.extend_from_slice(&piece);
        }
        while let Some(piece) = self.chunk().await? {
            whole.extend_from_slice(&piece);
        }
        Ok(whole.into())
    }
}
