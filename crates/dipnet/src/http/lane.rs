//! The kept connections of one origin, and which of them a request may use.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use http::HeaderValue;
use parking_lot::Mutex;
use tokio::time::Instant;
use url::Url;

use super::dial::Target;
use super::hop::authority;
use super::{http1, http2};
use crate::fault::{Fault, FaultKind};

/// Routers forget a silent connection without telling either end.
pub(super) const MAX_IDLE: Duration = Duration::from_secs(60);

/// Servers close idle connections after as little as two seconds, and a POST that crosses the close is lost.
const RECENT: Duration = Duration::from_secs(1);

/// What a request asks of its connection.
#[derive(Clone, Copy)]
pub(super) struct Need {
    /// It leads to a public address.
    pub public: bool,
    /// No other request shares it; ranges gain nothing from sharing one.
    pub alone: bool,
    /// It has not been idle for long.
    pub recent: bool,
    /// It is new.
    pub fresh: bool,
}

pub(super) enum Link {
    One(Box<http1::Connection>),
    Two(http2::Stream),
}

impl Link {
    pub fn is_public(&self) -> bool {
        match self {
            Self::One(connection) => connection.public,
            Self::Two(stream) => stream.connection.public,
        }
    }
}

/// The connections to one origin by one route.
pub(super) struct Lane {
    pub target: Target,
    host: HeaderValue,
    state: Mutex<LaneState>,
    /// Held during a handshake that others wait for. Keeps the last one that failed.
    pub handshake: tokio::sync::Mutex<Option<(Instant, Fault)>>,
    /// The last handshake chose HTTP/1, so there is no point in waiting for the next.
    pub spoke_http1: AtomicBool,
    /// HTTP/2 went wrong here, and is no longer offered.
    pub fell_back: AtomicBool,
    /// The pool's count of requests that wait for a socket.
    waiting: Arc<AtomicUsize>,
}

#[derive(Default)]
struct LaneState {
    /// Longest idle first.
    idle: Vec<(Instant, Box<http1::Connection>)>,
    shared: Vec<Shared>,
}

struct Shared {
    connection: Arc<http2::Connection>,
    streams: usize,
    /// When its last stream ended.
    since: Instant,
}

impl Lane {
    pub fn new(url: &Url, waiting: Arc<AtomicUsize>) -> Result<Self, Fault> {
        let bad_host = || Fault::new(FaultKind::Url, "the URL has no valid host");
        Ok(Self {
            target: Target::of(url).ok_or_else(bad_host)?,
            host: HeaderValue::from_str(authority(url)).map_err(|_| bad_host())?,
            state: Mutex::default(),
            handshake: tokio::sync::Mutex::default(),
            spoke_http1: false.into(),
            fell_back: false.into(),
            waiting,
        })
    }

    /// The `Host` header.
    pub fn host(&self) -> &HeaderValue {
        &self.host
    }

    /// A kept connection that meets the need.
    pub fn take(self: &Arc<Self>, need: Need, now: Instant) -> Option<Link> {
        if need.fresh {
            return None;
        }
        let young = |since: Instant| now - since < if need.recent { RECENT } else { MAX_IDLE };
        loop {
            let mut state = self.state.lock();
            let fits = |(since, connection): &(_, Box<http1::Connection>)| {
                (connection.public || !need.public) && young(*since)
            };
            if let Some(at) = state.idle.iter().rposition(fits) {
                let (_, mut connection) = state.idle.remove(at);
                drop(state);
                if connection.is_ready() {
                    return Some(Link::One(connection));
                }
                continue;
            }
            state.shared.retain(|shared| shared.connection.is_open());
            let shared = state.shared.iter_mut().find(|Shared { connection, streams, since }| {
                (connection.public || !need.public)
                    && if *streams == 0 {
                        now - *since < MAX_IDLE
                    } else {
                        !need.alone && *streams < connection.max_streams()
                    }
            })?;
            shared.streams += 1;
            return Some(Link::Two(http2::Stream::new(shared.connection.clone(), self.clone())));
        }
    }

    /// Takes back an HTTP/1 connection that can serve again.
    pub fn keep(&self, connection: Box<http1::Connection>) {
        let now = Instant::now();
        let mut state = self.state.lock();
        if self.waiting.load(SeqCst) == 0 {
            state.idle.push((now, connection));
        }
    }

    /// Offers a new HTTP/2 connection to other requests, and gives its first stream.
    pub fn share(self: &Arc<Self>, connection: Arc<http2::Connection>) -> Link {
        self.state.lock().shared.push(Shared { connection: connection.clone(), streams: 1, since: Instant::now() });
        Link::Two(http2::Stream::new(connection, self.clone()))
    }

    /// Notes that a stream has ended.
    pub fn release(&self, connection: &Arc<http2::Connection>) {
        self.state.lock().shared.retain_mut(|shared| {
            if Arc::ptr_eq(&shared.connection, connection) {
                shared.streams -= 1;
                shared.since = Instant::now();
            }
            shared.streams > 0 || self.waiting.load(SeqCst) == 0
        });
    }

    /// Turns to HTTP/1.1 for good.
    pub fn fall_back(&self) {
        self.fell_back.store(true, SeqCst);
        self.spoke_http1.store(true, SeqCst);
        self.state.lock().shared.clear();
    }

    /// Since when the longest idle connection has been so.
    pub fn idle_since(&self) -> Option<Instant> {
        let state = self.state.lock();
        let shared = state.shared.iter().filter(|shared| shared.streams == 0).map(|shared| shared.since);
        shared.chain(state.idle.first().map(|(since, _)| *since)).min()
    }

    /// Closes the idle connections for whose time of last use `is_due` holds.
    pub fn close_idle(&self, is_due: impl Fn(Instant) -> bool) {
        let mut state = self.state.lock();
        state.idle.retain(|(since, _)| !is_due(*since));
        state.shared.retain(|shared| shared.streams > 0 || !is_due(shared.since));
    }
}
