//! The library's verbs.

mod request;
mod run;

use std::path::Path;
use std::sync::Arc;

use futures_util::{Stream, StreamExt, stream};
use serde::de::DeserializeOwned;
use tokio_util::sync::DropGuard;

pub use self::request::Request;
pub use self::run::{Monitor, Run, RunOptions, status};
use crate::engine::Engine;
use crate::net::{Call, Net};
use crate::{Error, Event, Job, Reply, Settings, Summary, Urls};

/// How far `as_completed` reads ahead of the replies taken from it, unless `concurrency` is higher.
const READ_AHEAD: usize = 512;

/// Makes requests and runs jobs, pacing itself for each host.
///
/// Clones share connections, cookies and pacing. A client has threads of its own, so its futures work under any
/// executor. Dropping a future or a stream ends its requests.
#[derive(Clone)]
pub struct Client {
    net: Arc<Net>,
}

/// A request made with [`Client::submit`]. Dropping this ends it.
#[must_use]
pub struct Pending {
    _cancel: Option<DropGuard>,
}

impl Client {
    /// A client with these settings.
    pub fn new(settings: Settings) -> Result<Self, Error> {
        Ok(Self { net: Net::new(settings, None)? })
    }

    /// Fetches a URL. An error status is an [`Error::Request`].
    pub async fn get(&self, url: &str) -> Result<Reply, Error> {
        self.send(Request::get(url)).await
    }

    /// Sends a request, with retries where they are safe.
    pub async fn send(&self, request: Request) -> Result<Reply, Error> {
        let sent = async { self.net.call(Call::new(request.build(self.net.settings.encoding())?)).await };
        sent.await.map_err(|fault| request.error(fault))
    }

    /// Sends a request and calls `done` with the result, for callers that have no executor. `done` must not block.
    pub fn submit(&self, request: Request, done: impl FnOnce(Result<Reply, Error>) + Send + 'static) -> Pending {
        let built = request.build(self.net.settings.encoding());
        let done = move |result: Result<Reply, _>| done(result.map_err(|fault| request.error(fault)));
        match built {
            Ok(outgoing) => Pending { _cancel: Some(self.net.submit(Call::new(outgoing), done)) },
            Err(fault) => {
                done(Err(fault));
                Pending { _cancel: None }
            }
        }
    }

    /// Fetches all the URLs, and gives their results in the same order.
    pub async fn gather(&self, urls: impl IntoIterator<Item = impl Into<String>>) -> Vec<Result<Reply, Error>> {
        futures_util::future::join_all(urls.into_iter().map(|url| self.send(Request::get(url)))).await
    }

    /// Fetches the URLs, reading them lazily, and yields each result as it arrives.
    pub fn as_completed<I>(&self, urls: I) -> impl Stream<Item = Result<Reply, Error>> + Unpin + use<I>
    where
        I: IntoIterator<Item: Into<String>>,
    {
        let (client, ahead) = (self.clone(), READ_AHEAD.max(2 * self.net.settings.concurrency.unwrap_or(0)));
        let requests = stream::iter(urls).map(move |url| {
            let (client, request) = (client.clone(), Request::get(url));
            async move { client.send(request).await }
        });
        requests.buffer_unordered(ahead)
    }

    /// Saves each URL as a file in `out`, as `dipnet download` does.
    pub async fn download(
        &self,
        urls: impl IntoIterator<Item = impl Into<String>>,
        out: impl AsRef<Path>,
    ) -> Result<Summary, Error> {
        let urls = Urls { plain: urls.into_iter().map(Into::into).collect(), ..Urls::default() };
        self.run(&Job::download(urls, None), out).await
    }

    /// Runs a job in the folder `out`, resuming or updating an earlier pass. Failed requests are in the summary.
    pub async fn run(&self, job: &Job, out: impl AsRef<Path>) -> Result<Summary, Error> {
        self.start(job, RunOptions { out: Some(out.as_ref().into()), ..RunOptions::default() })?.finish().await
    }

    /// Runs a job without state or files, and yields the rows of `step` as they are made.
    /// If requests failed, the first failure follows the last row.
    pub fn rows<T: DeserializeOwned>(
        &self,
        job: &Job,
        step: &str,
    ) -> impl Stream<Item = Result<T, Error>> + Unpin + use<T> {
        let started = self.start(job, RunOptions { rows: Some(step.to_owned()), ..RunOptions::default() });
        let batches = stream::unfold(Some(started), async |state| {
            let mut run = match state? {
                Ok(run) => run,
                Err(error) => return Some((vec![Err(error)], None)),
            };
            let Some(events) = run.events().await else {
                let failure = run.finish().await.map_or_else(Some, |summary| summary.failures.first().map(Error::from));
                return Some((failure.into_iter().map(Err).collect(), None));
            };
            let rows =
                events.into_iter().filter_map(|event| if let Event::Row(row) = event { Some(Ok(row)) } else { None });
            Some((rows.collect(), Some(Ok(run))))
        });
        Box::pin(batches).flat_map(stream::iter).map(|row| row?.parse())
    }

    /// Checks a job, opens its state and starts it. The job's `[settings]` fill in what the client's leave unset.
    pub fn start(&self, job: &Job, options: RunOptions) -> Result<Run, Error> {
        let net = self.net_for(job)?;
        let mut plan = job.compile(&net.settings)?;
        // A flag beats the job file, its steps included.
        if net.settings.retries != job.settings().retries {
            plan.steps.iter_mut().for_each(|step| step.retries = None);
        }
        if plan.steps.iter().any(|step| step.render.is_some()) {
            net.check_browser()?;
        }
        Run::start(Engine::open(plan, net, options)?)
    }

    pub(crate) fn net_for(&self, job: &Job) -> Result<Arc<Net>, Error> {
        match self.net.settings.clone().over(job.settings()) {
            same if same == self.net.settings => Ok(self.net.clone()),
            settings => Net::new(settings, Some(&self.net)),
        }
    }
}
