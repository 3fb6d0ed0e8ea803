//! The tasks around the scheduler, and robots.txt fetched from a real server.

use std::future::pending;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use dipnet_practice_site::scripted::{Answer, Scripted};
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep};
use url::Url;

use super::*;
use crate::FaultKind;
use crate::fault::Retry;

type Report = (Result<(), Fault>, u32);

struct Scribble<F>(F, oneshot::Sender<Report>);

impl<F: Fn(&Turn) -> BoxFuture<'_, Result<(), Fault>> + Send + 'static> Errand for Scribble<F> {
    fn attempt<'a>(&'a mut self, turn: &'a Turn) -> BoxFuture<'a, Result<(), Fault>> {
        self.0(turn)
    }

    fn finish(self: Box<Self>, result: Result<(), Fault>, attempts: u32) {
        let _ = self.1.send((result, attempts));
    }
}

fn hosts(settings: Settings, slots: usize) -> Hosts {
    Hosts::new(&settings, slots, Arc::new(Transport::new(&settings).unwrap()), Handle::current())
}

fn ticket(url: &str, obeys_robots: bool) -> Ticket {
    let url = Url::parse(url).unwrap();
    let (host, robots) = (HostKey::of(&url), obeys_robots.then(|| Box::new(Outgoing::get(url))));
    Ticket { host, priority: 0, retries: 1, idempotent: true, rate: None, robots, cancel: CancellationToken::new() }
}

fn plain() -> Ticket {
    ticket("http://127.0.0.1/", false)
}

fn submit(
    hosts: &Hosts,
    ticket: Ticket,
    attempt: impl Fn(&Turn) -> BoxFuture<'_, Result<(), Fault>> + Send + 'static,
) -> oneshot::Receiver<Report> {
    let (sender, receiver) = oneshot::channel();
    hosts.submit(ticket, Box::new(Scribble(attempt, sender)));
    receiver
}

fn succeed(_: &Turn) -> BoxFuture<'_, Result<(), Fault>> {
    Box::pin(async { Ok(()) })
}

#[tokio::test(start_paused = true)]
async fn cancelling_frees_the_slot_and_costs_no_turn() {
    let hosts = hosts(Settings { rate: Some(Rate { interval: Duration::from_secs(1) }), ..Settings::default() }, 1);
    let (cancel, began) = (CancellationToken::new(), Instant::now());
    let stuck = [(); 3].map(|()| submit(&hosts, Ticket { cancel: cancel.clone(), ..plain() }, |_| Box::pin(pending())));
    let behind = submit(&hosts, plain(), succeed);
    sleep(Duration::from_millis(10)).await;
    assert_eq!(hosts.idle_slots(), 0);
    cancel.cancel();
    assert!(behind.await.unwrap().0.is_ok());
    assert_eq!(began.elapsed().as_secs(), 1);
    for receiver in stuck {
        assert!(receiver.await.is_err(), "a cancelled errand was finished");
    }
}

#[tokio::test(start_paused = true)]
async fn a_wait_is_shown_and_a_purge_ends_every_task() {
    let (hosts, ticket) = (hosts(Settings::default(), 8), plain());
    let cancel = ticket.cancel.clone();
    let refusal = || Fault::new(FaultKind::Status, "").retry(Retry::Pushback(Some(Duration::from_secs(100))));
    let waiting = submit(&hosts, ticket, move |_| Box::pin(async move { Err(refusal()) }));
    sleep(Duration::from_secs(1)).await;
    assert_eq!(hosts.waits(), [("127.0.0.1:80".to_owned(), Duration::from_secs(99))]);
    cancel.cancel();
    hosts.purge();
    assert!(waiting.await.is_err());
    sleep(Duration::from_millis(1)).await;
    assert_eq!(Handle::current().metrics().num_alive_tasks(), 0);
}

