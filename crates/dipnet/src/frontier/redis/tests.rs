//! What only a shared frontier must do.

use std::time::Duration;

use dipnet_practice_site::daemon::Daemon;

use super::lease::LONGEST_PAUSE;
use super::link::{COMMIT, LEASE, Link};
use super::{Queue, Redis};
use crate::frontier::tests::{HUNGRY, batch, commit, lease_all, start};
use crate::frontier::*;
use crate::{Error, Settings};

pub(in crate::frontier) struct Server {
    daemon: Daemon,
    _folder: tempfile::TempDir,
}

impl Server {
    pub fn start(options: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self { daemon: Daemon::redis(folder.path(), options), _folder: folder }
    }

    fn url(&self) -> String {
        format!("redis://{}", self.daemon.address())
    }

    pub fn open(&self, opening: &Opening<'_>) -> Result<Opened, Error> {
        open_at(&self.url(), &Settings::default(), 1, opening)
    }

    fn worker(&self) -> Opened {
        start(&|opening| self.open(opening), 1, Again::Update)
    }

    fn ask<T: ::redis::FromRedisValue>(&self, command: &str) -> T {
        let mut connection = ::redis::Client::open(self.url()).unwrap().get_connection().unwrap();
        ::redis::Cmd::new().arg(command.split(' ').collect::<Vec<_>>()).query(&mut connection).unwrap()
    }

    /// The key of the only worker.
    fn worker_key(&self) -> String {
        self.ask::<Vec<String>>("KEYS *:worker:*").remove(0)
    }
}

fn open_at(url: &str, settings: &Settings, folder: u128, opening: &Opening<'_>) -> Result<Opened, Error> {
    Redis::open(
        &Queue { url, settings, folder, receipt_life: Duration::ZERO, follows_alone: false, rejoining: None },
        opening,
    )
}

fn opening(identity: u128, digest: u128, seeds: &Batch) -> Opening<'_> {
    Opening {
        identity,
        digest,
        label: "job.toml",
        again: Again::Update,
        keep_cookies: false,
        unrepeatable: None,
        seeds,
    }
}

/// Leases after any pause that an empty answer has caused.
fn lease_later(opened: &Opened) -> Lease {
    std::thread::sleep(LONGEST_PAUSE);
    opened.frontier.lease(HUNGRY).unwrap()
}

fn ids_later(opened: &Opened) -> Vec<TaskId> {
    std::thread::sleep(LONGEST_PAUSE);
    lease_all(opened).0
}

fn sharing(opened: &Opened) -> &dyn Sharing {
    opened.frontier.sharing().unwrap()
}

#[test]
#[ignore = "needs redis-server"]
fn workers_share_evenly_and_one_writes_the_results() {
    let server = Server::start("");
    let workers = [(); 3].map(|()| server.worker());
    assert_eq!(workers.each_ref().map(ids_later), [[0], [1], [2]]);
    commit(&workers[0], Batch { cookies: vec![("a".into(), None)], ..batch(&[0], []) });
    commit(&workers[1], batch(&[1], []));
    commit(&workers[2], batch(&[2], []));
    // The last may still be naming its files.
    assert!(matches!(workers[..2].iter().map(lease_later).collect::<Vec<_>>()[..], [Lease::Wait, Lease::Wait]));
    assert_eq!(workers.each_ref().map(|worker| worker.frontier.cookies().unwrap().len()), [0, 1, 0]);
    let [first, second, publisher] = workers;
    assert!(matches!([&publisher, &first].map(lease_later), [Lease::Drained, Lease::Wait]));
    drop(publisher);
    assert!(matches!([&first, &second].map(lease_later), [Lease::Drained, Lease::Wait]));
    first.frontier.finish(&|_, _| true).unwrap();
    assert!(matches!(lease_later(&second), Lease::Finished));
    assert_eq!(sharing(&second).news().total().ok, 2);
}

