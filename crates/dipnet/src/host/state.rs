//! One host: when it may be sent a request, and what each result says about it.

use std::time::Duration;

use super::outage::{Outage, Symptom};
use super::pace::{Pace, Sent};
use super::queue::{Entry, Pick, Place, Queue, Terms};
use super::quota::{Announced, Quota};
use super::relapses::Relapses;
use super::retry::{Company, Tries};
use super::scheduler::Limits;
use super::spacing::Spacing;
use super::{HostKey, Seconds};
use crate::FaultKind;
use crate::fault::{Fault, Retry};

/// The strikes after which a request waits behind all others.
const OUT_OF_LUCK: u32 = 5;
/// A host that has served this many requests is known to work.
const ESTABLISHED: u64 = 8;

/// What an attempt learned, apart from its result.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Notes {
    /// The head of a successful reply came.
    pub answered: bool,
    /// Bytes were added to a resumable file.
    pub progressed: bool,
    pub quota: Option<Announced>,
}

pub(super) struct Host<J> {
    pub key: HostKey,
    pub queue: Queue<J>,
    pub running: usize,
    /// Of those, the pages that are being rendered.
    #[cfg(feature = "browser")]
    pub lingering: usize,
    /// The loads of rendered pages that wait for a turn.
    pub awaited: usize,
    /// Requests that are waiting out a backoff.
    pub resting: usize,
    /// The turns of `--rate`.
    pub rate: Spacing,
    pace: Pace,
    quota: Quota,
    outage: Option<Outage>,
    /// The longest outage from which the host has come back.
    survived: Seconds,
    /// Requests that were answered and not refused.
    served: u64,
    /// When the latest of them was sent.
    last_served: Seconds,
    /// The different requests that were refused.
    refused: u64,
    /// The recent share of first attempts that were refused.
    refused_share: f64,
    relapses: Relapses,
    /// Counts the times that probing began.
    episodes: u32,
}

impl<J> Host<J> {
    pub fn new(key: HostKey, limits: &Limits) -> Self {
        Self {
            key,
            queue: Queue::new(),
            running: 0,
            #[cfg(feature = "browser")]
            lingering: 0,
            awaited: 0,
            resting: 0,
            rate: Spacing::default(),
            pace: Pace::new(limits.per_host),
            quota: Quota::default(),
            outage: None,
            survived: 0.0,
            served: 0,
            last_served: 0.0,
            refused: 0,
            refused_share: 0.0,
            relapses: Relapses::default(),
            episodes: 0,
        }
    }

    pub fn is_idle(&self) -> bool {
        self.running == 0 && self.awaited == 0 && self.resting == 0 && self.queue.is_empty()
    }

    /// When the host may be sent another request; infinity if one must end first.
    pub fn opens(&self) -> Seconds {
        if self.awaited > 0 { Seconds::INFINITY } else { self.opens_beside(self.running) }
    }

    /// When a request may join `in_flight` others.
    pub fn opens_beside(&self, in_flight: usize) -> Seconds {
        let probe = self.outage.as_ref().and_then(Outage::next_probe);
        if in_flight >= if probe.is_some() { 1 } else { self.pace.window.size() } {
            return Seconds::INFINITY;
        }
        self.rate.due().max(self.paused_until(in_flight)).max(probe.unwrap_or(0.0))
    }

    /// The end of the wait that the host itself has caused, while `in_flight` replies may yet bring news.
    pub fn paused_until(&self, in_flight: usize) -> Seconds {
        self.pace.due().max(self.quota.due(in_flight))
    }

    /// Probes vary, lest bad URLs, or ones that are served only when asked again, pass for a host that is shut.
    pub fn pop(&mut self, now: Seconds) -> Option<Entry<J>> {
        let pick = match self.pace.cuts() {
            0 if self.outage.as_ref().is_some_and(Outage::probes_far_end) => Pick::LastUntried,
            0 => Pick::First,
            cuts => {
                self.episodes += u32::from(cuts == 1);
                if (self.episodes + cuts).is_multiple_of(2) { Pick::LastUntried } else { Pick::MostRefused }
            }
        };
        self.queue.pop(now, pick)
    }

