//! Reading, checking and compiling a job. Nothing here touches the network.

mod builder;
mod command;
mod compile;
mod expand;
mod forms;
pub(crate) mod list;
mod origin;
pub(crate) mod pattern;
mod plan;
mod secrets;
mod spec;

use std::path::Path;

use indexmap::IndexMap;
use serde_json::Value as Data;

pub use self::builder::Step;
use self::command::Command;
pub use self::command::{Crawl, Fetch, Urls};
pub(crate) use self::expand::{ExpandError, Expansion};
use self::origin::Origin;
pub(crate) use self::plan::{CompiledStep, Keys, Plan, Records};
use self::spec::JobSpec;
pub(crate) use crate::extract::step::{Extracted, Input, Made};
use crate::extract::{step::Extractor, text};
use crate::suggest::did_you_mean;
use crate::{Error, Settings};

/// Named steps, each of which makes a request for every row that it is given and turns the reply into rows.
///
/// Expressions and templates are checked when the job is started, before any request.
#[derive(Clone, Default)]
#[must_use]
pub struct Job {
    spec: JobSpec,
    /// Each step as plain data, from which its version is worked out.
    definitions: IndexMap<String, Data>,
    origin: Origin,
    /// Vars that were set from outside the job, and whether each is a secret.
    overrides: IndexMap<String, bool>,
    extractors: IndexMap<String, Extractor>,
    command: Option<Command>,
    /// The first mistake in a job that was built in code.
    mistake: Option<Error>,
}

impl Job {
    /// Reads a job file. `DIPNET_VAR_NAME` in the environment overrides the var `name`, as a secret.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        let bytes =
            std::fs::read(path).map_err(|cause| Error::Usage(format!("cannot read {}: {cause}", path.display())))?;
        Self::read(Origin { path: Some(path.into()), text: text::decode(&bytes, None, None, None).0.into() })
    }

    /// Reads a job from the text of a job file. Its paths are relative to the current folder.
    pub fn from_toml(text: &str) -> Result<Self, Error> {
        Self::read(Origin { path: None, text: text.into() })
    }

    /// Reads a job from data that has the shape of a job file.
    pub fn from_json(job: Data) -> Result<Self, Error> {
        let spec = serde::Deserialize::deserialize(&job).map_err(|cause| misshapen("the job", &cause))?;
        Self::assemble(spec, &job, Origin::default())
    }

    fn read(origin: Origin) -> Result<Self, Error> {
        let origin = Origin {
            text: origin.text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n").into(),
            ..origin
        };
        let spec = toml::from_str(&origin.text).map_err(|cause| origin.unreadable(&cause))?;
        let data = toml::from_str(&origin.text).map_err(|cause| origin.unreadable(&cause))?;
        Self::assemble(spec, &data, origin)
    }

    fn assemble(mut spec: JobSpec, data: &Data, origin: Origin) -> Result<Self, Error> {
        let Settings { cookies, cacert, browser, .. } = &mut spec.settings;
        // A browser's bare name is looked up on PATH.
        let browser = browser.as_mut().filter(|browser| browser.components().count() > 1);
        [cookies.as_mut(), cacert.as_mut(), browser]
            .into_iter()
            .flatten()
            .for_each(|path| *path = origin.beside(&*path));
        let definitions =
            data["step"].as_object().into_iter().flatten().map(|(name, step)| (name.clone(), step.clone()));
        let mut job = Self { spec, definitions: definitions.collect(), origin, ..Self::default() };
        for name in job.spec.vars.keys().cloned().collect::<Vec<_>>() {
            let names = [name.to_uppercase(), name.clone()].map(|name| format!("DIPNET_VAR_{name}"));
            if let Some(secret) = names.iter().find_map(|name| std::env::var(name).ok()) {
                let unfit = |_| Error::Usage(format!("{} does not have the type of the var `{name}`", names[0]));
                job = job.var(&name, &secret).map_err(unfit)?;
                job.overrides.insert(name, true);
            }
        }
        Ok(job)
    }

    /// Overrides a var with a value written as text, which is read as the var's own type.
    pub fn var(self, name: &str, text: &str) -> Result<Self, Error> {
        let is_date = self.spec.vars.get(name).and_then(compile::date).is_some();
        let (fits, wanted): (fn(&Data) -> bool, _) = match self.spec.vars.get(name) {
            _ if is_date => return self.set_var(name, text.into()),
            None | Some(Data::String(_) | Data::Null) => return self.set_var(name, text.into()),
            Some(Data::Bool(_)) => (Data::is_boolean, "true or false"),
            Some(Data::Number(number)) if number.is_f64() => (Data::is_number, "a number"),
            Some(Data::Number(_)) => (Data::is_i64, "a whole number"),
            Some(Data::Array(_)) => (Data::is_array, "a list, such as [1, 2] or [\"a\", \"b\"]"),
            Some(Data::Object(_)) => (Data::is_object, "a table, such as { a = 1 }"),
        };
        let as_toml = || toml::from_str::<Data>(&format!("value = {text}")).ok().map(|mut table| table["value"].take());
        let value = serde_json::from_str(text).ok().or_else(as_toml).filter(fits);
        self.set_var(name, value.ok_or_else(|| Error::Usage(format!("the var `{name}` takes {wanted}, not `{text}`")))?)
    }

    /// Overrides a var. A text given for a var of another type is read as that type.
    pub fn var_value(self, name: &str, value: Data) -> Result<Self, Error> {
        match value.as_str() {
            Some(text) => self.var(name, text),
            None => self.set_var(name, value),
        }
    }

    fn set_var(mut self, name: &str, value: Data) -> Result<Self, Error> {
        let Some(var) = self.spec.vars.get_mut(name) else {
            let hint = did_you_mean(name, self.spec.vars.keys().map(String::as_str));
            return Err(Error::Usage(format!("{} has no var `{name}`; {hint}", self.origin.name())));
        };
        *var = value;
        self.overrides.insert(name.to_owned(), false);
        Ok(self)
    }

    /// The job's `[settings]`.
    pub fn settings(&self) -> &Settings {
        &self.spec.settings
    }

    /// Whether any step has `save`, `join` or `records`.
    pub fn has_outputs(&self) -> bool {
        self.spec.step.values().any(|step| step.save.0.len() + step.join.0.len() + step.records.0.len() > 0)
    }

    /// The JSON Schema of job files, for editors.
    #[cfg(feature = "cli")]
    pub fn json_schema() -> Data {
        schemars::generate::SchemaSettings::draft07().into_generator().into_root_schema_for::<JobSpec>().to_value()
    }
}

impl std::fmt::Debug for Job {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Job").field("steps", &self.spec.step.keys()).finish_non_exhaustive()
    }
}

fn misshapen(what: &str, cause: &serde_json::Error) -> Error {
    let (message, hint) = origin::explain(&cause.to_string());
    Error::Usage(format!("{what}: {message}{}", hint.map_or(String::new(), |hint| format!("; {hint}"))))
}
