//! The folder's ledger, as one Redis hash.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use foldhash::HashMap;

use super::Redis;
use super::lease::LONGEST_PAUSE;
use super::link::Args;
use crate::Error;
use crate::frontier::{Ledger, Shelf};

/// Past this many bytes, a commit's writes go ahead of it. Only kept rows are so large, and their index comes last.
const MOST_UNSENT: usize = 8 << 20;

type Entries = HashMap<Vec<u8>, Option<Vec<u8>>>;

fn field(shelf: Shelf, key: &[u8]) -> Vec<u8> {
    [&[shelf as u8], key].concat()
}

fn add_writes(args: &mut Args, writes: &Entries) {
    args.list(writes.iter().filter_map(|(field, value)| Some([field, value.as_ref()?])).flatten());
    args.list(writes.iter().filter(|(_, value)| value.is_none()).map(|(field, _)| field));
}

impl Redis {
    fn write(&self, writes: &Entries) -> Result<(), Error> {
        let mut args = self.link.small("write");
        add_writes(&mut args, writes);
        self.link.run(&args)
    }
}

impl Ledger for Redis {
    fn get(&self, shelf: Shelf, key: &[u8]) -> Result<Option<Vec<u8>>, Error> {
        self.link.query(redis::cmd("HGET").arg(format!("{}:ledger", self.folder)).arg(field(shelf, key)))
    }

    fn put(&self, shelf: Shelf, key: &[u8], value: Option<&[u8]>) -> Result<(), Error> {
        self.write(&[(field(shelf, key), value.map(<[u8]>::to_vec))].into_iter().collect())
    }

    fn swap(&self, shelf: Shelf, key: &[u8], was: Option<&[u8]>, value: &[u8]) -> Result<bool, Error> {
        let mut args = self.link.small("swap");
        self.link.run(args.bytes(field(shelf, key)).flag(was.is_some()).bytes(was.unwrap_or_default()).bytes(value))
    }
}

/// The ledger during a commit. Reserved entries cost no round trip, and their changes are stored with the batch.
pub(super) struct Draft<'a> {
    redis: &'a Redis,
    reserved: RefCell<Entries>,
    writes: RefCell<Entries>,
    unsent: Cell<usize>,
}

impl<'a> Draft<'a> {
    pub fn new(redis: &'a Redis) -> Self {
        Self { redis, reserved: RefCell::default(), writes: RefCell::default(), unsent: Cell::new(0) }
    }

    pub fn is_untouched(&self) -> bool {
        self.reserved.borrow().is_empty() && self.writes.borrow().is_empty()
    }

    pub fn add_writes(&self, args: &mut Args) {
        add_writes(args, &self.writes.borrow());
    }
}

impl Ledger for Draft<'_> {
    fn reserve(&self, shelf: Shelf, keys: &mut dyn Iterator<Item = String>) -> Result<(), Error> {
        let (link, fields) = (&self.redis.link, keys.map(|key| field(shelf, key.as_bytes())).collect::<Vec<_>>());
        if fields.is_empty() {
            return Ok(());
        }
        let mut args = link.small("reserve");
        args.list(&fields);
        // Another worker's locks last for one commit, or until it is declared dead.
        let mut pause = Duration::from_millis(1);
        loop {
            match link.run::<Option<Vec<Option<Vec<u8>>>>>(&args)? {
                Some(entries) => {
                    self.reserved.borrow_mut().extend(fields.into_iter().zip(entries));
                    return Ok(());
                }
                None if pause == LONGEST_PAUSE && link.stopping() => {
                    return Err(Error::Halted("another worker was still naming the same files".into()));
                }
                None => std::thread::sleep(pause),
            }
            pause = (pause * 2).min(LONGEST_PAUSE);
        }
    }

    fn get(&self, shelf: Shelf, key: &[u8]) -> Result<Option<Vec<u8>>, Error> {
        let field = field(shelf, key);
        let known =
            [&self.writes, &self.reserved].into_iter().find_map(|entries| entries.borrow().get(&field).cloned());
        known.map_or_else(|| self.redis.get(shelf, key), Ok)
    }

    fn put(&self, shelf: Shelf, key: &[u8], value: Option<&[u8]>) -> Result<(), Error> {
        self.writes.borrow_mut().insert(field(shelf, key), value.map(<[u8]>::to_vec));
        if matches!(shelf, Shelf::Kept) {
            self.unsent.set(self.unsent.get() + value.map_or(0, <[u8]>::len));
        }
        if self.unsent.get() > MOST_UNSENT {
            self.unsent.set(0);
            self.redis.write(&self.writes.take())?;
        }
        Ok(())
    }

    fn swap(&self, shelf: Shelf, key: &[u8], was: Option<&[u8]>, value: &[u8]) -> Result<bool, Error> {
        if self.reserved.borrow().contains_key(&field(shelf, key)) {
            return self.put(shelf, key, Some(value)).map(|()| true);
        }
        self.redis.swap(shelf, key, was, value)
    }
}
