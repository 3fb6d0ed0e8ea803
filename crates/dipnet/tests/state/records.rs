//! Records that passes and jobs share.

use dipnet::{Again, Error, Job};
use dipnet_practice_site::scripted::{Answer, Scripted};
use serde_json::json;

use crate::desk::Desk;

/// A job of its own, which keeps a row for each of the paths `/NAME1` to `/NAME<count>`.
fn keeper(server: &Scripted, name: &str, count: usize) -> Job {
    let step = format!("for.n = {{ from = 1, to = {count} }}\nurl = '{}/{name}{{{{ n }}}}'", server.url());
    let records = "fields.id = 'reply.text'\nrecords = { path = 'r.csv', columns = ['id'], keep = true }";
    Job::from_toml(&format!("[step.a]\n{step}\n{records}")).unwrap()
}

fn ids(desk: &Desk, file: &str) -> Vec<String> {
    desk.read(file).lines().skip(1).map(str::to_owned).collect()
}

#[tokio::test]
async fn kept_records_grow_and_the_newest_row_wins() {
    let server = Scripted::start(|request| {
        Answer::json(json!([{"id": 1, "pass": request.attempt}, {"id": request.attempt + 1, "pass": 0}, {"id": 1}]))
    });
    let desk = Desk::new(server.url());
    let job = desk.job("[step.a]\nurl = 'SITE/'\neach = 'json'\nfields = 'it'\nrecords = { path = 'r.jsonl', key = ['id'], keep = true }");
    for _ in 0..3 {
        desk.run(&job).await;
    }
    let rows: Vec<serde_json::Value> = desk.read("r.jsonl").lines().map(|line| line.parse().unwrap()).collect();
    assert_eq!(
        json!(rows),
        json!([{"id": 1, "pass": 3}, {"id": 2, "pass": 0}, {"id": 3, "pass": 0}, {"id": 4, "pass": 0}])
    );
    assert_eq!(desk.names(), ["r.jsonl"]);
}

#[tokio::test]
async fn jobs_that_end_together_keep_each_others_rows() {
    let server = Scripted::start(|request| Answer::ok(&request.path[1..]));
    let (desk, names) = (Desk::new(server.url()), ["a", "b", "c", "d", "e", "f"]);
    let runs = names.map(|name| desk.start(&keeper(&server, name, 1)).unwrap());
    for run in runs {
        run.finish().await.unwrap();
    }
    let mut kept = ids(&desk, "r.csv");
    kept.sort();
    assert_eq!((kept, desk.names()), (names.map(|name| format!("{name}1")).to_vec(), vec!["r.csv".into()]));
}

#[tokio::test]
async fn a_retried_pass_keeps_its_rows_once() {
    for (between, expected) in [(false, &["a1", "a2"][..]), (true, &["b1", "a1", "a2"])] {
        let server = Scripted::start(|request| match (&*request.path, request.attempt) {
            ("/a2", 1) => Answer::status(404),
            (path, _) => Answer::ok(&path[1..]),
        });
        let mut desk = Desk::new(server.url());
        desk.run(&keeper(&server, "a", 2)).await;
        if between {
            desk.run(&keeper(&server, "b", 1)).await;
        }
        desk.again = Again::RetryFailed;
        desk.run(&keeper(&server, "a", 2)).await;
        assert_eq!(ids(&desk, "r.csv"), expected);
        assert_eq!(desk.names(), ["r.csv"]);
    }
}

#[tokio::test]
async fn rows_written_without_keep_are_not_lost_to_it() {
    let server = Scripted::start(|request| Answer::ok(request.attempt.to_string()));
    let desk = Desk::new(server.url());
    for keep in [true, false, true] {
        let records = format!("records = {{ path = 'r.csv', keep = {keep} }}");
        desk.run(&desk.job(&format!("[step.a]\nurl = 'SITE/'\nfields.id = 'reply.text'\n{records}"))).await;
    }
    assert_eq!([ids(&desk, "r.csv"), ids(&desk, "r.previous.csv")], [&["1", "3"][..], &["2"]]);
}

#[tokio::test]
async fn a_name_that_turns_out_to_be_the_records_is_left_to_them() {
    let server = Scripted::start(|_| Answer::ok("r.csv"));
    let (desk, step) =
        (Desk::new(server.url()), "[step.a]\nurl = 'SITE/'\nfields.id = 'reply.text'\nrecords = 'r.csv'");
    desk.run(&desk.job(&format!("{step}\nsave = '{{{{ id }}}}'"))).await;
    assert_eq!(desk.names(), ["r (2).csv", "r.csv"]);
    let joining = desk.job(&format!("{step}\njoin = {{ path = '{{{{ id }}}}', text = 'x' }}"));
    let refusal = desk.start(&joining).unwrap().finish().await;
    assert!(matches!(&refusal, Err(Error::Usage(text)) if text.contains("both named r.csv")), "{refusal:?}");
}

#[tokio::test]
async fn rows_with_a_blank_key_are_not_the_same_row() {
    let desk = Desk::new("");
    desk.run(&desk.job("[step.a]\nfor.id = ['', 'x', '', 'x']\nrecords = { path = 'r.jsonl', key = 'id' }")).await;
    assert_eq!(desk.read("r.jsonl").lines().count(), 3);
}
