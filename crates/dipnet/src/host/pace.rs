//! Finding the rate that a host admits, from nothing but its refusals.
//!
//! An *episode* runs from a refusal to the next request that is admitted; meanwhile the gap between requests doubles
//! with each further refusal. A limiter has nothing saved up when it refuses, so the requests admitted from the end of
//! one episode to the end of the next measure its rate. The pace starts a little under that, and climbs.

use super::Seconds;
use super::climb::{Climb, Episode, Sample};
use super::noise::Noise;
use super::spacing::Spacing;
use super::window::Window;

/// Beyond this many a second, a pace holds nothing back.
const FASTEST: f64 = 100_000.0;
/// A sample no larger than this may be only the last requests that a closing window let in.
const SLIVER: f64 = 12.0;
const LONGEST_GAP: Seconds = 5.0;

/// What was so when a request left.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Sent {
    pub at: Seconds,
    /// Counts the host's requests from 1.
    number: u64,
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
    /// Where this sample began.
    mark: Mark,
    /// Where the last sample of some size began, and when it ended.
    solid: (Mark, Seconds),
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
            solid: Default::default(),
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
        self.last
    }

    fn restart_sample(&mut self, at: Seconds) {
        self.mark = Mark { at, sent: self.last.number, refused: self.refused };
        self.solid = (self.mark, at);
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
        (self.episode, self.climb, self.spacing) = (None, None, Spacing::default());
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
        if sent.number > self.cut + 1 {
            // A request before this one has been admitted, though its reply is yet to come.
            self.end_episode();
        }
        self.refused += 1;
        self.mark.refused += u64::from(sent.number <= self.mark.sent);
        if sent.number <= self.cut {
            return;
        }
        let is_costly = wait > 0.0;
        let is_stray = self.noise.explains_refusal() && self.episode.is_none() && !(is_costly && self.is_limited());
        let among = sent.among.max(running + 1);
        // A wrong guess at a limit on connections is cheap to find out, unless each refusal brings a pause.
        let may_guess = !is_costly || !self.window.has_served() || self.window.is_tight();
        if self.episode.is_none()
            && !self.climb.is_some_and(|climb| climb.counts_windows)
            && may_guess
            && self.window.is_crowd(among)
        {
            if !is_stray || self.window.is_tight() {
                self.window.cut(among, is_costly);
            }
            if is_costly && !is_stray {
                self.restart_sample(now + wait);
            }
        } else if !is_stray {
            self.slow_down(now, wait);
        }
    }

    fn slow_down(&mut self, now: Seconds, wait: Seconds) {
        let rate =
            self.climb.map_or_else(|| self.sample(self.mark, self.last.number, now).rate(), |climb| climb.rate());
        let fresh = Episode { began: now, rate, gap: rate.recip(), cuts: 0, wait, probed: now };
        let episode = self.episode.get_or_insert(fresh);
        // A long closure is probed more finely, since the time of its end goes into the next measure.
        let growth = if now - episode.began < 0.3 { 2.0 } else { 1.4 };
        episode.gap = (episode.gap * growth).min(LONGEST_GAP);
        episode.cuts += 1;
        episode.wait = episode.wait.max(wait);
        self.spacing.set(now + episode.gap);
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
        let mut sample = self.sample(self.mark, self.cut, episode.probed);
        // Replies overtake each other, so what seemed to be earlier episodes may have been the start of this one.
        let (solid, solid_ended) = self.solid;
        if sample.size > SLIVER {
            self.solid = (self.mark, episode.probed);
        } else if episode.is_closure() && episode.began - solid_ended < 0.1 * (episode.probed - episode.began) {
            sample = self.sample(solid, self.cut, episode.probed);
        }
        let climb = Climb::after(self.climb, &episode, sample);
        self.climb = Some(climb).filter(|climb| episode.is_closure() || !self.noise.is_futile(climb.rate()));
        self.mark = Mark { at: episode.probed, sent: self.cut, refused: self.refused };
        self.spacing.set(self.spacing.due().min(self.last.at + self.gap()));
    }
}
