//! Host names to addresses: `--resolve`, then the system's resolver, cached, shared and bounded.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::{OnceCell, Semaphore, oneshot};
use tokio::time::Instant;
use url::Host;

use super::clock::Clock;
use super::dial::{Network, Target};
use super::unsent;
use crate::fault::{Fault, FaultKind};
use crate::{Error, Settings};

/// Look-ups at once. Each blocks a thread.
const MAX_LOOKUPS: usize = 32;
const MAX_NAMES: usize = 4096;

/// The system's resolver does not tell how long an answer holds.
const KEEP_ANSWER: Duration = Duration::from_secs(60);

/// Long enough to spare a burst of requests, and short enough that a retry asks again.
const KEEP_FAILURE: Duration = Duration::from_secs(1);

/// Behind a proxy there may be no resolver at all, and requests should not wait long to learn that.
const HINT_PATIENCE: Duration = Duration::from_secs(2);

type Answer = Result<Vec<IpAddr>, Fault>;

/// A name's answer and when it expires, or the look-up that is under way.
type Entry = OnceCell<(Instant, Answer)>;

pub(super) struct Resolver {
    network: Arc<dyn Network>,
    pinned: Vec<Pinned>,
    cache: Mutex<HashMap<String, Arc<Entry>>>,
    lookups: Arc<Semaphore>,
}

/// One `--resolve`.
struct Pinned {
    /// `None` stands for `*`.
    host: Option<Host>,
    port: u16,
    addresses: Vec<IpAddr>,
}

impl Pinned {
    fn parse(text: &str) -> Option<Self> {
        let mut parts = text.trim().splitn(3, ':');
        let host = match parts.next()? {
            "*" => None,
            host => Some(Host::parse(host).ok()?),
        };
        let port = parts.next()?.parse().ok()?;
        let addresses = parts.next()?.split(',').map(|address| address.trim_matches(['[', ']', ' ']).parse().ok());
        Some(Self { host, port, addresses: addresses.collect::<Option<_>>()? })
    }
}

impl Resolver {
    pub fn new(settings: &Settings, network: Arc<dyn Network>) -> Result<Self, Error> {
        let pinned = settings.resolve.iter().map(|text| {
            let usage = || format!("--resolve {text:?} is not HOST:PORT:ADDRESS, such as example.com:443:127.0.0.1");
            Pinned::parse(text).ok_or_else(|| Error::Usage(usage()))
        });
        let lookups = Arc::new(Semaphore::new(MAX_LOOKUPS));
        Ok(Self { network, pinned: pinned.collect::<Result<_, _>>()?, cache: Mutex::default(), lookups })
    }

    /// The addresses that `--resolve` or the URL itself gives.
    pub fn stated(&self, target: &Target) -> Option<Vec<IpAddr>> {
        let applies =
            |pin: &&Pinned| pin.port == target.port && pin.host.as_ref().is_none_or(|host| *host == target.host);
        let pinned = self.pinned.iter().filter(applies).min_by_key(|pin| pin.host.is_none());
        pinned.map(|pin| pin.addresses.clone()).or_else(|| Some(vec![target.literal()?]))
    }

    pub async fn addresses(&self, target: &Target, clock: &mut Clock) -> Answer {
        match self.stated(target) {
            Some(addresses) => Ok(addresses),
            None => self.cached(target, clock.patience(), KEEP_FAILURE, clock).await,
        }
    }

    /// The addresses of a name that a proxy will look up for itself, if they can be had quickly.
    pub async fn hint(&self, target: &Target, clock: &mut Clock) -> Vec<IpAddr> {
        self.cached(target, HINT_PATIENCE, KEEP_ANSWER, clock).await.unwrap_or_default()
    }

    async fn cached(&self, target: &Target, patience: Duration, keep_failure: Duration, clock: &mut Clock) -> Answer {
        let name = target.host.to_string();
        let cell = {
            let (mut cache, now) = (self.cache.lock(), Instant::now());
            if cache.len() >= MAX_NAMES {
                cache.retain(|_, cell| Arc::strong_count(cell) > 1);
            }
            let cell = cache.entry(name.clone()).or_default();
            if cell.get().is_some_and(|(expires, _)| *expires <= now) {
                *cell = Arc::default();
            }
            cell.clone()
        };
        let look_up = cell.get_or_init(|| async {
            let answer = self.look_up(&name, patience).await;
            let keep = if answer.is_ok() { KEEP_ANSWER } else { keep_failure };
            (Instant::now() + keep, answer)
        });
        // With thousands of hosts most of this time is spent in line, so only the look-up itself is timed.
        clock.queue(look_up).await.1.clone()
    }

    async fn look_up(&self, name: &str, patience: Duration) -> Answer {
        let failed = |cause: &dyn std::fmt::Display| unsent(FaultKind::Dns, format!("cannot look up {name}: {cause}"));
        let permit = self.lookups.clone().acquire_owned().await;
        let (network, owned_name, (sender, answer)) = (self.network.clone(), name.to_owned(), oneshot::channel());
        // Not the runtime's blocking pool, whose shutdown would wait for a look-up that hangs.
        let thread = std::thread::Builder::new().name("dipnet-dns".into()).spawn(move || {
            let _ = sender.send(network.look_up(&owned_name));
            drop(permit);
        });
        thread.map_err(|error| failed(&error))?;
        let answer =
            tokio::time::timeout(patience, answer).await.map_err(|_| failed(&"the resolver did not answer in time"))?;
        Ok(alternate_families(answer.map_err(|error| failed(&error))?.map_err(|error| failed(&error))?))
    }
}

/// Keeps the resolver's order within IPv4 and IPv6, but lets them take turns, in case one of the two is broken here.
fn alternate_families(addresses: Vec<IpAddr>) -> Vec<IpAddr> {
    let mut seen = [0, 0];
    let mut ranked = Vec::from_iter(addresses.into_iter().map(|address| {
        let rank = &mut seen[usize::from(address.is_ipv6())];
        *rank += 1;
        (*rank, address)
    }));
    ranked.sort_by_key(|(rank, _)| *rank);
    ranked.into_iter().map(|(_, address)| address).collect()
}
