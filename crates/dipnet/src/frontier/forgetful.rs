//! The frontier of a run that keeps no state.

use parking_lot::Mutex;

use super::{
    Appetite, Batch, CookieChange, FailureVisitor, Frontier, Lease, Leased, Ledger, MemoTest, Opened, Opening, Packed,
    PassHead, Shelf, Start, TaskId, Visitor,
};
use crate::Error;

/// Hands over the first tasks, and then remembers nothing.
pub(crate) struct Forgetful {
    seeds: Mutex<Vec<Leased>>,
}

impl Forgetful {
    pub fn open(opening: &Opening<'_>) -> Result<Opened, Error> {
        let seeds = Packed::pairs(opening.seeds.tasks.bytes())
            .zip(0..)
            .map(|(pair, id)| Ok(Leased { id, bytes: pair?.1.to_vec(), sent: false }))
            .collect::<Result<Vec<_>, Error>>()?;
        Ok(Opened {
            first_id: seeds.len() as TaskId,
            frontier: Box::new(Self { seeds: Mutex::new(seeds) }),
            start: Start::New,
            head: PassHead { tally: opening.seeds.tally.clone(), ..PassHead::after(None, opening) },
            has_memos: false,
            identity: opening.identity,
            warning: None,
        })
    }
}

impl Frontier for Forgetful {
    fn lease(&self, _: Appetite) -> Result<Lease, Error> {
        let seeds = std::mem::take(&mut *self.seeds.lock());
        Ok(if seeds.is_empty() { Lease::Drained } else { Lease::Tasks(seeds) })
    }

    fn commit(&self, build: &mut dyn FnMut(&dyn Ledger) -> Result<Batch, Error>) -> Result<(), Error> {
        build(self).map(drop)
    }

    fn ledger(&self) -> &dyn Ledger {
        self
    }

    fn memo(&self, _: u128) -> Result<Option<Vec<u8>>, Error> {
        Ok(None)
    }

    fn cookies(&self) -> Result<Vec<CookieChange>, Error> {
        Ok(Vec::new())
    }

    fn seen(&self, _: &mut dyn FnMut(u64) -> Result<(), Error>) -> Result<(), Error> {
        Ok(())
    }

    fn rows(&self, _: usize, _: Visitor<'_>) -> Result<(), Error> {
        Ok(())
    }

    fn failures(&self, _: FailureVisitor<'_>) -> Result<(), Error> {
        Ok(())
    }

    fn finish(&self, _: MemoTest<'_>) -> Result<(), Error> {
        Ok(())
    }
}

impl Ledger for Forgetful {
    fn get(&self, _: Shelf, _: &[u8]) -> Result<Option<Vec<u8>>, Error> {
        Ok(None)
    }

    fn put(&self, _: Shelf, _: &[u8], _: Option<&[u8]>) -> Result<(), Error> {
        Ok(())
    }

    fn swap(&self, _: Shelf, _: &[u8], _: Option<&[u8]>, _: &[u8]) -> Result<bool, Error> {
        Ok(true)
    }
}
