//! All the checks that need no request, which turn a job into a plan.

mod outputs;
mod request;
mod rows;
mod source;
mod step;

use std::sync::Arc;

use minijinja::Value;
use serde_json::{Value as Data, json};

use self::step::StepCompiler;
use super::command::Verb;
use super::origin::Place;
use super::secrets::Secrets;
use super::{CompiledStep, Job, Plan};
use crate::extract::expr::{Globals, Known, RESERVED, value};
use crate::stored::{hash, mix};
use crate::suggest::did_you_mean;
use crate::{Error, Settings};

impl Job {
    pub(crate) fn compile(&self, settings: &Settings) -> Result<Plan, Error> {
        self.mistake.clone().map_or(Ok(()), Err)?;
        let document = Place::document(&self.origin);
        let top = Place::top(&self.origin, document.as_ref());
        if self.spec.step.is_empty() {
            return Err(Error::Usage(format!(
                "{} has no steps; a step begins with a line such as [step.page]",
                self.origin.name()
            )));
        }
        let mut globals = Globals::default();
        for (name, data) in &self.spec.vars {
            globals.vars.set(new_name(name, &top.key("vars").key(name))?, constant(data));
        }
        let globals = Arc::new(globals);
        let vars = Known { vars: globals.vars.iter().map(|(name, _)| name.clone()).collect(), ..Known::default() };
        for (name, data) in &self.spec.vars {
            check_plain(data, &vars, &top.key("vars").key(name), "put the two together where they are used")?;
        }
        self.check_settings(&vars, &top.key("settings"))?;
        let parents = self.parents(&top)?;
        let level = |step| std::iter::successors(parents[step], |&above| parents[above]).count();
        let mut order: Vec<usize> = (0..parents.len()).collect();
        order.sort_by_key(|&step| level(step));

        let mut compiled: Vec<Option<(CompiledStep, Known)>> = parents.iter().map(|_| None).collect();
        let (mut digests, mut warnings, mut identity) = (vec![0; parents.len()], Vec::new(), self.file_identity(true));
        for index in order {
            let (name, spec) = self.spec.step.get_index(index).expect("an index of the steps");
            let known =
                parents[index].and_then(|parent| compiled[parent].as_ref()).map_or(&vars, |(_, known)| known).clone();
            let given = self.command.as_ref().map(|command| command.open()).transpose()?;
            if let Some((command, given)) = self.command.as_ref().zip(given.as_ref()) {
                identity = mix(&[hash(name), command.identity(given)]);
                warnings.extend(given.doubts());
            }
            let place = top.key("step").key(name);
            let compiler =
                StepCompiler { job: self, name, spec, settings, globals: &globals, place, known, digest: Vec::new() };
            let (mut step, known, digest) = compiler.compile(given)?;
            (step.parent, step.level, digests[index]) = (parents[index], level(index) as u16, digest);
            step.children = (0..parents.len()).filter(|&child| parents[child] == Some(index)).collect();
            compiled[index] = Some((step, known));
        }
        let steps: Vec<CompiledStep> = compiled.into_iter().flatten().map(|(step, _)| step).collect();
        outputs::check_paths(&steps, &top)?;
        let (label, max_pages) = match &self.command {
            Some(command) => (
                command.label(&steps[0].name),
                if let Verb::Crawl(crawl) = &command.verb { crawl.max_pages } else { None },
            ),
            None => (self.origin.name(), None),
        };
        digests.push(max_pages.map_or(0, |most| u128::from(most) + 1));
        let secrets = self.secrets(&globals, &steps);
        let mut plan = Plan {
            steps,
            label: String::new(),
            identity,
            digest: mix(&digests),
            max_pages,
            warnings: Vec::new(),
            globals,
            secrets,
        };
        plan.label = plan.mask(&label).into_owned();
        plan.warnings = warnings.iter().map(|warning| plan.mask(warning).into_owned()).collect();
        Ok(plan)
    }

    fn check_settings(&self, vars: &Known, place: &Place) -> Result<(), Error> {
        let Settings { headers, proxy, user_agent, .. } = &self.spec.settings;
        let hint = "a step's own `headers` can hold vars, and flags can give any setting";
        for (key, data) in [("headers", json!(headers)), ("proxy", json!(proxy)), ("user_agent", json!(user_agent))] {
            check_plain(&data, vars, &place.key(key), hint)?;
        }
        Ok(())
    }

