//! Running a job: the frontier, the hosts, extraction and output, joined.
//!
//! Three kinds of thread share a [`Pass`]. The [`feeder`] loop turns tasks into requests. The runtime's workers
//! make them ([`errand`]) and record what they gave ([`harvest`]). The [`keeper`] commits that, and names the files.

mod admit;
mod backlog;
mod cache;
mod download;
mod entry;
mod errand;
mod expand;
mod feeder;
mod harvest;
mod keeper;
mod links;
mod pass;
mod publish;
mod ranges;
mod receipt;
mod reuse;
mod seat;
mod seen;
mod sharing;
mod signal;
mod summary;
mod task;
#[cfg(test)]
mod tests;
mod watch;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use self::entry::{Entry, Failure};
use self::feeder::{End, Feeder};
use self::pass::Pass;
use self::task::{Kind, Position, Task};
pub(crate) use self::{summary::status, watch::Watch};
use crate::fault::Fault;
use crate::frontier::{Batch, Forgetful, Opened, Opening, Sqlite, Start};
use crate::job::{Input, Plan};
use crate::net::Net;
use crate::output::folder::Folder;
use crate::output::partial;
use crate::stored::{decode, hash};
use crate::{Again, Error, Event, RunOptions, Summary, Written};

/// How long a stop waits for requests that could not be sent again.
const GRACE: Duration = Duration::from_millis(1500);

/// Why a task did not succeed: a fault of its own, or an error that ends the run.
enum Trouble {
    Fault(Fault),
    Halt(Error),
}

impl From<Fault> for Trouble {
    fn from(fault: Fault) -> Self {
        Self::Fault(fault)
    }
}

impl From<Error> for Trouble {
    fn from(error: Error) -> Self {
        Self::Halt(error)
    }
}

/// A pass, opened and ready to run.
pub(crate) struct Engine {
    pass: Arc<Pass>,
    start: Start,
}

impl Engine {
    pub fn open(mut plan: Plan, net: Arc<Net>, options: RunOptions) -> Result<Self, Error> {
        let started = Instant::now();
        let watched = options.rows.as_deref().map(|name| find_step(&plan, name)).transpose()?;
        let (folder, mut opened) = open_state(&plan, &net, &options, None)?;
        plan.identity = opened.identity;
        plan.warnings.extend(opened.warning.take());
        plan.set_began(opened.head.began);
        let watch = Arc::new(Watch::new(&plan, opened.head.tally.clone(), net.hosts.clone(), started));
        Self::new((Arc::new(plan), net, options), (folder, opened), watched, watch)
    }

    fn new(
        (plan, net, options): (Arc<Plan>, Arc<Net>, RunOptions),
        (folder, opened): (Option<Folder>, Opened),
        watched: Option<usize>,
        watch: Arc<Watch>,
    ) -> Result<Self, Error> {
        let sharing = opened.frontier.sharing().inspect(|sharing| sharing.attend(watch.clone()));
        let cancel_all = CancellationToken::new();
        let pass = Pass {
            reuses: opened.has_memos && !opened.head.fresh,
            after_clean_stop: sharing.is_none() && folder.as_ref().is_some_and(receipt::take_clean_stop),
            refused_by_robots: Mutex::default(),
            has_partials: AtomicBool::new(sharing.is_some() || folder.as_ref().is_some_and(partial::any)),
            hall: seat::Hall::new(watch.clone()),
            seen: Mutex::new(seen::Seen::new(pass::scratch(folder.as_ref()))),
            journal: Mutex::default(),
            inbox: Mutex::default(),
            commit_now: signal::Signal::default(),
            failures: Mutex::default(),
            cancel: cancel_all.child_token(),
            unrepeatable_in_flight: AtomicUsize::new(0),
            next_id: AtomicU64::new(opened.first_id),
            halted: Mutex::default(),
            halting: AtomicBool::new(false),
            head: opened.head,
            frontier: opened.frontier,
            cancel_all,
            plan,
            net,
            options,
            watched,
            folder,
            watch,
        };
        if let Some(folder) = pass.folder.as_ref().filter(|_| opened.start != Start::Nothing) {
            publish::check(&pass, folder)?;
        }
        Ok(Self { pass: Arc::new(pass), start: opened.start })
    }

    pub fn resumes(&self) -> bool {
        self.start == Start::Resumed
    }

    pub fn watch(&self) -> Arc<Watch> {
        self.pass.watch.clone()
    }

    /// Blocks until the pass ends or is stopped.
    pub fn run(mut self) -> Result<Summary, Error> {
        let (watch, resumed) = (EndsEvents(self.watch()), self.resumes());
        let edited =
            "the job or its list has changed since the unfinished pass, so a new pass begins; saved files are reused";
        let unknown = "this job, with these vars, has no earlier pass here, so --retry-failed has nothing to go by";
        let notice = match self.start {
            Start::Edited => Some(edited),
            Start::New if self.pass.options.again == Again::RetryFailed => Some(unknown),
            _ => None,
        };
        let warnings = self.pass.plan.warnings.iter().map(String::as_str).chain(notice);
        watch.0.send(warnings.map(|warning| Event::Warning(warning.to_owned())));
        let written = loop {
            match (self.finish_pass(), self.pass.frontier.sharing()) {
                (Err(error), Some(_)) if watch.0.stopping() => {
                    watch.0.send([Event::Warning(error.to_string())]);
                    break Ok(None);
                }
                (Err(_), Some(sharing)) if sharing.is_fenced() => self = self.rejoin()?,
                (written, _) => break written,
            }
        };
        let summary = written.and_then(|written| summary::summarise(&self.pass, written, resumed));
        self.pass.frontier.sharing().inspect(|sharing| sharing.leave());
        summary
    }

