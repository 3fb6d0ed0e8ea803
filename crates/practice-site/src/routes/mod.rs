//! Which path gives what. A route that returns `None` is a 404.

mod api;
mod articles;
mod gbk;
mod ranking;
mod shop;

use std::ops::RangeInclusive;
use std::time::Duration;

use hyper::Method;

use crate::content::{self, SEGMENTS};
use crate::message::{Reply, Request};
use crate::range;

/// The largest number in a path, which leaves room for arithmetic on it.
const ANY: u64 = 1 << 40;

pub(crate) fn reply(request: &Request) -> Reply {
    route(request).unwrap_or_else(|| Reply::status(404))
}

fn route(request: &Request) -> Option<Reply> {
    let path: Vec<&str> = request.head.uri.path().split('/').skip(1).collect();
    Some(match path[..] {
        [""] => Reply::page("dipnet practice site", include_str!("index.html")),
        ["api", "item", id] => api::item(number(id, "", 0..=ANY)?),
        ["api", "items", page] => api::items(number(page, "", 1..=ANY)?),
        ["api", "feed"] => api::feed(request)?,
        ["api", "pc", "getCatalog"] => api::catalog(request)?,
        ["api", "pc", "getChapterContent"] => api::chapter(request)?,
        ["images", "lol", "act", "img", "js", "heroList", "hero_list.js"] => api::heroes(),
        ["images", "lol", "act", "img", "js", "hero", file] => api::hero(request, file)?,
        ["pictures", file] => Reply::new("image/png", content::picture(number(file, ".png", 0..=ANY)?)),
        ["gbk", file] => gbk::page(file)?,
        ["ranking", ""] => ranking::list(request)?,
        ["ranking", "film", id] => ranking::film(id)?,
        ["login"] if request.head.method == Method::POST => shop::log_in(request),
        ["login"] => shop::form(""),
        ["orders"] => shop::orders(request)?,
        ["video", "list.m3u8"] => playlist(),
        ["video", file] => Reply::new("video/mp2t", content::video_segment(number(file, ".ts", 1..=SEGMENTS)?)),
        ["page", page] => articles::page(number(page, "", 0..=ANY)?),
        ["tree", size, page] => articles::tree(number(size, "", 1..=ANY)?, page)?,
        ["docs", file] => articles::docs(file)?,
        ["robots.txt"] => articles::robots(request)?,
        ["sitemap.xml"] => articles::sitemap(request)?,
        ["bytes", size, name] => bytes(request, number(size, "", 0..=ANY)?, name),
        ["status", status] => Reply::status(number(status, "", 200..=599)? as u16),
        ["slow", wait] => Reply::text("done\n").after(Duration::from_millis(number(wait, "", 0..=600_000)?)),
        _ => return None,
    })
}

/// The number before `suffix`, if it is in range.
fn number(text: &str, suffix: &str, range: RangeInclusive<u64>) -> Option<u64> {
    text.strip_suffix(suffix)?.parse().ok().filter(|number| range.contains(number))
}

/// The items, counted from 1, on the page that `?page=` names, and that page's number.
fn paged(request: &Request, total: u64, per_page: u64) -> Option<(RangeInclusive<u64>, u64)> {
    let page = request.query("page").map_or(Some(1), |page| number(&page, "", 1..=total.div_ceil(per_page)))?;
    Some(((page - 1) * per_page + 1..=total.min(page * per_page), page))
}

fn playlist() -> Reply {
    let segments: String = (1..=SEGMENTS).map(|number| format!("#EXTINF:4.0,\n{number}.ts\n")).collect();
    let list = format!("#EXTM3U\n#EXT-X-VERSION:3\n#EXT-X-TARGETDURATION:4\n{segments}#EXT-X-ENDLIST\n");
    Reply::new("application/vnd.apple.mpegurl", list)
}

/// A file of any size, with ranges. Its name decides where in the noise it starts.
fn bytes(request: &Request, size: u64, name: &str) -> Reply {
    let start = u64::from(name.bytes().fold(0_u32, |hash, byte| hash.wrapping_mul(31).wrapping_add(byte.into())));
    let slice = range::slice(request.header("range"), request.header("if-range"), size, "1");
    let stretch = start + slice.bytes.start..start + slice.bytes.end;
    let reply = Reply::repeating("application/octet-stream", content::noise(), stretch).with_status(slice.status);
    slice.headers.iter().fold(reply, |reply, (name, value)| reply.header(name, value))
}
