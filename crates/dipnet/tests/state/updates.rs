//! Updates and cached runs of jobs whose requests hang together.

use std::sync::{Arc, Mutex};

use dipnet::{Again, Client, Crawl, Job, RunOptions, Urls};
use dipnet_practice_site::scripted::{Answer, Scripted};
use serde_json::json;

use crate::desk::Desk;

#[tokio::test]
async fn a_chain_is_skipped_or_asked_for_as_a_whole() {
    for lost in ["3.txt", "1.txt"] {
        let items = Arc::new(Mutex::new(vec![4, 3, 2, 1]));
        let served = items.clone();
        let server = Scripted::start(move |request| {
            let (from, items) = (request.path[1..].parse::<usize>().unwrap(), served.lock().unwrap());
            Answer::json(json!({"ids": items[from..from + 2], "next": (from + 2 < items.len()).then_some(from + 2)}))
        });
        let desk = Desk::new(server.url());
        let job = desk.job(
            "[vars]\nat = 0\n[step.a]\nurl = 'SITE/{{ at }}'\neach = 'json.ids'\nnext.at = 'json.next'\n\
             save = { path = '{{ it }}.txt', text = 'x' }\njoin = { path = 'all', text = '{{ it }}' }",
        );
        desk.run(&job).await;
        assert_eq!(desk.run(&job).await.reused, 2);
        std::fs::remove_file(desk.path(lost)).unwrap();
        items.lock().unwrap().splice(..0, [6, 5]);
        assert_eq!(desk.run(&job).await.reused, 0);
        assert_eq!((desk.read("all"), desk.read(lost)), ("6\n5\n4\n3\n2\n1\n".into(), "x".into()));
    }
}

#[tokio::test]
async fn a_gap_is_found_when_a_step_above_replaces_the_files_name() {
    let server = Scripted::start(|request| match (&*request.path, request.attempt) {
        ("/more", 2) => Answer::status(404),
        ("/list", _) => Answer::json(json!({"book": "B", "next": "/more"})),
        _ => Answer::json(json!({"book": "B"})),
    });
    let desk = Desk::new(server.url());
    let job = desk.job(
        "[step.a]\nfor.book = ['id7']\nurl = 'SITE/list'\nfields.book = 'json.book'\nnext = 'json.next'\n\
         [step.b]\nfrom = 'a'\njoin = { path = '{{ book }}.txt', text = 'x' }",
    );
    desk.run(&job).await;
    desk.run(&job).await;
    assert_eq!([desk.read("B.txt"), desk.read("B.txt.part")], ["x\nx\n", "x\n"]);
}

#[tokio::test]
async fn the_cache_answers_only_for_the_same_request() {
    let server =
        Scripted::start(|request| Answer::ok(format!("{} {:?}", request.path, request.header("authorization"))));
    let mut desk = Desk::new(server.url());
    desk.settings.cache = Some(true);
    for (path, login) in [("/a", None), ("/b", None), ("/b", Some("me"))] {
        desk.settings.headers = login.iter().map(|&login| ("Authorization".into(), login.into())).collect();
        let step = format!("[step.a]\nurl = 'SITE{path}'\nkey = '1'\nfields.t = 'reply.text'\nrecords = 'r.jsonl'");
        desk.run(&desk.job(&step)).await;
        assert_eq!(desk.read("r.jsonl").trim(), json!({"t": format!("{path} {login:?}")}).to_string());
    }
}

#[tokio::test]
async fn a_cached_crawl_knows_where_its_redirects_led() {
    let server = Scripted::start(|request| match &*request.path {
        "/" => Answer::html("<a href=old></a>"),
        "/old" => Answer::redirect("/new"),
        _ => Answer::html("<a href=new></a>"),
    });
    let mut desk = Desk::new(server.url());
    desk.settings.cache = Some(true);
    let job = Job::crawl(Urls { plain: vec![server.url().into()], ..Urls::default() }, Crawl::default());
    for _ in 0..2 {
        desk.run(&job).await;
        assert_eq!(desk.read("pages.jsonl").lines().count(), 2);
    }
}

#[tokio::test]
async fn a_join_that_shrinks_beside_a_failure_has_a_gap() {
    let server = Scripted::start(|request| match (&*request.path, request.attempt) {
        ("/2", 2) => Answer::status(404),
        _ => Answer::ok("B"),
    });
    let desk = Desk::new(server.url());
    let job = desk.job(
        "[step.a]\nfor.n = [1, 2]\nurl = 'SITE/{{ n }}'\nfields.book = 'reply.text'\n\
         [step.b]\nfrom = 'a'\njoin = { path = '{{ book }}.txt', text = '{{ n }}' }",
    );
    desk.run(&job).await;
    desk.run(&job).await;
    assert_eq!([desk.read("B.txt"), desk.read("B.txt.part")], ["1\n2\n", "1\n"]);
}

#[tokio::test]
async fn a_clients_new_login_beats_the_stored_one() {
    let server = Scripted::start(|request| match (&*request.path, request.attempt) {
        ("/login", attempt) => Answer::ok("").header("Set-Cookie", format!("sid={attempt}")),
        (_, 1) => Answer::status(404),
        _ => Answer::ok(request.header("cookie").unwrap_or_default()),
    });
    let desk = Desk::new(server.url());
    let job = desk.job("[step.a]\nurl = 'SITE/a'\nsave = 'a.txt'");
    for again in [Again::Update, Again::RetryFailed] {
        let (client, mut options) = (Client::new(desk.settings.clone()).unwrap(), RunOptions::default());
        client.get(&format!("{}/login", server.url())).await.unwrap();
        (options.out, options.again) = (Some(desk.path("")), again);
        client.start(&job, options).unwrap().finish().await.unwrap();
    }
    assert_eq!(desk.read("a.txt"), "sid=2");
}

#[tokio::test]
async fn the_only_copy_of_a_join_outlives_a_shorter_one() {
    let server = Scripted::start(|request| Answer::json(if request.attempt == 1 { "[1, 2]" } else { "[1]" }));
    let desk = Desk::new(server.url());
    let job =
        desk.job("[step.a]\nurl = 'SITE/'\neach = 'json'\n[step.b]\nfrom = 'a'\njoin = { path = 'b.txt', text = 'x' }");
    desk.run(&job).await;
    desk.run(&job).await;
    assert_eq!([desk.read("b.txt"), desk.read("b.previous.txt")], ["x\n", "x\nx\n"]);
}
