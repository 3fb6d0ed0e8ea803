//! Skipping a request whose files and join parts an earlier pass left.

use std::sync::{Arc, LazyLock};

use foldhash::HashSet;
use serde::{Deserialize, Serialize};

use super::entry::{Entry, outcome};
use super::harvest::{Work, pass_on};
use super::pass::Pass;
use crate::frontier::{Ledger, Shelf};
use crate::job::{CompiledStep, Input, Keys};
use crate::output::claim::Holder;
use crate::output::folder::Folder;
use crate::output::join::{self, JoinPart, Layout, PartBody};
use crate::stored::{compressed, decode, encode, hash, mix, uncompressed};
use crate::{Error, Event, Row, Verdict};

pub(super) static SAVED: LazyLock<Arc<str>> = LazyLock::new(|| "saved".into());

/// What a request gave, for later passes.
#[derive(Serialize, Deserialize)]
pub(super) struct Memo {
    /// Names and content hashes.
    pub files: Vec<(String, u128)>,
    pub rows: Vec<MemoRow>,
    pub next: Option<Input>,
    pub pass: u64,
    /// Tells apart the memos of a request that the job makes more than once.
    pub position: u128,
}

#[derive(Serialize, Deserialize)]
pub(super) struct MemoRow {
    /// Only the step's own fields: the inherited ones may have changed.
    pub own: Row,
    pub parts: Vec<JoinPart>,
}

/// The key of a request's memo. Only requests that feed no step have one.
pub(super) fn key(pass: &Pass, work: &Work) -> Option<u128> {
    let step = pass.step(&work.task);
    let is_leaf = step.requests && step.children.is_empty() && step.follow.is_none();
    work.keys.as_ref().filter(|_| is_leaf && (step.saves || !step.joins.is_empty())).map(|keys| key_of(step, keys))
}

fn key_of(step: &CompiledStep, keys: &Keys) -> u128 {
    mix(&[keys.request, keys.values, step.version])
}

pub(super) fn position(work: &Work) -> u128 {
    hash(work.task.position.bytes())
}

/// The key to store a memo under. The first of a pass's twin requests gets the plain one, and the others their own.
pub(super) fn key_to_store(pass: &Pass, work: &Work, entry: &mut Entry) -> Result<Option<u128>, Error> {
    let Some(key) = key(pass, work) else { return Ok(None) };
    // `download` has no twins, and its marks are many enough.
    if pass.step(&work.task).unique {
        return Ok(Some(key));
    }
    let is_first = pass.seen.lock().insert(key as u64)?;
    entry.seen.extend(is_first.then_some(key as u64));
    Ok(Some(if is_first { key } else { mix(&[key, position(work)]) }))
}

/// The request's memo, if all that it and its next pages left is still there.
pub(super) fn find(pass: &Pass, work: &Work) -> Result<Option<Memo>, Error> {
    let Some((folder, key)) = pass.folder.as_ref().zip(key(pass, work)).filter(|_| pass.reuses) else {
        return Ok(None);
    };
    let Some(memo) = stored(pass, work, key)? else { return Ok(None) };
    let is_whole = memo.is_usable(pass, folder)? && (work.task.page > 0 || chain_is_usable(pass, folder, work, &memo)?);
    Ok(is_whole.then_some(memo))
}

fn stored(pass: &Pass, work: &Work, key: u128) -> Result<Option<Memo>, Error> {
    let under = |key| pass.frontier.memo(key)?.map(|bytes| Memo::decode(&bytes)).transpose();
    match under(key)? {
        Some(memo) if memo.position != position(work) => Ok(under(mix(&[key, position(work)]))?.or(Some(memo))),
        memo => Ok(memo),
    }
}

/// Rows move from page to page as a site grows, so old pages and new ones do not fit together.
/// A page without a memo failed or lay past the end, and the chain goes on from there.
fn chain_is_usable(pass: &Pass, folder: &Folder, work: &Work, first: &Memo) -> Result<bool, Error> {
    let (step, mut met) = (pass.step(&work.task), HashSet::default());
    let (mut next, mut left_something) = (first.next.clone(), first.left_something());
    while let Some(input) = next.take() {
        let input = Input { row: work.task.input.row.clone(), ..input };
        let keys = step.request(&input).and_then(|request| step.keys(&input, Some(&request)));
        let Some(key) = keys.ok().map(|keys| key_of(step, &keys)).filter(|&key| met.insert(key)) else { break };
        let Some(memo) = stored(pass, work, key)? else { break };
        if !memo.is_usable(pass, folder)? {
            return Ok(false);
        }
        left_something |= memo.left_something();
        next = memo.next;
    }
    Ok(left_something)
}

