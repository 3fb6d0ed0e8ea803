//! From a reply to what is committed: rows, child tasks, join parts, and files that wait for their names.

use std::sync::Arc;

use minijinja::Value;
use url::Url;

use super::Trouble;
use super::entry::{Entry, Trace, outcome};
use super::links;
use super::pass::Pass;
use super::reuse::{self, Memo, MemoRow};
use super::seat::Seat;
use super::task::{Kind, Task};
use crate::extract::filename::check_promise;
use crate::job::{Extracted, Input, Keys, Made};
use crate::output::folder::{Folder, Part};
use crate::output::join::{JoinPart, PartBody};
use crate::request::{Head, Outgoing};
use crate::{Error, Event, Reply, Row, Verdict};

/// A task that has left the backlog.
pub(super) struct Work {
    pub task: Task,
    pub request: Option<Outgoing>,
    /// Known for steps that save or join, and under `--cache`.
    pub keys: Option<Keys>,
    pub trace: Trace,
    /// Fingerprints of the URLs that it was redirected through.
    pub aliases: Vec<u64>,
    pub seat: Option<Seat>,
    /// The lock on a streamed file's journal, which keeps a twin request off the file until it has its name.
    pub journal_lock: Option<std::fs::File>,
}

/// What a reply gave.
#[derive(Default)]
pub(super) struct Crop {
    rows: Vec<Made>,
    next: Option<Input>,
    pub links: Vec<Url>,
    /// Sitemaps.
    pub indexes: Vec<Url>,
    pub reply: Option<Reply>,
    pub files: Vec<Unnamed>,
    /// The reply's bytes on disk, for a step that keeps them. One of `files` may be this same part.
    pub content: Option<Part>,
    /// The key of the journal that `content` was fetched under.
    pub journal: Option<u128>,
}

/// A whole file that a row wants saved.
pub(super) struct Unnamed {
    pub row: usize,
    /// The name wanted and, once it has been claimed, the name granted.
    pub path: String,
    pub part: Part,
    /// Another row of this pass has saved the same file.
    pub is_repeat: bool,
}

/// A request that needs the ledger before it can be committed.
pub(super) enum Harvest {
    New(Box<Work>, Crop),
    Reused(Box<Work>, Memo),
}

impl Harvest {
    /// The names that it wants, or wants to keep.
    pub fn paths(&self) -> impl Iterator<Item = &str> {
        let (new, kept): (&[Unnamed], &[(String, u128)]) = match self {
            Self::New(_, crop) => (&crop.files, &[]),
            Self::Reused(_, memo) => (&[], &memo.files),
        };
        new.iter().map(|file| file.path.as_str()).chain(kept.iter().map(|(path, _)| path.as_str()))
    }
}

/// A reply's bytes.
pub(super) enum Content<'a> {
    Memory(&'a [bytes::Bytes]),
    /// With the key of its journal.
    Disk(Part, u128),
}

impl Crop {
    /// Evaluates the step on a reply, of which only the start is in memory if it was streamed to disk.
    pub fn extract(pass: &Pass, work: &Work, reply: Option<Reply>) -> Result<Self, Trouble> {
        let (step, input) = (pass.step(&work.task), &work.task.input);
        let Extracted { mut rows, next, links } = step.extract(input, work.request.as_ref().zip(reply.as_ref()))?;
        if matches!(work.task.kind, Kind::Revisit) {
            rows.clear();
        }
        let crop = Self { rows, next, links, reply, ..Self::default() };
        if let Some(reply) = crop.reply.as_ref().filter(|_| step.keeps_bytes) {
            crop.byte_paths(pass, work)?.iter().try_for_each(|path| check_promise(path, reply.bytes()))?;
        }
        Ok(crop)
    }

    /// The names that the reply's bytes are meant for.
    pub fn byte_paths(&self, pass: &Pass, work: &Work) -> Result<Vec<String>, Trouble> {
        let (step, mut paths) = (pass.step(&work.task), Vec::new());
        for made in &self.rows {
            paths.extend(made.saves.iter().filter(|save| save.text.is_none()).map(|save| save.path.clone()));
            if !step.saves {
                let parts = step.parts(&work.task.input, self.reply.as_ref(), made)?;
                paths.extend(parts.into_iter().filter(|part| part.text.is_none()).map(|part| part.path));
            }
        }
        Ok(paths)
    }

