//! Storing a batch in Redis.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Instant;

use super::ledger::Draft;
use super::link::{Args, COMMIT};
use super::{Redis, lane};
use crate::Error;
use crate::frontier::{Batch, Ledger, Tally, TaskId};
use crate::stored::encode;

#[derive(Default)]
pub(super) struct Writer {
    /// This worker's counts. Redis keeps each worker's as a blob, and never adds them up.
    pub tally: Tally,
    /// When each of this worker's stored receipts was committed.
    receipts: VecDeque<Instant>,
}

impl Redis {
    pub(super) fn store(&self, build: &mut dyn FnMut(&dyn Ledger) -> Result<Batch, Error>) -> Result<(), Error> {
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
        self.memos.add_changes(args, batch);

        let outlived = writer.receipts.partition_point(|committed| committed.elapsed() >= self.receipt_life);
        writer.receipts.drain(..outlived);
        writer.receipts.extend((!batch.receipts.is_empty()).then(Instant::now));
        args.bytes(batch.receipts.bytes()).number(outlived).number(batch.cookies.len());
        batch.cookies.iter().fold(args, |args, change| args.bytes(&change.0).bytes(encode(change)));
        Ok(())
    }
}
