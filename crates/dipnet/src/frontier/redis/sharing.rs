//! A worker's dealings with the others, outside leases and commits.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashSet;

use super::Redis;
use crate::Error;
use crate::frontier::{Caller, Sharing, Tally};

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
        self.reader.lock().news()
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
