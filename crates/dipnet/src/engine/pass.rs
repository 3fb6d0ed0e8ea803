//! What the loop, the requests and the keeper share during one run.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};
use tokio_util::sync::CancellationToken;

use super::entry::Entry;
use super::harvest::Harvest;
use super::seat::Hall;
use super::seen::Seen;
use super::signal::Signal;
use super::summary::Failures;
use super::task::{Stage, Task};
use super::watch::Watch;
use crate::frontier::{Batch, Frontier, PassHead, TaskId};
use crate::job::{CompiledStep, Plan};
use crate::net::Net;
use crate::output::folder::Folder;
use crate::stored::{hash, mix};
use crate::{Error, RunOptions};

/// The keeper commits early once this many requests' files wait for their names.
const EARLY_COMMIT: usize = 512;
/// Requests wait while the next commit is heavier than this.
const HEAVIEST_BATCH: usize = 4 << 20;

pub(super) struct Pass {
    pub plan: Arc<Plan>,
    pub net: Arc<Net>,
    pub options: RunOptions,
    /// The step whose rows the caller wants.
    pub watched: Option<usize>,
    pub head: PassHead,
    pub frontier: Box<dyn Frontier>,
    /// `None` for a run that keeps no state and writes nothing.
    pub folder: Option<Folder>,
    pub reuses: bool,
    pub after_clean_stop: bool,
    /// Requests that robots.txt refused in this run, and the last one's reason.
    pub refused_by_robots: Mutex<(u64, String)>,
    /// Some file may be half fetched, so downloads look for their journals.
    pub has_partials: AtomicBool,
    pub watch: Arc<Watch>,
    pub hall: Arc<Hall>,
    pub seen: Mutex<Seen>,
    pub journal: Mutex<Journal>,
    /// The journal is too heavy. Every request asks, so this spares it the lock.
    pub heavy: AtomicBool,
    pub lightened: Notify,
    pub inbox: Mutex<Inbox>,
    /// Wakes the keeper.
    pub commit_now: Signal,
    /// The failures of a run without state.
    pub failures: Mutex<Failures>,
    /// Ends requests that are safe to send again.
    pub cancel: CancellationToken,
    /// Ends the others too, after a moment's grace.
    pub cancel_all: CancellationToken,
    pub unrepeatable_in_flight: AtomicUsize,
    pub next_id: AtomicU64,
    pub halted: Mutex<Option<Error>>,
    pub halting: AtomicBool,
}

/// What the next commit will hold.
#[derive(Default)]
pub(super) struct Journal {
    pub batch: Batch,
    /// Requests whose files are to be named in that commit.
    pub unnamed: Vec<Harvest>,
    /// The bytes of the replies that those hold.
    pub held: usize,
    pub waiters: Vec<oneshot::Sender<()>>,
}

impl Journal {
    pub fn is_empty(&self) -> bool {
        self.unnamed.is_empty() && self.batch.is_empty()
    }
}

/// News for the loop.
#[derive(Default)]
pub(super) struct Inbox {
    pub tasks: Vec<Task>,
    pub ended: Vec<Stage>,
}

impl Pass {
    pub fn step(&self, task: &Task) -> &CompiledStep {
        &self.plan.steps[task.step]
    }

    pub fn job(&self) -> u64 {
        self.plan.identity as u64
    }

    /// Tells this pass from every other in the folder.
    pub fn id(&self) -> u64 {
        mix(&[self.plan.identity, self.head.began as u128]) as u64
    }

    /// Stands for a step of this job, whatever its edits.
    pub fn step_id(&self, step: &CompiledStep) -> u64 {
        mix(&[self.plan.identity, hash(&step.name)]) as u64
    }

    pub fn overwrite(&self) -> bool {
        self.net.settings.overwrite == Some(true)
    }

    pub fn new_id(&self) -> TaskId {
        self.next_id.fetch_add(1, Relaxed)
    }

    /// Adds what a task did to the next commit. Its children start at once: no later commit can overtake that one.
    pub fn record(&self, mut entry: Entry) {
        let mut journal = self.journal.lock();
        entry.write_into(&mut journal.batch);
        self.weigh(&journal);
        drop(journal);
        self.announce(entry);
    }

