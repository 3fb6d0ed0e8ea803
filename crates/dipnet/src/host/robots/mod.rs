//! Holds requests back until their origin's robots.txt is known, and turns away those that it refuses.

mod rules;

use std::sync::Arc;

use foldhash::HashMap;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use url::Url;

use self::rules::SIZE_LIMIT;
pub(crate) use self::rules::{Rules, sitemaps};
use super::queue::Terms;
use super::worker::{self, Shared};
use super::{Errand, HostKey, Seconds, Ticket, Turn};
use crate::fault::Fault;
use crate::http::{How, Transport};
use crate::request::Outgoing;
use crate::{FaultKind, Settings};

/// How long rules are kept, as RFC 9309 allows, and how long a server error stands for them.
const RULES_LAST: Seconds = 86_400.0;
const ERROR_LASTS: Seconds = 600.0;
/// The origins whose rules are kept; past it, the half least lately used is dropped.
const KNOWN_ORIGINS: usize = 8192;

type Errands = Vec<(Ticket, Box<dyn Errand>)>;
/// An origin's rules, or the fault of every request to it.
type Policy = Result<Rules, Fault>;

struct Known {
    policy: Arc<Policy>,
    expires: Seconds,
    used: Seconds,
}

#[derive(Default)]
struct Origins {
    known: HashMap<HostKey, Known>,
    /// The errands that wait for a robots.txt, and the means to call off its fetch.
    awaited: HashMap<HostKey, (Errands, CancellationToken)>,
}

/// What is known of each origin's robots.txt.
pub(super) struct Gate {
    origins: Mutex<Origins>,
    agent: String,
    transport: Arc<Transport>,
}

impl Gate {
    pub fn new(settings: &Settings, transport: Arc<Transport>) -> Self {
        let header = settings.headers.iter().rfind(|(name, _)| name.eq_ignore_ascii_case("user-agent"));
        let agent = header.filter(|_| settings.user_agent.is_none()).map_or(settings.user_agent(), |(_, value)| value);
        Self { origins: Mutex::default(), agent: agent.to_owned(), transport }
    }

    /// False only if the rules for `url` are known, and refuse it.
    pub fn allows(&self, url: &Url) -> bool {
        let policy = self.origins.lock().known.get(&HostKey::of(url)).map(|known| Arc::clone(&known.policy));
        policy.is_none_or(|policy| judge(&policy, url).is_ok())
    }

    /// Drops the cancelled errands, and the fetches that only they were waiting for.
    pub fn purge(&self) {
        let mut cancelled = Errands::new();
        self.origins.lock().awaited.retain(|_, (waiting, fetch)| {
            cancelled.extend(waiting.extract_if(.., |(ticket, _)| ticket.cancel.is_cancelled()));
            if waiting.is_empty() {
                fetch.cancel();
            }
            !waiting.is_empty()
        });
    }
}

/// Queues, refuses or holds back each errand.
pub(super) fn admit(shared: &Arc<Shared>, errands: Errands) {
    let now = shared.now();
    let mut decided = Vec::with_capacity(errands.len());
    let mut origins = shared.robots.origins.lock();
    for (ticket, errand) in errands {
        let Some(request) = &ticket.robots else {
            decided.push((ticket, errand, None));
            continue;
        };
        if let Some(known) = origins.known.get_mut(&ticket.host).filter(|known| now < known.expires) {
            known.used = now;
            decided.push((ticket, errand, Some(Arc::clone(&known.policy))));
            continue;
        }
        let (waiting, cancel) = origins.awaited.entry(ticket.host.clone()).or_default();
        if waiting.is_empty() {
            let (ticket, fetch) = Fetch::new(shared, &ticket, request, cancel.clone());
            decided.push((ticket, Box::new(fetch), None));
        }
        waiting.push((ticket, errand));
    }
    drop(origins);
    pass(shared, decided);
}

