//! Finding the rate that a host admits, from nothing but its refusals.
//!
//! A limiter has nothing saved up when it refuses, so the requests admitted from the end of one [`Episode`] to the end
//! of the next measure its rate. The pace starts a little under that, and climbs. A host that shuts altogether is
//! measured over a whole [`Round`] instead.

use super::Seconds;
use super::climb::{Climb, Sample};
use super::episode::{Episode, LONGEST_GAP};
use super::noise::Noise;
use super::round::{FEW, Round};
use super::spacing::Spacing;
use super::window::Window;

/// Beyond this many a second, a pace holds nothing back.
const FASTEST: f64 = 100_000.0;
/// Requests that leave this close together may arrive in either order.
const OVERTAKING: Seconds = 0.004;
/// A first closure this long may be a passing outage. Taking it for a limit would cost far more than a second one.
/// A named wait is rounded up, so it must be a second longer.
const ONE_OFF: Seconds = 0.9;

/// What was so when a request left.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Sent {
    pub at: Seconds,
    /// Counts the host's requests from 1.
    pub number: u64,
    /// The requests in flight, this one included.
    among: usize,
}

/// The start of a sample.
#[derive(Clone, Copy, Debug, Default)]
struct Mark {
    at: Seconds,
    sent: u64,
    refused: u64,
}

#[derive(Debug)]
pub(super) struct Pace {
    pub window: Window,
    spacing: Spacing,
    paused_until: Seconds,
    last: Sent,
    refused: u64,
    /// The last request sent before the latest cut. Replies up to it show nothing about the new pace.
    cut: u64,
    /// Where this sample began, and where this round did.
    mark: Mark,
    opened: Mark,
    round: Option<Round>,
    /// How long the latest refusal took to come.
    lag: Seconds,
    climb: Option<Climb>,
    episode: Option<Episode>,
    noise: Noise,
}

impl Pace {
    pub fn new(per_host: Option<usize>) -> Self {
        Self {
            window: Window::new(per_host),
            spacing: Spacing::default(),
            paused_until: 0.0,
            last: Sent::default(),
            refused: 0,
            cut: 0,
            mark: Mark::default(),
            opened: Mark::default(),
            round: None,
            lag: 0.0,
            climb: None,
            episode: None,
            noise: Noise::default(),
        }
    }

    /// When the next request may leave.
    pub fn due(&self) -> Seconds {
        self.spacing.due().max(self.paused_until)
    }

    pub fn is_limited(&self) -> bool {
        self.episode.is_some() || self.climb.is_some() || self.window.is_tight()
    }

    /// How often the pace has been cut since a request was last admitted.
    pub fn cuts(&self) -> u32 {
        self.episode.map_or(0, |episode| episode.cuts)
    }

    fn gap(&self) -> Seconds {
        let paced = self.episode.map(|episode| episode.gap).or(self.climb.map(|climb| climb.rate().recip()));
        paced.unwrap_or_else(|| self.window.gap())
    }

    pub fn send(&mut self, now: Seconds, among: usize) -> Sent {
        let was_idle = self.last.number == 0 || among == 1 && now > self.due() + LONGEST_GAP;
        match &mut self.episode {
            Some(episode) if self.last.number == self.cut => episode.probed = now,
            None if was_idle => self.restart_sample(now),
            _ => {}
        }
        self.spacing.take(now, self.gap());
        self.last = Sent { at: now, number: self.last.number + 1, among };
        if self.episode.is_none() && self.next_opening().is_some() {
            // The next few go one by one, since they are likely to be refused.
            self.spacing.set(self.spacing.due().max(now + 1.5 * self.lag + OVERTAKING));
        }
        self.last
    }

    /// If this round is about used up: the earliest that the next may begin.
    fn next_opening(&self) -> Option<Seconds> {
        Some(self.opened.at + self.round?.spent(self.sample(self.opened, self.last.number, 0.0).size)?)
    }

    fn restart_sample(&mut self, at: Seconds) {
        self.mark = Mark { at, sent: self.last.number, refused: self.refused };
        self.opened = self.mark;
    }

    pub fn served(&mut self, now: Seconds, sent: Sent) {
        self.window.served(sent.among, now - sent.at);
        if sent.number > self.cut {
            self.noise.served();
            self.end_episode();
            // A rate that the window keeps us from reaching has not been tried.
            let reachable = 2.0 * self.window.size() as f64 / (now - sent.at);
            if let Some(climb) = self.climb.as_mut().filter(|climb| climb.rate() < reachable) {
                climb.step();
            }
            self.climb.take_if(|climb| climb.rate() > FASTEST);
        }
    }

    /// A refusal that says nothing about the host.
    pub fn discount(&mut self) {
        self.refused += 1;
    }

    /// Forgets what was learned, from refusals that no pace would have prevented.
    pub fn abandon(&mut self) {
        (self.episode, self.climb, self.round, self.spacing) = (None, None, None, Spacing::default());
        self.window.release();
        self.restart_sample(self.last.at);
    }

