//! All that one task did, on its way into a batch.

use serde::{Deserialize, Serialize};

use super::pass::Pass;
use super::task::{Kind, Stage, Task};
use crate::fault::Fault;
use crate::frontier::{Batch, Packed, Route, StepTally, Tally, TaskId};
use crate::job::Plan;
use crate::request::Outgoing;
use crate::stored::encode;
use crate::{Event, FaultKind, Outcome, Row, Verdict};

/// Join parts share a channel; each step's records have their own.
pub(super) const JOINS: usize = 0;

pub(super) fn records_channel(step: usize) -> usize {
    step + 1
}

/// What a request's attempts came to.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Trace {
    pub status: Option<u16>,
    pub attempts: u32,
    pub bytes: u64,
    pub ms: u64,
}

/// A failed task, as stored.
#[derive(Serialize, Deserialize)]
pub(super) struct Failure {
    pub outcome: Outcome,
    pub task: Task,
}

#[derive(Default)]
pub(super) struct Entry {
    done: Option<TaskId>,
    step: usize,
    pub stage: Option<Stage>,
    pub tally: StepTally,
    /// What each of `children` adds to its step's pending requests.
    expected: Vec<(usize, i64)>,
    pub children: Vec<Task>,
    packed_children: Packed,
    routes: Vec<Route>,
    pub rows: Packed,
    pub parts: Packed,
    pub seen: Vec<u64>,
    failure: Option<Vec<u8>>,
    pub mended: Option<TaskId>,
    pub memo: Option<(u128, Option<Vec<u8>>)>,
    pub receipt: Option<Vec<u8>>,
    pub events: Vec<Event>,
}

impl Entry {
    /// An entry that finishes no task.
    pub fn aside(step: usize) -> Self {
        Self { step, ..Self::default() }
    }

    /// The entry that finishes `task`.
    pub fn finishing(pass: &Pass, task: &Task) -> Self {
        Self {
            done: Some(task.id),
            step: task.step,
            stage: task.stage(),
            tally: StepTally { pending: -requests_in(&pass.plan, task), ..StepTally::default() },
            seen: task.mark.into_iter().collect(),
            ..Self::default()
        }
    }

    pub fn failed(pass: &Pass, task: Task, request: Option<&Outgoing>, trace: Trace, fault: Fault) -> Self {
        let mut entry = Self::finishing(pass, &task);
        entry.tally.failed = 1;
        entry.tally.ok = -i64::from(task.repair && pass.step(&task).requests);
        let trace = Trace { status: fault.status.or(trace.status), ..trace };
        let outcome = outcome(pass, &task, request, trace, Verdict::Failed, Some((Some(fault.kind), &fault.message)));
        if pass.options.outcomes {
            entry.events.push(Event::Outcome(outcome.clone()));
        }
        match pass.folder {
            Some(_) => entry.failure = Some(encode(&Failure { outcome, task })),
            None => pass.failures.lock().add(outcome),
        }
        entry
    }

    pub fn skipped(pass: &Pass, task: &Task, request: Option<&Outgoing>, trace: Trace, why: Why<'_>) -> Self {
        let mut entry = Self::finishing(pass, task);
        entry.tally.skipped = 1;
        if pass.options.outcomes {
            entry.events.push(Event::Outcome(outcome(pass, task, request, trace, Verdict::Skipped, Some(why))));
        }
        entry
    }

    pub fn add_child(&mut self, pass: &Pass, mut task: Task) {
        task.id = pass.new_id();
        let requests = requests_in(&pass.plan, &task);
        match self.expected.last_mut() {
            Some((step, count)) if *step == task.step => *count = count.saturating_add(requests),
            _ => self.expected.push((task.step, requests)),
        }
        if pass.folder.is_some() {
            task.pack(&mut self.packed_children);
        }
        if pass.is_shared() {
            self.routes.push(super::sharing::route(pass, &task, self.routes.last().copied()));
        }
        self.children.push(task);
    }

    pub fn write_into(&mut self, batch: &mut Batch) {
        batch.done.extend(self.done);
        batch.tasks.append(&self.packed_children);
        batch.routes.append(&mut self.routes);
        for (channel, rows) in [(JOINS, &self.parts), (records_channel(self.step), &self.rows)] {
            if !rows.is_empty() {
                batch.channel(channel).append(rows);
            }
        }
        batch.seen.append(&mut self.seen);
        batch.failures.extend(self.done.zip(self.failure.take()));
        batch.mended.extend(self.mended);
        batch.memos.extend(self.memo.take());
        if let Some(receipt) = self.receipt.take() {
            batch.receipts.push(&[], &receipt);
        }
        self.count_into(&mut batch.tally);
    }

    pub fn count_into(&self, tally: &mut Tally) {
        tally.step_mut(self.step).add(&self.tally);
        for &(step, pending) in &self.expected {
            tally.step_mut(step).add(&StepTally { pending, ..StepTally::default() });
        }
    }
}

/// The requests that a task stands for.
pub(super) fn requests_in(plan: &Plan, task: &Task) -> i64 {
    match task.kind {
        _ if !plan.steps[task.step].requests => 0,
        Kind::Expand { left, .. } => left,
        Kind::Links { .. } => 0,
        Kind::Request | Kind::Revisit | Kind::Index | Kind::Broken(..) => 1,
    }
}

/// Why a request gave nothing, as a kind and in words.
pub(super) type Why<'a> = (Option<FaultKind>, &'a str);

pub(super) fn outcome(
    pass: &Pass,
    task: &Task,
    request: Option<&Outgoing>,
    trace: Trace,
    verdict: Verdict,
    why: Option<Why<'_>>,
) -> Outcome {
    let step = pass.step(task);
    Outcome {
        step: step.name.clone(),
        url: pass.plan.mask(&step.asked(&task.input, request)).into_owned(),
        outcome: verdict,
        status: trace.status,
        error: why.and_then(|(kind, _)| kind),
        message: why.map(|(_, message)| pass.plan.mask(message).into_owned()),
        attempts: trace.attempts,
        bytes: trace.bytes,
        ms: trace.ms,
        path: None,
        row: pass.plan.mask_row(&task.input.row),
        index: task.input.index,
        fields: Row::default(),
    }
}
