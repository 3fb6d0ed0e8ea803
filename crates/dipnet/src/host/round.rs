//! A host that counts in windows of time. A *round* runs from one opening of the host to the next.
//!
//! Most rounds are spread evenly, just under the limit. That leaves the end of a job up to a window late, which is
//! dear if windows are large; so a large one is used up at once, at the price of a refusal or two.

use super::Seconds;
use super::climb::{Climb, Sample};
use super::episode::Episode;

/// A host that admits fewer than this in a round is simply slow.
pub(super) const FEW: f64 = 4.0;
/// A round of this many can bear the price. If a refusal brings a pause that may outlast the window, it takes more.
const LARGE: f64 = 90.0;
const LARGE_WITH_PAUSE: f64 = 200.0;
/// A closure shorter than about this, or than a good part of its round, shows that there is little to gain.
const SHORT_CLOSURE: Seconds = 1.2;

/// What the latest round showed.
#[derive(Clone, Copy, Debug)]
pub(super) struct Round {
    window: Sample,
    /// The next is to be used up at once.
    is_rushed: bool,
    /// It was as long as the one before.
    is_steady: bool,
}

impl Round {
    /// The round that follows `last` and admitted `whole` until `episode` ended, and the pace for the next.
    pub fn after(last: Option<Self>, episode: &Episode, whole: Sample, lag: Seconds) -> Option<(Self, Climb)> {
        let known = last.map(|last| last.window);
        let large = if episode.wait == 0.0 || episode.wait > 1.5 { LARGE } else { LARGE_WITH_PAUSE };
        let is_rushed =
            whole.size >= large && episode.length() > SHORT_CLOSURE.clamp(whole.span / 4.0, whole.span / 2.0);
        let is_steady = known.is_some_and(|known| (whole.span / known.span - 1.0).abs() < 0.02);
        let mut round = Self { window: whole, is_rushed, is_steady };
        if is_rushed {
            let open = (whole.span - episode.length()).max(0.002);
            return Some((round, Climb::guess(episode.rate.max(whole.size / open), whole)));
        }
        if episode.wait > 0.0 || whole.size < known.map_or(FEW, |known| FEW.max(known.size / 10.0)) {
            return None;
        }
        // The first may have been an outage, or the end of a window that was partly over.
        let Some(known) = known else { return Some((round, Climb::guess(whole.rate(), whole))) };
        if whole.span > 1.5 * known.span {
            // Of several windows, only the last was full.
            let rate = whole.rate().max(episode.rate * (1.0 - (episode.length() - lag) / known.span));
            round.window = Sample { size: rate * known.span, ..known };
        }
        Some((round, Climb::across(round.window)))
    }

    /// Whether a refusal after `sample` is the end of a window, however soon the next one opens.
    pub fn is_ended_by(&self, sample: Sample) -> bool {
        !self.is_rushed && sample.size >= 0.7 * self.window.size
    }

    /// If `sent` requests have about used up a rushed round: how soon after its start the next may open.
    pub fn spent(&self, sent: f64) -> Option<Seconds> {
        let is_spent = self.is_rushed && (-1.0..=2.0).contains(&(sent - self.window.size));
        is_spent.then_some(self.window.span * if self.is_steady { 0.97 } else { 0.8 })
    }

    /// The pace to take instead of `climb`, if that is far below the limit: a sliding window that was filled unevenly
    /// opens unevenly. The limit may have fallen though, so each use halves it.
    pub fn floor(&mut self, climb: &Climb) -> Option<Climb> {
        let window = self.window;
        (window.size > 24.0 && climb.rate() < 0.7 * window.rate()).then(|| {
            self.window.size /= 2.0;
            Climb::guess(0.8 * window.rate(), window)
        })
    }
}
