//! A pass's counts. The same type holds totals and the changes that a batch makes to them.

use serde::{Deserialize, Serialize};

use crate::Counts;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct StepTally {
    pub ok: i64,
    pub failed: i64,
    pub skipped: i64,
    /// Includes an estimate for input that has not been read yet.
    pub pending: i64,
    pub reused: i64,
    pub saved: i64,
    pub rows: i64,
    /// A bit for each of the step's first 64 fields that has had a value.
    pub filled: u64,
}

impl StepTally {
    pub fn add(&mut self, change: &StepTally) {
        self.ok += change.ok;
        self.failed += change.failed;
        self.skipped += change.skipped;
        self.pending = self.pending.saturating_add(change.pending);
        self.reused += change.reused;
        self.saved += change.saved;
        self.rows += change.rows;
        self.filled |= change.filled;
    }

    pub fn counts(&self) -> Counts {
        let [ok, failed, skipped, pending] =
            [self.ok, self.failed, self.skipped, self.pending].map(|n| n.max(0) as u64);
        Counts { ok, failed, skipped, pending }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Tally(Vec<StepTally>);

impl Tally {
    pub fn step(&self, step: usize) -> StepTally {
        self.0.get(step).copied().unwrap_or_default()
    }

    pub fn step_mut(&mut self, step: usize) -> &mut StepTally {
        if self.0.len() <= step {
            self.0.resize(step + 1, StepTally::default());
        }
        &mut self.0[step]
    }

    pub fn add(&mut self, change: &Tally) {
        for (step, change) in change.0.iter().enumerate() {
            self.step_mut(step).add(change);
        }
    }

    /// What must be added to `earlier` to give this.
    #[cfg(feature = "redis")]
    pub fn since(&self, earlier: &Tally) -> Tally {
        let mut change = self.clone();
        for (step, &StepTally { ok, failed, skipped, pending, reused, saved, rows, .. }) in earlier.0.iter().enumerate()
        {
            let [ok, failed, skipped, pending, reused, saved, rows] =
                [ok, failed, skipped, pending, reused, saved, rows].map(i64::saturating_neg);
            change.step_mut(step).add(&StepTally { ok, failed, skipped, pending, reused, saved, rows, filled: 0 });
        }
        change
    }

    pub fn total(&self) -> StepTally {
        let mut total = StepTally::default();
        self.0.iter().for_each(|step| total.add(step));
        total
    }
}
