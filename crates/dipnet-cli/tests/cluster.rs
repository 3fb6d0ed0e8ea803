//! Several processes on one Redis queue, and output to S3, against real servers.
#![cfg(unix)]

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, RwLock};
use std::time::{Duration, Instant};

use dipnet_practice_site::daemon::Daemon;
use dipnet_practice_site::scripted::{Answer, Scripted, Seen};
use serde_json::Value;

/// Logs in, lists 20 items on each of 10 pages, and saves, records and joins them.
const ITEMS: &str = r#"
[step.login]
url = "SITE/login"
[step.list]
from = "login"
for.page = { from = 0, to = 9 }
url = "/list/{{ page }}"
each = "json"
fields.id = "it"
[step.item]
from = "list"
url = "/item/{{ id }}"
save = "items/{{ id }}.txt"
records = "items.jsonl"
join = { path = "all.txt", text = "{{ reply.text }}" }
"#;

const LARGE: usize = 9 << 20;

fn large() -> Vec<u8> {
    (0..LARGE).map(|n| (n % 251) as u8).collect()
}

fn answer(request: &Seen) -> Answer {
    let (route, rest) = request.path[1..].split_once('/').unwrap_or((&request.path[1..], ""));
    let n: usize = rest.parse().unwrap_or(0);
    match route {
        "login" => Answer::json("{}").header("Set-Cookie", "session=1"),
        "list" | "item" if request.header("cookie") != Some("session=1") => Answer::status(401),
        "list" => Answer::json(format!("{:?}", (n * 20..n * 20 + 20).collect::<Vec<_>>())),
        "item" => Answer::ok(format!("item {n}")).delay(Duration::from_millis(40)),
        "twin" => Answer::ok(format!("twin {n}")).delay(Duration::from_millis(20)),
        "flaky" if n.is_multiple_of(10) && request.attempt == 1 => Answer::status(404),
        "flaky" | "pay" => Answer::ok("done"),
        "large" if rest == "stalling" && request.attempt == 1 => {
            Answer::ranged(request, &large(), "v1").stall(LARGE / 2)
        }
        "large" => Answer::ranged(request, &large(), "v1"),
        // Page n is also reached the long way round, through n - 1, while its parent is slow.
        "tree" => {
            let links = [2 * n, 2 * n + 1, n + 1].into_iter().filter(|&to| to < 128);
            let page: String = links.map(|to| format!("<a href=/tree/{to}>on</a>")).collect();
            Answer::html(page).delay(Duration::from_millis(if n % 8 == 3 { 150 } else { 5 }))
        }
        _ => Answer::status(404),
    }
}

struct Cluster {
    site: Scripted,
    /// While a test holds this, the site answers no item past the first hundred, no payment and no first page.
    gate: Arc<RwLock<()>>,
    redis: Daemon,
    s3: Option<Daemon>,
    folder: tempfile::TempDir,
}

struct Worker(Child, tempfile::NamedTempFile);

impl Cluster {
    fn new(job: &str) -> Self {
        let (folder, gate) = (tempfile::tempdir().unwrap(), Arc::new(RwLock::new(())));
        let (held, items) = (gate.clone(), AtomicUsize::new(0));
        let site = Scripted::start(move |request| {
            let is_late = request.path.starts_with("/item/") && items.fetch_add(1, SeqCst) >= 100;
            let is_first = ["/tree/1", "/twin/1"].contains(&request.path.as_str());
            let _open = (is_late || is_first || request.method == "POST").then(|| held.read());
            answer(request)
        });
        fs::write(folder.path().join("job.toml"), job.replace("SITE", site.url())).unwrap();
        Self { site, gate, redis: Daemon::redis(folder.path(), "--appendfsync always"), s3: None, folder }
    }

