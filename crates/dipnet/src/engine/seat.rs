//! Counting the tasks that are in memory, between leaving the backlog and being recorded.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use super::watch::Watch;

/// One step's tasks on one host.
pub(super) struct Lane {
    seated: AtomicUsize,
    hall: Arc<Hall>,
}

/// All lanes.
pub(super) struct Hall {
    seated: AtomicUsize,
    /// A panic took a task before it was recorded, so the pass must not count as finished.
    pub lost_one: AtomicBool,
    watch: Arc<Watch>,
}

/// Held by a task until what it did has been recorded.
pub(super) struct Seat(Arc<Lane>);

impl Hall {
    pub fn new(watch: Arc<Watch>) -> Arc<Self> {
        Arc::new(Self { seated: AtomicUsize::new(0), lost_one: AtomicBool::new(false), watch })
    }

    pub fn seated(&self) -> usize {
        self.seated.load(SeqCst)
    }

    pub fn lane(self: &Arc<Self>) -> Arc<Lane> {
        Arc::new(Lane { seated: AtomicUsize::new(0), hall: self.clone() })
    }
}

impl Lane {
    pub fn seated(&self) -> usize {
        self.seated.load(SeqCst)
    }

    pub fn seat(self: &Arc<Self>) -> Seat {
        self.seated.fetch_add(1, SeqCst);
        self.hall.seated.fetch_add(1, SeqCst);
        Seat(self.clone())
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.0.hall.lost_one.store(true, SeqCst);
        }
        self.0.hall.seated.fetch_sub(1, SeqCst);
        // Waking the loop for every request would cost more than the request's share of its work.
        if (self.0.seated.fetch_sub(1, SeqCst) - 1).is_multiple_of(256) {
            self.0.hall.watch.wake.raise();
        }
    }
}
