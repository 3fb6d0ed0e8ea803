//! Kept connections, under one cap on sockets for all hosts.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::Instant;
use url::Url;

use super::clock::Clock;
use super::dial::Dialer;
use super::hop::authority;
use super::lane::{Lane, Link, MAX_IDLE, Need};
use super::proxy::Proxy;
use super::{http1, http2};
use crate::Settings;
use crate::fault::{Fault, FaultKind};

const DEFAULT_CONCURRENCY: usize = 256;

/// Descriptors left for state, outputs, the runtime and the standard streams.
const SPARE_FILES: usize = 40;

/// New connections between two sweeps of the pool.
const SWEEP_EVERY: usize = 32;

/// The requests that may be in flight: `concurrency`, lowered to fit the open-file limit.
pub(crate) fn socket_budget(settings: &Settings) -> usize {
    socket_cap(settings).min(settings.concurrency.unwrap_or(DEFAULT_CONCURRENCY)).max(1)
}

/// The sockets that may be open. Idle ones come on top of those in flight, where the open-file limit has room for
/// them and for a file beside each. The limit is raised if it can be.
pub(super) fn socket_cap(settings: &Settings) -> usize {
    let wanted = settings.concurrency.unwrap_or(DEFAULT_CONCURRENCY).min(1 << 24) + 64;
    let files = (2 * wanted + SPARE_FILES) as u64;
    let allowed = rlimit::increase_nofile_limit(files).unwrap_or(files).min(files) as usize;
    (allowed.saturating_sub(SPARE_FILES) / 2).max(1)
}

pub(super) struct Pool {
    /// By route and scheme, then by host and port.
    lanes: Mutex<Vec<HashMap<Box<str>, Arc<Lane>>>>,
    sockets: Arc<Semaphore>,
    /// Requests that wait for a socket. While there are any, no connection is kept idle.
    waiting: Arc<AtomicUsize>,
    opened: AtomicUsize,
}

impl Pool {
    pub fn new(cap: usize, routes: usize) -> Self {
        Self {
            lanes: Mutex::new(vec![HashMap::default(); 2 * routes]),
            sockets: Arc::new(Semaphore::new(cap)),
            waiting: Arc::default(),
            opened: AtomicUsize::new(0),
        }
    }

    pub fn lane(&self, url: &Url, route: usize) -> Result<Arc<Lane>, Fault> {
        let lanes = &mut self.lanes.lock()[2 * route + usize::from(url.scheme() == "https")];
        if let Some(lane) = lanes.get(authority(url)) {
            return Ok(lane.clone());
        }
        let lane = Arc::new(Lane::new(url, self.waiting.clone())?);
        lanes.insert(authority(url).into(), lane.clone());
        Ok(lane)
    }

    /// Opens a connection. Where HTTP/2 may be spoken, a burst of requests shares one handshake, or its failure.
    pub async fn open(
        &self,
        lane: &Arc<Lane>,
        dialer: &Dialer,
        proxy: Option<&Proxy>,
        need: Need,
        clock: &mut Clock,
    ) -> Result<Link, Fault> {
        let arrived = Instant::now();
        let may_share = || lane.target.tls && !need.alone && !need.fresh && !lane.spoke_http1.load(SeqCst);
        let mut handshake = None;
        if may_share() {
            let last_failure = lane.handshake.lock().await;
            if let Some(link) = lane.take(need, arrived) {
                return Ok(link);
            }
            if let Some((_, fault)) = last_failure.as_ref().filter(|(failed, _)| *failed > arrived) {
                return Err(fault.clone());
            }
            handshake = may_share().then_some(last_failure);
        }
        let link = self.connect(lane, dialer, proxy, need, clock).await;
        if let (Some(last_failure), Err(fault)) = (&mut handshake, &link)
            && fault.kind != FaultKind::Private
        {
            **last_failure = Some((Instant::now(), fault.clone()));
        }
        link
    }

    async fn connect(
        &self,
        lane: &Arc<Lane>,
        dialer: &Dialer,
        proxy: Option<&Proxy>,
        need: Need,
        clock: &mut Clock,
    ) -> Result<Link, Fault> {
        loop {
            let permit = clock.queue(self.socket()).await?;
            let offer_http2 = !lane.fell_back.load(SeqCst);
            let dialed = dialer.dial(&lane.target, proxy, need.public, offer_http2, clock).await?;
            lane.spoke_http1.store(!dialed.http2, SeqCst);
            if !dialed.http2 {
                return Ok(Link::One(http1::Connection::new(dialed, permit)));
            }
            let Some(connection) = clock.bound("the server", http2::Connection::new(dialed, permit)).await? else {
                lane.fall_back();
                continue;
            };
            return Ok(lane.share(connection));
        }
    }

    /// The right to open a socket, got by closing the longest idle one if need be.
    async fn socket(&self) -> Result<OwnedSemaphorePermit, Fault> {
        if self.opened.fetch_add(1, SeqCst).is_multiple_of(SWEEP_EVERY) {
            self.sweep(Instant::now());
        }
        if let Ok(permit) = self.sockets.clone().try_acquire_owned() {
            return Ok(permit);
        }
        let _waiting = Waiting::join(&self.waiting);
        let mut permit = std::pin::pin!(self.sockets.clone().acquire_owned());
        // Standing in line first keeps a newcomer from taking the socket that is freed here.
        let permit = std::future::poll_fn(|cx| {
            let polled = permit.as_mut().poll(cx);
            if polled.is_pending() {
                self.close_longest_idle();
            }
            polled
        });
        permit.await.map_err(|error| Fault::new(FaultKind::Connect, error.to_string()))
    }

    fn close_longest_idle(&self) {
        let lanes = self.lanes.lock();
        let idle = lanes.iter().flat_map(HashMap::values).filter_map(|lane| Some((lane.idle_since()?, lane)));
        if let Some((since, lane)) = idle.min_by_key(|(since, _)| *since) {
            lane.close_idle(|other| other <= since);
        }
    }

    /// Closes connections that are too old to use, and forgets origins that have none.
    fn sweep(&self, now: Instant) {
        for lanes in self.lanes.lock().iter_mut() {
            lanes.retain(|_, lane| {
                lane.close_idle(|since| now - since > MAX_IDLE);
                Arc::strong_count(lane) > 1 || lane.idle_since().is_some() || lane.fell_back.load(SeqCst)
            });
        }
    }
}

struct Waiting<'a>(&'a AtomicUsize);

impl<'a> Waiting<'a> {
    fn join(count: &'a AtomicUsize) -> Self {
        count.fetch_add(1, SeqCst);
        Self(count)
    }
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, SeqCst);
    }
}