/// Whether a memo that a pass did not use still describes files, which another job may ask for.
pub(super) fn worth_keeping(ledger: &dyn Ledger, folder: &Folder, bytes: &[u8]) -> bool {
    Memo::decode(bytes).is_ok_and(|memo| !memo.files.is_empty() && memo.files_are_there(ledger, folder).unwrap_or(true))
}

/// Cuts the job's byte joins back into pieces, so that their requests can be skipped.
pub(super) fn restore_pieces(pass: &Pass, folder: &Folder) -> Result<(), Error> {
    let Some(bytes) = pass.frontier.ledger().get(Shelf::Pieces, &pass.job().to_be_bytes())? else { return Ok(()) };
    decode::<Vec<Layout>>(&bytes)?.iter().try_for_each(|layout| join::split(folder, pass.job(), layout))
}

impl Memo {
    pub fn encode(&self) -> Vec<u8> {
        let plain = encode(self);
        compressed(&plain).unwrap_or(plain)
    }

    /// No plain memo begins as a zstd frame does: its first path would not be UTF-8.
    fn decode(bytes: &[u8]) -> Result<Self, Error> {
        decode(&uncompressed(bytes)?)
    }

    fn left_something(&self) -> bool {
        !self.files.is_empty() || self.rows.iter().any(|row| !row.parts.is_empty())
    }

    fn is_usable(&self, pass: &Pass, folder: &Folder) -> Result<bool, Error> {
        for part in self.rows.iter().flat_map(|row| &row.parts) {
            if let PartBody::Piece(piece) = &part.body
                && folder.len(&join::piece_path(pass.job(), piece))? != Some(piece.len)
            {
                return Ok(false);
            }
        }
        // A request made twice in one pass is meant to be made twice.
        Ok(self.pass != pass.id() && self.files_are_there(pass.frontier.ledger(), folder)?)
    }

    /// A file that its user has edited is still there; one that is empty and should not be is not.
    fn files_are_there(&self, ledger: &dyn Ledger, folder: &Folder) -> Result<bool, Error> {
        for (path, content) in &self.files {
            let held = Holder::of(ledger, path)?.map(|holder| holder.part.digest).filter(|held| held.hash == *content);
            if !held.zip(folder.len(path)?).is_some_and(|(held, len)| len > 0 || held.len == 0) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    pub fn settle(self, pass: &Pass, work: &Work) -> Entry {
        let (task, inherited) = (&work.task, &work.task.input.row);
        let mut entry = Entry::finishing(pass, task);
        (entry.tally.skipped, entry.tally.reused) = (1, 1);
        entry.memo = key(pass, work).map(|key| (key, None));
        let rows = self.rows.iter().map(|MemoRow { own, .. }| {
            let mut row = inherited.clone();
            own.iter().for_each(|(name, value)| row.set(name.clone(), value.clone()));
            row
        });
        let rows: Vec<Row> = rows.collect();
        let next = self.next.map(|next| Input { row: inherited.clone(), ..next });
        pass_on(pass, work, None, rows.iter().zip(self.rows.iter().map(|row| &row.parts[..])), next, &mut entry);
        if pass.options.outcomes {
            let why = (None, "already saved; --fresh asks again");
            let mut line = outcome(pass, task, work.request.as_ref(), work.trace, Verdict::Skipped, Some(why));
            line.path = self.files.first().map(|(path, _)| pass.plan.mask(path).into_owned());
            entry.events.push(Event::Outcome(line));
        }
        entry
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_large_memo_is_stored_smaller_and_read_back_whole() {
        let files: Vec<_> = (0..500).map(|n| (format!("第{n}回.txt"), n)).collect();
        let memo = Memo { files, rows: Vec::new(), next: None, pass: 1, position: 2 };
        assert!(memo.encode().len() < encode(&memo).len() / 2);
        for stored in [memo.encode(), encode(&memo)] {
            assert_eq!(Memo::decode(&stored).unwrap().files, memo.files);
        }
    }
}
