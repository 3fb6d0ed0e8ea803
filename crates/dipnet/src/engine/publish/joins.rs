//! Joins: parts sorted by file and job order, and which files a failed request leaves a gap in.

use std::collections::BTreeMap;
use std::io;

use foldhash::HashMap;

use crate::Error;
use crate::engine::entry::{Failure, JOINS};
use crate::engine::pass::Pass;
use crate::engine::task::Kind;
use crate::frontier::Packed;
use crate::output::folder::Folder;
use crate::output::join::{JoinPart, Joiner, Layout};
use crate::output::name;
use crate::output::results::{Draft, DraftKind};
use crate::output::sort::Sorter;
use crate::stored::decode;

const NAMED_GAPS: usize = 20;
/// Few, since every file holds them.
const SUSPECTS: usize = 3;
/// Waiting for the disk once for each of thousands of small joins would cost more than making them again.
const MOST_SYNCED: usize = 32;

pub(super) fn draft_all(pass: &Pass, folder: &Folder, drafts: &mut Vec<Draft>) -> Result<Vec<Layout>, Error> {
    let mut layouts = Vec::new();
    if pass.plan.steps.iter().all(|step| step.joins.is_empty()) {
        return Ok(layouts);
    }
    let failed =
        |cause: io::Error| cause.downcast().unwrap_or_else(|cause| folder.error("sort parts in", ".dipnet", &cause));
    let (mut sorter, mut gaps) = (Sorter::new(&folder.state()), Gaps::of(pass)?);
    pass.frontier.rows(JOINS, &mut |parts| {
        Packed::pairs(parts).try_for_each(|pair| {
            let (position, part) = pair?;
            // A part's path is its first field.
            let key = [name::fold(&decode::<String>(part)?).as_bytes(), &[0], position].concat();
            gaps.meet(&key[..key.len() - position.len()], position);
            sorter.push(&key, part).map_err(failed)
        })
    })?;
    gaps.blame_neighbours();
    let only_copy = pass.plan.steps.iter().any(|step| !step.joins.is_empty() && !step.saves);
    let mut close = |Open { joiner, folded, shared }: Open<'_>| {
        let mut named = gaps.in_file(&folded, &shared);
        named.extend(joiner.torn.then(|| "a stored part was damaged; running the job again fetches it".to_owned()));
        let (path, rows) = (joiner.path.clone(), joiner.parts);
        if named.is_empty() && !joiner.pieces.is_empty() {
            layouts.push((path.clone(), joiner.pieces.clone()));
        }
        let durable = drafts.len() < MOST_SYNCED || !joiner.pieces.is_empty();
        drafts.push(Draft {
            path,
            rows,
            part: joiner.finish(durable)?,
            synced: durable,
            kind: DraftKind::Join {
                gaps: named,
                suspects: gaps.by_place.values().take(SUSPECTS).cloned().collect(),
                only_copy,
            },
        });
        Ok::<(), Error>(())
    };
    let mut open: Option<Open<'_>> = None;
    let mut add = |key: &[u8], part: &[u8]| {
        let (folded, position) = key.split_at(memchr::memchr(0, key).map_or(0, |end| end + 1));
        let part: JoinPart = decode(part)?;
        open.take_if(|open| open.folded != folded).map_or(Ok(()), &mut close)?;
        let file = match &mut open {
            Some(file) => file,
            none => {
                let joiner = Joiner::new(folder, pass.job(), part.path.clone(), pass.head.began)?;
                none.insert(Open { joiner, folded: folded.to_vec(), shared: position.to_vec() })
            }
        };
        let common = file.shared.iter().zip(position).take_while(|(a, b)| a == b).count();
        file.shared.truncate(common);
        file.joiner.add(part)
    };
    sorter
        .finish()
        .and_then(|mut parts| parts.each(&mut |key, part| add(key, part).map_err(io::Error::other)))
        .map_err(failed)?;
    open.map_or(Ok(()), close)?;
    Ok(layouts)
}

