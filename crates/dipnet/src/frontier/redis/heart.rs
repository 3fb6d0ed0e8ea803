//! The heartbeat, by which the other workers know that this one lives.

use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use super::link::Link;
use crate::Error;

const BEAT_EVERY: Duration = Duration::from_secs(1);

/// Beats until it is dropped.
pub(super) struct Heart {
    _running: mpsc::Sender<()>,
}

impl Heart {
    pub fn start(link: Arc<Link>) -> Result<Self, Error> {
        let (running, stopped) = mpsc::channel();
        let started = std::thread::Builder::new().name("dipnet-heart".into()).spawn(move || beat(&link, &stopped));
        started.map_err(|cause| Error::Halted(format!("cannot start a thread: {cause}")))?;
        Ok(Self { _running: running })
    }
}

fn beat(link: &Link, stopped: &mpsc::Receiver<()>) {
    let mut beat_at = Instant::now();
    while stopped.recv_timeout(BEAT_EVERY) == Err(RecvTimeoutError::Timeout) && !link.is_fenced() {
        if std::mem::replace(&mut beat_at, Instant::now()).elapsed() > 3 * BEAT_EVERY {
            // Whatever held this worker up may have held up the others.
            link.unsettle();
        }
        // The threads that need Redis report its faults.
        let _ = link.run_once(&link.small("beat"));
    }
}
