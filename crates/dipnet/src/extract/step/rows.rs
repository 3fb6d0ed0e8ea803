//! From a reply to rows, with the files and join parts that they ask for.

use std::sync::{Arc, OnceLock};

use minijinja::Value;
use twox_hash::XxHash3_64;
use url::Url;

use super::paging::{self, Next};
use super::{Extracted, Made, Part, Save};
use crate::extract::expr::{Context, Excerpt, Expr, Field, Sink, Template, set_field, value};
use crate::extract::json::{Wanted, opening};
use crate::fault::{Fault, FaultKind, Retry};
use crate::output::name;
use crate::request::Outgoing;
use crate::{Reply, Row};

/// A library user's closure, which gives a reply's elements in place of `each`.
pub(crate) type Extractor = Arc<dyn Fn(&Reply, &Row) -> Result<Vec<Value>, String> + Send + Sync>;

#[derive(Default)]
pub(crate) struct RowForm {
    pub ok: Option<Expr>,
    pub each: Option<Expr>,
    pub extractor: Option<Extractor>,
    pub filter: Option<Expr>,
    /// `where` reads fields of this step, so it comes after them.
    pub filter_last: bool,
    /// `fields = "…"`: a map whose entries all become fields.
    pub spread: Option<Expr>,
    pub fields: Vec<(Arc<str>, Expr)>,
    pub saves: Vec<SaveForm>,
    pub joins: Vec<JoinForm>,
    pub next: Option<Next>,
    /// `next` does not read the reply, so the pages themselves must say where the chain ends.
    pub counts: bool,
    pub follow: Option<Expr>,
    /// `next` or `follow` reads fields of this step.
    pub leads_by_fields: bool,
    pub obeys_nofollow: bool,
    pub page: Option<PageForm>,
    /// `Made::own` is wanted.
    pub keeps_own: bool,
    pub wanted_json: OnceLock<Wanted>,
}

pub(crate) struct SaveForm {
    pub path: Template,
    pub text: Option<Template>,
}

pub(crate) struct JoinForm {
    pub path: Template,
    pub text: Option<Template>,
    pub heading: Option<Template>,
}

/// What `dipnet crawl` does with each page.
pub(crate) struct PageForm {
    pub save: bool,
    pub markdown: bool,
}

impl RowForm {
    pub fn extract(&self, context: Context, request: Option<&Outgoing>) -> Result<Extracted, Fault> {
        let excerpt = Excerpt::new(self.wanted_json.get_or_init(|| self.json_read()));
        let context = Context { definitions: &self.fields, excerpt: Some(&excerpt), ..context };
        if let Some(ok) = &self.ok {
            self.check(ok, &context)?;
        }
        let mut extracted = Extracted::default();
        if self.page.is_some() && !context.reply.is_some_and(Reply::is_html) {
            return Ok(extracted);
        }
        let elements = self.elements(&context)?;
        let content = match (&elements, context.reply.filter(|_| self.counts)) {
            (Some(elements), Some(_)) => paging::content_hash(elements),
            (None, Some(reply)) => XxHash3_64::oneshot(reply.bytes()),
            (_, None) => 0,
        };
        let paging = context.input.paging.as_deref();
        if self.counts
            && (self.is_empty(&context, elements.as_deref()) || paging.is_some_and(|paging| paging.repeats(content)))
        {
            return Ok(extracted);
        }
        let (count, mut last_fields) = (elements.as_ref().map_or(1, Vec::len), Vec::new());
        let before = paging.map_or(0, |paging| paging.elements);
        for number in 0..count {
            let context = match &elements {
                Some(elements) => Context { it: Some(&elements[number]), index: before + number as u64 + 1, ..context },
                None => context,
            };
            extracted.rows.extend(self.make(context, &mut last_fields)?);
        }
        if count == 0 && self.leads_by_fields {
            // A page without elements may still have a cursor.
            note_dropped(&mut last_fields, self.fields(context).unwrap_or_default());
        }
        if let Some(reply) = context.reply {
            if self.spread.is_some() {
                // A key of the server's choosing must not take the place of the request's own `page`.
                last_fields.retain(|(name, _)| context.name(name).is_undefined());
            }
            let context = Context { own: &last_fields, ..context };
            if let Some((next, request)) = self.next.as_ref().zip(request) {
                extracted.next = next.after(&context, (request, reply), count, content)?;
            }
            extracted.links = self.links(&context, reply)?;
        }
        Ok(extracted)
    }

    fn json_read(&self) -> Wanted {
        let saves = self.saves.iter().flat_map(|save| [Some(&save.path), save.text.as_ref()]);
        let joins = self.joins.iter().flat_map(|join| [Some(&join.path), join.text.as_ref(), join.heading.as_ref()]);
        if saves.chain(joins).flatten().any(|template| template.uses.body) {
            return Wanted::All;
        }
        let single = [&self.ok, &self.each, &self.filter, &self.spread, &self.follow].into_iter().flatten();
        let mut wanted = Wanted::Nothing;
        single
            .chain(self.fields.iter().map(|(_, expr)| expr))
            .chain(self.next.iter().flat_map(Next::expressions))
            .for_each(|expr| expr.note_json(&mut wanted));
        wanted
    }

