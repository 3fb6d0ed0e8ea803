//! Which name a saved file gets: its old one if it had one, and never a twin's or a stranger's.

use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};

use super::digest::Digest;
use super::folder::{Folder, Part};
use super::name;
use crate::Error;
use crate::frontier::{Ledger, Shelf};
use crate::stored::{decode, encode, hash, mix};

/// Who is saving a file. All are hashes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Claimant {
    /// The request, the values that it was made with, and the name that it wants.
    pub owner: u128,
    /// The request alone.
    pub request: u64,
    /// The row's place in the job.
    pub position: u64,
    /// The job and the step's name.
    pub step: u64,
    /// How the step makes its requests. Once that is edited, they succeed its old ones by name.
    pub version: u64,
    pub pass: u64,
}

/// The ledger's entry for a name.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Holder {
    claimant: Claimant,
    pub path: String,
    /// The content, and where it waits until it is renamed.
    pub part: Part,
    /// The content that this replaces, which is still there if the rename never came.
    pub former: Option<Digest>,
}

impl Holder {
    pub fn of(ledger: &dyn Ledger, path: &str) -> Result<Option<Self>, Error> {
        ledger.get(Shelf::Name, name::fold(path).as_bytes())?.map(|bytes| decode(&bytes)).transpose()
    }

    /// One of `steps` saved the file, in a pass before this one.
    pub fn is_left_by(&self, steps: &[u64], pass: u64) -> bool {
        steps.contains(&self.claimant.step) && self.claimant.pass != pass
    }
}

/// A name that has been granted.
pub(crate) struct Granted {
    pub path: String,
    /// Whatever has the name now may be replaced.
    pub replace: bool,
    /// Another row of this pass has it too, for the same content.
    pub is_repeat: bool,
}

/// Grants names during one run.
pub(crate) struct Names {
    overwrite: bool,
    /// The ledger may have lost entries, so an unknown file with the very same content is taken for our own.
    adopts: bool,
    /// The folded names of the job's records and joins.
    reserved: HashSet<String>,
    /// For names with twins, the number up to which all are taken.
    taken: HashMap<String, u32>,
}

/// One file's search for a name.
struct Search<'a> {
    ledger: &'a dyn Ledger,
    folder: &'a Folder,
    overwrite: bool,
    adopts: bool,
    part: &'a Part,
    claimant: Claimant,
}

impl Names {
    pub fn new<'a>(overwrite: bool, adopts: bool, reserved: impl Iterator<Item = &'a String>) -> Self {
        Self { overwrite, adopts, reserved: reserved.map(|path| name::fold(path)).collect(), taken: HashMap::default() }
    }

    pub fn claim(
        &mut self,
        ledger: &dyn Ledger,
        folder: &Folder,
        wanted: &str,
        part: &Part,
        claimant: Claimant,
    ) -> Result<Granted, Error> {
        let mut search = Search { ledger, folder, overwrite: self.overwrite, adopts: self.adopts, part, claimant };
        let is_open = self.reserved.is_empty() || !self.reserved.contains(&name::fold(wanted));
        // Most names are new, and cost one look-up.
        if is_open
            && Holder::of(ledger, wanted)?.is_none()
            && folder.len(wanted)?.is_none()
            && let Some(granted) = search.take(wanted, None, None)?
        {
            return Ok(granted);
        }
        // One request made twice in a pass can give two contents; the second is told apart by its place in the job.
        for owner in [claimant.owner, mix(&[claimant.owner, claimant.position.into()])] {
            search.claimant.owner = owner;
            let numbered = ledger.get(Shelf::Twin, &owner.to_be_bytes())?;
            let own = numbered.as_deref().map_or(wanted.into(), String::from_utf8_lossy);
            match Holder::of(ledger, &own)?.filter(|holder| holder.claimant.owner == owner) {
                Some(holder) if search.clashes_with(&holder) => continue,
                Some(_) => match search.try_name(&own)? {
                    Some(granted) => return Ok(granted),
                    None => break,
                },
                None => break,
            }
        }
        if is_open && let Some(granted) = search.try_name(wanted)? {
            return Ok(granted);
        }
        if self.taken.len() >= 100_000 {
            self.taken.clear();
        }
        let number = self.taken.entry(name::fold(wanted)).or_insert(1);
        loop {
            *number += 1;
            if let Some(granted) = search.try_name(&name::tagged(wanted, &format!(" ({number})")))? {
                ledger.put(Shelf::Twin, &search.claimant.owner.to_be_bytes(), Some(granted.path.as_bytes()))?;
                return Ok(granted);
            }
        }
    }

    /// Marks a file from an earlier pass as part of this one. False if it has been replaced meanwhile.
    pub fn keep(ledger: &dyn Ledger, path: &str, content: u128, pass: u64) -> Result<bool, Error> {
        let key = name::fold(path);
        let Some(was) = ledger.get(Shelf::Name, key.as_bytes())? else { return Ok(false) };
        let mut holder: Holder = decode(&was)?;
        holder.claimant.pass = pass;
        Ok(holder.part.digest.hash == content
            && ledger.swap(Shelf::Name, key.as_bytes(), Some(&was), &encode(&holder))?)
    }
}

