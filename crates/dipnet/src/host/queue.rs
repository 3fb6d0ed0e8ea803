//! One host's waiting requests.

use std::cmp::Reverse;
use std::collections::VecDeque;

use super::Seconds;
use super::retry::Tries;
use super::spacing::Spacing;

/// Requests that wait on the same terms share a lane, so that one step's rate holds back no other step.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Terms {
    pub priority: u16,
    /// A step's id, and the gap between its requests.
    pub step: Option<(u64, Seconds)>,
    /// The gap that robots.txt asks for.
    pub crawl_delay: Seconds,
}

impl Terms {
    /// The priority of robots.txt and of a rendered page's loads, neither of which counts as a page.
    pub const FIRST: u16 = u16::MAX;
}

/// A request, and what has happened to it so far.
pub(super) struct Entry<J> {
    pub job: J,
    pub terms: Terms,
    pub tries: Tries,
}

/// A place in a lane.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Place {
    Front,
    /// Away from both ends.
    Within,
    Back,
}

/// Which of a lane's requests is taken.
#[derive(Clone, Copy)]
pub(super) enum Pick {
    First,
    LastUntried,
    MostRefused,
}

/// How many requests at an end of a lane are looked at for a pick.
const REACH: usize = 256;

pub(super) struct Queue<J> {
    /// Highest priority first.
    lanes: Vec<(Terms, VecDeque<Entry<J>>)>,
    steps: Vec<(u64, Spacing)>,
    /// When the last page was asked for.
    last_page: Seconds,
}

impl<J> Queue<J> {
    pub fn new() -> Self {
        Self { lanes: Vec::new(), steps: Vec::new(), last_page: Seconds::NEG_INFINITY }
    }

    pub fn is_empty(&self) -> bool {
        self.lanes.iter().all(|(_, lane)| lane.is_empty())
    }

    pub fn push(&mut self, entry: Entry<J>, place: Place) {
        let at = self.lanes.iter().position(|(terms, _)| *terms == entry.terms).unwrap_or_else(|| {
            self.lanes.retain(|(_, lane)| !lane.is_empty());
            let at = self.lanes.partition_point(|(terms, _)| terms.priority >= entry.terms.priority);
            self.lanes.insert(at, (entry.terms, VecDeque::new()));
            at
        });
        let lane = &mut self.lanes[at].1;
        match place {
            Place::Front => lane.push_front(entry),
            Place::Within => lane.insert(lane.len().div_ceil(2).min(1024), entry),
            Place::Back => lane.push_back(entry),
        }
    }

    /// When some waiting request may leave, if any waits.
    pub fn due(&self) -> Option<Seconds> {
        let waiting = self.lanes.iter().filter(|(_, lane)| !lane.is_empty());
        waiting.map(|(terms, _)| self.due_on(terms)).reduce(Seconds::min)
    }

    /// When a request on these terms may leave.
    pub fn due_on(&self, terms: &Terms) -> Seconds {
        let step = terms.step.and_then(|(id, _)| self.steps.iter().find(|(step, _)| *step == id));
        step.map_or(0.0, |(_, spacing)| spacing.due()).max(self.last_page + terms.crawl_delay)
    }

    /// A request from the first lane that is due. It uses no turn until [`Queue::sent`].
    pub fn pop(&mut self, now: Seconds, pick: Pick) -> Option<Entry<J>> {
        let at = self.lanes.iter().position(|(terms, lane)| !lane.is_empty() && self.due_on(terms) <= now)?;
        let lane = &mut self.lanes[at].1;
        let (places, is_untried) = (0..lane.len(), |&place: &usize| lane[place].tries.is_untried());
        let place = match pick {
            Pick::First => return lane.pop_front(),
            Pick::LastUntried => places.rev().take(REACH).find(is_untried).or(Some(lane.len() - 1)),
            Pick::MostRefused => places.take(REACH).min_by_key(|&place| Reverse(lane[place].tries.refusals)),
        };
        lane.remove(place.unwrap_or(0))
    }

    pub fn has_untried(&self) -> bool {
        self.lanes.iter().flat_map(|(_, lane)| lane.iter().rev().take(REACH)).any(|entry| entry.tries.is_untried())
    }

    pub fn sent(&mut self, terms: &Terms, now: Seconds) {
        if terms.priority != Terms::FIRST {
            self.last_page = now;
        }
        let Some((id, interval)) = terms.step else { return };
        let at = self.steps.iter().position(|(step, _)| *step == id).unwrap_or_else(|| {
            self.steps.retain(|(_, spacing)| spacing.due() > now);
            self.steps.push((id, Spacing::default()));
            self.steps.len() - 1
        });
        self.steps[at].1.take(now, interval);
    }

    pub fn rate_of(&mut self, step: u64) -> Option<&mut Spacing> {
        self.steps.iter_mut().find(|(id, _)| *id == step).map(|(_, spacing)| spacing)
    }

    /// Takes out every request that `chosen` picks.
    pub fn remove(&mut self, chosen: impl Fn(&J) -> bool, mut removed: impl FnMut(Entry<J>)) {
        for (_, lane) in &mut self.lanes {
            for _ in 0..lane.len() {
                match lane.pop_front() {
                    Some(entry) if chosen(&entry.job) => removed(entry),
                    kept => lane.extend(kept),
                }
            }
        }
    }

    /// Gives back the memory of a queue that was once long.
    pub fn shrink(&mut self) {
        self.lanes.retain(|(_, lane)| !lane.is_empty() || lane.capacity() <= 16);
    }
}
