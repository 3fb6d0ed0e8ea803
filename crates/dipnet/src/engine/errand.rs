//! One request of a step, in its host's turn: fetch, extract, and write its files as parts.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::Instant;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use url::Url;

use super::download::{self, Advance};
use super::entry::Entry;
use super::harvest::{Content, Crop, Work};
use super::pass::Pass;
use super::task::Kind;
use super::{Trouble, cache, links};
use crate::extract::follow::normalise;
use crate::extract::sitemap;
use crate::fault::{Fault, Retry};
use crate::give_way::give_way;
use crate::host::{self, HostKey, Turn};
use crate::http::{How, Response};
use crate::net::render::Rendering;
use crate::request::{Head, Outgoing};
use crate::{Attempt, Event, FaultKind, Reply};

/// An unwanted body up to this size is read, which is cheaper than a new connection.
const WORTH_DRAINING: u64 = 32 << 10;

pub(super) struct Errand {
    pub pass: Arc<Pass>,
    pub work: Box<Work>,
    pub advance: Advance,
    pub ending: Option<Ending>,
}

/// What a request that did not fail came to.
pub(super) enum Ending {
    Crop(Box<Crop>),
    Skipped(Option<FaultKind>, String),
}

impl host::Errand for Errand {
    fn attempt<'a>(&'a mut self, turn: &'a Turn) -> BoxFuture<'a, Result<(), Fault>> {
        Box::pin(async move {
            let (pass, work) = (&*self.pass, &mut *self.work);
            if pass.is_shared() {
                Box::pin(super::sharing::wait_for_rates(&self.pass, work, turn)).await;
            }
            let guard = if work.is_repeatable(pass) { None } else { Some(Unrepeatable::begin(pass, work).await) };
            let began = Instant::now();
            (work.trace.status, work.trace.bytes) = (None, 0);
            let result = match fetch(pass, work, turn, &mut self.advance).await {
                Ok(ending) => {
                    self.ending = Some(ending);
                    Ok(())
                }
                Err(Trouble::Fault(fault)) => Err(fault),
                Err(Trouble::Halt(error)) => {
                    pass.halt(error);
                    drop(guard);
                    // The task stays unfinished, for the next run.
                    return std::future::pending().await;
                }
            };
            work.trace.ms = began.elapsed().as_millis() as u64;
            if guard.is_some() && result.as_ref().is_err_and(was_not_acted_on) {
                pass.journal.lock().batch.sent.push((work.task.id, false));
            }
            if pass.options.attempts {
                report_attempt(pass, work, began, result.as_ref().err());
            }
            // Keeping the slot is what lets a slow disk slow the fetching. A result that cannot be had again goes at once.
            if guard.is_none() {
                pass.wait_for_room().await;
            }
            result
        })
    }

    fn finish(self: Box<Self>, result: Result<(), Fault>, attempts: u32) {
        let Self { pass, mut work, ending, .. } = *self;
        work.trace.attempts = attempts;
        let unfinished = || Fault::new(FaultKind::Extract, "the request ended without a result");
        conclude(&pass, work, result.and_then(|()| ending.ok_or_else(unfinished)));
    }
}

/// Records how a request ended.
pub(super) fn conclude(pass: &Pass, mut work: Box<Work>, result: Result<Ending, Fault>) {
    let (kind, message) = match result {
        Ok(Ending::Crop(crop)) => return crop.deliver(pass, work),
        Ok(Ending::Skipped(kind, message)) => (kind, message),
        // A part that a join lacks is a failure, whatever its cause.
        Err(fault)
            if fault.kind == FaultKind::Robots && (work.task.followed() || pass.step(&work.task).joins.is_empty()) =>
        {
            let mut refused = pass.refused_by_robots.lock();
            *refused = (refused.0 + 1, fault.message.clone());
            (Some(fault.kind), fault.message)
        }
        Err(fault) if pass.step(&work.task).ends_chain(&work.task.input, &fault) => {
            cache::store_end(pass, &work, &fault).unwrap_or_else(|error| pass.halt(error));
            work.trace.status = fault.status;
            (None, "past the last page".to_owned())
        }
        Err(fault) if work.is_guess() && fault.status.is_some() => {
            work.trace.status = fault.status;
            let mut entry = Entry::skipped(pass, &work.task, work.request.as_ref(), work.trace, (None, &fault.message));
            let mut crop = Crop::default();
            crop.indexes.extend(work.request.iter().filter_map(|request| usual_sitemap(&request.url)));
            let found = links::found(pass, &work, &mut crop, &mut entry);
            return found.map_or_else(|error| pass.halt(error), |()| pass.record(entry));
        }
        Err(fault) => return pass.record(work.failure(pass, fault)),
    };
    let mut entry = Entry::skipped(pass, &work.task, work.request.as_ref(), work.trace, (kind, &message));
    entry.seen.extend(&work.aliases);
    pass.record(entry);
}

