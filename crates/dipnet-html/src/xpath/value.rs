//! XPath's four types, and the conversions and comparisons between them.

use std::borrow::Cow;
use std::fmt;

use foldhash::HashSet;

use super::Evaluator;
use super::syntax::Operator;
use crate::query::Item;

/// What an XPath expression gives when it gives no nodes.
#[derive(Clone, Debug, PartialEq)]
pub enum Scalar {
    /// From `string()`, `concat()` and the like.
    Text(String),
    /// From `count()`, `sum()` or arithmetic.
    Number(f64),
    /// From a comparison, `not()` and the like.
    Boolean(bool),
}

impl Scalar {
    /// The value as XPath's `boolean()` reads it.
    pub fn is_true(&self) -> bool {
        match self {
            Self::Text(text) => !text.is_empty(),
            Self::Number(number) => Value::Number(*number).is_true(),
            Self::Boolean(truth) => *truth,
        }
    }
}

/// The value as XPath's `string()` writes it.
impl fmt::Display for Scalar {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Text(text) => formatter.write_str(text),
            Self::Boolean(truth) => write!(formatter, "{truth}"),
            Self::Number(f64::INFINITY) => formatter.write_str("Infinity"),
            Self::Number(f64::NEG_INFINITY) => formatter.write_str("-Infinity"),
            // Adding zero takes the sign off a negative zero.
            Self::Number(number) => write!(formatter, "{}", number + 0.0),
        }
    }
}

pub(super) enum Value<'a> {
    /// In document order.
    Nodes(Vec<Item>),
    Text(Cow<'a, str>),
    Number(f64),
    Boolean(bool),
}

impl Value<'_> {
    pub fn is_true(&self) -> bool {
        match self {
            Self::Nodes(items) => !items.is_empty(),
            Self::Text(text) => !text.is_empty(),
            Self::Number(number) => *number != 0.0 && !number.is_nan(),
            Self::Boolean(truth) => *truth,
        }
    }

    pub fn into_nodes(self) -> Vec<Item> {
        if let Self::Nodes(items) = self { items } else { Vec::new() }
    }
}

pub(super) fn parse_number(text: &str) -> f64 {
    let text = text.trim_ascii();
    let is_decimal = text.strip_prefix('-').unwrap_or(text).bytes().all(|byte| byte.is_ascii_digit() || byte == b'.');
    text.parse().ok().filter(|_| is_decimal).unwrap_or(f64::NAN)
}

impl<'a> Evaluator<'a> {
    pub(super) fn string_value(&self, item: Item) -> Cow<'a, str> {
        if !self.budget.spend(item.as_node().map_or(1, |id| (self.tree.node(id).end - id) as usize)) {
            return "".into();
        }
        let text = item.string_value(self.tree);
        self.budget.spend(text.len() / 16);
        text
    }

    pub(super) fn text(&self, value: Value<'a>) -> Cow<'a, str> {
        match value {
            Value::Nodes(items) => items.first().map(|&item| self.string_value(item)).unwrap_or_default(),
            Value::Text(text) => text,
            Value::Number(number) => Scalar::Number(number).to_string().into(),
            Value::Boolean(truth) => truth.to_string().into(),
        }
    }

    pub(super) fn number(&self, value: Value<'a>) -> f64 {
        match value {
            Value::Number(number) => number,
            Value::Boolean(truth) => truth.into(),
            _ => parse_number(&self.text(value)),
        }
    }

    /// Whether some value on the left stands in that relation to some value on the right.
    pub(super) fn compare(&self, left: Value<'a>, operator: Operator, right: Value<'a>) -> bool {
        let either = |test: fn(&Value) -> bool| test(&left) || test(&right);
        let is_equality = matches!(operator, Operator::Equal | Operator::Unequal);
        if either(|value| matches!(value, Value::Boolean(_)))
            && (is_equality || either(|value| matches!(value, Value::Nodes(_))))
        {
            let side = |value: Value<'a>| match value {
                Value::Text(_) | Value::Number(_) if !is_equality => self.number(value),
                _ => value.is_true().into(),
            };
            return relate(side(left), operator, side(right));
        }
        if is_equality && !either(|value| matches!(value, Value::Number(_))) {
            return self.compare_texts(left, operator == Operator::Equal, right);
        }
        let (left, right) = (self.numbers(left), self.numbers(right));
        left.iter().any(|&a| self.budget.spend(right.len()) && right.iter().any(|&b| relate(a, operator, b)))
    }

    fn compare_texts(&self, left: Value<'a>, equal: bool, right: Value<'a>) -> bool {
        match (left, right) {
            (Value::Nodes(left), Value::Nodes(right)) => {
                let known: HashSet<_> = right.into_iter().map(|item| self.string_value(item)).collect();
                let mut texts = left.into_iter().map(|item| known.contains(&self.string_value(item)));
                texts.any(|is_known| if equal { is_known } else { known.len() > usize::from(is_known) })
            }
            (Value::Nodes(items), other) | (other, Value::Nodes(items)) => {
                let text = self.text(other);
                items.into_iter().any(|item| (self.string_value(item) == text) == equal)
            }
            (left, right) => (self.text(left) == self.text(right)) == equal,
        }
    }

    pub(super) fn numbers(&self, value: Value<'a>) -> Vec<f64> {
        match value {
            Value::Nodes(items) => items.into_iter().map(|item| parse_number(&self.string_value(item))).collect(),
            _ => vec![self.number(value)],
        }
    }
}

fn relate(left: f64, operator: Operator, right: f64) -> bool {
    match operator {
        Operator::Less => left < right,
        Operator::AtMost => left <= right,
        Operator::Greater => left > right,
        Operator::AtLeast => left >= right,
        Operator::Unequal => left != right,
        _ => left == right,
    }
}
