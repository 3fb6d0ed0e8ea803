//! Giving records and joins their names: never over a stranger's file, and never losing the last complete records.

use serde::{Deserialize, Serialize};

use super::claim::Holder;
use super::digest::Digest;
use super::folder::{Folder, Part};
use super::name;
use crate::frontier::{Ledger, Shelf};
use crate::stored::{decode, encode};
use crate::{Error, Written};

/// One content that dipnet has written under a name.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Edition {
    digest: Digest,
    rows: u64,
    /// Its pass had no failures.
    complete: bool,
    /// It was on the disk before it had its name, so no power cut can have damaged it.
    synced: bool,
    job: u64,
    pass: u64,
}

/// A records or join file that is whole, and still to be named.
pub(crate) struct Draft {
    pub path: String,
    pub part: Part,
    pub rows: u64,
    pub synced: bool,
    pub kind: DraftKind,
}

pub(crate) enum DraftKind {
    /// `kept`: under `keep`, the pass whose rows were added to, if there was one.
    Records { complete: bool, kept: Option<Option<u64>> },
    /// With gaps, a join is named `NAME.part`. `suspects` are failures of unknown file, and its gaps if it has shrunk.
    /// It is the `only_copy` unless its parts are saved as files too.
    Join { gaps: Vec<String>, suspects: Vec<String>, only_copy: bool },
}

/// A draft whose name has been noted in the ledger.
pub(crate) struct Approved {
    part: String,
    replace: bool,
    /// The `.part` of an earlier pass's join, which this one completes.
    outdated: Option<String>,
    pub written: Written,
}

/// The rules, for one pass.
pub(crate) struct Results<'a> {
    pub folder: &'a Folder,
    pub overwrite: bool,
    pub job: u64,
    pub pass: u64,
    /// The job's steps, whose saved files an edit may turn into joins.
    pub steps: &'a [u64],
}

/// What a name holds now.
enum Present {
    Nothing,
    Ours(Edition),
    Replaceable,
}

impl Results<'_> {
    /// Refuses a name that holds a file which dipnet did not write.
    pub fn check(&self, ledger: &dyn Ledger, path: &str) -> Result<(), Error> {
        self.present(ledger, path).map(drop)
    }

    /// Notes a draft in the ledger. The old content stays noted too, since the rename may never come.
    pub fn approve(&self, ledger: &dyn Ledger, draft: Draft) -> Result<Approved, Error> {
        let (mut path, mut previous, mut outdated) = (draft.path, None, None);
        let (complete, gaps) = match &draft.kind {
            DraftKind::Records { complete, .. } => (*complete, Vec::new()),
            DraftKind::Join { gaps, suspects, .. } => {
                let is_longer =
                    |old| matches!(old, Ok(Present::Ours(old)) if old.job == self.job && old.rows > draft.rows);
                let has_shrunk = gaps.is_empty() && !suspects.is_empty() && is_longer(self.present(ledger, &path));
                let gaps = if has_shrunk { suspects } else { gaps };
                (gaps.is_empty(), gaps.clone())
            }
        };
        if matches!(draft.kind, DraftKind::Join { .. }) {
            let unfinished = name::suffixed(&path, ".part");
            if !complete {
                path = unfinished;
            } else if matches!(self.present(ledger, &unfinished), Ok(Present::Ours(_))) {
                outdated = Some(unfinished);
            }
        }
        let present = self.present(ledger, &path)?;
        let old = if let Present::Ours(old) = present { Some(old) } else { None };
        let would_be_lost = |old: &Edition| {
            let differs = old.digest != draft.part.digest;
            let is_anothers = differs && old.job != self.job;
            match draft.kind {
                DraftKind::Join { only_copy, .. } => complete && (is_anothers || only_copy && draft.rows < old.rows),
                DraftKind::Records { .. } if old.complete && (!complete || draft.rows < old.rows) => true,
                DraftKind::Records { kept, .. } => {
                    kept.map_or(is_anothers, |added_to| differs && old.pass != self.pass && Some(old.pass) != added_to)
                }
            }
        };
        if let Some(old) = old.filter(would_be_lost) {
            let kept = name::tagged(&path, ".previous");
            let older = if let Present::Ours(older) = self.present(ledger, &kept)? { Some(older) } else { None };
            note(ledger, &kept, old, older)?;
            previous = Some(kept);
        }

        note(
            ledger,
            &path,
            Edition {
                digest: draft.part.digest,
                rows: draft.rows,
                complete,
                synced: draft.synced,
                job: self.job,
                pass: self.pass,
            },
            old,
        )?;
        self.folder.store.prepare(&path).map_err(|cause| self.folder.error("make the folder of", &path, &cause))?;
        let written = Written { path, rows: draft.rows, previous, gaps };
        Ok(Approved { part: draft.part.path, replace: !matches!(present, Present::Nothing), outdated, written })
    }

    /// Renames the files, once their approval is committed.
    pub fn carry_out(&self, approved: &Approved) -> Result<(), Error> {
        let (store, path) = (&self.folder.store, &approved.written.path);
        let renames = || {
            approved.written.previous.iter().try_for_each(|previous| store.rename(path, previous))?;
            store.place(&self.folder.local(&approved.part), path, approved.replace)?;
            approved.outdated.iter().try_for_each(|outdated| store.remove(outdated))
        };
        renames().map_err(|cause| self.folder.error("replace (is it open in another program?)", path, &cause))
    }

    fn present(&self, ledger: &dyn Ledger, path: &str) -> Result<Present, Error> {
        if self.folder.len(path)?.is_none() {
            return Ok(Present::Nothing);
        }
        let shown = self.folder.shown(path);
        let Some(now) = self.folder.digest(path) else {
            return Err(Error::Usage(format!(
                "{} is a folder, or cannot be read; choose another name",
                shown.display()
            )));
        };
        let noted = ledger.get(Shelf::Output, name::fold(path).as_bytes())?;
        let editions: Vec<Edition> = noted.map(|bytes| decode(&bytes)).transpose()?.unwrap_or_default();
        // Of two with the same content, this pass's own may be one whose rename never came.
        if let Some(edition) =
            editions.iter().filter(|edition| edition.digest == now).min_by_key(|edition| edition.pass == self.pass)
        {
            return Ok(Present::Ours(*edition));
        }
        let cut = |edition: &Edition| {
            now.len == 0 || (!edition.synced && edition.pass == self.pass && now.is_remnant_of(&edition.digest))
        };
        let saver = Holder::of(ledger, path)?.filter(|holder| holder.part.digest == now);
        let was_ours = saver.as_ref().is_some_and(|holder| holder.is_left_by(self.steps, self.pass));
        if self.overwrite || editions.iter().any(cut) || was_ours {
            return Ok(Present::Replaceable);
        }
        let why = if saver.is_some() {
            "is also the name of a file that was saved there"
        } else if editions.is_empty() {
            "exists, and this job did not write it"
        } else {
            "has been changed since dipnet wrote it"
        };
        Err(Error::Usage(format!("{} {why}. Move it away, or pass --overwrite to replace it", shown.display())))
    }
}

fn note(ledger: &dyn Ledger, path: &str, new: Edition, old: Option<Edition>) -> Result<(), Error> {
    let editions: Vec<Edition> = [new].into_iter().chain(old).collect();
    ledger.put(Shelf::Output, name::fold(path).as_bytes(), Some(&encode(&editions)))
}
