//! Every example, run by the real program against a practice site that fails now and then.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::read_to_string;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use dipnet_practice_site::{Options, Site, content};
use serde_json::{Value, json};
use tempfile::TempDir;

const EXAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/jobs");
const EXAMPLES_SITE: &str = "http://127.0.0.1:8642";

struct Practice {
    site: Site,
    dir: TempDir,
}

impl Practice {
    fn new() -> Self {
        let site = Site::start(Options { faults: Some(25), ..Options::default() }).unwrap();
        Self { site, dir: tempfile::tempdir().unwrap() }
    }

    /// The results of a job that ran with success.
    fn after(job: &str, vars: &[&str]) -> Self {
        let practice = Self::new();
        let output = practice.run(job, vars);
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        practice
    }

    fn run(&self, job: &str, vars: &[&str]) -> Output {
        let mut command = self.dipnet();
        command
            .args(["run", &format!("{EXAMPLES}/{job}.toml"), "-o", "out"])
            .arg(format!("--var=site={}", self.site.url()));
        command.args(vars.iter().map(|var| format!("--var={var}"))).output().unwrap()
    }

    /// Runs the command of the examples' README that holds `marker`, and gives the lines that it prints.
    fn readme_command(&self, marker: &str) -> Vec<Value> {
        let example =
            |name| fs::read_to_string(format!("{EXAMPLES}/{name}")).unwrap().replace(EXAMPLES_SITE, self.site.url());
        fs::write(self.dir.path().join("pictures.txt"), example("pictures.txt")).unwrap();
        let readme = example("README.md");
        let line = readme.lines().filter_map(|line| line.strip_prefix("dipnet ")).find(|line| line.contains(marker));
        let output = self.dipnet().args(shlex::split(line.unwrap()).unwrap()).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        json_lines(&String::from_utf8(output.stdout).unwrap())
    }

    fn dipnet(&self) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_dipnet"));
        command.current_dir(&self.dir).env("NO_PROXY", "*").env("no_proxy", "*");
        command
    }

    fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join("out").join(name)
    }

    fn text(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    fn zipped(&self, name: &str, member: &str) -> String {
        let mut archive = zip::ZipArchive::new(File::open(self.path(name)).unwrap()).unwrap();
        read_to_string(archive.by_name(member).unwrap()).unwrap()
    }
}

fn json_lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// The files directly in a folder, by name.
fn files(folder: &Path) -> BTreeMap<String, Vec<u8>> {
    let entries = fs::read_dir(folder).unwrap().map(Result::unwrap).filter(|entry| entry.path().is_file());
    entries.map(|entry| (entry.file_name().into_string().unwrap(), fs::read(entry.path()).unwrap())).collect()
}

#[test]
fn novel() {
    let done = Practice::after("novel", &[]);
    let chapters = || (1..=content::CHAPTERS).map(|n| (content::heading(n), content::chapter(n)));
    let expected = chapters().map(|(heading, text)| (heading + ".txt", text.into_bytes())).collect();
    assert!(files(&done.path("novel")) == expected);
    let book: String = chapters().map(|(heading, text)| format!("{heading}\n{text}\n")).collect();
    assert!(done.text("novel.txt").lines().filter(|line| !line.is_empty()).eq(book.lines()));
}

#[test]
fn skins() {
    for (vars, heroes) in [(&[][..], 20), (&["all=true"], content::HEROES)] {
        let done = Practice::after("skins", vars);
        assert_eq!(fs::read_dir(done.path("skins")).unwrap().count() as u64, heroes);
        let mut rows = 0;
        for hero in 1..=heroes {
            let saved = files(&done.path(&format!("skins/{}", content::name(hero))));
            let pictures: Vec<_> = content::skins(hero).into_iter().filter_map(|(_, picture)| picture).collect();
            assert_eq!(saved.len(), pictures.len());
            assert!(saved.keys().all(|name| name.ends_with(".png") && !name.contains([':', '?', '"'])));
            assert!(
                pictures
                    .iter()
                    .map(|&n| content::picture(n))
                    .all(|picture| saved.values().any(|file| *file == picture))
            );
            rows += pictures.len();
        }
        assert_eq!(done.text("skins.csv").lines().count(), 1 + rows);
    }
}

