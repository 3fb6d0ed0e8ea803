//! The headers of each hop: defaults, the request's own, credentials, cookies and the referrer.

use base64::prelude::{BASE64_STANDARD, Engine};
use http::Method;
use http::header::{self, HeaderMap, HeaderName, HeaderValue};
use percent_encoding::percent_decode_str;
use url::{Position, Url};

use super::Jar;
use super::hop::{Hop, authority, same_origin};
use super::proxy::Proxy;
use crate::request::Outgoing;
use crate::{Error, Settings};

/// Room for a usual request.
const CAPACITY: usize = 6;

/// Browsers send only the origin of a longer referrer.
const MAX_REFERER: usize = 4096;

/// The headers that the settings give every request.
pub(super) struct Defaults(Vec<(HeaderName, HeaderValue)>);

impl Defaults {
    pub fn new(settings: &Settings) -> Result<Self, Error> {
        let mut headers = vec![
            parse("User-Agent", settings.user_agent())?,
            (header::ACCEPT, HeaderValue::from_static("*/*")),
            (header::ACCEPT_ENCODING, HeaderValue::from_static("gzip, deflate, br, zstd")),
        ];
        let given = settings.headers.iter().map(|(name, value)| parse(name, value)).collect::<Result<Vec<_>, _>>()?;
        headers.retain(|(name, _)| given.iter().all(|(other, _)| name != other));
        headers.extend(given);
        // As in curl, an empty value takes a default header away.
        headers.retain(|(_, value)| !value.is_empty());
        Ok(Self(headers))
    }

    /// Whether the browser's value for a header gives way to ours.
    #[cfg(feature = "browser")]
    pub fn overrides(&self, name: &HeaderName) -> bool {
        ![header::ACCEPT, header::AUTHORIZATION, header::CONTENT_TYPE, header::COOKIE].contains(name)
            && self.0.iter().any(|(other, _)| name == other)
    }

    #[cfg(feature = "browser")]
    pub fn cookies(&self) -> impl Iterator<Item = &HeaderValue> {
        self.0.iter().filter(|(name, _)| name == header::COOKIE).map(|(_, value)| value)
    }

    pub fn asks_for_range(&self, request: &Outgoing) -> bool {
        request.headers.contains_key(header::RANGE) || self.0.iter().any(|(name, _)| name == header::RANGE)
    }

    /// `relay` is the proxy that will read these headers, if one will.
    pub fn for_hop(&self, hop: &Hop<'_>, host: &HeaderValue, jar: &Jar, relay: Option<&Proxy>) -> HeaderMap {
        let own = &hop.request.headers;
        let mut headers = HeaderMap::with_capacity(CAPACITY);
        headers.insert(header::HOST, host.clone());
        let defaults = self.0.iter().filter(|(name, _)| !own.contains_key(name));
        let defaults = defaults.map(|(name, value)| (name, value, hop.request.trusted));
        for (name, value, trusted) in defaults.chain(own.iter().map(|(name, value)| (name, value, true))) {
            let goes = match *name {
                header::AUTHORIZATION | header::COOKIE | header::HOST => trusted && hop.at_home,
                header::PROXY_AUTHORIZATION => relay.is_some(),
                // The body's framing is ours; a pasted length would cut it or stall the server.
                header::CONTENT_LENGTH | header::TRANSFER_ENCODING => false,
                header::CONTENT_TYPE | header::CONTENT_ENCODING | header::CONTENT_LANGUAGE => hop.keeps_body(),
                _ => true,
            };
            if goes && name == header::HOST {
                headers.insert(name, value.clone());
            } else if goes {
                headers.append(name, value.clone());
            }
        }
        // Part of a compressed body cannot be decoded.
        if self.asks_for_range(hop.request) {
            headers.insert(header::ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        }
        let length = hop.body().len();
        if length > 0 || matches!(hop.method, Method::POST | Method::PUT | Method::PATCH) {
            headers.insert(header::CONTENT_LENGTH, length.into());
        }
        let mut fill = |name: HeaderName, value: Option<HeaderValue>| {
            if let Some(value) = value {
                headers.entry(name).or_insert(value);
            }
        };
        fill(header::AUTHORIZATION, basic_auth(&hop.url));
        fill(header::REFERER, hop.request.referer.as_deref().and_then(|page| referer(page, &hop.url)));
        fill(header::PROXY_AUTHORIZATION, relay.and_then(|proxy| proxy.authorization.clone()));
        jar.add_header(hop.uses_jar.then_some(&hop.url), &mut headers, own.contains_key(header::COOKIE));
        headers
    }
}

pub(super) fn parse(name: &str, value: &str) -> Result<(HeaderName, HeaderValue), Error> {
    let parsed = HeaderName::try_from(name.trim())
        .map_err(|_| Error::Usage(format!("{name:?} is no header name; write a header as \"Name: value\"")))?;
    let value = HeaderValue::from_bytes(value.trim().as_bytes())
        .map_err(|_| Error::Usage(format!("the header {name} holds a line break or another control character")))?;
    Ok((parsed, value))
}

/// The URL's user name and password as an `Authorization` value.
pub(super) fn basic_auth(url: &Url) -> Option<HeaderValue> {
    if url.username().is_empty() && url.password().is_none() {
        return None;
    }
    let pair = format!("{}:{}", url.username(), url.password().unwrap_or(""));
    let pair: Vec<u8> = percent_decode_str(&pair).collect();
    let mut value = HeaderValue::try_from(format!("Basic {}", BASE64_STANDARD.encode(pair))).ok()?;
    value.set_sensitive(true);
    Some(value)
}

/// The browsers' default policy, `strict-origin-when-cross-origin`.
fn referer(page: &Url, target: &Url) -> Option<HeaderValue> {
    if page.scheme() == "https" && target.scheme() != "https" {
        return None;
    }
    let path = &page[Position::BeforePath..Position::AfterQuery];
    let path = if same_origin(page, target) && path.len() <= MAX_REFERER { path } else { "/" };
    HeaderValue::try_from([page.scheme(), "://", authority(page), path].concat()).ok()
}
