//! A job while it runs.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use tokio::sync::oneshot;

use crate::engine::{self, Engine, Watch};
use crate::frontier::Sqlite;
use crate::output::folder::{self, STATE};
use crate::{Again, Error, Event, Progress, Status, Summary};

/// How to run a job, and what to be told about it.
#[derive(Clone, Debug, Default)]
pub struct RunOptions {
    /// The output folder, or `s3://BUCKET/PREFIX`. Without one, the run keeps no state and writes nothing.
    pub out: Option<PathBuf>,
    /// What to do about the job's earlier pass.
    pub again: Again,
    /// Send an [`Event::Outcome`] for each request.
    pub outcomes: bool,
    /// Send an [`Event::Attempt`] for each attempt.
    pub attempts: bool,
    /// Send an [`Event::Row`] for each row of the step with this name.
    pub rows: Option<String>,
    /// Counts down at each point where a crash could come, and crashes at zero.
    #[cfg(test)]
    pub(crate) fuse: Option<Arc<std::sync::atomic::AtomicI64>>,
}

/// A running job. Dropping it stops the job cleanly, and running the job again resumes it.
pub struct Run {
    resumes: bool,
    monitor: Monitor,
    summary: oneshot::Receiver<Result<Summary, Error>>,
}

/// Watches and stops a [`Run`] from anywhere.
#[derive(Clone)]
pub struct Monitor(Arc<Watch>);

impl Run {
    pub(super) fn start(engine: Engine) -> Result<Self, Error> {
        let (monitor, (done, summary)) = (Monitor(engine.watch()), oneshot::channel());
        let resumes = engine.resumes();
        let thread = std::thread::Builder::new().name("dipnet-feeder".into());
        let started = thread.spawn(move || drop(done.send(engine.run())));
        started.map_err(|cause| Error::Halted(format!("cannot start a thread: {cause}")))?;
        Ok(Self { resumes, monitor, summary })
    }

    /// The events since the last call, as soon as there is one; `None` at the end. Unread events slow the run.
    pub async fn events(&mut self) -> Option<Vec<Event>> {
        self.monitor.0.events().await
    }

    /// Whether the run goes on with a pass that was stopped.
    pub fn resumes(&self) -> bool {
        self.resumes
    }

    /// A handle for progress and for stopping.
    pub fn monitor(&self) -> Monitor {
        self.monitor.clone()
    }

    /// Waits for the end. Unread warnings join the summary's, and other unread events are dropped.
    pub async fn finish(mut self) -> Result<Summary, Error> {
        let mut warnings = Vec::new();
        while let Some(events) = self.events().await {
            warnings.extend(
                events.into_iter().filter_map(|event| if let Event::Warning(text) = event { Some(text) } else { None }),
            );
        }
        let ended = (&mut self.summary).await.map_err(|_| engine::internal_error());
        let mut summary = ended??;
        summary.warnings.splice(..0, warnings);
        Ok(summary)
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        self.monitor.stop();
    }
}

impl Monitor {
    /// The run as it stands.
    pub fn progress(&self) -> Progress {
        self.0.progress()
    }

    /// Stops the run promptly and cleanly. Its summary then says `interrupted`.
    pub fn stop(&self) {
        self.0.stop();
    }
}

/// Counts and failures of the last or the running pass in the folder `out`, or on a `queue`.
pub fn status(out: &Path, queue: Option<&str>) -> Result<Status, Error> {
    if let Some(_url) = queue {
        #[cfg(feature = "redis")]
        return engine::status(crate::frontier::Redis::glimpse(_url)?);
        #[cfg(not(feature = "redis"))]
        return Err(Error::lacking("--queue", "redis"));
    }
    let none = || Error::Usage(format!("no job has run in {}; -o names another folder", out.display()));
    engine::status(Sqlite::glimpse(&folder::local_root(out).join(STATE))?.ok_or_else(none)?)
}
