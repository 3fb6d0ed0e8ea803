//! Requests and replies, as the routes see them.

use std::convert::Infallible;
use std::io;
use std::ops::Range;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use hyper::body::Frame;
use hyper::http::{request, response};

pub(crate) struct Request {
    pub head: request::Parts,
    pub body: Bytes,
}

impl Request {
    pub(crate) fn header(&self, name: &str) -> Option<&str> {
        self.head.headers.get(name)?.to_str().ok()
    }

    pub(crate) fn query(&self, name: &str) -> Option<String> {
        crate::parameter(self.head.uri.query()?.as_bytes(), name)
    }

    pub(crate) fn form(&self, name: &str) -> Option<String> {
        crate::parameter(&self.body, name)
    }

    pub(crate) fn cookie(&self, name: &str) -> Option<&str> {
        self.header("cookie")?.split("; ").find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='))
    }

    /// The site's URL, under the name that the client used.
    pub(crate) fn origin(&self) -> Option<String> {
        Some(url::Url::parse(&format!("http://{}", self.header("host")?)).ok()?.origin().ascii_serialization())
    }
}

pub(crate) struct Reply {
    head: response::Builder,
    body: Body,
    len: u64,
    pub delay: Duration,
}

impl Reply {
    pub(crate) fn new(content_type: &str, content: impl Into<Bytes>) -> Self {
        let content = content.into();
        let all = 0..content.len() as u64;
        Self::repeating(content_type, content, all)
    }

    /// A stretch of `pattern` repeated without end, which costs no memory however long it is.
    pub(crate) fn repeating(content_type: &str, pattern: Bytes, stretch: Range<u64>) -> Self {
        let head = hyper::Response::builder().header("content-type", content_type);
        let len = stretch.end - stretch.start;
        Self { head, body: Body { pattern, left: stretch, owes_flush: false }, len, delay: Duration::ZERO }
    }

    pub(crate) fn text(text: impl Into<Bytes>) -> Self {
        Self::new("text/plain; charset=utf-8", text)
    }

    pub(crate) fn json(json: &serde_json::Value) -> Self {
        Self::new("application/json", json.to_string())
    }

    pub(crate) fn page(title: &str, body: &str) -> Self {
        Self::new("text/html; charset=utf-8", html("utf-8", title, body))
    }

    pub(crate) fn status(status: u16) -> Self {
        Self::text(format!("{status}\n")).with_status(status)
    }

    pub(crate) fn see_other(location: &str) -> Self {
        Self::status(303).header("location", location)
    }

    pub(crate) fn with_status(self, status: u16) -> Self {
        Self { head: self.head.status(status), ..self }
    }

    pub(crate) fn header(self, name: &'static str, value: &str) -> Self {
        Self { head: self.head.header(name, value), ..self }
    }

    pub(crate) fn after(self, delay: Duration) -> Self {
        Self { delay, ..self }
    }

    /// Declares the whole body, sends half, and closes.
    pub(crate) fn cut(mut self) -> Self {
        self.body.left.end = self.body.left.start + self.len / 2;
        self.body.owes_flush = true;
        self
    }

    pub(crate) fn into_response(self) -> io::Result<hyper::Response<Body>> {
        self.head.header("content-length", self.len).body(self.body).map_err(io::Error::other)
    }
}

/// A whole document around `body`.
pub(crate) fn html(charset: &str, title: &str, body: &str) -> String {
    format!(
        "<!DOCTYPE html>\n<html><head><meta charset=\"{charset}\"><title>{title}</title>\n\
         <style>body {{ max-width: 46em; margin: 2em auto; font: 16px/1.7 sans-serif }}</style></head>\n\
         <body>\n{body}\n</body></html>\n"
    )
}

pub(crate) struct Body {
    pattern: Bytes,
    left: Range<u64>,
    /// hyper drops what it has buffered when a body ends short, so a cut one first lets it send that.
    owes_flush: bool,
}

impl hyper::body::Body for Body {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        if self.left.is_empty() {
            if std::mem::take(&mut self.owes_flush) {
                context.waker().wake_by_ref();
                return Poll::Pending;
            }
            return Poll::Ready(None);
        }
        let period = self.pattern.len() as u64;
        let start = self.left.start % period;
        let count = (period - start).min(self.left.end - self.left.start);
        self.left.start += count;
        Poll::Ready(Some(Ok(Frame::data(self.pattern.slice(start as usize..(start + count) as usize)))))
    }
}
