//! What is waiting, running and done.
//!
//! A frontier keeps one *pass* of a job: its unfinished tasks, the rows and failures of the finished ones, and a
//! ledger that outlives passes. Tasks, rows and ledger entries are opaque bytes to it.

mod forgetful;
mod packed;
#[cfg(feature = "redis")]
mod redis;
mod sharing;
mod sqlite;
mod tally;
#[cfg(test)]
mod tests;

#[cfg(feature = "redis")]
pub(crate) use self::redis::{Queue, Redis};
pub(crate) use forgetful::Forgetful;
pub(crate) use packed::Packed;
pub(crate) use sharing::{Caller, Class, Route, Sharing};
pub(crate) use sqlite::Sqlite;
pub(crate) use tally::{StepTally, Tally};

use serde::Serialize;

use crate::Error;

/// The version of everything stored: tables, tasks, rows and ledger entries.
pub(crate) const FORMAT: u32 = 1;

/// Receipts are kept until the system has surely written their files. Linux waits about 35 s.
pub(crate) const RECEIPT_LIFE: std::time::Duration = std::time::Duration::from_secs(60);
/// A failed request may hide others, so after failures an unused memo is spared for this many passes.
const GRACE_PASSES: i64 = 8;

pub(crate) type TaskId = u64;
/// A cookie's key, and its stored form unless it was removed.
pub(crate) type CookieChange = (String, Option<String>);
/// Takes stored bytes, one item at a time.
pub(crate) type Visitor<'a> = &'a mut dyn FnMut(&[u8]) -> Result<(), Error>;

pub(crate) type FailureVisitor<'a> = &'a mut dyn FnMut(TaskId, &[u8]) -> Result<(), Error>;
/// Says whether a memo is worth keeping.
pub(crate) type MemoTest<'a> = &'a dyn Fn(&dyn Ledger, &[u8]) -> bool;

/// What to do about a job's earlier pass.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Again {
    /// Resume a stopped pass. After a finished one, ask for all that is not already saved.
    #[default]
    Update,
    /// Ask only for what failed, and for what follows from it.
    RetryFailed,
    /// Ask for everything.
    Fresh,
}

/// The job for which a frontier is opened.
pub(crate) struct Opening<'a> {
    pub identity: u128,
    /// A stopped pass is resumed only by a job with the same digest.
    pub digest: u128,
    pub label: &'a str,
    pub again: Again,
    /// Cookies carry over into a new pass.
    pub keep_cookies: bool,
    /// A step whose requests must not be sent twice.
    pub unrepeatable: Option<&'a str>,
    /// What a new pass starts with. Its task ids count from 0.
    pub seeds: &'a Batch,
}

/// How a process came to its pass.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Start {
    New,
    /// New, in place of a stopped or failed pass of the job as it was before an edit.
    Edited,
    Resumed,
    /// Resumed or reopened, and this process is to put the failed tasks back.
    Retrying,
    /// The pass is finished and has no failure to retry.
    Nothing,
}

impl Start {
    /// The one rule for running again, given the job's last pass.
    pub fn decide(opening: &Opening<'_>, last: Option<&PassHead>) -> Self {
        let Some(last) = last else { return Self::New };
        let retry = opening.again == Again::RetryFailed;
        if (last.finished && !retry) || (opening.again == Again::Fresh && !last.fresh) {
            Self::New
        } else if last.digest != opening.digest {
            Self::Edited
        } else if !retry {
            Self::Resumed
        } else if last.finished && last.tally.total().failed == 0 {
            Self::Nothing
        } else {
            Self::Retrying
        }
    }

    /// Refuses to begin again after an edit, if that would repeat requests which servers have acted on.
    pub fn permit(self, opening: &Opening<'_>) -> Result<Self, Error> {
        match opening.unrepeatable.filter(|_| self == Self::Edited && opening.again != Again::Fresh) {
            Some(step) => Err(Error::Usage(format!(
                "{} or its list has changed since its unfinished pass, and a new pass would send the requests of step \
                 `{step}` again. If that is harmless, as for a login or a search, give the step `idempotent = true`. \
                 Otherwise undo the change, or pass --fresh to send everything again",
                opening.label
            ))),
            None => Ok(self),
        }
    }

