//! From a task to its host's queue: build the request, and pass over what need not be sent.

use std::sync::Arc;

use foldhash::HashMap;
use sha2::{Digest, Sha256};
use url::Url;

use super::entry::{Entry, Trace};
use super::errand::{self, Errand};
use super::harvest::{Crop, Harvest, Work};
use super::links::{self, Stages};
use super::pass::Pass;
use super::seat::Lane;
use super::task::{Kind, Task, Trail};
use super::{Trouble, cache, reuse};
use crate::extract::follow::is_trap;
use crate::fault::Fault;
use crate::host::{self, HostKey, Ticket};
use crate::request::Outgoing;
use crate::stored::mix;
use crate::{Error, FaultKind, Robots};

/// A step on a host.
pub(super) type LaneKey = (usize, HostKey);

/// Few enough requests to be still in the processor's cache when their turn comes.
const SHORT_LANE: usize = 512;
/// Past this many tasks in memory, lanes are kept short.
const CROWDED: usize = 20_000;

/// What became of a task.
pub(super) enum Admission {
    Queued(LaneKey),
    /// Its lane is full, so it goes to the backlog.
    Deferred(LaneKey, Box<Task>),
    /// It needed no request.
    Settled,
}

pub(super) struct Gate {
    pass: Arc<Pass>,
    lanes: HashMap<LaneKey, Arc<Lane>>,
    /// Seats the tasks that make no request.
    aisle: Arc<Lane>,
    tickets: Vec<(Ticket, Box<dyn host::Errand>)>,

    has_credentials: bool,
    lane_size: usize,
    pub stages: Stages,
}

impl Gate {
    pub fn new(pass: Arc<Pass>) -> Self {
        let settings = &pass.net.settings;
        Self {
            lanes: HashMap::default(),
            aisle: pass.hall.lane(),
            tickets: Vec::new(),

            has_credentials: !settings.headers.is_empty(),
            lane_size: settings.per_host.unwrap_or(0).saturating_mul(4).max(SHORT_LANE),
            stages: Stages::default(),
            pass,
        }
    }

    /// Tasks that made no request, and wait for the keeper.
    pub fn in_aisle(&self) -> usize {
        self.aisle.seated()
    }

    /// How many more tasks a lane takes, and its size.
    pub fn room(&self, key: &LaneKey) -> (usize, usize) {
        let step = &self.pass.plan.steps[key.0];
        let size = match self.pass.hall.seated() {
            CROWDED.. => self.lane_size / 4,
            // A request with files keeps its seat until they are committed.
            _ if step.saves || step.keeps_bytes => self.lane_size.max(4 * SHORT_LANE),
            _ => self.lane_size,
        };
        (size.saturating_sub(self.lanes.get(key).map_or(0, |lane| lane.seated())), size)
    }

    /// Hands the queued requests to their hosts.
    pub fn submit(&mut self) {
        if !self.tickets.is_empty() {
            self.pass.net.hosts.submit_all(std::mem::take(&mut self.tickets));
        }
        if self.lanes.len() > 64 + 2 * self.pass.hall.seated() {
            self.lanes.retain(|_, lane| lane.seated() > 0);
        }
    }

    /// `must_wait` says whether a lane has tasks that come first.
    pub fn admit(&mut self, task: Task, sent: bool, must_wait: impl Fn(&LaneKey) -> bool) -> Result<Admission, Error> {
        let pass = self.pass.clone();
        let mut work = Box::new(Work {
            task,
            request: None,
            keys: None,
            trace: Trace::default(),
            aliases: Vec::new(),
            seat: None,
            journal_lock: None,
        });
        let verdict = self.prepare(&pass, &mut work, sent);
        let (Ok(Verdict::Send), Some(request)) = (&verdict, &work.request) else {
            work.seat = Some(self.aisle.seat());
            match verdict {
                Ok(Verdict::Send | Verdict::Duplicate) => {
                    pass.record(Entry::finishing(&pass, &Task { mark: None, ..work.task }))
                }
                Ok(Verdict::Reuse(memo)) => pass.name_files(Harvest::Reused(work, memo)),
                Ok(Verdict::Ended(ending)) => errand::conclude(&pass, work, Ok(ending)),
                Err(Trouble::Fault(fault)) => errand::conclude(&pass, work, Err(fault)),
                Err(Trouble::Halt(error)) => return Err(error),
            }
            return Ok(Admission::Settled);
        };
        let key = (work.task.step, HostKey::of(&request.url));
        if must_wait(&key) || self.room(&key).0 == 0 {
            return Ok(Admission::Deferred(key, Box::new(work.task)));
        }
        let ticket = ticket(&pass, &work, request, key.1.clone());
        work.seat = Some(self.lanes.entry(key.clone()).or_insert_with(|| pass.hall.lane()).seat());
        self.tickets.push((ticket, Box::new(Errand { pass, work, advance: Default::default(), ending: None })));
        Ok(Admission::Queued(key))
    }

