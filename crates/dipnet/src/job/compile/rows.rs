//! Compiling what a step reads from its reply: rows, the next page and links.

use std::sync::Arc;

use regex::Regex;

use super::new_name;
use super::step::{Reads, StepCompiler};
use crate::Error;
use crate::extract::expr::{Expr, Known};
use crate::extract::follow::Bounds;
use crate::extract::step::{Next, RowForm};
use crate::job::command::Verb;
use crate::job::forms::Short;
use crate::job::spec::FollowSpec;

impl StepCompiler<'_> {
    pub fn rows(&mut self, request_names: &Known, reads: &mut Reads) -> Result<RowForm, Error> {
        let (spec, uses) = (self.spec, &mut reads.reply);
        let extractor = self.job.extractors.get(self.name).cloned();
        if extractor.is_some() && (spec.each.is_some() || spec.url.is_none()) {
            return Err(self.place.misplaced("a closure takes the place of `each`, in a step with a `url`", None));
        }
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
        let leads: Vec<&Expr> = next.iter().flat_map(Next::expressions).collect();
        let counts = next.is_some() && !leads.iter().any(|expr| reads_reply(expr, &form, request_names));
        let leads_by_fields = leads.iter().any(|expr| self.reads_own(expr, &form));
        let filter_last = filter.as_ref().is_some_and(|filter| self.reads_own(filter, &form));
        Ok(RowForm { filter_last, filter, next, counts, leads_by_fields, extractor, ..form })
    }

    /// Whether `expr` may read a field that this step makes.
    fn reads_own(&self, expr: &Expr, form: &RowForm) -> bool {
        let is_own = |name| {
            form.fields.iter().any(|(field, _)| field == name)
                || (form.spread.is_some() && !self.known.vars.contains(name))
        };
        expr.uses.row || expr.uses.names.iter().any(is_own)
    }

    pub fn follow(&mut self, form: &mut RowForm, reads: &mut Reads) -> Result<Option<Bounds>, Error> {
        let Some(follow) = &self.spec.follow else { return Ok(None) };
        let (place, follow) =
            (self.place.key("follow"), follow.table(|links| FollowSpec { links, ..FollowSpec::default() }));
        let it = self.known.it.take();
        let links = self.expr(&follow.links, &place.key("links"), &mut reads.reply)?;
        form.leads_by_fields |= self.reads_own(&links, form);
        form.follow = Some(links);
        self.known.it = it;
        let patterns = |key: &str, patterns: &[String]| {
            let unfit = |n, cause: regex::Error| {
                place.key(key).item(n).wrong("this is not a regular expression", cause.to_string())
            };
            // TOML has turned `\b` into a backspace.
            patterns
                .iter()
                .enumerate()
                .map(|(n, pattern)| Regex::new(&pattern.replace('\x08', r"\b")).map_err(|cause| unfit(n, cause)))
                .collect::<Result<_, _>>()
        };
        Ok(Some(Bounds {
            depth: follow.depth,
            include: patterns("include", &follow.include.0)?,
            exclude: patterns("exclude", &follow.exclude.0)?,
            ..Bounds::default()
        }))
    }
}

/// Whether `expr` reads the reply, at first hand or through the step's fields.
fn reads_reply(expr: &Expr, form: &RowForm, request_names: &Known) -> bool {
    let mut uses = expr.uses.clone();
    for (name, field) in form.fields.iter().rev() {
        if uses.row || uses.names.contains(name) {
            uses.add(&field.uses);
        }
    }
    let is_new = |name| !request_names.vars.contains(name) && !request_names.fields.contains(name);
    uses.reply || (form.spread.is_some() && (uses.row || uses.names.iter().any(is_new)))
}
