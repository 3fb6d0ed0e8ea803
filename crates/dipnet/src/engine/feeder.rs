//! The one loop: it takes tasks from the frontier and from finished requests, and keeps the hosts supplied.

use std::cmp::Reverse;
use std::sync::Arc;
use std::time::Duration;

use super::admit::{Admission, Gate, LaneKey};
use super::backlog::Backlog;
use super::entry::Entry;
use super::expand::Expander;
use super::pass::{self, Pass};
use super::task::{Kind, Stage, Task};
use super::{links, receipt};
use crate::Error;
use crate::frontier::{Appetite, Lease};
use crate::output::folder::Folder;

/// Below this many tasks in memory, more are made ready even if no slot is idle.
const FEW_SEATED: usize = 1024;
/// Above this many, none are.
const MANY_SEATED: usize = 40_000;
/// Tasks handled from one queue before the others get their turn.
const HELPING: usize = 256;

/// What a task in the backlog waits for.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Queue {
    /// Room on its host.
    Host(LaneKey),
    /// The shallower pages of its crawl.
    Links(Stage),
    /// A need for more requests. These are a step's input to be read, and rows that make no request or
    /// that came when too many were in memory.
    Local(usize),
}

/// Why the loop ended.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum End {
    #[default]
    Stopped,
    /// Every task is done, and this process is to write the results.
    Drained,
    /// Another process has written them.
    Finished,
}

pub(super) struct Feeder {
    pass: Arc<Pass>,
    gate: Gate,
    backlog: Backlog<Queue>,
    expander: Expander,
    /// The lane of the task received last.
    last_lane: Option<LaneKey>,
    /// Known once the frontier has nothing more to hand over.
    end: Option<End>,
}

impl Feeder {
    pub fn new(pass: Arc<Pass>) -> Self {
        let backlog = Backlog::new(pass::scratch(pass.folder.as_ref()));
        Self { gate: Gate::new(pass.clone()), backlog, expander: Expander::default(), last_lane: None, end: None, pass }
    }

    /// Runs until every task is done, or the run is stopped.
    pub fn run(mut self) -> Result<End, Error> {
        let pass = self.pass.clone();
        while !pass.stopping() {
            // Read first: a task gives up its seat only after its children are in the inbox.
            let all_seats_free = pass.hall.seated() == 0;
            let inbox = std::mem::take(&mut *pass.inbox.lock());
            let congested = pass.congested() || self.gate.in_aisle() > 4 * FEW_SEATED;
            let mut busy = !inbox.tasks.is_empty();
            for task in inbox.tasks {
                self.receive(task, false, congested)?;
            }
            inbox.ended.into_iter().for_each(|stage| self.gate.stages.leave(stage));
            self.gate.submit();
            if !congested {
                busy |= self.lease(FEW_SEATED)?;
                busy |= self.serve_backlog()?;
                self.gate.submit();
            } else if pass.is_shared() {
                // The keeper may be waiting for a dead worker's names, and only a lease dismisses the dead.
                self.lease(0)?;
            }
            if let Some(end) = self.end.filter(|_| !busy && all_seats_free && self.backlog.is_empty()) {
                return Ok(end);
            }
            if congested {
                pass.commit_now.raise();
            }
            if !busy {
                let polls = pass.is_shared() || !self.backlog.is_empty();
                pass.watch.wake.wait(Duration::from_millis(if polls { 10 } else { 50 }));
            }
        }
        Ok(End::Stopped)
    }

    fn lease(&mut self, most: usize) -> Result<bool, Error> {
        if self.end.is_some() {
            return Ok(false);
        }
        let pass = &self.pass;
        // In this order: a task gives up its seat only after what it did is in the journal.
        let idle = self.backlog.is_empty() && pass.hall.seated() == 0 && pass.journal.lock().is_empty();
        let appetite = Appetite { most, slots: pass.net.slots, idle_slots: pass.net.hosts.idle_slots(), idle };
        let mut lease = pass.frontier.lease(appetite)?;
        // All are checked before any repair starts, or an older receipt could take that repair's part for its own.
        let recovers = matches!(lease, Lease::Receipts(_));
        while let Lease::Receipts(receipts) = &lease {
            pass.folder.iter().try_for_each(|folder| receipt::recover(pass, folder, receipts))?;
            if pass.stopping() {
                return Ok(true);
            }
            lease = pass.frontier.lease(Appetite { idle: false, ..appetite })?;
        }
        if let Some(sharing) = pass.frontier.sharing() {
            pass.net.transport.cookies().apply(pass.frontier.cookies()?);
            pass.watch.tally.lock().add(&sharing.news());
        }
        match lease {
            Lease::Tasks(tasks) => {
                for leased in tasks {
                    self.receive(Task::decode(leased.id, &leased.bytes)?, leased.sent, false)?;
                }
            }
            Lease::Drained => {
                // All receipts have been acted on, and after a full disk this room may be needed.
                self.pass.folder.iter().filter(|_| !self.pass.is_shared()).for_each(Folder::discard_old_parts);
                self.end = Some(End::Drained);
            }
            Lease::Finished => self.end = Some(End::Finished),
            Lease::Wait | Lease::Receipts(_) => return Ok(recovers),
        }
        Ok(true)
    }

