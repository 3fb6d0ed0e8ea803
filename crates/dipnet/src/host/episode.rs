//! From a refusal to the next request that is admitted.

use super::Seconds;
use super::pace::Sent;

pub(super) const LONGEST_GAP: Seconds = 5.0;
/// The least and the most time between probes of a host that is shut. Powers of two.
const TICKS: (Seconds, Seconds) = (0.25, 4.0);
/// A probe is this late for its tick, so as not to overtake the opening that it aims at.
const GRACE: Seconds = 0.003;

/// A run of refusals, during which the host is probed ever more slowly.
#[derive(Clone, Copy, Debug)]
pub(super) struct Episode {
    /// The rate that was refused.
    pub rate: f64,
    /// The gap between probes, and how often it has been widened.
    pub gap: Seconds,
    pub cuts: u32,
    /// The longest wait that the host named, or 0.
    pub wait: Seconds,
    /// When the first request after the latest cut left.
    pub probed: Seconds,
    /// The first request refused, the number of the last, and how many were.
    first: Sent,
    last: u64,
    refusals: u64,
    /// If the refusal was foreseen: the earliest that the host may open.
    expected: Option<Seconds>,
}

impl Episode {
    pub fn new(first: Sent, rate: f64, expected: Option<Seconds>) -> Self {
        let (gap, probed, last) = (rate.recip(), first.at, first.number);
        Self { rate, gap, cuts: 0, wait: 0.0, probed, first, last, refusals: 1, expected }
    }

    pub fn length(&self) -> Seconds {
        self.probed - self.first.at
    }

    /// Counts a further refusal.
    pub fn count(&mut self, sent: Sent) {
        (self.refusals, self.last) = (self.refusals + 1, self.last.max(sent.number));
    }

    /// The host was shut for a time, rather than short of a token or refusing by chance. The more that it `admitted`
    /// before, the less can chance explain.
    pub fn is_closure(&self, admitted: f64) -> bool {
        let is_total = self.refusals >= 10 && 5 * self.refusals > 4 * (self.last - self.first.number);
        let is_long = self.cuts > if admitted >= 30.0 { 3 } else { 6 };
        self.wait > 0.0 || self.expected.is_some() || self.length() > 0.03 && (is_total || is_long)
    }

    /// Widens the gap after a refusal that took `lag` to come, and gives the time of the next probe.
    pub fn cut(&mut self, now: Seconds, lag: Seconds, wait: Seconds, opened: Seconds) -> Seconds {
        (self.wait, self.cuts) = (self.wait.max(wait), self.cuts + 1);
        // After a pause the probe must not lead a crowd, and after a refused probe each waits for its answer.
        let least = (0.03 * wait).max(if self.cuts > 1 { 1.1 * lag } else { 0.0 });
        self.gap = (self.gap * if self.cuts > 2 { 3.0 } else { 2.0 }).max(least).min(LONGEST_GAP);
        if wait > 0.0 || self.expected.is_none() && (self.cuts <= 2 || self.gap < TICKS.0) {
            return now + self.gap;
        }
        // Windows have round lengths, so probes come at round times after the host last `opened`.
        let since = now.max(self.expected.unwrap_or(0.0)) - opened;
        self.gap =
            (since.min(8.0 * (opened + since - self.first.at)) / 4.0).clamp(TICKS.0, TICKS.1).log2().floor().exp2();
        opened + ((since / self.gap).floor() + 1.0) * self.gap + GRACE
    }
}
