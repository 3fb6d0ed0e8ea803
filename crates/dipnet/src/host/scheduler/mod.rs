//! Shares the slots among the hosts. It reads no clock and does no I/O.

#[cfg(feature = "browser")]
mod loads;
mod seats;
mod timers;

use std::collections::BTreeSet;

use self::seats::{Rank, Seats};
use self::timers::{Timer, Timers};
use super::pace::Sent;
use super::queue::{Entry, Place, Terms};
use super::state::Notes;
use super::{HostKey, Seconds};
use crate::fault::Fault;

/// While slots are short, a host keeps its place this long, so that its connections are used again.
const STINT: Seconds = 3.0;
/// A request that takes this long ends its host's stint: a new connection would cost little beside it.
const SLOW: Seconds = 0.5;
/// A shorter pause is part of the pace, and not worth showing.
const NOTABLE_WAIT: Seconds = 0.5;

/// The settings that bear on scheduling.
#[derive(Clone, Copy, Debug)]
pub(super) struct Limits {
    pub slots: usize,
    /// Of those, the slots kept for hosts that have none, so that a newcomer need not wait for a slow reply.
    pub reserve: usize,
    pub per_host: Option<usize>,
    /// The gap that `--rate` asks for, or 0.
    pub interval: Seconds,
    pub max_wait: Seconds,
}

/// What the scheduler must know of the work it queues.
pub(super) trait Job {
    fn is_cancelled(&self) -> bool;
}

/// A request that holds a slot.
pub(super) struct Running<J> {
    pub entry: Entry<J>,
    pub host: usize,
    sent: Sent,
}

/// A request that leaves without another attempt: with a fault, or cancelled.
pub(super) type Dismissed<J> = (Entry<J>, Option<Fault>);

pub(super) struct Scheduler<J> {
    limits: Limits,
    running: usize,
    /// Of those, the pages that are being rendered.
    #[cfg(feature = "browser")]
    lingering: usize,
    seats: Seats<J>,
    /// The hosts that could be sent a request now.
    ready: BTreeSet<Rank>,
    /// Seats to look at again, some with a request whose backoff ends then.
    timers: Timers<(usize, Option<Entry<J>>)>,
    /// For the caller to take, and to finish or drop outside any lock.
    pub dismissed: Vec<Dismissed<J>>,
}

impl<J: Job> Scheduler<J> {
    pub fn new(limits: Limits) -> Self {
        Self {
            limits,
            running: 0,
            #[cfg(feature = "browser")]
            lingering: 0,
            seats: Seats::new(),
            ready: BTreeSet::new(),
            timers: Timers::new(),
            dismissed: Vec::new(),
        }
    }

    pub fn idle_slots(&self) -> usize {
        self.limits.slots.saturating_sub(self.running)
    }

    pub fn submit(&mut self, now: Seconds, key: &HostKey, entry: Entry<J>) {
        let at = self.seats.find(now, key, &self.limits);
        self.seats[at].host.queue.push(entry, Place::Back);
        self.review(now, at);
    }

    /// The next request to start, if one may.
    pub fn next(&mut self, now: Seconds) -> Option<Running<J>> {
        loop {
            let &(held, _, at) = self.ready.first()?;
            if !self.has_slot_for(held) {
                return None;
            }
            let seat = &mut self.seats[at];
            let started = match seat.host.pop(now) {
                Some(entry) if entry.job.is_cancelled() => {
                    self.dismissed.push((entry, None));
                    None
                }
                Some(mut entry) => {
                    self.running += 1;
                    seat.stint_ends.get_or_insert(now + STINT);
                    entry.tries.attempts = entry.tries.attempts.saturating_add(1);
                    Some(Running { sent: seat.host.send(now, &entry.terms, &self.limits), entry, host: at })
                }
                None => None,
            };
            self.review(now, at);
            if started.is_some() {
                return started;
            }
        }
    }

    /// Frees an attempt's slot. Gives the request back if that attempt was its last.
    pub fn end(
        &mut self,
        now: Seconds,
        Running { mut entry, host: at, sent }: Running<J>,
        result: &mut Result<(), Fault>,
        notes: Notes,
    ) -> Option<Entry<J>> {
        self.running -= 1;
        if now - sent.at > SLOW || self.seats[at].stint_ends.is_some_and(|end| now > end) {
            self.seats.end_stint(at);
        }
        let host = &mut self.seats[at].host;
        host.running -= 1;
        let wait = host.ended(now, sent, &mut entry.tries, result, notes, &self.limits);
        if let Some(fault) = result.as_ref().err().and_then(|fault| host.verdict_on_queue(fault)) {
            host.queue.remove(|_| true, |entry| self.dismissed.push((entry, Some(fault.clone()))));
        }
        let last = match wait {
            None => Some(entry),
            Some(0.0) => {
                host.requeue(entry);
                None
            }
            Some(wait) => {
                host.resting += 1;
                self.timers.set(now + wait, (at, Some(entry)));
                None
            }
        };
        self.review(now, at);
        last
    }

