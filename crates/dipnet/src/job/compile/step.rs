//! Compiling one step: its rows, its request, and what it reads from the reply.

use std::sync::Arc;

use http::HeaderName;
use indexmap::IndexMap;
use minijinja::Value;
use regex::Regex;
use serde_json::Value as Data;

use super::{constant, date, new_name};
use crate::extract::expr::{Context, Expr, Globals, Known, Shape, Sink, Template, Uses};
use crate::extract::follow::Bounds;
use crate::extract::selection::check_css;
use crate::extract::step::{Input, Next, PageForm, Payload, RequestForm, RowForm};
use crate::job::command::{Given, Verb};
use crate::job::expand::{Loop, Rows, Source};
use crate::job::forms::Short;
use crate::job::list::{List, UrlColumn};
use crate::job::origin::Place;
use crate::job::spec::{FollowSpec, StepSpec};
use crate::job::{CompiledStep, Job};
use crate::output::digest::{hash, mix};
use crate::request::Render;
use crate::suggest::did_you_mean;
use crate::{Error, Robots, Settings};

/// `scroll = true`
const SCROLLS: u32 = 100;
/// Keys that decide which requests are made, and not what one of them gives.
const UNVERSIONED: [&str; 6] = ["input", "for", "rate", "retries", "idempotent", "records"];
const NEED_A_URL: [&str; 14] = [
    "method", "query", "headers", "form", "json", "body", "charset", "rate", "retries", "key", "render", "ok", "next",
    "follow",
];

pub(super) struct StepCompiler<'a> {
    pub job: &'a Job,
    pub name: &'a str,
    pub spec: &'a StepSpec,
    pub settings: &'a Settings,
    pub globals: &'a Arc<Globals>,
    pub place: Place<'a>,
    /// The names that exist at the point reached.
    pub known: Known,
    /// Hashes of the lists that the step reads.
    pub digest: Vec<u128>,
}

/// What a step's keys read, by what they are for.
#[derive(Default)]
pub(super) struct Reads {
    pub request: Uses,
    pub reply: Uses,
}