    pub fn has_rows(&self) -> bool {
        !self.rows.is_empty()
    }

    /// Writes each file that the rows want as a part. If `durable`, a power cut cannot take them.
    pub fn write_parts(&mut self, folder: &Folder, content: Option<Content<'_>>, durable: bool) -> Result<(), Error> {
        match content {
            Some(Content::Disk(part, journal)) => (self.content, self.journal) = (Some(part), Some(journal)),
            Some(Content::Memory(chunks)) if self.has_rows() => {
                self.content = Some(folder.write_part(chunks, durable)?)
            }
            _ => {}
        }
        let mut unused = self.content.clone();
        for (row, made) in self.rows.iter_mut().enumerate() {
            for save in std::mem::take(&mut made.saves) {
                let part = match (&save.text, &self.content) {
                    (None, Some(content)) => unused.take().map_or_else(|| folder.copy_part(content), Ok)?,
                    (text, _) => folder.write_part(text.as_slice(), durable)?,
                };
                self.files.push(Unnamed { row, path: save.path, part, is_repeat: false });
            }
        }
        Ok(())
    }

    pub fn discard_parts(&self, folder: &Folder) {
        self.files.iter().map(|file| &file.part).chain(&self.content).for_each(|part| folder.discard(&part.path));
    }

    /// Hands the crop on: to the keeper if it has files to name, and otherwise straight into the next commit.
    pub fn deliver(mut self, pass: &Pass, work: Box<Work>) {
        if !self.files.is_empty() || self.content.is_some() {
            // Only a join reads the reply again. Even its headers would keep the whole read buffer alive.
            if let Some(reply) = self.reply.as_mut().filter(|_| pass.step(&work.task).joins.is_empty()) {
                let Head { url, status, public, .. } = reply.head();
                let head = Head { url: url.clone(), status: *status, public: *public, headers: Default::default() };
                *reply = Reply::new(head, Default::default(), None);
            }
            return pass.name_files(Harvest::New(work, self));
        }
        match self.settle(pass, &work) {
            Ok((entry, _)) => pass.record(entry),
            Err(Trouble::Fault(fault)) => pass.record(work.failure(pass, fault)),
            Err(Trouble::Halt(error)) => pass.halt(error),
        }
    }

    /// Makes the entry, once `files` have their names. Also says whether a join wants `content` as a piece.
    pub fn settle(&mut self, pass: &Pass, work: &Work) -> Result<(Entry, bool), Trouble> {
        let (task, step) = (&work.task, pass.step(&work.task));
        // Backwards, so that of a row's several files the first is its `saved`.
        for file in self.files.iter().rev() {
            let made = &mut self.rows[file.row];
            made.row.set(reuse::SAVED.clone(), Value::from(file.path.as_str()));
            made.own.set(reuse::SAVED.clone(), Value::from(file.path.as_str()));
        }
        let mut parts = Vec::new();
        if pass.folder.is_some() && !step.joins.is_empty() {
            let piece = self.content.as_ref().map(|content| content.digest).unwrap_or_default();
            for made in &self.rows {
                let joined = step.parts(&task.input, self.reply.as_ref(), made)?.into_iter().map(|part| JoinPart {
                    path: part.path,
                    heading: part.heading,
                    body: part.text.map_or(PartBody::Piece(piece), PartBody::Text),
                });
                parts.push(joined.collect::<Vec<_>>());
            }
        }
        let wants_piece = parts.iter().flatten().any(|part| matches!(part.body, PartBody::Piece(_)));
        let mut entry = Entry::finishing(pass, task);
        if !task.repair {
            entry.tally.ok = step.requests.into();
            entry.tally.saved = self.files.iter().filter(|file| !file.is_repeat).count() as i64;
            entry.seen.extend(&work.aliases);
            let rows = self.rows.iter().enumerate();
            let rows = rows.map(|(n, made)| (&made.row, parts.get(n).map_or(&[][..], Vec::as_slice)));
            pass_on(pass, work, self.reply.as_ref(), rows, self.next.clone(), &mut entry);
            links::found(pass, work, self, &mut entry)?;
        }
        if pass.options.outcomes && step.requests {
            let mut line = outcome(pass, task, work.request.as_ref(), work.trace, Verdict::Ok, None);
            line.path = self.files.first().map(|file| pass.plan.mask(&file.path).into_owned());
            line.fields = self.rows.first().map(|made| made.own.visible()).unwrap_or_default();
            entry.events.push(Event::Outcome(line));
        }
        let left_something = !self.files.is_empty() || parts.iter().any(|parts| !parts.is_empty());
        if (left_something || task.page > 0 || self.next.is_some())
            && let Some(key) = reuse::key_to_store(pass, work, &mut entry)?
        {
            parts.resize(self.rows.len(), Vec::new());
            let rows = self.rows.drain(..).zip(parts).map(|(made, parts)| MemoRow { own: made.own, parts }).collect();
            let files = self.files.iter().map(|file| (file.path.clone(), file.part.digest.hash)).collect();
            entry.memo = Some((
                key,
                Some(
                    Memo { rows, files, next: self.next.take(), pass: pass.id(), position: reuse::position(work) }
                        .encode(),
                ),
            ));
        }
        Ok((entry, wants_piece))
    }
}

