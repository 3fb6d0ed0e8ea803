//! XPath text to syntax, by recursive descent. Types are checked here, so that evaluation cannot fail on them.

use super::functions::Function;
use super::syntax::{Axis, Expr, Operator, Start, Step, Test};
use crate::query::MAX_QUERY_DEPTH;

type Parsed<T> = Result<T, String>;

/// Binary operators, loosest first.
const LEVELS: [&[(&str, Operator)]; 7] = [
    &[("or", Operator::Or)],
    &[("and", Operator::And)],
    &[("=", Operator::Equal), ("!=", Operator::Unequal)],
    &[("<=", Operator::AtMost), ("<", Operator::Less), (">=", Operator::AtLeast), (">", Operator::Greater)],
    &[("+", Operator::Add), ("-", Operator::Subtract)],
    &[("*", Operator::Multiply), ("div", Operator::Divide), ("mod", Operator::Remainder)],
    &[("|", Operator::Union)],
];

const AXES: [(&str, Axis); 13] = [
    ("ancestor", Axis::Ancestor),
    ("ancestor-or-self", Axis::AncestorOrSelf),
    ("attribute", Axis::Attribute),
    ("child", Axis::Child),
    ("descendant", Axis::Descendant),
    ("descendant-or-self", Axis::DescendantOrSelf),
    ("following", Axis::Following),
    ("following-sibling", Axis::FollowingSibling),
    ("namespace", Axis::Namespace),
    ("parent", Axis::Parent),
    ("preceding", Axis::Preceding),
    ("preceding-sibling", Axis::PrecedingSibling),
    ("self", Axis::Itself),
];

pub(super) fn parse(text: &str) -> Parsed<Expr> {
    let mut parser = Parser { rest: text.trim_start(), depth: 0 };
    let parsed = parser
        .nested()
        .and_then(|expr| if parser.rest.is_empty() { Ok(expr) } else { parser.expected("an operator or the end") });
    let may_be_css =
        !text.contains(['/', '@']) && !text.contains("()") && !text.contains("::") && crate::check_css(text).is_ok();
    // `div.item` and `ul > li` are XPath too, but never what was meant. Such a name can be written `./div.item`.
    let is_misread = may_be_css && text.contains(['.', '>']) && !text.contains(['[', '(']);
    parsed.and_then(|expr| if is_misread { Err(String::new()) } else { Ok(expr) }).map_err(|cause| {
        if text.contains(['“', '”', '‘', '’']) {
            format!("{cause}; quotes must be straight ones")
        } else if may_be_css {
            "it looks like a CSS selector, so use css(…)".into()
        } else {
            cause
        }
    })
}

struct Parser<'a> {
    /// What is left to read, which never starts with white space.
    rest: &'a str,
    depth: usize,
}

fn name_length(text: &str) -> usize {
    if !text.starts_with(|first: char| first.is_alphabetic() || first == '_') {
        return 0;
    }
    text.find(|next: char| !next.is_alphanumeric() && !matches!(next, '_' | '-' | '.' | '·')).unwrap_or(text.len())
}

