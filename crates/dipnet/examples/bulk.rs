//! Each of the client's verbs on the practice site (`dipnet demo --serve`): bulk VERB SITE COUNT
//!
//! Prints how many requests succeeded. `bench/wide.py` times it.

use std::future::ready;

use dipnet::{Client, Job, Reply, Settings, Step};
use futures_util::{StreamExt, stream};

type Failure = Box<dyn std::error::Error>;

#[derive(serde::Deserialize, serde::Serialize)]
struct Item {
    name: String,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Failure> {
    let [verb, site, count]: [String; 3] =
        std::env::args().skip(1).collect::<Vec<_>>().try_into().map_err(|_| "usage: bulk VERB SITE COUNT")?;
    let count: i64 = count.parse()?;
    let client = Client::new(Settings { per_host: Some(64), ..Settings::default() })?;
    let urls = |path: &'static str, end: &'static str| {
        let site = site.clone();
        (1..=count).map(move |n| format!("{site}{path}{n}{end}"))
    };
    let is_item = |reply: Result<Reply, _>| reply.and_then(|reply| reply.json::<Item>()).is_ok();
    let step = Step::new("item").for_range("n", 1..=count).url(format!("{site}/api/item/{{{{ n }}}}"));
    let rows = |step| client.rows::<Item>(&Job::new().step(step), "item").filter(|row| ready(row.is_ok()));

    let succeeded = match verb.as_str() {
        "get" => {
            let gets = stream::iter(urls("/api/item/", "")).map(async |url| is_item(client.get(&url).await));
            gets.buffer_unordered(64).filter(|&ok| ready(ok)).count().await
        }
        "css" => {
            let has_heading = |page: Reply| page.css("h1").is_ok_and(|heading| !heading.is_empty());
            client
                .as_completed(urls("/page/", ""))
                .map(|page| page.is_ok_and(has_heading))
                .filter(|&ok| ready(ok))
                .count()
                .await
        }
        "gather" => client.gather(urls("/api/item/", "")).await.into_iter().map(is_item).filter(|&ok| ok).count(),
        "as-completed" => {
            let results = client.as_completed(urls("/api/item/", "")).map(is_item);
            results.filter(|&ok| ready(ok)).count().await
        }
        "rows" => rows(step.field("name", "json.name")).count().await,
        "closure" => rows(step.extract(|reply, _| Ok(vec![reply.json::<Item>()?]))).count().await,
        "download" => client.download(urls("/bytes/1000/", ".bin"), "out").await?.ok as usize,
        _ => return Err("the verbs are get, gather, as-completed, css, rows, closure and download".into()),
    };
    println!("{succeeded}");
    Ok(())
}