impl Work {
    pub fn failure(&self, pass: &Pass, fault: crate::fault::Fault) -> Entry {
        let mut entry = Entry::failed(pass, self.task.clone(), self.request.as_ref(), self.trace, fault);
        links::ask_for_sitemaps(pass, self, &mut entry);
        entry
    }

    /// The origin of the first URL that this request descends from.
    pub fn home(&self) -> Option<Arc<str>> {
        let own = || Some(self.request.as_ref()?.url.origin().ascii_serialization().into());
        self.task.home.clone().or_else(own)
    }
}

/// Sends rows on to the records, the joins, the caller and the steps that take them, and asks for the next page.
pub(super) fn pass_on<'a>(
    pass: &Pass,
    work: &Work,
    reply: Option<&Reply>,
    rows: impl Iterator<Item = (&'a Row, &'a [JoinPart])>,
    next: Option<Input>,
    entry: &mut Entry,
) {
    let (task, step) = (&work.task, pass.step(&work.task));
    let home = if step.children.is_empty() && next.is_none() { None } else { work.home() };
    let declared_base = match reply {
        Some(reply) if !step.children.is_empty() => reply.declared_base(),
        _ => task.input.declared_base.clone(),
    };
    for (number, (row, parts)) in rows.enumerate() {
        let position = task.row_position(number);
        entry.tally.rows += 1;
        for (bit, name) in step.field_names.iter().take(64).enumerate() {
            entry.tally.filled |= u64::from(row.get(name).is_some_and(is_filled)) << bit;
        }
        if pass.folder.is_some() && !step.records.is_empty() {
            entry.rows.push_with(position.bytes(), |buffer| row.write_json(buffer));
        }
        for part in parts {
            entry.parts.push(position.bytes(), &crate::stored::encode(part));
        }
        if pass.watched == Some(task.step) {
            entry.events.push(Event::Row(row.visible()));
        }
        for &child in &step.children {
            let input = Input {
                row: row.clone(),
                index: entry.tally.rows as u64,
                base: reply.map(|reply| reply.head().url.clone()).or_else(|| task.input.base.clone()),
                declared_base: declared_base.clone(),
                guarded: reply.map_or(task.input.guarded, |reply| reply.head().public),
                ..Input::default()
            };
            entry.add_child(pass, Task { home: home.clone(), ..Task::first(&pass.plan, child, &position, input) });
        }
    }
    if let Some(input) = next {
        let (position, trail) = (task.position.clone(), task.trail.clone());
        let page = Task { step: task.step, position, page: task.page + 1, input, home, trail, ..Task::default() };
        // After a page that was asked for, no memo of the next one holds.
        entry.add_child(pass, Task { vetted: reply.is_some() && step.follow.is_none(), ..page });
    }
}

fn is_filled(value: &Value) -> bool {
    !value.is_none()
        && !value.is_undefined()
        && value.as_str().map_or_else(|| value.len() != Some(0), |text| !text.is_empty())
}