    /// Takes one more slot on a host, for a request on `terms`, if its turn has come.
    pub fn borrow(&mut self, now: Seconds, at: usize, terms: &Terms) -> bool {
        let host = &self.seats[at].host;
        let free = self.has_slot_for(host.running) && host.opens().max(host.queue.due_on(terms)) <= now;
        if free {
            self.running += 1;
            self.seats[at].host.send(now, terms, &self.limits);
            self.review(now, at);
        }
        free
    }

    /// Puts off the next turn of a step's rate, or else of the host's.
    pub fn hold_rate(&mut self, now: Seconds, at: usize, step: Option<u64>, until: Seconds) {
        let host = &mut self.seats[at].host;
        if let Some(rate) = step.map_or(Some(&mut host.rate), |step| host.queue.rate_of(step)) {
            rate.set(rate.due().max(until));
        }
        self.review(now, at);
    }

    /// Frees a slot that has no result to report: one borrowed, or a cancelled request's.
    pub fn release(&mut self, now: Seconds, at: usize) {
        self.running -= 1;
        self.seats[at].host.running -= 1;
        self.review(now, at);
    }

    /// When [`Scheduler::wake`] next has something to do.
    pub fn next_timer(&self) -> Option<Seconds> {
        self.timers.next()
    }

    pub fn wake(&mut self, now: Seconds) {
        while let Some((at, rested)) = self.timers.pop(now) {
            let seat = &mut self.seats[at];
            match rested {
                Some(entry) => {
                    seat.host.resting -= 1;
                    seat.host.requeue(entry);
                }
                None => seat.timer = None,
            }
            self.review(now, at);
        }
    }

    /// Dismisses every waiting request that is cancelled.
    pub fn purge(&mut self, now: Seconds) {
        let cancelled = |rested: &Option<Entry<J>>| rested.as_ref().is_some_and(|entry| entry.job.is_cancelled());
        for (at, rested) in self.timers.remove(|(_, rested)| cancelled(rested)) {
            self.seats[at].host.resting -= 1;
            self.dismissed.extend(rested.map(|entry| (entry, None)));
        }
        for at in 0..self.seats.all().len() {
            self.seats[at].host.queue.remove(J::is_cancelled, |entry| self.dismissed.push((entry, None)));
            self.review(now, at);
        }
    }

    /// The hosts whose requests are held up at their own wish, and for how much longer.
    pub fn waits(&self, now: Seconds) -> impl Iterator<Item = (&HostKey, Seconds)> {
        let busy = self.seats.all().iter().map(|seat| &seat.host).filter(|host| !host.is_idle());
        let waits = busy.map(move |host| (&host.key, host.paused_until(host.running) - now));
        waits.filter(|(_, wait)| wait.is_finite() && *wait >= NOTABLE_WAIT)
    }

    #[cfg(test)]
    pub fn seats(&self) -> usize {
        self.seats.all().len()
    }

    fn has_slot_for(&self, held: usize) -> bool {
        let is_shared = held > 0 && held < self.running;
        self.idle_slots() > if is_shared { self.limits.reserve } else { 0 }
    }

    /// Files a host under ready, waiting for a time, or neither. Follows every change to it.
    fn review(&mut self, now: Seconds, at: usize) {
        let seat = &mut self.seats[at];
        let due = seat.host.queue.due().map_or(Seconds::INFINITY, |due| due.max(seat.host.opens()));
        let rank = (due <= now).then_some((seat.host.running, seat.place, at));
        if rank != seat.ready {
            if let Some(old) = std::mem::replace(&mut seat.ready, rank) {
                self.ready.remove(&old);
            }
            self.ready.extend(rank);
        }
        if seat.host.is_idle() {
            seat.host.queue.shrink();
        }
        let wake = (due > now && due.is_finite()).then_some(due);
        if wake != seat.timer.map(Timer::due) {
            if let Some(old) = seat.timer {
                self.timers.cancel(old);
            }
            seat.timer = wake.map(|due| self.timers.set(due, (at, None)));
        }
    }
}