    /// Follows each change to the journal's weight.
    pub fn weigh(&self, journal: &Journal) {
        let heavy = journal.batch.weight() + journal.held > HEAVIEST_BATCH;
        if heavy != self.heavy.load(SeqCst) {
            self.heavy.store(heavy, SeqCst);
            if heavy { self.commit_now.raise() } else { self.lightened.notify_waiters() }
        }
    }

    /// Waits until the keeper has taken up a journal that is too heavy.
    pub async fn wait_for_room(&self) {
        while self.heavy.load(SeqCst) {
            let lightened = self.lightened.notified();
            if self.heavy.load(SeqCst) {
                lightened.await;
            }
        }
    }

    /// Tells the loop and the caller of an entry that is in a batch.
    pub fn announce(&self, mut entry: Entry) {
        entry.count_into(&mut self.watch.tally.lock());
        if !entry.events.is_empty() {
            self.watch.send(entry.events);
        }
        if self.is_shared() && !entry.children.is_empty() {
            entry.children.clear();
            self.commit_now.raise();
        }
        if !entry.children.is_empty() || entry.stage.is_some() {
            let mut inbox = self.inbox.lock();
            inbox.tasks.append(&mut entry.children);
            inbox.ended.extend(entry.stage);
            drop(inbox);
            self.watch.wake.raise();
        }
    }

    /// Leaves a request's files with the keeper, which names them inside the commit.
    pub fn name_files(&self, harvest: Harvest) {
        let held = match &harvest {
            // Each holds a file open.
            Harvest::New(work, _) if work.journal_lock.is_some() => HEAVIEST_BATCH / 8,
            Harvest::New(_, crop) => crop.reply.as_ref().map_or(0, |reply| reply.bytes().len()),
            Harvest::Reused(..) => 0,
        };
        let mut journal = self.journal.lock();
        journal.unnamed.push(harvest);
        journal.held += held;
        self.weigh(&journal);
        drop(journal);
        if self.waits_for_keeper() {
            self.commit_now.raise();
        }
    }

    /// Many files wait for their names, or nothing else is going on.
    pub fn waits_for_keeper(&self) -> bool {
        self.journal.lock().unnamed.len() >= self.hall.seated().clamp(1, EARLY_COMMIT)
    }

    /// Commits that a request which must not be repeated is about to leave.
    pub async fn note_sending(&self, task: TaskId) {
        let (committed, wait) = oneshot::channel();
        {
            let mut journal = self.journal.lock();
            journal.batch.sent.push((task, true));
            journal.waiters.push(committed);
        }
        self.commit_now.raise();
        if wait.await.is_err() {
            // The commit failed, which ends the run and this request with it.
            std::future::pending::<()>().await;
        }
    }

    /// Committing or the caller lags behind the requests.
    pub fn congested(&self) -> bool {
        self.heavy.load(SeqCst) || self.watch.reader_lags()
    }

    /// Ends the run with an error. The first one counts.
    pub fn halt(&self, error: Error) {
        self.halted.lock().get_or_insert(error);
        self.halting.store(true, Relaxed);
        self.watch.wake.raise();
    }

    /// The caller has stopped the run, or an error has.
    pub fn stopping(&self) -> bool {
        self.watch.stopping() || self.halting.load(Relaxed)
    }

    pub fn is_shared(&self) -> bool {
        self.frontier.sharing().is_some()
    }

    /// Fails if others have taken over from this process. Precedes changes to files that no commit guards.
    pub fn confirm(&self) -> Result<(), Error> {
        self.frontier.sharing().map_or(Ok(()), |sharing| sharing.confirm())
    }

    /// A point at which tests stop the run as a crash would.
    pub fn crash_point(&self) -> Result<(), Error> {
        #[cfg(test)]
        if let Some(fuse) = &self.options.fuse
            && fuse.fetch_sub(1, Relaxed) <= 0
        {
            return Err(Error::Halted("crashed".into()));
        }
        Ok(())
    }
}

/// Where a run keeps its unnamed temporary files.
pub(super) fn scratch(folder: Option<&Folder>) -> PathBuf {
    folder.map_or_else(std::env::temp_dir, Folder::state)
}
