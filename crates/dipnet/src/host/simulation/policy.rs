//! Turns, retries and giving up.

use super::servers::{Arrival, Tells, bucket, fault, ok, refusal, retry_after, status, windows};
use super::*;
use crate::FaultKind::{Connect, Content, Timeout, Truncated};
use crate::fault::Retry::{Never, Passing, Pushback, Stale, Unsent};

fn pages(count: usize) -> Simulation {
    Simulation::new(DEFAULTS).add(0, count)
}

fn tried(tries: Tries, count: usize) -> Simulation {
    Simulation { tries, ..Simulation::new(DEFAULTS) }.add(0, count)
}

#[test]
fn attempts_of_a_request_that_always_fails() {
    // The answer; then the attempts of a GET, of a GET with no retries, and of a POST.
    let cases = [
        (status(404, Never), [1, 1, 1]),
        (status(500, Passing), [4, 1, 1]),
        (status(503, Pushback(None)), [4, 1, 4]),
        (retry_after(2.0), [4, 1, 4]),
        (retry_after(601.0), [1, 1, 1]),
        (fault(Content, Pushback(None)), [4, 1, 1]),
        (fault(Connect, Unsent), [4, 1, 4]),
        (fault(Timeout, Passing), [4, 1, 1]),
        (fault(Connect, Stale), [44, 41, 1]),
    ];
    for (answer, expected) in cases {
        let attempts = [Tries::new(3, true), Tries::new(0, true), Tries::new(3, false)]
            .map(|tries| tried(tries, 1).run(0, |_| answer.clone()).ended[0].attempts);
        assert_eq!(attempts, expected, "{:?}", answer.result);
    }
}

#[test]
fn backoffs_grow_and_hold_no_slot() {
    let record = Simulation::new(Limits { slots: 1, reserve: 0, ..DEFAULTS })
        .add(0, 10)
        .run(0, |request: Arrival| if request.page == 0 { status(500, Passing) } else { ok(0.01) });
    let times: Vec<_> = record.sent.iter().filter(|sent| sent.1 == 0).map(|sent| sent.0).collect();
    let gaps: Vec<_> = times.windows(2).map(|pair| pair[1] - pair[0]).collect();
    assert!(gaps.is_sorted() && gaps[0] >= 0.25, "{gaps:?}");
    assert!(record.time_of_successes() < 0.15);
}

#[test]
fn an_attempt_that_adds_bytes_uses_no_retry() {
    let cut = Answer { progressed: true, ..fault(Truncated, Passing) };
    let record =
        tried(Tries::new(0, true), 1).run(0, |it: Arrival| if it.attempt < 100 { cut.clone() } else { ok(0.0) });
    assert_eq!((record.failed(), record.ended[0].attempts), (Vec::<usize>::new(), 100));
}

#[test]
fn pushback_costs_no_result_even_without_retries() {
    for count in [3, 20, 300] {
        for rate in [1.0, 60.0] {
            let record = tried(Tries::new(0, true), count).run(1, bucket(move |_| rate, 1.0, 0.02, refusal()));
            assert_eq!(record.failed(), [0; 0], "{count} pages at {rate} a second");
        }
    }
}

#[test]
fn bad_urls_fail_soon_and_slow_little() {
    let cases: [(Vec<usize>, Answer, Seconds); 11] = [
        ((0..10).collect(), refusal(), 8.0),
        ((0..100).collect(), refusal(), 12.0),
        ((0..3).collect(), retry_after(1.0), 14.0),
        ((0..1000).step_by(50).collect(), retry_after(1.0), 30.0),
        (vec![3], refusal(), 0.8),
        (vec![3], retry_after(1.0), 2.2),
        (vec![3, 4, 500, 998, 999], refusal(), 1.5),
        ((0..1000).step_by(20).collect(), refusal(), 3.0),
        ((990..1000).collect(), status(503, Pushback(None)), 1.5),
        ((400..450).collect(), refusal(), 2.0),
        ((100..900).collect(), refusal(), 2.0),
    ];
    for (bad, answer, within) in cases {
        let record = pages(1000).run(0, |it: Arrival| if bad.contains(&it.page) { answer.clone() } else { ok(0.02) });
        assert_eq!(record.failed(), bad);
        let times = (record.time_of_successes(), record.time());
        assert!(times.0 < within && times.1 < within + 25.0, "{} bad: {times:?}", bad.len());
    }
}

