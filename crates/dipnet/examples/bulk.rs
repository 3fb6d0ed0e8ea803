//! Each of the library's verbs on many URLs of the practice site. It prints how many succeeded, and
//! `bench/wide.py` times it.
//!
//! With `dipnet demo --serve` running: `cargo run --release --example bulk -- gather http://127.0.0.1:8642 1000`

use std::error::Error;
use std::future::ready;

use dipnet::{Client, Job, Reply, Settings};
use futures_util::{StreamExt, TryStreamExt, stream};
use serde::Deserialize;

const AT_ONCE: usize = 64;
const USAGE: &str = "usage: bulk get|gather|as-completed|css|rows|download SITE COUNT";
const JOB: &str = r#"
[vars]
site = ""
count = 0

[step.item]
for.n = { from = 1, to = "count" }
url = "{{ site }}/api/item/{{ n }}"
fields.name = "json.name"
"#;

#[derive(Deserialize)]
struct Item {
    name: String,
}

fn has_name(reply: Result<Reply, dipnet::Error>) -> bool {
    reply.and_then(|reply| reply.json::<Item>()).is_ok_and(|item| !item.name.is_empty())
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [verb, site, count] = arguments.as_slice() else { return Err(USAGE.into()) };
    let last: usize = count.parse()?;
    let urls = |folder: &str| {
        let folder = format!("{site}/{folder}");
        (1..=last).map(move |n| format!("{folder}/{n}"))
    };
    let client = &Client::new(Settings { per_host: Some(AT_ONCE), ..Settings::default() })?;

    let succeeded = match verb.as_str() {
        "get" => {
            let calls = stream::iter(urls("api/item")).map(|url| async move { has_name(client.get(&url).await) });
            calls.buffer_unordered(AT_ONCE).filter(|&named| ready(named)).count().await
        }
        "gather" => client.gather(urls("api/item")).await.into_iter().map(has_name).filter(|&named| named).count(),
        "as-completed" => {
            client.as_completed(urls("api/item")).map(has_name).filter(|&named| ready(named)).count().await
        }
        "css" => {
            let headings = client.as_completed(urls("page")).map(|page| page?.css("h1"));
            headings.try_fold(0, async |count, heading| Ok(count + heading.len())).await?
        }
        "rows" => {
            let job = Job::from_toml(JOB)?.var("site", site)?.var("count", count)?;
            client.rows::<Item>(&job, "item").try_fold(0, async |count, _| Ok(count + 1)).await?
        }
        "download" => client.download(urls("bytes/1000"), "out").await?.ok as usize,
        _ => return Err(USAGE.into()),
    };
    println!("{succeeded}");
    Ok(())
}
