//! From a row to a request, in which the row's values stay data.

use std::borrow::Cow;
use std::cell::Cell;
use std::sync::Arc;

use bytes::Bytes;
use encoding_rs::{Encoding, UTF_8};
use http::header::{AUTHORIZATION, CONTENT_TYPE, COOKIE};
use http::{HeaderMap, HeaderName, HeaderValue, Method};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use url::{Url, form_urlencoded};

use crate::extract::expr::{Context, Shape, Sink, Template, value};
use crate::fault::{Fault, FaultKind};
use crate::request::{Outgoing, parse_url};

const IN_QUERY: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
const IN_PATH: &AsciiSet = &IN_QUERY.remove(b'/');

pub(crate) struct RequestForm {
    pub url: Template,
    pub method: Option<Template>,
    pub query: Vec<(String, Shape)>,
    pub headers: Vec<(HeaderName, Shape)>,
    pub payload: Option<Payload>,
    pub charset: Option<&'static Encoding>,
    /// The job itself names the host, so no reply can have chosen it.
    pub own_host: bool,
    /// `follow` may leave the host.
    pub roams: bool,
}

pub(crate) enum Payload {
    Form(Vec<(String, Shape)>),
    Json(Shape),
    Text(Template),
}

impl RequestForm {
    pub fn build(&self, context: &Context) -> Result<Outgoing, Fault> {
        let input = context.input;
        let url = match &input.url {
            Some(url) => url.clone(),
            None => Arc::new(self.url(context, input.declared_base.as_deref().or(input.base.as_deref()))?),
        };
        // A link is opened as a browser would open it, also the "next" link on the results of a form.
        let is_link = input.url.is_some() && (input.paging.is_none() || matches!(self.payload, Some(Payload::Form(_))));
        let mut headers = self.headers(context)?;
        let has_credentials = || [AUTHORIZATION, COOKIE].iter().any(|name| headers.contains_key(name));
        if input.url.is_some() && has_credentials() && !self.is_home(context, &url) {
            [AUTHORIZATION, COOKIE].iter().for_each(|name| drop(headers.remove(name)));
        }
        let (method, body) = match (&self.method, &self.payload) {
            _ if is_link => (Method::GET, Bytes::new()),
            (None, None) => (Method::GET, Bytes::new()),
            (method, payload) => (
                method.as_ref().map_or(Ok(Method::POST), |method| method_of(method, context))?,
                payload.as_ref().map_or(Ok(Bytes::new()), |payload| self.body(payload, context, &mut headers))?,
            ),
        };
        let guarded = input.guarded && (input.url.is_some() || !self.own_host);
        Ok(Outgoing { method, url, headers, body, referer: input.base.clone(), guarded, trusted: false })
    }

    /// Whether a link has the origin of the step's own `url`, to which the step's credentials belong.
    fn is_home(&self, context: &Context, link: &Url) -> bool {
        if let Some(paging) = context.input.paging.as_ref().filter(|_| context.input.depth == 0) {
            return paging.began_at(link);
        }
        // The page that held the link may itself be elsewhere, and then says nothing of a relative `url`.
        let base = context.input.base.as_deref().filter(|_| !self.roams);
        self.url(context, base).is_ok_and(|home| home.origin() == link.origin())
    }

    /// False too if the method depends on the row.
    pub fn is_idempotent(&self, context: &Context) -> bool {
        self.method.as_ref().map_or(self.payload.is_none(), |method| {
            method_of(method, context).is_ok_and(|method| method.is_idempotent())
        })
    }

    /// The `url` template's text.
    pub fn text(&self, context: &Context) -> Result<String, Fault> {
        let climbs = Cell::new(false);
        let escape = |out: &mut String, value: &str| {
            climbs.set(climbs.get() || (is_parent(value) && out.ends_with('/') && !out.contains(['?', '#'])));
            self.escape(out, value);
        };
        let text = self.url.render(context, Sink::Url(&escape))?;
        if climbs.get() {
            return Err(self.url.fault("a value is `..`, which no escape can keep in a path; `| safe` lets it climb"));
        }
        Ok(text)
    }

    /// The start of the URL that literals and the names that `fixed` accepts decide, and whether it settles the host.
    pub fn fixed_start(&self, context: &Context, fixed: impl Fn(&Arc<str>) -> bool) -> (String, bool) {
        let (start, whole) = self.url.fixed_start(context, Sink::Url(&|out, value| self.escape(out, value)), fixed);
        let settles_host = whole || (start.contains(['/', '?']) && !is_before_path(&start));
        (start, settles_host)
    }

