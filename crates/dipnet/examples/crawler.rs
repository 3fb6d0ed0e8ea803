//! Crawls the practice site's manual, and prints each page's title.

use dipnet::{Client, Job, Settings, Step};
use futures_util::StreamExt;

#[derive(serde::Deserialize)]
struct Page {
    title: String,
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let site = dipnet_practice_site::Site::start(Default::default())?;
    let step = Step::new("page").url(format!("{}/docs/", site.url()));
    let job = Job::new()
        .step(step.set("follow.links", "css('a')").set("follow.include", "/docs/").field("title", "css('title').text"));
    let mut pages = Client::new(Settings::default())?.rows::<Page>(&job, "page");
    while let Some(page) = pages.next().await {
        println!("{}", page?.title);
    }
    Ok(())
}
