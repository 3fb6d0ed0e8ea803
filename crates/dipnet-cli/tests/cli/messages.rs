//! The summary, `status`, `-q` and `-v`, and what may reach a terminal.

use dipnet_practice_site::scripted::{Answer, Scripted};
use serde_json::json;

use crate::support::*;

#[test]
fn the_summary_tells_of_gaps_kept_files_and_what_to_do() {
    let site = Scripted::start(|request| match (request.path.as_str(), request.attempt) {
        ("/", 1) => Answer::json(json!(["one", "two"])),
        ("/", _) => Answer::json(json!(["two", "one", "late"])),
        ("/late", 1) => Answer::status(403),
        (path, _) => Answer::ok(path),
    });
    let steps = "[step.list]\nurl = '{{ site }}/'\neach = 'json'\nfields = { name = 'it', note = 'it.note' }\n\
                 [step.part]\nfrom = 'list'\nurl = '/{{ name }}'\nsave = '{{ name }}.txt'\n\
                 join.path = 'all.txt'\nrecords = 'parts.csv'";
    let folder = Folder::with_job(site.url(), steps);
    let first = folder.run("run job.toml -o out", 0);
    assert_has(&first.err, &["Done in", "3 ok", "saved 2 files in out", "parts.csv (2 rows)", "warning:", "note"]);
    assert_eq!(first.out, "");

    let gap = format!("gap: {}/late", site.url());
    let words =
        ["1 failed", "2 requests already saved; --fresh", "all.txt.part", &gap, "parts.previous.csv", "--retry-failed"];
    let second = folder.run("run job.toml -o out", 1).err;
    assert_has(&second, &words);
    assert_has(&second, &["Failed: 1 request, status 403", "--cookies"]);
    assert_has(&folder.run("status -o out", 0).out, &["finished", "1 failed", "status 403", "/late"]);
    let status = &json_lines(&folder.run("status -o out --json", 0).out)[0];
    assert_eq!(
        [&status["failed"], &status["pending"], &status["failures"][0]["row"]["name"]],
        [&json!(1), &json!(0), &json!("late")]
    );

    for (flag, requests) in [("--retry-failed", 1), ("--fresh", 4)] {
        site.clear_log();
        assert_eq!(folder.run(&format!("run job.toml -o out -q {flag}"), 0).err, "");
        assert_eq!((site.log().len(), folder.read("out/all.txt").as_str()), (requests, "/two/one/late"));
    }
}

#[test]
fn failures_are_grouped_and_attempts_are_shown_on_request() {
    let site = Scripted::start(|request| match request.path.as_str() {
        "/shaky" if request.attempt == 1 => Answer::status(500),
        "/shaky" => Answer::ok(""),
        _ => Answer::status(404),
    });
    let (folder, url) = (Folder::new(), site.url());
    let err = folder.run(&format!("fetch {url}/gone/[1-20] {url}/shaky -v"), 1).err;
    assert_has(&err, &[" 500 ", " 200 ", "Failed: 20 requests, status 404", "and 15 more"]);
    assert_has(&folder.run(&format!("fetch {url}/gone -q"), 1).err, &["/gone"]);
    assert_eq!(folder.run(&format!("fetch {url}/shaky"), 0).err.lines().count(), 1);
}

#[test]
fn no_control_code_from_a_server_is_printed() {
    let hostile = "a\u{1b}]0;title\u{7}\u{9b}2J\u{7f}\r";
    let site = Scripted::start(move |request| match request.path.as_str() {
        "/" => Answer::json(json!({"link": format!("bad{hostile}://"), hostile: hostile})),
        _ => Answer::status(404),
    });
    let steps = "[step.a]\nurl = '{{ site }}/'\nfields = 'json'\n[step.b]\nfrom = 'a'\nurl = '{{ link }}'";
    let folder = Folder::with_job(site.url(), steps);
    let fetch = format!("fetch {}/ --field link=json.link", site.url());
    for (line, status) in
        [("run job.toml -v", 1), ("try job.toml", 1), ("status", 0), ("status --json", 0), (&fetch, 0)]
    {
        let Ended { out, err } = folder.run(line, status);
        let printed = out + &err;
        assert!(
            printed.contains("title") && !printed.contains(|c: char| c.is_control() && c != '\n'),
            "{line}: {printed:?}"
        );
    }
    assert_has(json_lines(&folder.run(&fetch, 0).out)[0]["link"].as_str().unwrap(), &[hostile]);
}

#[test]
fn a_closed_pipe_ends_the_run_quietly() {
    let site = Scripted::start(|_| Answer::ok(""));
    let mut fetch = Folder::new().start(&format!("fetch {}/[1-100000000]", site.url()));
    fetch.first_line();
    assert_eq!(fetch.end(), (Some(0), String::new()));
}

#[test]
fn wrong_usage_is_status_2_and_names_the_cause() {
    let folder = Folder::with_job("http://127.0.0.1:9", "[step.a]\nurl = '{{ site }}'");
    folder.write("list.csv", "url");
    for (line, word) in [
        ("", "Usage"),
        ("job.toml", "dipnet run job.toml"),
        ("http://127.0.0.1:9/a.png", "dipnet download URL"),
        ("list.csv", "dipnet download -i list.csv"),
        ("download list.csv", "dipnet download -i list.csv"),
        ("fetch list.csv", "dipnet fetch -i list.csv"),
        ("crawl job.toml", "dipnet run job.toml"),
        ("run http://me:hunter2@127.0.0.1:9/", "dipnet crawl URL"),
        ("run job.toml -H 'Authorization hunter2'", "Name: value"),
        ("download", "URL"),
        ("dowload x", "download"),
        ("run absent.toml", "absent.toml"),
        ("run job.toml --var stie=x", "site"),
        ("run job.toml --var site", "="),
        ("run job.toml --fresh --retry-failed", "--fresh"),
        ("run job.toml --timeout soon", "--timeout"),
        ("fetch -i absent.txt", "absent.txt"),
        ("fetch x --field \"css('a[rel=next]')\"", "name"),
        ("status -o nowhere", "nowhere"),
        ("new novle", "novel"),
        ("demo --faults 3", "--serve"),
    ] {
        let ended = folder.run(line, 2);
        assert_has(&ended.err, &[word]);
        assert!(ended.out.is_empty() && !ended.err.contains("hunter2"), "{line}");
    }
}

#[test]
fn an_empty_list_and_a_job_that_keeps_nothing_are_pointed_out() {
    let site = Scripted::start(|_| Answer::ok(""));
    let folder = Folder::with_job(site.url(), "[step.a]\nurl = '{{ site }}'");
    assert_has(&folder.run("run job.toml", 0).err, &["nothing was kept"]);
    for (name, content) in [("empty.txt", ""), ("remarks.txt", "# none yet\n\n"), ("header.csv", "url,name\n")] {
        folder.write(name, content);
        let err = folder.run(&format!("download -i {name}"), 0).err;
        assert!(err.contains(&format!("{name} has no URLs")) && !err.contains("kept"), "{err}");
    }
}
