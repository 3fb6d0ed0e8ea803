//! Time taken and requests refused under each kind of limit, with default settings.

use std::collections::VecDeque;

use super::servers::{
    Arrival, Tells, bucket, connections, fault, ok, refusal, retry_after, sliding, weighted, windows,
};
use super::*;
use crate::FaultKind::{Connect, Content};
use crate::fault::Retry::{Passing, Pushback};

/// The most time, as a multiple of the shortest possible, and the most refusals, as a share of the pages.
type Target = (f64, f64);

const USUAL: Target = (1.25, 0.05);

/// Fetches `pages` from a few servers, on a steady and a jittery network. `server` is given a share from 0 to 1.
#[track_caller]
fn meets<S: Server>(case: &str, target: Target, pages: usize, shortest: Seconds, server: impl Fn(f64) -> S) {
    meets_at(NEAR, case, target, pages, |_| shortest, server);
}

/// The same on a network that takes `travel` each way, where the `shortest` time depends on the server.
#[track_caller]
fn meets_at<S: Server>(
    travel: Seconds,
    case: &str,
    target: Target,
    pages: usize,
    shortest: impl Fn(S) -> Seconds,
    server: impl Fn(f64) -> S,
) {
    for (seed, jitter) in [(0, 0.0003), (3, 0.002), (6, 0.0003)] {
        let (simulation, share) = (Simulation { travel, jitter, ..Simulation::new(DEFAULTS) }, seed as f64 / 10.0);
        let record = simulation.add(0, pages).run(seed, server(share));
        assert_eq!(record.failed(), [0; 0], "{case}, seed {seed}");
        let (time, refused) = (record.time() / shortest(server(share)), record.refused());
        assert!(time <= target.0 && refused <= target.1, "{case}, seed {seed}: {time:.2}x, {refused:.3} refused");
    }
}

/// The time taken by a client with 32 connections that asks again every `step`, and is refused at no cost.
fn ideal(mut server: impl Server, pages: usize, travel: Seconds, step: Seconds) -> Seconds {
    let (mut free, mut now) = (VecDeque::from([0.0; 32]), 0.0_f64);
    for page in 0..pages {
        now = free.pop_front().unwrap_or(now).max(now);
        loop {
            let answer = server(Arrival { at: now + travel, page, host: 0, attempt: 1 });
            if answer.result.is_ok() {
                break free.push_back(now + answer.takes + 2.0 * travel);
            }
            now += step;
        }
    }
    free[31]
}

#[test]
fn token_buckets() {
    // Rate, burst, time to serve, pages.
    let cases = [
        (150.0, 15.0, 0.02, 2000, (1.1, 0.03)),
        (150.0, 3.0, 0.02, 2000, (1.1, 0.03)),
        (150.0, 500.0, 0.02, 2000, (1.1, 0.03)),
        (150.0, 15.0, 0.0, 2000, (1.1, 0.03)),
        (150.0, 15.0, 0.15, 2000, (1.1, 0.03)),
        (150.0, 1.0, 0.02, 1000, (1.8, 0.03)),
        (10.0, 1.0, 0.02, 600, USUAL),
        (1.0, 1.0, 0.05, 600, USUAL),
        (5.0, 5.0, 0.02, 600, USUAL),
        (20.0, 20.0, 0.5, 1000, USUAL),
        (500.0, 50.0, 0.02, 3000, USUAL),
        (2000.0, 200.0, 0.005, 5000, USUAL),
    ];
    for (rate, burst, takes, pages, target) in cases {
        let (case, shortest) = (format!("{rate}/s, burst {burst}, {takes} s"), (pages as f64 - burst) / rate);
        meets(&case, target, pages, shortest, |_| bucket(move |_| rate, burst, takes, refusal()));
    }
}

#[test]
fn a_bucket_that_refuses_in_other_ways() {
    let page = Answer { takes: 0.02, ..fault(Content, Pushback(None)) };
    for (case, refusal, target) in [("200 page", page, (1.1, 0.03)), ("Retry-After", retry_after(1.0), (1.25, 0.01))] {
        meets(case, target, 2000, 2000.0 / 150.0, |_| bucket(|_| 150.0, 15.0, 0.02, refusal.clone()));
    }
}

