//! A whole reply, and the views of it that are made once, on first use.

#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::fmt;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use encoding_rs::Encoding;
use http::header::{CONTENT_DISPOSITION, CONTENT_TYPE, LINK};
use minijinja::Value;
use serde::de::DeserializeOwned;

use super::selection::{Page, Selection};
use super::sniff::{Content, sniff};
use super::{filename, header, json, text};
use crate::Error;
use crate::fault::{Fault, FaultKind};
use crate::request::Head;

/// A server's reply, with its whole body. Cloning is cheap.
#[derive(Clone)]
pub struct Reply(pub(super) Arc<Inner>);

pub(super) struct Inner {
    head: Head,
    body: Bytes,
    forced: Option<&'static Encoding>,
    text: OnceLock<(Text, &'static Encoding)>,
    json: OnceLock<Result<Value, Fault>>,
    content: OnceLock<Content>,
    pub(super) document: OnceLock<Result<Selection, Box<Error>>>,
    #[cfg(feature = "article")]
    pub(super) article: OnceLock<Selection>,
    pub(super) page: OnceLock<Page>,
}

enum Text {
    /// The body is valid UTF-8 from this offset, which is past any BOM.
    InBody(usize),
    Decoded(String),
}

impl Reply {
    pub(crate) fn new(head: Head, body: Bytes, forced: Option<&'static Encoding>) -> Self {
        Self(Arc::new(Inner {
            head,
            body,
            forced,
            text: OnceLock::new(),
            json: OnceLock::new(),
            content: OnceLock::new(),
            document: OnceLock::new(),
            #[cfg(feature = "article")]
            article: OnceLock::new(),
            page: OnceLock::new(),
        }))
    }

    pub(crate) fn head(&self) -> &Head {
        &self.0.head
    }

    /// The HTTP status.
    pub fn status(&self) -> u16 {
        self.head().status
    }

    /// The URL that answered, after redirects.
    pub fn url(&self) -> &str {
        self.head().url.as_str()
    }

    pub(crate) fn url_without_login(&self) -> String {
        let url = &self.head().url;
        [url.scheme(), "://", &url[url::Position::BeforeHost..]].concat()
    }

    /// A page's `<base href>`. A page that has no such tag is not parsed for it.
    pub(crate) fn declared_base(&self) -> Option<Arc<url::Url>> {
        let is_base = |at: usize| self.bytes().get(at + 1..at + 5).is_some_and(|tag| tag.eq_ignore_ascii_case(b"base"));
        if !self.is_html() || !memchr::memchr_iter(b'<', self.bytes()).any(is_base) {
            return None;
        }
        self.head().url.join(&self.css("base[href]").ok()?.attr("href")?).ok().map(Arc::new)
    }

    /// The first value of a header, whatever the case of its name.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.head().header(name)
    }

    /// Every header, with its name in lower case. A repeated header comes once for each value.
    pub fn headers(&self) -> impl Iterator<Item = (&str, Cow<'_, str>)> {
        let headers = self.head().headers.iter();
        headers.map(|(name, value)| (str::from_utf8(name).unwrap_or_default(), String::from_utf8_lossy(value)))
    }

    /// The body, after decompression.
    pub fn bytes(&self) -> &Bytes {
        &self.0.body
    }

    /// The body as text, in the encoding that a BOM, the header, the page or the bytes themselves point to.
    pub fn text(&self) -> &str {
        match &self.decoded().0 {
            // SAFETY: `decoded` got these very bytes back as a `&str`, and the body never changes.
            Text::InBody(start) => unsafe { std::str::from_utf8_unchecked(&self.0.body[*start..]) },
            Text::Decoded(text) => text,
        }
    }