    /// A reply that `ok` cannot even read, such as a page where JSON should be, is an error page too.
    fn check(&self, ok: &Expr, context: &Context) -> Result<(), Fault> {
        let why = match ok.try_eval(context) {
            Ok(found) if found.is_true() => return Ok(()),
            Ok(_) => {
                format!("it is false for the reply that begins: {}", opening(context.reply.map_or("", Reply::text)))
            }
            Err(crate::extract::expr::Problem::Unreadable(why)) => why,
            Err(problem) => return Err(problem.at(&ok.site)),
        };
        Err(Fault::new(FaultKind::Content, format!("{}: {why}", ok.site)).retry(Retry::Pushback(None)))
    }

    fn elements(&self, context: &Context) -> Result<Option<Vec<Value>>, Fault> {
        if let Some((extractor, reply)) = self.extractor.as_ref().zip(context.reply) {
            return extractor(reply, &context.input.row).map(Some).map_err(|why| Fault::new(FaultKind::Extract, why));
        }
        let Some(each) = &self.each else { return Ok(None) };
        let past_first_page = self.counts && context.input.paging.is_some();
        if past_first_page && context.reply.is_some_and(is_bare) {
            return Ok(Some(Vec::new()));
        }
        match each.eval(context)? {
            found if value::is_list(&found) => {
                value::elements(&found).map(Some).map_err(|problem| problem.at(&each.site))
            }
            // Many APIs send null for the list after the last page. A list that is not there at all may be an error.
            found if found.is_none() && past_first_page => Ok(Some(Vec::new())),
            found => Err(each.unfit(context, &found, "a list")),
        }
    }

    fn is_empty(&self, context: &Context, elements: Option<&[Value]>) -> bool {
        if let Some(elements) = elements {
            return elements.is_empty();
        }
        let is_blank = |found: Value| value::is_missing(&found) || found.len() == Some(0);
        let mut read = self.fields.iter().map(|(_, expr)| expr).filter(|expr| expr.uses.body).peekable();
        // On a first page, empty fields point to a wrong expression, which the summary should show.
        let is_later = context.input.paging.is_some();
        let texts = self.saves.iter().map(|save| &save.text).chain(self.joins.iter().map(|join| &join.text));
        let mut texts = texts.flatten().filter(|text| text.uses.body);
        context.reply.is_some_and(is_bare)
            || (is_later
                && read.peek().is_some()
                && read.all(|expr| expr.eval(context).is_ok_and(is_blank))
                && texts.all(|text| text.render_filled(context, Sink::Text).is_err()))
    }

    /// Makes one row, unless `where` drops it. `last_fields` gets its fields, for `next` to read.
    fn make(&self, context: Context, last_fields: &mut Vec<Field>) -> Result<Option<Made>, Fault> {
        let passes = |context: &Context, now: bool| match self.filter.as_ref().filter(|_| now) {
            Some(filter) => filter.eval(context).map(|found| found.is_true()),
            None => Ok(true),
        };
        if !passes(&context, !self.filter_last)? {
            if self.leads_by_fields {
                // `where` may be there to drop just those rows whose fields cannot be read.
                note_dropped(last_fields, self.fields(context).unwrap_or_default());
            }
            return Ok(None);
        }
        let fields = self.fields(context)?;
        let context = Context { own: &fields, ..context };
        if !passes(&context, self.filter_last)? {
            if self.leads_by_fields {
                note_dropped(last_fields, fields);
            }
            return Ok(None);
        }
        if self.leads_by_fields {
            last_fields.clone_from(&fields);
        }
        // A crawl's lines describe the page, not the list that the crawl started from.
        let (mut row, mut own) =
            (if self.page.is_some() { Row::default() } else { context.input.row.clone() }, Row::default());
        for (name, found) in &fields {
            let plain = value::plain(found).map_err(|problem| problem.at(&format!("fields.{name}")))?;
            if self.keeps_own {
                set_field(&mut own, name, plain.clone());
            }
            set_field(&mut row, name, plain);
        }
        let mut saves = Vec::with_capacity(self.saves.len());
        for save in &self.saves {
            saves.push(Save { path: render_path(&save.path, &context)?, text: filled(save.text.as_ref(), &context)? });
        }
        if let Some((page, reply)) = self.page.as_ref().zip(context.reply) {
            page.add_saves(reply, &mut saves)?;
        }
        let (index, it) = (context.index, context.it.filter(|_| !self.joins.is_empty()).cloned());
        Ok(Some(Made { row, own, saves, index, it, fields: if self.joins.is_empty() { Vec::new() } else { fields } }))
    }

