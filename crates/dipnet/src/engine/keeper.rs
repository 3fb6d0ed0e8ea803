//! The thread that commits: it claims names, stores the batch, and only then renames the files.

use std::io::ErrorKind;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

use foldhash::HashMap;

use super::Trouble;
use super::entry::Entry;
use super::harvest::{Crop, Harvest, Work};
use super::pass::Pass;
use super::receipt::{Placement, Receipt};
use super::task::Task;
use crate::fault::Fault;
use crate::frontier::{Ledger, Shelf};
use crate::output::claim::{self, Claimant, Names};
use crate::output::folder::Folder;
use crate::output::{join, name, partial};
use crate::stored::{encode, hash, mix};
use crate::{Error, FaultKind};

/// Leaves time for the disk within the promised tenth of a second.
const COMMIT_EVERY: Duration = Duration::from_millis(50);

struct Keeper<'a> {
    pass: &'a Pass,
    names: Names,
    cookie_cursor: u64,
}

/// A request whose names are claimed.
struct Named {
    entry: Entry,
    receipt: Option<Receipt>,
    _work: Box<Work>,
}

/// Commits until `closing` is set, and once more then. After a failed commit there is none, to keep their order.
pub(super) fn keep(pass: &Pass, closing: &AtomicBool) -> Result<(), Error> {
    let names = Names::new(pass.overwrite(), pass.is_shared(), pass.plan.result_paths());
    let mut keeper = Keeper { pass, names, cookie_cursor: 0 };
    loop {
        let (began, last) = (Instant::now(), closing.load(SeqCst));
        keeper.commit()?;
        if last {
            return Ok(());
        }
        if !pass.waits_for_keeper() {
            pass.commit_now.wait(COMMIT_EVERY.saturating_sub(began.elapsed()));
        }
    }
}

