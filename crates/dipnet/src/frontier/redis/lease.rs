//! Asking Redis for work, and keeping the news that comes with the answer.

use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use super::link::LEASE;
use super::{Redis, sum};
use crate::Error;
use crate::frontier::{Appetite, CookieChange, Lease, Tally};
use crate::stored::decode;

/// A worker that is given nothing asks again after a pause that grows between these, or after its own next commit.
const SHORTEST_PAUSE: Duration = Duration::from_millis(4);
pub(super) const LONGEST_PAUSE: Duration = Duration::from_millis(40);
const TALLY_EVERY: Duration = Duration::from_millis(200);

/// The number of the newest change, and the changes.
pub(super) type Cookies = (u64, Vec<Vec<u8>>);

/// What leases have brought.
pub(super) struct Reader {
    asked_at: Instant,
    pause: Duration,
    cookie_cursor: u64,
    pub cookies: Vec<CookieChange>,
    tallied_at: Instant,
    /// The counts of all but this worker: as last read, and as last passed on.
    pub others: Tally,
    told: Tally,
}

impl Reader {
    pub fn new(tally: &Tally, cookies: Cookies) -> Result<Self, Error> {
        let mut reader = Self {
            asked_at: Instant::now(),
            pause: Duration::ZERO,
            cookie_cursor: 0,
            cookies: Vec::new(),
            tallied_at: Instant::now(),
            others: tally.clone(),
            told: tally.clone(),
        };
        reader.note_cookies(cookies).map(|()| reader)
    }

    /// What the others have added to the counts since the last call.
    pub fn news(&mut self) -> Tally {
        self.others.since(&std::mem::replace(&mut self.told, self.others.clone()))
    }

    fn note_cookies(&mut self, (newest, changes): Cookies) -> Result<(), Error> {
        self.cookie_cursor = newest;
        changes.iter().try_for_each(|change| decode(change).map(|change| self.cookies.push(change)))
    }
}

impl Redis {
    pub(super) fn ask_for_work(&self, appetite: Appetite) -> Result<Lease, Error> {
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
}