impl StepCompiler<'_> {
    /// The step, the names in its rows, and its share of the plan's digest.
    pub fn compile(mut self, given: Option<Given>) -> Result<(CompiledStep, Known, u128), Error> {
        let (spec, mut reads) = (self.spec, Reads::default());
        let definition = &self.job.definitions[self.name];
        let verb = self.job.command.as_ref().map(|command| &command.verb);
        let requests = spec.url.is_some() || given.is_some();
        if let Some(key) = NEED_A_URL.iter().find(|key| !requests && definition.get(key).is_some()) {
            return Err(self.place.key(key).misplaced(&format!("`{key}` needs a `url` in its step"), None));
        }
        self.known.no_reply = Some("the request has not been made yet");
        self.known.later = match &spec.fields {
            Some(Short::Table(fields)) => fields.keys().map(|name| name.as_str().into()).collect(),
            _ => Vec::new(),
        };
        let inherited = self.known.clone();
        let source = self.source(given)?;
        let request = self.request(&source, &mut reads)?;
        let key = self.optional(&spec.key, "key", &mut reads.request)?;
        let mut sha256 = self.checksum(&source, &mut reads)?;

        let request_names = self.known.clone();
        self.known.no_reply = (!requests).then_some("the step has no `url`");
        let mut form = self.rows(&request_names, &mut reads)?;
        let crawl = if let Some(Verb::Crawl(crawl)) = verb { Some(crawl) } else { None };
        let follow = self.follow(&mut form, &mut reads)?;
        if let Some(crawl) = crawl {
            (form.follow, form.page) = (None, Some(PageForm { save: crawl.save, markdown: crawl.markdown }));
        }
        let joins = self.files(&mut form, requests, &mut reads)?;
        let records = self.records()?;
        let saves = !form.saves.is_empty() || crawl.is_some_and(|crawl| crawl.save || crawl.markdown);
        let keeps_bytes = form.saves.iter().any(|save| save.text.is_none())
            || form.joins.iter().any(|join| join.text.is_none())
            || crawl.is_some_and(|crawl| crawl.save);
        sha256.take_if(|_| !keeps_bytes);
        form.keeps_own = saves || !joins.is_empty() || matches!(verb, Some(Verb::Fetch));
        form.obeys_nofollow = self.settings.robots != Some(Robots::Never);

        let one_host = match (&source.rows, &request) {
            (Some(Rows::Command(given)), _) => given.has_one_host(),
            (_, Some(request)) => {
                let is_var = |name: &Arc<str>| inherited.vars.contains(name) && !request_names.fields.contains(name);
                request.has_fixed_host(&Context::new(self.globals, &Input::default()), is_var)
            }
            (_, None) => false,
        };
        let options = crawl.map(|crawl| [crawl.sitemap, crawl.save, crawl.markdown]);
        let charset = request.as_ref().and_then(|request| request.charset);
        let versioned = |skipped: &[&str], names: &mut dyn Iterator<Item = &Arc<str>>| {
            let mut keys: Vec<_> = definition
                .as_object()
                .into_iter()
                .flatten()
                .filter(|(key, _)| !skipped.contains(&key.as_str()))
                .collect();
            keys.sort_by_key(|(key, _)| *key);
            let vars: Vec<_> = names.filter_map(|name| self.job.spec.vars.get_key_value(&**name)).collect();
            hash(serde_json::json!([keys, vars, options, charset.map(|charset| charset.name())]).to_string())
        };
        let version = versioned(&UNVERSIONED, &mut reads.request.names.iter().chain(&reads.reply.names));
        // A list counts by its content, so that workers on other machines may keep it elsewhere.
        let shaping = source.loops.iter().flat_map(|(_, each)| each.exprs()).map(|expr| &expr.uses);
        let shaping = shaping.chain(records.iter().map(|records| &records.template.uses)).flat_map(|uses| &uses.names);
        let skipped: &[&str] = if self.digest.is_empty() {
            &["rate", "retries", "idempotent"]
        } else {
            &["input", "rate", "retries", "idempotent"]
        };
        let whole = versioned(skipped, &mut shaping.into_iter());
        let digest = mix(&[hash(self.name), version, whole, mix(&self.digest)]);

        let step = CompiledStep {
            name: self.name.to_owned(),
            parent: None,
            children: Vec::new(),
            level: 0,
            version,
            requests,
            expands: source.rows.is_some() || !source.loops.is_empty(),
            one_host,
            unique: matches!(verb, Some(Verb::Download)),
            rate: spec.rate,
            retries: spec.retries,
            idempotent: spec.idempotent,
            charset,
            render: self.render()?,
            keeps_bytes,
            reads_body: reads.reply.body || form.counts || form.extractor.is_some() || follow.is_some(),
            saves,
            follow,
            crawls: crawl.is_some(),
            sitemap: crawl.is_some_and(|crawl| crawl.sitemap),
            records,
            joins,
            field_names: form.fields.iter().map(|(name, _)| name.clone()).collect(),
            globals: self.globals.clone(),
            reads: Uses {
                row: reads.reply.row || form.extractor.is_some(),
                now: super::outputs::names_read_the_time(&form),
                ..reads.reply
            },
            form,
            source: Arc::new(source),
            request,
            key,
            sha256,
        };
        Ok((step, Known { it: None, later: Vec::new(), ..self.known }, digest))
    }

    pub fn expr(&self, text: &str, place: &Place, uses: &mut Uses) -> Result<Expr, Error> {
        let expr = Expr::parse(text, &self.known, place.site()).map_err(|flaw| place.flawed(text, flaw))?;
        uses.add(&expr.uses);
        Ok(expr)
    }

    pub fn template(&self, text: &str, place: &Place, uses: &mut Uses) -> Result<Template, Error> {
        let template = Template::parse(text, &self.known, place.site()).map_err(|flaw| place.flawed(text, flaw))?;
        uses.add(&template.uses);
        Ok(template)
    }

    fn optional(&self, text: &Option<String>, key: &str, uses: &mut Uses) -> Result<Option<Expr>, Error> {
        text.as_ref().map(|text| self.expr(text, &self.place.key(key), uses)).transpose()
    }

    /// A text is an expression, and anything else is itself.
    fn expr_or_constant(&self, data: &Data, place: &Place, uses: &mut Uses) -> Result<Expr, Error> {
        data.as_str()
            .map_or_else(|| Ok(Expr::constant(constant(data), place.site())), |text| self.expr(text, place, uses))
    }

    fn shape(&self, data: &Data, place: &Place, uses: &mut Uses) -> Result<Shape, Error> {
        Ok(match data {
            Data::String(text) => Shape::Template(self.template(text, place, uses)?),
            Data::Array(items) => Shape::List(
                items
                    .iter()
                    .enumerate()
                    .map(|(n, item)| self.shape(item, &place.item(n), uses))
                    .collect::<Result<_, _>>()?,
            ),
            Data::Object(map) if date(data).is_none() => {
                let pairs = map
                    .iter()
                    .map(|(key, item)| Ok((Value::from(key.as_str()), self.shape(item, &place.key(key), uses)?)));
                Shape::Map(pairs.collect::<Result<_, Error>>()?)
            }
            _ => Shape::Const(constant(data)),
        })
    }

    fn shapes(
        &self,
        table: &IndexMap<String, Data>,
        key: &str,
        uses: &mut Uses,
    ) -> Result<Vec<(String, Shape)>, Error> {
        table
            .iter()
            .map(|(name, data)| Ok((name.clone(), self.shape(data, &self.place.key(key).key(name), uses)?)))
            .collect()
    }

    fn source(&mut self, given: Option<Given>) -> Result<Source, Error> {
        let (input, unused) = (Input::default(), &mut Uses::default());
        let context = Context::new(self.globals, &input);
        let rows = match (given, &self.spec.input) {
            (Some(given), _) => {
                self.digest.push(given.arguments());
                self.known.add(&given.column);
                given.list.iter().for_each(|list| self.note_list(list));
                Some(Rows::Command(given))
            }
            (None, Some(path)) => {
                let place = self.place.key("input");
                let path = self.template(path, &place, unused)?;
                if path.uses.is_fixed(&self.known) {
                    let path =
                        path.render_filled(&context, Sink::Text).map_err(|fault| place.wrong(&fault.message, None))?;
                    let path = if path == "-" { path.into() } else { self.job.origin.beside(path) };
                    let list = List::open(&path, UrlColumn::NotNeeded)
                        .map_err(|error| place.wrong(&error.to_string(), None))?;
                    self.note_list(&list);
                    Some(Rows::List(list))
                } else {
                    self.known.open = true;
                    Some(Rows::ListAt(path, self.job.origin.clone()))
                }
            }
            (None, None) => None,
        };
        let mut loops = Vec::new();
        for (name, data) in &self.spec.r#for {
            let place = self.place.key("for").key(name);
            let each = match data.as_object() {
                Some(range) => {
                    if let Some(key) = range.keys().find(|key| !["from", "to", "by"].contains(&key.as_str())) {
                        return Err(place
                            .key(key)
                            .misplaced(&format!("unknown key `{key}`"), did_you_mean(key, ["from", "to", "by"])));
                    }
                    if !range.contains_key("to") {
                        return Err(place.wrong("a range needs `to`", "write it as { from = 1, to = 20 }".to_owned()));
                    }
                    let [from, to, by] = ["from", "to", "by"]
                        .map(|key| self.expr_or_constant(range.get(key).unwrap_or(&1.into()), &place.key(key), unused));
                    Loop::Range(Box::new([from?, to?, by?]))
                }
                None => Loop::Values(self.expr_or_constant(data, &place, unused)?),
            };
            if each.exprs().iter().all(|expr| expr.uses.is_fixed(&self.known) && !self.known.open) {
                each.values(&context).map(drop).map_err(|fault| place.wrong(&fault.message, None))?;
            }
            let name = new_name(name, &place)?;
            self.known.add(&name);
            loops.push((name, each));
        }
        Ok(Source { globals: self.globals.clone(), rows, loops })
    }

    fn note_list(&mut self, list: &List) {
        self.digest.push(list.digest());
        self.known.open |= list.columns().is_none();
        list.columns().into_iter().flatten().for_each(|column| self.known.add(column));
    }

    fn request(&self, source: &Source, reads: &mut Reads) -> Result<Option<RequestForm>, Error> {
        let (spec, uses) = (self.spec, &mut reads.request);
        let url = match (&source.rows, &spec.url) {
            (Some(Rows::Command(given)), _) => Template::field(&given.column, "the URL".into()),
            (_, Some(url)) => self.template(url, &self.place.key("url"), uses)?,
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
        let form =
            RequestForm { url, method, query, headers: headers.collect::<Result<_, Error>>()?, payload, charset };
        if spec.from.is_none() && spec.url.is_some() && form.url.uses.is_fixed(&self.known) && !self.known.open {
            let text = form.text(&Context::new(self.globals, &Input::default())).unwrap_or_default();
            if !text.trim_start().to_ascii_lowercase().starts_with("http") {
                let hint = "a first step needs a whole URL; `from` would resolve this one against another step's reply"
                    .to_owned();
                return Err(self.place.key("url").wrong("the URL must start with http:// or https://", hint));
            }
        }
        Ok(Some(form))
    }

    fn rows(&mut self, request_names: &Known, reads: &mut Reads) -> Result<RowForm, Error> {
        let (spec, uses) = (self.spec, &mut reads.reply);
        let extractor = self.job.extractors.get(self.name).cloned();
        let mut form = RowForm {
            ok: self.optional(&spec.ok, "ok", uses)?,
            each: self.optional(&spec.each, "each", uses)?,
            ..RowForm::default()
        };
        self.known.it = form.each.as_ref().map(Expr::selects).or(extractor.as_ref().map(|_| false));
        if matches!(self.job.command.as_ref().map(|command| &command.verb), Some(Verb::Crawl(_))) {
            ["url", "status", "title", "depth"].map(Arc::from).iter().for_each(|name| self.known.add(name));
        }
        let whole_item = extractor.as_ref().map(|_| Short::Plain("it".to_owned()));
        match spec.fields.as_ref().or(whole_item.as_ref()) {
            Some(Short::Plain(map)) => {
                form.spread = Some(self.expr(map, &self.place.key("fields"), uses)?);
                self.known.open = true;
            }
            Some(Short::Table(fields)) => {
                for (name, data) in fields {
                    let place = self.place.key("fields").key(name);
                    let (expr, name) = (self.expr_or_constant(data, &place, uses)?, new_name(name, &place)?);
                    self.known.add(&name);
                    form.fields.push((name, expr));
                }
            }
            None => {}
        }
        let reads_own = |expr: &Expr| {
            let is_own = |name| {
                form.fields.iter().any(|(field, _)| field == name)
                    || (form.spread.is_some() && !self.known.vars.contains(name))
            };
            expr.uses.row || expr.uses.names.iter().any(is_own)
        };
        let filter = self.optional(&spec.r#where, "where", uses)?;
        let it = self.known.it.take();
        let next = match &spec.next {
            Some(Short::Plain(url)) => Some(Next::Url(self.expr(url, &self.place.key("next"), uses)?)),
            Some(Short::Table(values)) => {
                let mut exprs = Vec::new();
                for (name, text) in values {
                    let place = self.place.key("next").key(name);
                    if !request_names.has(name) {
                        return Err(place.misplaced(
                            &format!("`{name}` has no first value"),
                            format!("give it one under [vars], as in `{name} = 1`"),
                        ));
                    }
                    exprs.push((name.as_str().into(), self.expr(text, &place, uses)?));
                }
                Some(Next::Values(exprs))
            }
            None => None,
        };
        self.known.it = it;
        let is_blind = |expr: &Expr| !expr.uses.reply && !reads_own(expr);
        let counts = match &next {
            Some(Next::Url(url)) => is_blind(url),
            Some(Next::Values(values)) => values.iter().all(|(_, expr)| is_blind(expr)),
            None => false,
        };
        Ok(RowForm { filter_last: filter.as_ref().is_some_and(reads_own), filter, next, counts, extractor, ..form })
    }

    fn follow(&mut self, form: &mut RowForm, reads: &mut Reads) -> Result<Option<Bounds>, Error> {
        let Some(follow) = &self.spec.follow else { return Ok(None) };
        let (place, follow) =
            (self.place.key("follow"), follow.table(|links| FollowSpec { links, ..FollowSpec::default() }));
        let it = self.known.it.take();
        form.follow = Some(self.expr(&follow.links, &place.key("links"), &mut reads.reply)?);
        self.known.it = it;
        let patterns = |key: &str, patterns: &[String]| {
            let unfit = |n, cause: regex::Error| {
                place.key(key).item(n).wrong("this is not a regular expression", cause.to_string())
            };
            patterns
                .iter()
                .enumerate()
                .map(|(n, pattern)| Regex::new(pattern).map_err(|cause| unfit(n, cause)))
                .collect::<Result<_, _>>()
        };
        Ok(Some(Bounds {
            depth: follow.depth,
            include: patterns("include", &follow.include.0)?,
            exclude: patterns("exclude", &follow.exclude.0)?,
        }))
    }

    fn render(&self) -> Result<Option<Render>, Error> {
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
