//! Evaluating an expression. Whatever is made from a missing value is missing too.

use std::cmp::Ordering;

use minijinja::value::{Kwargs, ValueKind};
use minijinja::{State, Value};
use smallvec::SmallVec;

use super::Problem;
use super::context::{Context, Field};
use super::filters::ENVIRONMENT;
use super::node::{Call, CallKind, Comparison, Node};
use super::value::{self, is_absent, is_missing};

/// MiniJinja counts 64 bytes of text as one step of work.
const BYTES_A_STEP: usize = 64;

/// MiniJinja's filters that want a text, and so take a selection's.
const TEXT_FILTERS: [&str; 11] =
    ["trim", "lower", "upper", "title", "capitalize", "replace", "split", "lines", "indent", "urlencode", "format"];

type Values = SmallVec<[Value; 4]>;

pub(super) struct Eval<'a> {
    context: &'a Context<'a>,
    /// A template's own variables, innermost last.
    pub locals: Vec<Field>,
    /// Made on first need, since a plain path has none.
    state: Option<Box<State<'static, 'static>>>,
    /// While a missing value is being traced: the last cause that was met.
    cause: Option<String>,
}

impl<'a> Eval<'a> {
    pub fn new(context: &'a Context<'a>) -> Self {
        Self { context, locals: Vec::new(), state: None, cause: None }
    }

    fn state(&mut self) -> &mut State<'static, 'static> {
        self.state.get_or_insert_with(|| Box::new(ENVIRONMENT.empty_state()))
    }

    pub fn spend(&mut self, steps: usize) -> Result<(), Problem> {
        Ok(self.state().consume_fuel(steps as u64)?)
    }

    /// Counts a new value against the limits.
    fn made(&mut self, value: Value) -> Result<Value, Problem> {
        let length = value.as_str().map_or(0, str::len);
        value::check_length(length)?;
        if length >= BYTES_A_STEP {
            self.spend(length / BYTES_A_STEP)?;
        }
        Ok(value)
    }

    /// Evaluates `node` again, this time noting where its value was lost.
    pub fn why_missing(&mut self, node: &Node) -> String {
        self.cause = Some(String::new());
        let found = self.value(node).unwrap_or_default();
        let cause = self.cause.take().filter(|cause| !cause.is_empty() && !found.is_none());
        cause.unwrap_or_else(|| match found.kind() {
            ValueKind::Seq | ValueKind::Iterable | ValueKind::Map if !is_missing(&found) => {
                format!("a part of `{node}` is missing")
            }
            _ => format!("`{node}` is {}", value::describe(&found)),
        })
    }

    /// Notes that `node` is missing although `subject`, which it was taken from, is not undefined.
    fn trace(&mut self, node: &Node, found: &Value, subject: &Node, from: &Value) {
        if self.cause.is_some() && found.is_undefined() && !from.is_undefined() {
            self.cause = Some(format!("`{node}` is missing (`{subject}` is {})", value::describe(from)));
        }
    }

    fn named(&mut self, node: &Node, name: &str, found: Value) -> Value {
        if self.cause.is_some() && found.is_undefined() {
            let Context { definitions, own, .. } = *self.context;
            let made = &definitions[..own.len().min(definitions.len())];
            self.cause = Some(match made.iter().rposition(|(key, _)| &**key == name) {
                Some(at) => {
                    let before = Context { own: &own[..at], ..*self.context };
                    format!("`{node}` has no value: {}", made[at].1.why_missing(&before))
                }
                None => format!("`{node}` is missing from the row"),
            });
        }
        found
    }

    fn excerpted(&self, node: &Node) -> Option<Value> {
        self.context.excerpt?.value(node, self.context.reply?)
    }

