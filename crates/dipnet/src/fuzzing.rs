//! The ways in for the fuzz targets. Any input must give a result or an error, and never a panic.

use std::sync::Arc;

use bytes::Bytes;

use url::Url;

use crate::extract::{filename, follow, json, sitemap};
use crate::job::Input;
use crate::job::list::{List, UrlColumn};
use crate::job::pattern::Pattern;
use crate::output::name;
use crate::reply_headers::ReplyHeaders;
use crate::request::Head;
use crate::{Job, Reply, Settings};

const HEADERS: [&str; 7] =
    ["content-type", "content-disposition", "link", "set-cookie", "content-encoding", "retry-after", "ratelimit"];

fn head(headers: ReplyHeaders) -> Head {
    let url = Url::parse("http://www.site.test/a/b").expect("a valid URL");
    Head { url: Arc::new(url), status: 200, headers, public: false }
}

/// The first line is the value of every header that is parsed, and the rest is the body.
pub fn reply(data: &[u8]) {
    let (line, body) = data.split_at(memchr::memchr(b'\n', data).unwrap_or(0));
    let lines = HEADERS.map(|name| [name.as_bytes(), b":", line, b"\n"].concat()).concat();
    let head = head(ReplyHeaders::parse(lines.as_slice().into()));
    let body = Bytes::copy_from_slice(body.get(1..).unwrap_or_default());
    crate::http::fuzzing::parse(&head, body.clone());
    crate::host::robots::Rules::parse(&body, "dipnet").allow(&head.url);
    let listed = sitemap::read(&body, &head.url).into_iter().flat_map(|sitemap| sitemap.pages);
    listed.map(follow::normalise).for_each(|url| drop((follow::is_trap(&url), name::page_path(&url, "md"))));
    let reply = Reply::new(head, body, None);
    drop((reply.next(), filename::check_promise("a.jpg", reply.bytes())));
    if let Ok(path) = name::clean_path(&name::segment(&reply.filename())) {
        assert!(path.len() <= 255 && !path.contains(['/', '\\']) && path != "..", "{path}");
    }
    if let Ok(value) = reply.json_value() {
        let mut written = Vec::new();
        json::write(&value, &mut written);
        assert!(json::parse(std::str::from_utf8(&written).expect("JSON is UTF-8")).is_ok());
    }
}

/// The text is a job file, and then an expression and a template in one.
pub fn job(text: &str) {
    let page = Bytes::from_static(br#"{"a": [1, 2.5, "<p>x", null, {"b": true}]}"#);
    let reply = Reply::new(head(ReplyHeaders::default()), page, None);
    let step = |key, value: String| Job::new().step(crate::Step::new("a").url("http://site.test/").set(key, value));
    // A job that reads a list could name any file.
    let file = Job::from_toml(text).ok().filter(|_| !text.contains("input") && !text.contains('\\'));
    let jobs = [step("fields.x", text.into()), step("url", format!("http://site.test/{text}"))];
    for plan in file.into_iter().chain(jobs).filter_map(|job| job.compile(&Settings::default()).ok()) {
        for (step, input) in plan.steps.iter().map(|step| (step, Input::default())) {
            drop(step.request(&input).map(|request| step.extract(&input, Some((&request, &reply)))));
        }
    }
}

/// The bytes are a list file, and a URL with ranges.
pub fn list(data: &[u8]) {
    if let Ok(pattern) = Pattern::parse(&String::from_utf8_lossy(data)) {
        [0, pattern.len().saturating_sub(1)].into_iter().for_each(|n| drop(pattern.get(n)));
    }
    let file = tempfile::NamedTempFile::new().expect("a temporary file");
    std::fs::write(&file, data).expect("room for it");
    for column in [UrlColumn::Find, UrlColumn::NotNeeded] {
        List::open(file.path(), column).and_then(|list| list.rows()).into_iter().flatten().for_each(drop);
    }
}
