//! The tasks that carry out the scheduler's decisions: one for each running request, and one for the timers.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use parking_lot::{Mutex, MutexGuard};
use tokio::runtime::Handle;
use tokio::sync::Notify;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use url::Url;

use super::queue::{Entry, Terms};
use super::quota::Announced;
use super::retry::Tries;
use super::scheduler::{Job, Limits, Running, Scheduler};
use super::state::Notes;
use super::{Errand, Seconds, Ticket, robots};
use crate::FaultKind;
use crate::fault::Fault;
use crate::request::Head;

/// A task whose errands never have to wait would otherwise keep its thread from all the others.
const ERRANDS_BETWEEN_YIELDS: u32 = 32;
/// Keeps an absurd rate or wait within what a timer can be set to.
const LONGEST_SLEEP: Seconds = 86_400.0;

pub(super) struct Work {
    errand: Box<dyn Errand>,
    cancel: CancellationToken,
    obeys_robots: bool,
}

impl Job for Work {
    fn is_cancelled(&self) -> bool {
        self.cancel.is_cancelled()
    }
}

pub(super) struct State {
    pub scheduler: Scheduler<Work>,
    /// What the timer task is sleeping until, if there is one.
    alarm: Option<Seconds>,
}

/// What every handle and task shares.
pub(super) struct Shared {
    state: Mutex<State>,
    alarm_moved: Notify,
    epoch: Instant,
    pub robots: robots::Gate,
    pub runtime: Handle,
}

impl Shared {
    pub fn new(limits: Limits, robots: robots::Gate, runtime: Handle) -> Self {
        let state = Mutex::new(State { scheduler: Scheduler::new(limits), alarm: None });
        Self { state, alarm_moved: Notify::new(), epoch: Instant::now(), robots, runtime }
    }

    pub fn now(&self) -> Seconds {
        self.epoch.elapsed().as_secs_f64()
    }

    /// The clock is read under the lock, so that the scheduler never sees time run backwards.
    pub fn lock(&self) -> (MutexGuard<'_, State>, Seconds) {
        let state = self.state.lock();
        (state, self.now())
    }

    /// Queues errands, each with the Crawl-delay that it must keep.
    pub fn enqueue(self: &Arc<Self>, errands: impl IntoIterator<Item = (Ticket, Box<dyn Errand>, Seconds)>) {
        let (mut state, now) = self.lock();
        for (ticket, errand, crawl_delay) in errands {
            let step = ticket.rate.map(|(id, rate)| (id, rate.interval.as_secs_f64()));
            let entry = Entry {
                job: Work { errand, cancel: ticket.cancel, obeys_robots: ticket.robots.is_some() },
                terms: Terms { priority: ticket.priority, step, crawl_delay },
                tries: Tries::new(ticket.retries, ticket.idempotent),
            };
            state.scheduler.submit(now, &ticket.host, entry);
        }
        self.dispatch(state, now);
    }

    pub fn idle_slots(&self) -> usize {
        self.state.lock().scheduler.idle_slots()
    }

    pub fn waits(&self) -> Vec<(String, Duration)> {
        let (state, now) = self.lock();
        let span = |wait| Duration::try_from_secs_f64(wait).unwrap_or(Duration::MAX);
        state.scheduler.waits(now).map(|(host, wait)| (host.to_string(), span(wait))).collect()
    }

    pub fn purge(self: &Arc<Self>) {
        let (mut state, now) = self.lock();
        state.scheduler.purge(now);
        let cancelled = std::mem::take(&mut state.scheduler.dismissed);
        self.dispatch(state, now);
        drop(cancelled);
    }

    /// Starts whatever may start, and unlocks. No errand's code runs under the lock, nor on the caller's stack.
    pub fn dispatch(self: &Arc<Self>, mut state: MutexGuard<'_, State>, now: Seconds) {
        let started: Vec<_> = std::iter::from_fn(|| state.scheduler.next(now)).collect();
        let dismissed = std::mem::take(&mut state.scheduler.dismissed);
        let (alarm, timer) = (state.alarm, state.scheduler.next_timer());
        let moved = match (alarm, timer) {
            (Some(alarm), Some(timer)) => timer < alarm,
            (alarm, timer) => alarm.is_some_and(|alarm| alarm > now) || timer.is_some(),
        };
        if moved {
            state.alarm = Some(timer.unwrap_or(now));
        }
        drop(state);
        if moved && alarm.is_some() {
            self.alarm_moved.notify_one();
        } else if moved {
            self.runtime.spawn(Arc::clone(self).keep_time());
        }
        for running in started {
            self.runtime.spawn(Arc::clone(self).work(running));
        }
        if !dismissed.is_empty() {
            self.runtime.spawn(async move {
                for (entry, fault) in dismissed {
                    if let Some(fault) = fault.filter(|_| !entry.job.is_cancelled()) {
                        finish(entry.job.errand, Err(fault), entry.tries.attempts);
                    }
                }
            });
        }
    }

    /// Wakes the scheduler at each of its timers, and ends when it has none.
    async fn keep_time(self: Arc<Self>) {
        while let Some(alarm) = self.ring() {
            let sleep = Duration::from_secs_f64((alarm - self.now()).clamp(0.0, LONGEST_SLEEP));
            let _ = tokio::time::timeout(sleep, self.alarm_moved.notified()).await;
        }
    }

