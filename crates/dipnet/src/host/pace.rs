//! Finding the rate that a host admits, from nothing but its refusals.

use super::Seconds;
use super::spacing::Spacing;
use super::window::Window;

/// What was so when a request left.
#[derive(Clone, Copy, Debug)]
pub(super) struct Sent {
    pub at: Seconds,
    /// Counts the host's requests from 1.
    pub number: u64,
    /// The requests in flight, this one included.
    pub among: usize,
}

#[derive(Debug)]
pub(super) struct Pace {
    pub window: Window,
    spacing: Spacing,
    sent: u64,
    gap: Seconds,
    cut: u64,
    paused: Seconds,
    debt: f64,
}

impl Pace {
    pub fn new(per_host: Option<usize>) -> Self {
        Self {
            window: Window::new(per_host),
            spacing: Spacing::default(),
            sent: 0,
            gap: 0.0,
            cut: 0,
            paused: 0.0,
            debt: 0.0,
        }
    }

    pub fn due(&self) -> Seconds {
        self.spacing.due().max(self.paused)
    }

    pub fn is_limited(&self) -> bool {
        self.gap > 0.0 || self.window.is_tight()
    }

    pub fn send(&mut self, now: Seconds, among: usize) -> Sent {
        self.sent += 1;
        self.spacing.take(now, self.gap);
        Sent { at: now, number: self.sent, among }
    }

    pub fn served(&mut self, sent: Sent) {
        self.window.served(sent.among);
        self.debt = (self.debt - 0.02).max(0.0);
        self.gap = if self.gap < 1e-4 { 0.0 } else { self.gap * 0.99 };
    }

    pub fn refused(&mut self, now: Seconds, sent: Sent, running: usize, wait: Option<Seconds>) {
        self.paused = self.paused.max(now + wait.unwrap_or(0.0));
        self.debt += 1.0;
        if self.debt > 1.0 && sent.number > self.cut {
            self.broken(sent, running);
            self.window.release();
            self.gap = (self.gap * 1.5).clamp(0.004, 5.0);
            self.spacing.set(now + self.gap);
            self.cut = self.sent;
        }
    }

    pub fn broken(&mut self, sent: Sent, running: usize) {
        if self.window.is_crowd(sent.among.max(running + 1)) {
            self.window.cut(running);
        }
    }
}