    pub fn value(&mut self, node: &Node) -> Result<Value, Problem> {
        Ok(match node {
            Node::Const(value) => value.clone(),
            Node::Name(name) => match self.locals.iter().rev().find(|(key, _)| key == name) {
                Some((_, value)) => value.clone(),
                None => self.named(node, name, self.context.name(name)),
            },
            Node::Var(name) => self.context.var(name),
            Node::Field(name) => self.named(node, name, self.context.field(name)),
            Node::Row => self.context.row(),
            Node::Json => self.context.reply()?.json_value().map_err(|fault| Problem::Unreadable(fault.message))?,
            Node::It => self.context.it.cloned().unwrap_or_default(),
            Node::Index => self.context.index.into(),
            Node::Reply(part) => self.context.reply_part(*part)?,
            // Saying why a value is missing takes all that is around it.
            Node::Attr(..)
                if self.cause.is_none()
                    && let Some(found) = self.excerpted(node) =>
            {
                found
            }
            Node::Attr(subject, name) => {
                let from = self.value(subject)?;
                let found = value::attribute(&from, name);
                if found.kind() == ValueKind::Invalid {
                    return Err(Problem::Invalid(format!("`{node}`: {found}")));
                }
                self.trace(node, &found, subject, &from);
                found
            }
            Node::Item(pair) => {
                let from = self.value(&pair[0])?;
                let found = from.get_item(&self.value(&pair[1])?).unwrap_or_default();
                self.trace(node, &found, &pair[0], &from);
                found
            }
            Node::Operator(operator, operands) => {
                let values = self.values(operands)?;
                let lost = |(node, value): (&Node, &Value)| is_absent(value) && !matches!(node, Node::Const(_));
                if let Some(at) = operands.iter().zip(&values).position(lost) {
                    return Ok(self.lost(&operands[at], &values[at]));
                }
                self.made(operator.eval(Value::from_pairs(["a", "b", "c", "d"].into_iter().zip(values)))?)?
            }
            Node::Concat(pair) => self.concat(pair)?,
            Node::Compare(first, rest) => self.compare(first, rest)?.into(),
            Node::Not(operand) => (!self.value(operand)?.is_true()).into(),
            Node::And(pair) | Node::Or(pair) => {
                let left = self.value(&pair[0])?;
                if left.is_true() == matches!(node, Node::Or(_)) { left } else { self.value(&pair[1])? }
            }
            Node::If(test, then, otherwise) => match (self.value(test)?.is_true(), otherwise) {
                (true, _) => self.value(then)?,
                (false, Some(otherwise)) => self.value(otherwise)?,
                (false, None) => Value::from(()),
            },
            Node::Call(call) => self.call(node, call)?,
            Node::List(items) => self.values(items)?.into_vec().into(),
            Node::Map(pairs) => {
                let pairs = pairs.iter().map(|(key, value)| Ok((self.value(key)?, self.value(value)?)));
                Value::from_pairs(pairs.collect::<Result<Vec<_>, Problem>>()?)
            }
        })
    }

    /// A value that is to become text. There, an `if` with no `else` gives nothing rather than null.
    pub fn printed(&mut self, node: &Node) -> Result<Value, Problem> {
        match node {
            Node::If(test, then, None) if self.value(test)?.is_true() => self.value(then),
            Node::If(_, _, None) => Ok("".into()),
            _ => self.value(node),
        }
    }

    fn values(&mut self, nodes: &[Node]) -> Result<Values, Problem> {
        nodes.iter().map(|node| self.value(node)).collect()
    }

    /// The result of an operation whose operand `node` had no value.
    fn lost(&mut self, node: &Node, value: &Value) -> Value {
        if self.cause.is_some() && !value.is_undefined() && is_missing(value) {
            self.cause = Some(format!("`{node}` is {}", value::describe(value)));
        }
        Value::UNDEFINED
    }

    fn concat(&mut self, pair: &[Node; 2]) -> Result<Value, Problem> {
        let mut joined = String::new();
        for node in pair {
            let part = self.printed(node)?;
            let Some(text) = value::text(&part)? else { return Ok(self.lost(node, &part)) };
            value::check_length(joined.len() + text.len())?;
            joined.push_str(&text);
        }
        self.made(joined.into())
    }