    fn prepare(&mut self, pass: &Pass, work: &mut Work, sent: bool) -> Result<Verdict, Trouble> {
        let step = pass.step(&work.task);
        work.request = match (&work.task.kind, &work.task.input.url) {
            (Kind::Broken(kind, message), _) => return Err(Fault::new(*kind, message.clone()).into()),
            (Kind::Index, Some(url)) => {
                Some(Outgoing { guarded: work.task.input.guarded, ..Outgoing::get(Url::clone(url)) })
            }
            _ if step.requests => Some(step.request(&work.task.input)?),
            _ => None,
        };
        if step.saves || step.unique || !step.joins.is_empty() || cache::is_on(pass) {
            work.keys = Some(step.keys(&work.task.input, work.request.as_ref())?);
        }
        let Some(request) = &mut work.request else {
            return errand::store(pass, work, Crop::extract(pass, work, None)?, None).map(Verdict::Ended);
        };
        request.trusted = self.has_credentials && trusts(pass, &work.task, &request.url)?;
        if work.task.followed() && is_trap(&request.url) {
            return Ok(Verdict::Ended(errand::Ending::Skipped(None, "its path repeats without end".to_owned())));
        }
        if (sent || (work.task.repair && !work.task.retried)) && !work.is_repeatable(pass) {
            let message = "it may have reached the server before the stop, so it was not sent again; \
                           --retry-failed sends it, and `idempotent = true` always would";

            return Err(Fault::new(FaultKind::Connect, message).into());
        }
        if !std::mem::replace(&mut work.task.vetted, true) {
            if !self.is_first(pass, work)? {
                return Ok(Verdict::Duplicate);
            }
            if let Some(memo) = reuse::find(pass, work)? {
                return Ok(Verdict::Reuse(memo));
            }
        }
        match cache::load(pass, work).transpose()? {
            Some((head, body)) => {
                (work.trace.status, work.trace.bytes) = (Some(head.status), body.len() as u64);
                if work.task.is_crawled_page() {
                    let mut aliases = Vec::new();
                    if !errand::claim_alias(pass, work, &head.url, &mut aliases) {
                        work.task.kind = Kind::Revisit;
                    }
                    work.aliases = aliases;
                }
                match errand::use_reply(pass, work, head, body, true) {
                    // An error page that was kept before the job could tell.
                    Err(Trouble::Fault(fault)) if fault.kind == FaultKind::Content => Ok(Verdict::Send),
                    ended => ended.map(Verdict::Ended),
                }
            }
            None => Ok(Verdict::Send),
        }
    }

    /// For steps that ask for each URL once: whether this is the once. A crawl's first page gets its scope here.
    fn is_first(&mut self, pass: &Pass, work: &mut Work) -> Result<bool, Error> {
        let (step, task) = (pass.step(&work.task), &mut work.task);
        task.mark = match (&work.request, &work.keys) {
            (Some(request), _) if step.follow.is_some() && request.body.is_empty() => {
                Some(links::mark(task.step, &request.url))
            }
            (_, Some(keys)) if step.unique => Some(mix(&[keys.request, keys.values]) as u64),
            _ => None,
        };
        if let Some(request) = work.request.as_ref().filter(|_| step.follow.is_some() && task.trail.is_none()) {
            let scope = links::start_scope(pass, task, &request.url);
            task.trail = Some(Box::new(Trail { scope, root: task.position.clone(), followed: false }));
            task.stage().into_iter().for_each(|stage| self.stages.enter(stage));
        }
        let Some(mark) = task.mark else { return Ok(true) };
        if step.form.next.is_none() || task.followed() {
            return Ok(links::first_visits(pass, task, &[mark])?[0]);
        }
        // A link may have led to a chain's page first, and the chain must go on through it: once.
        let firsts = links::first_visits(pass, task, &[mark, !mark])?;
        if !firsts[0] {
            task.kind = Kind::Revisit;
        }
        Ok(firsts.contains(&true))
    }
}

/// Whether the credentials in the settings may go to `url`: it is a first URL, or has the origin of one.
fn trusts(pass: &Pass, task: &Task, url: &Url) -> Result<bool, Error> {
    let origin = url.origin().ascii_serialization();
    if task.home.as_deref() == Some(&origin) {
        return Ok(true);
    }
    // With a weaker hash, a page could link to a host made to collide.
    let mark = u64::from_le_bytes(*Sha256::digest(&origin).first_chunk().expect("a hash of 32 bytes"));
    if task.home.is_some() {
        return pass.seen.lock().contains(mark);
    }
    if pass.seen.lock().insert(mark)? {
        pass.journal.lock().batch.seen.push(mark);
    }
    Ok(true)
}

enum Verdict {
    Send,
    Duplicate,
    Reuse(reuse::Memo),
    Ended(errand::Ending),
}

fn ticket(pass: &Pass, work: &Work, request: &Outgoing, host: HostKey) -> Ticket {
    let (step, settings) = (pass.step(&work.task), &pass.net.settings);
    let obeys_robots = match settings.robots.unwrap_or_default() {
        _ if matches!(work.task.kind, Kind::Index) => false,
        Robots::Links => work.task.followed(),
        Robots::Always => true,
        Robots::Never => false,
    };
    let idempotent = work.is_repeatable(pass);
    Ticket {
        host,
        priority: step.level,
        retries: step.retries.unwrap_or_else(|| settings.retries()),
        idempotent,
        rate: step.rate.map(|rate| (pass.step_id(step), rate)),
        robots: obeys_robots.then(|| Box::new(request.clone())),
        cancel: if idempotent { pass.cancel.clone() } else { pass.cancel_all.clone() },
    }
}
