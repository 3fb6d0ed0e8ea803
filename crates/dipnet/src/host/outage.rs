//! Telling a host that is away for a moment from one that is gone.

use super::Seconds;
use super::retry::backoff_total;

/// Different requests that must fail in a row before the host is blamed rather than they.
const WITNESSES: u32 = 8;
/// How long a host that has served may be unreachable: enough for a restart.
const RESTART: Seconds = 15.0;
/// How long a host that has served may refuse everything: enough for a limit counted by the minute.
const CLOSED: Seconds = 65.0;
/// Refusals may belong to a run of bad URLs, so this many more get one attempt each before any is failed unsent.
const LAST_CHANCES: u32 = 256;

/// How a host failed to serve.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Symptom {
    /// No connection could be made.
    Unreachable,
    /// It took the request and sent nothing, as a bad URL can also cause.
    Silent,
    Refusing,
    /// It asks for a longer wait than is allowed.
    Barred,
}

/// A run of attempts of which the host has served none.
#[derive(Debug)]
pub(super) struct Outage {
    pub since: Seconds,
    symptom: Symptom,
    /// The different requests that have failed.
    witnesses: u32,
    /// Failures of attempts that began after the one before had failed, and when the latest came.
    rounds: u32,
    latest: Seconds,
    /// Attempts that have failed since patience ran out.
    overdue: u32,
}

impl Outage {
    pub fn new(now: Seconds, symptom: Symptom) -> Self {
        Self { since: now, symptom, witnesses: 0, rounds: 1, latest: now, overdue: 0 }
    }

    /// Counts a failed attempt that left at `sent`; `is_witness` if its request had not failed in this outage.
    pub fn failed(&mut self, now: Seconds, sent: Seconds, symptom: Symptom, is_witness: bool) {
        self.symptom = symptom;
        self.witnesses = self.witnesses.saturating_add(is_witness.into());
        if sent >= self.latest && now > self.since {
            (self.rounds, self.latest) = (self.rounds.saturating_add(1), now);
        }
    }

    /// Gives up on the host if it has had the time and the attempts that one request with `retries` would get, or
    /// longer if it `has_served`.
    pub fn judge(&mut self, now: Seconds, retries: u32, has_served: bool, max_wait: Seconds) {
        let own = backoff_total(retries);
        let patience = match self.symptom {
            Symptom::Barred => 0.0,
            Symptom::Refusing if has_served && self.witnesses >= WITNESSES / 2 => own.max(CLOSED).min(max_wait),
            Symptom::Refusing => (1.0 + 5.0 * own).min(max_wait),
            _ if has_served => own.max(RESTART),
            _ => own,
        };
        let tried = self.rounds > retries || self.symptom == Symptom::Barred;
        if self.overdue > 0 || (tried && now - self.since >= patience) {
            self.overdue = self.overdue.saturating_add(1);
        }
    }

    /// Enough different requests have failed to blame the host.
    pub fn is_general(&self) -> bool {
        self.witnesses >= if self.symptom == Symptom::Silent { 3 * WITNESSES } else { WITNESSES }
    }

    /// Patience has run out.
    pub fn is_overdue(&self) -> bool {
        self.overdue > 0
    }

    /// Each further failure speaks for all the requests that wait.
    pub fn is_hopeless(&self) -> bool {
        self.is_general() && self.overdue > if self.symptom == Symptom::Refusing { LAST_CHANCES } else { 0 }
    }

    /// If the host is only to be probed, one request at a time: when the next may leave.
    pub fn next_probe(&self) -> Option<Seconds> {
        if self.is_hopeless() {
            Some(0.0)
        } else if self.is_general() && self.symptom != Symptom::Refusing {
            Some(self.latest + ((self.latest - self.since) / 2.0).clamp(0.1, 1.0))
        } else {
            None
        }
    }

    /// Probes come from both ends of the queue in turn, lest a run of bad URLs pass for a dead host.
    pub fn probes_far_end(&self) -> bool {
        self.is_general() && self.rounds % 2 == 1
    }
}