/// Matches outside every lock, since a long robots.txt takes a while.
fn pass(shared: &Arc<Shared>, errands: impl IntoIterator<Item = (Ticket, Box<dyn Errand>, Option<Arc<Policy>>)>) {
    let (mut allowed, mut refused) = (Vec::new(), Vec::new());
    for (ticket, errand, policy) in errands {
        match policy.zip(ticket.robots.as_ref()).map_or(Ok(0.0), |(policy, request)| judge(&policy, &request.url)) {
            Ok(crawl_delay) => allowed.push((ticket, errand, crawl_delay)),
            Err(fault) => refused.push((ticket.cancel, errand, fault)),
        }
    }
    shared.enqueue(allowed);
    if !refused.is_empty() {
        shared.runtime.spawn(async move {
            for (_, errand, fault) in refused.into_iter().filter(|(cancel, ..)| !cancel.is_cancelled()) {
                worker::finish(errand, Err(fault), 0);
            }
        });
    }
}

/// The Crawl-delay that a request for `url` must keep, or why it may not be made.
fn judge(policy: &Policy, url: &Url) -> Result<Seconds, Fault> {
    match policy {
        Ok(rules) if rules.allow(url) => Ok(rules.crawl_delay),
        Ok(_) => Err(Fault::new(FaultKind::Robots, "robots.txt disallows this URL")),
        Err(fault) => Err(fault.clone()),
    }
}

/// The errand that fetches a robots.txt, under its host's limits and with the usual retries.
struct Fetch {
    shared: Arc<Shared>,
    host: HostKey,
    request: Outgoing,
    text: Vec<u8>,
}

impl Fetch {
    fn new(shared: &Arc<Shared>, first: &Ticket, wanted: &Outgoing, cancel: CancellationToken) -> (Ticket, Self) {
        let mut url = Url::clone(&wanted.url);
        url.set_path("/robots.txt");
        url.set_query(None);
        url.set_fragment(None);
        let request = Outgoing { guarded: wanted.guarded, trusted: wanted.trusted, ..Outgoing::get(url) };
        let ticket = Ticket {
            host: first.host.clone(),
            priority: Terms::FIRST,
            retries: first.retries,
            idempotent: true,
            rate: None,
            robots: None,
            cancel,
        };
        (ticket, Self { shared: Arc::clone(shared), host: first.host.clone(), request, text: Vec::new() })
    }
}

impl Errand for Fetch {
    fn attempt<'a>(&'a mut self, turn: &'a Turn) -> BoxFuture<'a, Result<(), Fault>> {
        Box::pin(async move {
            self.text.clear();
            let mut response = self.shared.robots.transport.send(&self.request, &How::default()).await?;
            turn.saw(&response.head);
            while self.text.len() <= SIZE_LIMIT
                && let Some(chunk) = response.body.chunk().await?
            {
                self.text.extend_from_slice(&chunk);
            }
            Ok(())
        })
    }

    fn finish(self: Box<Self>, result: Result<(), Fault>, _attempts: u32) {
        let (policy, lasts) = match result {
            Ok(()) => (Ok(Rules::parse(&self.text, &self.shared.robots.agent)), RULES_LAST),
            Err(Fault { status: Some(status @ (429 | 500..)), .. }) => {
                let message = format!("robots.txt answered with status {status}, which forbids every URL");
                (Err(Fault::new(FaultKind::Robots, message)), ERROR_LASTS)
            }
            Err(Fault { kind: FaultKind::Status | FaultKind::Redirect, .. }) => (Ok(Rules::default()), RULES_LAST),
            // The host could not be reached, which is what its requests should report. Later ones try afresh.
            Err(fault) => (Err(Fault { message: format!("{} (asking for robots.txt)", fault.message), ..fault }), 0.0),
        };
        let (policy, now) = (Arc::new(policy), self.shared.now());
        let mut origins = self.shared.robots.origins.lock();
        let waiting = origins.awaited.remove(&self.host).unwrap_or_default().0;
        if lasts > 0.0 {
            origins.make_room();
            origins.known.insert(self.host, Known { policy: Arc::clone(&policy), expires: now + lasts, used: now });
        }
        drop(origins);
        pass(&self.shared, waiting.into_iter().map(|(ticket, errand)| (ticket, errand, Some(Arc::clone(&policy)))));
    }
}

impl Origins {
    fn make_room(&mut self) {
        if self.known.len() >= KNOWN_ORIGINS {
            let mut uses: Vec<Seconds> = self.known.values().map(|known| known.used).collect();
            let median = *uses.select_nth_unstable_by(KNOWN_ORIGINS / 2, Seconds::total_cmp).1;
            self.known.retain(|_, known| known.used > median);
        }
    }
}
