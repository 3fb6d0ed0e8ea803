//! Even gaps between requests.

use super::Seconds;

/// Timers tick once a millisecond and fire late. This much lateness is made up, so that high rates are still met.
const CATCH_UP: Seconds = 0.004;
/// A request this far behind its turn was not waiting for it, and earns nothing.
const IDLE: Seconds = 0.05;

/// The turns of one rate.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Spacing {
    next: Seconds,
}

impl Spacing {
    /// When the next request may leave.
    pub fn due(&self) -> Seconds {
        self.next
    }

    /// Uses the turn that is due.
    pub fn take(&mut self, now: Seconds, interval: Seconds) {
        let late = now - self.next;
        let credit = if self.next > 0.0 && late < IDLE { late.min(CATCH_UP) } else { 0.0 };
        self.next = now - credit + interval;
    }

    /// Moves the next turn.
    pub fn set(&mut self, next: Seconds) {
        self.next = next;
    }
}
