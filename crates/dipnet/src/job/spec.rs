//! A job as it is written. The doc comments here are the descriptions in its JSON Schema.

use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::Value as Data;

use super::forms::{Many, Short};
use crate::{Rate, Settings};

macro_rules! spec {
    ($($item:item)*) => {$(
        #[derive(Clone, Default, Deserialize)]
        #[cfg_attr(feature = "cli", derive(schemars::JsonSchema))]
        #[serde(deny_unknown_fields)]
        $item
    )*};
}

spec! {
    /// A dipnet job: named steps, each of which makes a request for every row that it is given.
    #[serde(default)]
    pub(super) struct JobSpec {
        /// Values that expressions can read, and `--var` can override.
        pub vars: IndexMap<String, Data>,
        /// How requests are made. A flag beats these.
        pub settings: Settings,
        /// The steps, by name.
        pub step: IndexMap<String, StepSpec>,
    }

    /// One request for each row given, and the rows that each reply gives.
    #[serde(default)]
    pub(super) struct StepSpec {
        /// The step whose rows this one takes.
        pub from: Option<String>,
        /// Template: a list file whose rows this step takes, relative to the job file.
        pub input: Option<String>,
        /// Repeats each row for every value: a list, an expression, or `{from, to, by}`.
        pub r#for: IndexMap<String, Data>,
        /// Template: the URL, resolved against the reply that the row came from.
        pub url: Option<String>,
        /// Template: GET, or POST if there is a body.
        pub method: Option<String>,
        /// Templates added to the URL's query.
        pub query: IndexMap<String, Data>,
        /// Templates sent as headers.
        pub headers: IndexMap<String, Data>,
        /// Templates sent as a form.
        pub form: Option<IndexMap<String, Data>>,
        /// Data sent as JSON, whose texts are templates.
        pub json: Option<Data>,
        /// Template: the body, as it is.
        pub body: Option<String>,
        /// The encoding of this step's replies, queries and forms.
        pub charset: Option<String>,
        /// The most requests of this step on a host, such as `5/s`.
        pub rate: Option<Rate>,
        /// Further attempts after a passing fault.
        pub retries: Option<u32>,
        /// Sending the request twice does no harm.
        pub idempotent: Option<bool>,
        /// Expression: what makes a request the same one next time.
        pub key: Option<String>,
        /// Loads the page in Chromium.
        pub render: Option<Short<bool, RenderSpec>>,
        /// Expression: false means an error page sent as a success.
        pub ok: Option<String>,
        /// Expression: a list, which gives a row for each element, seen as `it`.
        pub each: Option<String>,
        /// Expression: keeps the rows for which it is true.
        pub r#where: Option<String>,
        /// Expressions by field name, or one expression that gives a map.
        pub fields: Option<Short<String, IndexMap<String, Data>>>,
        /// Expression for the next page's URL, or expressions for new values of the request's names.
        pub next: Option<Short<String, IndexMap<String, String>>>,
        /// Expression: links to put through this same step.
        pub follow: Option<Short<String, FollowSpec>>,
        /// A file for each row.
        pub save: Many<Short<String, SaveSpec>>,
        /// Rows with the same path become one file.
        pub join: Many<Short<String, JoinSpec>>,
        /// The rows, as .jsonl, .json, .csv, .xlsx, .sqlite or .parquet.
        pub records: Many<Short<String, RecordsSpec>>,
    }

    #[serde(default)]
    pub(super) struct RenderSpec {
        /// A CSS selector to wait for.
        pub wait_for: Option<String>,
        /// Scrolls to the bottom for more: true, or the most times.
        pub scroll: Option<Data>,
    }

    pub(super) struct FollowSpec {
        /// Expression: the links.
        pub links: String,
        /// The most links away from the first page.
        pub depth: Option<u32>,
        /// Regular expressions, of which a URL must match one.
        #[serde(default)]
        pub include: Many<String>,
        /// Regular expressions, of which a URL must match none.
        #[serde(default)]
        pub exclude: Many<String>,
    }

    pub(super) struct SaveSpec {
        /// Template: the file's path.
        pub path: String,
        /// Template: the file's content, in place of the reply's bytes.
        pub text: Option<String>,
        /// Template: the checksum that the reply's bytes must have.
        pub sha256: Option<String>,
    }

    pub(super) struct JoinSpec {
        /// Template: the file's path. `.epub` makes a book.
        pub path: String,
        /// Template: the row's text, in place of the reply's bytes.
        pub text: Option<String>,
        /// Template: a heading, which opens a chapter when it changes.
        pub heading: Option<String>,
    }

    pub(super) struct RecordsSpec {
        /// Template of vars: the file's path.
        pub path: String,
        /// The fields to write, in this order.
        pub columns: Option<Vec<String>>,
        /// False leaves the rows in the order that they came.
        pub ordered: Option<bool>,
        /// Of rows that are the same in these columns, one stays.
        #[serde(default)]
        pub key: Many<String>,
        /// Adds to the rows of earlier passes.
        #[serde(default)]
        pub keep: bool,
    }
}
