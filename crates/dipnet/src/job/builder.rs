//! Jobs built in code.

use std::ops::RangeInclusive;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Value as Data, json};

use super::{Job, misshapen};
use crate::extract::json;
use crate::extract::step::Extractor;
use crate::{Reply, Row};

/// A step for [`Job::step`]. Each method sets the job file's key of the same name.
#[derive(Clone)]
#[must_use]
pub struct Step {
    name: String,
    keys: Data,
    extractor: Option<Extractor>,
}

macro_rules! text_keys {
    ($($(#[$doc:meta])* $method:ident => $key:literal,)*) => {$(
        $(#[$doc])*
        pub fn $method(self, text: impl Into<String>) -> Self {
            self.set($key, text.into())
        }
    )*};
}

impl Step {
    /// A step with no keys yet.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), keys: json!({}), extractor: None }
    }

    /// Sets any key, such as `"query.page"` or `"join"`, as a job file would.
    pub fn set(mut self, key: &str, value: impl Into<Data>) -> Self {
        match key.split_once('.') {
            Some((table, name)) => {
                if !self.keys[table].is_object() {
                    self.keys[table] = json!({});
                }
                self.keys[table][name] = value.into();
            }
            None => self.keys[key] = value.into(),
        }
        self
    }

    text_keys! {
        /// Takes the rows of the step with this name.
        from => "from",
        /// Takes the rows of a list file.
        input => "input",
        /// The URL's template.
        url => "url",
        /// An expression for the list whose elements become rows.
        each => "each",
        /// The `where` expression, which keeps the rows for which it is true.
        filter => "where",
        /// An expression that is false for an error page sent as a success.
        ok => "ok",
        /// An expression for the next page's URL.
        next => "next",
        /// An expression for the links to put through this same step.
        follow => "follow",
        /// The template of the path at which each reply's bytes are saved.
        save => "save",
        /// The file that the rows are written to.
        records => "records",
    }

    /// Adds a field with the value of an expression.
    pub fn field(self, name: &str, expression: impl Into<String>) -> Self {
        self.set(&format!("fields.{name}"), expression.into())
    }

    /// Repeats each row for every number in `range`, as the field `name`.
    pub fn for_range(self, name: &str, range: RangeInclusive<i64>) -> Self {
        self.set(&format!("for.{name}"), json!({ "from": range.start(), "to": range.end() }))
    }

    /// Repeats each row for every value, as the field `name`.
    pub fn for_values(self, name: &str, values: impl IntoIterator<Item = impl Into<Data>>) -> Self {
        self.set(&format!("for.{name}"), Data::from_iter(values))
    }

    /// Makes rows with a closure, for what expressions cannot say. It takes the place of `each`.
    ///
    /// The closure gets the reply and the row that the request was made from. Each item that it returns is `it`,
    /// and its entries are the row's new fields unless the step has `fields`. Its error or panic fails the request.
    /// dipnet cannot see the closure's code change, so run with [`Again::Fresh`](crate::Again) after editing it.
    pub fn extract<T: Serialize>(
        mut self,
        closure: impl Fn(&Reply, &Row) -> Result<Vec<T>, Box<dyn std::error::Error>> + Send + Sync + 'static,
    ) -> Self {
        self.extractor = Some(Arc::new(move |reply, row| {
            let items = catch_unwind(AssertUnwindSafe(|| closure(reply, row))).map_err(|_| "the closure panicked")?;
            let items = items.map_err(|cause| cause.to_string())?;
            let text = |item| serde_json::to_string(item).map_err(|cause| cause.to_string());
            items.iter().map(|item| json::parse(&text(item)?).map_err(|fault| fault.message)).collect()
        }));
        self
    }
}

impl Job {
    /// A job with no steps yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a step, or replaces the one with its name. A mistake in it is reported when the job is started.
    pub fn step(mut self, step: Step) -> Self {
        match Deserialize::deserialize(&step.keys) {
            Ok(spec) => drop(self.spec.step.insert(step.name.clone(), spec)),
            Err(cause) => self.mistake = self.mistake.or(Some(misshapen(&format!("step `{}`", step.name), &cause))),
        }
        self.extractors.shift_remove(&step.name);
        self.extractors.extend(step.extractor.map(|extractor| (step.name.clone(), extractor)));
        self.definitions.insert(step.name, step.keys);
        self
    }
}
