//! Whether a failed request is sent again, and how soon.

use super::Seconds;
use crate::FaultKind;
use crate::fault::{Fault, Retry};

const FIRST_BACKOFF: Seconds = 0.25;
const LONGEST_BACKOFF: Seconds = 30.0;
/// Every kept connection to a host may have been closed at once, and each is found out by one attempt.
const FREE_STALE: u8 = 40;
/// The accepted chance that a good URL is refused so often, by bad luck, that it is taken for a bad one.
const BAD_LUCK: f64 = 1e-7;
/// The most refusals that bad luck may explain.
const MOST_STRIKES: f64 = 24.0;

/// One request's retry budget, and what it has spent.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Tries {
    pub retries: u32,
    idempotent: bool,
    pub attempts: u32,
    used: u32,
    stale: u8,
    /// All its refusals, and those that came although the host was serving others.
    pub refusals: u32,
    pub strikes: u32,
    pub refused_at: Seconds,
}

/// How the host was treating other requests when it refused one.
#[derive(Clone, Copy, Debug)]
pub(super) enum Company {
    /// There are no others to compare with.
    None,
    /// It refuses no other.
    Unrefused,
    /// It refuses about this share of all requests, and has served some since this one was last refused.
    Mixed(f64),
    /// It has served nothing since this one was last refused.
    Closed,
    /// Patience with it has run out. If it once served, a request still gets its own retries.
    Overdue { has_served: bool },
}

impl Tries {
    pub fn new(retries: u32, idempotent: bool) -> Self {
        Self { retries, idempotent, ..Self::default() }
    }

    /// The attempt that has just ended was the first that could tell against the request.
    pub fn is_untried(&self) -> bool {
        self.used == 0 && self.refusals == 0
    }

    /// The wait before the next attempt after a fault other than pushback, or `None` if the request has failed.
    pub fn after_fault(&mut self, fault: &Fault, progressed: bool) -> Option<Seconds> {
        match fault.retry {
            Retry::Never => None,
            Retry::Unsent => self.spend(self.retries),
            _ if !self.idempotent => None,
            _ if progressed => Some(0.0),
            Retry::Stale if self.stale < FREE_STALE => {
                self.stale += 1;
                Some(0.0)
            }
            _ => self.spend(self.retries),
        }
    }

    /// The same after pushback, leaving aside any wait that the host named.
    pub fn after_refusal(&mut self, fault: &Fault, company: Company) -> Option<Seconds> {
        self.refusals = self.refusals.saturating_add(1);
        // A refusing status says that nothing was done. An error page sent as a success does not.
        if !self.idempotent && fault.kind != FaultKind::Status {
            return None;
        }
        match company {
            Company::None => return self.spend(self.retries),
            Company::Unrefused => return self.spend(self.retries.max(3)),
            Company::Overdue { has_served } if !has_served || self.refusals > self.retries => return None,
            Company::Closed | Company::Overdue { .. } => {}
            Company::Mixed(share) => {
                self.strikes += 1;
                let explicable = (BAD_LUCK.ln() / share.min(0.9).ln()).min(MOST_STRIKES);
                if f64::from(self.strikes) > explicable && self.strikes > self.retries.max(3) {
                    return None;
                }
            }
        }
        // The host's pace does the slowing, so the request itself need only step aside.
        Some(backoff(self.refusals - 1, FIRST_BACKOFF / 5.0, 0.8))
    }

    fn spend(&mut self, budget: u32) -> Option<Seconds> {
        (self.used < budget).then(|| {
            self.used += 1;
            backoff(self.used - 1, FIRST_BACKOFF, LONGEST_BACKOFF)
        })
    }
}

/// Doubles from `first`. The jitter keeps requests that failed together from coming back together.
fn backoff(earlier: u32, first: Seconds, longest: Seconds) -> Seconds {
    (first * f64::from(earlier).exp2()).min(longest) * (1.0 + fastrand::f64() / 2.0)
}

/// About how long a request waits in all before it has used up `retries`.
pub(super) fn backoff_total(retries: u32) -> Seconds {
    (FIRST_BACKOFF * (f64::from(retries).exp2() - 1.0)).min(LONGEST_BACKOFF * f64::from(retries))
}
