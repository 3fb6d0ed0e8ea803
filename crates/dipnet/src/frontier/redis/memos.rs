//! The folder's memos, as one Redis hash. Each begins with a stamp: the job and the pass that last used it.

use super::link::{Args, Link};
use super::scan;
use crate::Error;
use crate::frontier::{Batch, GRACE_PASSES};

const STAMP_LEN: usize = 16;

pub(super) struct Memos {
    key: String,
    job: u64,
    pass: u64,
}

impl Memos {
    pub fn new(folder: &str, identity: u128, pass: u64) -> Self {
        Self { key: format!("{folder}:memos"), job: identity as u64, pass }
    }

    pub fn get(&self, link: &Link, key: u128) -> Result<Option<Vec<u8>>, Error> {
        let stamped: Option<Vec<u8>> = link.query(redis::cmd("HGET").arg(&self.key).arg(&key.to_be_bytes()[..]))?;
        Ok(stamped.and_then(|memo| Some(memo.get(STAMP_LEN..)?.to_vec())))
    }

    /// Adds the stamp, a batch's new memos and the keys of those that it used, for `commit.lua`.
    pub fn add_changes(&self, args: &mut Args, batch: &Batch) {
        let stamp = [self.job, self.pass].map(u64::to_be_bytes).concat();
        let (new, used): (Vec<_>, Vec<_>) = batch.memos.iter().partition(|(_, memo)| memo.is_some());
        args.bytes(&stamp).number(2 * new.len());
        for (key, memo) in new {
            args.bytes(key.to_be_bytes()).bytes([&stamp, memo.as_deref().unwrap_or_default()].concat());
        }
        args.list(used.iter().map(|(key, _)| key.to_be_bytes()));
    }

    /// Drops the job's memos that this pass did not use, unless `worth_keeping`. After failures, recent ones stay.
    pub fn forget_unused(&self, link: &Link, failed: bool, worth_keeping: &dyn Fn(&[u8]) -> bool) -> Result<(), Error> {
        let before = self.pass.saturating_sub(if failed { GRACE_PASSES as u64 } else { 0 });
        if before <= 1 {
            return Ok(());
        }
        let is_stale =
            |memo: &[u8]| match memo.split_at_checked(STAMP_LEN).map(|(stamp, memo)| (stamp.as_chunks().0, memo)) {
                Some((&[job, pass], memo)) => {
                    u64::from_be_bytes(job) == self.job && u64::from_be_bytes(pass) < before && !worth_keeping(memo)
                }
                _ => true,
            };
        scan::hash(link, &self.key, &mut |memos| {
            let stale = memos.iter().filter(|(_, memo)| is_stale(memo)).map(|(key, _)| key);
            link.run(link.small("forget").list(stale))
        })
    }
}
