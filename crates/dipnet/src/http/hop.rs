//! One leg of an attempt, and the rules by which a redirect leads to the next.

use std::borrow::Cow;
use std::sync::Arc;

use bytes::Bytes;
use http::header::LOCATION;
use http::{HeaderValue, Method};
use percent_encoding::{CONTROLS, percent_encode};
use url::{Position, Url};

use super::{How, status};
use crate::fault::{Fault, FaultKind, Retry};
use crate::request::{Head, Outgoing};

/// As in browsers.
const MAX_REDIRECTS: u8 = 20;

/// The request as it stands after the redirects so far.
pub(super) struct Hop<'a> {
    pub request: &'a Outgoing,
    pub url: Arc<Url>,
    pub method: Method,
    pub guarded: bool,
    /// No redirect has left the first origin, so credentials may go along.
    pub at_home: bool,
    /// False for the browser's requests, which bring their own cookies.
    pub uses_jar: bool,
    pub redirects: u8,
}

impl<'a> Hop<'a> {
    pub fn first(request: &'a Outgoing) -> Result<Self, Fault> {
        let Outgoing { url, method, guarded, .. } = request;
        if !is_web(url) {
            return Err(Fault::new(FaultKind::Url, format!("only http and https are fetched, not {}", url.scheme())));
        }
        Ok(Self {
            request,
            url: url.clone(),
            method: method.clone(),
            guarded: *guarded,
            at_home: true,
            uses_jar: true,
            redirects: 0,
        })
    }

    /// A redirect that changes the method also drops the body.
    pub fn keeps_body(&self) -> bool {
        self.method == self.request.method
    }

    pub fn body(&self) -> Bytes {
        if self.keeps_body() { self.request.body.clone() } else { Bytes::new() }
    }

    /// The path and query, after the scheme and `authority` if one is given.
    pub fn target<'b>(&'b self, authority: Option<&'b HeaderValue>) -> [&'b [u8]; 4] {
        let path = self.url[Position::BeforePath..Position::AfterQuery].as_bytes();
        match authority {
            Some(authority) => [self.url.scheme().as_bytes(), b"://", authority.as_bytes(), path],
            None => [b"", b"", b"", path],
        }
    }

    /// Moves on to where a reply that is no success leads, or says why it leads nowhere.
    pub fn follow(&mut self, head: &Head, how: &How<'_>) -> Result<(), Fault> {
        let location = head.headers.get(LOCATION).filter(|location| !location.is_empty());
        let (301..=303 | 307 | 308, Some(location)) = (head.status, location) else {
            return Err(status::fault(head));
        };
        let refuse = |message: String| Fault::new(FaultKind::Redirect, message).status(head.status);
        if self.redirects == MAX_REDIRECTS {
            return Err(refuse(format!("more than {MAX_REDIRECTS} redirects, which is probably a loop")));
        }
        // Bytes in a legacy encoding go back to the server as they came.
        let location =
            str::from_utf8(location).map_or_else(|_| percent_encode(location, CONTROLS).into(), Cow::Borrowed);
        let mut next = self.url.join(&location).map_err(|error| refuse(format!("redirected to no URL: {error}")))?;
        if !is_web(&next) {
            return Err(refuse(format!("redirected to a URL that is not http or https but {}", next.scheme())));
        }
        if how.may_follow.is_some_and(|may_follow| !may_follow(&next)) {
            return Err(refuse(format!("redirected out of scope, to {}", shown(&next))));
        }
        self.at_home &= same_origin(&next, &self.url);
        inherit_login(&mut next, &self.url);
        if matches!((head.status, &self.method), (301 | 302, &Method::POST))
            || (head.status == 303 && self.method != Method::HEAD)
        {
            self.method = Method::GET;
        }
        self.url = Arc::new(next);
        self.guarded = head.public;
        self.redirects += 1;
        Ok(())
    }

    /// Restates a hop's fault for the whole attempt: once a redirect has come, the server has seen the request.
    pub fn blame(&self, fault: Fault) -> Fault {
        if self.redirects == 0 {
            return fault;
        }
        let mut fault = self.request.once_answered(fault);
        if !self.at_home && fault.kind != FaultKind::Redirect {
            fault.message += &format!(" (after a redirect to {})", authority(&self.url));
        }
        fault
    }
}

impl Outgoing {
    /// Restates a fault that came after the server had answered this request, and so may have acted on it.
    pub(super) fn once_answered(&self, fault: Fault) -> Fault {
        match fault.retry {
            Retry::Unsent | Retry::Stale => fault.retry(Retry::Passing),
            Retry::Pushback(_) if !self.method.is_idempotent() => fault.retry(Retry::Passing),
            _ => fault,
        }
    }
}

/// Gives `url` the user name and password of `from`, if it is on the same origin and has none of its own.
pub(super) fn inherit_login(url: &mut Url, from: &Url) {
    if same_origin(url, from) && url.username().is_empty() && url.password().is_none() {
        // Neither fails on a URL with a host.
        let _ = (url.set_username(from.username()), url.set_password(from.password()));
    }
}

pub(super) fn is_web(url: &Url) -> bool {
    matches!(url.scheme(), "http" | "https")
}

/// The host, with its port unless that is the scheme's own.
pub(super) fn authority(url: &Url) -> &str {
    &url[Position::BeforeHost..Position::AfterPort]
}

pub(super) fn same_origin(one: &Url, other: &Url) -> bool {
    one.scheme() == other.scheme() && authority(one) == authority(other)
}

/// A URL for messages, less the parts that may hold secrets.
pub(super) fn shown(url: &Url) -> String {
    format!("{}://{}", url.scheme(), &url[Position::BeforeHost..Position::AfterPath])
}

/// Whether a host name is `domain` or lies below it.
pub(super) fn is_within(name: &str, domain: &str) -> bool {
    name.strip_suffix(domain).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
}
