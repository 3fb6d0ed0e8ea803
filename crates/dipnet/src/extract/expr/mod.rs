//! Expressions and templates.
//!
//! MiniJinja parses them and supplies the operators, filters and tests. The tree is walked here, because its own
//! machine turns a missing value into `""`, `0` or `None` without a word, and needs an owned context for each call.

mod context;
mod eval;
mod excerpt;
mod filters;
mod lower;
mod names;
mod node;
mod template;
pub(crate) mod value;

use std::sync::Arc;

use minijinja::Value;

pub(crate) use self::context::{Context, Field, Globals, set_field};
use self::eval::Eval;
pub(crate) use self::excerpt::Excerpt;
pub(crate) use self::names::{Known, RESERVED, Uses};
use self::node::Node;
pub(crate) use self::template::{Shape, Sink, Template};
use crate::fault::{Fault, FaultKind};

/// What is wrong with the text of an expression or template.
#[derive(Debug)]
pub(crate) struct Flaw {
    pub message: String,
    pub hint: Option<String>,
    /// The bytes of the text to point at.
    pub at: std::ops::Range<usize>,
}

/// Why an evaluation gave no value.
#[derive(Debug)]
pub(crate) enum Problem {
    /// The reply is not of the kind that the expression reads, such as JSON.
    Unreadable(String),
    Invalid(String),
}

impl Problem {
    /// The fault of a request, naming the key at `site`.
    pub fn at(self, site: &str) -> Fault {
        let (Self::Unreadable(message) | Self::Invalid(message)) = self;
        Fault::new(FaultKind::Extract, format!("{site}: {message}"))
    }
}

impl From<minijinja::Error> for Problem {
    fn from(error: minijinja::Error) -> Self {
        Self::Invalid(match (error.kind(), error.detail()) {
            (minijinja::ErrorKind::OutOfFuel, _) => "this is more work than one expression may do".into(),
            (_, Some(detail)) => detail.into(),
            (kind, None) => kind.to_string(),
        })
    }
}

/// A checked expression.
pub(crate) struct Expr {
    node: Node,
    pub uses: Uses,
    /// Its key and line, for faults.
    pub site: Arc<str>,
    /// Its text, which a trial takes apart.
    pub written: Box<str>,
}

impl Expr {
    pub fn parse(text: &str, known: &Known, site: Arc<str>) -> Result<Self, Flaw> {
        let (node, uses) = lower::expression(text, known)?;
        Ok(Self { node, uses, site, written: text.into() })
    }

    pub fn constant(value: Value, site: Arc<str>) -> Self {
        Self { node: Node::Const(value), uses: Uses::default(), site, written: "".into() }
    }

    /// Whether the value is sure to be a selection.
    pub fn selects(&self) -> bool {
        self.node.selects(false)
    }

    pub fn try_eval(&self, context: &Context) -> Result<Value, Problem> {
        Eval::new(context).value(&self.node)
    }

    /// The value, which is undefined if something on the way to it is missing.
    pub fn eval(&self, context: &Context) -> Result<Value, Fault> {
        self.try_eval(context).map_err(|problem| problem.at(&self.site))
    }

    /// Which value was missing, and what was there instead.
    pub fn why_missing(&self, context: &Context) -> String {
        Eval::new(context).why_missing(&self.node)
    }

    /// A fault that names this key.
    pub fn fault(&self, message: impl Into<String>) -> Fault {
        Problem::Invalid(message.into()).at(&self.site)
    }

    /// The fault for a `value` that should have been `wanted`, such as "a list".
    pub fn unfit(&self, context: &Context, value: &Value, wanted: &str) -> Fault {
        if value::is_missing(value) {
            return self.fault(self.why_missing(context));
        }
        self.fault(format!("expected {wanted}, but `{}` is {}", self.node, value::describe(value)))
    }
}
