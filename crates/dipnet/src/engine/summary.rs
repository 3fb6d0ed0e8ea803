//! Summing up a pass for its user.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;

use super::entry::Failure;
use super::pass::Pass;
use crate::frontier::Glimpse;
use crate::stored::decode;
use crate::{Cause, Error, FaultKind, Outcome, Status, Summary, Written};

const MOST_LISTED: usize = 10_000;
const EXAMPLES: usize = 5;

/// Any number of failures, in bounded memory.
#[derive(Default)]
pub(super) struct Failures {
    listed: Vec<Outcome>,
    causes: BTreeMap<(FaultKind, Option<u16>), Cause>,
}

impl Failures {
    pub fn add(&mut self, outcome: Outcome) {
        let kind = outcome.error.unwrap_or(FaultKind::Extract);
        let status = outcome.status.filter(|_| kind == FaultKind::Status);
        let cause = self.causes.entry((kind, status)).or_insert(Cause { kind, status, count: 0, examples: Vec::new() });
        cause.count += 1;
        if cause.examples.len() < EXAMPLES {
            cause.examples.push(outcome.clone());
        }
        if self.listed.len() < MOST_LISTED {
            self.listed.push(outcome);
        }
    }
}

/// `written` is `None` for a run that was stopped.
pub(super) fn summarise(pass: &Pass, written: Option<Vec<Written>>, resumed: bool) -> Result<Summary, Error> {
    let mut failures = std::mem::take(&mut *pass.failures.lock());
    let listed =
        pass.frontier.failures(&mut |_, bytes| decode::<Failure>(bytes).map(|failure| failures.add(failure.outcome)));
    // A stop is no error, even while the queue is out of reach.
    listed.or_else(|error| if written.is_none() && pass.is_shared() { Ok(()) } else { Err(error) })?;
    let mut causes: Vec<Cause> = failures.causes.into_values().collect();
    causes.sort_by_key(|cause| std::cmp::Reverse(cause.count));
    let total = pass.watch.tally.lock().total();
    let counts = total.counts();
    Ok(Summary {
        ok: counts.ok,
        failed: counts.failed,
        skipped: counts.skipped,
        pending: if written.is_some() { 0 } else { counts.pending },
        reused: total.reused as u64,
        saved: total.saved as u64,
        bytes: pass.watch.traffic.iter().map(|traffic| traffic.received.load(Relaxed)).sum(),
        interrupted: written.is_none(),
        resumed,
        elapsed: pass.watch.started.elapsed(),
        failures: failures.listed,
        causes,
        warnings: if written.is_some() { doubts(pass) } else { Vec::new() },
        written: written.unwrap_or_default(),
    })
}

/// Steps that gave no rows, and fields that were always empty.
fn doubts(pass: &Pass) -> Vec<String> {
    let (tally, mut doubts) = (pass.watch.tally.lock().clone(), Vec::new());
    if let (count @ 1.., why) = &*pass.refused_by_robots.lock() {
        doubts.push(format!("robots.txt kept {count} of the URLs from being fetched ({})", pass.plan.mask(why)));
    }
    for (index, step) in pass.plan.steps.iter().enumerate() {
        let counts = tally.step(index);
        let was_given_rows = step.parent.is_none_or(|parent| tally.step(parent).rows > 0);
        if counts.rows == 0 && was_given_rows && (counts.ok > 0 || counts.failed == 0) {
            doubts.push(format!("step `{}` gave no rows", step.name));
        }
        let fields = step.field_names.iter().take(64).enumerate();
        for (_, name) in
            fields.filter(|(bit, name)| counts.rows > 0 && counts.filled >> bit & 1 == 0 && !name.starts_with('_'))
        {
            doubts.push(format!("field `{name}` of step `{}` was empty in every row", step.name));
        }
    }
    doubts
}

pub(crate) fn status(glimpse: Glimpse) -> Result<Status, Error> {
    let failures = glimpse.failures.iter().map(|bytes| decode::<Failure>(bytes).map(|failure| failure.outcome));
    Ok(Status {
        counts: glimpse.head.tally.total().counts(),
        failures: failures.collect::<Result<_, _>>()?,
        job: glimpse.label,
        state: match (glimpse.head.finished, glimpse.running) {
            (true, _) => "finished",
            (false, true) => "running",
            (false, false) => "stopped",
        },
        workers: glimpse.workers,
    })
}