    fn with_s3(job: &str) -> Self {
        let mut cluster = Self::new(job);
        cluster.s3 = Some(Daemon::s3(cluster.folder.path(), "bucket"));
        cluster
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn command(&self, words: &str) -> Command {
        let words = words
            .replace("SITE", self.site.url())
            .replace("QUEUE", &format!("--queue redis://{}", self.redis.address()));
        let mut command = Command::new(env!("CARGO_BIN_EXE_dipnet"));
        command.args(words.split(' ')).current_dir(self.folder.path()).env_clear().stdin(Stdio::null());
        if let Some(s3) = &self.s3 {
            command.env("AWS_ENDPOINT_URL", format!("http://{}", s3.address()));
            command.env("AWS_ACCESS_KEY_ID", "test").env("AWS_SECRET_ACCESS_KEY", "test");
        }
        command
    }

    fn start(&self, words: &str) -> Worker {
        Worker::start(self.command(words))
    }

    /// Starts workers, and has them all on the queue before any can finish the pass.
    fn workers<const N: usize>(&self, words: &str) -> [Worker; N] {
        let _closed = self.gate.write().unwrap();
        let workers = [(); N].map(|()| self.start(words));
        until(|| self.status()["workers"].as_array().is_some_and(|workers| workers.len() >= N));
        workers
    }

    fn status(&self) -> Value {
        serde_json::from_slice(&self.command("status --json QUEUE").output().unwrap().stdout).unwrap_or_default()
    }

    fn read(&self, name: &str) -> Vec<u8> {
        match &self.s3 {
            Some(s3) => s3.http("GET", &format!("/bucket/out/{name}"), ""),
            None => fs::read(self.path("out").join(name)).unwrap(),
        }
    }

    fn lines(&self, name: &str) -> Vec<Value> {
        serde_json::Deserializer::from_slice(&self.read(name)).into_iter().map(Result::unwrap).collect()
    }

    fn count(&self, route: &str) -> usize {
        self.site.targets().iter().filter(|target| target.starts_with(route)).count()
    }

    fn expect_all_items(&self) {
        let saved: Vec<Value> = self.lines("items.jsonl").iter().map(|row| row["saved"].clone()).collect();
        assert_eq!(saved, (0..200).map(|id| format!("items/{id}.txt")).collect::<Vec<_>>());
        (0..200).for_each(|id| assert_eq!(self.read(&format!("items/{id}.txt")), format!("item {id}").as_bytes()));
        assert_eq!(self.read("all.txt"), (0..200).map(|id| format!("item {id}\n")).collect::<String>().as_bytes());
        assert!(self.s3.is_some() || fs::read_dir(self.path("out/items")).unwrap().count() == 200);
        let status = self.status();
        assert_eq!(
            (status["ok"].as_u64().unwrap() + status["skipped"].as_u64().unwrap(), &status["state"]),
            (211, &"finished".into())
        );
    }
}

impl Worker {
    fn start(mut command: Command) -> Self {
        let log = tempfile::NamedTempFile::new().unwrap();
        Self(command.stdout(Stdio::null()).stderr(log.reopen().unwrap()).spawn().unwrap(), log)
    }

    fn signal(&self, name: &str) {
        let sent = Command::new("sh").arg("-c").arg(format!("kill -{name} {}", self.0.id())).status();
        assert!(sent.unwrap().success());
    }

