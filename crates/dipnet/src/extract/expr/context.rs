//! What the names in an expression stand for.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use indexmap::IndexSet;
use minijinja::Value;
use minijinja::value::{Enumerator, Object};

use super::node::ReplyPart;
use super::{Excerpt, Expr, Problem};
use crate::extract::reply::Reply;
use crate::extract::row::Row;
use crate::extract::step::Input;

/// Stored rows know only null. A hidden field with this prefix says that its namesake was missing, which matters
/// to later steps: a request leaves out a null, but fails on a missing value.
const MISSING_MARK: &str = "_?";

/// What all the steps of a job share.
#[derive(Default)]
pub(crate) struct Globals {
    pub vars: Row,
    /// When the pass began, in Unix milliseconds.
    pub began: AtomicI64,
}

pub(crate) type Field = (Arc<str>, Value);

#[derive(Clone, Copy)]
pub(crate) struct Context<'a> {
    pub globals: &'a Globals,
    pub input: &'a Input,
    /// The fields that this step has made so far, with their selections still whole.
    pub own: &'a [Field],
    /// The expressions behind `own`, to trace a missing field to its cause.
    pub definitions: &'a [(Arc<str>, Expr)],
    pub reply: Option<&'a Reply>,
    pub excerpt: Option<&'a Excerpt<'a>>,
    pub it: Option<&'a Value>,
    pub index: u64,
}

/// Sets a field so that later steps can still tell a missing value from a null.
pub(crate) fn set_field(row: &mut Row, name: &Arc<str>, value: Value) {
    let missing = value.is_undefined();
    if missing || (value.is_none() && is_marked(row, name)) {
        row.set(format!("{MISSING_MARK}{name}").into(), missing.into());
    }
    row.set(name.clone(), if missing { Value::from(()) } else { value });
}

fn is_marked(row: &Row, name: &str) -> bool {
    row.iter().any(|(key, mark)| key.strip_prefix(MISSING_MARK) == Some(name) && mark.is_true())
}

impl<'a> Context<'a> {
    pub fn new(globals: &'a Globals, input: &'a Input) -> Self {
        Self {
            globals,
            input,
            own: &[],
            definitions: &[],
            reply: None,
            excerpt: None,
            it: None,
            index: input.index.max(1),
        }
    }

    fn own_field(&self, name: &str) -> Option<Value> {
        self.own.iter().rev().find(|(key, _)| &**key == name).map(|(_, value)| value.clone())
    }

    fn inherited(&self, name: &str) -> Option<Value> {
        let value = self.input.row.get(name)?;
        Some(if value.is_none() && is_marked(&self.input.row, name) { Value::UNDEFINED } else { value.clone() })
    }

    pub(super) fn field(&self, name: &str) -> Value {
        self.own_field(name).or_else(|| self.inherited(name)).unwrap_or_default()
    }

    pub fn name(&self, name: &str) -> Value {
        self.own_field(name)
            .or_else(|| self.input.paging.as_ref()?.values.get(name).cloned())
            .or_else(|| self.inherited(name))
            .or_else(|| self.globals.vars.get(name).cloned())
            .unwrap_or_default()
    }

    pub(super) fn var(&self, name: &str) -> Value {
        let paged = self.input.paging.as_ref().and_then(|paging| paging.values.get(name));
        paged.or_else(|| self.globals.vars.get(name)).cloned().unwrap_or_default()
    }

    pub fn row(&self) -> Value {
        let inherited = self.input.row.iter().filter(|(name, _)| !name.starts_with(MISSING_MARK));
        let own = self.own.iter().map(|(name, value)| (name, value));
        Value::from_pairs(inherited.chain(own).map(|(name, value)| (name.clone(), value.clone())))
    }

    pub(super) fn reply(&self) -> Result<&'a Reply, Problem> {
        self.reply.ok_or_else(|| Problem::Invalid("there is no reply to read".into()))
    }

    pub(super) fn reply_part(&self, part: ReplyPart) -> Result<Value, Problem> {
        let reply = self.reply()?;
        Ok(match part {
            ReplyPart::Url => reply.url_without_login().into(),
            ReplyPart::Status => reply.status().into(),
            ReplyPart::Headers => Value::from_object(Headers(reply.clone())),
            ReplyPart::Text => reply.text().into(),
            ReplyPart::Filename => reply.filename().into(),
            ReplyPart::Ext => reply.ext().map(Value::from).unwrap_or_default(),
            ReplyPart::Next => reply.next().map(Value::from).unwrap_or_default(),
            ReplyPart::Article => reply.article().map_err(|error| Problem::Invalid(error.to_string()))?.into_value(),
        })
    }

    /// When the pass began, in local time.
    pub(super) fn now(&self, format: Option<&str>) -> Result<Value, Problem> {
        let began = jiff::Timestamp::from_millisecond(self.globals.began.load(Ordering::Relaxed)).unwrap_or_default();
        let local = began.to_zoned_datetime(jiff::tz::TimeZone::system());
        jiff::fmt::strtime::format(format.unwrap_or("%Y-%m-%dT%H:%M:%S%:z"), &local)
            .map(Value::from)
            .map_err(|error| Problem::Invalid(format!("now(): {error}")))
    }
}

/// A map in which `Content-Type`, `content-type` and `content_type` are the same key.
#[derive(Debug)]
struct Headers(Reply);

impl Object for Headers {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        let (name, headers) = (key.as_str()?, &self.0.head().headers);
        let name = if headers.get(name).is_some() { name.to_owned() } else { name.replace('_', "-") };
        let values: Vec<_> = headers.get_all(name).map(String::from_utf8_lossy).collect();
        (!values.is_empty()).then(|| values.join(", ").into())
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        let names: IndexSet<&str> = self.0.headers().map(|(name, _)| name).collect();
        Enumerator::Values(names.into_iter().map(Value::from).collect())
    }
}
