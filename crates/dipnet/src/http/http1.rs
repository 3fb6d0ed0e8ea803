//! An HTTP/1 connection, driven by the task that uses it.
//!
//! hyper expects a connection to have a task of its own, which costs several wake-ups a request. Here the requesting
//! task polls it instead, with a waker that belongs to the connection (the [`Bell`]). hyper's wake-ups between its own
//! halves then only set a flag, and the same flag tells, without a system call, that an idle socket was closed.

use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, Waker, ready};

use bytes::Bytes;
use http::response::Parts;
use http::{HeaderMap, HeaderValue, Request, header};
use http_body_util::Full;
use hyper::body::{Body as _, Incoming};
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use tokio::sync::OwnedSemaphorePermit;

use super::bell::{Bell, Metered};
use super::body::{Source, Wire, cut};
use super::clock::{Alarm, Clock};
use super::dial::Dialed;
use super::hop::Hop;
use super::lane::Lane;
use super::mend::Mender;
use super::{root_cause, unsent};
use crate::fault::{Fault, FaultKind, Retry};

const MAX_HEADERS: usize = 1000;
/// Bounds a head, as in Chromium, and the memory of a connection that reads fast.
const MAX_BUFFER: usize = 256 << 10;

/// Polls of the connection before other tasks get a turn.
const ROUNDS: usize = 8;

pub(super) struct Connection {
    sender: http1::SendRequest<Full<Bytes>>,
    /// `None` once the connection has ended.
    driver: Option<http1::Connection<TokioIo<Metered>, Full<Bytes>>>,
    bell: Arc<Bell>,
    waker: Waker,
    alarm: Alarm,
    used: bool,
    mended: bool,
    pub public: bool,
    _permit: OwnedSemaphorePermit,
}

impl Connection {
    pub async fn new(dialed: Dialed, permit: OwnedSemaphorePermit, mend: bool) -> Result<Box<Self>, Fault> {
        let mender = mend.then(|| Mender::Gathering(Vec::new()));
        let bell = Arc::new(Bell::default());
        let (sender, driver) = http1::Builder::new()
            .title_case_headers(true)
            .writev(false)
            .max_headers(MAX_HEADERS)
            .max_buf_size(MAX_BUFFER)
            .allow_spaces_after_header_name_in_responses(true)
            .allow_obsolete_multiline_headers_in_responses(true)
            .ignore_invalid_headers_in_responses(true)
            .handshake(TokioIo::new(Metered { socket: dialed.socket, bell: bell.clone(), mender }))
            .await
            .map_err(|error| unsent(FaultKind::Connect, root_cause(&error)))?;
        let waker = Waker::from(bell.clone());
        waker.wake_by_ref();
        let (driver, alarm, public) = (Some(driver), Alarm::default(), dialed.public);
        Ok(Box::new(Self { sender, driver, bell, waker, alarm, used: false, mended: mend, public, _permit: permit }))
    }

    /// Whether the connection can take a request, as far as the runtime has heard.
    pub fn is_ready(&mut self) -> bool {
        if self.bell.answer(None) {
            self.turn();
        }
        self.driver.is_some() && self.sender.is_ready()
    }

