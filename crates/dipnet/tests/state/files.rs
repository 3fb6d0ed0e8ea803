use dipnet::{Again, FaultKind, Job, Urls};
use dipnet_practice_site::scripted::{Answer, Scripted, Seen};

use crate::desk::Desk;

fn content(seed: u64, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

fn download(server: &Scripted, paths: &[&str]) -> Job {
    Job::download(
        Urls { plain: paths.iter().map(|path| format!("{}{path}", server.url())).collect(), ..Urls::default() },
        None,
    )
}

fn partial_reply(first: usize, bytes: &[u8], total: usize, tag: &str) -> Answer {
    let range = format!("bytes {first}-{}/{total}", first + bytes.len() - 1);
    Answer::status(206).header("Content-Range", range).header("ETag", format!("\"{tag}\"")).body(bytes)
}

#[tokio::test]
async fn a_cut_file_is_completed_from_one_version_only() {
    type Later = fn(&Seen, &[u8], &[u8]) -> Answer;
    // What the server does after the first reply was cut, and whether the old content or the new must result.
    let servers: [(&str, Later, bool); 9] = [
        ("resumes", |request, old, _| Answer::ranged(request, old, "v1"), true),
        ("keeps dropping", |request, old, _| Answer::ranged(request, old, "v1").cut(old.len() / 9), true),
        ("ignores ranges", |_, old, _| Answer::ok(old).header("ETag", "\"v1\""), true),
        ("has a new version", |request, _, new| Answer::ranged(request, new, "v2"), false),
        (
            "ignores If-Range",
            |request, _, new| match request.header("range") {
                Some(_) => partial_reply(new.len() / 3, &new[new.len() / 3..], new.len(), "v2"),
                None => Answer::ok(new),
            },
            false,
        ),
        (
            "ignores If-Range, and names no version",
            |request, _, new| match request.header("range") {
                Some(_) => Answer::status(206)
                    .header("Content-Range", format!("bytes {}-{}/{}", new.len() / 3, new.len() - 1, new.len()))
                    .body(&new[new.len() / 3..]),
                None => Answer::ok(new),
            },
            false,
        ),
        (
            "forbids ranges",
            |request, old, _| if request.header("range").is_some() { Answer::status(403) } else { Answer::ok(old) },
            true,
        ),
        (
            "starts elsewhere",
            |request, old, _| match request.header("range") {
                Some(_) => partial_reply(10, &old[10..], old.len(), "v1"),
                None => Answer::ok(old),
            },
            true,
        ),
        (
            "refuses ranges",
            |request, old, _| if request.header("range").is_some() { Answer::status(416) } else { Answer::ok(old) },
            true,
        ),
    ];
    let cases = servers.into_iter().flat_map(|server| [(server, 90_000), (server, 900_000)]);
    futures_util::future::join_all(cases.map(async |((name, later, keeps_old), len)| {
        let (old, new) = (content(1, len), content(2, len));
        let expected = if keeps_old { old.clone() } else { new.clone() };
        let server = Scripted::start(move |request| match request.attempt {
            1 => Answer::ranged(request, &old, "v1").cut(len / 3),
            _ => later(request, &old, &new),
        });
        let mut desk = Desk::new(server.url());
        desk.settings.retries = Some(0);
        let summary = desk.run(&download(&server, &["/a.bin"])).await;
        assert!(desk.files() == [("a.bin".to_owned(), expected)].into(), "{name}, {len} bytes: {:?}", summary.failures);
        assert!(name != "resumes" || server.sent() == len, "{} bytes were sent", server.sent());
    }))
    .await;
}

#[tokio::test]
async fn a_date_does_not_join_two_files_behind_one_redirect() {
    let server = Scripted::start(|request| {
        let dated = |answer: Answer| answer.header("Last-Modified", "Mon, 01 Jan 2024 00:00:00 GMT");
        match (&*request.path, request.header("range")) {
            ("/latest", _) => Answer::redirect(if request.attempt == 1 { "/old.bin" } else { "/new.bin" }),
            ("/old.bin", _) => dated(Answer::ok([1; 900])).cut(300),
            (_, Some(_)) => dated(Answer::status(206)).header("Content-Range", "bytes 300-899/900").body([2; 600]),
            (_, None) => dated(Answer::ok([2; 900])),
        }
    });
    let desk = Desk::new(server.url());
    desk.run(&download(&server, &["/latest"])).await;
    assert!(desk.files().into_values().eq([vec![2; 900]]));
}

#[tokio::test]
async fn half_a_file_outlasts_a_failing_server_until_a_fresh_pass() {
    let server = Scripted::start(|request| match (request.attempt, request.header("range")) {
        (1, _) => Answer::ranged(request, &content(1, 5_000_000), "v1").cut(600_000),
        (_, Some(_)) => Answer::status(500),
        (_, None) => Answer::ok(content(1, 5_000_000)),
    });
    let (mut desk, job) = (Desk::new(server.url()), download(&server, &["/a.bin"]));
    desk.settings.retries = Some(0);
    assert_eq!((desk.run(&job).await.failed, desk.names()), (1, vec!["a.bin.part".into()]));
    desk.again = Again::Fresh;
    assert_eq!((desk.run(&job).await.failed, desk.names()), (0, vec!["a.bin".into()]));
}

#[tokio::test]
async fn a_server_that_always_starts_over_ends_in_a_failure() {
    let server = Scripted::start(|_| Answer::ok(content(1, 5_000_000)).header("ETag", "\"v1\"").cut(600_000));
    let mut desk = Desk::new(server.url());
    desk.settings.retries = Some(1);
    let summary = desk.run(&download(&server, &["/a.bin"])).await;
    assert_eq!((summary.failures[0].error, desk.names()), (Some(FaultKind::Truncated), vec!["a.bin.part".into()]));
}

#[tokio::test]
async fn a_stopped_file_goes_on_and_damaged_bytes_are_fetched_again() {
    for damage in [false, true] {
        let server = Scripted::start(|request| {
            let answer = Answer::ranged(request, &content(1, 5_000_000), "v1");
            if request.attempt == 1 { answer.stall(1_500_000) } else { answer }
        });
        let desk = Desk::new(server.url());
        let job = download(&server, &["/a.bin"]);
        desk.stop_when(&job, || desk.path("a.bin.part").metadata().is_ok_and(|part| part.len() == 1_500_000)).await;
        if damage {
            std::fs::write(desk.path("a.bin.part"), vec![0; 1_500_000]).unwrap();
        }
        desk.run(&job).await;
        assert!(desk.files() == [("a.bin".to_owned(), content(1, 5_000_000))].into());
        assert_eq!(server.sent(), if damage { 6_500_000 } else { 5_000_000 });
    }
}

#[tokio::test]
async fn a_large_file_uses_the_connections_that_its_host_allows() {
    let whole = std::sync::Arc::new(content(1, 17 << 20));
    for (per_host, allows_ranges, requests) in [(None, true, 4), (Some(2), true, 2), (None, false, 4)] {
        let served = whole.clone();
        let server = Scripted::start(move |request| match request.header("range") {
            Some(_) if !allows_ranges => Answer::status(403),
            _ => Answer::ranged(request, &served, "v1"),
        });
        let mut desk = Desk::new(server.url());
        desk.settings.per_host = per_host;
        desk.run(&download(&server, &["/a.bin"])).await;
        assert!(desk.files() == [("a.bin".to_owned(), whole.to_vec())].into());
        assert_eq!(server.log().len(), requests);
    }
}

#[tokio::test]
async fn twins_and_strangers_keep_their_files_from_job_to_job() {
    let server = Scripted::start(|request| Answer::ok(&request.path));
    let mut desk = Desk::new(server.url());
    desk.write("a.bin", "mine");
    desk.write("a.bin.part", "mine too");
    desk.run(&download(&server, &["/1/a.bin", "/2/A.bin", "/1/a.bin"])).await;
    let first = desk.files();
    let mut contents: Vec<_> = first.values().map(|content| String::from_utf8_lossy(content)).collect();
    contents.sort();
    assert_eq!(contents, ["/1/a.bin", "/2/A.bin", "mine", "mine too"]);
    assert_eq!(desk.run(&download(&server, &["/2/A.bin", "/1/a.bin"])).await.reused, 2);
    desk.again = Again::Fresh;
    assert_eq!(desk.run(&download(&server, &["/2/A.bin", "/1/a.bin"])).await.ok, 2);
    assert_eq!((desk.files(), server.log().len()), (first, 4));
}

#[tokio::test]
async fn one_request_made_twice_keeps_both_contents() {
    let server = Scripted::start(|request| Answer::ok(request.attempt.to_string()));
    let mut desk = Desk::new(server.url());
    desk.again = Again::Fresh;
    for _ in 0..2 {
        desk.run(&desk.job("[step.a]\nfor.n = [1, 2]\nurl = 'SITE/'\nsave = 'roll.bin'")).await;
    }
    assert!(desk.files().values().filter(|content| **content > b"2".to_vec()).count() == 2 && desk.names().len() <= 3);
}

#[tokio::test]
async fn a_wrong_checksum_saves_nothing() {
    use sha2::Digest;
    let server = Scripted::start(|request| {
        Answer::ranged(request, &content(1, request.query("len").unwrap().parse().unwrap()), "v1")
    });
    let mut desk = Desk::new(server.url());
    desk.settings.retries = Some(0);
    let line = |name, len, seed| {
        let sum: String = sha2::Sha256::digest(content(seed, len)).iter().map(|byte| format!("{byte:02x}")).collect();
        format!("{}/{name}.bin?len={len},{sum}\n", server.url())
    };
    let lines = [line("a", 100, 1), line("b", 100, 2), line("c", 900_000, 1), line("d", 900_000, 2)];
    desk.write("list.csv", &format!("url,sha256\n{}", lines.concat()));
    let summary = desk.run(&Job::download(Urls { list: Some(desk.path("list.csv")), ..Urls::default() }, None)).await;
    assert_eq!((summary.causes[0].kind, summary.failed), (FaultKind::Content, 2));
    assert_eq!(desk.names(), ["a.bin", "c.bin", "list.csv"]);
}