#[test]
fn a_named_wait_pauses_the_whole_host() {
    let record = pages(60).run(0, |it: Arrival| if it.at < 2.0 { retry_after(2.0) } else { ok(0.0) });
    assert!(record.failed().is_empty() && record.time() < 3.5, "{}", record.time());
    assert!(record.sent.iter().all(|sent| !(0.01..2.0).contains(&sent.0)));
}

#[test]
fn one_pause_leaves_no_lasting_slowness() {
    for answer in [refusal(), retry_after(3.0)] {
        let record =
            pages(1000).run(0, |it: Arrival| if (0.1..3.0).contains(&it.at) { answer.clone() } else { ok(0.02) });
        assert!(record.failed().is_empty() && record.time() < 6.0, "{:?}: {}", answer.result, record.time());
    }
}

#[test]
fn a_host_that_serves_nothing_is_given_up() {
    let cases = [
        (fault(Connect, Unsent), 3.0, 40),
        (fault(Connect, Passing), 3.0, 80),
        (Answer { takes: 30.0, ..fault(Timeout, Passing) }, 160.0, 80),
        (refusal(), 15.0, 350),
        (retry_after(2.0), 15.0, 60),
        (retry_after(3600.0), 0.1, 20),
    ];
    for (answer, within, attempts) in cases {
        let record = pages(5000).run(0, |_| answer.clone());
        let kind = answer.result.as_ref().err().map(|fault| fault.kind);
        assert!(record.ended.iter().all(|ended| ended.fault.as_ref().map(|fault| fault.kind) == kind));
        let cost = (record.time(), record.sent.len());
        assert!(cost.0 < within && cost.1 < attempts, "{:?}: {cost:?}", answer.result);
    }
}

#[test]
fn an_outage_is_waited_out_unless_it_lasts() {
    for (answer, brief, within) in
        [(fault(Connect, Unsent), 10.0, 20.0), (status(502, Passing), 10.0, 25.0), (refusal(), 60.0, 80.0)]
    {
        let away = |length: Seconds| {
            pages(5000)
                .run(0, |it: Arrival| if (1.0..1.0 + length).contains(&it.at) { answer.clone() } else { ok(0.02) })
        };
        let (back, gone) = (away(brief), away(1e9));
        assert!(back.failed().is_empty() && back.time() < brief + 25.0, "{:?}: {}", answer.result, back.time());
        assert!(gone.failed().len() > 3000 && gone.time() < within, "{:?}: {}", answer.result, gone.time());
    }
}

#[test]
fn the_last_few_requests_wait_for_an_allowance_to_renew() {
    assert_eq!(pages(105).run(0, windows(100, 60.0, 0.0, 0.02, Tells::Nothing)).failed(), [0; 0]);
}

#[test]
fn urls_that_are_served_only_when_asked_again_are_not_lost() {
    for (refusals, answer) in [(1, refusal()), (2, refusal()), (1, retry_after(1.0)), (2, retry_after(1.0))] {
        let record = pages(100).run(0, |it: Arrival| if it.attempt <= refusals { answer.clone() } else { ok(0.02) });
        assert_eq!(record.failed(), [0; 0], "{refusals} of {:?}", answer.result);
    }
}

#[test]
fn the_window_grows_to_its_limit() {
    for (per_host, first, peak) in [(None, 8, 32), (Some(3), 3, 3), (Some(100), 100, 100)] {
        let record = Simulation::new(Limits { per_host, ..DEFAULTS }).add(0, 500).run(0, |_| ok(0.1));
        assert_eq!((record.sent.iter().filter(|sent| sent.0 == 0.0).count(), record.peak), (first, peak));
    }
}

