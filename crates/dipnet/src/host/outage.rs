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
    /// A proxy says that the server behind it fails, as a bad URL can also cause.
    Relayed,
    /// It asks for a longer wait than is allowed.
    Barred,
}

/// A run of attempts of which the host has served none.
#[derive(Debug)]
pub(super) struct Outage {
    since: Seconds,
    symptom: Symptom,
    /// The requests that have failed for the first time: all, and those that did so well into the outage.
    witnesses: u32,
    late_witnesses: u32,
    /// Failures of attempts that began after the one before had failed, and when the latest came.
    rounds: u32,
    latest: Seconds,
    /// Attempts that have failed since patience ran out.
    overdue: u32,
    /// All points to an allowance that is used up.
    pub is_spent: bool,
}

impl Outage {
    pub fn new(now: Seconds, symptom: Symptom) -> Self {
        Self {
            since: now,
            symptom,
            witnesses: 0,
            late_witnesses: 0,
            rounds: 1,
            latest: now,
            overdue: 0,
            is_spent: false,
        }
    }

    /// Counts a failed attempt that left at `sent`; `is_witness` if its request had not failed before.
    pub fn failed(&mut self, now: Seconds, sent: Seconds, symptom: Symptom, is_witness: bool) {
        self.symptom = symptom;
        self.witnesses = self.witnesses.saturating_add(is_witness.into());
        self.late_witnesses = self.late_witnesses.saturating_add((is_witness && self.is_lasting()).into());
        if sent >= self.latest && now > self.since {
            (self.rounds, self.latest) = (self.rounds.saturating_add(1), now);
        }
    }

    /// Gives up on the host if it has had the time and the attempts that one request with `retries` would get, or
    /// longer if it has served: then `survived` is the longest outage from which it came back.
    pub fn judge(&mut self, retries: u32, survived: Option<Seconds>, max_wait: Seconds) {
        let has_served = survived.is_some();
        let own = backoff_total(retries);
        let patience = match self.symptom {
            Symptom::Barred => 0.0,
            Symptom::Refusing if has_served && (self.is_spent || self.late_witnesses > 1) => {
                own.max(CLOSED).min(max_wait)
            }
            Symptom::Refusing => (1.0 + 5.0 * own).max(2.0 * survived.unwrap_or(0.0)).min(max_wait),
            _ if has_served => own.max(RESTART),
            _ => own,
        };
        let tried = self.rounds > retries || self.symptom == Symptom::Barred;
        if self.overdue > 0 || (tried && self.length() >= patience) {
            self.overdue = self.overdue.saturating_add(1);
        }
    }

    /// Skips the last chances.
    pub fn despair(&mut self) {
        self.overdue = u32::MAX;
    }

    /// Enough different requests have failed to blame the host.
    pub fn is_general(&self) -> bool {
        self.witnesses
            >= if matches!(self.symptom, Symptom::Silent | Symptom::Relayed) { 3 * WITNESSES } else { WITNESSES }
    }

    /// Patience has run out.
    pub fn is_overdue(&self) -> bool {
        self.overdue > 0
    }

    /// Each further failure speaks for all the requests that wait.
    pub fn is_hopeless(&self) -> bool {
        let bearable = match self.symptom {
            Symptom::Refusing => LAST_CHANCES,
            // Such replies come at once, so each request may as well use its own retries.
            Symptom::Relayed => u32::MAX,
            _ => 0,
        };
        self.is_general() && self.overdue > bearable
    }

    /// If the host is only to be probed, one request at a time: when the next may leave.
    pub fn next_probe(&self) -> Option<Seconds> {
        if self.is_hopeless() {
            Some(0.0)
        } else if self.is_general() && self.symptom != Symptom::Refusing && !self.is_overdue() {
            Some(self.latest + (self.length() / 2.0).clamp(0.1, 1.0))
        } else {
            None
        }
    }

    /// From the first failure to the latest round's.
    pub fn length(&self) -> Seconds {
        self.latest - self.since
    }

    /// More than the moment for which a rate limit refuses.
    pub fn is_lasting(&self) -> bool {
        self.rounds > 2 && self.length() > 1.0
    }

    /// A request that is tried again and again would use up its retries. Refusals use none.
    pub fn puts_retries_aside(&self) -> bool {
        self.is_lasting() && self.symptom != Symptom::Refusing
    }

    /// Probes come from both ends of the queue in turn, lest a run of bad URLs pass for a dead host.
    pub fn probes_far_end(&self) -> bool {
        self.is_lasting() && self.rounds % 2 == 1
    }
}
