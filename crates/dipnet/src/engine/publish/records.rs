//! Records: each file's rows in job order, one for each `key`, after those that `keep` has from earlier passes.

use std::fs::File;
use std::io;
use std::sync::Arc;

use indexmap::IndexMap;
use minijinja::Value;
use serde::{Deserialize, Serialize};

use crate::engine::entry::records_channel;
use crate::engine::pass::Pass;
use crate::extract::json;
use crate::frontier::{Batch, Ledger, Packed, Shelf};
use crate::job::Records;
use crate::output::digest::Digest;
use crate::output::folder::{Folder, Part};
use crate::output::name;
use crate::output::records;
use crate::output::results::{Draft, DraftKind};
use crate::output::sort::{Sorted, Sorter};
use crate::stored::{decode, encode, hash};
use crate::{Error, Row};

const KEPT_CHUNK: usize = 1 << 20;

/// The kept rows as one pass left them. The one before stays too, since a pass may write its results twice.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Generation {
    pass: u64,
    chunks: u32,
}

pub(super) fn draft_all(pass: &Pass, folder: &Folder) -> Vec<Result<Draft, Error>> {
    let mut files: IndexMap<String, (&Records, Vec<usize>)> = IndexMap::new();
    for (index, step) in pass.plan.steps.iter().enumerate() {
        for records in &step.records {
            files.entry(name::fold(&records.path)).or_insert((records, Vec::new())).1.push(index);
        }
    }
    files.values().map(|(records, steps)| draft(pass, folder, records, steps)).collect()
}

fn draft(pass: &Pass, folder: &Folder, records: &Records, steps: &[usize]) -> Result<Draft, Error> {
    let failed = |cause: io::Error| folder.error("write", &records.path, &cause);
    let history = History { key: name::fold(&records.path), pass };
    let earlier = if records.keep { history.earlier(pass.frontier.ledger())? } else { None };
    let mut order = Order { key: &records.key, sorter: Sorter::new(&folder.state()), count: 0 };
    if let Some(generation) = earlier {
        for chunk in 0..generation.chunks {
            let rows = pass.frontier.ledger().get(Shelf::Kept, &history.chunk(generation, chunk))?.unwrap_or_default();
            for pair in Packed::pairs(&rows) {
                // Another job may have kept the rows that this pass wrote before it was retried.
                let (maker, row) = pair?;
                if maker != pass.id().to_be_bytes() {
                    order.push(Place::Kept(maker), row).map_err(failed)?;
                }
            }
        }
    }
    let most = pass.plan.max_pages.map_or(u64::MAX, |most| most.saturating_add(order.count));
    for &step in steps {
        let ordered = records.ordered && pass.plan.steps[step].follow.is_none();
        pass.frontier.rows(records_channel(step), &mut |rows| {
            Packed::pairs(rows).try_for_each(|pair| {
                let (position, row) = pair?;
                if order.count < most {
                    order.push(Place::New(ordered.then_some(position)), row).map_err(failed)
                } else {
                    Ok(())
                }
            })
        })?;
    }
    let any_rows = order.count > 0;
    let mut rows = order.finish(folder).map_err(failed)?;
    if records.keep {
        history.store(earlier, &mut rows)?;
    }
    let step = &pass.plan.steps[steps[0]];
    let known = || step.field_names.iter().filter(|name| !name.starts_with('_')).map(Arc::to_string).collect();
    let columns = records.columns.clone().or_else(|| (!any_rows).then(known));
    let (path, _) = folder.new_part()?;
    let local = folder.local(&path);
    let count = records::write(records.format, &local, &step.name, columns.as_deref(), &mut rows)
        .map_err(|error| Error::Halted(error.to_string().replace(&local.display().to_string(), &records.path)))?;
    let written = File::options().read(true).write(true).open(&local);
    let digest = written.and_then(|file| file.sync_data().and_then(|()| Digest::of(file))).map_err(failed)?;
    let complete = pass.watch.tally.lock().total().failed == 0;

    let kind = DraftKind::Records { complete, kept: records.keep.then_some(earlier.map(|generation| generation.pass)) };
    Ok(Draft { path: records.path.clone(), part: Part { path, digest }, rows: count, synced: true, kind })
}

enum Place<'a> {
    /// After the rows kept so far. Holds the id of the pass that made the row.
    Kept(&'a [u8]),
    /// At this position, or else in turn.
    New(Option<&'a [u8]>),
}

/// The first byte of a place, by which kept rows come first.
const KEPT: u8 = 0;
const NEW: u8 = 1;

/// Sorts rows into their places. With a key it first sorts them into groups, of which one row stays.
struct Order<'a> {
    key: &'a [String],
    sorter: Sorter,
    count: u64,
}

