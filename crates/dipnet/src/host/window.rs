//! How many requests a host is sent at once.

use super::Seconds;

const START: usize = 8;
const MOST: usize = 32;
/// The successes between tries at one more connection, at first and at most. Each try may cost a refusal.
const PROBE_AFTER: (u32, u32) = (32, 128);
/// The same when a refusal costs a pause.
const PROBE_RARELY: u32 = 1000;

/// Grows by one a success until the host is found to limit connections, and from then on with care.
#[derive(Debug)]
pub(super) struct Window {
    size: usize,
    most: usize,
    /// For each of the latest successes: how many were in flight as it was sent, and how long it took.
    latest: [(u16, f32); 16],
    successes: usize,
    /// The successes that earn the next step up, and those still to come.
    step: u32,
    left: u32,
    /// What `step` was set to by the latest cut; 0 if none is in force.
    caution: u32,
    /// The steps up since that cut.
    regained: usize,
}

impl Window {
    pub fn new(per_host: Option<usize>) -> Self {
        let (size, most) = per_host.map_or((START, MOST), |n| (n.max(1), n.max(1)));
        Self { size, most, latest: Default::default(), successes: 0, step: 1, left: 1, caution: 0, regained: 0 }
    }

    pub fn size(&self) -> usize {
        self.size
    }

    /// The window was cut, and has not yet grown back to the full.
    pub fn is_tight(&self) -> bool {
        self.caution > 0
    }

    pub fn has_served(&self) -> bool {
        self.successes > 0
    }

    /// Spreads a tight window over a round trip. Sent in a bunch, it would make a rate limit with a small burst look
    /// like a limit on connections.
    pub fn gap(&self) -> Seconds {
        if !self.is_tight() {
            return 0.0;
        }
        let quickest = self.latest().map(|(_, took)| took).reduce(f32::min).unwrap_or(0.0);
        // A new step is eased into: a limit on connections refuses it at once, and a rate limit does not.
        let unused = if self.regained > 0 { 0.8 * f64::from(self.left) / f64::from(self.step) } else { 0.0 };
        0.9 * Seconds::from(quickest) / (self.size as f64 - unused)
    }

    fn latest(&self) -> impl ExactSizeIterator<Item = (u16, f32)> {
        self.latest.iter().copied().take(self.successes)
    }

    pub fn served(&mut self, among: usize, took: Seconds) {
        self.latest[self.successes % self.latest.len()] = (among.try_into().unwrap_or(u16::MAX), took as f32);
        self.successes = self.successes.wrapping_add(1);
        self.left -= 1;
        if self.left == 0 && self.size == self.most {
            self.release();
        } else if self.left == 0 {
            self.size += 1;
            self.regained += 1;
            self.step = (self.step / 2).clamp(1, 16);
            self.left = self.step;
        }
    }

    /// Whether a request turned away as one of `among` met a crowd that the host has seldom served.
    pub fn is_crowd(&self, among: usize) -> bool {
        let served = self.latest().filter(|&(served, _)| usize::from(served) >= among).count();
        // Cuts far below what has been served at once come from a host that is shut, not from one that is full.
        let far_above = self.latest().filter(|&(served, _)| usize::from(served) > 2 * self.size).count();
        let is_disproved = self.is_tight() && (self.regained > 2 || 2 * far_above >= self.latest.len());
        among > 1 && served * 4 <= self.latest().len() && !is_disproved
    }

    /// Shrinks to below the `among` requests of which the host refused one; `is_costly` if it named a wait.
    pub fn cut(&mut self, among: usize, is_costly: bool) {
        if is_costly {
            self.caution = PROBE_RARELY;
        } else if !self.is_tight() || self.step < self.caution {
            self.caution = (self.caution * 2).clamp(PROBE_AFTER.0, PROBE_AFTER.1);
        }
        self.size = (self.size.min(among) - 1).max(1);
        (self.step, self.left, self.regained) = (self.caution, self.caution, 0);
    }

    /// The number of connections was not the trouble.
    pub fn release(&mut self) {
        (self.step, self.left, self.caution) = (1, 1, 0);
    }
}
