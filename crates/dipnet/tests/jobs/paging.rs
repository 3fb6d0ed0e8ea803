use dipnet_practice_site::scripted::{Answer, Scripted, Seen};
use serde_json::{Value, json};

use super::{assert_none, column, job, lines, rows, run};

/// Three pages of two numbers. The path says how the pages are linked, and what comes after the third.
fn pages(request: &Seen) -> Answer {
    let page: u32 =
        request.query("page").or(request.header("x-page").map(String::from)).map_or(1, |page| page.parse().unwrap());
    let shown = page.min(3);
    let items = json!([{ "n": shown * 10, "page": 99 }, { "n": shown * 10 + 1, "page": 99 }]);
    let link = |target: &str| Answer::html(format!("<li>{page}0<li>{page}1</li><a href='{target}'>next</a>"));
    match (&*request.path, page) {
        ("/link" | "/ring", 1..=2) => link(&format!("?page={}", page + 1)),
        ("/link", _) => link("javascript:;"),
        ("/ring", _) => link("/ring#top"),
        ("/header", 1..=2) => {
            Answer::json(json!({ "items": items })).header("Link", format!("<?page={}>; rel=next", page + 1))
        }
        ("/back", 4..) => Answer::redirect("/back?page=1"),
        ("/gone", 4..) => Answer::status(404),
        ("/empty", 4..) => Answer::json(r#"{"items": []}"#),
        ("/null", 4..) => Answer::json(r#"{"items": null}"#),
        ("/bare", 4..) => Answer::json("{}"),
        (_, 9..) => Answer::status(400),
        _ => Answer::json(json!({ "items": items, "asked": page, "after": (page < 3).then_some(page + 1) })),
    }
}

#[tokio::test]
async fn every_kind_of_chain_gives_each_row_once_and_ends() {
    let (listed, items) = ("each = \"css('li')\"\nfields.n = 'it | number'", "each = 'json.items'\nfields.n = 'it.n'");
    let counter = format!("{items}\nquery.page = '{{{{ page }}}}'\nnext.page = 'page + 1'");
    let cases = [
        ("link", format!("{listed}\nnext = \"css('a').link\""), 3),
        ("ring", format!("{listed}\nnext = \"css('a')\""), 3),
        ("header", format!("{items}\nnext = 'reply.next'"), 3),
        ("cursor", format!("{items}\nquery.page = '{{{{ page }}}}'\nnext.page = 'json.after'"), 3),
        ("cursor", format!("{items}\nheaders.X-Page = '{{{{ page }}}}'\nnext.page = 'json.after'"), 3),
        ("cursor", format!("{items}\nquery.page = '{{{{ page }}}}'\nnext.page = 'n // 10 + 1 if n < 30'"), 3),
        ("same", counter.clone(), 4),
        ("back", counter.clone(), 5),
        ("gone", counter.clone(), 4),
        ("empty", counter.clone(), 4),
        ("null", counter.clone(), 4),
        ("bare", counter.clone(), 4),
        ("empty", format!("{counter}\nfields.page = 'page'"), 4),
        ("empty", counter.replace("fields.n = 'it.n'", "fields = 'it'"), 4),
    ];
    let (server, mut wrong) = (Scripted::start(pages), Vec::new());
    for (path, keys, requests) in cases {
        server.clear_log();
        let found = rows(&job(&server, &format!("page = 1\n[step.a]\nurl = '{{{{ site }}}}/{path}'\n{keys}"))).await;
        let found = found.map(|rows| column(&rows, "n"));
        if found.as_ref().ok() != Some(&json!([10, 11, 20, 21, 30, 31])) || server.log().len() != requests {
            wrong.push(format!("{path} {keys}: {found:?} {:?}", server.targets()));
        }
    }
    assert_none(&wrong);
}

#[tokio::test]
async fn rows_that_where_drops_still_lead_to_the_next_page() {
    let server = Scripted::start(pages);
    let cursor = "query.page = '{{ page }}'\nnext.page = 'n // 10 + 1 if n < 30'";
    let cases = [
        (
            format!("each = 'json.items'\nfields.n = 'it.n'\nwhere = 'it.n // 10 != 2'\n{cursor}"),
            json!([10, 11, 30, 31]),
        ),
        (format!("each = 'json.items + [{{}}]'\nfields.n = 'it.n'\nwhere = 'n and n > 29'\n{cursor}"), json!([30, 31])),
        (format!("fields.n = 'json.items[0].n'\nwhere = 'json.asked != 2'\n{cursor}"), json!([10, 30])),
    ];
    for (keys, expected) in cases {
        let found = rows(&job(&server, &format!("page = 1\n[step.a]\nurl = '{{{{ site }}}}/cursor'\n{keys}"))).await;
        assert_eq!(column(&found.unwrap(), "n"), expected, "{keys}");
    }
}

#[tokio::test]
async fn a_counters_first_page_must_exist() {
    let text = "[step.a]\nfor.page = [3, 4]\nurl = '{{ site }}/gone?page={{ page }}'\nnext.page = 'page + 1'\n\
                join = { path = 'book.txt', text = '{{ json.asked }}' }";
    let (summary, files) = run(&job(&Scripted::start(pages), text)).await;
    assert_eq!((summary.ok, summary.skipped, summary.failed), (1, 1, 1));
    assert!(files.keys().eq(["book.txt.part"]), "{files:?}");
}

#[tokio::test]
async fn each_row_has_its_own_chain_and_index() {
    let text = r#"[step.a]
for.page = [2, 1]
url = "{{ site }}/gone?page={{ page }}"
each = "json.items"
where = "it.n is even"
fields = { n = "it.n", at = "index" }
next.page = "page + 1"
records = "a.jsonl"
[step.count]
url = "{{ site }}/total"
fields.last = "json.after ~ ''"
[step.total]
from = "count"
for.p = { from = 1, to = "last" }
url = "?page={{ p }}"
fields.asked = "json.asked"
records = "total.jsonl""#;
    let (summary, files) = run(&job(&Scripted::start(pages), text)).await;
    let found: Value = lines(&files["a.jsonl"]).iter().map(|row| json!([row["page"], row["n"], row["at"]])).collect();
    assert_eq!(found, json!([[2, 20, 1], [2, 30, 3], [1, 10, 1], [1, 20, 3], [1, 30, 5]]));
    assert_eq!((column(&lines(&files["total.jsonl"]), "asked"), summary.failed), (json!([1, 2]), 0));
}

#[tokio::test]
async fn a_steps_credentials_stay_home_however_far_next_leads() {
    let away = Scripted::start(|request| Answer::json(json!({ "next": (request.path == "/1").then_some("/2") })));
    let first = format!("{}/1", away.url());
    let home = Scripted::start(move |request| {
        Answer::json(json!({ "next": if request.path == "/a" { "/b" } else { &first } }))
    });
    let text = "[step.login]\nurl = '{{ site }}/'\n[step.a]\nfrom = 'login'\nurl = '/a'\nheaders.Authorization = 'x'\nnext = 'json.next'";
    rows(&job(&home, text)).await.unwrap();
    let sent =
        |server: &Scripted| server.log().iter().map(|seen| seen.header("authorization").is_some()).collect::<Vec<_>>();
    assert_eq!((sent(&home), sent(&away)), (vec![false, true, true], vec![false, false]));
}

#[tokio::test]
async fn a_page_that_lacks_fields_or_elements_need_not_be_the_last() {
    let server = Scripted::start(|request| match &*request.path {
        "/1" => Answer::html("<h1>Title</h1><p>one</p><li>1</li><a href=2></a>"),
        "/2" => Answer::html("<p>two</p><a href=3></a>"),
        "/3" => Answer::html("<p>three</p><li>3</li>"),
        _ => Answer::html("<hr>"),
    });
    let step = "page = 1\n[step.a]\nurl = '{{ site }}/{{ page }}'";
    let counter = "fields.title = \"css('h1').text\"\nnext.page = 'page + 1'\njoin = { path = 'b', text = \"{{ css('p').text }}\" }";
    assert_eq!(run(&job(&server, &format!("{step}\n{counter}"))).await.1["b"], "one\ntwo\nthree\n");
    let cursor = "each = \"css('li')\"\nfields = { n = 'it.text', _to = \"css('a').attr('href')\" }\nnext.page = '_to'";
    assert_eq!(column(&rows(&job(&server, &format!("{step}\n{cursor}"))).await.unwrap(), "n"), json!(["1", "3"]));
}