#[tokio::test]
async fn a_panic_fails_only_its_errand() {
    let hosts = hosts(Settings::default(), 1);
    let (broken, sound) = (submit(&hosts, plain(), |_| panic!("oops")), submit(&hosts, plain(), succeed));
    assert!(broken.await.unwrap().0.unwrap_err().message.contains("oops"));
    assert!(sound.await.unwrap().0.is_ok());
}

#[tokio::test]
async fn extra_slots_stay_within_the_hosts_limit() {
    let hosts = hosts(Settings { per_host: Some(3), ..Settings::default() }, 8);
    let done = submit(&hosts, plain(), |turn| {
        assert_eq!(std::iter::from_fn(|| turn.extra()).collect::<Vec<_>>().len(), 2);
        succeed(turn)
    });
    assert!(done.await.unwrap().0.is_ok());
    assert_eq!(hosts.idle_slots(), 8);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn every_errand_ends_within_the_slots_on_many_threads() {
    static RUNNING: AtomicUsize = AtomicUsize::new(0);
    let hosts = hosts(Settings { rate: Some(Rate { interval: Duration::from_micros(300) }), ..Settings::default() }, 5);
    let errands = (0..3000).map(|n| {
        submit(&hosts, ticket(&format!("http://127.0.0.1:{}/", 1 + n % 7), false), |_| {
            Box::pin(async {
                assert!(RUNNING.fetch_add(1, Relaxed) < 5);
                tokio::task::yield_now().await;
                RUNNING.fetch_sub(1, Relaxed);
                Ok(())
            })
        })
    });
    for errand in errands.collect::<Vec<_>>() {
        assert!(matches!(errand.await.unwrap(), (Ok(()), 1)));
    }
}

#[tokio::test]
async fn what_each_answer_for_robots_txt_means() {
    const RULES: &str = "User-agent: dipnet\nDisallow: /private";
    const REFUSED: Option<FaultKind> = Some(FaultKind::Robots);
    // The answer to each attempt, the faults of an open and of a private page, and the attempts.
    type Case = (fn(usize) -> Answer, [Option<FaultKind>; 2], usize);
    let cases: [Case; 5] = [
        (|_| Answer::ok(RULES), [None, REFUSED], 1),
        (|attempt| if attempt == 1 { Answer::status(500) } else { Answer::ok(RULES) }, [None, REFUSED], 2),
        (|_| Answer::status(403), [None; 2], 1),
        (|_| Answer::status(500), [REFUSED; 2], 2),
        (|_| Answer::close(), [Some(FaultKind::Connect); 2], 2),
    ];
    for (answer, expected, attempts) in cases {
        let (server, hosts) = (Scripted::start(move |seen| answer(seen.attempt)), hosts(Settings::default(), 8));
        let ask = |path| submit(&hosts, ticket(&format!("{}{path}", server.url()), true), succeed);
        for (errand, expected) in ["/open?q", "/private"].map(ask).into_iter().zip(expected) {
            let (result, attempts) = errand.await.unwrap();
            assert_eq!((result.err().map(|fault| fault.kind), attempts), (expected, expected.is_none().into()));
        }
        if expected[0].is_none() {
            assert!(ask("/later").await.unwrap().0.is_ok());
        }
        assert_eq!(server.targets(), vec!["/robots.txt"; attempts]);
    }
}

#[tokio::test]
async fn crawl_delay_and_redirects_follow_the_rules() {
    let server = Scripted::start(|_| Answer::ok("User-agent: *\nCrawl-delay: 0.1\nDisallow: /private"));
    let (hosts, began) = (hosts(Settings::default(), 8), Instant::now());
    let errands = [(); 3].map(|()| {
        let private = Url::parse(&format!("{}/private", server.url())).unwrap();
        submit(&hosts, ticket(server.url(), true), move |turn| {
            assert!(!turn.robots_allow(&private));
            succeed(turn)
        })
    });
    for errand in errands {
        assert!(errand.await.unwrap().0.is_ok());
    }
    assert!(began.elapsed() >= Duration::from_millis(200));
}
