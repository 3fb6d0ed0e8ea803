//! Prints how fast one thread reads the UTF-8 HTML files that are named as arguments.

use std::error::Error;
use std::hint::black_box;
use std::sync::Arc;
use std::time::{Duration, Instant};

use dipnet_html::{Selection, scan_page};
use encoding_rs::UTF_8;
use url::Url;

const ROUNDS: usize = 9;

fn main() -> Result<(), Box<dyn Error>> {
    let pages = std::env::args().skip(1).map(std::fs::read_to_string).collect::<Result<Vec<_>, _>>()?;
    let url = Arc::new(Url::parse("http://127.0.0.1/manual/page.html")?);
    let parse = |page: &str| Selection::parse_html(page, url.clone(), UTF_8);
    report("tree", &pages, parse)?;
    report("tree and three selectors", &pages, |page| {
        let tree = parse(page)?;
        Ok((tree.css("title")?.text(), tree.css("h2")?.texts(), tree.css("div pre")?.len()))
    })?;
    report("title and resolved links", &pages, |page| Ok(scan_page(page, &url, UTF_8)))?;
    Ok(())
}

fn report<T>(
    task: &str,
    pages: &[String],
    read: impl Fn(&str) -> Result<T, dipnet_html::Error>,
) -> Result<(), dipnet_html::Error> {
    let mut best = Duration::MAX;
    for _ in 0..ROUNDS {
        let start = Instant::now();
        for page in pages {
            black_box(read(page)?);
        }
        best = best.min(start.elapsed());
    }
    let bytes: usize = pages.iter().map(String::len).sum();
    println!("{task}: {:.0} MB/s", bytes as f64 / 1e6 / best.as_secs_f64());
    Ok(())
}
