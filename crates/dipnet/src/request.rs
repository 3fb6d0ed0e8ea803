//! A request, and the head of its reply: what jobs, hosts and HTTP pass between them.

use std::sync::Arc;

use bytes::Bytes;
use http::{HeaderMap, Method};
use url::Url;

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

/// The status line and headers of the last reply of an attempt.
#[derive(Clone, Debug)]
pub(crate) struct Head {
    /// After redirects.
    pub url: Arc<Url>,
    pub status: u16,
    pub headers: HeaderMap,
    /// The reply came from a public address, or was led to by one.
    pub public: bool,
}

impl Head {
    /// A header's value, if it is there and is text.
    pub fn header(&self, name: impl http::header::AsHeaderName) -> Option<&str> {
        std::str::from_utf8(self.headers.get(name)?.as_bytes()).ok()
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
