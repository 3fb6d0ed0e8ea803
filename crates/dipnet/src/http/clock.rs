//! The two time limits of an attempt: the longest silence, and the deadline.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::time::{Instant, Sleep};

use crate::Settings;
use crate::fault::{Fault, FaultKind, Retry};

const DEFAULT_DEADLINE: Duration = Duration::from_secs(600);

/// As good as no limit, and safe to add to an `Instant`.
const FOREVER: Duration = Duration::from_secs(10 * 365 * 86_400);

#[derive(Clone, Copy)]
pub(super) struct Limits {
    pub silence: Duration,
    deadline: Duration,
    deadline_is_default: bool,
}

impl Limits {
    pub fn new(settings: &Settings) -> Self {
        Self {
            silence: settings.timeout().min(FOREVER),
            deadline: settings.deadline.unwrap_or(DEFAULT_DEADLINE).min(FOREVER),
            deadline_is_default: settings.deadline.is_none(),
        }
    }

    pub fn start(self) -> Clock {
        let began = Instant::now();
        Clock { limits: self, began, quiet: None }
    }
}

/// Times one attempt.
#[derive(Clone, Copy)]
pub(super) struct Clock {
    limits: Limits,
    began: Instant,
    /// The count of bytes moved at which the present silence began, and when.
    quiet: Option<(u64, Instant)>,
}

/// A timer that may outlive a request. It is moved only when it rings or would ring too late, so most requests on a
/// kept connection never touch the timer wheel.
#[derive(Default)]
pub(super) struct Alarm(Option<Pin<Box<Sleep>>>);

impl Clock {
    pub fn began(&self) -> Instant {
        self.began
    }

    fn deadline(&self) -> Instant {
        self.began + self.limits.deadline
    }

    /// The longest that any one wait may take.
    pub fn patience(&self) -> Duration {
        self.limits.silence.min(self.limits.deadline)
    }

    /// For a file of declared length, which may take as long as it needs unless the user said otherwise.
    pub fn lift_default_deadline(&mut self) {
        if self.limits.deadline_is_default {
            self.limits.deadline = FOREVER;
        }
    }

    /// Notes that the server was heard from.
    pub fn end_silence(&mut self) {
        self.quiet = None;
    }

    pub fn check_deadline(&self) -> Result<(), Fault> {
        if Instant::now() < self.deadline() { Ok(()) } else { Err(self.overdue()) }
    }

    /// Called while waiting for the server; `moved` is any count that grows with the traffic.
    pub fn poll_expired(&mut self, alarm: &mut Alarm, moved: u64, cx: &mut Context<'_>) -> Poll<Fault> {
        let now = Instant::now();
        if now >= self.deadline() {
            return Poll::Ready(self.overdue());
        }
        let since = self.quiet.filter(|(before, _)| *before == moved).map_or(now, |(_, since)| since);
        self.quiet = Some((moved, since));
        let due = self.deadline().min(since + self.limits.silence);
        let sleep = alarm.0.get_or_insert_with(|| Box::pin(tokio::time::sleep_until(due)));
        if sleep.deadline() > due || (sleep.deadline() < due && sleep.is_elapsed()) {
            sleep.as_mut().reset(due);
        }
        loop {
            ready!(sleep.as_mut().poll(cx));
            if sleep.deadline() == due {
                return Poll::Ready(self.expired(due, "the server"));
            }
            sleep.as_mut().reset(due);
        }
    }

    /// Runs a step of connecting within both limits; `whom` is what it waits for.
    pub async fn bound<T>(&self, whom: &str, step: impl Future<Output = T>) -> Result<T, Fault> {
        let due = self.deadline().min(Instant::now() + self.limits.silence);
        tokio::time::timeout_at(due, step).await.map_err(|_| self.expired(due, whom).retry(Retry::Unsent))
    }

    #[cfg(feature = "browser")]
    pub async fn within_deadline<T>(self, work: impl Future<Output = T>) -> Result<T, Fault> {
        tokio::time::timeout_at(self.deadline(), work).await.map_err(|_| self.overdue())
    }

    /// Waits for something of our own, such as a free socket. The wait counts against no limit.
    pub async fn queue<T>(&mut self, turn: impl Future<Output = T>) -> T {
        let start = Instant::now();
        let value = turn.await;
        self.began += start.elapsed();
        value
    }

    fn expired(&self, due: Instant, whom: &str) -> Fault {
        if due == self.deadline() {
            return self.overdue();
        }
        timeout(format!("nothing came from {whom} for {:?} (--timeout)", self.limits.silence))
    }

    fn overdue(&self) -> Fault {
        timeout(format!("not finished within {:?} (--deadline)", self.limits.deadline))
    }
}

fn timeout(message: String) -> Fault {
    Fault::new(FaultKind::Timeout, message).retry(Retry::Passing)
}
