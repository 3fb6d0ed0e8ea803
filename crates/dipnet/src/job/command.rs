//! The jobs that `download`, `fetch` and `crawl` stand for.

use std::path::PathBuf;
use std::sync::Arc;

use foldhash::HashMap;
use serde_json::json;

use super::list::{self, List, UrlColumn};
use super::pattern::Pattern;
use super::{Job, Step};
use crate::Error;
use crate::stored::{hash, mix};

/// Where a command's URLs come from, in this order.
#[derive(Clone, Debug, Default)]
pub struct Urls {
    /// URLs that may hold ranges and sets, such as `[1-50]` and `{a,b}`.
    pub patterns: Vec<String>,
    /// URLs that are taken as they are.
    pub plain: Vec<String>,
    /// A list file, or `-` for standard input.
    pub list: Option<PathBuf>,
    /// The list's column of URLs, if it is not to be found by name or content.
    pub url_column: Option<String>,
}

/// The options of [`Job::fetch`].
#[derive(Clone, Debug, Default)]
pub struct Fetch {
    /// Names and expressions, for [`Outcome::fields`](crate::Outcome).
    pub fields: Vec<(String, String)>,
    /// Loads each page in Chromium.
    pub render: bool,
}

/// The options of [`Job::crawl`].
#[derive(Clone, Debug, Default)]
pub struct Crawl {
    /// The most links away from a start URL.
    pub depth: Option<u32>,
    /// The most pages to record.
    pub max_pages: Option<u64>,
    /// Regular expressions, of which a URL must match one.
    pub include: Vec<String>,
    /// Regular expressions, of which a URL must match none.
    pub exclude: Vec<String>,
    /// Also starts from the sitemaps that robots.txt names.
    pub sitemap: bool,
    /// Saves each page as received.
    pub save: bool,
    /// Saves each page's main content as Markdown.
    pub markdown: bool,
    /// Names and expressions to add to each line of `pages.jsonl`.
    pub fields: Vec<(String, String)>,
    /// Loads each page in Chromium.
    pub render: bool,
}

#[derive(Clone)]
pub(super) struct Command {
    pub urls: Arc<Urls>,
    pub verb: Verb,
}

#[derive(Clone)]
pub(super) enum Verb {
    Download,
    Fetch,
    Crawl(Crawl),
}

impl Job {
    /// Saves each URL once, under the server's name for it or the template `name`.
    pub fn download(urls: Urls, name: Option<String>) -> Self {
        let step = Step::new("download").save(name.unwrap_or_else(|| "{{ reply.filename }}".into()));
        Self::of_command(urls, Verb::Download, step, &[], false)
    }

    /// Asks for each URL, repeats included, and writes nothing.
    pub fn fetch(urls: Urls, fetch: Fetch) -> Self {
        Self::of_command(urls, Verb::Fetch, Step::new("fetch"), &fetch.fields, fetch.render)
    }

    /// Follows the links under each URL's folder, and writes `pages.jsonl`.
    pub fn crawl(urls: Urls, crawl: Crawl) -> Self {
        let follow =
            json!({ "links": "none", "depth": crawl.depth, "include": crawl.include, "exclude": crawl.exclude });
        let step = Step::new("crawl").set("follow", follow).records("pages.jsonl");
        Self::of_command(urls, Verb::Crawl(crawl.clone()), step, &crawl.fields, crawl.render)
    }

    fn of_command(urls: Urls, verb: Verb, step: Step, fields: &[(String, String)], render: bool) -> Self {
        let step =
            fields.iter().fold(step.set("render", render), |step, (name, expression)| step.field(name, expression));
        Self { command: Some(Command { urls: Arc::new(urls), verb }), ..Self::new().step(step) }
    }
}

/// A command's URLs, ready to be read.
pub(super) struct Given {
    pub urls: Arc<Urls>,
    pub patterns: Vec<Arc<Pattern>>,
    pub list: Option<List>,
    /// The field that holds the URL.
    pub column: Arc<str>,
}

