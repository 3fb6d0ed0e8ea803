//! `--report`.

use dipnet_practice_site::scripted::{Answer, Scripted};
use serde_json::json;

use crate::support::*;

#[test]
fn one_failure_spoils_nothing_and_each_request_has_its_line() {
    let site = Scripted::start(|request| match request.path.as_str() {
        "/b.png" if request.attempt < 3 => Answer::status(502),
        "/c.png" => Answer::status(410),
        _ => picture(request),
    });
    let folder = Folder::new();
    let err = folder.run(&format!("download {}/{{a,b,c}}.png -o out --report logs/run.jsonl", site.url()), 1).err;
    assert_has(&err, &["/c.png"]);
    assert!(folder.files("out").keys().eq(["a.png", "b.png"]));
    let mut lines = json_lines(&folder.read("logs/run.jsonl"));
    lines.sort_by_key(|line| line["url"].to_string());
    assert_eq!(
        ["outcome", "status", "attempts", "path"].map(|key| column(&lines, key)),
        [json!(["ok", "ok", "failed"]), json!([200, 200, 410]), json!([1, 3, 1]), json!(["a.png", "b.png", null])]
    );
}

#[test]
fn only_an_earlier_report_is_replaced_and_only_by_a_run_that_starts() {
    let (site, folder) = (Scripted::start(picture), Folder::new());
    let fetch = format!("fetch {}/", site.url());
    for (name, own) in [("r.jsonl", "{\"step\":\"mine\"}\n"), ("r.html", "<!doctype html><p>mine")] {
        folder.write(name, own);
        assert_has(&folder.run(&format!("{fetch} --report {name}"), 2).err, &[name, "--overwrite"]);
        assert_eq!(folder.read(name), own);
        folder.run(&format!("{fetch}[1-3] --report {name} --overwrite"), 0);
        folder.run(&format!("{fetch} --report {name}"), 0);
        let report = folder.read(name);
        assert!(!report.contains("mine") && (report.lines().count() == 1 || report.matches("<h1>").count() == 1));
        folder.run(&format!("{fetch} --field x=jsno --report {name}"), 2);
        assert_eq!(folder.read(name), report);
    }
    assert_has(&folder.run("fetch -i r.jsonl --report ./r.jsonl", 2).err, &["list"]);
}

#[test]
fn the_page_shows_each_host_and_keeps_a_servers_text_as_text() {
    let other = Scripted::start(|request| if request.attempt == 1 { Answer::status(429) } else { Answer::ok("") });
    let links = json!([other.url(), "bad<script>alert(1)</script>://", "/<img src=x>"]);
    let site =
        Scripted::start(move |request| if request.path == "/" { Answer::json(&links) } else { Answer::status(404) });
    let steps =
        "[step.a]\nurl = '{{ site }}/'\neach = 'json'\nfields.link = 'it'\n[step.b]\nfrom = 'a'\nurl = '{{ link }}'";
    let folder = Folder::with_job(site.url(), steps);
    folder.run("run job.toml --report run.html", 1);
    let page = folder.read("run.html");
    let other_row = format!("<td>{}<td>2<td>1<td>1<td>0", other.address());
    assert_has(&page, &["<svg", "Requests in flight", &other_row, "status 404", "alert(1)"]);
    assert!(["<script", "<img", "<link", "href="].iter().all(|markup| !page.contains(markup)), "{page}");
}

#[test]
fn a_resumed_pass_keeps_its_earlier_lines_and_drops_a_cut_one() {
    let site = Scripted::start(|request| match (request.path.as_str(), request.attempt) {
        ("/2.png", 1) => Answer::silence(),
        _ => picture(request),
    });
    let (folder, line) = (Folder::new(), format!("download {}/[1-2].png --report r.jsonl", site.url()));
    let killed = folder.start(&line);
    until(|| site.log().len() == 2 && folder.path("1.png").exists() && folder.read("r.jsonl").ends_with('\n'));
    drop(killed);
    folder.write("r.jsonl", folder.read("r.jsonl") + &"x".repeat(1 << 20));
    folder.run(&line, 0);
    assert_eq!(column(&json_lines(&folder.read("r.jsonl")), "path"), json!(["1.png", "2.png"]));
}
