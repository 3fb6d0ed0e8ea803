//! An HTTP/2 connection and its streams.
//!
//! This uses `h2`, hyper's own HTTP/2 layer, directly: hyper's wrapper spawns a task for each request, and the pool
//! needs the server's stream limit at the moment that it picks a connection.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Poll};

use bytes::Bytes;
use h2::{Reason, RecvStream, SendStream, client};
use http::{HeaderMap, Method, Request, Uri, header};
use tokio::sync::OwnedSemaphorePermit;
use tokio::task::JoinHandle;

use super::Answer;
use super::body::{Source, Wire, cut};
use super::clock::{Alarm, Clock};
use super::dial::Dialed;
use super::hop::Hop;
use super::lane::Lane;
use crate::fault::{Fault, FaultKind, Retry};
use crate::give_way::give_way;

/// Enough for 80 MB/s on one stream at a round trip of 100 ms. The connection's window bounds what is held unread.
const STREAM_WINDOW: u32 = 8 << 20;
const CONNECTION_WINDOW: u32 = 16 << 20;
const MAX_FRAME: u32 = 256 << 10;
const MAX_HEADER_BYTES: u32 = 256 << 10;

/// A larger body is handed over as it leaves, so that a slow upload is not taken for silence.
const SMALL_UPLOAD: usize = 64 << 10;

/// One task serves a connection, so more streams than this are better spread over several.
const MAX_STREAMS: usize = 100;

/// HTTP/2 forbids these.
const CONNECTION_HEADERS: [&str; 5] = ["connection", "keep-alive", "proxy-connection", "te", "upgrade"];

/// Closes when the pool and the last stream have let go of it.
pub(super) struct Connection {
    sender: client::SendRequest<Bytes>,
    task: JoinHandle<()>,
    /// Takes no new streams.
    retired: AtomicBool,
    used: AtomicBool,
    pub public: bool,
}

impl Connection {
    /// Waits for the server's settings, so that its stream limit is known and a server that only claims to speak
    /// HTTP/2 is found out before it gets a request. `None` for such a server.
    pub async fn new(dialed: Dialed, permit: OwnedSemaphorePermit) -> Option<Arc<Self>> {
        let (sender, mut driver) = client::Builder::new()
            .initial_window_size(STREAM_WINDOW)
            .initial_connection_window_size(CONNECTION_WINDOW)
            .max_frame_size(MAX_FRAME)
            .max_header_list_size(MAX_HEADER_BYTES)
            .initial_max_send_streams(0)
            .enable_push(false)
            .handshake(dialed.socket)
            .await
            .ok()?;
        poll_fn(|cx| match Pin::new(&mut driver).poll(cx) {
            Poll::Ready(_) => Poll::Ready(None),
            Poll::Pending if sender.current_max_send_streams() > 0 => Poll::Ready(Some(())),
            Poll::Pending => Poll::Pending,
        })
        .await?;
        let task = tokio::spawn(async move {
            // Each stream hears of an error by itself.
            while !run_until_woken(&mut driver).await {
                // Requests that are ready go first, so that they leave in one write.
                give_way().await;
            }
            drop(permit);
        });
        Some(Arc::new(Self { sender, task, retired: false.into(), used: false.into(), public: dialed.public }))
    }

    pub fn is_open(&self) -> bool {
        !self.retired.load(Relaxed) && !self.task.is_finished()
    }

    pub fn max_streams(&self) -> usize {
        self.sender.current_max_send_streams().min(MAX_STREAMS)
    }
}

/// Polls `driver` once, and waits until it has more to do. True if it has ended.
async fn run_until_woken(driver: &mut (impl Future + Unpin)) -> bool {
    let mut polled = false;
    poll_fn(|cx| match std::mem::replace(&mut polled, true) {
        false => Pin::new(&mut *driver).poll(cx).map(|_| true),
        true => Poll::Ready(false),
    })
    .await
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.task.abort();
    }
}

/// The right to one stream of a connection.
pub(super) struct Stream {
    pub connection: Arc<Connection>,
    lane: Arc<Lane>,
    alarm: Alarm,
}

impl Stream {
    pub fn new(connection: Arc<Connection>, lane: Arc<Lane>) -> Self {
        Self { connection, lane, alarm: Alarm::default() }
    }

