//! The side of a run that its caller sees: events, progress, and the switch that stops it.

use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use parking_lot::Mutex;
use tokio::sync::Notify;

use super::signal::Signal;
use crate::frontier::Tally;
use crate::host::Hosts;
use crate::job::Plan;
use crate::{Event, Progress, StepProgress};

/// No new request starts while more events than this are unread.
const MOST_UNREAD: usize = 8192;

pub(crate) struct Watch {
    pub(super) started: Instant,
    /// Wakes the engine's loop.
    pub(super) wake: Signal,
    pub(super) tally: Mutex<Tally>,
    pub(super) traffic: Vec<Traffic>,
    at_start: Tally,
    /// The steps that make requests, and their names.
    shown: Vec<(usize, String)>,
    hosts: Hosts,
    stopping: AtomicBool,
    events: Mutex<Events>,
    arrived: Notify,
}

#[derive(Default)]
pub(super) struct Traffic {
    pub received: AtomicU64,
    pub expected: AtomicI64,
}

#[derive(Default)]
struct Events {
    unread: Vec<Event>,
    ended: bool,
}

impl Watch {
    pub(super) fn new(plan: &Plan, tally: Tally, hosts: Hosts, started: Instant) -> Self {
        let requesting = plan.steps.iter().enumerate().filter(|(_, step)| step.requests);
        Self {
            started,
            wake: Signal::default(),
            at_start: tally.clone(),
            tally: Mutex::new(tally),
            traffic: plan.steps.iter().map(|_| Traffic::default()).collect(),
            shown: requesting.map(|(index, step)| (index, step.name.clone())).collect(),
            hosts,
            stopping: AtomicBool::new(false),
            events: Mutex::default(),
            arrived: Notify::new(),
        }
    }

    pub fn stop(&self) {
        self.stopping.store(true, Relaxed);
        self.wake.raise();
    }

    pub(super) fn stopping(&self) -> bool {
        self.stopping.load(Relaxed)
    }

    pub fn progress(&self) -> Progress {
        let tally = self.tally.lock().clone();
        let steps = self.shown.iter().map(|(index, name)| {
            let (now, before, traffic) = (tally.step(*index), self.at_start.step(*index), &self.traffic[*index]);
            StepProgress {
                name: name.clone(),
                counts: now.counts(),
                ended_here: (now.ok - before.ok + (now.failed - before.failed).max(0) + now.skipped - before.skipped)
                    .max(0) as u64,
                bytes: traffic.received.load(Relaxed),
                bytes_left: traffic.expected.load(Relaxed).max(0) as u64,
            }
        });
        Progress { steps: steps.collect(), waits: self.hosts.waits(), elapsed: self.started.elapsed() }
    }

    pub(super) fn send(&self, new: impl IntoIterator<Item = Event>) {
        let mut events = self.events.lock();
        let was_empty = events.unread.is_empty();
        events.unread.extend(new);
        drop(events);
        if was_empty {
            self.arrived.notify_one();
        }
    }

    pub(super) fn reader_lags(&self) -> bool {
        self.events.lock().unread.len() > MOST_UNREAD
    }

    pub(super) fn end_events(&self) {
        self.events.lock().ended = true;
        self.arrived.notify_one();
    }

    /// All unread events, as soon as there is one; `None` once the run has ended.
    pub async fn events(&self) -> Option<Vec<Event>> {
        loop {
            let (unread, ended) = {
                let mut events = self.events.lock();
                (std::mem::take(&mut events.unread), events.ended)
            };
            if unread.len() > MOST_UNREAD {
                self.wake.raise();
            }
            if ended || !unread.is_empty() {
                return Some(unread).filter(|unread| !unread.is_empty());
            }
            self.arrived.notified().await;
        }
    }
}