impl Command {
    pub fn open(&self) -> Result<Given, Error> {
        let urls = self.urls.clone();
        let patterns = urls.patterns.iter().map(|url| Pattern::parse(url).map(Arc::new)).collect::<Result<_, _>>()?;
        let wanted = urls.url_column.clone().map_or(UrlColumn::Find, UrlColumn::Named);
        let list = urls.list.as_deref().map(|path| List::open(path, wanted)).transpose()?;
        let column = list.as_ref().and_then(List::url_column).cloned().unwrap_or_else(|| "line".into());
        Ok(Given { urls, patterns, list, column })
    }

    /// Tells this job from others of its verb. A list on standard input has only its content to be known by.
    pub fn identity(&self, given: &Given) -> u128 {
        let urls = &self.urls;
        let list = match urls.list.as_ref().zip(given.list.as_ref()) {
            Some((path, list)) => std::fs::canonicalize(path)
                .ok()
                .filter(|path| path.is_file())
                .map_or(list.digest(), |path| hash(path.as_os_str().as_encoded_bytes())),
            None => 0,
        };
        mix(&[given.arguments(), list])
    }

    pub fn label(&self, verb: &str) -> String {
        let list = self.urls.list.iter().map(|path| format!("-i {}", path.display()));
        let mut all = self.urls.patterns.iter().chain(&self.urls.plain).cloned().chain(list);
        format!("{verb} {}{}", all.next().unwrap_or_default(), if all.next().is_some() { " …" } else { "" })
    }
}

impl Given {
    pub fn arguments(&self) -> u128 {
        hash(crate::stored::encode(&(&self.urls.patterns, &self.urls.plain, &self.urls.url_column)))
    }

    pub fn count(&self) -> u64 {
        let listed = self.list.as_ref().map_or(0, List::estimate);
        self.patterns
            .iter()
            .map(|pattern| pattern.len())
            .fold(self.urls.plain.len() as u64 + listed, u64::saturating_add)
    }

    /// Whether all the URLs are sure to be on one host.
    pub fn has_one_host(&self) -> bool {
        let start = |url: &'_ str| url.splitn(4, '/').take(3).collect::<Vec<_>>().join("/");
        let mut starts = self.urls.patterns.iter().map(|url| start(url));
        let first = starts.next().filter(|first| !first.contains(['[', '{']));
        self.list.is_none()
            && self.urls.plain.is_empty()
            && first.is_some_and(|first| starts.all(|other| other == first))
    }

    /// What looks wrong with the URLs.
    pub fn doubts(&self) -> impl Iterator<Item = String> {
        let empty = self.list.as_ref().filter(|list| list.rows().is_ok_and(|mut rows| rows.next().is_none()));
        let empty = empty.and(self.urls.list.as_deref()).map(|path| format!("{} has no URLs", list::name(path)));
        empty.into_iter().chain(self.same_page())
    }

    /// The first `most` URLs of each source.
    pub fn first_urls(&self, most: usize) -> impl Iterator<Item = String> {
        let expanded =
            self.patterns.iter().flat_map(move |pattern| (0..pattern.len()).take(most).map(|n| pattern.get(n)));
        let listed = self.list.iter().filter_map(|list| list.rows().ok()).flatten().take(most);
        let listed = listed.filter_map(|(_, row)| Some(row.ok()?.get(&self.column)?.as_str()?.to_owned()));
        expanded.chain(self.urls.plain.iter().take(most).cloned()).chain(listed)
    }

    /// Tells of URLs, among the first of each source, that differ only after `#`.
    fn same_page(&self) -> Option<String> {
        let mut pages = HashMap::<String, String>::default();
        self.first_urls(20).find_map(|url| {
            let page = url.split('#').next().unwrap_or_default().to_owned();
            let other = pages.insert(page, url.clone()).filter(|other| *other != url)?;
            Some(format!("{other} and {url} differ only after `#`, which is never sent, so they ask for the same page"))
        })
    }
}
