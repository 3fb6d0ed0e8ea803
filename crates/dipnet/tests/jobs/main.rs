//! The job language, through the public API and against a scripted server.

mod expressions;
mod links;
mod mistakes;
mod paging;
mod requests;
mod rows;

use std::collections::BTreeMap;
use std::path::Path;

use dipnet::{Client, Error, Job, Settings, Summary};
use dipnet_practice_site::scripted::Scripted;
use futures_util::StreamExt;
use serde_json::Value;

fn client() -> Client {
    Client::new(Settings { retries: Some(0), threads: Some(1), proxy: vec![String::new()], ..Settings::default() })
        .unwrap()
}

/// A job with the var `site`. Lines before its first step are further vars.
fn job(server: &Scripted, text: &str) -> Job {
    Job::from_toml(&format!("[vars]\nsite = \"{}\"\n{text}", server.url())).unwrap_or_else(|error| panic!("{error}"))
}

/// The rows of the step `a` as they came, or the first failure.
async fn rows(job: &Job) -> Result<Vec<Value>, Error> {
    client().rows(job, "a").collect::<Vec<_>>().await.into_iter().collect()
}

/// Runs a job, and gives the files that it wrote.
async fn run(job: &Job) -> (Summary, BTreeMap<String, String>) {
    fn read(folder: &Path, prefix: &str, files: &mut BTreeMap<String, String>) {
        for entry in folder.read_dir().unwrap().map(Result::unwrap).filter(|entry| entry.file_name() != ".dipnet") {
            let name = format!("{prefix}{}", entry.file_name().display());
            if entry.path().is_dir() {
                read(&entry.path(), &format!("{name}/"), files);
            } else {
                files.insert(name, std::fs::read_to_string(entry.path()).unwrap());
            }
        }
    }
    let (out, mut files) = (tempfile::tempdir().unwrap(), BTreeMap::new());
    let summary = client().run(job, out.path()).await.unwrap_or_else(|error| panic!("{error}"));
    read(out.path(), "", &mut files);
    (summary, files)
}

fn column(rows: &[Value], name: &str) -> Value {
    rows.iter().map(|row| row[name].clone()).collect()
}

fn lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// Fails with all the cases that went wrong, so that one run shows them.
#[track_caller]
fn assert_none(wrong: &[String]) {
    assert!(wrong.is_empty(), "{}", wrong.join("\n\n"));
}
