//! Compiling a step's request.

use std::sync::Arc;

use http::HeaderName;
use serde_json::Value as Data;

use super::step::{Reads, StepCompiler};
use crate::Error;
use crate::extract::expr::{Context, Template};
use crate::extract::selection::check_css;
use crate::extract::step::{Input, Payload, RequestForm};
use crate::job::expand::{Rows, Source};
use crate::job::forms::Short;
use crate::request::Render;

/// `scroll = true`
const SCROLLS: u32 = 100;

impl StepCompiler<'_> {
    pub fn request(&self, source: &Source, reads: &mut Reads) -> Result<Option<RequestForm>, Error> {
        let (spec, uses) = (self.spec, &mut reads.request);
        let url = match (&source.rows, &spec.url) {
            (Some(Rows::Command(given)), _) => Template::field(&given.column, "the URL".into()),
            (_, Some(url)) if url.trim().is_empty() => {
                let hint = "a step that makes no request has no `url`".to_owned();
                return Err(self.place.key("url").wrong("the URL is blank", hint));
            }
            (_, Some(url)) if self.known.vars.iter().chain(&self.known.fields).any(|name| **name == **url) => {
                let hint = format!("write `{{{{ {url} }}}}` for the value, or `./{url}` for a page of that name");
                return Err(self.place.key("url").wrong(&format!("`{url}` is plain text here"), hint));
            }
            (_, Some(url)) => self.location(url, &self.place.key("url"), uses)?,
            (_, None) => return Ok(None),
        };
        let payload = match (&spec.form, &spec.json, &spec.body) {
            (None, None, None) => None,
            (Some(form), None, None) => Some(Payload::Form(self.shapes(form, "form", uses)?)),
            (None, Some(json), None) => Some(Payload::Json(self.shape(json, &self.place.key("json"), uses)?)),
            (None, None, Some(body)) => Some(Payload::Text(self.template(body, &self.place.key("body"), uses)?)),
            (.., body) => {
                let place = self.place.key(if body.is_some() { "body" } else { "json" });
                return Err(
                    place.misplaced("a request has one body", "keep one of `form`, `json` and `body`".to_owned())
                );
            }
        };
        let method =
            spec.method.as_ref().map(|method| self.template(method, &self.place.key("method"), uses)).transpose()?;
        let query = self.shapes(&spec.query, "query", uses)?;
        // Headers are no part of a request's key, so without `key` their values count with those read later.
        let header_uses = if spec.key.is_some() { uses } else { &mut reads.reply };
        let headers = self.shapes(&spec.headers, "headers", header_uses)?.into_iter().map(|(name, shape)| {
            let place = self.place.key("headers").key(&name);
            Ok((HeaderName::try_from(&name).map_err(|_| place.misplaced("this is not a header's name", None))?, shape))
        });
        let named = |label: &String| {
            crate::settings::encoding_named(label).ok_or_else(|| {
                self.place
                    .key("charset")
                    .wrong(&format!("`{label}` is not an encoding"), "try gbk, big5, shift_jis or utf-8".to_owned())
            })
        };
        let charset = spec.charset.as_ref().map(named).transpose()?.or_else(|| self.settings.encoding());
        let headers = headers.collect::<Result<_, Error>>()?;
        let roams = matches!(&spec.follow, Some(Short::Table(follow)) if !follow.include.0.is_empty());
        let form = RequestForm { url, method, query, headers, payload, charset, own_host: false, roams };
        let (start, settles_host) = self.url_start(&form);
        let start = start.trim_start().to_ascii_lowercase();
        let is_absolute = ["http://", "https://"].iter().any(|scheme| start.starts_with(scheme));
        if spec.from.is_none() && spec.url.is_some() && settles_host && !is_absolute {
            let is_empty = |name: &&Arc<str>| self.globals.vars.get(name).is_some_and(|var| var.as_str() == Some(""));
            let hint = match form.url.uses.names.iter().find(is_empty) {
                Some(name) => format!("the var `{name}` is empty; set it with --var {name}=…"),
                None => {
                    "a first step needs a whole URL; `from` would resolve this one against another step's reply".into()
                }
            };
            return Err(self.place.key("url").wrong("the URL must start with http:// or https://", hint));
        }
        Ok(Some(RequestForm { own_host: settles_host && is_absolute, ..form }))
    }

    /// The start of the URL that is the same for every row and page, and whether it settles the host.
    pub fn url_start(&self, form: &RequestForm) -> (String, bool) {
        let is_paged = |name: &str| matches!(&self.spec.next, Some(Short::Table(next)) if next.contains_key(name));
        let is_var = |name: &Arc<str>| self.known.is_var(name) && !is_paged(name);
        form.fixed_start(&Context::new(self.globals, &Input::default()), is_var)
    }

    pub fn render(&self) -> Result<Option<Render>, Error> {
        let (place, render) = match &self.spec.render {
            None | Some(Short::Plain(false)) => return Ok(None),
            Some(render) => (self.place.key("render"), render.table(|_| Default::default())),
        };
        render
            .wait_for
            .iter()
            .try_for_each(|selector| check_css(selector))
            .map_err(|why| place.key("wait_for").wrong(&why, None))?;
        let scroll = match &render.scroll {
            None => Some(0),
            Some(Data::Bool(on)) => Some(u32::from(*on) * SCROLLS),
            Some(times) => times.as_u64().and_then(|times| times.try_into().ok()),
        };
        let scroll =
            scroll.ok_or_else(|| place.key("scroll").wrong("`scroll` is true, or the most times to scroll", None))?;
        Ok(Some(Render { wait_for: render.wait_for, scroll }))
    }
}
