//! The frontier of many processes, in Redis.
//!
//! Fencing is by worker, not by task: a worker beats once a second, and whoever leases next dismisses one that has
//! been silent for ten. Its tasks and receipts go back, and all that it sends afterwards is refused. Each change is one
//! Lua script, which can be sent again if its answer is lost.

mod lane;
mod ledger;
mod link;
mod open;
#[cfg(test)]
pub(super) mod tests;

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use foldhash::HashSet;
use parking_lot::Mutex;

use self::lane::Holdings;
use self::ledger::Draft;
use self::link::{Args, COMMIT, LEASE, Link};
pub(crate) use self::open::Queue;
use super::{
    Appetite, Batch, Caller, CookieChange, FailureVisitor, Frontier, GRACE_PASSES, Lease, Ledger, PassHead, Sharing,
    Tally, TaskId, Visitor,
};
use crate::Error;
use crate::stored::{damaged, decode, encode};

const BEAT_EVERY: Duration = Duration::from_secs(1);
/// A worker that is given nothing asks again after a pause that grows between these, or after its own next commit.
const SHORTEST_PAUSE: Duration = Duration::from_millis(4);
const LONGEST_PAUSE: Duration = Duration::from_millis(40);
const TALLY_EVERY: Duration = Duration::from_millis(200);
/// The most that a host's window grows to by itself.
const USUAL_WINDOW: usize = 32;

/// The number of the newest change, and the changes.
type Cookies = (u64, Vec<Vec<u8>>);

pub(crate) struct Redis {
    link: Arc<Link>,
    /// What the keys of the output folder, and those of the job in it, begin with.
    folder: String,
    job: String,
    /// The job and the pass, as memos name them.
    stamp: (u64, u64),
    window: usize,
    follows_alone: bool,
    receipt_life: Duration,
    reader: Mutex<Reader>,
    writer: Mutex<Writer>,
    holdings: Mutex<Holdings>,
    /// A commit since the last lease may have made room, or new tasks.
    has_committed: AtomicBool,
    /// Dropping this ends the heartbeat.
    heart: Mutex<Option<mpsc::Sender<()>>>,
}

/// What leases have brought.
struct Reader {
    asked_at: Instant,
    pause: Duration,
    cookie_cursor: u64,
    cookies: Vec<CookieChange>,
    tallied_at: Instant,
    /// The counts of all but this worker: as last read, and as last passed on.
    others: Tally,
    told: Tally,
}

#[derive(Default)]
struct Writer {
    /// This worker's counts. Redis keeps each worker's as a blob, and never adds them up.
    tally: Tally,
    /// When each of this worker's stored receipts was committed.
    receipts: VecDeque<Instant>,
}

impl Redis {
    fn new(
        link: Link,
        queue: &Queue<'_>,
        (folder, job): (String, String),
        (identity, head): (u128, &PassHead),
        cookies: Cookies,
    ) -> Result<Self, Error> {
        let (link, (heart, stopped), now) = (Arc::new(link), mpsc::channel(), Instant::now());
        let mut reader = Reader {
            asked_at: now,
            pause: Duration::ZERO,
            cookie_cursor: 0,
            cookies: Vec::new(),
            tallied_at: now,
            others: head.tally.clone(),
            told: head.tally.clone(),
        };
        reader.note_cookies(cookies)?;
        let beating = link.clone();
        let started = std::thread::Builder::new().name("dipnet-heart".into()).spawn(move || beat(&beating, &stopped));
        started.map_err(|cause| Error::Halted(format!("cannot start a thread: {cause}")))?;
        Ok(Self {
            link,
            folder,
            job,
            stamp: (identity as u64, head.number),
            window: queue.settings.per_host.unwrap_or(USUAL_WINDOW),
            follows_alone: queue.follows_alone,
            receipt_life: queue.receipt_life,
            reader: Mutex::new(reader),
            writer: Mutex::default(),
            holdings: Mutex::new(Holdings::new()),
            has_committed: AtomicBool::new(false),
            heart: Mutex::new(Some(heart)),
        })
    }

