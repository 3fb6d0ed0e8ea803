//! Renaming committed files, and making good after a crash the ones that were not renamed or never reached the disk.

use std::fs::File;
use std::io::ErrorKind;

use serde::{Deserialize, Serialize};

use super::entry::Entry;
use super::pass::Pass;
use super::task::Task;
use crate::frontier::Packed;
use crate::output::claim::Holder;
use crate::output::digest::Digest;
use crate::output::folder::{Folder, Part, STATE};
use crate::output::partial;
use crate::stored::decode;
use crate::{Error, Event};

/// The files of one request, committed with it.
#[derive(Serialize, Deserialize)]
pub(super) struct Receipt {
    pub pass: u64,
    pub task: Task,
    pub files: Vec<Placement>,
    pub journal: Option<u128>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Placement {
    pub part: Part,
    pub path: String,
    pub replace: bool,
}

/// Notes a clean stop. Until the machine restarts, a file that differs from its receipt has then been edited.
pub(super) fn note_clean_stop(folder: &Folder) {
    if let Some(boot) = boot() {
        let _checked_anyway = std::fs::write(folder.stop_note(), boot);
    }
}

/// Whether the last run stopped cleanly, since the machine started.
pub(super) fn take_clean_stop(folder: &Folder) -> bool {
    let note = std::fs::read(folder.stop_note());
    note.is_ok_and(|then| std::fs::remove_file(folder.stop_note()).is_ok() && Some(then) == boot())
}

/// Only Linux tells; elsewhere, every stop counts as a crash.
fn boot() -> Option<Vec<u8>> {
    std::fs::read("/proc/sys/kernel/random/boot_id").ok()
}

/// Checks the receipts of a process that stopped against the files.
pub(super) fn recover(pass: &Pass, folder: &Folder, receipts: &Packed) -> Result<(), Error> {
    for pair in Packed::pairs(receipts.bytes()) {
        let receipt: Receipt = decode(pair?.1)?;
        let mut whole = true;
        for file in &receipt.files {
            whole &= file.recover(pass, folder)?;
        }
        receipt.conclude(pass, folder, whole);
    }
    Ok(())
}

impl Receipt {
    pub fn carry_out(self, pass: &Pass, folder: &Folder) -> Result<(), Error> {
        let mut whole = true;
        for file in &self.files {
            whole &= file.place(folder)?;
        }
        self.conclude(pass, folder, whole);
        Ok(())
    }

    fn conclude(self, pass: &Pass, folder: &Folder, whole: bool) {
        if whole {
            self.journal.into_iter().for_each(|key| partial::forget(folder, key));
        } else if self.pass == pass.id() {
            let mut entry = Entry::aside(self.task.step);
            entry.add_child(pass, Task { repair: true, retried: false, vetted: true, ..self.task });
            pass.record(entry);
        }
    }
}

impl Placement {
    /// False if the part has gone, or a stranger has taken the name.
    fn place(&self, folder: &Folder) -> Result<bool, Error> {
        match folder.store.place(&folder.local(&self.part.path), &self.path, self.replace) {
            Ok(()) => Ok(true),
            Err(cause) if matches!(cause.kind(), ErrorKind::AlreadyExists | ErrorKind::NotFound) => {
                folder.discard(&self.part.path);
                Ok(false)
            }
            Err(cause) => Err(folder.error("save", &self.path, &cause)),
        }
    }

    /// False if the file must be fetched again.
    fn recover(&self, pass: &Pass, folder: &Folder) -> Result<bool, Error> {
        let wanted = self.part.digest;
        let holder = Holder::of(pass.frontier.ledger(), &self.path)?;
        if holder.as_ref().is_some_and(|holder| holder.part.digest != wanted) {
            // A later commit has replaced it.
            return Ok(true);
        }
        let waiting = File::open(folder.local(&self.part.path)).and_then(Digest::of).ok();
        if waiting == Some(wanted) {
            return Ok(folder.digest(&self.path) == waiting || self.place(folder)?);
        }
        let Some(found) = folder.digest(&self.path) else { return Ok(false) };
        if holder.is_some_and(|holder| holder.former == Some(found)) {
            return Ok(found == wanted);
        }
        if !found.is_remnant_of(&wanted) || (pass.after_clean_stop && found.len > 0) {
            // It is whole, or its user has changed it.
            return Ok(true);
        }
        // It might yet be an edit, so it is moved and not removed.
        let aside = format!("{STATE}/damaged/{}", self.path);
        let moved =
            if found.len == 0 { folder.store.remove(&self.path) } else { folder.store.rename(&self.path, &aside) };
        moved.map_err(|cause| folder.error("move the damaged file", &self.path, &cause))?;
        if found.len > 0 {
            let warning = format!(
                "{} was not whole after the stop, and is fetched again; what was there is in {aside}",
                self.path
            );
            pass.watch.send([Event::Warning(pass.plan.mask(&warning).into_owned())]);
        }
        Ok(false)
    }
}