    pub(crate) fn encoding(&self) -> &'static Encoding {
        self.decoded().1
    }

    fn decoded(&self) -> &(Text, &'static Encoding) {
        self.0.text.get_or_init(|| {
            let Inner { head, body, forced, .. } = &*self.0;
            match text::decode(body, head.header(CONTENT_TYPE), *forced, Some(&head.url)) {
                (Cow::Borrowed(text), encoding) if text.as_bytes().as_ptr_range().end == body.as_ptr_range().end => {
                    (Text::InBody(body.len() - text.len()), encoding)
                }
                (text, encoding) => (Text::Decoded(text.into_owned()), encoding),
            }
        })
    }

    /// The body as JSON, whatever its content type. A BOM and a JSONP wrapper are passed over.
    pub fn json<T: DeserializeOwned>(&self) -> Result<T, Error> {
        serde_json::from_str(self.json_text()).or_else(|_| {
            // Our reader takes more than serde's does, and says better what is wrong.
            serde_json::from_str(&self.strict_json()?)
                .map_err(|cause| self.error(format!("the JSON does not fit {}: {cause}", std::any::type_name::<T>())))
        })
    }

    /// The body as JSON that any parser takes: unwrapped, and with bad escapes and control characters mended.
    pub fn strict_json(&self) -> Result<String, Error> {
        let mut strict = Vec::with_capacity(self.0.body.len());
        json::write(&json::parse(self.text()).map_err(|fault| self.error(fault.message))?, &mut strict);
        Ok(String::from_utf8(strict).unwrap_or_default())
    }

    /// The text less a BOM and a JSONP wrapper, for a JSON parser of your own.
    pub fn json_text(&self) -> &str {
        json::unwrap(self.text())
    }

    pub(crate) fn json_value(&self) -> Result<Value, Fault> {
        self.0.json.get_or_init(|| json::parse(self.text())).clone()
    }

    /// An error for something that is not in this reply.
    pub(crate) fn error(&self, message: String) -> Error {
        let mut url = (*self.head().url).clone();
        // Fails only for URLs that cannot have a password.
        let _ = url.set_password(None);
        Error::Request { kind: FaultKind::Extract, url: url.into(), status: Some(self.status()), message }
    }

    fn content(&self) -> Content {
        *self.0.content.get_or_init(|| sniff(&self.0.body))
    }

    /// The extension that `Content-Type` stands for.
    fn declared(&self) -> Option<&'static str> {
        let media_type = self.head().header(CONTENT_TYPE)?.split([';', ',']).next()?;
        filename::extension_for(&media_type.trim().to_ascii_lowercase())
    }

    /// Whether the reply is a web page.
    pub fn is_html(&self) -> bool {
        match self.declared() {
            Some("html") if self.0.body.starts_with(b"<") => true,
            Some("html") => !matches!(self.content(), Content::Signed(_)),
            Some(_) => false,
            None => self.content() == Content::Html,
        }
    }

    /// Whether the reply is XML other than XHTML, such as a feed.
    pub fn is_xml(&self) -> bool {
        match self.content() {
            Content::Xml | Content::Svg => true,
            Content::Unknown => matches!(self.declared(), Some("xml" | "svg")),
            Content::Html => self.declared() == Some("xml") && !self.text().contains("<html"),
            _ => false,
        }
    }

    /// The extension that suits the content, with no dot. Where the bytes do not tell, `Content-Type` does.
    pub fn ext(&self) -> Option<&str> {
        match (self.content(), self.declared()) {
            (Content::Signed(extension), _) => Some(extension),
            (Content::Json, declared @ Some("js" | "jsonl" | "csv")) | (Content::Html, declared @ Some("md")) => {
                declared
            }
            (Content::Json, _) => Some("json"),
            (Content::Html, _) => Some("html"),
            (Content::Svg, _) => Some("svg"),
            (Content::Xml, _) => Some("xml"),
            (Content::Blank | Content::Unknown, declared) => declared,
        }
    }

    /// The name in `Content-Disposition`, else the URL's decoded last segment, with [`ext`](Self::ext) added if it has
    /// no extension. It holds no folder, but may hold characters that a file system refuses.
    pub fn filename(&self) -> String {
        let head = self.head();
        let disposition = head.headers.get(CONTENT_DISPOSITION);
        let name = filename::suggested(disposition, &head.url, head.header(CONTENT_TYPE), self.0.forced);
        match filename::extension(&name).is_none().then(|| self.ext()).flatten() {
            Some(extension) => format!("{}.{extension}", name.trim_end_matches('.')),
            None => name,
        }
    }

    /// The absolute URL that the `Link` header gives as `rel="next"`.
    pub fn next(&self) -> Option<String> {
        let values = self.head().headers.get_all(LINK);
        let target = values.filter_map(|value| str::from_utf8(value).ok()).find_map(header::next_link)?;
        self.head().url.join(target).ok().map(String::from)
    }
}

impl fmt::Debug for Reply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reply")
            .field("status", &self.status())
            .field("bytes", &self.0.body.len())
            .finish_non_exhaustive()
    }
}