    /// Sends a request and reads the head of its reply. A proxy that relays it needs the `absolute` URL.
    pub async fn send(
        mut self: Box<Self>,
        hop: &Hop<'_>,
        mut headers: HeaderMap,
        absolute: bool,
        lane: Arc<Lane>,
        clock: &mut Clock,
    ) -> Result<(Parts, Wire), Fault> {
        if self.mended {
            headers.insert(header::CONNECTION, HeaderValue::from_static("close"));
        }
        let received = self.bell.received.load(Relaxed);
        let mut reply = pin!({
            let mut request = Request::new(Full::new(hop.body()));
            *request.method_mut() = hop.method.clone();
            *request.uri_mut() = hop.target(absolute.then(|| lane.host().as_bytes()))?;
            *request.headers_mut() = headers;
            self.sender.try_send_request(request)
        });
        clock.end_silence();
        match std::future::poll_fn(|cx| self.drive(cx, clock, |cx| reply.as_mut().poll(cx))).await? {
            Ok(reply) => {
                let (parts, incoming) = reply.into_parts();
                let length = incoming.size_hint().exact();
                let framed = length.is_some() || parts.headers.contains_key(header::TRANSFER_ENCODING);
                self.used = true;
                Ok((parts, Wire::new(Source::One(Reading { incoming, connection: self, lane }), length, framed)))
            }
            Err(mut failure) => {
                let retry = match failure.take_message() {
                    Some(_) => Retry::Unsent,
                    None if failure.error().is_parse() && !failure.error().is_parse_too_large() && !self.mended => {
                        lane.sloppy.store(true, Relaxed);
                        Retry::Stale
                    }
                    None if self.used && self.bell.received.load(Relaxed) == received => Retry::Stale,
                    None => Retry::Passing,
                };
                Err(no_reply(&failure.into_error(), retry))
            }
        }
    }

    /// Runs the connection until `check` is ready. Only the connection can make it so, so `check` needs no waker.
    fn drive<T>(
        &mut self,
        cx: &mut Context<'_>,
        clock: &mut Clock,
        mut check: impl FnMut(&mut Context<'_>) -> Poll<T>,
    ) -> Poll<Result<T, Fault>> {
        let mut rounds = 0;
        loop {
            if let Poll::Ready(value) = check(&mut Context::from_waker(Waker::noop())) {
                return Poll::Ready(Ok(value));
            }
            if rounds == ROUNDS {
                cx.waker().wake_by_ref();
                break;
            }
            if !self.bell.answer(Some(cx.waker())) {
                break;
            }
            self.turn();
            rounds += 1;
        }
        let moved = self.bell.received.load(Relaxed) + self.bell.sent.load(Relaxed);
        clock.poll_expired(&mut self.alarm, moved, &mut Context::from_waker(&self.waker)).map(Err)
    }

    fn turn(&mut self) {
        // An error reaches whoever awaits the reply or its body, at the latest when the driver is dropped.
        let cx = &mut Context::from_waker(&self.waker);
        self.driver.take_if(|driver| driver.poll_without_shutdown(cx).is_ready());
    }
}

fn no_reply(error: &hyper::Error, retry: Retry) -> Fault {
    let message = if error.is_parse_too_large() {
        return Fault::new(
            FaultKind::TooLarge,
            format!("the reply has over {MAX_HEADERS} headers, or over 256 KiB of them"),
        );
    } else if error.is_parse() {
        format!("the reply is not valid HTTP: {error}")
    } else if error.is_incomplete_message() || error.is_canceled() {
        "the server closed the connection without replying".to_owned()
    } else {
        format!("the connection broke before a reply came: {}", root_cause(error))
    };
    Fault::new(FaultKind::Connect, message).retry(retry)
}

/// A connection in the middle of a reply's body. Dropping it closes the connection.
pub(super) struct Reading {
    incoming: Incoming,
    connection: Box<Connection>,
    lane: Arc<Lane>,
}

impl Reading {
    pub fn poll_data(&mut self, cx: &mut Context<'_>, clock: &mut Clock) -> Poll<Result<Option<Bytes>, Fault>> {
        let frame = ready!(self.connection.drive(cx, clock, |cx| Pin::new(&mut self.incoming).poll_frame(cx)))?;
        let frame = frame.transpose().map_err(|error| cut(&root_cause(&error)))?;
        // The only other kind of frame is the trailers, which come last.
        Poll::Ready(Ok(frame.and_then(|frame| frame.into_data().ok())))
    }

    /// Keeps the connection for another request, now that the whole body has been read.
    pub fn finish(mut self) {
        if self.connection.sender.is_ready() || self.connection.is_ready() {
            self.lane.keep(self.connection);
        }
    }
}
