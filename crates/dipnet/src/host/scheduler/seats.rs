//! The table of hosts. A host keeps its index for as long as it has requests.

use std::ops::{Index, IndexMut};

use foldhash::HashMap;

use super::Limits;
use super::timers::Timer;
use crate::host::state::Host;
use crate::host::{HostKey, Seconds};

/// The idle hosts whose pace is remembered.
const IDLE_HOSTS: usize = 1024;

/// Requests in flight, place and index: a free slot goes to the host that holds the fewest.
pub(super) type Rank = (usize, u64, usize);

/// A host, and its standing among the others.
pub(super) struct Seat<J> {
    pub host: Host<J>,
    /// Breaks ties for a slot; lower is first.
    pub place: u64,
    pub stint_ends: Option<Seconds>,
    /// Where the scheduler has filed it.
    pub ready: Option<Rank>,
    pub timer: Option<Timer>,
}

pub(super) struct Seats<J> {
    seats: Vec<Seat<J>>,
    index: HashMap<HostKey, usize>,
    /// The seat last asked for, which is nearly always the next one too.
    latest: usize,
    vacant: Vec<usize>,
    sweep_at: usize,
    last_place: u64,
}

impl<J> Seats<J> {
    pub fn new() -> Self {
        let (seats, index, vacant) = Default::default();
        Self { seats, index, latest: 0, vacant, sweep_at: 2 * IDLE_HOSTS, last_place: 0 }
    }

    /// Every seat, by index. Vacant ones hold an idle host.
    pub fn all(&self) -> &[Seat<J>] {
        &self.seats
    }

    /// A host's index, which it is given if it has none.
    pub fn find(&mut self, now: Seconds, key: &HostKey, limits: &Limits) -> usize {
        if self.seats.get(self.latest).is_none_or(|seat| seat.host.key != *key) {
            self.latest = self.index.get(key).copied().unwrap_or_else(|| self.add(now, key, limits));
        }
        self.latest
    }

    /// Puts a host behind all others that hold as many slots.
    pub fn end_stint(&mut self, at: usize) {
        self.last_place += 1;
        (self.seats[at].place, self.seats[at].stint_ends) = (self.last_place, None);
    }

    fn add(&mut self, now: Seconds, key: &HostKey, limits: &Limits) -> usize {
        if self.index.len() >= self.sweep_at {
            self.forget_idle_hosts(now);
        }
        self.last_place += 1;
        let host = Host::new(key.clone(), limits);
        let seat = Seat { host, place: self.last_place, stint_ends: None, ready: None, timer: None };
        let at = self.vacant.pop().unwrap_or(self.seats.len());
        match self.seats.get_mut(at) {
            Some(vacant) => *vacant = seat,
            None => self.seats.push(seat),
        }
        self.index.insert(key.clone(), at);
        at
    }

    /// Keeps the newest idle hosts, and any that is still owed a pause.
    fn forget_idle_hosts(&mut self, now: Seconds) {
        let is_done = |host: &Host<J>| host.is_idle() && host.opens() <= now;
        let mut idle: Vec<usize> = self.index.values().copied().filter(|&at| is_done(&self.seats[at].host)).collect();
        idle.sort_unstable_by_key(|&at| self.seats[at].place);
        idle.truncate(idle.len().saturating_sub(IDLE_HOSTS));
        for &at in &idle {
            self.index.remove(&self.seats[at].host.key);
        }
        self.vacant.append(&mut idle);
        self.sweep_at = 2 * self.index.len().max(IDLE_HOSTS);
    }
}

impl<J> Index<usize> for Seats<J> {
    type Output = Seat<J>;

    fn index(&self, at: usize) -> &Seat<J> {
        &self.seats[at]
    }
}

impl<J> IndexMut<usize> for Seats<J> {
    fn index_mut(&mut self, at: usize) -> &mut Seat<J> {
        &mut self.seats[at]
    }
}