    fn receive(&mut self, task: Task, sent: bool, congested: bool) -> Result<(), Error> {
        let (stage, step) = (task.stage(), self.pass.step(&task));
        stage.into_iter().for_each(|stage| self.gate.stages.enter(stage));
        let queue = match (&task.kind, stage, self.last_lane.take()) {
            (Kind::Links { .. }, Some(stage), _) => Queue::Links(stage),
            // The rest of a range on one host waits behind its first part: reading on would find no other host.
            (Kind::Expand { skip: 1.., .. }, _, Some(lane)) if step.one_host && lane.0 == task.step => {
                Queue::Host(lane)
            }
            (Kind::Expand { .. }, ..) => Queue::Local(task.step),
            _ if !step.requests || (!sent && self.pass.hall.seated() >= MANY_SEATED) => Queue::Local(task.step),
            _ => {
                let backlog = &self.backlog;
                let must_wait = |lane: &LaneKey| congested || backlog.holds(&Queue::Host(lane.clone()));
                let admission = self.gate.admit(task, sent, must_wait)?;
                return self.note(admission);
            }
        };
        self.backlog.push(queue, &task)
    }

    fn note(&mut self, admission: Admission) -> Result<(), Error> {
        self.last_lane = match admission {
            Admission::Queued(lane) => Some(lane),
            Admission::Deferred(lane, task) => {
                self.backlog.push(Queue::Host(lane.clone()), &task).map(|()| Some(lane))?
            }
            Admission::Settled => None,
        };
        Ok(())
    }

    /// Takes from each queue what may go now. Deeper steps go first, so that work in progress stays small.
    fn serve_backlog(&mut self) -> Result<bool, Error> {
        let (pass, mut served) = (self.pass.clone(), false);
        let mut queues = self.backlog.keys();
        queues.sort_by_key(|queue| match queue {
            Queue::Host(_) => (0, Reverse(0)),
            Queue::Links(_) => (1, Reverse(0)),
            Queue::Local(step) => (2, Reverse(pass.plan.steps[*step].level)),
        });
        for queue in queues {
            let helping = match &queue {
                Queue::Host(lane) => {
                    Some(self.gate.room(lane)).filter(|(room, size)| *room >= size / 2).map_or(0, |(room, _)| room)
                }
                Queue::Links(stage) => {
                    // A shared frontier hands over only links that no task in it could overtake.
                    let is_all_known = self.end.is_some() || pass.is_shared();
                    usize::from(is_all_known && pass.hall.seated() < MANY_SEATED && self.gate.stages.may_follow(*stage))
                        * HELPING
                }
                Queue::Local(_) => usize::from(!served && self.wants_more()) * HELPING,
            };
            let mut made = 0;
            while made < helping
                && let Some(room) = self.room_for_pages(&queue)
                && let Some(task) = self.backlog.pop(&queue)?
            {
                served = true;
                let entry = match task.kind {
                    Kind::Expand { skip, .. } => self.expander.expand(&pass, task, skip)?,
                    Kind::Links { .. } if room == 0 => Entry::finishing(&pass, &task),
                    Kind::Links { .. } => links::follow(&pass, task, room)?,
                    _ => {
                        let admission = self.gate.admit(task, false, |_| false)?;
                        self.note(admission)?;
                        made += 1;
                        continue;
                    }
                };
                // Under `--max-pages`, these must be counted before any more are let through.
                made += if pass.plan.max_pages.is_some() { helping } else { entry.children.len().max(1) };
                pass.record(entry);
            }
            if made > 0 && pass.plan.max_pages.is_some() {
                break;
            }
        }
        Ok(served)
    }

    /// Lists come sorted by host, so input is read on for as long as a slot is idle.
    fn wants_more(&self) -> bool {
        let seated = self.pass.hall.seated();
        seated < FEW_SEATED || (seated < MANY_SEATED && self.pass.net.hosts.idle_slots() > 0)
    }

    /// How many more pages `--max-pages` lets a queue's links add; `None` until the pages under way have ended.
    fn room_for_pages(&self, queue: &Queue) -> Option<usize> {
        let (Queue::Links(stage), Some(most)) = (queue, self.pass.plan.max_pages) else { return Some(usize::MAX) };
        let counts = self.pass.watch.tally.lock().step(stage.crawl.0);
        let missing = most.saturating_sub(counts.rows as u64) as usize;
        let open = if self.pass.is_shared() { counts.pending.max(0) as usize } else { self.gate.stages.open_pages() };
        Some(missing.saturating_sub(open)).filter(|&room| room > 0 || missing == 0)
    }
}
