//! How many requests a host is sent at once.

const START: usize = 8;
const MOST: usize = 32;
/// The successes between tries at one more connection, at first and at most. Each try may cost a refusal.
const PROBE_AFTER: (u32, u32) = (32, 128);

/// Grows by one a success until the host is found to limit connections, and from then on with care.
#[derive(Debug)]
pub(super) struct Window {
    size: usize,
    most: usize,
    /// How many were in flight as each of the latest successes was sent.
    served_among: [u16; 16],
    successes: usize,
    /// The successes that earn the next step up, and those still to come.
    step: u32,
    left: u32,
    /// `step` after a cut.
    caution: u32,
}

impl Window {
    pub fn new(per_host: Option<usize>) -> Self {
        let (size, most) = per_host.map_or((START, MOST), |n| (n.max(1), n.max(1)));
        Self { size, most, served_among: [0; 16], successes: 0, step: 1, left: 1, caution: PROBE_AFTER.0 }
    }

    pub fn size(&self) -> usize {
        self.size
    }

    /// The window was cut, and has not yet grown freely again.
    pub fn is_tight(&self) -> bool {
        self.step > 1
    }

    pub fn served(&mut self, among: usize) {
        self.served_among[self.successes % self.served_among.len()] = among.try_into().unwrap_or(u16::MAX);
        self.successes = self.successes.wrapping_add(1);
        self.left -= 1;
        if self.left == 0 {
            self.size = (self.size + 1).min(self.most);
            self.step = (self.step / 2).clamp(1, self.size.max(4) as u32);
            self.left = self.step;
        }
    }

    /// Whether a request turned away as one of `among` met a crowd that the host has seldom served.
    pub fn is_crowd(&self, among: usize) -> bool {
        let served = self.served_among.iter().filter(|&&served| usize::from(served) >= among).count();
        among > 1 && served * 4 <= self.successes.min(self.served_among.len())
    }

    /// Shrinks to the `running` requests that the host has kept.
    pub fn cut(&mut self, running: usize) {
        if self.is_tight() && self.step < self.caution {
            self.caution = (self.caution * 2).min(PROBE_AFTER.1);
        }
        self.size = (self.size - 1).min(running.max(self.size / 2)).max(1);
        (self.step, self.left) = (self.caution, self.caution);
    }

    /// The number of connections was not the trouble.
    pub fn release(&mut self) {
        (self.step, self.left, self.caution) = (1, 1, PROBE_AFTER.0);
    }
}
