//! `dipnet try`.

use dipnet_practice_site::scripted::{Answer, Scripted};
use serde_json::json;

use crate::support::*;

#[test]
fn each_step_shows_its_request_rows_and_paths_and_nothing_is_written() {
    let site = Scripted::start(|_| {
        Answer::json((1..=40).map(|n| json!({"title": format!("第{n}回")})).collect::<serde_json::Value>())
    });
    let steps = "key = ''\n[step.chapter]\nfrom = 'list'\nurl = '/{{ index }}'\nsave = 'book/{{ title }}.json'\njoin.path = 'all'\n\
                 [step.list]\nurl = '{{ site }}/?key={{ key }}'\neach = 'json'\nfields = { title = 'it.title', key2 = 'key' }\nrecords = 'list.csv'";
    let folder = Folder::with_job(site.url(), steps);
    let mut command = folder.command("try job.toml");
    command.env("DIPNET_VAR_KEY", "open-sesame");
    let out = finish(command, "", 0).out;
    assert_has(
        &out,
        &[
            "step list",
            &format!("GET {}/?key=", site.url()),
            "40 rows",
            "第5回",
            "list.csv",
            "book/第4回.json",
            "join    all",
        ],
    );
    assert!(!out.contains("open-sesame"), "{out}");
    assert_eq!((site.log().len(), folder.entries()), (5, vec!["job.toml".to_owned()]));
}

#[test]
fn requests_are_rationed() {
    let chain = |n: usize| {
        (1..n)
            .map(|n| format!("[step.s{n}]\nfrom = 's{}'\nfor.k{n} = [1, 2, 3]\nurl = '/{n}'\n", n - 1))
            .collect::<String>()
    };
    for (more, requests, status) in [
        (chain(1), 5, 0),
        (chain(3), 5, 0),
        (chain(7), 7, 0),
        ("method = 'POST'".into(), 1, 0),
        ("ok = 'false'".into(), 5, 1),
    ] {
        let site = Scripted::start(|_| Answer::ok("."));
        let folder = Folder::with_job(
            site.url(),
            &format!("[step.s0]\nfor.n = {{ from = 1, to = 99 }}\nurl = '{{{{ site }}}}/{{{{ n }}}}'\n{more}"),
        );
        let out = folder.run("try job.toml", status).out;
        assert!(site.log().len() == requests && !out.contains("not tried"), "{more}\n{out}");
    }
}

#[test]
fn for_what_is_empty_it_says_what_was_there() {
    let site = Scripted::start(|request| match request.path.as_str() {
        "/json" => Answer::json(json!({"data": {"book": {"name": "江", "parts": [{"id": 1}]}, "none": []}})),
        _ => Answer::html("<div id=main><ul class=films><li class=film><b class=title>江</b></ul></div>"),
    });
    for (path, line, words) in [
        (
            "json",
            "fields.a = 'json.data.novel.text'",
            &["a is empty", "`.novel`", "json.data has the keys book, none"][..],
        ),
        ("json", "fields.a = 'json.data.book.parts.id'", &["is a list of 1", "has the keys id"]),
        ("json", "each = 'json.data.none'", &["each gave no rows", "json.data.none is []"]),
        ("json", "each = 'json.data.book.parts'\nfields.a = 'it.title | trim'", &["it has the keys id"]),
        ("json", "each = 'json.data.book.parts'\nwhere = 'it.free'", &["where kept no row", "it has the keys id"]),
        ("html", "fields.a = \"css('#main ul > li.movie b').text\"", &["`#main ul > li` matches 1", "li.film"]),
        ("html", "fields.a = \"css('ul.films h2').text\"", &["`ul.films` matches 1", "under it: li.film, b.title"]),
        ("html", "each = \"css('table tr')\"", &["the page has: div#main, ul.films"]),
        ("html", "each = \"css('li')\"\nfields.a = \"it.css('a').link\"", &["it has: b.title"]),
        ("html", "fields.a = \"css('b').attr('href')\"", &["<b class=\"title\">江</b>"]),
        ("html", "fields.a = \"xpath('//ul/li/span').text\"", &["`//ul/li` matches 1", "b.title"]),
    ] {
        let folder = Folder::with_job(site.url(), &format!("[step.a]\nurl = '{{{{ site }}}}/{path}'\n{line}"));
        assert_has(&folder.run("try job.toml", 0).out, words);
    }
}
