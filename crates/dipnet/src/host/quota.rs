//! Staying within what rate-limit headers announce.

use super::Seconds;

/// A reply's word on how many requests remain, and until when.
#[derive(Clone, Copy, Debug)]
pub(super) struct Announced {
    pub remaining: u64,
    pub reset: Seconds,
}

/// The requests that may still be sent before the host's count starts again.
#[derive(Debug, Default)]
pub(super) struct Quota {
    period: Option<Announced>,
    /// The most that a period has been seen to allow.
    full: u64,
    /// When the period began by our reckoning. Replies to earlier requests speak of the one before.
    began: Seconds,
    /// The least that has been said to remain in it, and when that was heard.
    least: Option<(u64, Seconds)>,
}

impl Quota {
    /// When the next request may leave. With nothing `running`, no reply will bring news.
    pub fn due(&self, running: usize) -> Seconds {
        match self.period {
            Some(Announced { remaining: 0, reset }) if reset.is_finite() || running > 0 => reset,
            _ => 0.0,
        }
    }

    pub fn is_known(&self) -> bool {
        self.period.is_some()
    }

    pub fn sent(&mut self, now: Seconds) {
        let Some(period) = &mut self.period else { return };
        if now >= period.reset {
            *period = Announced { remaining: self.full, reset: Seconds::INFINITY };
            (self.began, self.least) = (now, None);
        }
        match period.remaining.checked_sub(1) {
            Some(remaining) => period.remaining = remaining,
            None => (self.period, self.least) = (None, None),
        }
    }

    /// Takes in the reply to a request sent at `sent`, while `running` others may not have been counted yet.
    pub fn heard(&mut self, now: Seconds, announced: Announced, sent: Seconds, running: usize) {
        self.full = self.full.max(announced.remaining.saturating_add(1));
        if sent < self.began {
            return;
        }
        // Replies overtake each other, so only a request sent after the least was heard can show a refill.
        let refilled = self.least.is_some_and(|(least, heard)| sent > heard && announced.remaining >= least);
        if refilled {
            self.began = sent;
        }
        if refilled || self.least.is_none_or(|(least, _)| announced.remaining < least) {
            self.least = Some((announced.remaining, now));
        }
        self.period = Some(match self.period {
            // Resets are rounded up to whole seconds, so the earliest is the truest.
            Some(known) if !refilled => Announced {
                remaining: known.remaining.min(announced.remaining),
                reset: known.reset.min(announced.reset),
            },
            _ => Announced { remaining: announced.remaining.saturating_sub(running as u64), ..announced },
        });
    }
}