    /// Adds a batch in the order in which `commit.lua` reads it.
    fn add_batch(&self, args: &mut Args, batch: &Batch, writer: &mut Writer) -> Result<(), Error> {
        let holdings = self.holdings.lock();
        writer.tally.add(&batch.tally);
        lane::add_tasks(args.number(holdings.leases).number(holdings.commits).bytes(encode(&writer.tally)), batch)?;
        // Of a task's marks, the last counts.
        let marks: foldhash::HashMap<TaskId, bool> = batch.sent.iter().copied().collect();
        for wanted in [true, false] {
            args.list(marks.iter().filter(|(_, sent)| **sent == wanted).map(|(id, _)| id.to_be_bytes()));
        }
        args.groups(holdings.by_lane(&batch.done));
        drop(holdings);
        args.list(batch.rows.iter().map(|rows| rows.bytes()));
        args.list(batch.mended.iter().map(|id| id.to_be_bytes()));
        args.number(2 * batch.failures.len());
        batch.failures.iter().fold(&mut *args, |args, (id, failure)| args.bytes(id.to_be_bytes()).bytes(failure));

        let stamp = [self.stamp.0, self.stamp.1].map(u64::to_be_bytes).concat();
        let (new, used): (Vec<_>, Vec<_>) = batch.memos.iter().partition(|(_, memo)| memo.is_some());
        args.bytes(&stamp).number(2 * new.len());
        for (key, memo) in new {
            args.bytes(key.to_be_bytes()).bytes([&stamp, memo.as_deref().unwrap_or_default()].concat());
        }
        args.list(used.iter().map(|(key, _)| key.to_be_bytes()));

        let outlived = writer.receipts.partition_point(|committed| committed.elapsed() >= self.receipt_life);
        writer.receipts.drain(..outlived);
        writer.receipts.extend((!batch.receipts.is_empty()).then(Instant::now));
        args.bytes(batch.receipts.bytes()).number(outlived).number(batch.cookies.len());
        batch.cookies.iter().fold(args, |args, change| args.bytes(&change.0).bytes(encode(change)));
        Ok(())
    }

    /// Drops the job's memos that were last used before pass `before`, unless `worth_keeping`.
    fn forget_memos(&self, before: u64, worth_keeping: &dyn Fn(&dyn Ledger, &[u8]) -> bool) -> Result<(), Error> {
        let is_stale = |memo: &[u8]| match memo.split_at_checked(16).map(|(stamp, memo)| (stamp.as_chunks().0, memo)) {
            Some((&[job, pass], memo)) => {
                u64::from_be_bytes(job) == self.stamp.0
                    && u64::from_be_bytes(pass) < before
                    && !worth_keeping(self, memo)
            }
            _ => true,
        };
        scan(&self.link, &format!("{}:memos", self.folder), &mut |memos| {
            let stale = memos.iter().filter(|(_, memo)| is_stale(memo)).map(|(key, _)| key);
            self.link.run(self.link.small("forget").list(stale))
        })
    }
}

impl Frontier for Redis {
    fn sharing(&self) -> Option<&dyn Sharing> {
        Some(self)
    }

    fn lease(&self, appetite: Appetite) -> Result<Lease, Error> {
        let reader = &mut *self.reader.lock();
        if !self.has_committed.swap(false, SeqCst) && reader.asked_at.elapsed() < reader.pause {
            return Ok(Lease::Wait);
        }
        // A batch on its way may hold new tasks.
        let idle = appetite.idle && !self.writer.is_locked();
        let mut args = self.link.script(&LEASE);
        let mut holdings = self.holdings.lock();
        args.number(holdings.leases)
            .number(holdings.commits)
            .flag(idle)
            .flag(self.link.is_settled())
            .number(reader.cookie_cursor);
        args.flag(reader.tallied_at.elapsed() > TALLY_EVERY);
        holdings.add_wants(&mut args, appetite, self.window, self.follows_alone);
        drop(holdings);
        type Answer = (String, Vec<Vec<u8>>, Vec<bool>, Cookies, Option<Vec<(String, Vec<u8>)>>);
        let (kind, mut items, sent, cookies, tallies): Answer = self.link.run(&args)?;
        reader.note_cookies(cookies)?;
        reader.asked_at = Instant::now();
        if let Some(tallies) = tallies {
            reader.others = sum(tallies.iter().filter(|(name, _)| *name != self.link.name).map(|(_, tally)| tally))?;
            reader.tallied_at = reader.asked_at;
        }
        self.holdings.lock().leases += u64::from(!items.is_empty());
        reader.pause =
            if items.is_empty() { (reader.pause * 2).clamp(SHORTEST_PAUSE, LONGEST_PAUSE) } else { Duration::ZERO };
        Ok(match kind.as_str() {
            "tasks" => {
                let (mut holdings, sent) = (self.holdings.lock(), sent.into_iter().chain(std::iter::repeat(false)));
                Lease::Tasks(
                    items.iter().zip(sent).map(|(task, sent)| holdings.take(task, sent)).collect::<Result<_, _>>()?,
                )
            }
            "receipts" => Lease::Receipts(items.pop().unwrap_or_default().into()),
            "drained" => Lease::Drained,
            "finished" => Lease::Finished,
            _ => Lease::Wait,
        })
    }

