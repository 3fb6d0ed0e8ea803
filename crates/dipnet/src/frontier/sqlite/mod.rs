//! The frontier of one process, in `.dipnet/state.db`.

mod database;
mod log;

use std::collections::VecDeque;
use std::fs::File;
use std::path::Path;
use std::time::Duration;

use parking_lot::Mutex;
use roaring::RoaringTreemap;
use rusqlite::{Connection, OptionalExtension, Transaction, TransactionBehavior, params};

use self::database::Reader;
use self::log::Log;
use super::{
    Appetite, Batch, CookieChange, FailureVisitor, Frontier, GRACE_PASSES, Glimpse, Lease, Leased, Ledger, MemoTest,
    Opened, Opening, Packed, PassHead, Start, TaskId, Visitor, now_ms,
};
use crate::Error;
use crate::stored::{decode, encode, uncompressed};

/// How many finished jobs a folder remembers for `status`. Their files stay known for good.
const SPENT_JOBS: i64 = 50;

pub(crate) struct Sqlite {
    job: i64,
    /// The job and the pass, as memos name them.
    stamp: (i64, i64),
    writer: Mutex<Writer>,
    reader: Reader,
    unleased: Mutex<Unleased>,
    cookies: Mutex<Vec<CookieChange>>,
    _lock: File,
}

struct Writer {
    db: Connection,
    log: Log,
    head: PassHead,
    /// The file was made without waiting for the disk.
    unsynced: bool,
}

/// What the log held when it was opened, and has not been handed over yet.
struct Unleased {
    receipts: VecDeque<i64>,
    entries: VecDeque<i64>,
    pending: RoaringTreemap,
    sent: RoaringTreemap,
}

impl Sqlite {
    pub fn open(state: &Path, opening: &Opening<'_>) -> Result<Opened, Error> {
        let (db, has_tables) = database::connect(state)?;
        let lock = wait_for_lock(state, opening)?;
        if !has_tables {
            database::create(&db, state)?;
        }
        // A pass whose beginning is lost simply begins again, so this one commit need not wait for the disk.
        db.pragma_update(None, "synchronous", if has_tables { "NORMAL" } else { "OFF" })?;
        let transaction = Transaction::new_unchecked(&db, TransactionBehavior::Immediate)?;
        let identity = opening.identity.to_be_bytes();
        let select = "SELECT id, head, next_task FROM job WHERE identity = ?";
        let row = db.query_row(select, [identity], |row| <(i64, Vec<u8>, i64)>::try_from(row)).optional()?;
        let last: Option<PassHead> = row.as_ref().map(|(_, head, _)| decode(head)).transpose()?;
        let (job, next_task) = match row {
            Some((job, _, next_task)) => (job, next_task as TaskId),
            None => (
                db.query_one("INSERT INTO job VALUES (NULL, ?, '', x'', 0, 0, 0) RETURNING id", [identity], |row| {
                    row.get(0)
                })?,
                0,
            ),
        };
        let start = Start::decide(opening, last.as_ref()).permit(opening)?;
        let mut head = PassHead::after(last.as_ref(), opening);
        let mut log;
        if start.is_new() {
            // Receipts outlive an abandoned pass: its files are still to be named and checked.
            db.execute("DELETE FROM log WHERE job = ? AND kind != ?", [job, log::RECEIPTS])?;
            db.execute("DELETE FROM failure WHERE job = ?", [job])?;
            db.execute("DELETE FROM cookie WHERE job = ? AND NOT ?", params![job, opening.keep_cookies])?;
            log = Log::replay(&db, job, 0)?;
            log.append(&db, opening.seeds)?;
            head.tally.add(&opening.seeds.tally);
        } else {
            head = PassHead { finished: start == Start::Nothing, ..last.unwrap_or_default() };
            log = Log::replay(&db, job, next_task)?;
        }
        db.execute("UPDATE job SET label = ? WHERE id = ?", params![opening.label, job])?;
        save_head(&db, &log, &head)?;
        transaction.commit()?;
        db.pragma_update(None, "synchronous", "FULL")?;

        let unfinished = |&(_, low, high): &(i64, i64, i64)| log::any_in(&log.pending, low as u64, high as u64);
        let unleased = Unleased {
            receipts: log::newest_receipts(&db, job)?.into(),
            entries: log::entries(&db, job, log::TASKS)?.into_iter().filter(unfinished).map(|(seq, ..)| seq).collect(),
            pending: log.pending.clone(),
            sent: log.sent.clone(),
        };
        let cookies = db
            .prepare("SELECT key, value FROM cookie WHERE job = ?")?
            .query_map([job], |row| row.try_into())?
            .collect::<Result<_, _>>()?;
        let has_memos = db.query_one("SELECT EXISTS (SELECT 1 FROM memo)", [], |row| row.get(0))?;
        let first_id = log.next_task;
        let frontier = Box::new(Self {
            job,
            stamp: (opening.identity as i64, head.number as i64),
            reader: Reader(Mutex::new(database::connect(state)?.0)),
            writer: Mutex::new(Writer { db, log, head: head.clone(), unsynced: !has_tables }),
            unleased: Mutex::new(unleased),
            cookies: Mutex::new(cookies),
            _lock: lock,
        });
        Ok(Opened { frontier, start, head, first_id, has_memos, identity: opening.identity, warning: None })
    }

