//! The jobs that dipnet was made for, and the promises about values and mistakes.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use dipnet_practice_site::scripted::{Answer, Scripted};
use serde_json::{Value, json};

use crate::support::*;

#[test]
fn a_novel_is_saved_by_chapter_and_joined_in_order() {
    let site = Scripted::start(|request| {
        let data: Value = serde_json::from_str(&request.query("data").unwrap()).unwrap();
        match data["cid"].as_str().and_then(|cid| cid.strip_prefix("4306063500|")?.parse::<u64>().ok()) {
            Some(n) => Answer::json(json!({"data": {"novel": {"content": format!("正文{n}")}}}))
                .delay(Duration::from_millis(n % 3 * 15)),
            None => {
                let items: Value =
                    (0..30).map(|n| json!({"title": format!("第{n}回"), "cid": n.to_string()})).collect();
                Answer::json(json!({"data": {"novel": {"items": items}}}))
            }
        }
    });
    let folder = Folder::new();
    folder.run("new novel", 0);
    folder.run(&format!("run novel.toml -o out --var site={}", site.url()), 0);
    let chapters: BTreeMap<_, _> = (0..30).map(|n| (format!("第{n}回.txt"), format!("正文{n}").into_bytes())).collect();
    assert_eq!(folder.files("out/novel"), chapters);
    let in_order: Vec<_> = (0..30).flat_map(|n| [format!("第{n}回"), format!("正文{n}")]).collect();
    assert_eq!(folder.read("out/novel.txt").split_whitespace().collect::<Vec<_>>(), in_order);
}

#[test]
fn every_skin_gets_a_file_whatever_its_name() {
    let names = ["云/雀", "夜航: 终章", "双生", "双生", "\"引号\""];
    let site = Scripted::start(move |request| match request.path.strip_prefix("/hero/") {
        Some(hero) => {
            let skins =
                names.iter().zip(0..).map(|(name, n)| json!({"name": name, "image": format!("/skin/{hero}-{n}")}));
            Answer::ok(skins.chain([json!({"name": "无图", "image": ""})]).collect::<Value>().to_string())
        }
        None => picture(request),
    });
    let steps = r#"[step.hero]
        for.id = { from = 1, to = 3 }
        url = "{{ site }}/hero/{{ id }}"
        each = "json"
        where = "it.image"
        fields = "it"
        records = "skins.jsonl"
        [step.skin]
        from = "hero"
        url = "{{ image }}"
        save = "skins/{{ id }}/{{ name }}.png""#;
    let folder = Folder::with_job(site.url(), steps);
    folder.run("run job.toml -o out", 0);
    assert_eq!(column(&json_lines(&folder.read("out/skins.jsonl")), "name"), json!(names.repeat(3)));
    let files = folder.files("out/skins");
    let expected = (1..=3).flat_map(|hero| (0..5).map(move |n| png(&format!("/skin/{hero}-{n}"))));
    assert_eq!(files.values().cloned().collect::<BTreeSet<_>>(), expected.collect());
    assert!(
        files.keys().all(|name| name.matches('/').count() == 1 && !name.contains([':', '"'])),
        "{:?}",
        files.keys()
    );
}

#[test]
fn pictures_from_arguments_and_standard_input_are_saved_once() {
    let (site, folder) = (Scripted::start(picture), Folder::new());
    let url = site.url();
    let command = folder.command(&format!("download {url}/a.png {url}/2031/p[09-10].png {url}/a.png -i - -o out"));
    finish(command, &format!("{url}/b.png\n"), 0);
    let paths = ["/a.png", "/b.png", "/2031/p09.png", "/2031/p10.png"];
    assert_eq!(folder.files("out"), paths.map(|path| (path.rsplit('/').next().unwrap().to_owned(), png(path))).into());
    assert_eq!(site.log().len(), 4);
}

#[test]
fn a_crawl_takes_its_limits_and_fields() {
    let site = Scripted::start(|request| match request.path.as_str() {
        "/robots.txt" => Answer::status(404),
        path => Answer::html(format!(
            "<h1>{path}</h1><a href=deeper{}/>x</a><a href=tag>x</a><a href=/out>x</a>",
            path.len()
        )),
    });
    let folder = Folder::new();
    folder.run(
        &format!("crawl {}/in/ --depth 1 --exclude tag --save --field \"h=css('h1').text\" -o out", site.url()),
        0,
    );
    assert_eq!(column(&json_lines(&folder.read("out/pages.jsonl")), "h"), json!(["/in/", "/in/deeper4/"]));
    assert_eq!(folder.files("out").keys().filter(|name| name.ends_with(".html")).count(), 2);
}