    fn parents(&self, top: &Place) -> Result<Vec<Option<usize>>, Error> {
        let steps = &self.spec.step;
        let place = |name: &str| top.key("step").key(name).key("from");
        let parent = |name: &str, from: &String| {
            let others = steps.keys().map(String::as_str).filter(|other| *other != name);
            steps
                .get_index_of(from)
                .ok_or_else(|| place(name).wrong(&format!("there is no step `{from}`"), did_you_mean(from, others)))
        };
        let parents = steps.iter().map(|(name, step)| step.from.as_ref().map(|from| parent(name, from)).transpose());
        let parents: Vec<Option<usize>> = parents.collect::<Result<_, _>>()?;
        for (index, name) in steps.keys().enumerate() {
            if std::iter::successors(parents[index], |&above| parents[above])
                .take(steps.len())
                .any(|above| above == index)
            {
                let hint = "`next` and `follow` feed a step with its own replies".to_owned();
                return Err(place(name).wrong(&format!("step `{name}` would wait for its own rows"), hint));
            }
        }
        Ok(parents)
    }

    /// The job's file or, without one, its content; and the vars set from outside.
    fn file_identity(&self, with_secrets: bool) -> u128 {
        let counts = |name: &String| with_secrets || self.overrides.get(name) != Some(&true);
        let vars: Vec<_> = self.spec.vars.iter().filter(|(name, _)| counts(name)).collect();
        let file = match self.origin.path.as_ref().and_then(|path| std::fs::canonicalize(path).ok()) {
            Some(path) => hash(path.as_os_str().as_encoded_bytes()),
            None => hash(json!([vars, self.definitions]).to_string()),
        };
        let overrides: Vec<_> = vars.iter().filter(|(name, _)| self.overrides.contains_key(*name)).collect();
        mix(&[file, hash(json!(overrides).to_string())])
    }

    fn secrets(&self, globals: &Globals, steps: &[CompiledStep]) -> Secrets {
        let values =
            self.overrides.iter().filter(|(_, secret)| **secret).filter_map(|(name, _)| globals.vars.get(name));
        let texts = values.filter_map(|found| Some(value::text(found).ok()??.into_owned()));
        Secrets::new(texts, &steps.iter().filter_map(|step| step.charset).collect::<Vec<_>>())
    }
}

/// The name of a var or field, unless expressions already give it a meaning.
fn new_name(name: &str, place: &Place) -> Result<Arc<str>, Error> {
    if RESERVED.contains(&name) {
        return Err(place.misplaced(
            &format!("the name `{name}` is reserved"),
            format!("the reserved names are {}", RESERVED.join(", ")),
        ));
    }
    Ok(name.into())
}

/// Refuses `{{ name }}` in data that is no template, where it would be sent as it stands.
fn check_plain(data: &Data, known: &Known, place: &Place, hint: &str) -> Result<(), Error> {
    let text = data.to_string().replace(' ', "");
    match known.vars.iter().chain(&known.fields).find(|name| text.contains(&format!("{{{{{name}}}}}"))) {
        Some(name) => {
            Err(place
                .wrong(&format!("this is no template, so `{{{{ {name} }}}}` would stay as it is"), hint.to_owned()))
        }
        None => Ok(()),
    }
}

/// Data from a job, as a value. A TOML date becomes its text.
fn constant(data: &Data) -> Value {
    match data {
        Data::Null => Value::from(()),
        Data::Bool(flag) => Value::from(*flag),
        Data::String(text) => Value::from(text.as_str()),
        Data::Number(number) => number
            .as_i128()
            .map_or_else(|| number.as_f64().into(), |whole| i64::try_from(whole).map_or(whole.into(), Value::from)),
        Data::Array(items) => items.iter().map(constant).collect::<Vec<_>>().into(),
        Data::Object(map) => match date(data) {
            Some(date) => date.into(),
            None => Value::from_pairs(map.iter().map(|(key, item)| (key.as_str(), constant(item)))),
        },
    }
}

pub(super) fn date(data: &Data) -> Option<&str> {
    data.get("$__toml_private_datetime")?.as_str()
}