    /// The folder's most recently active pass.
    pub fn glimpse(state: &Path) -> Result<Option<Glimpse>, Error> {
        if !state.join(database::FILE).exists() {
            return Ok(None);
        }
        let (db, true) = database::connect(state)? else { return Ok(None) };
        let _snapshot = db.unchecked_transaction()?;
        let select = "SELECT id, identity, label, head FROM job ORDER BY touched DESC, id DESC LIMIT 1";
        let row = db.query_row(select, [], |row| <(i64, [u8; 16], String, Vec<u8>)>::try_from(row)).optional()?;
        let Some((job, identity, label, head)) = row else { return Ok(None) };
        let mut failures = Vec::new();
        visit_failures(&db, job, &mut |_, bytes| {
            failures.push(bytes.to_vec());
            Ok(())
        })?;
        let lock = File::open(database::lock_path(state, u128::from_be_bytes(identity)));
        let running = lock.is_ok_and(|lock| lock.try_lock_shared().is_err());
        Ok(Some(Glimpse { label, head: decode(&head)?, running, failures, workers: Vec::new() }))
    }
}

impl Frontier for Sqlite {
    fn lease(&self, appetite: Appetite) -> Result<Lease, Error> {
        let mut unleased = self.unleased.lock();
        let db = self.reader.0.lock();
        if let Some(seq) = unleased.receipts.pop_front() {
            return Ok(Lease::Receipts(log::read(&db, seq)?.into()));
        }
        let mut tasks = Vec::new();
        while tasks.len() < appetite.most
            && let Some(seq) = unleased.entries.pop_front()
        {
            for pair in Packed::pairs(&log::read(&db, seq)?) {
                let (key, bytes) = pair?;
                let id = log::task_id(key)?;
                if unleased.pending.contains(id) {
                    tasks.push(Leased { id, bytes: bytes.to_vec(), sent: unleased.sent.contains(id) });
                }
            }
        }
        Ok(if tasks.is_empty() { Lease::Drained } else { Lease::Tasks(tasks) })
    }

    fn commit(&self, build: &mut dyn FnMut(&dyn Ledger) -> Result<Batch, Error>) -> Result<(), Error> {
        let Writer { db, log, head, unsynced } = &mut *self.writer.lock();
        if std::mem::take(unsynced) {
            db.execute_batch("PRAGMA wal_checkpoint")?;
        }
        let transaction = Transaction::new_unchecked(db, TransactionBehavior::Immediate)?;
        let batch = build(&*db)?;
        if !batch.is_empty() {
            log.append(db, &batch)?;
            self.store_indexed(db, &batch)?;
            head.tally.add(&batch.tally);
            save_head(db, log, head)?;
        }
        Ok(transaction.commit()?)
    }

    fn ledger(&self) -> &dyn Ledger {
        &self.reader
    }

    fn memo(&self, key: u128) -> Result<Option<Vec<u8>>, Error> {
        let db = self.reader.0.lock();
        let mut select = db.prepare_cached("SELECT data FROM memo WHERE key = ?")?;
        Ok(select.query_row([key.to_be_bytes()], |row| row.get(0)).optional()?)
    }

    fn cookies(&self) -> Result<Vec<CookieChange>, Error> {
        Ok(std::mem::take(&mut self.cookies.lock()))
    }

    fn seen(&self, visit: &mut dyn FnMut(u64) -> Result<(), Error>) -> Result<(), Error> {
        log::visit(&self.reader.0.lock(), self.job, log::SEEN, &mut |bytes| {
            bytes.as_chunks().0.iter().try_for_each(|&fingerprint| visit(u64::from_le_bytes(fingerprint)))
        })
    }

    fn rows(&self, channel: usize, visit: Visitor<'_>) -> Result<(), Error> {
        log::visit(&self.reader.0.lock(), self.job, log::ROWS + channel as i64, &mut |bytes| {
            visit(&uncompressed(bytes)?)
        })
    }

    fn failures(&self, visit: FailureVisitor<'_>) -> Result<(), Error> {
        visit_failures(&self.reader.0.lock(), self.job, visit)
    }