async fn fetch(pass: &Pass, work: &mut Work, turn: &Turn, advance: &mut Advance) -> Result<Ending, Trouble> {
    let step = pass.step(&work.task);
    let is_index = matches!(work.task.kind, Kind::Index);
    if step.keeps_bytes && pass.folder.is_some() && !is_index {
        return Box::pin(download::fetch(pass, work, turn, advance)).await;
    }
    let Response { head, body } = match send(pass, work, None, turn).await? {
        Ok(response) => response,
        Err(skipped) => return Ok(skipped),
    };
    let bytes = body.bytes().await?;
    // Replies are read in a row and then extracted in a row, which keeps the code for each in the cache.
    give_way().await;
    work.count_received(pass, bytes.len());
    use_reply(pass, work, head, bytes, false)
}

/// Sends the task's request, or `instead`. The inner error is a reason to pass the reply over.
pub(super) async fn send(
    pass: &Pass,
    work: &mut Work,
    instead: Option<&Outgoing>,
    turn: &Turn,
) -> Result<Result<Response, Ending>, Trouble> {
    let (task, step) = (&work.task, pass.step(&work.task));
    let request = instead.or(work.request.as_ref()).expect("only tasks with a request are sent");
    let is_page = task.is_crawled_page();
    let (aliases, refusal) = (Mutex::new(std::mem::take(&mut work.aliases)), Mutex::new(None));
    let is_anothers = AtomicBool::new(false);
    let must_yield = |url: &Url| {
        is_anothers.store(!claim_alias(pass, work, url, &mut aliases.lock()), Relaxed);
        // A start page that is passed over would take its scope with it.
        is_anothers.load(Relaxed) && task.followed()
    };
    let may_follow = |url: &Url| {
        let refused = match task.trail.as_ref().zip(step.follow.as_ref()).filter(|_| is_page) {
            _ if !turn.robots_allow(url) => Some((Some(FaultKind::Robots), "which robots.txt refuses")),
            Some((trail, bounds)) if trail.followed && !bounds.admits(&trail.scope, &normalise(url.clone())) => {
                Some((Some(FaultKind::Redirect), "which is out of scope"))
            }
            Some(_) if must_yield(url) => Some((None, "which is fetched on its own")),
            _ => None,
        };
        *refusal.lock() = refused.map(|(kind, why)| Ending::Skipped(kind, format!("redirects to {url}, {why}")));
        refused.is_none()
    };
    let how = How { file: step.keeps_bytes, may_follow: Some(&may_follow) };
    let mut sent = pass.net.transport.send(request, &how).await;
    if let Some(render) = step.render.as_ref().filter(|_| !matches!(task.kind, Kind::Index))
        && let Ok(page) = sent
    {
        turn.saw(&page.head);
        let rendering = Rendering { request, render, charset: step.charset, how: &how };
        sent = Box::pin(pass.net.render(page, rendering, turn)).await;
    }
    work.aliases = aliases.into_inner();
    let response = match refusal.into_inner() {
        Some(skipped) => return Ok(Err(skipped)),
        None => sent?,
    };
    if is_anothers.into_inner() {
        work.task.kind = Kind::Revisit;
    }
    turn.saw(&response.head);
    work.trace.status = Some(response.head.status);
    if is_page && !is_wanted(pass, work, &response.head) {
        if response.body.declared_len().is_some_and(|len| len <= WORTH_DRAINING) {
            let _unwanted = response.body.bytes().await;
        }
        return Ok(Err(Ending::Skipped(None, "not a web page".to_owned())));
    }
    Ok(Ok(response))
}

/// Takes a redirect's target as this task's own, unless another task has it.
pub(super) fn claim_alias(pass: &Pass, work: &Work, url: &Url, aliases: &mut Vec<u64>) -> bool {
    let mark = links::mark(work.task.step, url);
    let is_own = work.request.as_ref().is_some_and(|request| links::mark(work.task.step, &request.url) == mark);
    // What a form leads to depends on the form, whatever its URL.
    let has_body = work.request.as_ref().is_some_and(|request| !request.body.is_empty());
    if is_own || has_body || aliases.contains(&mark) || work.task.repair {
        return true;
    }
    let first = links::first_visits(pass, &work.task, &[mark])
        .map_err(|error| pass.halt(error))
        .map_or(true, |firsts| firsts[0]);
    aliases.extend(first.then_some(mark));
    first
}

fn is_wanted(pass: &Pass, work: &Work, head: &Head) -> bool {
    match pass.step(&work.task) {
        step if step.crawls => declares_type(head, &["html"]),
        step => step.keeps_bytes || !work.task.followed() || is_text(head),
    }
}

/// Whether a reply may hold links or fields.
pub(super) fn is_text(head: &Head) -> bool {
    declares_type(head, &["text/", "html", "xml", "json", "javascript"])
}

/// A reply that declares no type may be anything.
fn declares_type(head: &Head, words: &[&str]) -> bool {
    let declared = head.header(http::header::CONTENT_TYPE).map(str::to_ascii_lowercase);
    declared.is_none_or(|declared| declared.is_empty() || words.iter().any(|word| declared.contains(word)))
}