    /// Queues a request again, ahead of those that have not been tried unless the host is failing them all.
    pub fn requeue(&mut self, entry: Entry<J>) {
        let place = match &self.outage {
            Some(outage) if outage.puts_retries_aside() => Place::Within,
            // At the front it may always follow the request that took a slow host's last token.
            _ if entry.tries.strikes >= OUT_OF_LUCK => Place::Back,
            _ => Place::Front,
        };
        self.queue.push(entry, place);
    }

    /// Uses a turn.
    pub fn send(&mut self, now: Seconds, terms: &Terms, limits: &Limits) -> Sent {
        self.running += 1;
        self.rate.take(now, limits.interval);
        self.quota.sent(now);
        self.queue.sent(terms, now);
        self.pace.send(now, self.running)
    }

    /// Takes in an attempt's result. Gives the wait before the next attempt, or `None` if this was the last.
    pub fn ended(
        &mut self,
        now: Seconds,
        sent: Sent,
        tries: &mut Tries,
        result: &mut Result<(), Fault>,
        notes: Notes,
        limits: &Limits,
    ) -> Option<Seconds> {
        if let Some(quota) = notes.quota.filter(|quota| quota.reset - now <= limits.max_wait) {
            self.quota.heard(now, quota, sent.at, self.running);
        }
        let Err(fault) = result else {
            self.serve(now, sent, tries);
            return None;
        };
        if let Retry::Pushback(wait) = fault.retry {
            return self.refuse(now, sent, tries, fault, wait, limits);
        }
        let mute = matches!(fault.kind, FaultKind::Dns | FaultKind::Connect | FaultKind::Tls | FaultKind::Timeout);
        match fault.retry {
            _ if notes.answered || notes.progressed => self.serve(now, sent, tries),
            Retry::Never if fault.status.is_some() => self.serve(now, sent, tries),
            Retry::Unsent | Retry::Passing if mute && fault.status.is_none() => {
                // Some servers limit connections by dropping those too many.
                if fault.kind == FaultKind::Connect {
                    self.pace.broken(sent, self.running);
                }
                let symptom = if fault.retry == Retry::Unsent { Symptom::Unreachable } else { Symptom::Silent };
                self.fail(now, sent, tries, symptom, limits);
            }
            Retry::Passing if matches!(fault.status, Some(502 | 504)) && self.served >= ESTABLISHED => {
                self.fail(now, sent, tries, Symptom::Relayed, limits);
            }
            Retry::Passing => self.outage = None,
            _ => {}
        }
        tries.after_fault(fault, notes.progressed).filter(|_| !self.is_hopeless())
    }

    fn is_hopeless(&self) -> bool {
        self.outage.as_ref().is_some_and(Outage::is_hopeless)
    }

    /// The fault of every waiting request, if `fault` has shown that there is no use in sending them.
    pub fn verdict_on_queue(&self, fault: &Fault) -> Option<Fault> {
        let speaks_for_host = !matches!(fault.retry, Retry::Never | Retry::Stale);
        (speaks_for_host && self.is_hopeless()).then(|| Fault {
            message: format!("{} (given up, as {} is failing every request)", fault.message, self.key),
            ..fault.clone()
        })
    }

    fn serve(&mut self, now: Seconds, sent: Sent, tries: &Tries) {
        self.served += 1;
        self.last_served = self.last_served.max(sent.at);
        if let Some(outage) = self.outage.take() {
            self.survived = self.survived.max(outage.length());
            if outage.next_probe().is_some() {
                self.pace.window.release();
            }
            if self.relapses.blame_urls() && tries.refusals == 0 && outage.is_lasting() {
                self.pace.abandon();
            }
        }
        if tries.refusals == 0 {
            self.note_first_attempt(false);
        } else {
            self.relapses.disprove();
        }
        self.pace.served(now, sent);
    }

    fn note_first_attempt(&mut self, refused: bool) {
        let weight = 1.0 / (self.served + self.refused).clamp(1, 200) as f64;
        self.refused_share += (f64::from(refused) - self.refused_share) * weight;
    }

    fn fail(&mut self, now: Seconds, sent: Sent, tries: &Tries, symptom: Symptom, limits: &Limits) {
        let outage = self.outage.get_or_insert_with(|| Outage::new(now, symptom));
        outage.failed(now, sent.at, symptom, tries.is_untried());
        // A request that is still running may yet be served, which matters while only a few have failed.
        if self.running == 0 || outage.is_general() {
            outage.judge(tries.retries, (self.served > 0).then_some(self.survived), limits.max_wait);
        }
    }

