//! The start of a run: opening its state, and bringing back what earlier runs left there.

use foldhash::HashSet;

use super::entry::{self, Entry, Failure};
use super::pass::Pass;
use super::task::{Position, Task};
use super::{reuse, sharing};
use crate::frontier::{Batch, Forgetful, Opened, Opening, Sqlite, Start};
use crate::job::{Input, Plan};
use crate::net::Net;
use crate::output::folder::Folder;
use crate::output::partial;
use crate::stored::{decode, hash};
use crate::{Error, RunOptions};

/// Opens the output folder and the frontier. `fenced` is the pass from which this process was cut off, if it was.
pub(super) fn open_state(
    plan: &Plan,
    net: &Net,
    options: &RunOptions,
    fenced: Option<&Pass>,
) -> Result<(Option<Folder>, Opened), Error> {
    let mut folder = options.out.as_deref().map(|out| Folder::open(out, plan.identity)).transpose()?;
    let opening = Opening {
        identity: plan.identity,
        digest: plan.digest,
        label: &plan.label,
        again: options.again,
        keep_cookies: net.settings.cache == Some(true),
        unrepeatable: plan.steps.iter().find(|step| step.is_unrepeatable()).map(|step| step.name.as_str()),
        seeds: &seeds(plan),
    };
    let opened = match (&folder, &net.settings.queue) {
        (Some(folder), Some(url)) => sharing::open(url, (plan, net, folder), &opening, fenced)?,
        (Some(folder), None) => Sqlite::open(&folder.state(), &opening)?,
        (None, None) => Forgetful::open(&opening)?,
        (None, Some(_)) => {
            return Err(Error::Usage(
                "--queue needs an output folder to share, so `fetch` and `rows` cannot use it".into(),
            ));
        }
    };
    folder.iter_mut().for_each(|folder| folder.set_job(opened.identity));
    Ok((folder, opened))
}

/// The tasks that a new pass starts with.
fn seeds(plan: &Plan) -> Batch {
    let mut batch = Batch::default();
    let first_steps = (0..plan.steps.len()).filter(|&step| plan.steps[step].parent.is_none());
    for (step, id) in first_steps.zip(0..) {
        let task = Task { id, ..Task::first(plan, step, &Position::default(), Input { index: 1, ..Input::default() }) };
        batch.tally.step_mut(step).pending += entry::requests_in(plan, &task);
        task.pack(&mut batch.tasks);
    }
    batch
}

/// Brings back what earlier runs left: cookies, fingerprints, pieces and, if they are to be retried, failures.
pub(super) fn restore(pass: &Pass, start: Start) -> Result<(), Error> {
    restore_cookies(pass)?;
    let mut seen = pass.seen.lock();
    pass.frontier.seen(&mut |fingerprint| seen.restore(fingerprint))?;
    drop(seen);
    if let Some(folder) = pass.folder.as_ref().filter(|_| pass.reuses) {
        reuse::restore_pieces(pass, folder)?;
    }
    if let Some(folder) = pass.folder.as_ref().filter(|_| start == Start::New && pass.head.fresh) {
        partial::discard_all(folder, pass.job());
    }
    if start == Start::Retrying {
        pass.frontier.failures(&mut |id, bytes| {
            let Failure { task, .. } = decode(bytes)?;
            let mut entry = Entry::aside(task.step);
            (entry.mended, entry.tally.failed, entry.tally.ok) = (Some(id), -1, task.repair.into());
            entry.add_child(pass, Task { retried: true, ..task });
            pass.record(entry);
            Ok(())
        })?;
    }
    Ok(())
}

/// A renewed `--cookies` file replaces the stored cookies, which are probably of the session that it renews.
fn restore_cookies(pass: &Pass) -> Result<(), Error> {
    const FILE: &str = "the cookie file";
    let mut stored = pass.frontier.cookies()?;
    let then = stored.extract_if(.., |(key, _)| key == FILE).last().and_then(|(_, digest)| digest);
    let file = pass.net.settings.cookies.as_ref().and_then(|path| std::fs::read(path).ok());
    let now = file.map(|content| format!("{:x}", hash(content)));
    if now.is_some() && now != then && !pass.is_shared() {
        pass.journal
            .lock()
            .batch
            .cookies
            .extend(stored.into_iter().map(|(key, _)| (key, None)).chain([(FILE.into(), now)]));
    } else {
        let jar = pass.net.transport.cookies();
        // A program that logs in and then resumes a job has the newer session, unless the job logs in by itself.
        if !pass.plan.steps.iter().any(|step| step.has_unsafe_method()) {
            let live: HashSet<String> = jar.changes_since(&mut 0).into_iter().map(|(key, _)| key).collect();
            stored.retain(|(key, _)| !live.contains(key));
        }
        jar.apply(stored);
    }
    Ok(())
}