#[test]
fn gbk_novel() {
    let done = Practice::after("gbk-novel", &[]);
    let member = |name: &str| done.zipped("江上拾遗录.epub", &format!("book/{name}.xhtml"));
    assert_eq!(member("contents").matches("<li>").count() as u64, content::GBK_CHAPTERS);
    for n in 1..=content::GBK_CHAPTERS {
        let text: String = content::gbk_chapter(n).concat().iter().map(|line| format!("<p>{line}</p>\n")).collect();
        let chapter = member(&n.to_string());
        assert!(chapter.contains(&format!("<body>\n<h2>{}</h2>\n{text}</body>", content::heading(n))), "{chapter}");
    }
}

#[test]
fn ranking() {
    let done = Practice::after("ranking", &[]);
    let table = done.text("ranking.csv");
    let rows: Vec<_> = table.lines().collect();
    assert_eq!(rows[0], "\u{feff}rank,title,score,votes,link,director,year,plot");
    assert_eq!(rows.len() as u64, 1 + content::FILMS);
    let (title, director, plot) = (content::title(31), content::name(31), content::paragraphs(31, 1).concat());
    assert_eq!(rows[31], format!("31,{title},8.8,683403,{}/ranking/film/31,{director},1991,{plot}", done.site.url()));
    let sheet = done.zipped("ranking.xlsx", "xl/worksheets/sheet1.xml");
    assert!(sheet.matches("</row>").count() == rows.len() && sheet.contains(&plot) && sheet.contains("<v>683403</v>"));
}

#[test]
fn login() {
    let order = |n| format!("A{n:04},{},{}.5\r\n", content::title(n), 1000 + n * 20);
    let orders: String = (1..=content::ORDERS).map(order).collect();
    assert_eq!(Practice::after("login", &[]).text("orders.csv"), format!("\u{feff}order,item,total\r\n{orders}"));
    assert_eq!(Practice::new().run("login", &["password=wrong"]).status.code(), Some(1));
}

#[test]
fn cursor() {
    let done = Practice::after("cursor", &[]);
    let posts = json_lines(&done.text("posts.jsonl"));
    let ids = (0..content::POSTS).map(|n| Some(content::FIRST_POST_ID + n));
    assert!(posts.iter().map(|post| post["id"].as_u64()).eq(ids));
    assert_eq!((&posts[2]["author"], &posts[2]["tags"]), (&json!(content::name(2)), &json!(["游记", "随笔"])));
    assert!(fs::read(done.path("posts.sqlite")).unwrap().starts_with(b"SQLite format 3"));
}

#[test]
fn playlist() {
    let video = fs::read(Practice::after("playlist", &[]).path("video.ts")).unwrap();
    assert!(video.into_iter().eq((1..=content::SEGMENTS).flat_map(content::video_segment)));
}

#[test]
fn list_of_pictures() {
    let practice = Practice::new();
    practice.readme_command("pictures.txt");
    assert!(files(&practice.path("pictures")) == (1..=12).map(|n| (format!("{n}.png"), content::picture(n))).collect());
}

#[test]
fn fifty_pages_and_one_url_a_hundred_times() {
    for (marker, count, least_bytes) in [("[1-50]", 50, 10_000), ("[1-100]", 100, 5)] {
        let lines = Practice::new().readme_command(marker);
        assert_eq!(lines.len(), count);
        assert!(lines.iter().all(|line| line["outcome"] == "ok" && line["bytes"].as_u64() >= Some(least_bytes)));
    }
}

#[test]
fn crawl() {
    let practice = Practice::new();
    practice.readme_command("crawl");
    // The index, the linked pages and one that only the sitemap names, but not the private one.
    assert_eq!(json_lines(&practice.text("docs/pages.jsonl")).len() as u64, content::DOCS + 2);
    let host = practice.site.url().trim_start_matches("http://").replace(':', "_");
    let page = practice.text(&format!("docs/{host}/docs/7.md"));
    assert!(page.contains(&content::paragraphs(7, 1)[0]) && !page.contains('¥'), "{page}");
}