struct Open<'a> {
    joiner: Joiner<'a>,
    /// Its folded path and a zero.
    folded: Vec<u8>,
    /// What the positions of all its parts begin with.
    shared: Vec<u8>,
}

/// The URLs of failed requests at or above a step that joins.
#[derive(Default)]
struct Gaps {
    /// Those whose row says which file they were meant for.
    by_file: HashMap<Vec<u8>, Vec<String>>,
    /// The others, by position.
    by_place: BTreeMap<Vec<u8>, String>,
    /// For those of a joining step itself, the positions and files of the nearest parts before and after.
    neighbours: BTreeMap<Vec<u8>, [Option<Neighbour>; 2]>,
}

/// A part's position and file.
type Neighbour = (Vec<u8>, Vec<u8>);

impl Gaps {
    fn meet(&mut self, file: &[u8], position: &[u8]) {
        if self.neighbours.is_empty() {
            return;
        }
        let part = (position.to_vec(), file.to_vec());
        if let Some((_, [before, _])) = self.neighbours.range_mut(part.0.clone()..).next() {
            *before = before.take().max(Some(part.clone()));
        }
        if let Some((_, [_, after])) = self.neighbours.range_mut(..part.0.clone()).next_back() {
            *after = after.take().into_iter().chain([part]).min();
        }
    }

    /// A failed row may have been the last part of the file before it, or the first of the next.
    fn blame_neighbours(&mut self) {
        for (place, neighbours) in std::mem::take(&mut self.neighbours) {
            for (_, file) in neighbours.into_iter().flatten() {
                self.by_file.entry(file).or_default().extend(self.by_place.get(&place).cloned());
            }
        }
    }

    fn of(pass: &Pass) -> Result<Self, Error> {
        let (mut gaps, steps) = (Self::default(), &pass.plan.steps);
        pass.frontier.failures(&mut |_, bytes| {
            let Failure { outcome, task } = decode(bytes)?;
            let named = if outcome.url.is_empty() { outcome.message.unwrap_or_default() } else { outcome.url };
            for (index, step) in steps.iter().enumerate() {
                let mut way: Vec<usize> = std::iter::successors(Some(index), |&step| steps[step].parent).collect();
                let Some(top) = way.iter().position(|&above| above == task.step) else { continue };
                way.truncate(top + 1);
                for join in 0..step.joins.len() {
                    let path = step.join_path(join, &task.input);
                    if let Some(path) = &path {
                        let urls = gaps.by_file.entry([name::fold(path).as_bytes(), &[0]].concat()).or_default();
                        urls.extend((urls.len() < NAMED_GAPS).then(|| named.clone()));
                    }
                    let is_unexpanded = |at: usize| at != task.step || matches!(task.kind, Kind::Expand { .. });
                    let uses = &step.form.joins[join].path.uses;
                    let may_change = |&at: &usize| steps[at].may_set(uses) || (steps[at].expands && is_unexpanded(at));
                    if path.is_none() || (step.joins[join].is_none() && way.iter().any(may_change)) {
                        gaps.by_place.insert(task.position.bytes().to_vec(), named.clone());
                        if index == task.step && task.page == 0 {
                            gaps.neighbours.insert(task.position.bytes().to_vec(), [None, None]);
                        }
                    }
                }
            }
            Ok(())
        })?;
        Ok(gaps)
    }

    /// A failure whose file is unknown counts for the files made from its own pages, or from its siblings together.
    fn in_file(&self, folded: &[u8], shared: &[u8]) -> Vec<String> {
        let known = self.by_file.get(folded).into_iter().flatten();
        let above = (0..shared.len()).filter_map(|len| self.by_place.get(&shared[..len]));
        let among = self.by_place.range(shared.to_vec()..).take_while(|(place, _)| place.starts_with(shared));
        let mut urls: Vec<String> =
            known.chain(above).chain(among.map(|(_, url)| url)).take(NAMED_GAPS).cloned().collect();
        urls.dedup();
        urls
    }
}
