//! XPath 1.0. A node's index is its place in document order, so most axes are a run of the array.

mod functions;
mod parser;
mod steps;
mod syntax;
mod value;

use std::rc::Rc;

use self::syntax::{Expr, Operator, Start};
pub use self::value::Scalar;
use self::value::Value;
use crate::Error;
use crate::query::{Budget, Cache, Item, put_in_order};
use crate::tree::{Id, ROOT, Tree};

fn compiled(expression: &str) -> Result<Rc<Expr>, Error> {
    thread_local!(static CACHE: Cache<Expr> = Cache::new());
    CACHE.with(|cache| cache.get(expression, parser::parse))
}

/// Checks an XPath expression without running it.
pub fn check_xpath(expression: &str) -> Result<(), Error> {
    compiled(expression).map(drop)
}

pub(crate) enum Found {
    Nodes(Vec<Item>),
    /// A value for each context node.
    Scalars(Vec<(Id, Scalar)>),
}

/// Evaluates an expression at each of `contexts`, which are in document order.
pub(crate) fn select(tree: &Tree, contexts: &[Item], expression: &str) -> Result<Found, Error> {
    let expr = compiled(expression)?;
    let evaluator = Evaluator { tree, budget: Budget::new(tree) };
    let found = match &*expr {
        Expr::Path(Start::Context, steps) => Found::Nodes(evaluator.follow(steps, contexts.to_vec())),
        _ if expr.is_nodes() => {
            let distinct = if matches!(*expr, Expr::Path(Start::Root, _)) { 1 } else { contexts.len() };
            let mut items = Vec::new();
            for &item in contexts.iter().take(distinct) {
                items.append(&mut evaluator.evaluate(&expr, Context::at(item)).into_nodes());
                evaluator.keep_small(&mut items);
            }
            put_in_order(&mut items);
            Found::Nodes(items)
        }
        _ => {
            let scalar = |item: Item| match evaluator.evaluate(&expr, Context::at(item)) {
                Value::Number(number) => Scalar::Number(number),
                Value::Boolean(truth) => Scalar::Boolean(truth),
                value => {
                    let text = evaluator.text(value);
                    evaluator.budget.spend(text.len());
                    Scalar::Text(text.into())
                }
            };
            Found::Scalars(contexts.iter().map(|&item| (item.id, scalar(item))).collect())
        }
    };
    evaluator.budget.check().map(|()| found)
}

#[derive(Clone, Copy)]
struct Context {
    item: Item,
    position: usize,
    size: usize,
}

impl Context {
    fn at(item: Item) -> Self {
        Self { item, position: 1, size: 1 }
    }
}

/// Once the budget is spent, every step gives nothing, and the result is thrown away.
struct Evaluator<'a> {
    tree: &'a Tree,
    budget: Budget,
}

impl<'a> Evaluator<'a> {
    fn evaluate(&self, expr: &'a Expr, context: Context) -> Value<'a> {
        self.budget.spend(4);
        match expr {
            Expr::Text(text) => Value::Text(text.into()),
            Expr::Number(number) => Value::Number(*number),
            Expr::Negated(inner) => Value::Number(-self.number(self.evaluate(inner, context))),
            Expr::Call(function, arguments) => self.call(*function, arguments, context),
            Expr::Chain(first, rest) => rest.iter().fold(self.evaluate(first, context), |left, (operator, right)| {
                self.apply(left, *operator, || self.evaluate(right, context))
            }),
            Expr::Path(Start::Root, steps) => Value::Nodes(self.follow(steps, vec![Item::node(ROOT)])),
            Expr::Path(Start::Context, steps) => Value::Nodes(self.follow(steps, vec![context.item])),
            Expr::Path(Start::Filter(inner, predicates), steps) => {
                let mut items = self.evaluate(inner, context).into_nodes();
                self.filter(&mut items, predicates);
                Value::Nodes(self.follow(steps, items))
            }
        }
    }

    fn follow(&self, steps: &'a [syntax::Step], start: Vec<Item>) -> Vec<Item> {
        steps.iter().fold(start, |items, step| self.step(step, &items))
    }

    fn apply(&self, left: Value<'a>, operator: Operator, right: impl FnOnce() -> Value<'a>) -> Value<'a> {
        let compute: fn(f64, f64) -> f64 = match operator {
            Operator::Or => return Value::Boolean(left.is_true() || right().is_true()),
            Operator::And => return Value::Boolean(left.is_true() && right().is_true()),
            Operator::Union => {
                let mut items = [left.into_nodes(), right().into_nodes()].concat();
                put_in_order(&mut items);
                return Value::Nodes(items);
            }
            Operator::Add => |a, b| a + b,
            Operator::Subtract => |a, b| a - b,
            Operator::Multiply => |a, b| a * b,
            Operator::Divide => |a, b| a / b,
            Operator::Remainder => |a, b| a % b,
            _ => return Value::Boolean(self.compare(left, operator, right())),
        };
        Value::Number(compute(self.number(left), self.number(right())))
    }
}
