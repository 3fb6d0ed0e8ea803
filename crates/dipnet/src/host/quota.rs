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
}

impl Quota {
    /// When the next request may leave. With nothing `running`, no reply will bring news.
    pub fn due(&self, running: usize) -> Seconds {
        match self.period {
            Some(Announced { remaining: 0, reset }) if reset.is_finite() || running > 0 => reset,
            _ => 0.0,
        }
    }

    pub fn sent(&mut self, now: Seconds) {
        let Some(period) = &mut self.period else { return };
        if now >= period.reset {
            *period = Announced { remaining: self.full, reset: Seconds::INFINITY };
            self.began = now;
        }
        match period.remaining.checked_sub(1) {
            Some(remaining) => period.remaining = remaining,
            None => self.period = None,
        }
    }

    /// Takes in the reply to a request sent at `sent`, while `running` others may not have been counted yet.
    pub fn heard(&mut self, announced: Announced, sent: Seconds, running: usize) {
        self.full = self.full.max(announced.remaining.saturating_add(1));
        if sent < self.began {
            return;
        }
        let surely = announced.remaining.saturating_sub(running as u64);
        self.period = Some(match self.period {
            // Resets are rounded up to whole seconds, so the earliest is the truest.
            Some(known) if announced.reset < known.reset + 1.0 => Announced {
                remaining: known.remaining.clamp(surely, announced.remaining),
                reset: known.reset.min(announced.reset),
            },
            _ => Announced { remaining: surely, ..announced },
        });
    }
}