    /// A connection that failed, while `running` others hold.
    pub fn broken(&mut self, sent: Sent, running: usize) {
        self.refused += 1;
        let among = sent.among.max(running + 1);
        if self.window.is_crowd(among) || self.window.is_tight() {
            self.window.cut(among, false);
        }
    }

    /// Sends nothing until then.
    pub fn pause(&mut self, until: Seconds) {
        self.paused_until = self.paused_until.max(until);
    }

    /// A refusal, while `running` other requests are in flight. `wait` is what the host named, or 0.
    pub fn refused(&mut self, now: Seconds, sent: Sent, running: usize, wait: Seconds) {
        self.lag = now - sent.at;
        let follows_probe = |episode: Episode| sent.at > episode.probed + OVERTAKING + 0.2 * self.lag;
        if sent.number > self.cut + 1 && self.episode.is_some_and(follows_probe) {
            // The probe would have been refused by now, so it was admitted and its reply is yet to come.
            self.end_episode();
        }
        self.refused += 1;
        for mark in [&mut self.mark, &mut self.opened] {
            mark.refused += u64::from(sent.number <= mark.sent);
        }
        if let Some(episode) = &mut self.episode {
            episode.count(sent);
            if self.last.number == self.cut {
                // No probe leaves while refusals still stream in.
                self.spacing.set(self.spacing.due().max(now + episode.gap.min(self.lag)));
            }
        }
        if sent.number <= self.cut {
            return;
        }
        let is_costly = wait > 0.0;
        let is_foreseen = self.episode.is_some() || self.next_opening().is_some() || is_costly && self.is_limited();
        let is_stray = self.noise.explains_refusal(is_costly || self.is_limited()) && !is_foreseen;
        let among = sent.among.max(running + 1);
        // A wrong guess at a limit on connections is cheap to find out, unless each refusal brings a pause.
        let may_guess = !is_costly || !self.window.has_served() || self.window.is_tight();
        if self.episode.is_none() && self.round.is_none() && may_guess && self.window.is_crowd(among) {
            // Where refusals come at any pace, heeding each would keep the window small for good.
            if !is_stray || self.window.is_tight() && self.noise.share() == 0.0 {
                self.window.cut(among, is_costly);
            }
            if is_costly && !is_stray {
                self.restart_sample(now + wait);
            }
        } else if !is_stray {
            self.slow_down(now, sent, wait);
        }
    }

    fn slow_down(&mut self, now: Seconds, sent: Sent, wait: Seconds) {
        let rate =
            self.climb.map_or_else(|| self.sample(self.mark, self.last.number, now).rate(), |climb| climb.rate());
        let fresh = Episode::new(sent, rate, self.next_opening());
        self.spacing.set(self.episode.get_or_insert(fresh).cut(now, self.lag, wait, self.opened.at));
        self.cut = self.last.number;
        self.window.release();
    }

    /// The requests admitted from `mark` up to number `last` and time `at`.
    fn sample(&self, mark: Mark, last: u64, at: Seconds) -> Sample {
        let sent = last.saturating_sub(mark.sent).max(1) as f64;
        let served = (sent - (self.refused - mark.refused) as f64).max(1.0);
        Sample { size: sent.min(served / (1.0 - self.noise.share())), span: (at - mark.at).max(0.002) }
    }

    fn end_episode(&mut self) {
        let Some(episode) = self.episode.take() else { return };
        let end = Mark { at: episode.probed, sent: self.cut, refused: self.refused };
        let [sample, whole] = [self.mark, self.opened].map(|mark| self.sample(mark, end.sent, end.at));
        let was_shut = episode.is_closure(sample.size);
        let is_closure = was_shut || self.round.is_some_and(|round| round.is_ended_by(sample));
        let is_one_off =
            self.climb.is_none() && episode.length() > ONE_OFF + episode.wait.min(1.0) && whole.size >= FEW;
        let round = Round::after(self.round, &episode, whole, self.lag).filter(|_| is_closure);
        let mut may_be_chance = !was_shut;
        let climb = if let Some((round, climb)) = round {
            self.round = Some(round);
            climb
        } else if episode.wait > 0.0 {
            self.round = None;
            // One request for each wait is what a slow bucket gives.
            may_be_chance = episode.cuts == 1 && whole.size >= 2.0;
            Climb::after_wait(self.climb, &episode, whole)
        } else {
            let climb = Climb::after(self.climb, &episode, sample);
            let floor = self.round.as_mut().and_then(|round| round.floor(&climb));
            self.round.take_if(|_| floor.is_none() && (is_closure || sample.size < FEW));
            may_be_chance &= floor.is_none();
            floor.unwrap_or(climb)
        };
        self.climb = Some(if is_one_off { Climb::guess(episode.rate, whole) } else { climb });
        if may_be_chance && self.noise.is_futile(climb.rate(), episode.wait > 0.0) {
            (self.climb, self.round) = (None, None);
        }
        (self.mark, self.opened) = (end, if is_closure { end } else { self.opened });
        self.spacing.set(self.spacing.due().min(self.last.at + self.gap()));
    }
}
