//! A job once it is checked: what the engine runs.

use std::borrow::Cow;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use encoding_rs::Encoding;
use minijinja::Value;

use super::expand::{ExpandError, Expansion, Source};
use super::secrets::Secrets;
use crate::extract::expr::{Context, Expr, Globals, Sink, Template, Uses, value};
use crate::extract::follow::Bounds;
use crate::extract::json;
use crate::extract::step::{Extracted, Input, Made, Part, RequestForm, RowForm, render_path};
use crate::fault::{Fault, FaultKind};
use crate::output::records::Format;
use crate::request::{Outgoing, Render, mask_passwords};
use crate::stored::hash;
use crate::{Rate, Reply, Row};

pub(crate) struct Plan {
    /// In the order written.
    pub steps: Vec<CompiledStep>,
    pub label: String,
    /// Which job this is: its file and the vars set from outside, or its command and URLs.
    pub identity: u128,
    /// All that decides its results, and nothing that depends on where it is run.
    pub digest: u128,
    pub max_pages: Option<u64>,
    pub warnings: Vec<String>,
    pub(super) globals: Arc<Globals>,
    pub(super) secrets: Secrets,
}

impl Plan {
    /// Sets the time of `now()`, which a records file's name may hold.
    pub fn set_began(&mut self, unix_ms: i64) {
        self.globals.began.store(unix_ms, Relaxed);
        let input = Input::default();
        for records in self.steps.iter_mut().flat_map(|step| &mut step.records) {
            if let Ok(path) = render_path(&records.template, &Context::new(&self.globals, &input)) {
                records.path = path;
            }
        }
    }

    /// The paths of records and joins that are known before any request.
    pub fn result_paths(&self) -> impl Iterator<Item = &String> {
        let records = self.steps.iter().flat_map(|step| &step.records).map(|records| &records.path);
        records.chain(self.steps.iter().flat_map(|step| step.joins.iter().flatten()))
    }

    /// Hides secret vars and the passwords in URLs.
    pub fn mask<'a>(&self, text: &'a str) -> Cow<'a, str> {
        self.secrets.mask(mask_passwords(text))
    }

    /// The row as reports show it.
    pub fn mask_row(&self, row: &Row) -> Row {
        let mut shown = row.visible();
        for (name, found) in row.iter().filter(|(name, _)| !name.starts_with('_')) {
            let text = match found.as_str() {
                Some(text) => Cow::Borrowed(text),
                None if self.secrets.is_empty() => continue,
                None => value::to_json(found).into(),
            };
            if let Cow::Owned(masked) = self.mask(&text) {
                shown.set(name.clone(), masked.into());
            }
        }
        shown
    }
}

pub(crate) struct Records {
    pub path: String,
    pub format: Format,
    pub columns: Option<Vec<String>>,
    pub ordered: bool,
    pub key: Vec<String>,
    pub keep: bool,
    pub(super) template: Template,
}

/// What makes a request, and the work done on its reply, the same in a later pass.
pub(crate) struct Keys {
    /// The step's `key`, or else method, URL and body.
    pub request: u128,
    /// The inherited values that the step reads after the request.
    pub values: u128,
}

pub(crate) struct CompiledStep {
    pub name: String,
    pub parent: Option<usize>,
    pub children: Vec<usize>,
    /// 0 for a first step.
    pub level: u16,
    /// Changes with anything that changes what one request gives.
    pub version: u128,
    /// Changes only with the keys that make its requests.
    pub request_version: u128,
    /// It has a URL.
    pub requests: bool,
    /// It has `input` or `for`.
    pub expands: bool,
    /// All the rows of one expansion surely go to one host.
    pub one_host: bool,
    /// A request that is given twice is made once.
    pub unique: bool,
    pub rate: Option<Rate>,
    pub retries: Option<u32>,
    pub idempotent: Option<bool>,
    pub charset: Option<&'static Encoding>,
    pub render: Option<Render>,
    /// Some save or join takes the reply's bytes.
    pub keeps_bytes: bool,
    /// Something reads more of the reply than its head and first bytes.
    pub reads_body: bool,
    pub saves: bool,
    pub follow: Option<Bounds>,
    /// It is the `crawl` command's.
    pub crawls: bool,
    pub sitemap: bool,
    pub records: Vec<Records>,
    /// Each join's path, if it is known before any request.
    pub joins: Vec<Option<String>>,
    pub field_names: Vec<Arc<str>>,
    pub globals: Arc<Globals>,
    pub form: RowForm,
    pub(super) source: Arc<Source>,
    pub(super) request: Option<RequestForm>,
    /// With a hash of the job, less its secrets: another job may mean something else by the same key.
    pub key: Option<(Expr, u128)>,
    pub(super) sha256: Option<Template>,
    /// What goes into `Keys::values`.
    pub(super) reads: Uses,
}