#[test]
fn values_stay_data_in_urls_and_paths() {
    let names = ["a&b=c#d?", "../../up", "Q", "q", "NUL", "end. ", &"宽".repeat(150), "100%"].map(String::from);
    let list = json!(names);
    let site = Scripted::start(move |request| Answer::json(request.query("q").map_or(list.clone(), Value::from)));
    let steps = r#"[step.list]
        url = "{{ site }}/"
        each = "json"
        fields.name = "it"
        [step.echo]
        from = "list"
        url = "{{ site }}/echo?q={{ name }}"
        save = { path = "names/{{ name }}.txt", text = "{{ json }}" }"#;
    let folder = Folder::with_job(site.url(), steps);
    folder.run("run job.toml -o out", 0);
    let files = folder.files("out/names");
    assert_eq!(files.values().cloned().collect::<BTreeSet<_>>(), names.clone().map(String::into_bytes).into());
    assert_eq!(files.keys().map(|name| name.to_lowercase()).collect::<BTreeSet<_>>().len(), names.len());
    for name in files.keys() {
        assert!(
            name.ends_with(".txt") && name.len() <= 255 && !name.contains(['/', '?']) && name != "NUL.txt",
            "{name}"
        );
    }
}

#[test]
fn a_mistake_in_a_job_is_refused_before_any_request() {
    let site = Scripted::start(picture);
    for (line, words) in [
        ("wehre = \"true\"", &["job.toml, line 5", "wehre", "`where`", "^"][..]),
        ("each = \"jsno.rows\"", &["job.toml, line 5", "jsno", "`json`"]),
        ("from = \"nowhere\"", &["nowhere"]),
    ] {
        let folder = Folder::with_job(site.url(), &format!("[step.only]\nurl = \"{{{{ site }}}}/\"\n{line}"));
        assert_has(&folder.run("run job.toml --report report.jsonl", 2).err, words);
        assert_eq!(folder.entries(), ["job.toml"]);
    }
    assert!(site.log().is_empty());
}

#[test]
fn a_missing_value_fails_its_request_and_saves_nothing() {
    let site = Scripted::start(|_| Answer::json(json!({"code": 7})));
    let steps =
        "[step.a]\nurl = '{{ site }}/'\nfields.text = 'json.book.text'\nsave = { path = 'a.txt', text = '{{ text }}' }";
    let folder = Folder::with_job(site.url(), steps);
    folder.run("run job.toml -o out --report report.jsonl", 1);
    assert_eq!(column(&json_lines(&folder.read("report.jsonl")), "error"), json!(["extract"]));
    assert!(folder.files("out").is_empty());
}

#[test]
fn the_demo_runs_every_example_and_can_be_run_again() {
    let folder = Folder::new();
    let (mut demo, dead_proxy) = (folder.command("demo"), Scripted::start(|_| Answer::close()));
    demo.env_remove("no_proxy").env_remove("NO_PROXY");
    demo.envs(["http_proxy", "HTTP_PROXY", "ALL_PROXY"].map(|name| (name, dead_proxy.url())));
    assert_has(&finish(demo, "", 0).out, &["one at a time", "by default", "/page/50"]);
    assert_eq!(dead_proxy.connections(), 0);
    let files = folder.files("dipnet-demo");
    let made = [
        "novel.txt",
        "skins.csv",
        "pictures/12.png",
        "江上拾遗录.epub",
        "ranking.xlsx",
        "orders.csv",
        "posts.sqlite",
        "video.ts",
    ];
    for name in made.into_iter().chain(["docs/pages.jsonl"]) {
        assert!(files.get(name).is_some_and(|content| !content.is_empty()), "{name}");
    }
    assert_eq!(folder.run("demo -q", 0).err, "");
    assert!(folder.files("dipnet-demo").keys().eq(files.keys()));
}

#[test]
fn the_practice_site_is_served_with_its_limit() {
    let folder = Folder::new();
    let mut server = folder.start("demo --serve --port 0 --delay 1ms --rate-limit 5");
    let url = server.first_line();
    assert_has(&folder.run(&format!("fetch {url}/page/[1-8] -v"), 0).err, &[" 429 ", "8 ok"]);
    assert_has(&folder.run(&format!("demo --serve --port {}", url.rsplit(':').next().unwrap()), 3).err, &["--port"]);
}
