//! The tree of a checked expression.

use std::fmt;
use std::sync::Arc;

use minijinja::{Expression, Value};

pub(super) enum Node {
    Const(Value),
    /// A template's own variable, a field, a `next` value or a var.
    Name(Arc<str>),
    /// A var, or its `next` value. No key of a reply can take its place.
    Var(Arc<str>),
    /// `row['name']`
    Field(Arc<str>),
    Row,
    Json,
    It,
    Index,
    Reply(ReplyPart),
    Attr(Box<Node>, Box<str>),
    Item(Box<[Node; 2]>),
    /// Arithmetic or a slice: one of MiniJinja's, over the operands `a` to `d`.
    Operator(Expression<'static, 'static>, Vec<Node>),
    Concat(Box<[Node; 2]>),
    Compare(Box<Node>, Vec<(Comparison, Node)>),
    Not(Box<Node>),
    And(Box<[Node; 2]>),
    Or(Box<[Node; 2]>),
    /// Test, then, otherwise.
    If(Box<Node>, Box<Node>, Option<Box<Node>>),
    Call(Call),
    List(Vec<Node>),
    Map(Vec<(Node, Node)>),
}

pub(super) struct Call {
    pub kind: CallKind,
    pub name: Box<str>,
    /// The subject of a filter, test or method comes first.
    pub args: Vec<Node>,
    pub named: Vec<(String, Node)>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum CallKind {
    Filter,
    Test,
    Method,
    Function,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Comparison {
    Eq,
    Ne,
    Lt,
    Le,
    Gt,
    Ge,
    In,
    NotIn,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum ReplyPart {
    Url,
    Status,
    Headers,
    Text,
    Filename,
    Ext,
    Next,
    Article,
}

pub(super) const REPLY_PARTS: [(&str, ReplyPart); 8] = [
    ("url", ReplyPart::Url),
    ("status", ReplyPart::Status),
    ("headers", ReplyPart::Headers),
    ("text", ReplyPart::Text),
    ("filename", ReplyPart::Filename),
    ("ext", ReplyPart::Ext),
    ("next", ReplyPart::Next),
    ("article", ReplyPart::Article),
];

impl Node {
    pub fn operands(&self) -> Vec<&Node> {
        match self {
            Self::Attr(only, _) | Self::Not(only) => vec![only],
            Self::Item(pair) | Self::Concat(pair) | Self::And(pair) | Self::Or(pair) => pair.iter().collect(),
            Self::Operator(_, items) | Self::List(items) => items.iter().collect(),
            Self::Compare(first, rest) => rest.iter().map(|(_, node)| node).chain([&**first]).collect(),
            Self::If(test, then, otherwise) => [&**test, then].into_iter().chain(otherwise.as_deref()).collect(),
            Self::Call(call) => call.args.iter().chain(call.named.iter().map(|(_, node)| node)).collect(),
            Self::Map(pairs) => pairs.iter().flat_map(|(key, value)| [key, value]).collect(),
            _ => Vec::new(),
        }
    }

    /// Whether the value is sure to be a selection, given whether `it` is one.
    pub fn selects(&self, it: bool) -> bool {
        match self {
            Self::It => it,
            Self::Reply(part) => *part == ReplyPart::Article,
            Self::Item(pair) => pair[0].selects(it) && matches!(&pair[1], Self::Const(key) if key.is_integer()),
            Self::Call(Call { kind: CallKind::Function | CallKind::Method, name, .. }) => {
                matches!(&**name, "css" | "xpath" | "without")
            }
            _ => false,
        }
    }
}

/// Enough of the expression for a message to name it.
impl fmt::Display for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Const(value) => match value.as_str() {
                Some(text) => write!(f, "'{text}'"),
                None if value.is_none() => f.write_str("none"),
                None => write!(f, "{value}"),
            },
            Self::Name(name) | Self::Var(name) => f.write_str(name),
            Self::Field(name) => write!(f, "row['{name}']"),
            Self::Row => f.write_str("row"),
            Self::Json => f.write_str("json"),
            Self::It => f.write_str("it"),
            Self::Index => f.write_str("index"),
            Self::Reply(part) => {
                write!(f, "reply.{}", REPLY_PARTS.iter().find(|(_, p)| p == part).map_or("", |(name, _)| name))
            }
            Self::Attr(subject, name) => write!(f, "{subject}.{name}"),
            Self::Item(pair) => write!(f, "{}[{}]", pair[0], pair[1]),
            Self::Concat(pair) => write!(f, "{} ~ {}", pair[0], pair[1]),
            Self::Or(pair) => write!(f, "{} or {}", pair[0], pair[1]),
            Self::Call(call) => call.fmt(f),
            _ => f.write_str("(…)"),
        }
    }
}

impl fmt::Display for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut args = self.args.iter();
        let sign = match self.kind {
            CallKind::Filter => Some(" | "),
            CallKind::Test => Some(" is "),
            CallKind::Method => Some("."),
            CallKind::Function => None,
        };
        if let Some(sign) = sign
            && let Some(subject) = args.next()
        {
            write!(f, "{subject}{sign}")?;
        }
        let args: Vec<String> = args.map(Node::to_string).collect();
        if args.is_empty() { f.write_str(&self.name) } else { write!(f, "{}({})", self.name, args.join(", ")) }
    }
}
