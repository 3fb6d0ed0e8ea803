//! A pass as a log of blobs, a few for each batch: a table row for each request would cost half as much as the request.

use roaring::RoaringTreemap;
use rusqlite::{Connection, OptionalExtension, params};
use twox_hash::XxHash3_64;

use crate::Error;
use crate::frontier::{Batch, Packed, RECEIPT_LIFE, TaskId, Visitor, now_ms};
use crate::stored::{compressed, damaged, decode, encode};

pub(super) const TASKS: i64 = 0;
const CHANGES: i64 = 1;
pub(super) const SEEN: i64 = 2;
pub(super) const RECEIPTS: i64 = 3;
/// Row channels count on from here.
pub(super) const ROWS: i64 = 16;

/// Changes are folded into one entry after this many, so that resuming stays quick.
const CHANGES_PER_SNAPSHOT: u32 = 256;
const RECEIPT_LIFE_MS: i64 = RECEIPT_LIFE.as_millis() as i64;

/// One job's log, and the sets that replaying it gives.
pub(super) struct Log {
    pub job: i64,
    pub pending: RoaringTreemap,
    pub sent: RoaringTreemap,
    pub next_task: TaskId,
    changes: u32,
}

impl Log {
    pub fn replay(db: &Connection, job: i64, next_task: TaskId) -> Result<Self, Error> {
        let mut log = Self { job, pending: RoaringTreemap::new(), sent: RoaringTreemap::new(), next_task, changes: 0 };
        visit(db, job, CHANGES, &mut |bytes| {
            let (added, done, sent): (Vec<u8>, Vec<u8>, Vec<(TaskId, bool)>) = decode(bytes)?;
            log.apply(&read_set(&added)?, &read_set(&done)?, &sent);
            Ok(())
        })?;
        Ok(log)
    }

    pub fn append(&mut self, db: &Connection, batch: &Batch) -> Result<(), Error> {
        let ids = Packed::pairs(batch.tasks.bytes()).map(|pair| task_id(pair?.0));
        let (mut added, mut done) = (set_of(ids.collect::<Result<_, _>>()?), set_of(batch.done.clone()));
        self.apply(&added, &done, &batch.sent);
        if let Some((low, high)) = added.min().zip(added.max()) {
            self.next_task = self.next_task.max(high + 1);
            if any_in(&self.pending, low, high) {
                self.insert(db, TASKS, (low as i64, high as i64), batch.tasks.bytes())?;
            }
        }
        if self.changes >= CHANGES_PER_SNAPSHOT {
            self.snapshot(db)?;
        } else {
            self.insert(db, CHANGES, (0, 0), &encode(&(write_set(&mut added), write_set(&mut done), &batch.sent)))?;
        }
        let seen: Vec<u8> = batch.seen.iter().flat_map(|fingerprint| fingerprint.to_le_bytes()).collect();
        self.insert(db, SEEN, (0, 0), &seen)?;
        self.insert(db, RECEIPTS, (now_ms(), 0), batch.receipts.bytes())?;
        for (kind, rows) in (ROWS..).zip(&batch.rows) {
            self.insert(db, kind, (0, 0), compressed(rows.bytes()).as_deref().unwrap_or(rows.bytes()))?;
        }
        Ok(())
    }

    fn apply(&mut self, added: &RoaringTreemap, done: &RoaringTreemap, sent: &[(TaskId, bool)]) {
        for &(task, is_sent) in sent {
            let _changed = if is_sent { self.sent.insert(task) } else { self.sent.remove(task) };
        }
        self.pending |= added;
        self.pending -= done;
        self.sent -= done;
        self.changes += 1;
    }

