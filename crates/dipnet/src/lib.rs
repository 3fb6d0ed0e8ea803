//! An asynchronous crawler and bulk downloader that paces itself and loses nothing.
//!
//! A [`Client`] makes single requests and runs [`Job`]s. Both share its connections, cookies, retries, and the pace
//! that it has found for each host. It has threads of its own, so its futures work under any executor, and dropping
//! a future or a stream ends its requests.
//!
//! # Many URLs
//!
//! ```
//! use dipnet::{Client, Settings};
//! use futures_util::StreamExt;
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let server = dipnet_practice_site::Site::start(Default::default())?;
//! # let site = server.url();
//!
//! let client = Client::new(Settings { per_host: Some(10), ..Settings::default() })?;
//! let urls = || (1..=20).map(|n| format!("{site}/page/{n}"));
//!
//! let in_order = client.gather(urls()).await;
//! assert!(in_order.iter().all(Result::is_ok));
//!
//! let mut arriving = client.as_completed(urls());
//! while let Some(reply) = arriving.next().await {
//!     println!("{:?}", reply?.css("h1")?.text());
//! }
//! # Ok(()) }
//! ```
//!
//! # Jobs
//!
//! A job comes from a job file ([`Job::from_file`]) or is built from [`Step`]s. [`Client::run`] keeps crash-safe state
//! in the output folder, so running the job again resumes or updates it. [`Client::rows`] keeps nothing, and streams
//! one step's rows into a `serde` type. A closure can extract what expressions cannot say:
//!
//! ```
//! use dipnet::{Client, Job, Settings, Step};
//! use futures_util::TryStreamExt;
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let server = dipnet_practice_site::Site::start(Default::default())?;
//! # let site = server.url();
//!
//! #[derive(serde::Serialize, serde::Deserialize)]
//! struct Page {
//!     characters: usize,
//! }
//!
//! let step = Step::new("page")
//!     .for_range("n", 1..=5)
//!     .url(format!("{site}/page/{{{{ n }}}}"))
//!     .extract(|reply, _row| Ok(vec![Page { characters: reply.text().chars().count() }]));
//! let rows = Client::new(Settings::default())?.rows::<Page>(&Job::new().step(step), "page");
//! assert_eq!(rows.try_collect::<Vec<_>>().await?.len(), 5);
//! # Ok(()) }
//! ```
//!
//! # Progress
//!
//! [`Client::start`] gives a [`Run`], with its events and a [`Monitor`] that shows progress and stops it.
//!
//! ```
//! use dipnet::{Client, Event, Job, RunOptions, Settings, Urls};
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let server = dipnet_practice_site::Site::start(Default::default())?;
//! # let (site, folder) = (server.url(), tempfile::tempdir()?);
//! # let out = folder.path();
//!
//! let urls = Urls { patterns: vec![format!("{site}/pictures/[1-8].png")], ..Urls::default() };
//! let options = RunOptions { out: Some(out.into()), outcomes: true, ..RunOptions::default() };
//! let mut run = Client::new(Settings::default())?.start(&Job::download(urls, None), options)?;
//! while let Some(events) = run.events().await {
//!     for event in events {
//!         if let Event::Outcome(outcome) = event {
//!             println!("{:?}, {} to go", outcome.path, run.monitor().progress().steps[0].counts.pending);
//!         }
//!     }
//! }
//! assert_eq!(run.finish().await?.saved, 8);
//! # Ok(()) }
//! ```
//!
//! # Cargo features
//!
//! All but `cli` are on by default. Without one, a job that needs it is refused with a message that names it.
//!
//! | feature | gives |
//! |---|---|
//! | `article` | `reply.article`, and `crawl --markdown` |
//! | `xlsx`, `parquet` | those formats for records, and xlsx for lists |
//! | `browser` | `render` |
//! | `redis` | a pass shared through `queue` |
//! | `s3` | output to `s3://bucket/prefix` |
//! | `cli` | [`Settings`] as clap arguments, and the JSON Schema of job files |

#![warn(missing_docs)]

mod client;
mod engine;
mod error;
mod extract;
mod fault;
mod frontier;
#[cfg(feature = "fuzzing")]
#[doc(hidden)]
pub mod fuzzing;
mod give_way;
mod host;
mod http;
mod job;
mod net;
mod output;
mod reply_headers;
mod report;
mod request;
mod settings;
mod stored;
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
