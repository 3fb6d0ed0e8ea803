//! Models of the ways in which servers limit their clients.

use std::collections::VecDeque;
use std::time::Duration;

use crate::FaultKind;
use crate::fault::{Fault, Retry};
use crate::host::Seconds;
use crate::host::quota::Announced;

/// A request as it reaches a server.
#[derive(Clone, Copy)]
pub struct Arrival {
    pub at: Seconds,
    pub page: usize,
    pub host: usize,
    /// From 1.
    pub attempt: u32,
}

#[derive(Clone)]
pub struct Answer {
    pub takes: Seconds,
    pub result: Result<(), Fault>,
    pub quota: Option<Announced>,
    pub progressed: bool,
}

pub trait Server: FnMut(Arrival) -> Answer {}

impl<F: FnMut(Arrival) -> Answer> Server for F {}

pub fn ok(takes: Seconds) -> Answer {
    Answer { takes, result: Ok(()), quota: None, progressed: false }
}

pub fn fault(kind: FaultKind, retry: Retry) -> Answer {
    Answer { result: Err(Fault::new(kind, "").retry(retry)), ..ok(0.0) }
}

pub fn status(status: u16, retry: Retry) -> Answer {
    Answer { result: Err(Fault::new(FaultKind::Status, "").status(status).retry(retry)), ..ok(0.0) }
}

pub fn refusal() -> Answer {
    status(429, Retry::Pushback(None))
}

pub fn retry_after(wait: Seconds) -> Answer {
    status(429, Retry::Pushback(Some(Duration::from_secs_f64(wait))))
}

/// A token bucket whose rate may change with time.
pub fn bucket(rate: impl Fn(Seconds) -> f64, burst: f64, takes: Seconds, refusal: Answer) -> impl Server {
    let (mut tokens, mut filled) = (burst, 0.0);
    move |Arrival { at, .. }| {
        (tokens, filled) = (burst.min(tokens + (at - filled) * rate(at)), at);
        if tokens < 1.0 {
            return refusal.clone();
        }
        tokens -= 1.0;
        ok(takes)
    }
}

/// Serves `limit` requests at once, each in `takes`, give or take the share `spread`.
pub fn connections(limit: usize, takes: Seconds, spread: f64, refusal: Answer) -> impl Server {
    let mut busy: Vec<Seconds> = Vec::new();
    move |Arrival { at, .. }| {
        busy.retain(|&until| until > at);
        if busy.len() >= limit {
            return refusal.clone();
        }
        let takes = takes * (1.0 + spread * (2.0 * fastrand::f64() - 1.0));
        busy.push(at + takes);
        ok(takes)
    }
}

/// What a server that counts in fixed windows tells its clients.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Tells {
    Nothing,
    RetryAfter,
    Headers,
}

/// Admits `limit` requests in each `length` of time. The first window is the share `gone` over at the start.
pub fn windows(limit: u64, length: Seconds, gone: f64, takes: Seconds, tells: Tells) -> impl Server {
    let (mut ends, mut used) = (length * (1.0 - gone), 0);
    move |Arrival { at, .. }| {
        while at >= ends {
            (ends, used) = (ends + length, 0);
        }
        let wait = (ends - at).ceil();
        if used == limit {
            return if tells == Tells::Nothing { refusal() } else { retry_after(wait) };
        }
        used += 1;
        let quota = Announced { remaining: limit - used, reset: at + takes + wait };
        Answer { quota: (tells == Tells::Headers).then_some(quota), ..ok(takes) }
    }
}

/// Admits `limit` requests in any `length` of time.
pub fn sliding(limit: u64, length: Seconds, takes: Seconds) -> impl Server {
    let mut admitted = VecDeque::new();
    move |Arrival { at, .. }| {
        while admitted.pop_front_if(|then| *then <= at - length).is_some() {}
        if admitted.len() as u64 == limit {
            return refusal();
        }
        admitted.push_back(at);
        ok(takes)
    }
}

/// The usual cheap stand-in for [`sliding`]: fixed windows, of which the last counts for less as this one passes.
pub fn weighted(limit: u64, length: Seconds, gone: f64, takes: Seconds) -> impl Server {
    let (mut ends, mut used, mut before) = (length * (1.0 - gone), 0.0, 0.0);
    move |Arrival { at, .. }| {
        while at >= ends {
            (ends, used, before) = (ends + length, 0.0, used);
        }
        if used + before * (ends - at) / length >= limit as f64 {
            return refusal();
        }
        used += 1.0;
        ok(takes)
    }
}
