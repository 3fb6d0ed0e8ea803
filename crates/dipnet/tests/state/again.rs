use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use dipnet::{Again, Error, FaultKind};
use dipnet_practice_site::scripted::{Answer, Scripted};
use serde_json::json;

use crate::desk::{Desk, until};

const BOOK: &str = r#"
[step.contents]
url = "SITE/contents"
each = "json"
fields.name = "it"
records = "contents.jsonl"
[step.chapter]
from = "contents"
url = "/chapter/{{ name }}"
save = { path = "{{ name }}.txt", text = "{{ json.text }}" }
join = { path = "book.txt", text = "{{ json.text }}" }
"#;

/// A site whose contents, and whose one missing path, can be changed between passes.
struct Library {
    server: Scripted,
    state: Arc<Mutex<(Vec<String>, String)>>,
}

impl Library {
    fn new() -> (Self, Desk) {
        let state = Arc::new(Mutex::new((Vec::<String>::new(), String::new())));
        let shared = state.clone();
        let server = Scripted::start(move |request| {
            let (names, missing) = shared.lock().unwrap().clone();
            match request.path.strip_prefix("/chapter/") {
                _ if request.path == missing => Answer::status(404),
                Some(name) => Answer::json(json!({"text": name.to_uppercase(), "other": "other"})),
                None => Answer::json(json!(names)),
            }
        });
        let desk = Desk::new(server.url());
        (Self { server, state }, desk)
    }

    fn offer(&self, names: &str, missing: &str) {
        *self.state.lock().unwrap() = (names.split(' ').map(Into::into).collect(), missing.into());
        self.server.clear_log();
    }

    fn asked(&self) -> Vec<String> {
        let mut targets = self.server.targets();
        targets.sort();
        targets
    }
}

#[tokio::test]
async fn an_update_asks_only_for_what_is_missing() {
    let (site, mut desk) = Library::new();
    let job = desk.job(BOOK);
    site.offer("a b c d", "");
    desk.run(&job).await;
    std::fs::remove_file(desk.path("b.txt")).unwrap();
    desk.write("c.txt", "");
    desk.write("d.txt", "with my notes");
    site.offer("a new b c d", "");
    let summary = desk.run(&job).await;
    assert_eq!(site.asked(), ["/chapter/b", "/chapter/c", "/chapter/new", "/contents"]);
    assert_eq!((summary.reused, desk.read("book.txt")), (2, "A\nNEW\nB\nC\nD\n".into()));

    desk.again = Again::Fresh;
    assert_eq!(desk.run(&job).await.ok, 6);
    assert_eq!([desk.read("c.txt"), desk.read("d.txt"), desk.read("d (2).txt")], ["C", "with my notes", "D"]);
    desk.run(&job).await;
    assert_eq!(desk.names().len(), 8);
}

