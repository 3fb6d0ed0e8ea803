//! A parsed XPath 1.0 expression.

use super::functions::Function;
use crate::query::NameTest;

pub(super) enum Expr {
    Text(String),
    Number(f64),
    Negated(Box<Expr>),
    /// Operators of one precedence, applied from the left. A list, so that a long chain needs no deep recursion.
    Chain(Box<Expr>, Vec<(Operator, Expr)>),
    Call(Function, Vec<Expr>),
    Path(Start, Vec<Step>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Operator {
    Or,
    And,
    Equal,
    Unequal,
    Less,
    AtMost,
    Greater,
    AtLeast,
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    Union,
}

pub(super) enum Start {
    Root,
    Context,
    /// An expression's nodes, with predicates.
    Filter(Box<Expr>, Vec<Expr>),
}

pub(super) struct Step {
    pub axis: Axis,
    pub test: Test,
    pub predicates: Vec<Expr>,
    /// Whether some predicate depends on where a node stands on the axis.
    pub counts: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Axis {
    Ancestor,
    AncestorOrSelf,
    Attribute,
    Child,
    Descendant,
    DescendantOrSelf,
    Following,
    FollowingSibling,
    Namespace,
    Parent,
    Preceding,
    PrecedingSibling,
    Itself,
}

pub(super) enum Test {
    Name(NameTest),
    /// `*`
    Any,
    /// `dc:*`, with its colon.
    Prefix(String),
    Node,
    Text,
    Comment,
    Instruction(Option<String>),
}

impl Step {
    pub fn new(axis: Axis, test: Test, predicates: Vec<Expr>) -> Self {
        let counts = predicates.iter().any(Expr::counts);
        Self { axis, test, predicates, counts }
    }
}

impl Expr {
    pub fn is_nodes(&self) -> bool {
        match self {
            Self::Path(..) => true,
            Self::Chain(_, rest) => matches!(rest.first(), Some((Operator::Union, _))),
            Self::Call(function, _) => *function == Function::Id,
            _ => false,
        }
    }

    /// Whether, as a predicate, it depends on where a node stands.
    pub fn counts(&self) -> bool {
        self.is_number() || self.reads_position()
    }

    fn is_number(&self) -> bool {
        use Operator::{Add, Divide, Multiply, Remainder, Subtract};
        match self {
            Self::Number(_) | Self::Negated(_) => true,
            Self::Chain(_, rest) => matches!(rest.first(), Some((Add | Subtract | Multiply | Divide | Remainder, _))),
            Self::Call(function, _) => function.gives_number(),
            Self::Text(_) | Self::Path(..) => false,
        }
    }

    fn reads_position(&self) -> bool {
        match self {
            Self::Call(Function::Position | Function::Last, _) => true,
            Self::Call(_, arguments) => arguments.iter().any(Self::reads_position),
            Self::Negated(inner) | Self::Path(Start::Filter(inner, _), _) => inner.reads_position(),
            Self::Chain(first, rest) => {
                first.reads_position() || rest.iter().any(|(_, operand)| operand.reads_position())
            }
            Self::Text(_) | Self::Number(_) | Self::Path(..) => false,
        }
    }
}