impl Search<'_> {
    /// Another row of this pass has the name, for other content.
    fn clashes_with(&self, holder: &Holder) -> bool {
        let (held, me) = (&holder.claimant, &self.claimant);
        held.pass == me.pass && held.position != me.position && holder.part.digest != self.part.digest
    }

    fn try_name(&self, path: &str) -> Result<Option<Granted>, Error> {
        let Some(was) = self.ledger.get(Shelf::Name, name::fold(path).as_bytes())? else {
            let ours = self.part.digest;
            let is_folder = || self.folder.local(path).is_dir();
            return match self.folder.len(path)? {
                None => self.take(path, None, None),
                Some(_) if self.overwrite && !is_folder() => self.take(path, None, Some(Digest::default())),
                Some(len) if self.adopts && len == ours.len && self.folder.digest(path) == Some(ours) => {
                    self.take(path, None, Some(ours))
                }
                Some(_) => Ok(None),
            };
        };
        let holder: Holder = decode(&was)?;
        let (held, me) = (&holder.claimant, &self.claimant);
        let mine = held.owner == me.owner && !self.clashes_with(&holder);
        if !mine && held.pass == me.pass {
            return Ok(None);
        }
        let succeeds = held.request == me.request || (held.step == me.step && held.version != me.version);
        if self.folder.len(&holder.path)?.is_none() {
            let about_to_be_named = self.folder.local(&holder.part.path).exists();
            return match (mine, about_to_be_named) {
                (true, true) => self.take(&holder.path, Some(&was), Some(holder.part.digest)),
                (false, true) => Ok(None),
                (_, false) if path != holder.path && self.folder.len(path)?.is_some() => Ok(None),
                (_, false) => self.take(path, Some(&was), None),
            };
        }
        if !mine && !succeeds {
            return Ok(None);
        }
        // A file that its user has changed is the user's.
        match self.folder.digest(&holder.path) {
            Some(now) if self.overwrite || now.len == 0 || now == holder.part.digest || Some(now) == holder.former => {
                self.take(&holder.path, Some(&was), Some(now))
            }
            _ => Ok(None),
        }
    }

    fn take(&self, path: &str, was: Option<&[u8]>, former: Option<Digest>) -> Result<Option<Granted>, Error> {
        let holder = Holder { claimant: self.claimant, path: path.to_owned(), part: self.part.clone(), former };
        let won = self.ledger.swap(Shelf::Name, name::fold(path).as_bytes(), was, &encode(&holder))?;
        let earlier = was.map(decode::<Holder>).transpose()?.map(|earlier| earlier.claimant);
        let is_repeat = earlier
            .is_some_and(|earlier| earlier.pass == self.claimant.pass && earlier.position != self.claimant.position);
        Ok(won.then_some(Granted { path: holder.path, replace: former.is_some(), is_repeat }))
    }
}

/// Tells apart the files that one request wants under one name.
pub(crate) fn owner(request: u128, wanted: &str, repeat: u32) -> u128 {
    mix(&[request, hash(wanted), repeat.into()])
}
