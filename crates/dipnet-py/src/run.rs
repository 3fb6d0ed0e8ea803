//! Jobs, and the thread that carries a run's news to an inbox.

use std::path::PathBuf;
use std::sync::{Arc, mpsc};

use dipnet::{Again, Client, Error, Event, Monitor, RunOptions, Summary, Urls};
use parking_lot::Mutex;
use pyo3::prelude::*;
use serde_json::{Map, Value, json};

use crate::engine::Engine;
use crate::errors::raise;
use crate::inbox::{Inbox, Letter, Promise};
use crate::process::Unforked;

/// A job with its vars.
#[pyclass(frozen, module = "dipnet._native")]
pub struct Job(dipnet::Job);

fn read_json(text: &str) -> Result<Map<String, Value>, Error> {
    serde_json::from_str(text).map_err(|cause| Error::Usage(format!("a job and its vars must be plain data: {cause}")))
}

fn with_vars(job: Result<dipnet::Job, Error>, vars: &str) -> PyResult<Job> {
    let set = |job: dipnet::Job, (name, value): (String, Value)| match value {
        // As with `--var`, a text takes the type of the var that it overrides.
        Value::String(text) => job.var(&name, &text),
        value => job.var_value(&name, value),
    };
    job.and_then(|job| read_json(vars)?.into_iter().try_fold(job, set)).map(Job).map_err(raise)
}

#[pymethods]
impl Job {
    #[staticmethod]
    fn from_file(path: PathBuf, vars: &str) -> PyResult<Self> {
        with_vars(dipnet::Job::from_file(&path), vars)
    }

    #[staticmethod]
    fn from_json(job: &str, vars: &str) -> PyResult<Self> {
        with_vars(read_json(job).and_then(|job| dipnet::Job::from_json(job.into())), vars)
    }

    #[staticmethod]
    fn download(urls: Vec<String>, list: Option<PathBuf>, url_column: Option<String>, name: Option<String>) -> Self {
        Self(dipnet::Job::download(Urls { plain: urls, list, url_column, ..Urls::default() }, name))
    }
}

struct Control {
    /// There once the run has started.
    monitor: Option<Monitor>,
    /// Lets the thread go on after a batch of rows. `None` once the run is told to stop.
    more: Option<mpsc::Sender<()>>,
}

/// A running job. Its news is `rows` and `warning`, then `end` or an error.
#[pyclass(frozen, module = "dipnet._native")]
pub struct Run {
    #[pyo3(get)]
    token: u64,
    control: Unforked<Arc<Mutex<Control>>>,
}

#[pymethods]
impl Run {
    #[new]
    fn new(
        engine: &Engine,
        inbox: &Inbox,
        job: &Job,
        out: Option<PathBuf>,
        rows: Option<String>,
        fresh: bool,
        retry_failed: bool,
    ) -> PyResult<Self> {
        let again = match (fresh, retry_failed) {
            (true, true) => return Err(raise(Error::Usage("give `fresh` or `retry_failed`, not both".into()))),
            (true, _) => Again::Fresh,
            (_, true) => Again::RetryFailed,
            _ => Again::Update,
        };
        let options = RunOptions { out, again, rows, ..RunOptions::default() };
        let (client, job, (token, promise)) = (engine.client(None)?, job.0.clone(), inbox.promise_for_run()?);
        let (more, wanted) = mpsc::channel();
        let control = Arc::new(Mutex::new(Control { monitor: None, more: Some(more) }));
        let run = Self { token, control: Unforked::new(control.clone()) };
        let runtime = tokio::runtime::Builder::new_current_thread().build()?;
        std::thread::Builder::new().name("dipnet-run".into()).spawn(move || {
            let end = runtime.block_on(relay(client, &job, options, &control, wanted, &promise));
            promise.keep(end.map_or_else(Letter::Error, |summary| Letter::News("end", summary_json(&summary))));
        })?;
        Ok(run)
    }

    /// Asks for the next batch of rows. Until then the run is held back.
    fn more(&self) {
        if let Some(more) = self.control.get().ok().and_then(|control| control.lock().more.clone()) {
            // Nobody listens once the run has ended.
            let _ = more.send(());
        }
    }

    /// Stops the run cleanly. Its `end` still comes.
    fn stop(&self) {
        if let Ok(control) = self.control.get() {
            let mut control = control.lock();
            control.more = None;
            control.monitor.iter().for_each(Monitor::stop);
        }
    }

    /// Requests that are ok, failed, skipped and pending, and bytes received.
    fn counts(&self) -> PyResult<[u64; 5]> {
        let monitor = self.control.get().map_err(raise)?.lock().monitor.clone();
        let steps = monitor.map(|monitor| monitor.progress().steps).unwrap_or_default();
        Ok(steps.iter().fold([0; 5], |sum, step| {
            let own = [step.counts.ok, step.counts.failed, step.counts.skipped, step.counts.pending, step.bytes];
            std::array::from_fn(|n| sum[n] + own[n])
        }))
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        self.stop();
    }
}

async fn relay(
    client: Client,
    job: &dipnet::Job,
    options: RunOptions,
    control: &Mutex<Control>,
    wanted: mpsc::Receiver<()>,
    promise: &Promise,
) -> Result<Summary, Error> {
    let mut run = client.start(job, options)?;
    {
        let mut control = control.lock();
        if control.more.is_none() {
            run.monitor().stop();
        }
        control.monitor = Some(run.monitor());
    }
    while let Some(events) = run.events().await {
        let mut rows = Vec::new();
        for event in events {
            match event {
                Event::Row(row) => rows.push(row.to_json()),
                Event::Warning(text) => promise.post(Letter::News("warning", json!(text).to_string())),
                _ => {}
            }
        }
        if !rows.is_empty() {
            promise.post(Letter::News("rows", format!("[{}]", rows.join(","))));
            // This thread has nothing else to do, so it may block. A stopped run no longer waits.
            let _ = wanted.recv();
        }
    }
    let summary = run.finish().await;
    control.lock().monitor = None;
    summary
}

fn summary_json(summary: &Summary) -> String {
    let Summary { ok, failed, skipped, saved, bytes, resumed, interrupted, warnings, .. } = summary;
    let written: Vec<_> = summary.written.iter().map(|file| &file.path).collect();
    let head = json!({
        "ok": ok, "failed": failed, "skipped": skipped, "saved": saved, "bytes": bytes,
        "seconds": summary.elapsed.as_secs_f64(), "resumed": resumed, "interrupted": interrupted,
        "written": written, "warnings": warnings,
    });
    // Written apart, since a `Value` would round the long integers in a failure's row.
    format!("[{head},{}]", serde_json::to_string(&summary.failures).unwrap_or_default())
}
