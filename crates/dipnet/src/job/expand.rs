//! The rows that `input`, `for` and a command's URLs give, made one at a time.

use std::sync::Arc;

use minijinja::Value;

use super::command::Given;
use super::list::{List, UrlColumn};
use super::origin::Origin;
use crate::extract::expr::{Context, Expr, Globals, Sink, Template, value};
use crate::extract::step::Input;
use crate::fault::{Fault, FaultKind};
use crate::{Error, Row};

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
        self.nth(0)
    }

    fn nth(&mut self, n: usize) -> Option<Item> {
        let (input, fault) = self.items.nth(n)?;
        self.given += n as u64 + 1;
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
                // A server's value must not choose among this machine's folders.
                let sink = if given.base.is_some() { Sink::Escaped(&escape) } else { Sink::Text };
                let path = path.render(&Context::new(&self.globals, given), sink).map_err(ExpandError::Failed)?;
                let opened = List::open(&origin.beside(path), UrlColumn::NotNeeded);
                let rows = opened.and_then(|list| Ok((listed(&list, given)?, list.estimate())));
                rows.map_err(|error| ExpandError::Failed(Fault::new(FaultKind::Extract, error.to_string())))?
            }
            Some(Rows::Command(command)) => {
                (Self::arguments(command, given).map_err(ExpandError::Fatal)?, command.count())
            }
        };
        for (number, (_, each)) in self.loops.iter().enumerate() {
            estimate =
                estimate.saturating_mul(each.values(&Context::new(&self.globals, given)).map_or(1, |(count, _)| count));
            let source = self.clone();
            items = Box::new(Runs::new(items.map(move |item| source.repeat(number, item))));
        }
        Ok(Expansion { items, estimate, given: 0 })
    }

    fn arguments(command: &Given, given: &Input) -> Result<Items, Error> {
        let run = |count: u64, url: Box<dyn Fn(u64) -> String + Send>| -> (u64, Items) {
            let (given, column) = (given.clone(), command.column.clone());
            (count, Box::new(Lazily(0..count, move |n| (with(&given, &column, url(n).into()), None))))
        };
        let mut runs = Vec::new();
        for pattern in command.patterns.clone() {
            runs.push(run(pattern.len(), Box::new(move |n| pattern.get(n))));
        }
        let urls = command.urls.clone();
        runs.push(run(urls.plain.len() as u64, Box::new(move |n| urls.plain[n as usize].clone())));
        if let Some(list) = &command.list {
            runs.push((u64::MAX, listed(list, given)?));
        }
        Ok(Box::new(Runs::new(runs.into_iter())))
    }

    /// The rows that one loop makes of one row, and their number.
    fn repeat(&self, number: usize, (input, fault): Item) -> (u64, Items) {
        let (name, each) = &self.loops[number];
        match fault.map_or_else(|| each.values(&Context::new(&self.globals, &input)), Err) {
            Ok((count, values)) => {
                let name = name.clone();
                (count, Box::new(Lazily(values, move |value| (with(&input, &name, value), None))))
            }
            Err(fault) => (1, Box::new(std::iter::once((input, Some(fault))))),
        }
    }
}

/// As `map`, but `nth` does no work for what it passes. A resumed job winds forward over millions of rows.
struct Lazily<I, F>(I, F);

impl<I: Iterator, T, F: FnMut(I::Item) -> T> Iterator for Lazily<I, F> {
    type Item = T;

    fn next(&mut self) -> Option<T> {
        self.0.next().map(&mut self.1)
    }

    fn nth(&mut self, n: usize) -> Option<T> {
        self.0.nth(n).map(&mut self.1)
    }
}

/// As `flatten`, over runs whose lengths are known, so that `nth` passes whole runs.
struct Runs<I> {
    rest: I,
    left: u64,
    current: Items,
}

impl<I> Runs<I> {
    fn new(runs: I) -> Self {
        Self { rest: runs, left: 0, current: Box::new(std::iter::empty()) }
    }
}

impl<I: Iterator<Item = (u64, Items)>> Iterator for Runs<I> {
    type Item = Item;

    fn next(&mut self) -> Option<Item> {
        self.nth(0)
    }

    fn nth(&mut self, n: usize) -> Option<Item> {
        let mut n = n as u64;
        while n >= self.left {
            n -= self.left;
            self.left = 0;
            (self.left, self.current) = self.rest.next()?;
        }
        self.left -= n + 1;
        self.current.nth(n as usize)
    }
}

fn with(input: &Input, name: &Arc<str>, value: Value) -> Input {
    let mut input = input.clone();
    input.row.set(name.clone(), value);
    input
}

fn listed(list: &List, given: &Input) -> Result<Items, Error> {
    let given = given.clone();
    Ok(Box::new(Lazily(list.rows()?, move |(line, row): (u64, Result<Row, Fault>)| {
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
                Ok((count, Box::new(Lazily(0..count, move |n: u64| Value::from((from + i128::from(n) * by) as i64)))))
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
