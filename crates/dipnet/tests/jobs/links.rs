//! `follow` and `crawl`.

use dipnet::{Crawl, Job, Urls};
use dipnet_practice_site::scripted::{Answer, Scripted, Seen};
use serde_json::{Value, json};

use super::{job, lines, rows, run};

fn site(request: &Seen) -> Answer {
    match &*request.path {
        "/d/" => linking(&["a#1", "a#2", "shy", "skip", "data", "mailto:a@b.c"]),
        "/d/a" => linking(&["/d/", "b"]),
        "/d/b" => linking(&["c"]),
        "/d/shy" => Answer::html("<meta name=robots content=nofollow><a href=hidden>x</a>"),
        "/d/data" => Answer::json("[]"),
        _ => Answer::status(404),
    }
}

#[tokio::test]
async fn follow_and_crawl_visit_each_page_once_within_their_bounds() {
    let server = Scripted::start(site);
    let paths = |rows: &[Value]| sorted_paths(&server, rows);
    let text = "[step.a]\nurl = '{{ site }}/d/'\nfields.url = 'reply.url'\nfollow = { links = \"css('a')\", depth = 2, exclude = \"\\bskip\" }";
    assert_eq!(paths(&rows(&job(&server, text)).await.unwrap()), ["/d/", "/d/a", "/d/b", "/d/data", "/d/shy"]);

    let start = Urls { plain: vec![server.url().replace("//", "//me:hunter2@") + "/d/#top"], ..Urls::default() };
    let fields = vec![("links".into(), "css('a') | length".into())];
    let crawl = Crawl { depth: Some(1), exclude: vec!["skip".into()], fields, ..Crawl::default() };
    let pages = lines(&run(&Job::crawl(start, crawl)).await.1["pages.jsonl"]);
    assert_eq!(paths(&pages), ["/d/", "/d/a", "/d/shy"]);
    assert_eq!(
        pages[0],
        json!({ "url": format!("{}/d/", server.url()), "status": 200, "title": "T", "depth": 0, "links": 6 })
    );
}

fn linking(links: &[&str]) -> Answer {
    Answer::html(links.iter().fold("<title>T</title>".to_owned(), |page, link| format!("{page}<a href='{link}'>x</a>")))
}

fn sorted_paths(server: &Scripted, rows: &[Value]) -> Vec<String> {
    let mut paths: Vec<_> = rows.iter().map(|row| row["url"].as_str().unwrap().replace(server.url(), "")).collect();
    paths.sort();
    paths
}

/// The pages recorded, and the number of failures.
async fn crawl(server: &Scripted, starts: &[&str], options: Crawl) -> (Vec<String>, u64) {
    let plain = starts.iter().map(|path| format!("{}{path}", server.url())).collect();
    let (summary, files) = run(&Job::crawl(Urls { plain, ..Urls::default() }, options)).await;
    (sorted_paths(server, &lines(&files["pages.jsonl"])), summary.failed)
}

#[tokio::test]
async fn the_folders_of_all_start_urls_are_one_scope() {
    let server = Scripted::start(|request| match &*request.path {
        "/robots.txt" => Answer::ok("Sitemap: /map.txt"),
        "/map.txt" => {
            let host = request.header("host").unwrap();
            Answer::ok(format!("http://{host}/a/listed\nhttp://{host}/b/listed\nhttp://{host}/c/listed"))
        }
        "/a/" => linking(&["/b/linked", "/c/linked"]),
        "/b" => Answer::redirect("/b/"),
        _ => linking(&[]),
    });
    let (pages, _) = crawl(&server, &["/a/", "/b/", "/b"], Crawl { sitemap: true, ..Crawl::default() }).await;
    assert_eq!(pages, ["/a/", "/a/listed", "/b/", "/b/linked", "/b/listed"]);
}

#[tokio::test]
async fn a_broken_sitemap_fails_unless_it_was_a_guess() {
    for (robots, failures) in [("Sitemap: /sitemap.xml", 1), ("User-agent: *", 0)] {
        let server = Scripted::start(move |request| match &*request.path {
            "/robots.txt" => Answer::ok(robots),
            "/sitemap.xml" => Answer::status(500),
            _ => linking(&[]),
        });
        assert_eq!(crawl(&server, &["/"], Crawl { sitemap: true, ..Crawl::default() }).await.1, failures);
    }
}

#[tokio::test]
async fn a_robots_tag_holds_unless_it_names_another_robot() {
    for (tag, pages) in [("noindex, nofollow", 1), ("otherbot: noindex, nofollow", 2), ("max-snippet: 9, NoFollow", 1)]
    {
        let server = Scripted::start(move |_| linking(&["/a"]).header("X-Robots-Tag", tag));
        assert_eq!(crawl(&server, &["/"], Crawl::default()).await.0.len(), pages, "{tag}");
    }
}

#[tokio::test]
async fn a_chain_goes_on_through_pages_that_links_led_to() {
    let server = Scripted::start(|request| match request.path.strip_prefix("/list/").map(|page| page.parse::<u8>()) {
        Some(Ok(page)) => {
            let next = if page < 4 { format!("<a rel=next href=list/{}></a>", page + 1) } else { String::new() };
            Answer::html(format!("<base href=/><a href=item/{page}></a><a href=list/3></a>{next}"))
        }
        _ => linking(&[]),
    });
    let text = "[step.a]\nurl = '{{ site }}/list/1'\nfields.url = 'reply.url'\nnext = \"css('[rel]').attr('href')\"\n\
                follow = { links = \"css('a:not([rel])::attr(href)').getall()\", depth = 1 }";
    let expected = ["item", "list"].map(|kind| (1..=4).map(move |n| format!("/{kind}/{n}")));
    let found = sorted_paths(&server, &rows(&job(&server, text)).await.unwrap());
    assert_eq!(found, expected.into_iter().flatten().collect::<Vec<_>>());
}