    pub fn is_new(self) -> bool {
        matches!(self, Self::New | Self::Edited)
    }
}

/// What is known of a pass without reading its log.
#[derive(Clone, Debug, Default, Serialize, serde::Deserialize)]
pub(crate) struct PassHead {
    pub digest: u128,
    /// Counts the job's passes from 1.
    pub number: u64,
    /// Unix milliseconds.
    pub began: i64,
    /// Nothing from earlier passes may be reused.
    pub fresh: bool,
    pub finished: bool,
    pub tally: Tally,
}

impl PassHead {
    /// The head of the pass that follows `last`.
    pub fn after(last: Option<&PassHead>, opening: &Opening<'_>) -> Self {
        let (number, earliest) = last.map_or((1, 0), |last| (last.number + 1, last.began + 1));
        let fresh = opening.again == Again::Fresh;
        Self { digest: opening.digest, number, began: now_ms().max(earliest), fresh, ..Self::default() }
    }
}

/// A frontier, ready for work.
pub(crate) struct Opened {
    pub frontier: Box<dyn Frontier>,
    pub start: Start,
    pub head: PassHead,
    /// This process numbers its new tasks from here.
    pub first_id: TaskId,
    /// Earlier passes left memos, so looking for one may pay.
    pub has_memos: bool,
    /// What the job is known by. On a queue, that is its identity on the machine that first ran it.
    pub identity: u128,
    pub warning: Option<String>,
}

/// All that some tasks did, committed as one.
#[derive(Default)]
pub(crate) struct Batch {
    pub done: Vec<TaskId>,
    /// New tasks, keyed by big-endian id.
    pub tasks: Packed,
    /// For a shared frontier, where each of `tasks` waits.
    pub routes: Vec<Route>,
    /// Rows by channel.
    pub rows: Vec<Packed>,
    /// Fingerprints of URLs that must not be asked for again.
    pub seen: Vec<u64>,
    /// Tasks whose request may (`true`) or can no longer (`false`) have been acted on by its server.
    pub sent: Vec<(TaskId, bool)>,
    pub failures: Vec<(TaskId, Vec<u8>)>,
    /// Failures that have been put back as new tasks.
    pub mended: Vec<TaskId>,
    /// Results for later passes to reuse; `None` marks an existing memo as still in use.
    pub memos: Vec<(u128, Option<Vec<u8>>)>,
    /// Files that get their names after this commit, for checking after a crash.
    pub receipts: Packed,
    pub cookies: Vec<CookieChange>,
    pub tally: Tally,
}

impl Batch {
    pub fn is_empty(&self) -> bool {
        self.done.is_empty() && self.tasks.is_empty() && self.sent.is_empty() && self.cookies.is_empty()
    }

    /// Roughly the memory held.
    pub fn weight(&self) -> usize {
        self.tasks.bytes().len() + self.rows.iter().map(|rows| rows.bytes().len()).sum::<usize>()
    }

    pub fn channel(&mut self, channel: usize) -> &mut Packed {
        if self.rows.len() <= channel {
            self.rows.resize_with(channel + 1, Packed::default);
        }
        &mut self.rows[channel]
    }
}

/// A task handed to this process.
pub(crate) struct Leased {
    pub id: TaskId,
    pub bytes: Vec<u8>,
    /// An earlier process may have got its request through to the server.
    pub sent: bool,
}

/// How much a process could take on.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(not(feature = "redis"), expect(dead_code, reason = "only a shared frontier needs all of it"))]
pub(crate) struct Appetite {
    /// Tasks in this lease, about.
    pub most: usize,
    /// Requests that it can have in flight, and how many more than now.
    pub slots: usize,
    pub idle_slots: usize,
    /// It has no task, no file to name and nothing to commit.
    pub idle: bool,
}