    fn refuse(
        &mut self,
        now: Seconds,
        sent: Sent,
        tries: &mut Tries,
        fault: &mut Fault,
        wait: Option<Duration>,
        limits: &Limits,
    ) -> Option<Seconds> {
        let wait = wait.map(|wait| wait.as_secs_f64());
        if let Some(wait) = wait.filter(|&wait| wait > limits.max_wait) {
            fault.message += &format!("; the server asks for a wait of {wait:.0}s, which is longer than --max-wait");
            self.fail(now, sent, tries, Symptom::Barred, limits);
            return None;
        }
        let is_first = tries.refusals == 0;
        let is_probe = self.pace.cuts() > 0;
        let follows_refusal = self.outage.is_some() || is_probe;
        // The refusal of a probe says nothing about its URL.
        let served_since = is_first || self.last_served > tries.refused_at && !is_probe;
        let is_alone = !is_first && served_since && !follows_refusal;
        tries.refused_at = now;
        if self.pace.cuts() > 1 && self.queue.has_untried() {
            // An untried request was refused too, so this one's last refusal was not its own fault.
            tries.strikes = tries.strikes.saturating_sub(1);
        }
        if is_first {
            self.refused += 1;
            self.note_first_attempt(true);
        } else if (is_alone || served_since && tries.strikes >= 2) && self.relapses.add(is_alone) {
            self.pace.abandon();
        }
        self.fail(now, sent, tries, Symptom::Refusing, limits);
        if self.has_spent_allowance(fault, tries, served_since)
            && let Some(outage) = &mut self.outage
        {
            outage.is_spent = true;
        }
        let company = self.company(served_since);
        // A URL that is refused again while others pass says nothing about the host.
        let is_picky = self.relapses.blame_urls() && !self.outage.as_ref().is_some_and(Outage::is_lasting);
        let speaks_for_all =
            follows_refusal && self.refused > 1 && (is_probe || tries.refusals < 2 || !self.queue.has_untried());
        let is_news = (is_first || speaks_for_all) && (!is_picky || is_first && wait.is_some());
        // Once patience has run out, slowing down further would only put off the end.
        let is_overdue = self.outage.as_ref().is_some_and(Outage::is_overdue);
        if let Some(wait) = wait.filter(|_| is_news && !is_overdue) {
            self.pace.pause(now + wait);
        }
        // A host that announces its limit leaves nothing to be guessed.
        let is_announced = wait.is_some() && self.quota.is_known();
        if is_news && !(is_picky || is_overdue || is_announced) {
            self.pace.refused(now, sent, self.running, wait.unwrap_or(0.0));
        } else {
            self.pace.discount();
        }
        if is_overdue {
            self.pace.abandon();
            // A host that names its wait is not pestered for last chances.
            if let Some(outage) = self.outage.as_mut().filter(|_| wait.is_some()) {
                outage.despair();
            }
        }
        tries.after_refusal(fault, company).map(|backoff| backoff.max(wait.unwrap_or(0.0)))
    }

    /// Whether a refusal is worth long patience, even if no untried request has shown that the host is shut to all.
    fn has_spent_allowance(&self, fault: &Fault, tries: &Tries, served_since: bool) -> bool {
        let is_invited_back = matches!(fault.retry, Retry::Pushback(Some(_))) && self.queue.has_untried();
        let is_blameless = self.refused > 1 && self.relapses.is_empty() && !served_since && tries.strikes <= 1;
        self.served >= ESTABLISHED && (is_invited_back || fault.status == Some(429) && is_blameless)
    }

    fn company(&self, served_since: bool) -> Company {
        let overdue = self.outage.as_ref().is_some_and(Outage::is_overdue);
        if self.refused == 1 {
            if self.served == 0 && self.is_idle() { Company::None } else { Company::Unrefused }
        } else if served_since && !overdue {
            // Refusals by a limit come in clusters, which their share understates.
            Company::Mixed(self.refused_share.max(if self.pace.is_limited() { 0.3 } else { 0.02 }))
        } else if overdue {
            Company::Overdue { has_served: self.served > 0 }
        } else {
            Company::Closed
        }
    }
}
