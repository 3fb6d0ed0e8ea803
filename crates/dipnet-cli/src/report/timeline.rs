//! The figures behind a report page, in memory that does not grow with the run.

use std::collections::HashMap;
use std::time::Duration;

/// The most slices of time. When a run outgrows them, each becomes twice as long.
const SLICES: usize = 128;
/// The most hosts with figures of their own, and as many again that refused a request.
const HOSTS: usize = 500;
/// Latency classes for each doubling of the time.
const CLASSES_A_DOUBLING: f64 = 8.0;
/// The top of the lowest latency class, in seconds.
const QUICKEST: f64 = 0.0001;

/// What the page needs to know of an attempt.
pub struct Sample<'a> {
    pub host: &'a str,
    pub began: Duration,
    pub took: Duration,
    pub failed: bool,
    pub refused: bool,
}

impl<'a> From<&'a dipnet::Attempt> for Sample<'a> {
    fn from(attempt: &'a dipnet::Attempt) -> Self {
        let dipnet::Attempt { began, took, refused, .. } = *attempt;
        Self { host: &attempt.host, began, took, failed: attempt.fault.is_some(), refused }
    }
}

pub struct Timeline {
    /// The length of a slice.
    pub slice: Duration,
    pub all: Traffic,
    pub hosts: HashMap<String, Traffic>,
}

/// The attempts on one host, or on all.
#[derive(Default)]
pub struct Traffic {
    pub slices: Vec<Slice>,
    /// Attempts in each latency class.
    pub latencies: Vec<u64>,
}

/// The attempts that ended in a slice of time.
#[derive(Clone, Copy, Default)]
pub struct Slice {
    pub ok: u64,
    pub refused: u64,
    pub failed: u64,
    /// Time that all attempts, ended here or not, spent in flight during the slice.
    pub busy: Duration,
}

impl Default for Timeline {
    fn default() -> Self {
        Self { slice: Duration::from_micros(15_625), all: Traffic::default(), hosts: HashMap::new() }
    }
}

impl Timeline {
    pub fn add(&mut self, sample: Sample<'_>) {
        while sample.began + sample.took >= self.slice * SLICES as u32 {
            self.slice *= 2;
            for traffic in self.hosts.values_mut().chain([&mut self.all]) {
                traffic.slices = traffic.slices.chunks(2).map(Slice::sum).collect();
            }
        }
        self.all.add(&sample, self.slice);
        if let Some(traffic) = self.hosts.get_mut(sample.host) {
            traffic.add(&sample, self.slice);
        } else if self.hosts.len() < if sample.refused { 2 * HOSTS } else { HOSTS } {
            self.hosts.entry(sample.host.to_owned()).or_default().add(&sample, self.slice);
        }
    }
}

impl Traffic {
    fn add(&mut self, sample: &Sample<'_>, slice: Duration) {
        let ended = sample.began + sample.took;
        let [first, last] = [sample.began, ended].map(|time| (time.as_nanos() / slice.as_nanos()) as usize);
        let end = grown(&mut self.slices, last);
        match sample {
            Sample { refused: true, .. } => end.refused += 1,
            Sample { failed: true, .. } => end.failed += 1,
            _ => end.ok += 1,
        }
        for n in first..=last {
            let start = slice * n as u32;
            self.slices[n].busy += ended.min(start + slice).saturating_sub(sample.began.max(start));
        }
        let class = ((sample.took.as_secs_f64() / QUICKEST).log2() * CLASSES_A_DOUBLING).ceil() as usize;
        *grown(&mut self.latencies, class) += 1;
    }

    pub fn total(&self) -> Slice {
        Slice::sum(&self.slices)
    }

    /// The time within which this share of the attempts ended, rounded up to its class.
    pub fn latency(&self, share: f64) -> Duration {
        let (wanted, mut seen) = (self.total().attempts() as f64 * share, 0);
        let reached = |count: &u64| {
            seen += count;
            seen as f64 >= wanted
        };
        top_of_class(self.latencies.iter().position(reached).unwrap_or(0))
    }
}

pub fn top_of_class(class: usize) -> Duration {
    Duration::from_secs_f64(QUICKEST * (class as f64 / CLASSES_A_DOUBLING).exp2())
}

impl Slice {
    pub fn attempts(&self) -> u64 {
        self.ok + self.refused + self.failed
    }

    fn sum(slices: &[Self]) -> Self {
        slices.iter().fold(Self::default(), |sum, slice| Self {
            ok: sum.ok + slice.ok,
            refused: sum.refused + slice.refused,
            failed: sum.failed + slice.failed,
            busy: sum.busy + slice.busy,
        })
    }
}

fn grown<T: Clone + Default>(items: &mut Vec<T>, index: usize) -> &mut T {
    if index >= items.len() {
        items.resize(index + 1, T::default());
    }
    &mut items[index]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_million_attempts_keep_their_sums_and_make_a_small_page() {
        let mut timeline = Timeline::default();
        let hosts: Vec<_> = (0..5000).map(|n| format!("host{n}.example:443")).collect();
        for n in 0..1_000_000 {
            let (began, took) = (Duration::from_millis(n), Duration::from_millis(1 + n % 100));
            timeline.add(Sample {
                host: &hosts[n as usize % 5000],
                began,
                took,
                failed: n % 7 == 0,
                refused: n % 10 == 0,
            });
        }
        let total = timeline.all.total();
        assert_eq!((total.attempts(), total.refused, total.busy.as_secs()), (1_000_000, 100_000, 50_500));
        assert!((50..55).contains(&timeline.all.latency(0.5).as_millis()));
        assert!(timeline.hosts.len() <= 2 * HOSTS && timeline.all.slices.len() <= SLICES);
        let page = crate::report::page::render(&timeline, &dipnet::Summary::default());
        assert!(page.len() < 150_000, "{} bytes", page.len());
    }
}