    /// Waits for this exit status, and gives what the worker said.
    fn ends_with(mut self, code: i32) -> String {
        until(|| self.0.try_wait().unwrap().is_some());
        let said = fs::read_to_string(self.1.path()).unwrap();
        assert_eq!(self.0.wait().unwrap().code(), Some(code), "{said}");
        said
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        let _already_gone = self.0.kill().and_then(|()| self.0.wait());
    }
}

#[track_caller]
fn until(mut condition: impl FnMut() -> bool) {
    let began = Instant::now();
    while !condition() {
        assert!(began.elapsed() < Duration::from_secs(90), "waited in vain");
        std::thread::sleep(Duration::from_millis(5));
    }
}

fn succeed(workers: impl IntoIterator<Item = Worker>) -> String {
    workers.into_iter().map(|worker| worker.ends_with(0)).collect()
}

const RUN: &str = "run job.toml -o out --per-host 4 QUEUE";

#[test]
#[ignore = "needs redis-server"]
fn workers_share_one_pass_and_a_later_one_updates_it() {
    let cluster = Cluster::new(ITEMS);
    fs::create_dir(cluster.path("elsewhere")).unwrap();
    fs::copy(cluster.path("job.toml"), cluster.path("elsewhere/copy.toml")).unwrap();
    fs::write(cluster.path("other.toml"), ITEMS.replace("SITE", cluster.site.url()).replace("to = 9", "to = 8"))
        .unwrap();
    let closed = cluster.gate.write().unwrap();
    let workers = [RUN, &RUN.replace("job.toml", "elsewhere/copy.toml")].map(|words| cluster.start(words));
    until(|| cluster.status()["workers"][1].is_string());
    assert!(cluster.start(&RUN.replace("job.toml", "other.toml")).ends_with(2).contains("different"));
    assert!(cluster.start(&RUN.replace("out", "own")).ends_with(2).contains("another output folder"));
    drop(closed);
    succeed(workers);
    cluster.expect_all_items();
    assert_eq!(cluster.site.targets().len(), 211);
    cluster.start(RUN).ends_with(0);
    cluster.expect_all_items();
    assert_eq!(cluster.count("/item"), 200);
}

#[test]
#[ignore = "needs redis-server"]
fn workers_may_leave_die_and_freeze() {
    let cluster = Cluster::new(ITEMS);
    let closed = cluster.gate.write().unwrap();
    let [leaving, dying, freezing, steady] = [(); 4].map(|()| cluster.start(RUN));
    until(|| cluster.status()["workers"][3].is_string() && cluster.count("/item") >= 60);
    leaving.signal("INT");
    leaving.ends_with(130);
    drop(dying);
    freezing.signal("STOP");
    // `status` leaves out a silent worker before anyone has dismissed it.
    until(|| cluster.redis.ask("HLEN dipnet:{default}:workers") == ":1");
    freezing.signal("CONT");
    until(|| cluster.status()["workers"][1].is_string());
    drop(closed);
    assert!(succeed([freezing, steady]).contains("joins again"));
    cluster.expect_all_items();
}

#[test]
#[ignore = "needs redis-server"]
fn a_long_outage_of_redis_costs_no_request() {
    let mut cluster = Cluster::new(ITEMS);
    let gate = cluster.gate.clone();
    let closed = gate.write().unwrap();
    let workers = [(); 3].map(|()| cluster.start(RUN));
    until(|| cluster.status()["workers"][2].is_string() && cluster.count("/item") >= 60);
    cluster.redis.restart(|| {
        drop(closed);
        std::thread::sleep(Duration::from_secs(11));
    });
    assert!(succeed(workers).contains("waiting for it"));
    cluster.expect_all_items();
    assert_eq!(cluster.site.targets().len(), 211);
}

#[test]
#[ignore = "needs redis-server"]
fn the_pass_goes_on_from_what_redis_kept() {
    let mut cluster = Cluster::new(ITEMS);
    let gate = cluster.gate.clone();
    // Redis 7 and 6.2 name their log differently.
    let logs = ["appendonlydir/appendonly.aof.1.incr.aof", "appendonly.aof"].map(|name| cluster.path(name));
    let closed = gate.write().unwrap();
    let workers = [(); 2].map(|()| cluster.start(RUN));
    until(|| cluster.status()["workers"][1].is_string() && cluster.status()["ok"].as_u64() > Some(90));
    cluster.redis.restart(|| {
        let log = logs.iter().find_map(|log| fs::File::options().write(true).open(log).ok()).expect("a log");
        log.set_len(log.metadata().unwrap().len() * 2 / 3).unwrap();
        drop(closed);
    });
    assert!(succeed(workers).contains("joins again"));
    cluster.expect_all_items();
}

#[test]
#[ignore = "needs redis-server"]
fn the_results_are_written_even_if_their_writer_dies_or_freezes() {
    let job = "[step.n]\nfor.n = { from = 1, to = 10000 }\nrecords = ['n.jsonl', 'n.csv', 'n.xlsx']";
    let interrupt = |signal: &str| {
        let cluster = Cluster::new(job);
        let writer = cluster.start(RUN);
        // Only the results of this job need parts.
        until(|| ["out/.dipnet/parts", "out/n.xlsx"].iter().any(|name| cluster.path(name).exists()));
        writer.signal(signal);
        if cluster.status()["state"] == "finished" {
            return false;
        }
        cluster.start(RUN).ends_with(0);
        if signal == "STOP" {
            writer.signal("CONT");
            writer.ends_with(0);
        }
        assert!(cluster.lines("n.jsonl").iter().map(|row| row["n"].as_u64().unwrap()).eq(1..=10_000));
        assert_eq!(fs::read_dir(cluster.path("out")).unwrap().count(), 4);
        true
    };
    std::thread::scope(|threads| {
        for signal in ["KILL", "STOP"] {
            threads.spawn(move || assert!((0..10).any(|_| interrupt(signal)), "the writer always beat the signal"));
        }
    });
}

#[test]
#[ignore = "needs redis-server"]
fn a_dead_workers_file_goes_on_and_its_post_is_not_sent_again() {
    let cluster = Cluster::new(
        "[step.file]\nurl = 'SITE/large/stalling'\nsave = 'large.bin'\n[step.pay]\nurl = 'SITE/pay'\nmethod = 'POST'",
    );
    let closed = cluster.gate.write().unwrap();
    let dying = cluster.start(RUN);
    let has_half = || fs::metadata(cluster.path("out/large.bin.part")).is_ok_and(|part| part.len() == LARGE as u64 / 2);
    until(|| cluster.count("/pay") == 1 && has_half());
    let heir = cluster.start(RUN);
    drop((dying, closed));
    assert!(heir.ends_with(1).contains("not sent again"));
    assert!(cluster.read("large.bin") == large() && cluster.count("/pay") == 1);
    assert!(cluster.site.log().last().unwrap().header("range").is_some_and(|range| !range.starts_with("bytes=0-")));
}

#[test]
#[ignore = "needs redis-server"]
fn a_crawl_finds_each_page_once_at_its_true_depth() {
    let cluster = Cluster::new("");
    succeed(cluster.workers::<3>("crawl SITE/tree/1 -o out QUEUE"));
    let page = |row: &Value| {
        (row["url"].as_str().unwrap().rsplit('/').next().unwrap().parse().unwrap(), row["depth"].as_u64().unwrap())
    };
    let mut pages: Vec<(u64, u64)> = cluster.lines("pages.jsonl").iter().map(page).collect();
    pages.sort_unstable();
    assert_eq!(pages, (1..128u64).map(|n| (n, n.ilog2().into())).collect::<Vec<_>>());
    assert_eq!(cluster.count("/tree"), 127);
    cluster.site.clear_log();
    succeed(cluster.workers::<3>("crawl SITE/tree/1 -o out --max-pages 50 QUEUE"));
    assert_eq!((cluster.lines("pages.jsonl").len(), cluster.count("/tree")), (50, 50));
}

#[test]
#[ignore = "needs redis-server"]
fn rates_and_names_are_shared() {
    for (step_rate, flag) in [("rate = '20/s'", ""), ("", " --rate 20/s")] {
        let cluster = Cluster::new(&format!(
            "[step.n]\nfor.n = {{ from = 1, to = 40 }}\nurl = 'SITE/twin/{{{{ n }}}}'\nsave = 'same.txt'\n{step_rate}"
        ));
        let began = Instant::now();
        succeed(cluster.workers::<3>(&format!("{RUN}{flag}")));
        let log = cluster.site.log();
        assert!(log.len() == 40 && log[39].at - began > Duration::from_millis(1900));
        let names = (2..=40).map(|n| format!("same ({n}).txt")).chain(["same.txt".into()]);
        assert_eq!(names.map(|name| cluster.read(&name)).collect::<BTreeSet<_>>().len(), 40);
    }
}

#[test]
#[ignore = "needs redis-server"]
fn failures_are_shown_and_retried() {
    let cluster =
        Cluster::new("[step.n]\nfor.n = { from = 1, to = 1500 }\nurl = 'SITE/flaky/{{ n }}'\nrecords = 'n.jsonl'");
    assert!(cluster.start(RUN).ends_with(1).contains("`dipnet status --queue URL --json`"));
    assert_eq!(cluster.status()["failures"].as_array().unwrap().len(), 150);
    succeed([(); 2].map(|()| cluster.start(&format!("{RUN} --retry-failed"))));
    assert!(cluster.lines("n.jsonl").iter().map(|row| row["n"].as_u64().unwrap()).eq(1..=1500));
    assert_eq!(cluster.count("/flaky"), 1650);
}

#[test]
#[ignore = "needs redis-server and moto_server"]
fn workers_that_share_only_a_bucket_outlive_one_of_them() {
    let cluster = Cluster::with_s3(ITEMS);
    let closed = cluster.gate.write().unwrap();
    let [dying, steady] = ["one", "two"].map(|machine| {
        fs::create_dir(cluster.path(machine)).unwrap();
        let mut command = cluster.command("run ../job.toml -o s3://bucket/out --per-host 4 QUEUE");
        command.current_dir(cluster.path(machine));
        Worker::start(command)
    });
    until(|| cluster.status()["workers"][1].is_string() && cluster.count("/item") >= 60);
    drop((dying, closed));
    steady.ends_with(0);
    cluster.expect_all_items();
}

#[test]
#[ignore = "needs redis-server and moto_server"]
fn a_bucket_works_without_a_queue_and_keeps_strangers_objects() {
    let job = "[step.n]\nfor.n = ['twin/1', 'twin/2', 'large/1']\nurl = 'SITE/{{ n }}'\nsave = '图 {{ index }}%.bin'\n\
               records = 'n.jsonl'\njoin = { path = 'all.bin' }";
    let (cluster, run) = (Cluster::with_s3(job), "run job.toml -o s3://bucket/out/");
    let (s3, name) = (cluster.s3.as_ref().unwrap(), |n: &str| format!("%E5%9B%BE%20{n}.bin"));
    s3.http("PUT", "/bucket/out/n.jsonl", "a stranger's");
    assert!(cluster.start(run).ends_with(2).contains("s3://bucket/out/n.jsonl exists"));
    s3.http("DELETE", "/bucket/out/n.jsonl", "");
    s3.http("PUT", &format!("/bucket/out/{}", name("1%25")), "a stranger's");
    for _ in ["first pass", "update"] {
        cluster.start(run).ends_with(0);
        assert_eq!(
            ["1%25", "1%25%20(2)", "2%25"].map(|n| cluster.read(&name(n))),
            ["a stranger's", "twin 1", "twin 2"].map(str::as_bytes)
        );
        assert!(
            cluster.read(&name("3%25")) == large()
                && cluster.read("all.bin") == [b"twin 1twin 2", &large()[..]].concat()
        );
        assert_eq!((cluster.lines("n.jsonl").len(), cluster.site.targets().len()), (3, 3));
        assert!(!String::from_utf8_lossy(&s3.http("GET", "/bucket", "")).contains(".dipnet"));
    }
    cluster.start("status -o s3://bucket/out").ends_with(0);
    assert!(cluster.start("run job.toml -o s3://missing").ends_with(3).contains("must exist"));
    let mut keyless = cluster.command(run);
    keyless.env_remove("AWS_ACCESS_KEY_ID").env_remove("AWS_SECRET_ACCESS_KEY");
    assert!(Worker::start(keyless).ends_with(2).contains("AWS_ACCESS_KEY_ID"));
}
