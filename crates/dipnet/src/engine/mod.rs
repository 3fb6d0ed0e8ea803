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
mod opening;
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

use self::feeder::{End, Feeder};
use self::opening::open_state;
use self::pass::Pass;
pub(crate) use self::{summary::status, watch::Watch};
use crate::fault::Fault;
use crate::frontier::{Opened, Start};
use crate::job::Plan;
use crate::net::Net;
use crate::output::folder::Folder;
use crate::output::partial;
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
            heavy: AtomicBool::new(false),
            lightened: Default::default(),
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
        // The last holder closes the state. That must be done before the caller hears of the end and runs the job again.
        wait_while(GRACE / 3, &|| Arc::strong_count(&self.pass) > 1);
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
            let end = or_halt(pass, || {
                opening::restore(pass, self.start).and_then(|()| Feeder::new(self.pass.clone()).run())
            });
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
    pass.cancel.cancel();
    wait_while(GRACE, &|| pass.unrepeatable_in_flight.load(SeqCst) > 0 && pass.halted.lock().is_none());
    pass.cancel_all.cancel();
    pass.net.hosts.purge();
    wait_while(GRACE / 3, &|| pass.hall.seated() > pass.journal.lock().unnamed.len());
}

fn wait_while(longest: Duration, condition: &dyn Fn() -> bool) {
    let began = Instant::now();
    while condition() && began.elapsed() < longest {
        std::thread::sleep(Duration::from_millis(1));
    }
}

struct EndsEvents(Arc<Watch>);

impl Drop for EndsEvents {
    fn drop(&mut self) {
        self.0.end_events();
    }
}

fn find_step(plan: &Plan, name: &str) -> Result<usize, Error> {
    plan.steps.iter().position(|step| step.name == name).ok_or_else(|| {
        let names: Vec<&str> = plan.steps.iter().map(|step| step.name.as_str()).collect();
        Error::Usage(format!("the job has no step `{name}`; its steps are {}", names.join(", ")))
    })
}
