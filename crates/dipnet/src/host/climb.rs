//! The rate at which to go on after being refused, and how fast to raise it.

use super::Seconds;
use super::episode::Episode;

/// The share of the measured rate at which a climb starts.
const MARGIN: f64 = 0.95;
/// The successes in which a climb regains the measured rate: after the smallest sample, and after a large one.
const SHORT: f64 = 24.0;
const LONG: f64 = 120.0;
/// A climb lasts this many times the wait that the host named, so that the next such wait costs little.
const WAITS_PER_CLIMB: f64 = 15.0;
/// This many requests between named waits are the host's allowance, not merely a burst.
const ALLOWANCE: f64 = 48.0;
/// For about this share of its first burst a bucket was refilling, so it holds less than it gave.
const REFILLING: f64 = 0.7;

/// The requests admitted in a span of time.
#[derive(Clone, Copy, Debug)]
pub(super) struct Sample {
    pub size: f64,
    pub span: Seconds,
}

impl Sample {
    pub fn rate(&self) -> f64 {
        self.size / self.span
    }
}

/// A rate that rises with each success.
#[derive(Clone, Copy, Debug)]
pub(super) struct Climb {
    measured: f64,
    sample: Sample,
    /// The successes that it takes to regain the measured rate, and those so far.
    length: f64,
    done: f64,
    /// The best rate lately admitted across a named wait.
    proven: f64,
    /// What the host admitted before it first named a wait, and in what time.
    burst: Option<Sample>,
}

impl Climb {
    fn new(measured: f64, sample: Sample, length: f64) -> Self {
        let length = length.max((8.0 * sample.size).clamp(SHORT, LONG));
        Self { measured, sample, length, done: 0.0, proven: 0.0, burst: None }
    }

    /// The climb that follows `last`, whose `sample` ended in a short `episode`.
    pub fn after(last: Option<Self>, episode: &Episode, sample: Sample) -> Self {
        let Some(last) = last else { return Self::guess(sample.rate(), sample) };
        if sample.size < LONG / 4.0 {
            return last.after_small_sample(episode, sample);
        }
        // A climb's average lies below the limit that it found. If this guess is too high, the next sample is exact.
        let least = if sample.size >= 0.4 * LONG && episode.cuts <= 2 { 0.9 * episode.rate } else { 0.0 };
        Self::guess(sample.rate().max(least), sample)
    }

    /// A climb from `rate`, which is only a guess.
    pub fn guess(rate: f64, sample: Sample) -> Self {
        Self::new(rate, sample, 0.0)
    }

    /// A climb from the rate of a `window`. Going too fast shows only as one ends, so it spans many.
    pub fn across(window: Sample) -> Self {
        Self::new(window.rate(), window, (3.0 * window.size).max(20.0 * window.size.min(40.0)))
    }

    /// A count may be out by a request or two. If that explains the sample, it is pooled with the one before.
    fn after_small_sample(&self, episode: &Episode, sample: Sample) -> Self {
        let Sample { size, span } = sample;
        if (size - self.sample.rate() * span).abs() <= 2.5 {
            let rate = (self.sample.size + size) / (self.sample.span + span);
            let size = (self.sample.size + size).min(LONG);
            Self::guess(rate.min(0.97 * self.measured.max(episode.rate)), Sample { size, span: size / rate })
        } else {
            // At a low rate, a cut that chance has made too deep takes long to undo.
            let least = if span > 0.2 && episode.cuts <= 2 { episode.rate / 3.0 } else { 0.0 };
            Self::guess(((size + 0.5) / span).min(episode.rate).max(least), sample)
        }
    }

    /// A named wait may be far longer than the limit calls for, so the truth lies between the average, which
    /// includes it, and the rate that was refused.
    pub fn after_wait(last: Option<Self>, episode: &Episode, sample: Sample) -> Self {
        // Waits are rounded up to whole seconds, and windows are whole seconds long.
        let Sample { size, span } = sample;
        let average = size / span.floor().max(episode.wait.min(span));
        let sustained = last.and_then(|last| Some(last.sustained(size, last.burst?))).unwrap_or(0.0);
        let (least, earlier) = (average.max(sustained), last.map_or(0.0, |last| last.proven));
        let is_disproved = episode.rate <= earlier && size < 3.0 * episode.rate;
        let proven = if is_disproved {
            least.max(size / episode.wait).clamp(0.5 * episode.rate, 0.97 * episode.rate)
        } else {
            least.max(0.97 * earlier).min(episode.rate)
        };
        let is_allowance = last.map_or(size >= ALLOWANCE, |last| (size - last.sample.size).abs() <= 0.1 * size);
        let is_found = is_allowance || least < earlier || episode.rate < 1.3 * proven || sustained > average;
        let guess = if is_found { proven } else { (proven * episode.rate).sqrt() };
        // What has been sustained needs no margin.
        let measured = if sustained >= proven { 1.04 * proven } else { guess };
        let length = if last.is_some() && (is_found || size >= ALLOWANCE) {
            WAITS_PER_CLIMB * episode.wait * measured
        } else {
            (3.0 * size).min(episode.wait * measured)
        };
        let burst = last.and_then(|last| last.burst).or(Some(Sample { size, span: span - episode.length() }));
        Self { measured, sample, length: length.max(SHORT), done: 0.0, proven, burst }
    }

    /// The rate at which a bucket that gave `burst` must fill, to have admitted `size` requests of this climb.
    fn sustained(&self, size: f64, burst: Sample) -> f64 {
        // Requests leave up to a window of connections ahead of the successes that drive the climb.
        let sent = size.min(self.done + 32.0);
        let (stride, mut span) = (size / 64.0, 0.0);
        let stretches = (1..=64).map(|strides| {
            let count = stride * f64::from(strides);
            span += stride / Self { done: (sent - count).max(0.0), ..*self }.rate();
            let beyond_burst = (span - REFILLING * burst.span).max(span / 2.0);
            ((count - burst.size) / beyond_burst).min((count - burst.size / 4.0) / span)
        });
        stretches.fold(0.0, f64::max)
    }

    /// Level near the measured rate, and ever steeper beyond it, where the limit must have risen.
    pub fn rate(&self) -> f64 {
        let progress = self.done / self.length;
        self.measured * (MARGIN + (1.0 - MARGIN) * progress + 0.1 * (progress - 1.0).max(0.0).powi(3))
    }

    pub fn step(&mut self) {
        self.done += 1.0;
    }
}
