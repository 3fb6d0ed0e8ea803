//! Following links: each URL once, in scope, and at its true depth.

use std::collections::BTreeMap;

use url::Url;

use super::entry::Entry;
use super::harvest::{Crop, Work};
use super::pass::Pass;
use super::task::{Kind, Stage, Task, Trail};
use crate::Error;
use crate::extract::follow::{Scope, fingerprint, normalise};
use crate::job::Input;
use crate::stored::mix;

/// Keeps a task's size bounded for a sitemap of 50,000 URLs.
const LINKS_PER_TASK: usize = 1000;

/// The fingerprint of a URL within one step.
pub(super) fn mark(step: usize, url: &Url) -> u64 {
    mix(&[step as u128, fingerprint(url).into()]) as u64
}

/// Notes that `task` is about to ask for these, and says which of them nothing else has asked for.
pub(super) fn first_visits(pass: &Pass, task: &Task, marks: &[u64]) -> Result<Vec<bool>, Error> {
    let shared = pass.frontier.sharing().map(|sharing| sharing.first_visits(super::sharing::claimant(task), marks));
    // With others at work, this process's own set only spares it from offering the same links again.
    let mut seen = pass.seen.lock();
    let own = marks.iter().map(|&mark| seen.insert(mark)).collect();
    shared.unwrap_or(own)
}

/// Adds to `entry` the tasks that will follow a page's links.
pub(super) fn found(pass: &Pass, work: &Work, crop: &mut Crop, entry: &mut Entry) -> Result<(), Error> {
    let (task, step) = (&work.task, pass.step(&work.task));
    let (Some(bounds), Some(trail)) = (&step.follow, &task.trail) else { return Ok(()) };
    ask_for_sitemaps(pass, work, entry);
    let is_index = matches!(task.kind, Kind::Index);
    // A sitemap's pages are start pages.
    let depth = if is_index { 0 } else { task.input.depth + 1 };
    let head = crop.reply.as_ref().map(|reply| reply.head());
    let scope = match (head, &work.request) {
        (Some(head), Some(request)) if !trail.followed => {
            scope_after_redirect(pass, task, &trail.scope, &request.url, &head.url)
        }
        _ => trail.scope.clone(),
    };
    let mut pages = Vec::new();
    if bounds.depth.is_none_or(|deepest| depth <= deepest) {
        let links = std::mem::take(&mut crop.links).into_iter().map(normalise).filter(|url| bounds.admits(&scope, url));
        let marked: Vec<_> = links.map(|url| (mark(task.step, &url), url)).collect();
        let mut seen = pass.seen.lock();
        for (mark, url) in marked {
            if !seen.contains(mark)? {
                pages.push(url);
            }
        }
    }
    let mut indexes = std::mem::take(&mut crop.indexes);
    let mut pages = pages.into_iter().peekable();
    while pages.peek().is_some() || !indexes.is_empty() {
        let kind =
            Kind::Links { pages: pages.by_ref().take(LINKS_PER_TASK).collect(), indexes: std::mem::take(&mut indexes) };
        let mut links = links_task(work, kind, depth, scope.clone());
        links.input.base = head.map(|head| head.url.clone());
        links.input.guarded |= head.is_some_and(|head| head.public);
        entry.add_child(pass, links);
    }
    Ok(())
}

/// Under `--sitemap`, a start page leads to its site's robots.txt, whatever becomes of the page.
pub(super) fn ask_for_sitemaps(pass: &Pass, work: &Work, entry: &mut Entry) {
    if let (Some(trail), Some(request)) = (&work.task.trail, &work.request)
        && pass.step(&work.task).sitemap
        && !trail.followed
    {
        let kind = Kind::Links { pages: Vec::new(), indexes: request.url.join("/robots.txt").into_iter().collect() };
        entry.add_child(pass, links_task(work, kind, 0, trail.scope.clone()));
    }
}

fn links_task(work: &Work, kind: Kind, depth: u32, scope: Scope) -> Task {
    let task = &work.task;
    let root = task.trail.as_ref().map_or(&task.position, |trail| &trail.root).clone();
    Task {
        step: task.step,
        kind,
        position: task.position.clone(),
        input: Input {
            row: task.input.row.clone(),
            index: task.input.index,
            guarded: task.input.guarded,
            depth,
            ..Input::default()
        },
        home: work.home(),
        trail: Some(Box::new(Trail { scope, root, followed: true })),
        ..Task::default()
    }
}

pub(super) fn start_scope(pass: &Pass, task: &Task, url: &Url) -> Scope {
    if pass.step(task).crawls { Scope::folder(url) } else { Scope::host(url) }
}

/// A start URL that moves to `www.`, to HTTPS or into its own folder takes the scope with it.
fn scope_after_redirect(pass: &Pass, task: &Task, scope: &Scope, asked: &Url, landed: &Url) -> Scope {
    let is_folder = landed.path().strip_suffix('/') == Some(asked.path());
    if scope.contains(landed) && !is_folder { scope.clone() } else { start_scope(pass, task, landed) }
}

/// Turns a `Links` task into requests: for at most `room` pages, leaving the others as a new such task.
pub(super) fn follow(pass: &Pass, mut task: Task, room: usize) -> Result<Entry, Error> {
    let mut entry = Entry::finishing(pass, &task);
    let (Kind::Links { mut pages, indexes }, Some(trail)) = (std::mem::take(&mut task.kind), task.trail.clone()) else {
        return Ok(entry);
    };
    let later = pages.split_off(room.min(pages.len()));
    let found =
        pages.into_iter().map(|url| (Kind::Request, url)).chain(indexes.into_iter().map(|url| (Kind::Index, url)));
    let found: Vec<_> = found.collect();
    let marks: Vec<u64> = found.iter().map(|(_, url)| mark(task.step, url)).collect();
    let firsts = first_visits(pass, &task, &marks)?;
    // After the first page's own rows, breadth first.
    let level = trail.root.then(u64::MAX).then(task.input.depth.into()).then(task.id);
    for (number, (kind, url)) in found.into_iter().enumerate().filter(|&(number, _)| firsts[number]) {
        entry.seen.push(marks[number]);
        let input = Input { url: Some(url.into()), ..task.input.clone() };
        entry.add_child(pass, Task { kind, position: level.then(number as u64), input, vetted: true, ..task.clone() });
    }
    if !later.is_empty() {
        entry.add_child(pass, Task { kind: Kind::Links { pages: later, indexes: Vec::new() }, ..task });
    }
    Ok(entry)
}

/// Counts each crawl's unfinished tasks by level.
#[derive(Default)]
pub(super) struct Stages {
    counts: BTreeMap<Stage, usize>,
    pages: usize,
}

impl Stages {
    pub fn enter(&mut self, stage: Stage) {
        self.pages += usize::from(stage.is_page());
        *self.counts.entry(stage).or_default() += 1;
    }

    pub fn leave(&mut self, stage: Stage) {
        self.pages = self.pages.saturating_sub(stage.is_page().into());
        match self.counts.get_mut(&stage) {
            Some(count) if *count > 1 => *count -= 1,
            _ => drop(self.counts.remove(&stage)),
        }
    }

    /// Links to depth d wait for the pages of depth d - 2, which could still find the same URLs at d - 1.
    /// The pages of two depths are thus always fetched side by side.
    pub fn may_follow(&self, links: Stage) -> bool {
        let (first, nearest) = (Stage { level: 0, ..links }, Stage { level: links.level - 1, ..links });
        self.counts.range(first..nearest).next().is_none()
    }

    /// The pages that are queued or in flight.
    pub fn open_pages(&self) -> usize {
        self.pages
    }
}