impl<'a> Parser<'a> {
    fn take(&mut self, length: usize) -> &'a str {
        let (taken, rest) = self.rest.split_at(length);
        self.rest = rest.trim_start();
        taken
    }

    fn eat(&mut self, symbol: &str) -> bool {
        self.rest.starts_with(symbol) && !self.take(symbol.len()).is_empty()
    }

    fn expect(&mut self, symbol: &str) -> Parsed<()> {
        if self.eat(symbol) { Ok(()) } else { self.expected(&format!("`{symbol}`")) }
    }

    fn expected<T>(&self, what: &str) -> Parsed<T> {
        Err(match self.rest {
            "" => format!("it ends where {what} should follow"),
            rest if rest.starts_with('$') => {
                "XPath variables are not supported; join the value into the text with `~`".into()
            }
            rest => format!("expected {what} at `{}`", rest.chars().take(20).collect::<String>()),
        })
    }

    /// The name that comes next, with its prefix, and what follows it.
    fn peek_name(&self) -> (&'a str, &'a str) {
        let mut length = name_length(self.rest);
        if let Some(local) =
            self.rest[length..].strip_prefix(':').map(name_length).filter(|&local| local > 0 && length > 0)
        {
            length += 1 + local;
        }
        (&self.rest[..length], self.rest[length..].trim_start())
    }

    fn nested(&mut self) -> Parsed<Expr> {
        if self.depth > MAX_QUERY_DEPTH {
            return Err(format!("brackets may nest {MAX_QUERY_DEPTH} deep"));
        }
        self.depth += 1;
        let expr = self.chain(0);
        self.depth -= 1;
        expr
    }

    fn chain(&mut self, level: usize) -> Parsed<Expr> {
        let Some(operators) = LEVELS.get(level) else { return self.path() };
        let is_union = level == LEVELS.len() - 1;
        let mut signs = 0;
        while is_union && self.eat("-") {
            signs += 1;
        }
        let first = self.chain(level + 1)?;
        let mut rest = Vec::new();
        while let Some(&(_, operator)) = operators.iter().find(|(symbol, _)| self.eat(symbol)) {
            rest.push((operator, self.chain(level + 1)?));
        }
        if is_union && !rest.is_empty() && !(first.is_nodes() && rest.iter().all(|(_, operand)| operand.is_nodes())) {
            return Err("`|` joins paths; for either of two conditions write `or`".into());
        }
        let expr = if rest.is_empty() { first } else { Expr::Chain(first.into(), rest) };
        let negations = if signs == 0 { 0 } else { 2 - signs % 2 };
        Ok((0..negations).fold(expr, |inner, _| Expr::Negated(inner.into())))
    }

    fn path(&mut self) -> Parsed<Expr> {
        let mut steps = Vec::new();
        let start = if let Some(primary) = self.primary()? {
            let predicates = self.predicates()?;
            if predicates.is_empty() && !self.rest.starts_with('/') {
                return Ok(primary);
            } else if !primary.is_nodes() {
                return Err("only nodes can be followed by `[…]` or `/`".into());
            }
            Start::Filter(primary.into(), predicates)
        } else if let Some(after) = self.rest.strip_prefix('/').map(str::trim_start) {
            if name_length(after) == 0 && !after.starts_with(['/', '.', '@', '*']) {
                self.take(1);
            }
            Start::Root
        } else {
            steps.push(self.step()?);
            Start::Context
        };
        while self.rest.starts_with('/') {
            let is_deep = self.eat("//") || !self.eat("/");
            let mut step = self.step()?;
            if is_deep && step.axis == Axis::Child && !step.counts {
                step.axis = Axis::Descendant;
            } else if is_deep {
                steps.push(Step::new(Axis::DescendantOrSelf, Test::Node, Vec::new()));
            }
            steps.push(step);
        }
        Ok(Expr::Path(start, steps))
    }

    fn literal(&mut self) -> Parsed<Option<String>> {
        let Some(quote @ ('"' | '\'')) = self.rest.chars().next() else { return Ok(None) };
        let length = self.rest[1..].find(quote).ok_or("a quote is not closed")?;
        Ok(Some(self.take(length + 2)[1..=length].into()))
    }

    fn primary(&mut self) -> Parsed<Option<Expr>> {
        if let Some(text) = self.literal()? {
            return Ok(Some(Expr::Text(text)));
        }
        if self.eat("(") {
            let inner = self.nested()?;
            return self.expect(")").map(|()| Some(inner));
        }
        let digits = self.rest.find(|next: char| !next.is_ascii_digit() && next != '.').unwrap_or(self.rest.len());
        if let Ok(number) = self.rest[..digits].parse() {
            self.take(digits);
            return Ok(Some(Expr::Number(number)));
        }
        let (name, after) = self.peek_name();
        if name.is_empty()
            || !after.starts_with('(')
            || matches!(name, "node" | "text" | "comment" | "processing-instruction")
        {
            return Ok(None);
        }
        self.take(name.len());
        self.expect("(")?;
        let mut arguments = Vec::new();
        while !self.eat(")") {
            if !arguments.is_empty() && !self.eat(",") {
                return self.expected("`,` or `)`");
            }
            arguments.push(self.nested()?);
        }
        Ok(Some(Expr::Call(Function::find(name, &arguments)?, arguments)))
    }

    fn step(&mut self) -> Parsed<Step> {
        for (symbol, axis) in [("..", Axis::Parent), (".", Axis::Itself)] {
            if self.eat(symbol) {
                return Ok(Step::new(axis, Test::Node, self.predicates()?));
            }
        }
        let (name, after) = self.peek_name();
        let axis = if self.eat("@") {
            Axis::Attribute
        } else if after.starts_with("::") {
            let unknown = || format!("`{name}::` is no axis; for text write `/text()`, and for an attribute `/@href`");
            self.take(name.len());
            self.take(2);
            AXES.iter().find(|(known, _)| *known == name).ok_or_else(unknown)?.1
        } else {
            Axis::Child
        };
        Ok(Step::new(axis, self.test()?, self.predicates()?))
    }

    fn test(&mut self) -> Parsed<Test> {
        if self.eat("*") {
            return Ok(Test::Any);
        }
        let name = self.take(self.peek_name().0.len());
        if name.is_empty() {
            return self.expected("a name");
        } else if self.eat(":*") {
            return Ok(Test::Prefix(format!("{name}:")));
        } else if !self.eat("(") {
            return Ok(Test::Name(name.into()));
        }
        let test = match name {
            "node" => Test::Node,
            "text" => Test::Text,
            "comment" => Test::Comment,
            "processing-instruction" => Test::Instruction(self.literal()?),
            _ => {
                return Err(format!(
                    "a function cannot be a step in XPath 1.0; write `{name}(PATH)`, or read `.texts`"
                ));
            }
        };
        self.expect(")").map(|()| test)
    }

    fn predicates(&mut self) -> Parsed<Vec<Expr>> {
        let mut predicates = Vec::new();
        while self.eat("[") {
            predicates.push(self.nested()?);
            self.expect("]")?;
        }
        Ok(predicates)
    }
}
