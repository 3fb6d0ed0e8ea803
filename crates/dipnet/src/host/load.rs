//! Turns for what a rendered page loads.
//!
//! A page keeps its slot while it is rendered, so loads that queued like other requests could wait for ever behind the
//! pages that need them. Instead such a slot *lingers*: it keeps new requests out, and leaves its room to loads.

use std::time::Duration;

use super::{HostKey, Slot, Turn};

/// How often a load looks for room on a full host. Loads are few, and slow beside this.
const LOOK_AGAIN: Duration = Duration::from_millis(4);

impl Turn {
    /// Says that this attempt sends nothing of its own until the guard is dropped.
    pub fn linger(&self) -> impl Send {
        self.shared.lock().0.scheduler.linger(self.host, true);
        OnDrop(move || self.shared.lock().0.scheduler.linger(self.host, false))
    }

    /// Waits until a load may go to `host`, ahead of its queue and within all of its limits.
    pub async fn load(&self, host: HostKey) -> Slot {
        let host = {
            let (mut state, now) = self.shared.lock();
            state.scheduler.await_load(now, &host)
        };
        let _awaited = OnDrop(|| {
            let (mut state, now) = self.shared.lock();
            state.scheduler.end_await(now, host);
            self.shared.dispatch(state, now);
        });
        loop {
            let started = {
                let (mut state, now) = self.shared.lock();
                state.scheduler.start_load(now, host)
            };
            match started {
                Ok(()) => return Slot { shared: self.shared.clone(), host },
                Err(wait) => tokio::time::sleep(Duration::try_from_secs_f64(wait).unwrap_or(LOOK_AGAIN)).await,
            }
        }
    }
}

struct OnDrop<F: FnMut()>(F);

impl<F: FnMut()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        self.0();
    }
}