    /// Sends a request and reads the head of its reply.
    pub async fn send(mut self, hop: &Hop<'_>, mut headers: HeaderMap, clock: &mut Clock) -> Result<Answer, Fault> {
        let mut request = Request::new(());
        let host = headers.remove(header::HOST);
        for name in CONNECTION_HEADERS {
            headers.remove(name);
        }
        *request.method_mut() = hop.method.clone();
        *request.uri_mut() = Uri::from_maybe_shared(Bytes::from(hop.target(host.as_ref()).concat()))
            .map_err(|error| Fault::new(FaultKind::Url, format!("the URL cannot be sent: {error}")))?;
        *request.headers_mut() = headers;

        let (mut body, reused) = (hop.body(), self.connection.used.load(Relaxed));
        let (mut reply, mut upload) =
            self.connection.sender.clone().send_request(request, body.is_empty()).map_err(|error| {
                self.connection.retired.store(true, Relaxed);
                self.no_reply(&error, reused).retry(Retry::Unsent)
            })?;
        if body.len() > SMALL_UPLOAD {
            upload.reserve_capacity(body.len());
        } else {
            hand_over(&mut upload, &mut body, usize::MAX);
        }
        clock.end_silence();
        let reply = poll_fn(|cx| match Pin::new(&mut reply).poll(cx) {
            Poll::Ready(reply) => Poll::Ready(reply.map_err(|error| self.no_reply(&error, reused))),
            Poll::Pending => {
                while !body.is_empty()
                    && let Poll::Ready(Some(Ok(room))) = upload.poll_capacity(cx)
                {
                    hand_over(&mut upload, &mut body, room);
                    clock.end_silence();
                }
                self.poll_expired(cx, clock).map(Err)
            }
        });
        let (parts, data) = reply.await?.into_parts();
        hand_over(&mut upload, &mut body, usize::MAX);
        self.connection.used.store(true, Relaxed);
        let length = match hop.method == Method::HEAD || data.is_end_stream() {
            true => Some(0),
            false => parts.headers.get(header::CONTENT_LENGTH).and_then(|length| length.to_str().ok()?.parse().ok()),
        };
        let wire = Wire::new(Source::Two(Box::new(Reading { data, stream: self })), length, true);
        Ok(Answer { status: parts.status.as_u16(), headers: parts.headers.iter().collect(), wire })
    }

    fn poll_expired(&mut self, cx: &mut Context<'_>, clock: &mut Clock) -> Poll<Fault> {
        // The whole connection may be dead, so later requests get another.
        clock.poll_expired(&mut self.alarm, 0, cx).map(|fault| {
            self.connection.retired.store(true, Relaxed);
            fault
        })
    }

    /// Draws the lesson of an error for later requests. True if the origin falls back to HTTP/1.1.
    fn learn(&self, error: &h2::Error) -> bool {
        let broken = matches!(
            error.reason(),
            Some(
                Reason::HTTP_1_1_REQUIRED
                    | Reason::PROTOCOL_ERROR
                    | Reason::COMPRESSION_ERROR
                    | Reason::FRAME_SIZE_ERROR
                    | Reason::FLOW_CONTROL_ERROR
                    | Reason::INADEQUATE_SECURITY
            )
        );
        if broken {
            self.lane.fall_back();
        }
        if !error.is_reset() {
            self.connection.retired.store(true, Relaxed);
        }
        broken
    }

    fn no_reply(&self, error: &h2::Error, reused: bool) -> Fault {
        let fell_back = self.learn(error);
        let retry = match error.reason().filter(|_| error.is_remote()) {
            Some(Reason::REFUSED_STREAM | Reason::HTTP_1_1_REQUIRED) => Retry::Unsent,
            // `h2` gives a graceful GOAWAY only to the streams that it names as not processed.
            Some(Reason::NO_ERROR) if error.is_go_away() => Retry::Unsent,
            _ if fell_back || (reused && !error.is_reset()) => Retry::Stale,
            _ => Retry::Passing,
        };
        Fault::new(FaultKind::Connect, format!("the HTTP/2 stream ended before a reply came: {error}")).retry(retry)
    }
}

/// Queues at most `room` bytes of what is left of a request's body.
fn hand_over(upload: &mut SendStream<Bytes>, body: &mut Bytes, room: usize) {
    if room > 0 && !body.is_empty() {
        let piece = body.split_to(room.min(body.len()));
        // If the stream has failed, the reply says how.
        let _ = upload.send_data(piece, body.is_empty());
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        self.lane.release(&self.connection);
    }
}

/// A stream in the middle of a reply's body. Dropping it resets the stream.
pub(super) struct Reading {
    data: RecvStream,
    stream: Stream,
}

impl Reading {
    pub fn poll_data(&mut self, cx: &mut Context<'_>, clock: &mut Clock) -> Poll<Result<Option<Bytes>, Fault>> {
        match self.data.poll_data(cx) {
            Poll::Ready(Some(Ok(bytes))) => {
                // Fails only on a stream that has ended.
                let _ = self.data.flow_control().release_capacity(bytes.len());
                Poll::Ready(Ok(Some(bytes)))
            }
            Poll::Ready(Some(Err(error))) => {
                self.stream.learn(&error);
                Poll::Ready(Err(cut(&error.to_string())))
            }
            Poll::Ready(None) => Poll::Ready(Ok(None)),
            Poll::Pending => self.stream.poll_expired(cx, clock).map(Err),
        }
    }
}