impl CompiledStep {
    fn context<'a>(&'a self, input: &'a Input, reply: Option<&'a Reply>) -> Context<'a> {
        Context { reply, ..Context::new(&self.globals, input) }
    }

    /// Whether sending one of its requests twice may do harm.
    pub fn is_unrepeatable(&self) -> bool {
        self.idempotent.map_or_else(|| self.has_unsafe_method(), |idempotent| !idempotent)
    }

    /// Whether it may send a POST or a PATCH.
    pub fn has_unsafe_method(&self) -> bool {
        self.request.as_ref().is_some_and(|form| !form.is_idempotent(&self.context(&Input::default(), None)))
    }

    pub fn expand(&self, given: &Input) -> Result<Expansion, ExpandError> {
        self.source.expand(given)
    }

    pub fn request(&self, input: &Input) -> Result<Outgoing, Fault> {
        let form = self.request.as_ref().ok_or_else(|| Fault::new(FaultKind::Url, "the step has no url"))?;
        form.build(&self.context(input, None))
    }

    /// The URL for reports: as it was written if that is a whole URL, or if it is no URL at all.
    pub fn asked(&self, input: &Input, request: Option<&Outgoing>) -> String {
        let form =
            self.request.as_ref().filter(|form| input.url.is_none() && (form.query.is_empty() || request.is_none()));
        let written = form.and_then(|form| form.text(&self.context(input, None)).ok());
        match (written, request) {
            (Some(text), None) => text.trim().to_owned(),
            (Some(text), _) if text.starts_with("http://") || text.starts_with("https://") => text,
            (_, request) => {
                request.map(|request| &request.url).or(input.url.as_ref()).map_or(String::new(), |url| url.to_string())
            }
        }
    }

    pub fn keys(&self, input: &Input, request: Option<&Outgoing>) -> Result<Keys, Fault> {
        let (context, mut text) = (self.context(input, None), Vec::with_capacity(128));
        let elements = input.paging.as_ref().map_or(0, |paging| paging.elements);
        match (&self.key, request) {
            // A followed link is known by its URL, and a later page by how far the chain has come.
            (Some((key, job)), _) if input.url.is_none() || input.paging.is_some() => {
                let found = value::complete(&key.eval(&context)?).map_err(|problem| problem.at(&key.site))?;
                let found =
                    found.filter(|found| !found.is_none()).ok_or_else(|| key.fault(key.why_missing(&context)))?;
                let page = input.paging.as_ref().map_or(0, |paging| paging.page());
                text.extend(job.to_le_bytes());
                json::write(&Value::from(vec![self.name.as_str().into(), found, page.into()]), &mut text);
            }
            (_, Some(request)) => {
                let url = &request.url[..url::Position::AfterQuery];
                [request.method.as_str().as_bytes(), b" ", url.as_bytes(), b" ", &request.body]
                    .iter()
                    .for_each(|part| text.extend_from_slice(part));
            }
            (_, None) => {}
        }
        let request = if text.is_empty() { 0 } else { hash(&text) };
        text.clear();
        let named = self.reads.names.iter().map(|name| context.name(name));
        let index =
            self.reads.index.then(|| Value::from(if self.form.each.is_some() { elements } else { input.index }));
        let now = self.reads.now.then(|| Value::from(self.globals.began.load(Relaxed)));
        for found in named.chain(self.reads.row.then(|| context.row())).chain(index).chain(now) {
            json::write(&found, &mut text);
            text.push(b',');
        }
        Ok(Keys { request, values: hash(&text) })
    }

    /// The SHA-256 that the reply's bytes must have. A blank or missing one is none.
    pub fn checksum(&self, input: &Input) -> Result<Option<[u8; 32]>, Fault> {
        let Some(template) = &self.sha256 else { return Ok(None) };
        let text = template.render(&self.context(input, None), Sink::Text).unwrap_or_default();
        let digits = text.trim().trim_start_matches("sha256:");
        let byte = |n: usize| u8::from_str_radix(digits.get(2 * n..2 * n + 2)?, 16).ok();
        match (0..32).map(byte).collect::<Option<Vec<u8>>>().and_then(|bytes| bytes.try_into().ok()) {
            _ if digits.is_empty() => Ok(None),
            Some(sum) if digits.len() == 64 => Ok(Some(sum)),
            _ => Err(template.fault(format!("{digits:?} is not 64 hexadecimal digits"))),
        }
    }

    /// Whether a fault is only the 404 that follows a counter's last page. On a first page it is a wrong URL.
    pub fn ends_chain(&self, input: &Input, fault: &Fault) -> bool {
        self.form.counts && input.paging.is_some() && fault.status == Some(404)
    }

    pub fn extract(&self, input: &Input, exchange: Option<(&Outgoing, &Reply)>) -> Result<Extracted, Fault> {
        let (request, reply) = exchange.unzip();
        // Many sites send the page after the last back to the first.
        if let Some((paging, (request, reply))) = input.paging.as_ref().zip(exchange)
            && reply.head().url != request.url
            && paging.has_asked(&Outgoing { url: reply.head().url.clone(), ..request.clone() })
        {
            return Ok(Extracted::default());
        }
        let mut extracted = self.form.extract(self.context(input, reply), request)?;
        extracted.next.take_if(|next| {
            let chain = next.paging.as_ref().zip(self.request(next).ok());
            chain.is_some_and(|(paging, request)| paging.has_asked(&request))
        });
        Ok(extracted)
    }

    /// A row's join parts, once its files have their names.
    pub fn parts(&self, input: &Input, reply: Option<&Reply>, made: &Made) -> Result<Vec<Part>, Fault> {
        self.form.parts(self.context(input, reply), made)
    }

    /// A join's path, if this row, or one above it, is enough to tell.
    pub fn join_path(&self, join: usize, input: &Input) -> Option<String> {
        let path = &self.form.joins[join].path;
        let unknown = path.uses.reply || path.uses.index || self.may_set(&path.uses);
        render_path(path, &self.context(input, None)).ok().filter(|_| !unknown)
    }

    /// Whether one of its fields may be among the values that `uses` names.
    pub fn may_set(&self, uses: &Uses) -> bool {
        let spreads = self.form.spread.is_some();
        let is_own = |name| self.field_names.contains(name) || (spreads && self.globals.vars.get(name).is_none());
        (uses.row && (spreads || !self.field_names.is_empty())) || uses.names.iter().any(is_own)
    }
}
