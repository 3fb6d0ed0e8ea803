//! Whose turn it is: a queue, a window, a pace and robots.txt for each host.
//!
//! [`scheduler`] decides, and is told the time rather than reading it, so that tests can run it on a simulated clock.
//! [`worker`] carries its decisions out on tasks. [`robots`] stands before both.

mod climb;
mod episode;
mod key;
#[cfg(feature = "browser")]
mod load;
mod noise;
mod outage;
mod pace;
mod queue;
mod quota;
mod relapses;
mod retry;
pub(crate) mod robots;
mod round;
mod scheduler;
#[cfg(test)]
mod simulation;
mod spacing;
mod state;
#[cfg(test)]
mod tests;
mod window;
mod worker;

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;

pub(crate) use self::key::HostKey;
use self::scheduler::Limits;
use self::worker::Shared;
#[cfg(feature = "browser")]
pub(crate) use self::worker::Slot;
pub(crate) use self::worker::Turn;
use crate::fault::Fault;
use crate::http::Transport;
use crate::request::Outgoing;
use crate::{Rate, Settings};

/// A moment, counted from the scheduler's start, or a length of time.
type Seconds = f64;

/// The terms on which an errand waits for its turn.
pub(crate) struct Ticket {
    pub host: HostKey,
    /// Higher goes first; equals go in the order given.
    pub priority: u16,
    pub retries: u32,
    /// The request may be sent again even if the server has acted on it.
    pub idempotent: bool,
    /// A step's id, and its own rate on this host.
    pub rate: Option<(u64, Rate)>,
    /// The request, if it must obey robots.txt.
    pub robots: Option<Box<Outgoing>>,
    /// Once cancelled, the errand is dropped without a call to [`Errand::finish`].
    pub cancel: CancellationToken,
}

/// One request, attempted as often as the retry policy allows.
pub(crate) trait Errand: Send + 'static {
    /// Makes one attempt.
    fn attempt<'a>(&'a mut self, turn: &'a Turn) -> BoxFuture<'a, Result<(), Fault>>;

    /// Takes the last result. Never called from within [`Hosts::submit`].
    fn finish(self: Box<Self>, result: Result<(), Fault>, attempts: u32);
}

/// Runs errands, each when its host and the global limit allow.
#[derive(Clone)]
pub(crate) struct Hosts(Arc<Shared>);

impl Hosts {
    /// At most `slots` errands run at once. `transport` fetches robots.txt.
    pub fn new(settings: &Settings, slots: usize, transport: Arc<Transport>, runtime: Handle) -> Self {
        let limits = Limits {
            slots: slots.max(1),
            // A number that the user chose is used to the full.
            reserve: if settings.concurrency.is_none() { slots / 8 } else { 0 },
            per_host: settings.per_host,
            interval: settings.rate.map_or(0.0, |rate| rate.interval.as_secs_f64()),
            max_wait: settings.max_wait().as_secs_f64(),
        };
        Self(Arc::new(Shared::new(limits, robots::Gate::new(settings, transport), runtime)))
    }

    /// Queues an errand. May be called from any thread.
    pub fn submit(&self, ticket: Ticket, errand: Box<dyn Errand>) {
        match ticket.robots {
            Some(_) => robots::admit(&self.0, vec![(ticket, errand)]),
            None => self.0.enqueue([(ticket, errand, 0.0)]),
        }
    }

    /// Queues many errands under one lock.
    pub fn submit_all(&self, errands: Vec<(Ticket, Box<dyn Errand>)>) {
        if errands.iter().any(|(ticket, _)| ticket.robots.is_some()) {
            robots::admit(&self.0, errands);
        } else {
            self.0.enqueue(errands.into_iter().map(|(ticket, errand)| (ticket, errand, 0.0)));
        }
    }

    /// The slots that a request to a new host could take now.
    pub fn idle_slots(&self) -> usize {
        self.0.idle_slots()
    }

    /// The hosts that have asked for a pause, and how much of it is left.
    pub fn waits(&self) -> Vec<(String, Duration)> {
        self.0.waits()
    }

    /// Drops the waiting errands that are cancelled, now rather than at their turn.
    pub fn purge(&self) {
        self.0.robots.purge();
        self.0.purge();
    }
}