#[test]
#[ignore = "needs redis-server"]
fn a_slow_host_hides_no_other_and_links_wait_for_shallower_pages() {
    let server = Server::start("");
    let worker = server.worker();
    let id = worker.first_id;
    let mut found = batch(&lease_all(&worker).0, id..id + 1004);
    let links = |crawl, level| Route { class: Class::Links, crawl, level, ..Route::default() };
    found.routes = vec![Route { host: 1, ..Route::default() }; 1000];
    found.routes.extend([
        Route { host: 2, crawl: 9, level: 2, ..Route::default() },
        links(9, 3),
        links(9, 5),
        links(8, 5),
    ]);
    commit(&worker, found);
    let window = super::USUAL_WINDOW as u64;
    assert_eq!(
        ids_later(&worker),
        (id..id + window * 3 / 2).chain([id + 1000, id + 1001, id + 1003]).collect::<Vec<_>>()
    );
    commit(&worker, batch(&[id + 1000, id + 1001], []));
    assert_eq!(ids_later(&worker), [id + 1002]);
}

#[test]
#[ignore = "needs redis-server"]
fn fingerprints_names_and_turns_go_to_one_worker() {
    let server = Server::start("");
    let (one, other) = (server.worker(), server.worker());
    assert_eq!(sharing(&one).first_visits(10, &[1, 2, 1]).unwrap(), [true, true, false]);
    assert_eq!(sharing(&other).first_visits(11, &[2, 3]).unwrap(), [false, true]);
    assert_eq!(sharing(&other).first_visits(10, &[1, 2, 3]).unwrap(), [true, true, false]);
    let swap = |worker: &Opened, key: &[u8], value: &[u8]| {
        worker.frontier.ledger().swap(Shelf::Name, key, None, value).unwrap()
    };
    assert_eq!([swap(&one, b"a", b"one"), swap(&other, b"a", b"other"), swap(&one, b"a", b"one")], [true, false, true]);
    let reserving = &mut |ledger: &dyn Ledger| {
        ledger.reserve(Shelf::Name, &mut ["b".to_owned()].into_iter())?;
        assert!(!swap(&other, b"b", b"other"));
        Ok(Batch::default())
    };
    one.frontier.commit(reserving).unwrap();
    assert!(swap(&other, b"b", b"other"));
    let hour = Duration::from_secs(3600);
    let turns =
        [&one, &other, &one].map(|worker| sharing(worker).book_turn("host", hour).unwrap().as_secs().div_ceil(3600));
    assert_eq!(turns, [0, 1, 2]);
}

#[test]
#[ignore = "needs redis-server"]
fn a_lease_or_commit_whose_answer_was_lost_counts_once() {
    let server = Server::start("");
    let worker = server.worker();
    let mut again = Link::new(&server.url(), &Settings::default()).unwrap();
    again.name = server.worker_key().rsplit(':').next().unwrap().to_owned();
    lease_all(&worker);
    let mut lease = again.script(&LEASE);
    (0..12).fold(&mut lease, |args, _| args.number(0));
    let (_, tasks, ..): (String, Vec<Vec<u8>>, ::redis::Value, ::redis::Value, ::redis::Value) =
        again.run(&lease).unwrap();
    assert_eq!(tasks.len(), 3);
    commit(&worker, batch(&[0], [worker.first_id]));
    again.run::<()>(again.script(&COMMIT).number(1).number(0)).unwrap();
    assert_eq!(lease_all(&worker).0, [worker.first_id]);
}

#[test]
#[ignore = "needs redis-server"]
fn a_worker_whose_leases_or_commits_redis_has_lost_is_fenced() {
    for (lost, commits_next) in [("commits", true), ("commits", false), ("leases", true), ("leases", false)] {
        let server = Server::start("");
        let worker = server.worker();
        lease_all(&worker);
        commit(&worker, batch(&[0], []));
        server.ask::<()>(&format!("HSET {} {lost} 0", server.worker_key()));
        let next = match commits_next {
            true => worker.frontier.commit(&mut |_| Ok(batch(&[1], []))),
            false => worker.frontier.lease(HUNGRY).map(drop),
        };
        assert!(next.is_err() && sharing(&worker).is_fenced() && sharing(&worker).first_visits(1, &[1]).is_err());
        assert!(worker.frontier.ledger().swap(Shelf::Name, b"a", None, b"late").is_err());
        assert_eq!(lease_all(&server.worker()).0, [1, 2]);
    }
}

