//! The end of a pass: records and joins are made from state, so a slow request stalls and buffers nothing.

mod joins;
mod records;

use foldhash::HashSet;

use super::pass::Pass;
use super::reuse;
use crate::frontier::{Batch, Shelf};
use crate::output::folder::Folder;
use crate::output::results::Results;
use crate::output::{join, name, partial};
use crate::stored::encode;
use crate::{Error, Written};

/// Refuses, before any request, the outputs whose names a stranger's file holds.
pub(super) fn check(pass: &Pass, folder: &Folder) -> Result<(), Error> {
    let steps = step_ids(pass);
    let results = Results { folder, overwrite: pass.overwrite(), job: pass.job(), pass: pass.id(), steps: &steps };
    pass.plan.result_paths().try_for_each(|path| results.check(pass.frontier.ledger(), path))
}

/// Writes the results and finishes the pass. After a crash anywhere in here, it is simply done again.
pub(super) fn publish(pass: &Pass, folder: &Folder) -> Result<Vec<Written>, Error> {
    let has_results = pass.plan.steps.iter().any(|step| !step.records.is_empty() || !step.joins.is_empty());
    // Jobs may share a file, so they take turns. A queue fences its writers instead: a frozen one would keep a lock.
    let _turn = (has_results && !pass.is_shared()).then(|| folder.lock_results()).transpose()?;
    let (mut drafts, mut refusal) = (Vec::new(), None);
    for drafted in records::draft_all(pass, folder) {
        // One format's limit should not cost the other files.
        match drafted {
            Ok(draft) => drafts.push(draft),
            Err(error) => refusal = refusal.or(Some(error)),
        }
    }
    let layouts = joins::draft_all(pass, folder, &mut drafts)?;
    let mut names = HashSet::default();
    for twin in drafts.extract_if(.., |draft| !names.insert(name::fold(&draft.path))) {
        let clash = format!("a `join` and `records` are both named {}; give one another name", twin.path);
        refusal = refusal.or(Some(Error::Usage(pass.plan.mask(&clash).into_owned())));
    }
    let steps = step_ids(pass);
    let results = Results { folder, overwrite: pass.overwrite(), job: pass.job(), pass: pass.id(), steps: &steps };
    let mut approved = Vec::new();
    pass.crash_point()?;
    if !drafts.is_empty() {
        pass.frontier.commit(&mut |ledger| {
            for draft in drafts.drain(..) {
                match results.approve(ledger, draft) {
                    Ok(file) => approved.push(file),
                    Err(error @ Error::Usage(_)) => refusal = refusal.take().or(Some(error)),
                    Err(error) => return Err(error),
                }
            }
            if !layouts.is_empty() {
                ledger.put(Shelf::Pieces, &pass.job().to_be_bytes(), Some(&encode(&layouts)))?;
            }
            Ok(Batch::default())
        })?;
    }
    for file in &approved {
        pass.crash_point()?;
        pass.confirm()?;
        results.carry_out(file)?;
    }
    refusal.map_or(Ok(()), Err)?;
    pass.crash_point()?;
    pass.confirm()?;
    folder.discard_all_parts();
    let clean = pass.watch.tally.lock().total().failed == 0;
    if clean {
        partial::discard_all(folder, pass.job());
    }
    pass.frontier.finish(&|ledger, memo| reuse::worth_keeping(ledger, folder, memo))?;
    if clean
        && approved.iter().all(|file| file.written.gaps.is_empty())
        && pass.plan.steps.iter().any(|step| step.keeps_bytes)
    {
        let pieces = join::pieces_folder(pass.job());
        folder.store.remove(&pieces).map_err(|cause| folder.error("remove", &pieces, &cause))?;
    }
    Ok(approved.into_iter().map(|file| file.written).collect())
}

fn step_ids(pass: &Pass) -> Vec<u64> {
    pass.plan.steps.iter().map(|step| pass.step_id(step)).collect()
}
