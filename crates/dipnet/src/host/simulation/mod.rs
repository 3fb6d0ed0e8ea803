//! Runs the scheduler against models of servers, on a simulated clock.

mod pacing;
mod policy;
mod servers;

use std::collections::BTreeMap;

use url::Url;

use self::servers::{Answer, Arrival, Server};
use super::queue::{Entry, Terms};
use super::retry::Tries;
use super::scheduler::{Job, Limits, Running, Scheduler};
use super::state::Notes;
use super::{HostKey, Seconds};
use crate::fault::Fault;

const DEFAULTS: Limits = Limits { slots: 256, reserve: 32, per_host: None, interval: 0.0, max_wait: 600.0 };
/// The time that a request takes to reach a server close by.
const NEAR: Seconds = 0.0002;

/// A request: its number, and its host's.
#[derive(Clone, Copy)]
struct Page(usize, usize);

impl Job for Page {
    fn is_cancelled(&self) -> bool {
        false
    }
}

/// How a request ended.
#[derive(Debug)]
struct Ended {
    page: usize,
    at: Seconds,
    attempts: u32,
    fault: Option<Fault>,
}

enum Flight {
    Out(Running<Page>),
    Back(Running<Page>, Answer),
}

struct Simulation {
    scheduler: Scheduler<Page>,
    pages: usize,
    /// The time that the network takes each way, and the most that it adds at random.
    travel: Seconds,
    jitter: Seconds,
    tries: Tries,
    terms: Terms,
}

/// What a simulation came to.
#[derive(Default)]
struct Record {
    ended: Vec<Ended>,
    /// Every attempt as it left: the time, the page and its host.
    sent: Vec<(Seconds, usize, usize)>,
    peak: usize,
}

impl Simulation {
    fn new(limits: Limits) -> Self {
        let (tries, terms) = (Tries::new(3, true), Terms::default());
        Self { scheduler: Scheduler::new(limits), pages: 0, travel: NEAR, jitter: 0.0003, tries, terms }
    }

    /// Queues `count` more pages.
    fn add(mut self, host: usize, count: usize) -> Self {
        let key = HostKey::of(&Url::parse(&format!("http://host{host}.test")).unwrap());
        for page in self.pages..self.pages + count {
            self.scheduler.submit(0.0, &key, Entry { job: Page(page, host), terms: self.terms, tries: self.tries });
        }
        self.pages += count;
        self
    }

    fn run(mut self, seed: u64, mut server: impl Server) -> Record {
        fastrand::seed(seed);
        let (mut now, mut record) = (0.0, Record::default());
        let mut flights = BTreeMap::new();
        let travel = || self.travel + self.jitter * fastrand::f64();
        for serial in 0u64.. {
            while let Some(running) = self.scheduler.next(now) {
                let Page(page, host) = running.entry.job;
                record.sent.push((now, page, host));
                flights.insert(((now + travel()).to_bits(), serial, page), Flight::Out(running));
            }
            record.peak = record.peak.max(flights.len());
            // Real timers fire on the next millisecond.
            let timer = self.scheduler.next_timer().map(|due| (due * 1000.0).floor() / 1000.0 + 0.0011);
            let flight = flights.first_entry().filter(|next| timer.is_none_or(|due| next.key().0 < due.to_bits()));
            let Some(((bits, _, page), flight)) = flight.map(|flight| flight.remove_entry()) else {
                let Some(due) = timer else { break };
                now = due.max(now);
                self.scheduler.wake(now);
                continue;
            };
            now = Seconds::from_bits(bits);
            match flight {
                Flight::Out(running) => {
                    let (host, attempt) = (running.entry.job.1, running.entry.tries.attempts);
                    let answer = server(Arrival { at: now, page, host, attempt });
                    let back = now + answer.takes + travel();
                    flights.insert((back.to_bits(), serial, page), Flight::Back(running, answer));
                }
                Flight::Back(running, Answer { mut result, quota, progressed, .. }) => {
                    let notes = Notes { answered: result.is_ok(), progressed, quota };
                    let last = self.scheduler.end(now, running, &mut result, notes).map(|entry| (entry, result.err()));
                    record.ended.extend(last.into_iter().chain(self.scheduler.dismissed.drain(..)).map(
                        |(entry, fault)| Ended { page: entry.job.0, at: now, attempts: entry.tries.attempts, fault },
                    ));
                }
            }
        }
        record.ended.sort_by_key(|ended| ended.page);
        assert!(record.ended.iter().map(|ended| ended.page).eq(0..self.pages), "a request was lost or ended twice");
        record
    }
}

impl Record {
    fn failed(&self) -> Vec<usize> {
        self.ended.iter().filter(|ended| ended.fault.is_some()).map(|ended| ended.page).collect()
    }

    /// When the last request ended.
    fn time(&self) -> Seconds {
        self.ended.iter().map(|ended| ended.at).fold(0.0, Seconds::max)
    }

    /// When the last request that succeeded did so.
    fn time_of_successes(&self) -> Seconds {
        self.ended.iter().filter(|ended| ended.fault.is_none()).map(|ended| ended.at).fold(0.0, Seconds::max)
    }

    /// Needless attempts, as a share of the pages.
    fn refused(&self) -> f64 {
        self.sent.len() as f64 / self.ended.len() as f64 - 1.0
    }
}