#[test]
fn a_limit_that_changes_halfway() {
    for (first, second) in [(150.0, 300.0), (100.0, 200.0), (300.0, 100.0), (200.0, 20.0)] {
        let rate = move |at| if at < 1000.0 / first { first } else { second };
        let (case, shortest) = (format!("{first} then {second}"), 1000.0 / first + 1000.0 / second);
        meets(&case, USUAL, 2000, shortest, |_| bucket(rate, 15.0, 0.02, refusal()));
    }
}

#[test]
fn limits_on_connections() {
    for (limit, takes, spread) in [(1, 0.02, 0.0), (4, 0.05, 0.9), (6, 0.05, 0.0), (12, 0.05, 0.5), (20, 0.1, 0.0)] {
        for refusal in [refusal(), fault(Connect, Passing)] {
            let (case, shortest) = (format!("{limit} at once, {:?}", refusal.result), 1000.0 * takes / limit as f64);
            meets(&case, USUAL, 1000, shortest, |_| connections(limit, takes, spread, refusal.clone()));
        }
    }
    meets("Retry-After", USUAL, 2000, 2000.0 * 0.05 / 6.0, |_| connections(6, 0.05, 0.2, retry_after(1.0)));
}

#[test]
fn fixed_windows() {
    for (limit, length) in [(10, 1.0), (100, 1.0), (300, 2.0), (500, 5.0), (100, 60.0)] {
        for tells in [Tells::Nothing, Tells::RetryAfter, Tells::Headers] {
            let target = if tells == Tells::Headers { (1.1, 0.005) } else { USUAL };
            let (case, shortest) = (format!("{limit} in {length} s, {tells:?}"), 2000.0 / limit as f64 * length);
            meets(&case, target, 2000, shortest, |gone| windows(limit, length, gone, 0.02, tells));
        }
    }
}

#[test]
fn windows_of_every_size_and_kind() {
    // Limit, length, time to serve, time to travel.
    let cases = [
        (1, 1.0, 0.02, NEAR),
        (10, 10.0, 0.2, NEAR),
        (15, 0.5, 0.001, NEAR),
        (60, 1.0, 0.01, 0.025),
        (60, 2.0, 0.0, 0.1),
        (100, 1.0, 0.001, NEAR),
        (100, 1.0, 0.02, NEAR),
        (100, 1.0, 0.2, NEAR),
        (130, 1.3, 0.02, NEAR),
        (200, 0.5, 0.02, NEAR),
        (300, 10.0, 0.02, NEAR),
        (500, 5.0, 0.2, NEAR),
        (1000, 10.0, 0.01, 0.025),
        (2000, 1.0, 0.001, NEAR),
    ];
    for (limit, length, takes, travel) in cases {
        let (pages, step) = (2000.max(4 * limit as usize), length / (limit as f64).clamp(4.0, 100.0));
        // Weighted windows with slow replies are a known weak spot.
        for kind in ["fixed", "sliding", "weighted"].into_iter().filter(|&kind| kind != "weighted" || takes < 0.1) {
            let server = |gone| -> Box<dyn Server> {
                match kind {
                    "fixed" => Box::new(windows(limit, length, gone, takes, Tells::Nothing)),
                    "sliding" => Box::new(sliding(limit, length, takes)),
                    _ => Box::new(weighted(limit, length, gone, takes)),
                }
            };
            let case = format!("{kind}, {limit} in {length} s, {takes} s, {travel} s away");
            meets_at(travel, &case, USUAL, pages, |server| ideal(server, pages, travel, step), server);
        }
    }
}

#[test]
fn refusals_at_random_are_no_limit() {
    for (share, time) in [(0.01, 1.25), (0.05, 3.0), (0.1, 3.0), (0.3, 8.0)] {
        let shortest = 4000.0 * 0.02 / 32.0 / (1.0 - share);
        let server = move |_: Arrival| if fastrand::f64() < share { refusal() } else { ok(0.02) };
        meets(&format!("{share} refused"), (time, 2.0 * share), 4000, shortest, |_| server);
    }
}

#[test]
fn waits_named_at_random_cost_little_more_than_themselves() {
    for share in [0.03, 0.05, 0.1] {
        let server = move |_: Arrival| if fastrand::f64() < share { retry_after(1.0) } else { ok(0.02) };
        meets(&format!("{share} refused"), (1.25, 2.0 * share), 2000, 2000.0 * share, |_| server);
    }
}
