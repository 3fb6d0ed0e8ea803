//! An asynchronous crawler and bulk downloader that paces itself and loses nothing.

mod error;
mod extract;
mod fault;
mod frontier;
mod host;
mod http;
mod job;
mod output;
mod report;
mod request;
mod settings;

pub use error::Error;
pub use extract::reply::Reply;
pub use extract::row::Row;
pub use extract::selection::Selection;
pub use fault::FaultKind;
pub use report::{Attempt, Cause, Counts, Event, Outcome, Progress, Status, StepProgress, Summary, Verdict, Written};
pub use settings::{Rate, Robots, Settings};
