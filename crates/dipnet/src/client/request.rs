//! A single request, as a library user builds it.

use std::borrow::Cow;

use bytes::Bytes;
use encoding_rs::Encoding;
use http::header::CONTENT_TYPE;
use http::{HeaderName, HeaderValue, Method};
use url::form_urlencoded;

use crate::fault::Fault;
use crate::request::{Outgoing, mask_passwords, parse_url};
use crate::{Error, FaultKind};

/// A request for [`Client::send`](crate::Client::send). A mistake in it is reported when it is sent.
#[derive(Clone, Debug)]
#[must_use]
pub struct Request {
    method: Cow<'static, str>,
    url: String,
    headers: Vec<(String, String)>,
    query: Vec<(String, String)>,
    payload: Payload,
}

#[derive(Clone, Debug)]
enum Payload {
    Bytes(Bytes),
    Form(Vec<(String, String)>),
    Json(Result<Bytes, String>),
}

impl Request {
    /// A request with any method.
    pub fn new(method: &str, url: impl Into<String>) -> Self {
        Self { method: method.to_ascii_uppercase().into(), ..Self::get(url) }
    }

    /// A GET.
    pub fn get(url: impl Into<String>) -> Self {
        let payload = Payload::Bytes(Bytes::new());
        Self { method: "GET".into(), url: url.into(), headers: Vec::new(), query: Vec::new(), payload }
    }

    /// A POST. It is sent again only where the server cannot have acted on it.
    pub fn post(url: impl Into<String>) -> Self {
        Self::new("POST", url)
    }

    /// Adds a header.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    /// Adds a pair to the URL's query, encoded in the client's `charset`.
    pub fn query(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.query.push((name.into(), value.into()));
        self
    }

    /// Adds a pair to a form body, encoded in the client's `charset`.
    pub fn form(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        let mut pairs = if let Payload::Form(pairs) = self.payload { pairs } else { Vec::new() };
        pairs.push((name.into(), value.into()));
        self.payload = Payload::Form(pairs);
        self
    }

    /// Sends `value` as JSON.
    pub fn json(self, value: &impl serde::Serialize) -> Self {
        let json = serde_json::to_vec(value).map(Bytes::from).map_err(|cause| cause.to_string());
        Self { payload: Payload::Json(json), ..self }
    }

    /// Sends these bytes.
    pub fn body(self, bytes: impl Into<Bytes>) -> Self {
        Self { payload: Payload::Bytes(bytes.into()), ..self }
    }

    pub(super) fn build(&self, charset: Option<&'static Encoding>) -> Result<Outgoing, Fault> {
        let invalid = |message: String| Fault::new(FaultKind::Url, message);
        let encode = |text: &str| charset.unwrap_or(encoding_rs::UTF_8).encode(text).0.into_owned();
        let encode: &dyn Fn(&str) -> Cow<'_, [u8]> = &|text| encode(text).into();
        let encoding = charset.map(|_| encode);
        let mut url = parse_url(&self.url, None, encoding).map_err(|cause| invalid(format!("not a URL: {cause}")))?;
        if !matches!(url.scheme(), "http" | "https") {
            return Err(invalid("a URL must start with http:// or https://".into()));
        }
        if !self.query.is_empty() {
            url.query_pairs_mut().encoding_override(encoding).extend_pairs(&self.query);
        }
        let mut request = Outgoing::get(url);
        request.method = Method::from_bytes(self.method.as_bytes())
            .map_err(|_| invalid(format!("{:?} is not a method", self.method)))?;
        for (name, value) in &self.headers {
            let header = HeaderName::try_from(name).ok().zip(HeaderValue::from_bytes(value.as_bytes()).ok());
            let (name, value) =
                header.ok_or_else(|| invalid(format!("the header {name:?} holds a character that HTTP forbids")))?;
            request.headers.append(name, value);
        }
        let (body, content_type) = match &self.payload {
            Payload::Bytes(bytes) => (bytes.clone(), None),
            Payload::Json(json) => (json.clone().map_err(invalid)?, Some("application/json")),
            Payload::Form(pairs) => {
                let form = form_urlencoded::Serializer::new(String::new())
                    .encoding_override(encoding)
                    .extend_pairs(pairs)
                    .finish();
                (form.into(), Some("application/x-www-form-urlencoded"))
            }
        };
        if let Some(content_type) = content_type {
            request.headers.entry(CONTENT_TYPE).or_insert(HeaderValue::from_static(content_type));
        }
        Ok(Outgoing { body, ..request })
    }

    /// The error for a fault of this request.
    pub(super) fn error(self, fault: Fault) -> Error {
        let url = mask_passwords(&self.url).into_owned();
        Error::Request { kind: fault.kind, url, status: fault.status, message: fault.message }
    }
}
