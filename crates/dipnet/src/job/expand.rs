//! The rows that `input`, `for` and a command's URLs give, made one at a time.

use std::sync::Arc;

use minijinja::Value;

use super::command::Given;
use super::list::{List, UrlColumn};
use super::origin::Origin;
use crate::Error;
use crate::extract::expr::{Context, Expr, Globals, Sink, Template, value};
use crate::extract::step::Input;
use crate::fault::{Fault, FaultKind};

/// An input, and the fault that it fails with if it could not be made.
type Item = (Input, Option<Fault>);
type Items = Box<dyn Iterator<Item = Item> + Send>;

pub(super) struct Source {
    pub globals: Arc<Globals>,
    pub rows: Option<Rows>,
    /// The outermost loop first.
    pub loops: Vec<(Arc<str>, Loop)>,
}

pub(super) enum Rows {
    Command(Given),
    List(List),
    /// A list whose path depends on the row.
    ListAt(Template, Origin),
}

pub(super) enum Loop {
    Values(Expr),
    Range(Box<[Expr; 3]>),
}

pub(crate) enum ExpandError {
    Fatal(Error),
    Failed(Fault),
}

pub(crate) struct Expansion {
    items: Items,
    estimate: u64,
    given: u64,
}

impl Iterator for Expansion {
    type Item = Item;

    fn next(&mut self) -> Option<Item> {
        let (input, fault) = self.items.next()?;
        self.given += 1;
        Some((Input { index: self.given, ..input }, fault))
    }
}

impl Expansion {
    /// About how many rows are still to come.
    pub fn left(&self) -> u64 {
        self.estimate.saturating_sub(self.given)
    }
}

impl Source {
    pub fn expand(self: &Arc<Self>, given: &Input) -> Result<Expansion, ExpandError> {
        let (mut items, mut estimate): (Items, u64) = match &self.rows {
            None => (Box::new(std::iter::once((given.clone(), None))), 1),
            Some(Rows::List(list)) => (listed(list, given).map_err(ExpandError::Fatal)?, list.estimate()),
            Some(Rows::ListAt(path, origin)) => {
                let escape = |out: &mut String, value: &str| out.push_str(&crate::output::name::segment(value));
                let path = path
                    .render(&Context::new(&self.globals, given), Sink::Escaped(&escape))
                    .map_err(ExpandError::Failed)?;
                let opened = List::open(&origin.beside(path), UrlColumn::NotNeeded);
                let rows = opened.and_then(|list| Ok((listed(&list, given)?, list.estimate())));
                rows.map_err(|error| ExpandError::Failed(Fault::new(FaultKind::Extract, error.to_string())))?
            }
            Some(Rows::Command(command)) => {
                (self.arguments(command, given).map_err(ExpandError::Fatal)?, command.count())
            }
        };
        for (number, (_, each)) in self.loops.iter().enumerate() {
            estimate =
                estimate.saturating_mul(each.values(&Context::new(&self.globals, given)).map_or(1, |(count, _)| count));
            let source = self.clone();
            items = Box::new(items.flat_map(move |item| source.repeat(number, item)));
        }
        Ok(Expansion { items, estimate, given: 0 })
    }

    fn arguments(self: &Arc<Self>, command: &Given, given: &Input) -> Result<Items, Error> {
        let (source, urls, column) = (self.clone(), command.urls.clone(), command.column.clone());
        let lengths: Vec<u64> = command.patterns.iter().map(|pattern| pattern.len()).collect();
        let places = lengths.into_iter().enumerate().flat_map(|(pattern, len)| (0..len).map(move |n| (pattern, n)));
        let expanded = places.filter_map(move |(pattern, n)| match &source.rows {
            Some(Rows::Command(command)) => Some(command.patterns[pattern].get(n)),
            _ => None,
        });
        let plain = (0..urls.plain.len()).map(move |n| urls.plain[n].clone());
        let start = given.clone();
        let arguments = expanded.chain(plain).map(move |url| (with(&start, &column, url.into()), None));
        let listed = command.list.as_ref().map(|list| listed(list, given)).transpose()?;
        Ok(Box::new(arguments.chain(listed.into_iter().flatten())))
    }

    fn repeat(&self, number: usize, (input, fault): Item) -> Items {
        let (name, each) = &self.loops[number];
        match fault.map_or_else(|| each.values(&Context::new(&self.globals, &input)), Err) {
            Ok((_, values)) => {
                let name = name.clone();
                Box::new(values.map(move |value| (with(&input, &name, value), None)))
            }
            Err(fault) => Box::new(std::iter::once((input, Some(fault)))),
        }
    }
}

fn with(input: &Input, name: &Arc<str>, value: Value) -> Input {
    let mut input = input.clone();
    input.row.set(name.clone(), value);
    input
}

fn listed(list: &List, given: &Input) -> Result<Items, Error> {
    let given = given.clone();
    Ok(Box::new(list.rows()?.map(move |(line, row)| {
        let mut input = Input { line, ..given.clone() };
        match row {
            Ok(row) if input.row.is_empty() => input.row = row,
            Ok(row) => row.iter().for_each(|(name, value)| input.row.set(name.clone(), value.clone())),
            Err(fault) => return (input, Some(fault)),
        }
        (input, None)
    })))
}

impl Loop {
    pub fn exprs(&self) -> &[Expr] {
        match self {
            Self::Values(list) => std::slice::from_ref(list),
            Self::Range(bounds) => &bounds[..],
        }
    }

    /// How many values there are, and the values.
    pub fn values(&self, context: &Context) -> Result<(u64, Box<dyn Iterator<Item = Value> + Send>), Fault> {
        match self {
            Self::Values(list) => {
                let found = list.eval(context)?;
                if !value::is_list(&found) {
                    return Err(list.unfit(context, &found, "a list"));
                }
                let values = value::elements(&found).and_then(|values| values.iter().map(value::plain).collect());
                let values: Vec<Value> = values.map_err(|problem| problem.at(&list.site))?;
                Ok((values.len() as u64, Box::new(values.into_iter())))
            }
            Self::Range(bounds) => {
                let [from, to, by] = [0, 1, 2].map(|n| whole(&bounds[n], context).map(i128::from));
                let (from, to, by) = (from?, to?, by?);
                if by == 0 {
                    return Err(bounds[2].fault("a range cannot go by 0"));
                }
                let count = if (to - from).signum() == -by.signum() {
                    0
                } else {
                    ((to - from) / by + 1).min(u64::MAX.into()) as u64
                };
                Ok((count, Box::new((0..count).map(move |n| Value::from((from + i128::from(n) * by) as i64)))))
            }
        }
    }
}

/// APIs often send counts as text, and a division gives a float.
fn whole(bound: &Expr, context: &Context) -> Result<i64, Fault> {
    let found = bound.eval(context)?;
    let number =
        found.as_str().map_or_else(|| found.as_i64().filter(|_| found.is_number()), |text| text.trim().parse().ok());
    number.ok_or_else(|| bound.unfit(context, &found, "a whole number (`//` divides without a remainder)"))
}
