//! Compiling what a step writes: `save`, `join` and `records`.

use foldhash::HashMap;

use super::step::{Reads, StepCompiler};
use crate::Error;
use crate::extract::expr::{Context, Known, Template, Uses};
use crate::extract::step::{Input, JoinForm, RowForm, SaveForm, render_path};
use crate::job::command::Verb;
use crate::job::expand::{Rows, Source};
use crate::job::origin::Place;
use crate::job::spec::{JoinSpec, RecordsSpec, SaveSpec};
use crate::job::{CompiledStep, Records};
use crate::output::name;
use crate::output::records::Format;

impl StepCompiler<'_> {
    /// `save.sha256`, or a downloaded list's `sha256` column.
    pub fn checksum(&self, source: &Source, reads: &mut Reads) -> Result<Option<Template>, Error> {
        if let Some(Rows::Command(given)) = &source.rows {
            let is_download = matches!(self.job.command.as_ref().map(|command| &command.verb), Some(Verb::Download));
            let Some(list) = given.list.as_ref().filter(|_| is_download) else { return Ok(None) };
            let is_sum =
                |column: &&std::sync::Arc<str>| column.replace(['-', '_', ' '], "").eq_ignore_ascii_case("sha256");
            let column = list.columns().map_or(Some("sha256".into()), |columns| columns.iter().find(is_sum).cloned());
            let template = column.map(|column| Template::field(&column, "sha256".into()));
            template.iter().for_each(|template| reads.reply.add(&template.uses));
            return Ok(template);
        }
        let mut sums = self.saves().filter_map(|(place, save)| Some((place.key("sha256"), save.sha256?)));
        sums.next().map(|(place, text)| self.template(&text, &place, &mut reads.reply)).transpose()
    }

    fn saves(&self) -> impl Iterator<Item = (Place<'_>, SaveSpec)> {
        let saves = self.spec.save.0.iter().map(|save| save.table(|path| SaveSpec { path, ..SaveSpec::default() }));
        saves.enumerate().map(|(n, save)| (self.place.key("save").item(n), save))
    }

    /// Adds the saves and joins to `form`, and gives each join's path if it is known already.
    pub fn files(
        &mut self,
        form: &mut RowForm,
        requests: bool,
        reads: &mut Reads,
    ) -> Result<Vec<Option<String>>, Error> {
        let (uses, mut paths) = (&mut reads.reply, Vec::new());
        let needs_text = |place: &Place, why: &str| {
            place.wrong(
                &format!("this needs `text`, since {why}"),
                "write it as { path = \"…\", text = \"{{ … }}\" }".to_owned(),
            )
        };
        for (place, save) in self.saves() {
            if save.text.is_none() && !requests {
                return Err(needs_text(&place, "the step has no `url`"));
            }
            let (path, _) = self.path(&save.path, &place.key("path"), uses)?;
            let text = save.text.map(|text| self.template(&text, &place.key("text"), uses)).transpose()?;
            form.saves.push(SaveForm { path, text });
        }
        if !form.saves.is_empty() {
            self.known.add(&"saved".into());
        }
        for (n, join) in self.spec.join.0.iter().enumerate() {
            let (place, join) =
                (self.place.key("join").item(n), join.table(|path| JoinSpec { path, ..JoinSpec::default() }));
            if join.text.is_none() && (!requests || join.path.to_ascii_lowercase().ends_with(".epub")) {
                return Err(needs_text(
                    &place,
                    if requests { "a book is made of texts" } else { "the step has no `url`" },
                ));
            }
            let (path, fixed) = self.path(&join.path, &place.key("path"), uses)?;
            let mut optional =
                |text: Option<String>, key| text.map(|text| self.template(&text, &place.key(key), uses)).transpose();
            form.joins.push(JoinForm {
                path,
                text: optional(join.text, "text")?,
                heading: optional(join.heading, "heading")?,
            });
            paths.push(fixed);
        }
        Ok(paths)
    }

    /// A path's template, and the path itself if only vars decide it.
    fn path(&self, text: &str, place: &Place, uses: &mut Uses) -> Result<(Template, Option<String>), Error> {
        if text.starts_with(['/', '\\'])
            || text.starts_with("~/")
            || text.get(1..2) == Some(":")
            || text.split(['/', '\\']).any(|folder| folder == "..")
        {
            return Err(place.wrong(
                "a path must stay inside the output folder",
                "write it relative to that folder, which -o chooses".to_owned(),
            ));
        }
        let template = self.location(text, place, uses)?;
        let fixed = template
            .uses
            .is_fixed(&self.known)
            .then(|| render_path(&template, &Context::new(self.globals, &Input::default())));
        Ok((template, fixed.transpose().map_err(|fault| place.wrong(&fault.message, None))?))
    }

    pub fn records(&self) -> Result<Vec<Records>, Error> {
        let compile = |place: Place, spec: RecordsSpec| {
            let (template, _) = self.path(&spec.path, &place.key("path"), &mut Uses::default())?;
            let vars = Known { vars: self.known.vars.clone(), ..Known::default() };
            if !(Uses { now: false, ..template.uses.clone() }).is_fixed(&vars) {
                let hint = "`save` and `join` can make a file for each row or group".to_owned();
                return Err(place.key("path").wrong("the path of `records` can hold only vars and now()", hint));
            }
            let path =
                render_path(&template, &Context::new(self.globals, &Input::default())).map_err(|fault| fault.message);
            let (format, path) = path
                .and_then(|path| Ok((Format::of(&path)?, path)))
                .map_err(|why| place.key("path").wrong(&why, None))?;
            for (key, columns) in [("columns", spec.columns.as_deref().unwrap_or_default()), ("key", &spec.key.0)] {
                for (n, column) in columns.iter().enumerate() {
                    let place = place.key(key).item(n);
                    if column.starts_with('_') {
                        return Err(place.wrong("a field whose name starts with `_` stays out of records", None));
                    } else if !self.known.has_field(column) {
                        return Err(place.wrong(&format!("the rows have no field `{column}`"), self.known.hint(column)));
                    }
                }
            }
            Ok(Records {
                path,
                format,
                columns: spec.columns,
                ordered: spec.ordered != Some(false),
                key: spec.key.0,
                keep: spec.keep,
                template,
            })
        };
        let specs = self
            .spec
            .records
            .0
            .iter()
            .map(|records| records.table(|path| RecordsSpec { path, ..RecordsSpec::default() }));
        specs.enumerate().map(|(n, spec)| compile(self.place.key("records").item(n), spec)).collect()
    }
}

