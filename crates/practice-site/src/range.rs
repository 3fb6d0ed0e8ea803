//! Byte ranges, as both servers answer them.

use std::ops::Range;

/// What to send for a request that may name a range.
pub(crate) struct Slice {
    pub status: u16,
    pub bytes: Range<u64>,
    pub headers: Vec<(&'static str, String)>,
}

/// Answers one `Range` of a file of `len` bytes, or all of it if `If-Range` names another version.
pub(crate) fn slice(range: Option<&str>, if_range: Option<&str>, len: u64, version: &str) -> Slice {
    let etag = format!("\"{version}\"");
    let asked = range.filter(|_| if_range.is_none_or(|tag| tag == etag)).and_then(|range| parse(range, len));
    let mut headers = vec![("ETag", etag), ("Accept-Ranges", "bytes".to_owned())];
    match asked {
        None => Slice { status: 200, bytes: 0..len, headers },
        Some(bytes) if bytes.is_empty() => {
            headers.push(("Content-Range", format!("bytes */{len}")));
            Slice { status: 416, bytes: 0..0, headers }
        }
        Some(bytes) => {
            headers.push(("Content-Range", format!("bytes {}-{}/{len}", bytes.start, bytes.end - 1)));
            Slice { status: 206, bytes, headers }
        }
    }
}

fn parse(range: &str, len: u64) -> Option<Range<u64>> {
    Some(match range.strip_prefix("bytes=")?.split_once('-')? {
        ("", tail) => len.saturating_sub(tail.parse().ok()?)..len,
        (first, "") => first.parse().ok()?..len,
        (first, last) => first.parse().ok()?..len.min(last.parse::<u64>().ok()?.saturating_add(1)),
    })
}
