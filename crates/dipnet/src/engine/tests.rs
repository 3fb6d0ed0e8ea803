//! Random jobs, stopped at random points between writing, committing and renaming, against an unbroken run.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicI64;

use dipnet_practice_site::scripted::{Answer, Scripted};
use fastrand::Rng;
use serde_json::json;

use crate::{Client, Error, Job, RunOptions, Settings, Summary};

fn site() -> Scripted {
    Scripted::start(|request| {
        let number = |name| request.query(name).map_or(0, |text| text.parse::<u64>().unwrap());
        match request.path.as_str() {
            "/list" => {
                let ids = (0..number("size")).map(|n| number("shelf") * 1000 + number("page") * 100 + n);
                let items: Vec<_> =
                    ids.map(|id| json!({"id": id, "name": format!("名{}", id % number("names"))})).collect();
                Answer::json(json!({"items": items, "next": (number("page") < 2).then(|| number("page") + 1)}))
            }
            "/item" if number("id") == number("lost") => Answer::status(404),
            "/item" => Answer::json(json!({"text": format!("text of {}", number("id"))})),
            _ => {
                // One file is large enough to be streamed under a journal.
                let (mut chance, len) =
                    (Rng::with_seed(number("id")), if number("id") == 1101 { 700_000 } else { 3000 });
                Answer::ranged(request, &std::iter::repeat_with(|| chance.u8(1..)).take(len).collect::<Vec<_>>(), "v1")
            }
        }
    })
}

fn random_job(site: &str, chance: &mut Rng) -> String {
    let (shelves, size, names) = (chance.u8(1..4), chance.u8(2..6), [3, 1000][chance.usize(..2)]);
    let lost = if chance.u8(..4) == 0 { 1100 } else { 7 };
    let mut either = |lines: &[&str]| {
        lines.iter().filter(|_| chance.u8(..4) > 0).map(|line| format!("{line}\n")).collect::<String>()
    };
    let text_outputs = either(&[
        r#"save = { path = "texts/{{ name }}.txt", text = "{{ text }}" }"#,
        r#"join = [{ path = "book.txt", heading = "{{ name }}", text = "{{ text }}" }, { path = "{{ shelf }}.txt", text = "{{ text }}" }]"#,
        r#"records = [{ path = "items.jsonl", columns = ["id", "text"] }, { path = "kept.csv", columns = ["id"], keep = true }]"#,
    ]);
    let byte_outputs = either(&[r#"save = "files/{{ shelf }}/{{ name }}.bin""#, r#"join.path = "all.bin""#]);
    format!(
        r#"
        [vars]
        page = 1
        [step.list]
        for.shelf = {{ from = 1, to = {shelves} }}
        url = "{site}/list?shelf={{{{ shelf }}}}&page={{{{ page }}}}&size={size}&names={names}"
        each = "json.items"
        next.page = "json.next"
        fields = "it"
        records = "list.csv"
        [step.text]
        from = "list"
        url = "/item?id={{{{ id }}}}&lost={lost}"
        fields.text = "json.text"
        {text_outputs}
        [step.file]
        from = "list"
        url = "/file?id={{{{ id }}}}"
        {byte_outputs}"#
    )
}

fn files_below(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files_below(&path) } else { vec![path] }).collect()
}

/// Contents by name. Which twin is `name (2)` depends on timing, so twins are one sorted list.
fn outputs(out: &Path) -> BTreeMap<String, Vec<Vec<u8>>> {
    let (mut outputs, number) = (BTreeMap::<_, Vec<_>>::new(), regex::Regex::new(r" \(\d+\)").unwrap());
    for path in files_below(out).into_iter().filter(|path| !path.starts_with(out.join(".dipnet"))) {
        let name = number.replace(path.strip_prefix(out).unwrap().to_str().unwrap(), "").into_owned();
        let twins = outputs.entry(name).or_default();
        twins.push(fs::read(path).unwrap());
        twins.sort();
    }
    outputs
}

/// Spoils what was never synced: saved files, parts, pieces and journals.
fn cut_power(out: &Path, chance: &mut Rng) {
    let unsynced =
        ["texts", "files", ".dipnet/parts", ".dipnet/pieces", ".dipnet/partial"].map(|folder| out.join(folder));
    let mut paths: Vec<_> =
        unsynced.iter().filter(|folder| folder.exists()).flat_map(|folder| files_below(folder)).collect();
    paths.sort();
    for path in paths {
        let mut content = fs::read(&path).unwrap();
        let kept = chance.usize(..=content.len());
        match chance.u8(..6) {
            0 => content.clear(),
            1 => content.truncate(kept),
            2 => content[kept..].fill(0),
            3 => {
                fs::remove_file(path).unwrap();
                continue;
            }
            _ => continue,
        }
        fs::write(path, content).unwrap();
    }
}

async fn run(job: &Job, out: &Path, crash_after: i64) -> Result<Summary, Error> {
    let client = Client::new(Settings { per_host: Some(3), threads: Some(2), ..Settings::default() })?;
    let fuse = Some(Arc::new(AtomicI64::new(crash_after)));
    client.start(job, RunOptions { out: Some(out.into()), fuse, ..RunOptions::default() })?.finish().await
}

async fn stop_at_random(seeds: std::ops::Range<u64>, power_cuts: bool) {
    let (site, mut crashes) = (site(), 0);
    for seed in seeds {
        let mut chance = Rng::with_seed(seed);
        let job = Job::from_toml(&random_job(site.url(), &mut chance)).unwrap();
        let (unbroken, broken) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let expected = run(&job, unbroken.path(), i64::MAX).await.unwrap();
        let mut summary = None;
        for attempt in 0.. {
            match run(&job, broken.path(), if attempt < 12 { chance.i64(0..14) } else { i64::MAX }).await {
                Ok(ended) => summary = Some(ended),
                Err(error) => assert_eq!(error.to_string(), "crashed", "seed {seed}"),
            }
            if summary.is_some() {
                break;
            }
            crashes += 1;
            if power_cuts && chance.u8(..3) == 0 {
                cut_power(broken.path(), &mut chance);
            }
        }
        let counts = |summary: Summary| (summary.ok, summary.failed, summary.skipped, summary.saved);
        assert_eq!(summary.map(counts), Some(counts(expected)), "seed {seed}");
        let (found, expected) = (outputs(broken.path()), outputs(unbroken.path()));
        assert_eq!(found.keys().collect::<Vec<_>>(), expected.keys().collect::<Vec<_>>(), "seed {seed}");
        let differing: Vec<_> = expected.keys().filter(|&name| found[name] != expected[name]).collect();
        assert!(differing.is_empty(), "seed {seed}: {differing:?}");
    }
    assert!(crashes > 20, "only {crashes} runs were stopped");
}

#[tokio::test]
async fn a_job_stopped_anywhere_ends_as_an_unbroken_one() {
    stop_at_random(0..12, false).await;
}

#[tokio::test]
async fn a_power_cut_loses_nothing() {
    stop_at_random(100..112, true).await;
}