#[test]
fn a_stated_rate_is_met_and_never_passed() {
    for rate in [0.1, 10.0, 700.0, 5000.0] {
        let record = Simulation::new(Limits { interval: 1.0 / rate, ..DEFAULTS }).add(0, 1001).run(0, |_| ok(0.0));
        let ratio = record.sent[1000].0 * rate / 1000.0;
        assert!((0.9999..1.02).contains(&ratio), "{rate} a second: {ratio}");
    }
}

#[test]
fn a_steps_rate_or_a_crawl_delay_holds_back_no_other_request() {
    for slow in [
        Terms { priority: 1, step: Some((7, 1.0)), crawl_delay: 0.0 },
        Terms { priority: 1, step: None, crawl_delay: 1.0 },
    ] {
        let simulation = Simulation { terms: slow, ..Simulation::new(DEFAULTS) }.add(0, 5);
        let record = Simulation { terms: Terms::default(), ..simulation }.add(0, 50).run(0, |_| ok(0.01));
        assert!(record.ended[5..].iter().all(|ended| ended.at < 0.1));
        assert!((4.0..4.2).contains(&record.time()), "{}", record.time());
    }
}

#[test]
fn higher_priority_goes_first() {
    let simulation = Simulation::new(Limits { per_host: Some(1), ..DEFAULTS }).add(0, 2);
    let record =
        Simulation { terms: Terms { priority: 1, ..Terms::default() }, ..simulation }.add(0, 2).run(0, |_| ok(0.0));
    assert_eq!(record.sent.iter().map(|sent| sent.1).collect::<Vec<_>>(), [2, 3, 0, 1]);
}

#[test]
fn slow_hosts_hold_up_no_other() {
    // With more hosts than slots, a host must wait for one round of the others, and no more.
    for (slow_hosts, within) in [(1, 0.5), (100, 2.5), (400, 4.5)] {
        let simulation = (0..slow_hosts).fold(Simulation::new(DEFAULTS), |simulation, host| simulation.add(host, 10));
        let record =
            simulation.add(slow_hosts, 200).run(0, |it: Arrival| ok(if it.host < slow_hosts { 2.0 } else { 0.005 }));
        let last = record.ended[slow_hosts * 10..].iter().map(|ended| ended.at).fold(0.0, Seconds::max);
        assert!(last < within && record.peak <= 256, "{slow_hosts} slow hosts: {last}");
    }
}

#[test]
fn a_host_keeps_its_slot_while_it_has_work() {
    let limits = Limits { slots: 4, reserve: 0, ..DEFAULTS };
    let record =
        (0..100).fold(Simulation::new(limits), |simulation, host| simulation.add(host, 10)).run(0, |_| ok(0.01));
    for stretch in record.sent.chunks(20) {
        let hosts: std::collections::BTreeSet<_> = stretch.iter().map(|sent| sent.2).collect();
        assert!(hosts.len() <= 8, "{hosts:?}");
    }
}

#[cfg(feature = "browser")]
#[test]
fn a_load_does_not_wait_for_news_from_its_own_page() {
    let mut scheduler = pages(2).scheduler;
    let (first, quota) =
        (scheduler.next(0.0).unwrap(), Some(crate::host::quota::Announced { remaining: 0, reset: 1.0 }));
    scheduler.end(0.1, first, &mut Ok(()), Notes { quota, ..Notes::default() });
    scheduler.wake(1.0);
    let page = scheduler.next(1.0).unwrap();
    scheduler.linger(page.host, true);
    assert_eq!(scheduler.start_load(2.0, page.host), Ok(()));
}

#[test]
fn idle_hosts_are_forgotten() {
    let mut simulation = Simulation::new(DEFAULTS);
    for host in 0..10_000 {
        simulation = simulation.add(host, 1);
        let running = simulation.scheduler.next(0.0).unwrap();
        assert_eq!(simulation.scheduler.end(0.0, running, &mut Ok(()), Notes::default()).unwrap().job.1, host);
    }
    assert!(simulation.scheduler.seats() <= 2048);
}