impl Keeper<'_> {
    fn commit(&mut self) -> Result<(), Error> {
        let pass = self.pass;
        let mut unnamed = {
            let mut journal = pass.journal.lock();
            if journal.is_empty() {
                return Ok(());
            }
            journal.held = 0;
            pass.weigh(&journal);
            std::mem::take(&mut journal.unnamed)
        };
        let (mut named, mut waiters) = (Vec::with_capacity(unnamed.len()), Vec::new());
        pass.crash_point()?;
        pass.frontier.commit(&mut |ledger| {
            ledger.reserve(Shelf::Name, &mut unnamed.iter().flat_map(Harvest::paths).map(name::fold))?;
            if let Some(folder) = &pass.folder {
                let new = unnamed.iter().filter(|harvest| matches!(harvest, Harvest::New(..)));
                // Folders first, so that no file is granted the name of one. A fault comes up again with its request.
                new.clone().flat_map(Harvest::paths).for_each(|path| drop(folder.store.prepare(path)));
                folder.store.foresee(&mut new.flat_map(Harvest::paths));
            }
            for harvest in unnamed.drain(..) {
                named.push(self.name(ledger, harvest)?);
            }
            let mut batch = {
                let mut journal = pass.journal.lock();
                waiters = std::mem::take(&mut journal.waiters);
                let batch = std::mem::take(&mut journal.batch);
                pass.weigh(&journal);
                batch
            };
            named.iter_mut().for_each(|named| named.entry.write_into(&mut batch));
            // Read after the batch, so that no request is committed without the cookies that it was given.
            batch.cookies.extend(pass.net.transport.cookies().changes_since(&mut self.cookie_cursor));
            pass.crash_point().map(|()| batch)
        })?;
        for waiter in waiters {
            let _cancelled = waiter.send(());
        }
        let at_once = pass.folder.as_ref().map_or(1, |folder| folder.store.at_once());
        side_by_side(at_once, named, |Named { entry, receipt, _work }| {
            if let Some((receipt, folder)) = receipt.zip(pass.folder.as_ref()) {
                pass.crash_point()?;
                receipt.carry_out(pass, folder)?;
            }
            pass.announce(entry);
            Ok(())
        })?;
        pass.watch.wake.raise();
        Ok(())
    }

    fn name(&mut self, ledger: &dyn Ledger, harvest: Harvest) -> Result<Named, Error> {
        let pass = self.pass;
        let folder = pass.folder.as_ref().expect("only a run with a folder has files");
        match harvest {
            Harvest::New(work, mut crop) => match self.claim(ledger, folder, &work, &mut crop) {
                Ok((mut entry, files)) => {
                    let receipt = Receipt { pass: pass.id(), task: work.task.clone(), files, journal: crop.journal };
                    entry.receipt = Some(encode(&receipt));
                    Ok(Named { entry, receipt: Some(receipt), _work: work })
                }
                Err(Trouble::Fault(fault)) => {
                    crop.discard_parts(folder);
                    crop.journal.into_iter().for_each(|key| partial::forget(folder, key));
                    Ok(Named { entry: work.failure(pass, fault), receipt: None, _work: work })
                }
                Err(Trouble::Halt(error)) => Err(error),
            },
            Harvest::Reused(work, memo) => {
                let mut intact = true;
                for (path, content) in &memo.files {
                    intact &= Names::keep(ledger, path, *content, pass.id())?;
                }
                let mut entry = if intact { memo.settle(pass, &work) } else { Entry::finishing(pass, &work.task) };
                if !intact {
                    entry.add_child(pass, Task { vetted: true, ..work.task.clone() });
                }
                Ok(Named { entry, receipt: None, _work: work })
            }
        }
    }

    fn claim(
        &mut self,
        ledger: &dyn Ledger,
        folder: &Folder,
        work: &Work,
        crop: &mut Crop,
    ) -> Result<(Entry, Vec<Placement>), Trouble> {
        let (pass, step) = (self.pass, self.pass.step(&work.task));
        let (request, values) = work.keys.as_ref().map_or((0, 0), |keys| (keys.request, keys.values));
        let request = if step.requests { request } else { pass.step_id(step).into() };
        let (mut placements, mut repeats) = (Vec::new(), HashMap::<u128, u32>::default());
        for file in &mut crop.files {
            prepare(folder, &file.path)?;
            let repeat = *repeats.entry(hash(&file.path)).and_modify(|count| *count += 1).or_default();
            let claimant = Claimant {
                owner: claim::owner(mix(&[request, values]), &file.path, repeat),
                request: request as u64,
                position: hash(work.task.row_position(file.row).bytes()) as u64,
                step: pass.step_id(step),
                version: step.request_version as u64,
                pass: pass.id(),
            };
            let granted = self.names.claim(ledger, folder, &file.path, &file.part, claimant)?;
            file.path.clone_from(&granted.path);
            file.is_repeat = granted.is_repeat;
            placements.push(Placement { part: file.part.clone(), path: granted.path, replace: granted.replace });
        }
        let (entry, wants_piece) = crop.settle(pass, work)?;
        if let Some(content) = &crop.content {
            let is_saved = crop.files.iter().any(|file| file.part.path == content.path);
            if wants_piece {
                let path = join::piece_path(pass.job(), &content.digest);
                prepare(folder, &path)?;
                let part = if is_saved { folder.copy_part(content)? } else { content.clone() };
                placements.push(Placement { part, path, replace: true });
            } else if !is_saved {
                folder.discard(&content.path);
            }
        }
        Ok((entry, placements))
    }
}

/// Works through `items` on this thread and up to `at_once - 1` others.
fn side_by_side<T: Send>(
    at_once: usize,
    items: Vec<T>,
    work: impl Fn(T) -> Result<(), Error> + Sync,
) -> Result<(), Error> {
    let (threads, items) = (at_once.min(items.len()), parking_lot::Mutex::new(items.into_iter()));
    let work_on = || std::iter::from_fn(|| items.lock().next()).try_for_each(&work);
    std::thread::scope(|scope| {
        let others: Vec<_> = (1..threads).map(|_| scope.spawn(work_on)).collect();
        let results =
            others.into_iter().map(|other| other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        work_on().and(results.collect())
    })
}

/// Makes a file's folder. A fault of the name fails its request; a fault of the disk ends the run.
fn prepare(folder: &Folder, path: &str) -> Result<(), Trouble> {
    match folder
        .store
        .prepare(path)
        .and_then(|()| if path.len() > 1000 { folder.store.len(path).map(drop) } else { Ok(()) })
    {
        Ok(()) => Ok(()),
        Err(cause) => Err(match cause.kind() {
            ErrorKind::AlreadyExists | ErrorKind::NotADirectory => {
                Fault::new(FaultKind::Extract, format!("cannot save {path}: a file has the name of its folder")).into()
            }
            ErrorKind::InvalidFilename => Fault::new(FaultKind::Extract, format!("cannot save {path}: {cause}")).into(),
            _ => folder.error("make the folder of", path, &cause).into(),
        }),
    }
}