/// Extracts from a reply that is whole in memory, and writes its files.
pub(super) fn use_reply(pass: &Pass, work: &Work, head: Head, body: Bytes, cached: bool) -> Result<Ending, Trouble> {
    let reply = Reply::new(head, body.clone(), pass.step(&work.task).charset);
    let crop = match work.task.kind {
        Kind::Index => read_index(work, reply.clone()).map_err(Trouble::from),
        _ => Crop::extract(pass, work, Some(reply.clone())),
    };
    // An error page is not kept, but a reply that an unfinished job cannot read yet is.
    if !cached && cache::is_on(pass) && !matches!(&crop, Err(Trouble::Fault(fault)) if fault.kind == FaultKind::Content)
    {
        cache::store(pass, work, reply.head(), &body)?;
    }
    store(pass, work, crop?, Some(&[body]))
}

/// Writes a crop's files as parts.
pub(super) fn store(pass: &Pass, work: &Work, mut crop: Crop, body: Option<&[Bytes]>) -> Result<Ending, Trouble> {
    let step = pass.step(&work.task);
    if let Some(folder) = pass.folder.as_ref().filter(|_| step.saves || step.keeps_bytes) {
        let body = body.filter(|_| step.keeps_bytes && crop.has_rows());
        if let Some(chunks) = body {
            download::verify(pass, work, |hasher| {
                chunks.iter().for_each(|chunk| hasher(chunk));
                Ok(())
            })?;
        }
        // What cannot be asked for again must outlive a power cut.
        crop.write_parts(folder, body.map(Content::Memory), !work.is_repeatable(pass))?;
    }
    Ok(Ending::Crop(Box::new(crop)))
}

fn read_index(work: &Work, reply: Reply) -> Result<Crop, Fault> {
    let (mut crop, url) = (Crop::default(), &reply.head().url);
    let asked = work.request.as_ref().map_or(url, |request| &request.url);
    if asked.path() == "/robots.txt" {
        crop.indexes = host::robots::sitemaps(reply.bytes()).iter().filter_map(|link| url.join(link).ok()).collect();
        if crop.indexes.is_empty() {
            // No reply is its source, which marks it as a guess.
            crop.indexes.extend(usual_sitemap(asked));
            return Ok(crop);
        }
    } else {
        match sitemap::read(reply.bytes(), url) {
            Ok(listed) => (crop.links, crop.indexes) = (listed.pages, listed.sitemaps),
            Err(_) if work.is_guess() => {}
            Err(fault) => return Err(fault),
        }
    }
    crop.reply = Some(reply);
    Ok(crop)
}

/// Where a site whose robots.txt names no sitemap probably has one.
fn usual_sitemap(robots: &Url) -> Option<Url> {
    robots.join("/sitemap.xml").ok().filter(|_| robots.path() == "/robots.txt")
}

fn was_not_acted_on(fault: &Fault) -> bool {
    fault.retry == Retry::Unsent || (matches!(fault.retry, Retry::Pushback(_)) && fault.kind == FaultKind::Status)
}

fn report_attempt(pass: &Pass, work: &Work, began: Instant, fault: Option<&Fault>) {
    let Some(request) = &work.request else { return };
    pass.watch.send([Event::Attempt(Attempt {
        url: pass.plan.mask(&pass.step(&work.task).asked(&work.task.input, Some(request))).into_owned(),
        host: pass.plan.mask(&HostKey::of(&request.url).to_string()).into_owned(),
        began: began - pass.watch.started,
        took: began.elapsed(),
        status: fault.and_then(|fault| fault.status).or(work.trace.status),
        fault: fault.map(|fault| (fault.kind, pass.plan.mask(&fault.message).into_owned())),
        refused: fault.is_some_and(|fault| matches!(fault.retry, Retry::Pushback(_))),
    })]);
}

impl Work {
    /// Sending it twice does no harm.
    pub fn is_repeatable(&self, pass: &Pass) -> bool {
        let by_method = || self.request.as_ref().is_none_or(|request| request.method.is_idempotent());
        pass.step(&self.task).idempotent.unwrap_or_else(by_method)
    }

    /// An index that nothing said was there.
    fn is_guess(&self) -> bool {
        matches!(self.task.kind, Kind::Index) && self.task.input.base.is_none()
    }

    pub fn count_received(&mut self, pass: &Pass, bytes: usize) {
        self.trace.bytes += bytes as u64;
        pass.watch.traffic[self.task.step].received.fetch_add(bytes as u64, Relaxed);
    }
}

/// Counts a request that a clean stop should wait for.
struct Unrepeatable<'a>(&'a Pass);

impl<'a> Unrepeatable<'a> {
    async fn begin(pass: &'a Pass, work: &Work) -> Self {
        if pass.stopping() {
            std::future::pending::<()>().await;
        }
        pass.unrepeatable_in_flight.fetch_add(1, SeqCst);
        let counted = Self(pass);
        if pass.folder.is_some() {
            pass.note_sending(work.task.id).await;
        }
        counted
    }
}

impl Drop for Unrepeatable<'_> {
    fn drop(&mut self) {
        self.0.unrepeatable_in_flight.fetch_sub(1, SeqCst);
    }
}
