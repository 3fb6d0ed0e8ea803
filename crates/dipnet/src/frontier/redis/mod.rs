//! The frontier of many processes, in Redis.
//!
//! Fencing is by worker, not by task: a worker beats once a second, and whoever leases next dismisses one that has
//! been silent for ten. Its tasks and receipts go back, and all that it sends afterwards is refused. Each change is one
//! Lua script, which can be sent again if its answer is lost.

mod commit;
mod heart;
mod lane;
mod lease;
mod ledger;
mod link;
mod memos;
mod open;
mod scan;
mod sharing;
#[cfg(test)]
pub(super) mod tests;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use parking_lot::Mutex;

use self::commit::Writer;
use self::heart::Heart;
use self::lane::Holdings;
use self::lease::{Cookies, Reader};
use self::link::Link;
use self::memos::Memos;
pub(crate) use self::open::Queue;
use super::{
    Appetite, Batch, CookieChange, FailureVisitor, Frontier, Lease, Ledger, PassHead, Sharing, Tally, Visitor,
};
use crate::Error;
use crate::stored::decode;

/// The most that a host's window grows to by itself.
const USUAL_WINDOW: usize = 32;

pub(crate) struct Redis {
    link: Arc<Link>,
    /// What the keys of the output folder, and those of the job in it, begin with.
    folder: String,
    job: String,
    memos: Memos,
    window: usize,
    follows_alone: bool,
    receipt_life: Duration,
    reader: Mutex<Reader>,
    writer: Mutex<Writer>,
    holdings: Mutex<Holdings>,
    /// A commit since the last lease may have made room, or new tasks.
    has_committed: AtomicBool,
    /// `None` once this worker has left.
    heart: Mutex<Option<Heart>>,
}

impl Redis {
    fn new(
        link: Link,
        queue: &Queue<'_>,
        (folder, job): (String, String),
        (identity, head): (u128, &PassHead),
        cookies: Cookies,
    ) -> Result<Self, Error> {
        let link = Arc::new(link);
        Ok(Self {
            heart: Mutex::new(Some(Heart::start(link.clone())?)),
            memos: Memos::new(&folder, identity, head.number),
            link,
            folder,
            job,
            window: queue.settings.per_host.unwrap_or(USUAL_WINDOW),
            follows_alone: queue.follows_alone,
            receipt_life: queue.receipt_life,
            reader: Mutex::new(Reader::new(&head.tally, cookies)?),
            writer: Mutex::default(),
            holdings: Mutex::new(Holdings::new()),
            has_committed: AtomicBool::new(false),
        })
    }
}

impl Frontier for Redis {
    fn sharing(&self) -> Option<&dyn Sharing> {
        Some(self)
    }

    fn lease(&self, appetite: Appetite) -> Result<Lease, Error> {
        self.ask_for_work(appetite)
    }

    fn commit(&self, build: &mut dyn FnMut(&dyn Ledger) -> Result<Batch, Error>) -> Result<(), Error> {
        self.store(build)
    }

    fn ledger(&self) -> &dyn Ledger {
        self
    }

    fn memo(&self, key: u128) -> Result<Option<Vec<u8>>, Error> {
        self.memos.get(&self.link, key)
    }

    fn cookies(&self) -> Result<Vec<CookieChange>, Error> {
        Ok(std::mem::take(&mut self.reader.lock().cookies))
    }

    // Fingerprints stay in Redis, where `first_visits` asks for them.
    fn seen(&self, _: &mut dyn FnMut(u64) -> Result<(), Error>) -> Result<(), Error> {
        Ok(())
    }

    fn rows(&self, channel: usize, visit: Visitor<'_>) -> Result<(), Error> {
        scan::rows(&self.link, &self.job, channel, visit)
    }

    fn failures(&self, visit: FailureVisitor<'_>) -> Result<(), Error> {
        scan::failures(&self.link, &self.job, visit)
    }

    fn finish(&self, worth_keeping: &dyn Fn(&dyn Ledger, &[u8]) -> bool) -> Result<(), Error> {
        let failed = self.reader.lock().others.total().failed + self.writer.lock().tally.total().failed;
        self.memos.forget_unused(&self.link, failed > 0, &|memo| worth_keeping(self, memo))?;
        self.link.run(&self.link.small("finish"))
    }
}

impl Drop for Redis {
    fn drop(&mut self) {
        self.leave();
    }
}

fn sum<'a>(tallies: impl IntoIterator<Item = &'a Vec<u8>>) -> Result<Tally, Error> {
    let mut sum = Tally::default();
    tallies.into_iter().try_for_each(|tally| decode(tally).map(|tally| sum.add(&tally)))?;
    Ok(sum)
}