/// What a frontier has for this process to do.
#[cfg_attr(not(feature = "redis"), expect(dead_code, reason = "only a shared frontier needs all of it"))]
pub(crate) enum Lease {
    Tasks(Vec<Leased>),
    /// The newest receipts of a process that stopped, newest first, to be checked against the files.
    Receipts(Packed),
    /// Every task of the pass is done or in this process, which is to write the results.
    Drained,
    /// Nothing now, but other processes are still at work.
    Wait,
    /// Another process has written the results.
    Finished,
}

/// The parts of the ledger.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Shelf {
    /// Who holds each saved file's name.
    Name = 0,
    /// The numbered name that a twin was given.
    Twin = 1,
    /// Records and joins that dipnet wrote.
    Output = 2,
    /// Rows of earlier passes, for `keep`.
    Kept = 3,
    /// How a job's byte joins split into their pieces.
    Pieces = 4,
}

/// What a folder remembers from pass to pass, for all its jobs.
pub(crate) trait Ledger {
    /// Says, once in a commit, which entries it may swap. A shared ledger then keeps other processes from them.
    fn reserve(&self, _shelf: Shelf, _keys: &mut dyn Iterator<Item = String>) -> Result<(), Error> {
        Ok(())
    }

    fn get(&self, shelf: Shelf, key: &[u8]) -> Result<Option<Vec<u8>>, Error>;

    /// Sets or removes an entry.
    fn put(&self, shelf: Shelf, key: &[u8], value: Option<&[u8]>) -> Result<(), Error>;

    /// Sets an entry that was last read as `was`; false if another process has changed it since.
    fn swap(&self, shelf: Shelf, key: &[u8], was: Option<&[u8]>, value: &[u8]) -> Result<bool, Error>;
}

/// The state of one pass. The engine leases from one thread while it commits from another.
pub(crate) trait Frontier: Send + Sync {
    /// Present if other processes work on the pass too. New tasks are then not run where they were made, but leased.
    fn sharing(&self) -> Option<&dyn Sharing> {
        None
    }

    /// Hands over some unfinished tasks that this process does not hold yet.
    fn lease(&self, appetite: Appetite) -> Result<Lease, Error>;

    /// Lets `build` claim names in the ledger, then stores the batch that it returns: durably, and all or nothing.
    /// The receipts of one commit have been acted on by the time of the next.
    fn commit(&self, build: &mut dyn FnMut(&dyn Ledger) -> Result<Batch, Error>) -> Result<(), Error>;

    /// The ledger as last committed, for reading outside a commit.
    fn ledger(&self) -> &dyn Ledger;

    /// The memo that an earlier pass, of any job, left under `key`.
    fn memo(&self, key: u128) -> Result<Option<Vec<u8>>, Error>;

    /// Cookies that this process has not been told of yet.
    fn cookies(&self) -> Result<Vec<CookieChange>, Error>;

    /// Visits the fingerprints that were committed before this process began.
    fn seen(&self, visit: &mut dyn FnMut(u64) -> Result<(), Error>) -> Result<(), Error>;

    /// Visits a channel's rows, as the bytes of one [`Packed`] at a time, in the order of their commits.
    fn rows(&self, channel: usize, visit: Visitor<'_>) -> Result<(), Error>;

    /// Visits the failures in the order of their ids.
    fn failures(&self, visit: FailureVisitor<'_>) -> Result<(), Error>;

    /// Ends the pass and drops what no later one needs. Of the job's memos that the pass did not use, those
    /// for which `worth_keeping` is false go.
    fn finish(&self, worth_keeping: MemoTest<'_>) -> Result<(), Error>;
}

/// The last or the running pass, seen from outside.
pub(crate) struct Glimpse {
    pub label: String,
    pub head: PassHead,
    pub running: bool,
    pub failures: Vec<Vec<u8>>,
    pub workers: Vec<String>,
}

pub(crate) fn now_ms() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}
