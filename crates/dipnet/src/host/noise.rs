//! Telling the refusals of a limit from those that come at any pace: a flaky server's, or those of bad URLs.

/// The share of refusals that is always let pass, so that a stray bad URL slows nothing.
const STRAY: f64 = 0.02;
/// What each success earns, and the most: so that a few strays close together slow nothing either.
const TRUST: (f64, f64) = (0.05, 3.0);
/// A real limit is found in fewer cuts than this, each well below the last.
const FUTILE_CUTS: u32 = 6;
const WELL_BELOW: f64 = 0.88;
/// A cut by this factor counts as two, as does one that came with a named wait.
const FAR_BELOW: f64 = 2.5;
/// The share comes from a small sample, and too low a guess sets off another fall.
const HEADROOM: f64 = 1.25;
/// The successes without such a cut after which the pace has settled.
const SETTLED: u32 = 400;

/// The pace's fall from one low to the next.
#[derive(Debug, Default)]
struct Fall {
    lowest: f64,
    latest: f64,
    cuts: u32,
    served_since_cut: u32,
    served: u32,
    refused: u32,
}

/// The share of requests that a host refuses however slowly they come.
#[derive(Debug, Default)]
pub(super) struct Noise {
    share: f64,
    /// Refusals beyond that share.
    excess: f64,
    /// Further refusals that are let pass while nothing suggests a limit.
    trust: f64,
    served_in_a_row: u32,
    fall: Option<Fall>,
}

impl Noise {
    pub fn share(&self) -> f64 {
        self.share
    }

    pub fn served(&mut self) {
        self.excess = (self.excess - STRAY - 1.6 * self.share / (1.0 - self.share)).max(0.0);
        self.trust = (self.trust + TRUST.0).min(TRUST.1);
        self.served_in_a_row = self.served_in_a_row.saturating_add(1);
        if f64::from(self.served_in_a_row) * self.share > 16.0 {
            self.doubt();
        }
        if let Some(fall) = &mut self.fall {
            fall.served += 1;
            fall.served_since_cut += 1;
        }
        self.fall.take_if(|fall| fall.served_since_cut > SETTLED);
    }

    fn doubt(&mut self) {
        self.share = if self.share > STRAY { self.share / 2.0 } else { 0.0 };
    }

    /// Counts a refusal, and says whether chance explains it.
    pub fn explains_refusal(&mut self, is_wary: bool) -> bool {
        self.served_in_a_row = 0;
        if let Some(fall) = &mut self.fall {
            fall.refused = fall.refused.saturating_add(1);
        }
        let trust = if is_wary { 0.0 } else { self.trust };
        let bearable = if self.share > 0.0 { 6.0 + 30.0 * self.share } else { 1.0 + trust };
        self.excess = (self.excess + 1.0).min(bearable + 1.0);
        self.excess <= bearable
    }

    /// Counts a cut to `rate`, and says whether the cuts have now shown themselves to be of no use.
    pub fn is_futile(&mut self, rate: f64, is_costly: bool) -> bool {
        if self.share > 0.0 {
            self.excess /= 2.0;
        }
        let fall = self.fall.get_or_insert(Fall { lowest: rate, ..Fall::default() });
        let has_held = rate > 0.97 * std::mem::replace(&mut fall.latest, rate) && fall.served > 0;
        if rate < WELL_BELOW * fall.lowest {
            fall.cuts += if is_costly || rate < fall.lowest / FAR_BELOW { 2 } else { 1 };
            (fall.lowest, fall.served_since_cut) = (rate, 0);
        } else if has_held {
            self.doubt();
        }
        let Some(fall) = self.fall.take_if(|fall| fall.cuts >= FUTILE_CUTS) else { return false };
        let share = f64::from(fall.refused) / (f64::from(fall.refused) + f64::from(fall.served));
        (self.share, self.excess) = ((HEADROOM * share).max(self.share).clamp(STRAY, 0.6), 0.0);
        true
    }
}