impl Order<'_> {
    fn push(&mut self, place: Place<'_>, row: &[u8]) -> io::Result<()> {
        self.count += 1;
        let mut key = smallvec::SmallVec::<[u8; 48]>::new();
        if !self.key.is_empty() {
            key.extend_from_slice(&self.group(row)?.to_be_bytes());
        }
        let turn = self.count.to_be_bytes();
        let parts: [&[u8]; 3] = match place {
            Place::Kept(maker) => [&[KEPT], &turn, maker],
            Place::New(position) => [&[NEW], position.unwrap_or(&turn), &[]],
        };
        parts.iter().for_each(|part| key.extend_from_slice(part));
        self.sorter.push(&key, row)
    }

    /// Rows that have none of the key's values are not the same row.
    fn group(&self, row: &[u8]) -> io::Result<u128> {
        let row = Row::from_json(row).map_err(|fault| io::Error::other(fault.message))?;
        let values: Vec<Value> = self.key.iter().map(|column| row.get(column).cloned().unwrap_or_default()).collect();
        if values.iter().all(|value| value.is_none() || value.is_undefined() || value.as_str() == Some("")) {
            return Ok(self.count.into());
        }
        let mut text = Vec::new();
        json::write(&Value::from(values), &mut text);
        Ok(hash(text))
    }

    /// A group takes its earliest place, with this pass's first row, or else the kept one.
    fn finish(self, folder: &Folder) -> io::Result<Sorted> {
        let mut sorted = self.sorter.finish()?;
        if self.key.is_empty() {
            return Ok(sorted);
        }
        let mut placed = Sorter::new(&folder.state());
        let mut open: Option<(Vec<u8>, Vec<u8>, bool)> = None;
        sorted.each(&mut |key, row| {
            let is_new = key[16] == NEW;
            match &mut open {
                Some((first, kept, settled)) if first[..16] == key[..16] => {
                    if !*settled {
                        (*kept, *settled) = (row.to_vec(), is_new);
                    }
                    Ok(())
                }
                _ => open
                    .replace((key.to_vec(), row.to_vec(), is_new))
                    .map_or(Ok(()), |(key, row, _)| placed.push(&key[16..], &row)),
            }
        })?;
        open.map_or(Ok(()), |(key, row, _)| placed.push(&key[16..], &row))?;
        placed.finish()
    }
}

/// The rows that `keep` carries from pass to pass. They belong to the file, whichever job writes it.
struct History<'a> {
    key: String,
    pass: &'a Pass,
}

impl History<'_> {
    fn generations(&self, ledger: &dyn Ledger) -> Result<Vec<Generation>, Error> {
        Ok(ledger.get(Shelf::Kept, self.key.as_bytes())?.map(|bytes| decode(&bytes)).transpose()?.unwrap_or_default())
    }

    fn earlier(&self, ledger: &dyn Ledger) -> Result<Option<Generation>, Error> {
        Ok(self.generations(ledger)?.into_iter().find(|generation| generation.pass != self.pass.id()))
    }

    fn chunk(&self, generation: Generation, chunk: u32) -> Vec<u8> {
        [self.key.as_bytes(), &[0], &generation.pass.to_be_bytes(), &chunk.to_be_bytes()].concat()
    }

    fn store(&self, earlier: Option<Generation>, rows: &mut Sorted) -> Result<(), Error> {
        self.pass.frontier.commit(&mut |ledger| {
            for old in
                self.generations(ledger)?.into_iter().filter(|old| earlier.is_none_or(|kept| kept.pass != old.pass))
            {
                (0..old.chunks).try_for_each(|chunk| ledger.put(Shelf::Kept, &self.chunk(old, chunk), None))?;
            }
            let (mut newest, mut chunk) = (Generation { pass: self.pass.id(), chunks: 0 }, Packed::default());
            let mut put = |chunk: &mut Packed| {
                newest.chunks += 1;
                ledger.put(Shelf::Kept, &self.chunk(newest, newest.chunks - 1), Some(std::mem::take(chunk).bytes()))
            };
            let own = self.pass.id().to_be_bytes();
            let stored = rows.each(&mut |place, row| {
                chunk.push(if place[0] == KEPT { &place[1 + size_of::<u64>()..] } else { &own }, row);
                if chunk.bytes().len() >= KEPT_CHUNK { put(&mut chunk).map_err(io::Error::other) } else { Ok(()) }
            });
            stored.map_err(|cause| Error::Halted(format!("cannot keep the rows of {}: {cause}", self.key)))?;
            put(&mut chunk)?;
            let generations: Vec<Generation> = [newest].into_iter().chain(earlier).collect();
            ledger.put(Shelf::Kept, self.key.as_bytes(), Some(&encode(&generations))).map(|()| Batch::default())
        })
    }
}