    fn commit(&self, build: &mut dyn FnMut(&dyn Ledger) -> Result<Batch, Error>) -> Result<(), Error> {
        let (mut writer, ledger) = (self.writer.lock(), Draft::new(self));
        let batch = build(&ledger)?;
        if batch.is_empty() && ledger.is_untouched() {
            return Ok(());
        }
        let mut args = self.link.script(&COMMIT);
        self.add_batch(&mut args, &batch, &mut writer)?;
        ledger.add_writes(&mut args);
        self.link.run::<()>(&args)?;
        self.holdings.lock().release(&batch.done);
        self.has_committed.store(true, SeqCst);
        Ok(())
    }

    fn ledger(&self) -> &dyn Ledger {
        self
    }

    fn memo(&self, key: u128) -> Result<Option<Vec<u8>>, Error> {
        let memos = format!("{}:memos", self.folder);
        let stamped: Option<Vec<u8>> = self.link.query(redis::cmd("HGET").arg(memos).arg(&key.to_be_bytes()[..]))?;
        Ok(stamped.and_then(|memo| Some(memo.get(16..)?.to_vec())))
    }

    fn cookies(&self) -> Result<Vec<CookieChange>, Error> {
        Ok(std::mem::take(&mut self.reader.lock().cookies))
    }

    // Fingerprints stay in Redis, where `first_visits` asks for them.
    fn seen(&self, _: &mut dyn FnMut(u64) -> Result<(), Error>) -> Result<(), Error> {
        Ok(())
    }

    fn rows(&self, channel: usize, visit: Visitor<'_>) -> Result<(), Error> {
        const PAGE: usize = 32;
        let key = format!("{}:rows:{channel}", self.job);
        for first in (0..).step_by(PAGE) {
            let blobs: Vec<Vec<u8>> =
                self.link.query(redis::cmd("LRANGE").arg(&key).arg(first).arg(first + PAGE - 1))?;
            blobs.iter().try_for_each(|rows| visit(rows))?;
            if blobs.len() < PAGE {
                break;
            }
        }
        Ok(())
    }

    fn failures(&self, visit: FailureVisitor<'_>) -> Result<(), Error> {
        visit_failures(&self.link, &self.job, visit)
    }

    fn finish(&self, worth_keeping: &dyn Fn(&dyn Ledger, &[u8]) -> bool) -> Result<(), Error> {
        let failed = self.reader.lock().others.total().failed + self.writer.lock().tally.total().failed;
        let before = self.stamp.1.saturating_sub(if failed == 0 { 0 } else { GRACE_PASSES as u64 });
        if before > 1 {
            self.forget_memos(before, worth_keeping)?;
        }
        self.link.run(&self.link.small("finish"))
    }
}

impl Sharing for Redis {
    fn attend(&self, caller: Arc<dyn Caller>) {
        self.link.caller.get_or_init(|| caller);
    }

    fn first_visits(&self, owner: u64, marks: &[u64]) -> Result<Vec<bool>, Error> {
        let mut args = self.link.small("visit");
        let firsts: Vec<bool> =
            self.link.run(args.bytes(owner.to_be_bytes()).list(marks.iter().map(|mark| mark.to_be_bytes())))?;
        let mut met = HashSet::default();
        Ok(firsts.into_iter().zip(marks).map(|(first, mark)| first && met.insert(mark)).collect())
    }