#[test]
#[ignore = "needs redis-server"]
fn only_the_same_job_in_the_same_folder_joins_a_running_pass() {
    let (server, seeds, settings) = (Server::start(""), batch(&[], 0..1), Settings::default());
    let _running = server.worker();
    let refusal =
        |url: &str, folder, opening| open_at(url, &settings, folder, &opening).err().map(|error| error.to_string());
    let url = server.url();
    assert!(refusal(&url, 1, opening(7, 2, &seeds)).unwrap().contains("different"));
    assert!(refusal(&url, 2, opening(7, 1, &seeds)).unwrap().contains("another output folder"));
    assert!(refusal(&url, 1, Opening { again: Again::Fresh, ..opening(7, 1, &seeds) }).unwrap().contains("--fresh"));
    assert_eq!(refusal(&format!("{url}?name=other"), 1, opening(7, 2, &seeds)), None);
    let elsewhere = server.open(&opening(8, 1, &seeds)).unwrap();
    assert_eq!((elsewhere.start, elsewhere.identity), (Start::Resumed, 7));
    assert_eq!(Redis::glimpse(&url).unwrap().workers.len(), 2);
    server.ask::<()>("HSET dipnet:{default} format 99");
    assert!(refusal(&url, 1, opening(7, 1, &seeds)).unwrap().contains("format 99"));
}

#[test]
#[ignore = "needs redis-server"]
fn an_unfit_redis_is_named_without_its_password() {
    let cases = [
        ("--maxmemory-policy allkeys-lru --rename-command CONFIG HIDDEN", "redis://ADDRESS", "noeviction"),
        ("--appendonly no --requirepass s3cr/t", "redis://:s3cr%2Ft@ADDRESS/2", "appendonly yes"),
        ("--maxmemory 1", "redis://ADDRESS", "out of memory"),
        ("--requirepass other", "redis://:s3cr@ADDRESS", "another password"),
        ("--requirepass other", "redis://ADDRESS", "another password"),
        ("", "redis://:s3cr/t@ADDRESS", "%2F"),
        ("", "ADDRESS", "no Redis URL"),
    ];
    for (options, url, expected) in cases {
        let server = Server::start(options);
        let url = url.replace("ADDRESS", &server.daemon.address().to_string());
        let opened = open_at(&url, &Settings::default(), 1, &opening(7, 1, &Batch::default()));
        let said = opened.map_or_else(|error| error.to_string(), |opened| opened.warning.unwrap_or_default());
        assert!(said.contains(expected) && !said.contains("s3cr"), "{options}: {said}");
    }
}

#[test]
#[ignore = "needs redis-server"]
fn tls_is_verified() {
    let (folder, certified) =
        (tempfile::tempdir().unwrap(), rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap());
    std::fs::write(folder.path().join("cert"), certified.cert.pem()).unwrap();
    std::fs::write(folder.path().join("key"), certified.signing_key.serialize_pem()).unwrap();
    let options = "--port 0 --tls-port {port} --tls-cert-file cert --tls-key-file key --tls-auth-clients no";
    let daemon = Daemon::redis(folder.path(), options);
    let (url, seeds) = (format!("rediss://{}", daemon.address()), batch(&[], 0..1));
    let trusting = Settings { cacert: Some(folder.path().join("cert")), ..Settings::default() };
    assert_eq!(lease_all(&open_at(&url, &trusting, 1, &opening(7, 1, &seeds)).unwrap()).0, [0]);
    let refusal = open_at(&url, &Settings::default(), 1, &opening(7, 1, &seeds)).err().unwrap().to_string();
    assert!(refusal.contains("certificate"), "{refusal}");
}
