//! Compiling one step: its rows, its request, and what it reads from the reply.

use std::sync::Arc;

use indexmap::IndexMap;
use minijinja::Value;
use serde_json::Value as Data;

use super::{constant, date};
use crate::extract::expr::{Expr, Globals, Known, Shape, Template, Uses};
use crate::extract::step::PageForm;
use crate::job::command::{Given, Verb};
use crate::job::expand::Rows;
use crate::job::forms::Short;
use crate::job::origin::Place;
use crate::job::spec::StepSpec;
use crate::job::{CompiledStep, Job};
use crate::stored::{hash, mix};
use crate::{Error, Robots, Settings};

/// The start URLs of a list or a range whose folders are open to all of a crawl. Reading more would delay it.
const SHARED_STARTS: usize = 10_000;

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
        self.known.no_reply =
            Some("the request has not been made yet; to use an earlier reply, put the value in that step's `fields`");
        let others = self.job.spec.step.iter().filter(|(name, _)| *name != self.name);
        self.known.elsewhere = others
            .filter_map(
                |(name, step)| if let Some(Short::Table(fields)) = &step.fields { Some((name, fields)) } else { None },
            )
            .flat_map(|(name, fields)| fields.keys().map(|field| (field.clone(), name.clone())))
            .collect();
        self.known.later = match &spec.fields {
            Some(Short::Table(fields)) => fields.keys().map(|name| name.as_str().into()).collect(),
            _ => Vec::new(),
        };
        let source = self.source(given)?;
        let request = self.request(&source, &mut reads)?;
        let one_host = match (&source.rows, &request) {
            (Some(Rows::Command(given)), _) => given.has_one_host(),
            (_, Some(request)) => self.url_start(request).1,
            (_, None) => false,
        };
        let key = self.optional(&spec.key, "key", &mut reads.request)?;
        let mut sha256 = self.checksum(&source, &mut reads)?;

        let request_names = self.known.clone();
        self.known.no_reply = (!requests).then_some("the step has no `url`");
        let mut form = self.rows(&request_names, &mut reads)?;
        let crawl = if let Some(Verb::Crawl(crawl)) = verb { Some(crawl) } else { None };
        let mut follow = self.follow(&mut form, &mut reads)?;
        if let (Some(bounds), Some(Rows::Command(given))) = (&mut follow, &source.rows)
            && given.count() > 1
        {
            given.first_urls(SHARED_STARTS).filter_map(|url| url.parse().ok()).for_each(|url| bounds.add_start(&url));
        }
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
        let shaping = source.loops.iter().flat_map(|(_, each)| each.exprs()).flat_map(|expr| &expr.uses.names);
        let skipped = ["input", "records", "rate", "retries", "idempotent"];
        let whole = versioned(&skipped[usize::from(self.digest.is_empty())..], &mut shaping.into_iter());
        // Rows are stored whole, so a pass can go on into another records file.
        self.digest.push(records.is_empty().into());
        let digest = mix(&[hash(self.name), version, whole, mix(&self.digest)]);

        let step = CompiledStep {
            name: self.name.to_owned(),
            parent: None,
            children: Vec::new(),
            level: 0,
            version,
            request_version: hash(
                serde_json::json!(
                    ["url", "method", "query", "form", "json", "body", "key"].map(|key| &definition[key])
                )
                .to_string(),
            ),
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
            key: key.map(|key| (key, self.job.file_identity(false))),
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

    /// The template of a URL or a path, where `{name}` and a control code can only be slips.
    pub fn location(&self, text: &str, place: &Place, uses: &mut Uses) -> Result<Template, Error> {
        let mut names = self.known.fields.iter().chain(&self.known.vars).map(|name| &**name).chain(["index"]);
        let bare = text.replace("{{", "").replace(' ', "");
        if let Some(name) = names.find(|name| bare.contains(&format!("{{{name}}}"))) {
            return Err(place.wrong(&format!("`{{{name}}}` is plain text here"), format!("write `{{{{ {name} }}}}`")));
        }
        if !text.contains('{') && text.trim().contains(char::is_control) {
            return Err(place.wrong("a backslash has made a control code here", "write `/` between folders".to_owned()));
        }
        self.template(text, place, uses)
    }

    pub fn optional(&self, text: &Option<String>, key: &str, uses: &mut Uses) -> Result<Option<Expr>, Error> {
        text.as_ref().map(|text| self.expr(text, &self.place.key(key), uses)).transpose()
    }

    /// A text is an expression, and anything else is itself.
    pub fn expr_or_constant(&self, data: &Data, place: &Place, uses: &mut Uses) -> Result<Expr, Error> {
        data.as_str()
            .map_or_else(|| Ok(Expr::constant(constant(data), place.site())), |text| self.expr(text, place, uses))
    }

    pub fn shape(&self, data: &Data, place: &Place, uses: &mut Uses) -> Result<Shape, Error> {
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

    pub fn shapes(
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
}