    /// Gives the results that this process wrote, or `None` if it was stopped.
    fn finish_pass(&self) -> Result<Option<Vec<Written>>, Error> {
        let pass = &*self.pass;
        match (if self.start == Start::Nothing { End::Finished } else { self.work()? }, &pass.folder) {
            (End::Stopped, folder) => {
                folder.iter().for_each(receipt::note_clean_stop);
                Ok(None)
            }
            (End::Drained, Some(folder)) => publish::publish(pass, folder).map(Some),
            (End::Finished, Some(folder)) if pass.watch.tally.lock().total().failed == 0 => {
                // The writer had to leave any that this process had open while it was frozen.
                partial::discard_all(folder, pass.job());
                Ok(Some(Vec::new()))
            }
            _ => Ok(Some(Vec::new())),
        }
    }

    /// Comes back as a new worker, after others have taken over all that this process held.
    fn rejoin(&self) -> Result<Self, Error> {
        let pass = &*self.pass;
        let warning = "this worker was out of touch for too long, so others took over its requests; it joins again";
        pass.watch.send([Event::Warning(warning.to_owned())]);
        let state = open_state(&pass.plan, &pass.net, &pass.options, Some(pass))?;
        pass.watch.tally.lock().clone_from(&state.1.head.tally);
        Self::new((pass.plan.clone(), pass.net.clone(), pass.options.clone()), state, pass.watched, self.watch())
    }

    /// Runs the feeder beside the keeper. Unless it was stopped, every task is then done and committed.
    fn work(&self) -> Result<End, Error> {
        let (pass, closing) = (&*self.pass, AtomicBool::new(false));
        let end = std::thread::scope(|threads| {
            threads.spawn(|| or_halt(pass, || keeper::keep(pass, &closing)));
            let end = or_halt(pass, || self.restore().and_then(|()| Feeder::new(self.pass.clone()).run()));
            if end == End::Stopped {
                end_requests(pass);
            }
            closing.store(true, SeqCst);
            pass.commit_now.raise();
            end
        });
        if pass.hall.lost_one.load(SeqCst) {
            pass.halt(internal_error());
        }
        pass.halted.lock().take().map_or(Ok(end), Err)
    }

    /// Brings back what earlier runs left: cookies, fingerprints, pieces and, if they are to be retried, failures.
    fn restore(&self) -> Result<(), Error> {
        let pass = &*self.pass;
        restore_cookies(pass)?;
        let mut seen = pass.seen.lock();
        pass.frontier.seen(&mut |fingerprint| seen.restore(fingerprint))?;
        drop(seen);
        if let Some(folder) = pass.folder.as_ref().filter(|_| pass.reuses) {
            reuse::restore_pieces(pass, folder)?;
        }
        if self.start == Start::Retrying {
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
}

/// Opens the output folder and the frontier. `fenced` is the pass from which this process was cut off, if it was.
fn open_state(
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
        pass.net.transport.cookies().apply(stored);
    }
    Ok(())
}

/// Ends the run if `work` fails or panics, so that no thread is left waiting for it.
fn or_halt<T: Default>(pass: &Pass, work: impl FnOnce() -> Result<T, Error>) -> T {
    let result = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
    result.unwrap_or_else(|_| Err(internal_error())).unwrap_or_else(|error| {
        pass.halt(error);
        T::default()
    })
}

pub(crate) fn internal_error() -> Error {
    Error::Halted("an internal error stopped the run; what was finished is kept".into())
}

/// Cancels the run's requests, and waits for them to let go of their files.
fn end_requests(pass: &Pass) {
    let wait_while = |longest, condition: &dyn Fn() -> bool| {
        let began = Instant::now();
        while condition() && began.elapsed() < longest {
            std::thread::sleep(Duration::from_millis(1));
        }
    };
    pass.cancel.cancel();
    wait_while(GRACE, &|| pass.unrepeatable_in_flight.load(SeqCst) > 0 && pass.halted.lock().is_none());
    pass.cancel_all.cancel();
    pass.net.hosts.purge();
    wait_while(GRACE / 3, &|| pass.hall.seated() > pass.journal.lock().unnamed.len());
}

struct EndsEvents(Arc<Watch>);

impl Drop for EndsEvents {
    fn drop(&mut self) {
        self.0.end_events();
    }
}

/// The tasks that a new pass starts with.
fn seeds(plan: &Plan) -> Batch {
    let mut batch = Batch::default();
    let first_steps = (0..plan.steps.len()).filter(|&step| plan.steps[step].parent.is_none());
    for (step, id) in first_steps.zip(0..) {
        let task = Task { id, ..first_task(plan, step, &Position::default(), Input { index: 1, ..Input::default() }) };
        batch.tally.step_mut(step).pending += entry::requests_in(plan, &task);
        task.pack(&mut batch.tasks);
    }
    batch
}

/// The task with which a step takes up the row at `position`.
fn first_task(plan: &Plan, step: usize, position: &Position, input: Input) -> Task {
    let kind = if plan.steps[step].expands { Kind::Expand { skip: 0, left: 1 } } else { Kind::Request };
    Task { step, kind, position: position.then(step as u64), input, ..Task::default() }
}

fn find_step(plan: &Plan, name: &str) -> Result<usize, Error> {
    plan.steps.iter().position(|step| step.name == name).ok_or_else(|| {
        let names: Vec<&str> = plan.steps.iter().map(|step| step.name.as_str()).collect();
        Error::Usage(format!("the job has no step `{name}`; its steps are {}", names.join(", ")))
    })
}
