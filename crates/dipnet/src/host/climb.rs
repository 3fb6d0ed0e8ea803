//! The rate at which to go on after being refused, and how fast to raise it.

use super::Seconds;

/// The share of the measured rate at which a climb starts.
const MARGIN: f64 = 0.95;
/// The successes in which a climb regains the measured rate: after the smallest sample, and after a large one.
const SHORT: f64 = 24.0;
const LONG: f64 = 120.0;
/// A climb lasts this many times the wait that the host named, so that the next such wait costs little.
const WAITS_PER_CLIMB: f64 = 15.0;
/// This many requests between named waits are the host's allowance, not merely a burst.
const ALLOWANCE: f64 = 48.0;
/// A first closure this long may be a passing outage. Taking it for a limit would cost far more than a second one.
const ONE_OFF: Seconds = 1.9;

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

/// From a refusal to the next request that is admitted.
#[derive(Clone, Copy, Debug)]
pub(super) struct Episode {
    pub began: Seconds,
    /// The rate that was refused.
    pub rate: f64,
    /// The gap between requests meanwhile, and how often it has been widened.
    pub gap: Seconds,
    pub cuts: u32,
    /// The longest wait that the host named, or 0.
    pub wait: Seconds,
    /// When the first request after the latest cut left.
    pub probed: Seconds,
}

impl Episode {
    /// The host was shut for a time, which chance would not explain.
    pub fn is_closure(&self) -> bool {
        self.wait > 0.0 || self.cuts > 5
    }
}

/// A rate that rises with each success.
#[derive(Clone, Copy, Debug)]
pub(super) struct Climb {
    measured: f64,
    sample: Sample,
    /// The best rate lately admitted across a named wait.
    proven: f64,
    /// The successes that it takes to regain the measured rate, and those so far.
    length: f64,
    done: f64,
    /// The host has shut for long enough to show that it counts in windows.
    pub counts_windows: bool,
}

impl Climb {
    /// The climb that follows `last`, whose `sample` ended in `episode`.
    pub fn after(last: Option<Self>, episode: &Episode, sample: Sample) -> Self {
        let closed = episode.probed - episode.began;
        let counts_windows = episode.cuts > 3 && closed > 0.2 || last.is_some_and(|last| last.counts_windows);
        let mut climb = Self { measured: sample.rate(), sample, proven: 0.0, length: 0.0, done: 0.0, counts_windows };
        if episode.wait > 0.0 {
            climb.allow_for_wait(last, episode);
        } else if let Some(last) = last.filter(|_| sample.size < LONG / 4.0) {
            climb.allow_for_small_sample(&last, episode);
        } else if episode.cuts > 3 {
            // Going too fast shows only as a window ends, so a climb must span a few.
            let window = sample.size.min(10.0 * sample.rate() * closed);
            climb.length = window * if last.is_some() { 3.0 } else { 1.5 };
            if last.is_some() && sample.size >= LONG {
                climb.measured = climb.measured.max(0.4 * episode.rate);
            }
        } else if sample.size >= 1.5 * LONG {
            // A long climb's average lies well below the limit that it found.
            climb.measured = climb.measured.max(0.85 * episode.rate);
        }
        if last.is_none() && closed > ONE_OFF && sample.size >= 4.0 {
            (climb.measured, climb.length) = (episode.rate, 0.0);
        }
        climb.length = climb.length.max((8.0 * climb.sample.size).clamp(SHORT, LONG));
        climb
    }

    /// A count may be out by a request or two. If that explains the sample, it is pooled with the one before.
    fn allow_for_small_sample(&mut self, last: &Self, episode: &Episode) {
        let Sample { size, span } = self.sample;
        if (size - last.sample.rate() * span).abs() <= 2.5 {
            let rate = (last.sample.size + size) / (last.sample.span + span);
            let size = (last.sample.size + size).min(LONG);
            self.sample = Sample { size, span: size / rate };
            self.measured = rate.min(0.97 * last.measured.max(episode.rate));
        } else {
            // At a low rate, a cut that chance has made too deep takes long to undo.
            let least = if span > 0.2 && !episode.is_closure() { episode.rate / 3.0 } else { 0.0 };
            self.measured = ((size + 0.5) / span).min(episode.rate).max(least);
        }
    }

    /// A named wait may be far longer than the limit calls for, so the truth lies between the average, which
    /// includes it, and the rate that was refused.
    fn allow_for_wait(&mut self, last: Option<Self>, episode: &Episode) {
        let Sample { size, span } = self.sample;
        // Waits are rounded up to whole seconds, and windows are whole seconds long.
        let average = size / span.floor().max(episode.wait.min(span));
        let earlier = last.map_or(0.0, |last| last.proven);
        let is_disproved = episode.rate <= earlier && size < 3.0 * episode.rate;
        self.proven = if is_disproved {
            (size / episode.wait).clamp(0.5 * episode.rate, 0.97 * episode.rate)
        } else {
            average.max(0.97 * earlier)
        }
        .min(episode.rate);
        let is_allowance = last.map_or(size >= ALLOWANCE, |last| (size - last.sample.size).abs() <= 0.1 * size);
        let is_found = is_allowance || average < earlier || episode.rate < 1.3 * self.proven;
        self.measured = if is_found { self.proven } else { (self.proven * episode.rate).sqrt() };
        let is_sure = last.is_some() && (is_found || size >= ALLOWANCE);
        self.length = if is_sure { WAITS_PER_CLIMB * episode.wait * self.measured } else { 3.0 * size };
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
