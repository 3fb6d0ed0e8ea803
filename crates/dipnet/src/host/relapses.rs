//! Telling a host that refuses certain URLs from one that limits its rate: what a limit refuses passes later.

/// After this many relapses in a row, the URLs are at fault and not the pace.
const PROOF: u32 = 5;

/// Further refusals of requests, with others served in between, since a refused request was last served.
#[derive(Debug, Default)]
pub(super) struct Relapses {
    count: u32,
    /// How often the URLs were blamed in error. Each time doubles the proof that it takes.
    errors: u32,
}

impl Relapses {
    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    pub fn blame_urls(&self) -> bool {
        self.count >= PROOF << self.errors.min(16)
    }

    /// Counts one, or two if it came `alone` among successes. True if that completes the proof.
    pub fn add(&mut self, alone: bool) -> bool {
        let was_proven = self.blame_urls();
        self.count = self.count.saturating_add(1 + u32::from(alone));
        self.blame_urls() && !was_proven
    }

    /// A request that had been refused was served.
    pub fn disprove(&mut self) {
        self.errors += u32::from(self.blame_urls());
        self.count = 0;
    }
}