    fn url(&self, context: &Context, base: Option<&Url>) -> Result<Url, Fault> {
        let (text, input) = (self.text(context)?, context.input);
        let invalid = |why: &dyn std::fmt::Display| {
            let place = if input.line > 0 { format!("line {} of the list: ", input.line) } else { String::new() };
            Fault::new(FaultKind::Url, format!("{place}{why}"))
        };
        if text.trim().is_empty() {
            return Err(if input.line > 0 { invalid(&"it has no URL") } else { self.url.fault("it came out blank") });
        }
        let encode: &dyn Fn(&str) -> Cow<'_, [u8]> = &|text| self.charset.unwrap_or(UTF_8).encode(text).0;
        let encoding = self.charset.map(|_| encode);
        let mut url = match parse_url(text.trim(), base, encoding) {
            Ok(url) if matches!(url.scheme(), "http" | "https") => url,
            Ok(_) | Err(url::ParseError::RelativeUrlWithoutBase) => {
                return Err(invalid(&"not a URL: it must start with http:// or https://"));
            }
            Err(cause) => return Err(invalid(&format_args!("not a URL: {cause}"))),
        };
        let pairs = pairs(&self.query, context)?;
        if !pairs.is_empty() {
            url.query_pairs_mut().encoding_override(encoding).extend_pairs(pairs);
        }
        Ok(url)
    }

    fn escape(&self, out: &mut String, value: &str) {
        if (!value.is_empty() && value.bytes().all(|byte| byte.is_ascii_alphanumeric())) || is_before_path(out) {
            out.push_str(value);
        } else if out.contains(['?', '#']) {
            out.extend(percent_encode(&self.charset.unwrap_or(UTF_8).encode(value).0, IN_QUERY));
        } else {
            // Only the URL's own start may name a host.
            if out == "/" {
                out.push_str("./");
            }
            // With its slashes, such a value would climb out of its place.
            let set = if value.split('/').any(is_parent) { IN_QUERY } else { IN_PATH };
            for (number, piece) in value.split('%').enumerate() {
                let is_escape =
                    piece.as_bytes().get(..2).is_some_and(|digits| digits.iter().all(u8::is_ascii_hexdigit));
                out.push_str(if number == 0 {
                    ""
                } else if is_escape {
                    "%"
                } else {
                    "%25"
                });
                out.extend(percent_encode(piece.as_bytes(), set));
            }
        }
    }

    fn headers(&self, context: &Context) -> Result<HeaderMap, Fault> {
        let mut headers = HeaderMap::new();
        for (name, shape) in &self.headers {
            for text in texts(shape, context)? {
                let unfit = |_| {
                    Fault::new(FaultKind::Extract, format!("the header {name} would hold a line break or control code"))
                };
                headers.append(name, HeaderValue::from_bytes(text.trim().as_bytes()).map_err(unfit)?);
            }
        }
        Ok(headers)
    }

    fn body(&self, payload: &Payload, context: &Context, headers: &mut HeaderMap) -> Result<Bytes, Fault> {
        let encode: &dyn Fn(&str) -> Cow<'_, [u8]> = &|text| self.charset.unwrap_or(UTF_8).encode(text).0;
        let (body, content_type) = match payload {
            Payload::Text(template) => return Ok(encode(&template.render(context, Sink::Text)?).into_owned().into()),
            Payload::Json(shape) => (value::to_json(&shape.eval(context)?), "application/json"),
            Payload::Form(form) => {
                let mut body = form_urlencoded::Serializer::new(String::new());
                (
                    body.encoding_override(Some(encode)).extend_pairs(pairs(form, context)?).finish(),
                    "application/x-www-form-urlencoded",
                )
            }
        };
        headers.entry(CONTENT_TYPE).or_insert(HeaderValue::from_static(content_type));
        Ok(body.into())
    }
}

/// A text as it stands in a URL's query.
pub(crate) fn percent_encoded(text: impl AsRef<[u8]>) -> String {
    percent_encode(text.as_ref(), IN_QUERY).to_string()
}

/// Nothing but a scheme and a host, or the start of them.
fn is_before_path(url: &str) -> bool {
    let url = url.trim_start();
    let rest = url.strip_prefix("https:").or_else(|| url.strip_prefix("http:")).unwrap_or(url);
    rest.is_empty() || rest.strip_prefix("//").is_some_and(|host| !host.contains(['/', '?', '#']))
}

fn is_parent(segment: &str) -> bool {
    ["..", ".%2e", "%2e.", "%2e%2e"].iter().any(|dots| segment.eq_ignore_ascii_case(dots))
}

fn method_of(template: &Template, context: &Context) -> Result<Method, Fault> {
    let name = template.render(context, Sink::Text)?.trim().to_ascii_uppercase();
    Method::from_bytes(name.as_bytes()).map_err(|_| template.fault(format!("{name:?} is not a method")))
}

fn pairs<'a>(entries: &'a [(String, Shape)], context: &Context) -> Result<Vec<(&'a str, String)>, Fault> {
    let mut pairs = Vec::new();
    for (name, shape) in entries {
        pairs.extend(texts(shape, context)?.into_iter().map(|text| (name.as_str(), text)));
    }
    Ok(pairs)
}

/// A list repeats its name, and `none` leaves it out.
fn texts(shape: &Shape, context: &Context) -> Result<Vec<String>, Fault> {
    let found = shape.eval(context)?;
    let items = if value::is_list(&found) { value::elements(&found) } else { Ok(vec![found]) };
    let texts = items.and_then(|items| items.iter().map(|item| Ok(value::text(item)?.map(Cow::into_owned))).collect());
    texts.map(|texts: Vec<_>| texts.into_iter().flatten().collect()).map_err(|problem| problem.at("the request"))
}
