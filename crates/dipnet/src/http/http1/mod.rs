//! An HTTP/1 connection, read and written by the task that uses it.
//!
//! Sockets are read here, and not through hyper, which gives a connection a task, two channels and two buffers of its
//! own, and refuses heads that browsers accept.

pub(super) mod framing;
pub(super) mod head;
#[cfg(test)]
mod tests;

use std::future::poll_fn;
use std::io::{self, ErrorKind};
use std::mem::MaybeUninit;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::{Buf, Bytes, BytesMut};
use futures_util::FutureExt;
use http::{HeaderMap, HeaderValue, Method, header};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, ReadBuf};
use tokio::sync::OwnedSemaphorePermit;

use self::framing::Framing;
use self::head::{Flaw, HeadReader, MAX_HEAD, MAX_HEADERS, ReplyHead};
use super::body::{Source, Wire, cut};
use super::clock::{Alarm, Clock};
use super::dial::{Dialed, Socket};
use super::hop::Hop;
use super::lane::Lane;
use super::{Answer, root_cause};
use crate::fault::{Fault, FaultKind, Retry};

/// A reply's first bytes are read onto the stack, so that a small reply holds no more memory than it needs.
const FIRST_READ: usize = 16 << 10;
const LARGEST_READ: u64 = 256 << 10;
/// A body up to this size leaves in one write with its head.
const SMALL_UPLOAD: usize = 16 << 10;

pub(super) struct Connection {
    socket: Socket,
    /// What is yet to be written of the request's head, and of its body. `None` once all has left.
    unsent: Option<bytes::buf::Chain<Bytes, Bytes>>,
    received: BytesMut,
    /// Counts the traffic, so that a slow upload or slowly sent headers are not taken for silence.
    moved: u64,
    alarm: Alarm,
    used: bool,
    /// It can take another request once this reply has been read.
    persists: bool,
    /// A write met the server's reset. The system reports that once, so to a read it looks like an orderly close.
    was_reset: bool,
    pub public: bool,
    _permit: OwnedSemaphorePermit,
}

impl Connection {
    pub fn new(dialed: Dialed, permit: OwnedSemaphorePermit) -> Box<Self> {
        Box::new(Self {
            socket: dialed.socket,
            unsent: None,
            received: BytesMut::new(),
            moved: 0,
            alarm: Alarm::default(),
            used: false,
            persists: true,
            was_reset: false,
            public: dialed.public,
            _permit: permit,
        })
    }

    /// Whether the server has left the idle connection alone. Unless it has not, this makes no system call.
    pub fn is_ready(&mut self) -> bool {
        tokio::task::coop::unconstrained(self.socket.read_u8()).now_or_never().is_none()
    }

    /// Sends a request and reads the head of its reply. A proxy that relays it needs the `absolute` URL.
    pub async fn send(
        mut self: Box<Self>,
        hop: &Hop<'_>,
        headers: HeaderMap,
        absolute: bool,
        lane: Arc<Lane>,
        clock: &mut Clock,
    ) -> Result<Answer, Fault> {
        self.queue(hop, headers, absolute.then(|| lane.host()));
        clock.end_silence();
        let (mut reader, mut heard) = (HeadReader::default(), false);
        let head = loop {
            // A server may close a kept connection just as a request crosses it.
            let retry = if self.used && !heard { Retry::Stale } else { Retry::Passing };
            match poll_fn(|cx| self.poll_receive(cx, clock, None)).await? {
                Ok(0) => return Err(no_reply("the server closed the connection without replying".into(), retry)),
                Ok(_) => heard = true,
                Err(error) => {
                    let cause = root_cause(&error);
                    return Err(no_reply(format!("the connection broke before a reply came: {cause}"), retry));
                }
            }
            if let Some(head) = reader.read(&mut self.received).map_err(|flaw| self.unreadable(flaw))? {
                break head;
            }
        };
        let framing = Framing::of(&head, hop.method == Method::HEAD)
            .map_err(|why| no_reply(format!("the reply is not valid HTTP: {why}"), Retry::Passing))?;
        self.used = true;
        self.persists &= may_persist(&head, framing);
        let owes_upload = self.unsent.is_some() && head.status < 300;
        // A wire that knows the length would let go of the connection at the body's last byte.
        let length = match framing {
            Framing::Length(length) if !owes_upload => Some(length),
            _ => None,
        };
        let source = Source::One(Reading { framing, given: 0, owes_upload, connection: self, lane });
        let wire = Wire::new(source, length, framing != Framing::UntilClose);
        Ok(Answer { status: head.status, headers: head.headers, wire })
    }

    fn queue(&mut self, hop: &Hop<'_>, headers: HeaderMap, authority: Option<&HeaderValue>) {
        let (mut head, mut body) = (Vec::with_capacity(512), hop.body());
        head::write_request(&mut head, hop.method.as_str(), &hop.target(authority), &headers);
        if body.len() <= SMALL_UPLOAD {
            head.extend_from_slice(&std::mem::take(&mut body));
        }
        self.unsent = Some(Bytes::from(head).chain(body));
        self.persists =
            headers.get(header::CONNECTION).is_none_or(|option| !option.as_bytes().eq_ignore_ascii_case(b"close"));
    }

    fn unreadable(&self, flaw: Flaw) -> Fault {
        match flaw {
            // On a kept connection, this may be the rest of an earlier body that was longer than it said.
            Flaw::NotHttp => no_reply(
                "the reply is not valid HTTP: it has no status line".into(),
                if self.used { Retry::Stale } else { Retry::Passing },
            ),
            Flaw::TooLarge => Fault::new(
                FaultKind::TooLarge,
                format!("the reply has over {MAX_HEADERS} headers, or over {} KiB of them", MAX_HEAD >> 10),
            ),
        }
    }

