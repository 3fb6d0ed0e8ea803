//! What a step does with one row: the request that it makes, and the rows that the reply gives.

mod paging;
mod request;
mod rows;

use std::sync::Arc;

use minijinja::Value;
use serde::{Deserialize, Serialize};
use url::Url;

pub(crate) use self::paging::{Next, Paging};
pub(crate) use self::request::{Payload, RequestForm, percent_encoded};
pub(crate) use self::rows::{Extractor, JoinForm, PageForm, RowForm, SaveForm, render_path};
use super::expr::Field;
use crate::Row;

/// What a step is given for one request.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Input {
    pub row: Row,
    /// From 1.
    pub index: u64,
    /// The reply that the row came from.
    pub base: Option<Arc<Url>>,
    /// Its `<base href>`.
    pub declared_base: Option<Arc<Url>>,
    /// That reply came from a public host.
    pub guarded: bool,
    /// A followed link or a next page, which replaces `url` and `query`.
    pub url: Option<Arc<Url>>,
    pub depth: u32,
    pub paging: Option<Box<Paging>>,
    /// The row's line in a list, or 0.
    pub line: u64,
}

#[derive(Default)]
pub(crate) struct Extracted {
    pub rows: Vec<Made>,
    pub next: Option<Input>,
    /// Resolved, and not yet held to any scope.
    pub links: Vec<Url>,
}

/// A row that a step made.
pub(crate) struct Made {
    /// Inherited and own fields, as plain data.
    pub row: Row,
    /// What this step added, for steps that report or reuse it.
    pub own: Row,
    pub saves: Vec<Save>,
    /// What a join's templates may still read.
    fields: Vec<Field>,
    it: Option<Value>,
    pub index: u64,
}

pub(crate) struct Save {
    /// Clean and relative.
    pub path: String,
    /// `None` stands for the reply's bytes.
    pub text: Option<String>,
}

/// A row's share of a joined file.
pub(crate) struct Part {
    pub path: String,
    pub heading: Option<String>,
    /// `None` stands for the reply's bytes.
    pub text: Option<String>,
}
