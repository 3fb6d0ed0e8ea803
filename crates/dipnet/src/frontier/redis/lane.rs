//! Lanes, in which Redis queues tasks that wait for the same thing, and how much of each a worker should hold.

use std::collections::BTreeMap;
use std::time::Instant;

use foldhash::HashMap;

use super::link::Args;
use crate::Error;
use crate::frontier::{Appetite, Batch, Class, Leased, Packed, Route, TaskId};
use crate::stored::damaged;

/// A worker holds what it gets through in about this many seconds, besides what is in flight.
const HORIZON: f64 = 0.25;
/// Bounds a worker's memory when many slow hosts leave its slots idle.
const MOST_HELD: usize = 40_000;

/// A [`Route`] as bytes that sort in the order of leasing: class (1), rank (2), crawl (8), level (4), host (8).
pub(super) type Lane = [u8; 23];

fn lane(route: &Route) -> Lane {
    let mut lane = [0; 23];
    lane[0] = route.class as u8;
    lane[1..3].copy_from_slice(&(!route.priority).to_be_bytes());
    lane[3..11].copy_from_slice(&route.crawl.to_be_bytes());
    lane[11..15].copy_from_slice(&route.level.to_be_bytes());
    lane[15..].copy_from_slice(&route.host.to_be_bytes());
    lane
}

/// Adds a batch's tasks by lane. Each is stored as its id, its lane and its bytes.
pub(super) fn add_tasks(args: &mut Args, batch: &Batch) -> Result<(), Error> {
    let mut lanes = BTreeMap::<Lane, Vec<Vec<u8>>>::new();
    let routes = batch.routes.iter().copied().chain(std::iter::repeat(Route::default()));
    for (pair, route) in Packed::pairs(batch.tasks.bytes()).zip(routes) {
        let ((id, bytes), lane) = (pair?, lane(&route));
        lanes.entry(lane).or_default().push([id, &lane, bytes].concat());
    }
    args.groups(lanes);
    Ok(())
}

/// The tasks that this worker holds.
pub(super) struct Holdings {
    /// The leases and commits that led to these. A Redis that knows of fewer has lost writes.
    pub leases: u64,
    pub commits: u64,
    tasks: HashMap<TaskId, Lane>,
    lanes: HashMap<Lane, Load>,
    faded_at: Instant,
}

#[derive(Default)]
struct Load {
    held: usize,
    /// Finished tasks, fading over [`HORIZON`].
    lately: f64,
}

impl Holdings {
    pub fn new() -> Self {
        Self { leases: 0, commits: 0, tasks: HashMap::default(), lanes: HashMap::default(), faded_at: Instant::now() }
    }

    pub fn take(&mut self, stored: &[u8], sent: bool) -> Result<Leased, Error> {
        let parts = stored.split_first_chunk().and_then(|(id, rest)| Some((id, rest.split_first_chunk()?)));
        let (id, (lane, bytes)) = parts.ok_or_else(|| damaged(&"a cut task"))?;
        let id = TaskId::from_be_bytes(*id);
        self.tasks.insert(id, *lane);
        self.lanes.entry(*lane).or_default().held += 1;
        Ok(Leased { id, bytes: bytes.to_vec(), sent })
    }

    pub fn by_lane(&self, ids: &[TaskId]) -> BTreeMap<Lane, Vec<[u8; 8]>> {
        let mut lanes = BTreeMap::<_, Vec<_>>::new();
        for (id, lane) in ids.iter().filter_map(|id| Some((id, self.tasks.get(id)?))) {
            lanes.entry(*lane).or_default().push(id.to_be_bytes());
        }
        lanes
    }

    /// Notes a commit, and the tasks that it finished.
    pub fn release(&mut self, ids: &[TaskId]) {
        self.commits += 1;
        for id in ids {
            if let Some(load) = self.tasks.remove(id).and_then(|lane| self.lanes.get_mut(&lane)) {
                load.held -= 1;
                load.lately += 1.0;
            }
        }
    }

    /// Adds how much more this worker wants, in all and of each lane. `window` is its limit on one host.
    pub fn add_wants(&mut self, args: &mut Args, appetite: Appetite, window: usize, follows_alone: bool) {
        let fade = (-std::mem::replace(&mut self.faded_at, Instant::now()).elapsed().as_secs_f64() / HORIZON).exp();
        self.lanes.retain(|_, load| {
            load.lately *= fade;
            load.held > 0 || load.lately >= 0.5
        });
        // Half as many again as can be in flight, so that no slot waits for the next lease.
        let enough = |in_flight: usize, lately: f64| in_flight.saturating_add(in_flight.div_ceil(2) + lately as usize);
        let (held, lately) = (self.tasks.len(), self.lanes.values().map(|load| load.lately).sum());
        let wanted = enough(appetite.slots, lately).saturating_sub(held).max(appetite.idle_slots);
        let holds_links = self.lanes.iter().any(|(lane, load)| lane[0] == Class::Links as u8 && load.held > 0);
        let window = window.min(appetite.slots);
        args.number(wanted.min(appetite.most).min(MOST_HELD.max(appetite.slots).saturating_sub(held)));
        args.flag(appetite.idle_slots > 0).number(held).number(enough(window, 0.0));
        args.flag(follows_alone).flag(holds_links).number(self.lanes.len());
        for (lane, load) in &self.lanes {
            args.bytes(lane).number(load.held).number(enough(window, load.lately).saturating_sub(load.held));
        }
    }
}
