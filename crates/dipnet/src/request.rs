//! A request, and the head of its reply: what jobs, hosts and HTTP pass between them.

use std::borrow::Cow;
use std::cell::RefCell;
use std::sync::{Arc, LazyLock};

use bytes::Bytes;
use http::{HeaderMap, Method};
use regex::Regex;
use url::{EncodingOverride, ParseError, Position, Url};

use crate::reply_headers::ReplyHeaders;

/// Everything needed to make one attempt.
#[derive(Clone, Debug)]
pub(crate) struct Outgoing {
    pub method: Method,
    pub url: Arc<Url>,
    /// The request's own headers, which beat those of the settings.
    pub headers: HeaderMap,
    pub body: Bytes,
    /// The page that the URL came from.
    pub referer: Option<Arc<Url>>,
    /// The URL came from a public host's reply, so it may not reach a private address.
    pub guarded: bool,
    /// `Authorization` and `Cookie` from the settings may go to this URL's origin.
    pub trusted: bool,
}

impl Outgoing {
    /// A GET for a URL that the user gave.
    pub fn get(url: Url) -> Self {
        Self {
            method: Method::GET,
            url: Arc::new(url),
            headers: HeaderMap::new(),
            body: Bytes::new(),
            referer: None,
            guarded: false,
            trusted: true,
        }
    }
}

/// Parses a URL whose query is in `encoding`.
pub(crate) fn parse_url(text: &str, base: Option<&Url>, encoding: EncodingOverride<'_>) -> Result<Url, ParseError> {
    // URLs come in runs on one host, and most of parsing goes to the host.
    thread_local!(static LAST: RefCell<Option<Url>> = const { RefCell::new(None) });
    let options = Url::options().encoding_override(encoding);
    LAST.with_borrow_mut(|last| {
        if let Some(last) = last
            && let Some(path) = text.strip_prefix(&last[..Position::BeforePath])
            && matches!(path.as_bytes(), [b'/', first, ..] if first.is_ascii_alphanumeric())
        {
            return options.base_url(Some(last)).parse(path);
        }
        let url = options.base_url(base).parse(text)?;
        *last = matches!(url.scheme(), "http" | "https").then(|| url.clone());
        Ok(url)
    })
}

/// A text with the password of each URL in it hidden, even of one too broken to parse.
pub(crate) fn mask_passwords(text: &str) -> Cow<'_, str> {
    static PASSWORD: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(//[^/?#:\s]*:)[^/?#\s]*@").expect("a valid pattern"));
    if text.contains('@') { PASSWORD.replace_all(text, "${1}***@") } else { text.into() }
}

/// The status line and headers of the last reply of an attempt.
#[derive(Clone, Debug)]
pub(crate) struct Head {
    /// After redirects.
    pub url: Arc<Url>,
    pub status: u16,
    pub headers: ReplyHeaders,
    /// The reply came from a public address, or was led to by one.
    pub public: bool,
}

impl Head {
    /// A header's value, if it is there and is text.
    pub fn header(&self, name: impl AsRef<str>) -> Option<&str> {
        std::str::from_utf8(self.headers.get(name)?).ok()
    }
}

/// How to load a page in the browser.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Render {
    /// A CSS selector to wait for; without one, a quiet network is awaited.
    pub wait_for: Option<String>,
    /// The most times to scroll to the bottom for more.
    pub scroll: u32,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_does_not_depend_on_the_one_before() {
        let origins = ["http://a.test", "http://a.test:81", "http://u:p@a.test", "https://a.test", "ftp://a.test"];
        let rests =
            ["", "/", "/b/c?d#e", "/b/../../c", "//b.test/c", "/\\b.test", "/\t/b.test", "1/b", "@b.test/c", "/西"];
        let texts: Vec<_> = origins.iter().flat_map(|origin| rests.map(|rest| format!("{origin}{rest}"))).collect();
        let base = Url::parse("http://base.test/x/y").unwrap();
        for (before, text) in texts.iter().flat_map(|before| texts.iter().map(move |text| (before, text))) {
            parse_url(before, None, None).unwrap();
            assert_eq!(parse_url(text, Some(&base), None), base.join(text), "after {before}");
        }
    }
}
