//! What a run tells its caller: outcomes, progress, and the summary.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{FaultKind, Row};

/// How a request ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    /// It gave its rows and files.
    Ok,
    /// It gave nothing, after its retries.
    Failed,
    /// It was passed over, which is no failure: already saved, refused by robots.txt, or out of scope.
    Skipped,
}

/// One request's line in a report. It serializes to the documented JSON.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Outcome {
    /// The step that made the request.
    pub step: String,
    /// The URL as asked for, less any secret.
    pub url: String,
    /// How it ended.
    pub outcome: Verdict,
    /// The HTTP status, if a reply came.
    pub status: Option<u16>,
    /// Why it failed or was skipped.
    pub error: Option<FaultKind>,
    /// The cause in words.
    pub message: Option<String>,
    /// How often it was sent.
    pub attempts: u32,
    /// The body's length, after decompression.
    pub bytes: u64,
    /// The length of the last attempt, in milliseconds.
    pub ms: u64,
    /// The first file that it saved, relative to the output folder.
    pub path: Option<String>,
    /// The fields that the request was made from.
    pub row: Row,
    /// The request's number, from 1, among those of its `input` or `for`.
    #[serde(skip)]
    pub index: u64,
    /// The fields that the step added to its first row.
    #[serde(skip)]
    pub fields: Row,
}

/// One attempt at a request, for logs and timelines.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Attempt {
    /// The URL as asked for, less any secret.
    pub url: String,
    /// Host and port.
    pub host: String,
    /// When it was sent, counted from the start of the run.
    pub began: Duration,
    /// How long it took.
    pub took: Duration,
    /// The HTTP status, if a reply came.
    pub status: Option<u16>,
    /// Why it failed, and the cause in words.
    pub fault: Option<(FaultKind, String)>,
    /// The host pushed back.
    pub refused: bool,
}

/// Something that happened in a run.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Event {
    /// A request ended.
    Outcome(Outcome),
    /// An attempt ended.
    Attempt(Attempt),
    /// The watched step made a row.
    Row(Row),
    /// Something that the user should know at once.
    Warning(String),
}

/// Numbers of requests.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counts {
    /// Succeeded.
    pub ok: u64,
    /// Failed, after their retries.
    pub failed: u64,
    /// Passed over.
    pub skipped: u64,
    /// Known, and not yet ended.
    pub pending: u64,
}

/// A run as it stands.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Progress {
    /// Each step that makes requests, in the job's order.
    pub steps: Vec<StepProgress>,
    /// Hosts that asked for a pause, and how much of it is left.
    pub waits: Vec<(String, Duration)>,
    /// Time since this run started.
    pub elapsed: Duration,
}

/// One step's share of a run.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct StepProgress {
    /// The step's name.
    pub name: String,
    /// Its requests in the whole pass, earlier runs of it included.
    pub counts: Counts,
    /// Its requests that ended in this run.
    pub ended_here: u64,
    /// Bytes received in this run, those of unfinished files included.
    pub bytes: u64,
    /// Bytes that unfinished files of declared length still lack.
    pub bytes_left: u64,
}

/// Failures that share a cause.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Cause {
    /// The kind of fault.
    pub kind: FaultKind,
    /// The HTTP status, for `status` faults.
    pub status: Option<u16>,
    /// How many requests failed so.
    pub count: u64,
    /// The first few of them.
    pub examples: Vec<Outcome>,
}

/// A records or join file that a pass wrote.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Written {
    /// Its path, relative to the output folder. A join with gaps ends in `.part`.
    pub path: String,
    /// Its rows or parts.
    pub rows: u64,
    /// Where the earlier file was kept, if this one has failures or fewer rows, or that was another job's.
    pub previous: Option<String>,
    /// The URLs of the first few failed requests that left gaps in a join.
    pub gaps: Vec<String>,
}

/// How a run ended.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Summary {
    /// Requests of the whole pass that succeeded, earlier runs of it included.
    pub ok: u64,
    /// Requests that failed.
    pub failed: u64,
    /// Requests that were passed over, `reused` ones included.
    pub skipped: u64,
    /// Requests left to do, if the run was stopped.
    pub pending: u64,
    /// Skipped requests whose files an earlier pass had saved.
    pub reused: u64,
    /// Files saved in the pass.
    pub saved: u64,
    /// Bytes received in this run.
    pub bytes: u64,
    /// The run was stopped before its end. Running the job again resumes it.
    pub interrupted: bool,
    /// The run went on with a pass that had been stopped.
    pub resumed: bool,
    /// How long this run took.
    pub elapsed: Duration,
    /// The first 10,000 failures.
    pub failures: Vec<Outcome>,
    /// All failures by cause, the commonest first.
    pub causes: Vec<Cause>,
    /// Records and joins.
    pub written: Vec<Written>,
    /// Things that look wrong, such as a field that was empty in every row.
    pub warnings: Vec<String>,
}

/// The last or the running pass of a folder or queue.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Status {
    /// Its requests.
    #[serde(flatten)]
    pub counts: Counts,
    /// Every failure.
    pub failures: Vec<Outcome>,
    /// The job file or command.
    pub job: String,
    /// `running`, `stopped` or `finished`.
    pub state: &'static str,
    /// The processes at work on a queue.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub workers: Vec<String>,
}

impl From<&Outcome> for crate::Error {
    /// The error of a failed request.
    fn from(outcome: &Outcome) -> Self {
        let (url, message) = (outcome.url.clone(), outcome.message.clone().unwrap_or_default());
        Self::Request { kind: outcome.error.unwrap_or(FaultKind::Extract), url, status: outcome.status, message }
    }
}