    fn compare(&mut self, first: &Node, rest: &[(Comparison, Node)]) -> Result<bool, Problem> {
        let mut left = self.value(first)?;
        for (comparison, node) in rest {
            let right = self.value(node)?;
            let (left_absent, right_absent) = (is_absent(&left), is_absent(&right));
            let holds = match comparison {
                Comparison::Eq | Comparison::Ne => {
                    ((left_absent && right_absent) || left == right) == (*comparison == Comparison::Eq)
                }
                Comparison::In | Comparison::NotIn => {
                    let possible = !(right_absent || (left_absent && right.kind() == ValueKind::String));
                    let found = possible && self.state().perform_test("in", &[left, right.clone()])?;
                    found == (*comparison == Comparison::In)
                }
                _ if left_absent || right_absent => false,
                _ if left.is_number() != right.is_number() => {
                    let (left, right) = (value::describe(&left), value::describe(&right));
                    return Err(Problem::Invalid(format!("cannot compare {left} with {right}; try `| number`")));
                }
                Comparison::Lt => left.cmp(&right) == Ordering::Less,
                Comparison::Le => left.cmp(&right) != Ordering::Greater,
                Comparison::Gt => left.cmp(&right) == Ordering::Greater,
                Comparison::Ge => left.cmp(&right) != Ordering::Less,
            };
            if !holds {
                return Ok(false);
            }
            left = right;
        }
        Ok(true)
    }

    fn call(&mut self, node: &Node, call: &Call) -> Result<Value, Problem> {
        let name = &*call.name;
        let mut args = self.values(&call.args)?;
        let is_filter = call.kind == CallKind::Filter;
        if let Some(nodes) = args.first_mut().filter(|first| value::as_selection(first).is_some())
            && is_filter
            && TEXT_FILTERS.contains(&name)
        {
            let text = value::attribute(nodes, "text");
            if text.is_undefined() {
                return Ok(self.lost(&call.args[0], nodes));
            }
            *nodes = text;
        }
        let subject = args.first().cloned().unwrap_or_default();
        let takes_missing = match (call.kind, name) {
            (CallKind::Test, "none") => return Ok(is_absent(&subject).into()),
            (CallKind::Test, _) | (CallKind::Filter, "default" | "d" | "bool") => true,
            (CallKind::Filter, "int" | "float") => args.len() + call.named.len() > 1,
            (CallKind::Filter, "tojson") => subject.is_none(),
            _ => false,
        };
        let lost = |(at, arg): (usize, &Value)| arg.is_undefined() || (arg.is_none() && (at == 0 || name == "format"));
        if !takes_missing && let Some(at) = args.iter().enumerate().position(lost) {
            return Ok(self.lost(&call.args[at], &args[at]));
        }
        if !call.named.is_empty() {
            let named = call.named.iter().map(|(key, node)| Ok((key.as_str(), self.value(node)?)));
            args.push(named.collect::<Result<Kwargs, Problem>>()?.into());
        }
        let result = match call.kind {
            CallKind::Function => return self.function(name, &args),
            CallKind::Test => match self.state().perform_test(name, &args) {
                Err(_) if is_absent(&subject) => Ok(false.into()),
                verdict => verdict.map(Value::from),
            },
            CallKind::Filter => self.state().apply_filter(name, &args),
            CallKind::Method if value::as_selection(&subject).is_none() && subject.as_object().is_none() => {
                let found = value::describe(&subject);
                return Err(Problem::Invalid(format!("`{node}` needs a selection, but `{}` is {found}", call.args[0])));
            }
            CallKind::Method => {
                let subject =
                    crate::Selection::gather(&subject).map_or_else(|| subject.clone(), crate::Selection::into_value);
                let found = subject.call_method(self.state(), name, &args[1..]);
                found.map(|found| if found.is_none() { Value::UNDEFINED } else { found })
            }
        };
        let found = result.map_err(|error| match Problem::from(error) {
            Problem::Invalid(message) => Problem::Invalid(format!("`{node}`: {message}")),
            other => other,
        })?;
        // A list with a gap in it has been traced already, to the value that left the gap.
        if subject.as_object().is_none() || self.cause.as_ref().is_some_and(String::is_empty) {
            self.trace(node, &found, &call.args[0], &subject);
        }
        self.made(found)
    }

    fn function(&mut self, name: &str, args: &[Value]) -> Result<Value, Problem> {
        let text = args.first().and_then(Value::as_str);
        let selection = match (name, text) {
            ("now", format) => return self.context.now(format),
            ("css", Some(selector)) => self.context.reply()?.css(selector),
            ("xpath", Some(path)) => self.context.reply()?.xpath(path),
            ("css" | "xpath", None) => return Err(Problem::Invalid(format!("{name}() takes a text"))),
            _ => {
                let function = self.state().lookup(name).unwrap_or_default();
                return Ok(function.call(self.state(), args)?);
            }
        };
        Ok(selection.map_err(|error| Problem::Invalid(error.to_string()))?.into_value())
    }
}