#[tokio::test]
async fn a_gap_is_named_and_then_mended() {
    let (site, mut desk) = Library::new();
    let job = desk.job(BOOK);
    site.offer("a b c", "/chapter/b");
    let summary = desk.run(&job).await;
    let book = summary.written.iter().find(|file| file.path == "book.txt.part").unwrap();
    assert_eq!(book.gaps, [format!("{}/chapter/b", site.server.url())]);
    let status = dipnet::status(&desk.path(""), None).unwrap();
    assert_eq!(
        (status.counts.ok, status.state, status.failures[0].row.to_json()),
        (3, "finished", r#"{"name":"b"}"#.into())
    );

    site.offer("a b c", "");
    desk.again = Again::RetryFailed;
    for _ in 0..2 {
        let summary = desk.run(&job).await;
        assert_eq!((summary.ok, summary.failed, site.asked()), (4, 0, vec!["/chapter/b".into()]));
        assert_eq!(desk.names(), ["a.txt", "b.txt", "book.txt", "c.txt", "contents.jsonl"]);
        assert_eq!(desk.read("book.txt"), "A\nB\nC\n");
    }
}

#[tokio::test]
async fn a_gap_spoils_only_its_own_file() {
    let (site, desk) = Library::new();
    site.offer("a1 a2 b1 b2", "/chapter/b2");
    desk.run(&desk.job(&BOOK.replace("book.txt", "volume-{{ name[0] }}.txt"))).await;
    assert_eq!([desk.read("volume-a.txt"), desk.read("volume-b.txt.part")], ["A1\nA2\n", "B1\n"]);
}

#[tokio::test]
async fn the_last_complete_records_outlive_bad_passes() {
    let (site, desk) = Library::new();
    let job = desk.job(BOOK);
    for (names, missing, previous) in
        [("a b", "", 0), ("a b c", "", 0), ("a", "", 3), ("a b", "", 3), ("a", "/contents", 2), ("a", "/contents", 2)]
    {
        site.offer(names, missing);
        desk.run(&job).await;
        let kept = std::fs::read_to_string(desk.path("contents.previous.jsonl")).unwrap_or_default();
        assert_eq!(kept.lines().count(), previous, "{names} {missing}");
    }
    assert_eq!(desk.read("book.txt"), "A\nB\n");
}

#[tokio::test]
async fn an_edited_step_replaces_its_own_files() {
    let (site, desk) = Library::new();
    site.offer("a", "");
    desk.run(&desk.job(BOOK)).await;
    desk.run(
        &desk.job(&BOOK.replace("json.text", "json.other").replace("/chapter/{{ name }}", "/chapter/{{ name }}?v=2")),
    )
    .await;
    assert_eq!(desk.names(), ["a.txt", "book.txt", "contents.jsonl"]);
    assert_eq!([desk.read("a.txt"), desk.read("book.txt")], ["other", "other\n"]);
}

#[tokio::test]
async fn a_key_outlives_a_changing_signature() {
    let (site, desk) = Library::new();
    site.offer("a", "");
    let job = desk.job(&BOOK.replace(
        r#"{{ name }}"
save"#,
        r#"{{ name }}?signed={{ now() }}"
key = "name"
save"#,
    ));
    desk.run(&job).await;
    assert_eq!((desk.run(&job).await.reused, desk.names().len()), (1, 3));
}

#[tokio::test]
async fn results_never_replace_a_strangers_file() {
    let (site, mut desk) = Library::new();
    let job = desk.job(BOOK);
    site.offer("a", "");
    desk.write("book.txt", "mine");
    assert!(
        matches!(desk.start(&job), Err(Error::Usage(text)) if text.contains("book.txt") && text.contains("--overwrite"))
    );
    assert_eq!((site.asked().len(), desk.read("book.txt")), (0, "mine".into()));
    desk.settings.overwrite = Some(true);
    desk.run(&job).await;
    desk.settings.overwrite = None;
    desk.write("contents.jsonl", "edited");
    assert!(matches!(desk.start(&job), Err(Error::Usage(text)) if text.contains("has been changed")));
}

#[tokio::test]
async fn a_stopped_pass_resumes_with_its_login() {
    let stopped = Arc::new(AtomicBool::new(false));
    let was_stopped = stopped.clone();
    let server = Scripted::start(move |request| match request.path[1..].parse::<u32>() {
        Err(_) => Answer::json("{}").header("Set-Cookie", "sid=7"),
        // However late the stop comes, the pass has not ended.
        Ok(1400..) if !was_stopped.load(SeqCst) => Answer::silence(),
        Ok(_) => Answer::json(json!({"who": request.header("cookie")})),
    });
    let desk = Desk::new(server.url());
    let job = desk.job(
        "[step.login]\nurl = 'SITE/login'\nmethod = 'POST'\n\
         [step.page]\nfrom = 'login'\nfor.n = { from = 1, to = 1500 }\nurl = '/{{ n }}'\nfields.who = 'json.who'\nrecords = 'r.jsonl'",
    );
    let run = desk.start(&job).unwrap();
    until(|| server.log().len() > 100).await;
    run.monitor().stop();
    let summary = run.finish().await.unwrap();
    stopped.store(true, SeqCst);
    let status = dipnet::status(&desk.path(""), None).unwrap();
    assert!(summary.interrupted && summary.pending > 0 && desk.names().is_empty());
    assert_eq!((status.counts.ok, status.counts.pending, status.state), (summary.ok, 1501 - summary.ok, "stopped"));

    assert!(desk.run(&job).await.resumed);
    let expected: String = (1..=1500).map(|n| format!("{{\"n\":{n},\"who\":\"sid=7\"}}\n")).collect();
    assert!(desk.read("r.jsonl") == expected);
    assert_eq!(server.targets().iter().filter(|target| *target == "/login").count(), 1);
    assert!(server.log().len() < 1501 + 100);
}

#[tokio::test]
async fn a_post_in_flight_is_not_sent_again_and_a_second_process_is_refused() {
    let server = Scripted::start(|request| if request.attempt == 1 { Answer::silence() } else { Answer::json("{}") });
    let mut desk = Desk::new(server.url());
    let job = desk.job("[step.order]\nurl = 'SITE/'\nmethod = 'POST'");
    let refused = || {
        server.log().len() == 1
            && matches!(desk.start(&job), Err(Error::Halted(text)) if text.contains("already running"))
    };
    desk.stop_when(&job, refused).await;
    let summary = desk.run(&job).await;
    assert_eq!((summary.failures[0].error, server.log().len()), (Some(FaultKind::Connect), 1));
    desk.again = Again::RetryFailed;
    let edited = desk.start(&desk.job("[step.order]\nurl = 'SITE/'\nmethod = 'POST'\nfields.n = '1'"));
    assert!(matches!(edited, Err(Error::Usage(text)) if text.contains("idempotent")));
    assert_eq!((desk.run(&job).await.ok, server.log().len()), (1, 2));
}

#[tokio::test]
async fn a_byte_join_is_not_stored_twice_and_still_updates() {
    let (site, desk) = Library::new();
    let job = desk.job("[step.list]\nurl = 'SITE/'\neach = 'json'\nfields.name = 'it'\n[step.part]\nfrom = 'list'\nurl = '/chapter/{{ name }}'\njoin.path = 'all.bin'");
    site.offer("a c", "");
    desk.run(&job).await;
    assert_eq!(std::fs::read_dir(desk.path(".dipnet/pieces")).unwrap().count(), 0);
    site.offer("a b c", "");
    desk.run(&job).await;
    assert_eq!(site.asked(), ["/", "/chapter/b"]);
    assert_eq!(desk.read("all.bin").replace(|c: char| !c.is_uppercase(), ""), "ABC");
}

#[tokio::test]
async fn state_does_not_grow_over_passes() {
    let (site, desk) = Library::new();
    let job = desk.job(&BOOK.replace("save =", "# save ="));
    let mut sizes = Vec::new();
    for pass in 0..12 {
        site.offer(&(0..60).map(|n| format!("{pass}-{n}-{}", "x".repeat(200))).collect::<Vec<_>>().join(" "), "");
        desk.run(&job).await;
        until(|| !desk.path(".dipnet/state.db-wal").exists()).await;
        sizes.push(desk.state_size());
    }
    assert!(sizes[11] <= sizes[2] * 3 / 2, "{sizes:?}");
}

#[tokio::test]
async fn another_jobs_results_and_a_users_edits_are_never_lost() {
    let (site, mut desk) = Library::new();
    let job = desk.job(&format!("[vars]\nbook = 1\n{BOOK}"));
    site.offer("a", "");
    desk.run(&job).await;
    site.offer("b c", "");
    desk.run(&job.clone().var("book", "2").unwrap()).await;
    assert_eq!([desk.read("book.previous.txt"), desk.read("book.txt")], ["A\n", "B\nC\n"]);

    site.offer("d e", "/chapter/e");
    desk.run(&job).await;
    desk.write("contents.jsonl", "{\"name\":\"d\"}\n");
    desk.again = Again::RetryFailed;
    assert!(matches!(desk.start(&job), Err(Error::Usage(text)) if text.contains("has been changed")));
}

#[tokio::test]
async fn a_renewed_cookie_file_beats_the_stored_session() {
    let server = Scripted::start(|request| match request.header("cookie") {
        Some("sid=new") => Answer::json("{}"),
        _ => Answer::status(401).header("Set-Cookie", "sid=dead"),
    });
    let mut desk = Desk::new(server.url());
    let job = desk.job("[step.a]\nurl = 'SITE/'");
    (desk.settings.cookies, desk.again) = (Some(desk.path("cookies.txt")), Again::RetryFailed);
    for (session, failed) in [("old", 1), ("new", 0)] {
        desk.write("cookies.txt", &format!("127.0.0.1\tFALSE\t/\tFALSE\t0\tsid\t{session}\n"));
        assert_eq!(desk.run(&job).await.failed, failed);
    }
}

#[tokio::test]
async fn the_cache_does_not_make_an_error_page_permanent() {
    let server = Scripted::start(|request| Answer::json(json!({"good": request.attempt > 1})));
    let mut desk = Desk::new(server.url());
    desk.settings.cache = Some(true);
    for check in ["", "ok = 'json.good'", "ok = 'json.good'"] {
        assert_eq!(desk.run(&desk.job(&format!("[step.a]\nurl = 'SITE/'\n{check}"))).await.ok, 1);
    }
    assert_eq!(server.log().len(), 2);
}

#[tokio::test]
async fn a_failure_whose_file_is_unknown_spoils_its_neighbours() {
    let (site, desk) = Library::new();
    site.offer("a b c d e", "/chapter/c");
    desk.run(&desk.job(&BOOK.replace("book.txt", "v-{{ json.text }}.txt"))).await;
    let joins: Vec<_> = desk.names().into_iter().filter(|name| name.starts_with("v-")).collect();
    assert_eq!(joins, ["v-A.txt", "v-B.txt.part", "v-D.txt.part", "v-E.txt"]);
}

#[tokio::test]
async fn twin_requests_each_reuse_their_own_rows() {
    let server = Scripted::start(|request| Answer::ok(request.attempt.to_string()));
    let desk = Desk::new(server.url());
    let job = desk.job("[step.a]\nfor.n = [1, 2, 3]\nurl = 'SITE/'\nsave = 'roll.bin'\nrecords = 'r.csv'");
    desk.run(&job).await;
    let first = desk.files();
    assert_eq!((desk.run(&job).await.reused, desk.files()), (3, first));
}

#[tokio::test]
async fn an_edit_lets_no_other_request_take_a_files_name() {
    let (site, desk) = Library::new();
    for (name, field) in [("old", "1"), ("new", "2")] {
        site.offer(name, "");
        desk.run(&desk.job(&format!("{}fields.n = '{field}'", BOOK.replace("{{ name }}.txt", "same.txt")))).await;
    }
    assert_eq!([desk.read("same.txt"), desk.read("same (2).txt")], ["OLD", "NEW"]);
}