    /// Replaces all changes by their sum, and drops finished tasks and old receipts.
    fn snapshot(&mut self, db: &Connection) -> Result<(), Error> {
        db.execute("DELETE FROM log WHERE job = ? AND kind = ?", [self.job, CHANGES])?;
        let sent: Vec<_> = self.sent.iter().map(|task| (task, true)).collect();
        let sum = encode(&(write_set(&mut self.pending), write_set(&mut RoaringTreemap::new()), sent));
        self.insert(db, CHANGES, (0, 0), &sum)?;
        self.changes = 0;
        for (seq, low, high) in entries(db, self.job, TASKS)? {
            if !any_in(&self.pending, low as u64, high as u64) {
                db.prepare_cached("DELETE FROM log WHERE seq = ?")?.execute([seq])?;
            }
        }
        let oldest = now_ms() - RECEIPT_LIFE_MS;
        db.execute("DELETE FROM log WHERE job = ? AND kind = ? AND low < ?", [self.job, RECEIPTS, oldest])?;
        Ok(())
    }

    fn insert(&self, db: &Connection, kind: i64, (low, high): (i64, i64), data: &[u8]) -> Result<(), Error> {
        if !data.is_empty() {
            db.prepare_cached("INSERT INTO log (job, kind, low, high, sum, data) VALUES (?, ?, ?, ?, ?, ?)")?
                .execute(params![self.job, kind, low, high, XxHash3_64::oneshot(data) as i64, data])?;
        }
        Ok(())
    }
}

/// The receipts whose files may not have reached the disk, newest first.
pub(super) fn newest_receipts(db: &Connection, job: i64) -> Result<Vec<i64>, Error> {
    let all = entries(db, job, RECEIPTS)?;
    let oldest = all.last().map_or(0, |&(_, time, _)| time - RECEIPT_LIFE_MS);
    Ok(all.iter().rev().filter(|&&(_, time, _)| time >= oldest).map(|&(seq, ..)| seq).collect())
}

/// Each entry's `seq`, `low` and `high`, oldest first.
pub(super) fn entries(db: &Connection, job: i64, kind: i64) -> Result<Vec<(i64, i64, i64)>, Error> {
    let mut select = db.prepare_cached("SELECT seq, low, high FROM log WHERE job = ? AND kind = ? ORDER BY seq")?;
    Ok(select.query_map([job, kind], |row| row.try_into())?.collect::<Result<_, _>>()?)
}

pub(super) fn read(db: &Connection, seq: i64) -> Result<Vec<u8>, Error> {
    let mut select = db.prepare_cached("SELECT sum, data FROM log WHERE seq = ?")?;
    match select.query_row([seq], |row| <(i64, Vec<u8>)>::try_from(row)).optional()? {
        Some((sum, data)) if sum == XxHash3_64::oneshot(&data) as i64 => Ok(data),
        Some(_) => Err(damaged(&"a wrong checksum")),
        None => Ok(Vec::new()),
    }
}

pub(super) fn visit(db: &Connection, job: i64, kind: i64, visit: Visitor<'_>) -> Result<(), Error> {
    entries(db, job, kind)?.into_iter().try_for_each(|(seq, ..)| visit(&read(db, seq)?))
}

pub(super) fn task_id(key: &[u8]) -> Result<TaskId, Error> {
    key.try_into().map(TaskId::from_be_bytes).map_err(|cause| damaged(&cause))
}

pub(super) fn any_in(set: &RoaringTreemap, low: u64, high: u64) -> bool {
    set.contains(low) || set.rank(high) > set.rank(low)
}

fn set_of(mut ids: Vec<TaskId>) -> RoaringTreemap {
    ids.sort_unstable();
    ids.dedup();
    RoaringTreemap::from_sorted_iter(ids).expect("the ids were just sorted")
}

fn write_set(set: &mut RoaringTreemap) -> Vec<u8> {
    set.optimize();
    let mut bytes = Vec::with_capacity(set.serialized_size());
    set.serialize_into(&mut bytes).expect("writing to memory cannot fail");
    bytes
}

fn read_set(bytes: &[u8]) -> Result<RoaringTreemap, Error> {
    RoaringTreemap::deserialize_from(bytes).map_err(|cause| damaged(&cause))
}
