//! An asynchronous crawler and bulk downloader that paces itself and loses nothing.

mod client;
mod engine;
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
mod suggest;
mod trial;

pub use client::{Client, Monitor, Pending, Request, Run, RunOptions, status};
pub use error::Error;
pub use extract::reply::Reply;
pub use extract::row::Row;
pub use extract::selection::Selection;
pub use fault::FaultKind;
pub use frontier::Again;
pub use job::{Crawl, Fetch, Job, Step, Urls};
pub use report::{Attempt, Cause, Counts, Event, Outcome, Progress, Status, StepProgress, Summary, Verdict, Written};
pub use settings::{Rate, Robots, Settings};
pub use trial::{StepTrial, Trial, TriedRequest, TriedRow};