    fn fields(&self, context: Context) -> Result<Vec<Field>, Fault> {
        let mut fields: Vec<Field> = Vec::with_capacity(self.fields.len());
        if let Some(reply) = context.reply.filter(|_| self.page.is_some()) {
            let title = reply.page().title.as_deref().map_or(Value::from(()), Value::from);
            let values = [
                reply.url_without_login().split('#').next().into(),
                reply.status().into(),
                title,
                context.input.depth.into(),
            ];
            fields.extend(["url", "status", "title", "depth"].map(Arc::from).into_iter().zip(values));
        }
        if let Some(spread) = &self.spread {
            let map = spread.eval(&context)?;
            if map.kind() != minijinja::value::ValueKind::Map {
                return Err(spread.unfit(&context, &map, "a map (name a single field as in `fields.NAME = …`)"));
            }
            fields.extend(
                value::entries(&map)
                    .map(|(name, found)| (name.to_str().unwrap_or_else(|| name.to_string().into()), found)),
            );
        }
        for (name, expr) in &self.fields {
            let found = expr.eval(&Context { own: &fields, ..context })?;
            fields.push((name.clone(), found));
        }
        Ok(fields)
    }

    pub fn parts(&self, context: Context, made: &Made) -> Result<Vec<Part>, Fault> {
        let mut own = made.fields.clone();
        own.extend(
            made.own.iter().filter(|(name, _)| &***name == "saved").map(|(name, path)| (name.clone(), path.clone())),
        );
        let context =
            Context { own: &own, definitions: &self.fields, it: made.it.as_ref(), index: made.index, ..context };
        let part = |join: &JoinForm| {
            let heading = filled(join.heading.as_ref(), &context)?;
            Ok(Part { path: render_path(&join.path, &context)?, heading, text: filled(join.text.as_ref(), &context)? })
        };
        self.joins.iter().map(part).collect()
    }

    fn links(&self, context: &Context, reply: &Reply) -> Result<Vec<Url>, Fault> {
        let forbidden = || {
            let header = reply.header("x-robots-tag").is_some_and(forbids_following);
            self.obeys_nofollow && (header || (reply.is_html() && reply.page().nofollow))
        };
        let follow = match &self.follow {
            None if self.page.is_none() => return Ok(Vec::new()),
            _ if forbidden() => return Ok(Vec::new()),
            None => return Ok(reply.page().links.clone()),
            Some(follow) => follow,
        };
        let found = follow.eval(context)?;
        let links = match &found {
            _ if value::is_absent(&found) => Vec::new(),
            _ if value::is_list(&found) => value::elements(&found).map_err(|problem| problem.at(&follow.site))?,
            _ if found.as_str().is_some() || value::as_selection(&found).is_some() => vec![found],
            _ => return Err(follow.unfit(context, &found, "links")),
        };
        let text =
            |link: Value| if value::as_selection(&link).is_some() { value::attribute(&link, "link") } else { link };
        let resolve = paging::resolver(reply);
        Ok(links.into_iter().filter_map(|link| resolve(text(link).as_str()?)).collect())
    }
}

impl PageForm {
    fn add_saves(&self, reply: &Reply, saves: &mut Vec<Save>) -> Result<(), Fault> {
        let url = &reply.head().url;
        saves.extend(self.save.then(|| Save { path: name::page_path(url, "html"), text: None }));
        if self.markdown {
            let article = reply.article().map_err(|error| Fault::new(FaultKind::Extract, error.to_string()))?;
            let text = article.markdown().filter(|text| !text.trim().is_empty());
            saves.extend(
                text.map(|text| Save {
                    path: name::page_path(url, "md"),
                    text: Some(text.trim_end().to_owned() + "\n"),
                }),
            );
        }
        Ok(())
    }
}

/// Renders a path in which values add no folders, and which stays inside the output folder.
pub(crate) fn render_path(template: &Template, context: &Context) -> Result<String, Fault> {
    let path = template.render_filled(context, Sink::Escaped(&|out, value| out.push_str(&name::segment(value))))?;
    name::clean_path(&path).map_err(|why| template.fault(why))
}

/// A dropped row still leads on to the next page, but one that lacks the cursor, such as an advert, ends nothing.
fn note_dropped(last_fields: &mut Vec<Field>, fields: Vec<Field>) {
    for field in fields.into_iter().filter(|(_, found)| !value::is_missing(found)) {
        last_fields.retain(|(name, _)| *name != field.0);
        last_fields.push(field);
    }
}

/// In `X-Robots-Tag`, the rules after a robot's name are for that robot.
fn forbids_following(tag: &str) -> bool {
    let mut is_for_us = true;
    tag.to_ascii_lowercase().split(',').any(|rule| {
        let takes_value = |name: &str| name.starts_with("max-") || name == "unavailable_after";
        let named = rule.trim().split_once(':').filter(|(name, _)| !takes_value(name));
        is_for_us = named.map_or(is_for_us, |(robot, _)| robot == "dipnet");
        is_for_us && named.map_or(rule, |(_, rule)| rule).trim() == "nofollow"
    })
}

fn is_bare(reply: &Reply) -> bool {
    matches!(reply.bytes().trim_ascii(), b"" | b"[]" | b"{}" | b"null")
}

fn filled(template: Option<&Template>, context: &Context) -> Result<Option<String>, Fault> {
    template.map(|template| template.render_filled(context, Sink::Text)).transpose()
}
