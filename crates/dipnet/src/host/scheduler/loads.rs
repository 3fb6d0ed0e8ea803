//! The scheduler's side of [`crate::host::load`]: slots for what a rendered page loads.

use super::{Job, Scheduler};
use crate::host::queue::Terms;
use crate::host::{HostKey, Seconds};

impl<J: Job> Scheduler<J> {
    /// Notes that a slot on a host has begun, or ceased, to linger.
    pub fn linger(&mut self, at: usize, begins: bool) {
        for count in [&mut self.lingering, &mut self.seats[at].host.lingering] {
            *count = if begins { *count + 1 } else { *count - 1 };
        }
    }

    /// Holds a host's queue back for a page's load, until [`Scheduler::end_await`]. Gives the host's seat.
    pub fn await_load(&mut self, now: Seconds, key: &HostKey) -> usize {
        let at = self.seats.find(now, key, &self.limits);
        self.seats[at].host.awaited += 1;
        self.review(now, at);
        at
    }

    pub fn end_await(&mut self, now: Seconds, at: usize) {
        self.seats[at].host.awaited -= 1;
        self.review(now, at);
    }

    /// Takes a slot for a load, or gives the wait for one; infinity if a request must end first.
    pub fn start_load(&mut self, now: Seconds, at: usize) -> Result<(), Seconds> {
        let host = &mut self.seats[at].host;
        let full = self.running - self.lingering >= self.limits.slots;
        let opens = if full { Seconds::INFINITY } else { host.opens_beside(host.running - host.lingering) };
        if opens > now {
            return Err(opens - now);
        }
        self.running += 1;
        host.send(now, &Terms { priority: Terms::FIRST, ..Terms::default() }, &self.limits);
        Ok(())
    }
}