/// Whether a file's name holds `now()`, so that each pass wants files of its own.
pub(super) fn names_read_the_time(form: &RowForm) -> bool {
    let is_time = |name| form.fields.iter().any(|(field, expr)| field == name && expr.uses.now);
    let mut paths = form.saves.iter().map(|save| &save.path).chain(form.joins.iter().map(|join| &join.path));
    paths.any(|path| path.uses.now || path.uses.names.iter().any(is_time))
}

/// Steps may share a records file or a join, but one name cannot be both, or be written in two ways.
pub(super) fn check_paths(steps: &[CompiledStep], top: &Place) -> Result<(), Error> {
    let mut named = HashMap::default();
    for step in steps {
        let records = step
            .records
            .iter()
            .map(|file| ("records", &file.path, Some((&file.columns, file.ordered, &file.key, file.keep))));
        for (key, path, options) in records.chain(step.joins.iter().flatten().map(|path| ("join", path, None))) {
            let earlier = named.insert(name::fold(path), (&step.name, options));
            if earlier.is_some_and(|(owner, theirs)| theirs != options || (*owner == step.name && options.is_some())) {
                let place = top.key("step").key(&step.name).key(key);
                return Err(place.wrong(
                    &format!("{path} is written twice"),
                    "steps can share a file only if they write it in the same way".to_owned(),
                ));
            }
        }
    }
    Ok(())
}