    fn ring(self: &Arc<Self>) -> Option<Seconds> {
        let (mut state, now) = self.lock();
        state.scheduler.wake(now);
        // An alarm in the past is never moved, so nothing signals this task while it is awake.
        state.alarm = Some(0.0);
        self.dispatch(state, now);
        let mut state = self.state.lock();
        state.alarm = state.scheduler.next_timer();
        state.alarm
    }

    /// Runs one request, and then each next one that its slot is given to.
    async fn work(self: Arc<Self>, first: Running<Work>) {
        let mut turn =
            Turn { shared: self, host: 0, terms: Terms::default(), obeys_robots: false, notes: Mutex::default() };
        let (mut next, mut errands) = (Some(first), 0u32);
        while let Some(mut running) = next {
            (turn.host, turn.terms) = (running.host, running.entry.terms);
            turn.obeys_robots = running.entry.job.obeys_robots;
            let result = attempt(&mut running.entry.job, &turn).await;
            let notes = std::mem::take(turn.notes.get_mut());
            next = turn.shared.hand_over(running, result, notes);
            errands = errands.wrapping_add(1);
            if errands % ERRANDS_BETWEEN_YIELDS == 0 {
                tokio::task::yield_now().await;
            }
        }
    }

    /// Reports an attempt's result (`None` if it was cancelled) and takes the next request, under one lock.
    fn hand_over(
        self: &Arc<Self>,
        running: Running<Work>,
        mut result: Option<Result<(), Fault>>,
        notes: Notes,
    ) -> Option<Running<Work>> {
        let (mut state, now) = self.lock();
        let last = match &mut result {
            Some(result) => state.scheduler.end(now, running, result, notes),
            None => {
                state.scheduler.release(now, running.host);
                Some(running.entry)
            }
        };
        let next = state.scheduler.next(now);
        self.dispatch(state, now);
        if let (Some(entry), Some(result)) = (last, result) {
            finish(entry.job.errand, result, entry.tries.attempts);
        }
        next
    }
}

/// One attempt, or `None` if it was cancelled.
async fn attempt(work: &mut Work, turn: &Turn) -> Option<Result<(), Fault>> {
    let attempt = AssertUnwindSafe(async { work.errand.attempt(turn).await }).catch_unwind();
    let result = work.cancel.run_until_cancelled(attempt).await?;
    Some(result.unwrap_or_else(|panic| Err(panicked(&*panic))))
}

fn panicked(panic: &(dyn Any + Send)) -> Fault {
    let text = panic.downcast_ref::<String>().map(String::as_str).or_else(|| panic.downcast_ref::<&str>().copied());
    Fault::new(FaultKind::Extract, format!("the code handling this request panicked: {}", text.unwrap_or("no message")))
}

/// A panic here must not take with it the slot, or the other errands, that the task holds.
pub(super) fn finish(errand: Box<dyn Errand>, result: Result<(), Fault>, attempts: u32) {
    let _ = catch_unwind(AssertUnwindSafe(|| errand.finish(result, attempts)));
}

/// An errand's line to its host during one attempt.
pub(crate) struct Turn {
    pub(super) shared: Arc<Shared>,
    pub(super) host: usize,
    terms: Terms,
    obeys_robots: bool,
    notes: Mutex<Notes>,
}

impl Turn {
    /// Reports the head of a successful reply, which may announce a rate limit.
    pub fn saw(&self, head: &Head) {
        let quota = head.quota();
        let mut notes = self.notes.lock();
        notes.answered = true;
        notes.quota =
            quota.map(|(remaining, reset)| Announced { remaining, reset: self.shared.now() + reset.as_secs_f64() });
    }

    /// This attempt added bytes to a resumable file, so if it fails it uses no retry.
    pub fn progressed(&self) {
        self.notes.lock().progressed = true;
    }

    /// One more slot on this host, if one is free now.
    pub fn extra(&self) -> Option<Slot> {
        let (mut state, now) = self.shared.lock();
        let borrowed = state.scheduler.borrow(now, self.host, &self.terms);
        self.shared.dispatch(state, now);
        borrowed.then(|| Slot { shared: Arc::clone(&self.shared), host: self.host })
    }

    /// This request waits `wait` for a turn that other processes share: the next one of `--rate`, or of its step's
    /// rate, does not start before then.
    pub fn hold_rate(&self, of_step: bool, wait: Duration) {
        let (mut state, now) = self.shared.lock();
        let step = self.terms.step.filter(|_| of_step).map(|(id, _)| id);
        state.scheduler.hold_rate(now, self.host, step, now + wait.as_secs_f64());
        self.shared.dispatch(state, now);
    }

    /// Whether a redirect may go to `url`, by the rules that are already known.
    pub fn robots_allow(&self, url: &Url) -> bool {
        !self.obeys_robots || self.shared.robots.allows(url)
    }
}

/// An extra slot on a host, freed when dropped.
pub(crate) struct Slot {
    pub(super) shared: Arc<Shared>,
    pub(super) host: usize,
}

impl Drop for Slot {
    fn drop(&mut self) {
        let (mut state, now) = self.shared.lock();
        state.scheduler.release(now, self.host);
        self.shared.dispatch(state, now);
    }
}
