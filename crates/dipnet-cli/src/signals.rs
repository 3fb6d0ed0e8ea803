//! Ctrl-C and `SIGTERM`: the first stops the run cleanly, and the second ends the process.

use std::io;
use std::sync::{Mutex, MutexGuard, Once, PoisonError, mpsc};

use dipnet::Monitor;

use crate::exit::Exit;

/// The run that the next signal stops. Without one, nothing would be gained by waiting.
static STOPPABLE: Mutex<Option<Monitor>> = Mutex::new(None);

/// While this lives, a signal stops its run.
pub struct Guard(());

impl Guard {
    pub fn new(run: Monitor) -> Self {
        *stoppable() = Some(run);
        Self(())
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        stoppable().take();
    }
}

fn stoppable() -> MutexGuard<'static, Option<Monitor>> {
    STOPPABLE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Starts to handle signals, on a thread of their own because the main one may be stuck on a full pipe.
pub fn listen() {
    static STARTED: Once = Once::new();
    STARTED.call_once(|| {
        let (ready, is_ready) = mpsc::channel();
        // If this fails, a signal kills the process, which a pass survives too.
        drop(std::thread::Builder::new().name("signals".into()).spawn(|| handle(ready)));
        let _hung_up = is_ready.recv();
    });
}

/// Drops `ready` once signals are being caught.
fn handle(ready: mpsc::Sender<()>) -> io::Result<()> {
    tokio::runtime::Builder::new_current_thread().enable_io().build()?.block_on(async {
        #[cfg(unix)]
        let (mut interrupt, mut terminate) = {
            use tokio::signal::unix::{SignalKind, signal};
            (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?)
        };
        #[cfg(windows)]
        let (mut interrupt, mut terminate) = (tokio::signal::windows::ctrl_c()?, tokio::signal::windows::ctrl_break()?);
        drop(ready);
        loop {
            tokio::select! {
                _ = interrupt.recv() => {}
                _ = terminate.recv() => {}
            }
            let run = stoppable().take();
            match run {
                Some(run) => run.stop(),
                None => std::process::exit(Exit::Interrupted as i32),
            }
        }
    })
}
