//! Skipping a request whose files and join parts an earlier pass left.

use std::sync::{Arc, LazyLock};

use serde::{Deserialize, Serialize};

use super::entry::{Entry, outcome};
use super::harvest::{Work, pass_on};
use super::pass::Pass;
use crate::frontier::{Ledger, Shelf};
use crate::job::Input;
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
    let keys = work.keys.as_ref().filter(|_| is_leaf && (step.saves || !step.joins.is_empty()))?;
    Some(mix(&[keys.request, keys.values, step.version]))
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

/// The request's memo, if all that it left is still there.
pub(super) fn find(pass: &Pass, work: &Work) -> Result<Option<Memo>, Error> {
    let Some((folder, key)) = pass.folder.as_ref().zip(key(pass, work)).filter(|_| pass.reuses) else {
        return Ok(None);
    };
    let stored = |key| pass.frontier.memo(key)?.map(|bytes| Memo::decode(&bytes)).transpose();
    let Some(mut memo) = stored(key)? else { return Ok(None) };
    if memo.position != position(work)
        && let Some(own) = stored(mix(&[key, position(work)]))?
    {
        memo = own;
    }
    for part in memo.rows.iter().flat_map(|row| &row.parts) {
        if let PartBody::Piece(piece) = &part.body
            && folder.len(&join::piece_path(pass.job(), piece))? != Some(piece.len)
        {
            return Ok(None);
        }
    }
    // A request made twice in one pass is meant to be made twice.
    Ok((memo.pass != pass.id() && memo.files_are_there(pass.frontier.ledger(), folder)?).then_some(memo))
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