    fn book_turn(&self, rate: &str, interval: Duration) -> Result<Duration, Error> {
        // Lua counts in doubles, which hold this many microseconds beyond the present exactly.
        let micros = interval.as_micros().min(1 << 45) as u64;
        self.link.run(self.link.small("turn").bytes(rate).number(micros)).map(Duration::from_micros)
    }

    fn news(&self) -> Tally {
        let reader = &mut *self.reader.lock();
        reader.others.since(&std::mem::replace(&mut reader.told, reader.others.clone()))
    }

    fn confirm(&self) -> Result<(), Error> {
        self.link.run(&self.link.small("beat"))
    }

    fn is_fenced(&self) -> bool {
        // A worker that was frozen may find its files gone before it hears why.
        if !self.link.is_down() {
            let _answer_is_noted = self.link.run_once(&self.link.small("beat"));
        }
        self.link.is_fenced()
    }

    fn leave(&self) {
        if self.heart.lock().take().is_some() && !self.link.is_down() {
            // If Redis does not hear this, the worker's silence has the same effect.
            let _ = self.link.run_once(&self.link.small("leave"));
        }
    }
}

impl Drop for Redis {
    fn drop(&mut self) {
        self.leave();
    }
}

impl Reader {
    fn note_cookies(&mut self, (newest, changes): Cookies) -> Result<(), Error> {
        self.cookie_cursor = newest;
        changes.iter().try_for_each(|change| decode(change).map(|change| self.cookies.push(change)))
    }
}

fn beat(link: &Link, stopped: &mpsc::Receiver<()>) {
    let mut beat_at = Instant::now();
    while stopped.recv_timeout(BEAT_EVERY) == Err(RecvTimeoutError::Timeout) && !link.is_fenced() {
        if std::mem::replace(&mut beat_at, Instant::now()).elapsed() > 3 * BEAT_EVERY {
            // Whatever held this worker up may have held up the others.
            link.unsettle();
        }
        // The threads that need Redis report its faults.
        let _ = link.run_once(&link.small("beat"));
    }
}

fn sum<'a>(tallies: impl IntoIterator<Item = &'a Vec<u8>>) -> Result<Tally, Error> {
    let mut sum = Tally::default();
    tallies.into_iter().try_for_each(|tally| decode(tally).map(|tally| sum.add(&tally)))?;
    Ok(sum)
}

type Fields = Vec<(Vec<u8>, Vec<u8>)>;

/// Visits a hash a page at a time, so that Redis is never held up for long. A field may come twice.
fn scan(link: &Link, key: &str, visit: &mut dyn FnMut(Fields) -> Result<(), Error>) -> Result<(), Error> {
    let mut cursor = 0u64;
    loop {
        let (next, fields) = link.query(redis::cmd("HSCAN").arg(key).arg(cursor).arg("COUNT").arg(1000))?;
        visit(fields)?;
        cursor = next;
        if cursor == 0 {
            return Ok(());
        }
    }
}

fn visit_failures(link: &Link, job: &str, visit: FailureVisitor<'_>) -> Result<(), Error> {
    let (key, mut ids) = (format!("{job}:failures"), std::collections::BTreeSet::new());
    scan(link, &key, &mut |failures| {
        failures.into_iter().try_for_each(|(id, _)| {
            ids.insert(<[u8; 8]>::try_from(id).map_err(|_| damaged(&"a cut id"))?);
            Ok(())
        })
    })?;
    for ids in Vec::from_iter(ids).chunks(1000) {
        let fields: Vec<&[u8]> = ids.iter().map(|id| &id[..]).collect();
        let failures: Vec<Option<Vec<u8>>> = link.query(redis::cmd("HMGET").arg(&key).arg(fields))?;
        for (id, failure) in ids.iter().zip(failures) {
            failure.map_or(Ok(()), |failure| visit(TaskId::from_be_bytes(*id), &failure))?;
        }
    }
    Ok(())
}