    /// Reads more, into room for `expected` bytes, while it sends what is left of the request: a server may answer
    /// before it has read all. Gives the number of bytes, which is 0 once the server has closed the connection.
    fn poll_receive(
        &mut self,
        cx: &mut Context<'_>,
        clock: &mut Clock,
        expected: Option<usize>,
    ) -> Poll<Result<io::Result<usize>, Fault>> {
        self.go_on_sending(cx);
        match self.poll_read(cx, expected) {
            Poll::Pending => clock.poll_expired(&mut self.alarm, self.moved, cx).map(Err),
            // Many servers close TLS without saying so. HTTP's own framing still shows a body that was cut.
            Poll::Ready(Err(error)) if error.kind() == ErrorKind::UnexpectedEof => Poll::Ready(Ok(Ok(0))),
            Poll::Ready(read) => {
                self.moved += 1;
                // A server that never pauses must meet the deadline too.
                Poll::Ready(if self.moved.is_multiple_of(32) {
                    clock.check_deadline().map(|()| read)
                } else {
                    Ok(read)
                })
            }
        }
    }

    /// After a failed write, reading finds the server's refusal, or else the cause.
    fn go_on_sending(&mut self, cx: &mut Context<'_>) {
        if let Poll::Ready(sent) = self.poll_send(cx) {
            self.unsent = None;
            if let Err(error) = sent {
                (self.persists, self.was_reset) = (false, error.kind() == ErrorKind::ConnectionReset);
            }
        }
    }

    fn poll_send(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let Some(unsent) = &mut self.unsent else { return Poll::Ready(Ok(())) };
        while unsent.has_remaining() {
            match ready!(Pin::new(&mut self.socket).poll_write(cx, unsent.chunk()))? {
                0 => return Poll::Ready(Err(ErrorKind::WriteZero.into())),
                written => unsent.advance(written),
            }
            self.moved += 1;
        }
        Pin::new(&mut self.socket).poll_flush(cx)
    }

    fn poll_read(&mut self, cx: &mut Context<'_>, expected: Option<usize>) -> Poll<io::Result<usize>> {
        let (socket, received) = (Pin::new(&mut self.socket), &mut self.received);
        if let Some(expected) = expected {
            if received.len() == received.capacity() {
                received.reserve(expected);
            }
            return tokio_util::io::poll_read_buf(socket, cx, received);
        }
        let mut space = [MaybeUninit::uninit(); FIRST_READ];
        let mut space = ReadBuf::uninit(&mut space);
        ready!(socket.poll_read(cx, &mut space))?;
        received.extend_from_slice(space.filled());
        Poll::Ready(Ok(space.filled().len()))
    }
}

fn may_persist(head: &ReplyHead, framing: Framing) -> bool {
    let end_is_sure = match framing {
        Framing::UntilClose => false,
        // Something on the way may have ended this body elsewhere (RFC 9112, section 6.1).
        Framing::ChunkSize => !head.is_old && head.headers.get(header::CONTENT_LENGTH).is_none(),
        _ => head.status != 101,
    };
    let says = |option: &[u8]| head.headers.list(header::CONNECTION).any(|word| word.eq_ignore_ascii_case(option));
    end_is_sure && !says(b"close") && (!head.is_old || says(b"keep-alive"))
}

fn no_reply(message: String, retry: Retry) -> Fault {
    Fault::new(FaultKind::Connect, message).retry(retry)
}

/// A connection in the middle of a reply's body. Dropping it closes the connection.
pub(super) struct Reading {
    framing: Framing,
    given: u64,
    /// The server accepted the request before all of it had left, so the exchange lasts until the rest has.
    owes_upload: bool,
    connection: Box<Connection>,
    lane: Arc<Lane>,
}

impl Reading {
    pub fn poll_data(&mut self, cx: &mut Context<'_>, clock: &mut Clock) -> Poll<Result<Option<Bytes>, Fault>> {
        loop {
            let data = self.framing.take(&mut self.connection.received).map_err(cut)?;
            if let Some(bytes) = &data {
                self.given += bytes.len() as u64;
                return Poll::Ready(Ok(data));
            }
            if self.framing == Framing::ENDED {
                return self.poll_uploaded(cx, clock).map_ok(|()| None);
            }
            let expected = match self.framing {
                // A read that fills its room makes the runtime try another, so there is a byte to spare.
                Framing::Length(left) => left.saturating_add(1),
                _ => self.given.max(FIRST_READ as u64),
            };
            match ready!(self.connection.poll_receive(cx, clock, Some(expected.min(LARGEST_READ) as usize)))? {
                Ok(0) if self.connection.was_reset => return Poll::Ready(Err(cut("the server reset the connection"))),
                Ok(0) if self.framing.may_close() => (self.framing, self.connection.persists) = (Framing::ENDED, false),
                Ok(0) => return Poll::Ready(Err(cut("the server closed the connection"))),
                Ok(_) => {}
                Err(error) => return Poll::Ready(Err(cut(&root_cause(&error)))),
            }
        }
    }

    fn poll_uploaded(&mut self, cx: &mut Context<'_>, clock: &mut Clock) -> Poll<Result<(), Fault>> {
        let connection = &mut *self.connection;
        if self.owes_upload {
            connection.go_on_sending(cx);
            if connection.unsent.is_some() {
                return clock.poll_expired(&mut connection.alarm, connection.moved, cx).map(Err);
            }
        }
        Poll::Ready(Ok(()))
    }

    /// Keeps the connection for another request, now that the whole body has been read.
    pub fn finish(mut self) {
        let surplus = std::mem::take(&mut self.connection.received);
        if self.connection.persists && self.connection.unsent.is_none() && surplus.trim_ascii().is_empty() {
            self.lane.keep(self.connection);
        }
    }
}
