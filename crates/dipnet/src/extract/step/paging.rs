//! `next`: the following page of a chain, and where the chain ends.

use std::borrow::Cow;
use std::hash::Hasher;
use std::sync::Arc;

use minijinja::Value;
use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_64;
use url::Url;

use super::Input;
use crate::extract::expr::{Context, Expr, value};
use crate::fault::Fault;
use crate::request::Outgoing;
use crate::{Reply, Row};

/// A chain remembers its first and last so many requests, and one in so many between, which ends any loop.
const REMEMBERED: u64 = 256;

/// What a chain carries from page to page.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Paging {
    pub values: Row,
    /// Elements on the earlier pages.
    pub elements: u64,
    /// Page numbers and request hashes.
    asked: Vec<(u64, u64)>,
    last_content: u64,
    /// A hash of the first page's origin.
    home: u64,
}

pub(crate) enum Next {
    Url(Expr),
    Values(Vec<(Arc<str>, Expr)>),
}

impl Paging {
    /// Whether the chain has already made this request.
    pub fn has_asked(&self, request: &Outgoing) -> bool {
        let hash = request_hash(request);
        self.asked.iter().any(|&(_, asked)| asked == hash)
    }

    /// Counts from 0.
    pub fn page(&self) -> u64 {
        self.asked.last().map_or(0, |&(page, _)| page + 1)
    }

    /// Whether the chain's first page had the origin of `url`.
    pub fn began_at(&self, url: &Url) -> bool {
        self.home == origin_hash(url)
    }

    pub fn repeats(&self, content: u64) -> bool {
        self.last_content == content
    }
}

impl Next {
    pub fn expressions(&self) -> impl Iterator<Item = &Expr> {
        let (url, values) = match self {
            Self::Url(url) => (Some(url), &[][..]),
            Self::Values(values) => (None, &values[..]),
        };
        url.into_iter().chain(values.iter().map(|(_, expr)| expr))
    }

    /// The input of the following page, unless a value says that there is none.
    pub(super) fn after(
        &self,
        context: &Context,
        (request, reply): (&Outgoing, &Reply),
        elements: usize,
        content: u64,
    ) -> Result<Option<Input>, Fault> {
        let mut next = context.input.clone();
        let paging = next.paging.get_or_insert_default();
        let page = paging.page();
        if page == 0 {
            paging.home = origin_hash(&request.url);
        }
        // A cursor can be a URL too.
        next.guarded |= reply.head().public;
        paging
            .asked
            .retain(|&(number, _)| number < REMEMBERED || number + REMEMBERED > page || number % REMEMBERED == 0);
        paging.asked.push((page, request_hash(request)));
        if reply.head().url != request.url {
            paging.asked.push((page, request_hash(&Outgoing { url: reply.head().url.clone(), ..request.clone() })));
        }
        (paging.elements, paging.last_content) = (paging.elements + elements as u64, content);
        match self {
            Self::Url(expr) => {
                let found = expr.eval(context)?;
                let found =
                    if value::as_selection(&found).is_some() { value::attribute(&found, "link") } else { found };
                if ends(&found) {
                    return Ok(None);
                }
                let link = found
                    .as_str()
                    .ok_or_else(|| expr.unfit(context, &found, "a URL (for a counter, write `next.page = …`)"))?;
                let Some(url) = resolver(reply)(link) else { return Ok(None) };
                (next.url, next.base) = (Some(url.into()), Some(reply.head().url.clone()));
            }
            Self::Values(exprs) => {
                for (name, expr) in exprs {
                    let found = value::plain(&expr.eval(context)?).map_err(|problem| problem.at(&expr.site))?;
                    if ends(&found) {
                        return Ok(None);
                    }
                    paging.values.set(name.clone(), found);
                }
            }
        }
        Ok(Some(next))
    }
}

fn ends(found: &Value) -> bool {
    value::is_absent(found)
        || found.as_str().is_some_and(|text| text.trim().is_empty())
        || *found == Value::from(false) && !found.is_number()
}

/// Gives the URL of a link on a page, if it leads to another web page.
pub(super) fn resolver(reply: &Reply) -> impl Fn(&str) -> Option<Url> {
    let base = reply.declared_base().unwrap_or_else(|| reply.head().url.clone());
    move |link| {
        let encode: &dyn Fn(&str) -> Cow<'_, [u8]> = &|text| reply.encoding().encode(text).0;
        let url = Url::options().base_url(Some(&base)).encoding_override(Some(encode)).parse(link.trim());
        url.ok().filter(|url| matches!(url.scheme(), "http" | "https"))
    }
}

fn origin_hash(url: &Url) -> u64 {
    XxHash3_64::oneshot(url.origin().ascii_serialization().as_bytes())
}

/// Headers count, since some APIs take their cursor there.
fn request_hash(request: &Outgoing) -> u64 {
    let mut hasher = XxHash3_64::new();
    let parts =
        [request.method.as_str().as_bytes(), request.url[..url::Position::AfterQuery].as_bytes(), &request.body];
    parts.into_iter().chain(request.headers.values().map(|value| value.as_bytes())).for_each(|part| hasher.write(part));
    hasher.finish()
}

/// Tells a page from the last by its elements, since the rest of it may hold a clock or the page's number.
pub(super) fn content_hash(elements: &[Value]) -> u64 {
    let mut text = Vec::new();
    for element in elements {
        let whole =
            if value::as_selection(element).is_some() { value::attribute(element, "html") } else { element.clone() };
        crate::extract::json::write(&value::plain(&whole).unwrap_or_default(), &mut text);
    }
    XxHash3_64::oneshot(&text)
}