    fn finish(&self, worth_keeping: MemoTest<'_>) -> Result<(), Error> {
        let Writer { db, log, head, .. } = &mut *self.writer.lock();
        // If this commit is lost, the next run only writes the results again.
        db.pragma_update(None, "synchronous", "NORMAL")?;
        let transaction = Transaction::new_unchecked(db, TransactionBehavior::Immediate)?;
        head.finished = true;
        save_head(db, log, head)?;
        let clean = head.tally.total().failed == 0;
        if clean {
            db.execute("DELETE FROM log WHERE job = ?", [self.job])?;
            db.execute("UPDATE job SET spent = 1 WHERE id = ?", [self.job])?;
        } else {
            // `--retry-failed` needs the rows and fingerprints.
            db.execute("DELETE FROM log WHERE job = ? AND kind IN (?, ?)", [self.job, log::TASKS, log::RECEIPTS])?;
        }
        let (job, pass) = self.stamp;
        let mut stale = Vec::new();
        let mut select = db.prepare("SELECT rowid, data FROM memo WHERE job = ? AND pass < ?")?;
        let mut unused = select.query([job, if clean { pass } else { pass - GRACE_PASSES }])?;
        while let Some(row) = unused.next()? {
            if !worth_keeping(&*db, &row.get::<_, Vec<u8>>(1)?) {
                stale.push(row.get::<_, i64>(0)?);
            }
        }
        drop(unused);
        for memo in stale {
            db.prepare_cached("DELETE FROM memo WHERE rowid = ?")?.execute([memo])?;
        }
        let old = "SELECT id FROM job WHERE spent ORDER BY touched DESC LIMIT -1 OFFSET ?";
        db.execute(&format!("DELETE FROM cookie WHERE job IN ({old})"), [SPENT_JOBS])?;
        db.execute(&format!("DELETE FROM job WHERE id IN ({old})"), [SPENT_JOBS])?;
        // The pragma frees one page a step.
        let mut vacuum = db.prepare("PRAGMA incremental_vacuum")?;
        let mut pages = vacuum.raw_query();
        while pages.next()?.is_some() {}
        drop(pages);
        Ok(transaction.commit()?)
    }
}

impl Sqlite {
    /// Stores the parts of a batch that are looked up one by one.
    fn store_indexed(&self, db: &Connection, batch: &Batch) -> Result<(), Error> {
        for &task in &batch.mended {
            db.prepare_cached("DELETE FROM failure WHERE job = ? AND task = ?")?.execute([self.job, task as i64])?;
        }
        for (task, data) in &batch.failures {
            db.prepare_cached("REPLACE INTO failure VALUES (?, ?, ?)")?.execute((self.job, *task as i64, data))?;
        }
        for (key, value) in &batch.cookies {
            db.prepare_cached("REPLACE INTO cookie VALUES (?, ?, ?)")?.execute((self.job, key, value))?;
        }
        let (job, pass) = self.stamp;
        for (key, data) in &batch.memos {
            let key = key.to_be_bytes();
            match data {
                Some(data) => {
                    db.prepare_cached("REPLACE INTO memo VALUES (?, ?, ?, ?)")?.execute((key, job, pass, data))
                }
                None => db.prepare_cached("UPDATE memo SET job = ?, pass = ? WHERE key = ?")?.execute((job, pass, key)),
            }?;
        }
        Ok(())
    }
}

fn wait_for_lock(state: &Path, opening: &Opening<'_>) -> Result<File, Error> {
    // `status` holds the lock for an instant, and so may a process that was just killed.
    for _ in 0..10 {
        if let Some(lock) = database::lock(state, opening.identity)? {
            return Ok(lock);
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    Err(Error::Halted(format!(
        "{} is already running in this folder. `dipnet status` shows how far it is; --queue shares a job between processes",
        opening.label
    )))
}

fn save_head(db: &Connection, log: &Log, head: &PassHead) -> Result<(), Error> {
    db.prepare_cached("UPDATE job SET head = ?, next_task = ?, touched = ?, spent = 0 WHERE id = ?")?
        .execute(params![encode(head), log.next_task as i64, now_ms(), log.job])?;
    Ok(())
}

fn visit_failures(db: &Connection, job: i64, visit: FailureVisitor<'_>) -> Result<(), Error> {
    let mut select = db.prepare("SELECT task, data FROM failure WHERE job = ? ORDER BY task")?;
    let mut rows = select.query([job])?;
    while let Some(row) = rows.next()? {
        visit(row.get::<_, i64>(0)? as TaskId, &row.get::<_, Vec<u8>>(1)?)?;
    }
    Ok(())
}
