//! What the engine does differently when other processes work on its pass.

use std::sync::Arc;

use super::harvest::Work;
use super::links;
use super::pass::Pass;
use super::task::{Kind, Task};
use super::watch::Watch;
use crate::frontier::{Caller, Class, Opened, Opening, Route};
use crate::host::{HostKey, Turn};
use crate::job::Plan;
use crate::net::Net;
use crate::output::folder::Folder;
use crate::stored::hash;
use crate::{Error, Event};

impl Caller for Watch {
    fn stopping(&self) -> bool {
        Watch::stopping(self)
    }

    fn warn(&self, warning: String) {
        self.send([Event::Warning(warning)]);
    }
}

/// Opens the frontier on the queue at `url`. `fenced` is the pass from which this process was cut off, if it was.
#[cfg(feature = "redis")]
pub(super) fn open(
    url: &str,
    (plan, net, folder): (&Plan, &Net, &Folder),
    opening: &Opening<'_>,
    fenced: Option<&Pass>,
) -> Result<Opened, Error> {
    let queue = crate::frontier::Queue {
        url,
        settings: &net.settings,
        folder: folder.id()?,
        receipt_life: if folder.is_local() { crate::frontier::RECEIPT_LIFE } else { std::time::Duration::ZERO },
        follows_alone: plan.max_pages.is_some(),
        rejoining: fenced.map(|pass| (pass.head.began, pass.watch.clone() as Arc<dyn Caller>)),
    };
    crate::frontier::Redis::open(&queue, opening)
}

#[cfg(not(feature = "redis"))]
pub(super) fn open(_: &str, _: (&Plan, &Net, &Folder), _: &Opening<'_>, _: Option<&Pass>) -> Result<Opened, Error> {
    Err(Error::lacking("--queue", "redis"))
}

/// Where a new task waits. `previous` is the route of the sibling before it.
pub(super) fn route(pass: &Pass, task: &Task, previous: Option<Route>) -> Route {
    let step = pass.step(task);
    let class = match (&task.kind, previous) {
        // The rest of a range on one host waits behind its first part: reading on would find no other host.
        (Kind::Expand { skip: 1.., .. }, Some(previous)) if step.one_host => return previous,
        (Kind::Expand { .. }, _) => Class::Input,
        (Kind::Links { .. }, _) => Class::Links,
        _ => Class::Requests,
    };
    let url = match &task.input.url {
        _ if class != Class::Requests || !step.requests => None,
        Some(url) => Some(url.clone()),
        None => step.request(&task.input).ok().map(|request| request.url),
    };
    // A start page gets its scope only when it is admitted, but the links of its crawl must wait for it before then.
    let stage = task.stage().or_else(|| {
        let url = url.as_ref().filter(|_| step.follow.is_some())?;
        Some(task.stage_in(&links::start_scope(pass, task, url)))
    });
    Route {
        class,
        priority: step.level,
        crawl: stage.map_or(0, |stage| stage.crawl.1.wrapping_add(stage.crawl.0 as u64).max(1)),
        level: stage.map_or(0, |stage| stage.level.try_into().unwrap_or(u32::MAX)),
        host: url.map_or(0, |url| hash(&url[url::Position::BeforeHost..url::Position::AfterPort]) as u64),
    }
}

/// Who claims fingerprints: the same for a task that is done again, or retried under a new id.
pub(super) fn claimant(task: &Task) -> u64 {
    match task.kind {
        Kind::Links { .. } => task.id,
        _ => hash(task.row_position(0).bytes()) as u64,
    }
}

/// Waits until the step's rate and `--rate` let a request leave, among those of all workers.
pub(super) async fn wait_for_rates(pass: &Arc<Pass>, work: &Work, turn: &Turn) {
    let Some(request) = &work.request else { return };
    let rates = [(pass.step(&work.task).rate, Some(work.task.step)), (pass.net.settings.rate, None)];
    for (rate, step) in rates.into_iter().filter_map(|(rate, step)| Some((rate?, step))) {
        let (booker, key) = (pass.clone(), format!("{}/{step:?}", HostKey::of(&request.url)));
        let book = move || booker.frontier.sharing().map(|sharing| sharing.book_turn(&key, rate.interval));
        match tokio::task::spawn_blocking(book).await.ok().flatten() {
            Some(Ok(wait)) if !wait.is_zero() => {
                // Otherwise this process would go on booking at the full rate, ever further ahead.
                turn.hold_rate(step.is_some(), wait);
                tokio::time::sleep(wait).await;
            }
            Some(Err(error)) => {
                pass.halt(error);
                // The task stays unfinished, for another worker.
                std::future::pending::<()>().await;
            }
            _ => {}
        }
    }
}
