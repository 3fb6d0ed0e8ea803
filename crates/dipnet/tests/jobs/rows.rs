use dipnet::{FaultKind, Job, Reply, Row, Step};
use dipnet_practice_site::scripted::{Answer, Scripted};
use serde_json::{Value, json};

use super::{column, job, lines, rows, run};

#[tokio::test]
async fn fields_build_on_each_other_and_steps_without_a_url_reshape_rows() {
    let server = Scripted::start(|_| Answer::html("<li><b>x</b> <i>1,2</i><li><b>y</b> <i>3</i><li><b>z</b>"));
    let text = r#"[step.list]
url = "{{ site }}/"
each = "css('li')"
fields = { _node = "it", name = "_node.css('b')", tags = "_node.css('i').text | split(',')" }
where = "tags"
[step.tag]
from = "list"
each = "tags"
fields = { name = "name ~ index", tags = "it | int" }
records = "tags.jsonl""#;
    let expected =
        [json!({ "name": "x1", "tags": 1 }), json!({ "name": "x2", "tags": 2 }), json!({ "name": "y1", "tags": 3 })];
    assert_eq!(lines(&run(&job(&server, text)).await.1["tags.jsonl"]), expected);
}

#[tokio::test]
async fn loops_nest_in_job_order_also_when_wound_forward() {
    // More long loops at once than the engine keeps open.
    let text = r#"[step.outer]
for.a = { from = 40, to = 1, by = -2 }
[step.inner]
from = "outer"
for.b = [0, 1, 300, 400]
for.c = { from = 1, to = "b" }
fields.at = "index"
records = "r.jsonl""#;
    let inner = || [1, 300, 400].into_iter().flat_map(|b| (1..=b).map(move |c| (b, c))).zip(1..);
    let expected =
        (1..=20).rev().flat_map(|a| inner().map(move |((b, c), at)| json!({ "a": 2 * a, "b": b, "c": c, "at": at })));
    assert!(lines(&run(&Job::from_toml(text).unwrap()).await.1["r.jsonl"]) == expected.collect::<Vec<_>>());
}

#[tokio::test]
async fn values_in_paths_add_no_folders_unless_marked_safe() {
    let server = Scripted::start(|_| Answer::json(r#"[{"name": "a/b"}, {"name": "../c"}]"#));
    let text = r#"[step.a]
url = "{{ site }}/"
each = "json"
save = [{ path = "x/{{ it.name }}.txt", text = "{{ index }}" }, { path = "{{ 'y/z' | safe }}{{ index }}", text = "-" }]
join = { path = "{{ it.name | length > 0 }}.txt", text = "{{ index }} {{ saved[:2] }}" }"#;
    let (_, files) = run(&job(&server, text)).await;
    let folders: Vec<_> = files.keys().map(|path| path.rsplit_once('/').map_or("", |(folder, _)| folder)).collect();
    assert_eq!((folders, &*files["true.txt"]), (vec!["", "x", "x", "y", "y"], "1 x/\n2 x/\n"));
}

#[tokio::test]
async fn a_job_built_in_code_can_extract_with_a_closure() {
    let server = Scripted::start(|request| Answer::ok(if request.path == "/1" { "a=1;b=2" } else { "?" }));
    let pairs = |reply: &Reply, row: &Row| {
        let page = row.parse::<Value>()?["page"].clone();
        assert_ne!(page, 3, "a closure that panics");
        let pair = |pair: &str| Ok(json!({ "key": pair.split_once('=').ok_or("no pairs")?.0, "of": page }));
        reply.text().split(';').map(pair).collect()
    };
    let step = Step::new("a").url(format!("{}/{{{{ page }}}}", server.url())).extract(pairs);
    let found = rows(&Job::new().step(step.clone().for_values("page", [1]))).await.unwrap();
    assert_eq!((column(&found, "key"), column(&found, "of")), (json!(["a", "b"]), json!([1, 1])));

    let (summary, _) = run(&Job::new().step(step.for_range("page", 1..=3))).await;
    let mut failures: Vec<_> =
        summary.failures.iter().map(|failure| (failure.error, failure.message.as_deref())).collect();
    failures.sort();
    assert_eq!(failures, ["no pairs", "the closure panicked"].map(|why| (Some(FaultKind::Extract), Some(why))));
}
