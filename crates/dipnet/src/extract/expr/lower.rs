//! From MiniJinja's syntax tree to ours, refusing on the way whatever can be known to be wrong.

mod calls;
mod reads;

use std::sync::Arc;

use minijinja::machinery::ast::{self, BinOpKind, CallType, CompareOpKind, UnaryOpKind};
use minijinja::machinery::{Span, parse_expr, tokenize};

use super::Flaw;
use super::filters::ENVIRONMENT;
use super::names::{Known, Uses};
use super::node::{CallKind, Comparison, Node};
use crate::suggest::lookalike;

/// Trees are walked by recursion, so these bound the stack.
const MAX_TOKENS: usize = 4000;
const MAX_DEPTH: usize = 64;

pub(super) fn expression(text: &str, known: &Known) -> Result<(Node, Uses), Flaw> {
    let mut lower = Lower::new(text, known, true)?;
    let tree = parse_expr(text).map_err(|error| match text.find("{{") {
        Some(at) => Flaw {
            message: "this key takes an expression, which has no `{{ }}`".into(),
            hint: Some("leave out the braces, and join texts with `~`, as in `'p' ~ page`".into()),
            at: at..at + 2,
        },
        None => syntax_flaw(text, &error, "an expression looks like `json.data.title` or `css('h1').text`"),
    })?;
    Ok((lower.node(&tree)?, lower.uses))
}

pub(super) fn syntax_flaw(text: &str, error: &minijinja::Error, otherwise: &str) -> Flaw {
    let mut at = error.range().unwrap_or(0..0);
    let near = text.floor_char_boundary(at.start);
    let hint =
        if let Some((offset, hint)) = lookalike(&text[near..]).map(|(n, hint)| (near + n, hint)).or(lookalike(text)) {
            at = offset..offset;
            hint
        } else if text.contains("&&") || text.contains("||") {
            "write `and`, `or` and `not`".into()
        } else {
            otherwise.into()
        };
    Flaw { message: error.detail().map_or_else(|| error.kind().to_string(), String::from), hint: Some(hint), at }
}

pub(super) struct Lower<'a> {
    text: &'a str,
    known: &'a Known,
    /// A template's own variables.
    pub locals: Vec<Arc<str>>,
    pub uses: Uses,
    depth: usize,
}

impl<'a> Lower<'a> {
    pub fn new(text: &'a str, known: &'a Known, is_expression: bool) -> Result<Self, Flaw> {
        let tokens = || tokenize(text, is_expression, Default::default()).take_while(Result::is_ok);
        if text.len() > MAX_TOKENS && tokens().nth(MAX_TOKENS).is_some() {
            let hint = Some("put long data in [vars] or in a list file".into());
            return Err(Flaw {
                message: format!("this is over the limit of {MAX_TOKENS} words and signs"),
                hint,
                at: 0..0,
            });
        }
        Ok(Self { text, known, locals: Vec::new(), uses: Uses::default(), depth: 0 })
    }

    /// A flaw that points at `word`, looked for from the start of `span`.
    pub fn flaw(&self, span: Span, word: &str, message: String, hint: impl Into<String>) -> Flaw {
        let from = self.text.floor_char_boundary(span.start_offset as usize);
        let found = self.text[from..].find(word).map(|at| from + at).or_else(|| self.text[..from].rfind(word));
        Flaw { message, hint: Some(hint.into()), at: found.map_or(from..from, |at| at..at + word.len()) }
    }

    pub fn node(&mut self, tree: &ast::Expr) -> Result<Node, Flaw> {
        if self.depth == MAX_DEPTH {
            let message = format!("this is nested past the limit of {MAX_DEPTH} levels");
            return Err(self.flaw(tree.span(), "", message, "split it into several fields"));
        }
        self.depth += 1;
        let node = self.convert(tree);
        self.depth -= 1;
        node
    }

    fn boxed(&mut self, tree: &ast::Expr) -> Result<Box<Node>, Flaw> {
        self.node(tree).map(Box::new)
    }

    fn pair(&mut self, left: &ast::Expr, right: &ast::Expr) -> Result<Box<[Node; 2]>, Flaw> {
        Ok(Box::new([self.node(left)?, self.node(right)?]))
    }

    fn nodes(&mut self, trees: &[ast::Expr]) -> Result<Vec<Node>, Flaw> {
        trees.iter().map(|tree| self.node(tree)).collect()
    }

    fn convert(&mut self, tree: &ast::Expr) -> Result<Node, Flaw> {
        let span = tree.span();
        Ok(match tree {
            ast::Expr::Const(constant) => Node::Const(constant.value.clone()),
            ast::Expr::Var(var) => self.name(var.id, span)?,
            ast::Expr::GetAttr(get) => self.member(&get.expr, get.name, span)?,
            ast::Expr::GetItem(get) => match self.node(&get.subscript_expr)? {
                Node::Const(key) if key.as_str().is_some() => self.member(&get.expr, &key.to_string(), span)?,
                key => Node::Item(Box::new([self.node(&get.expr)?, key])),
            },
            ast::Expr::Slice(slice) => {
                let operands = [Some(&slice.expr), slice.start.as_ref(), slice.stop.as_ref(), slice.step.as_ref()];
                self.operator("a[b:c:d]", &operands)?
            }
            ast::Expr::UnaryOp(unary) => match (&unary.op, &unary.expr) {
                (UnaryOpKind::Not, operand) => Node::Not(self.boxed(operand)?),
                (UnaryOpKind::Neg, ast::Expr::Const(_)) if let Some(value) = tree.as_const() => Node::Const(value),
                (UnaryOpKind::Neg, operand) => self.operator("-a", &[Some(operand)])?,
            },
            ast::Expr::BinOp(binary) => self.binary(binary)?,
            ast::Expr::Compare(chain) => {
                let first = self.boxed(&chain.expr)?;
                let rest = chain.ops.iter().map(|link| Ok((comparison(&link.op), self.node(&link.expr)?)));
                Node::Compare(first, rest.collect::<Result<_, Flaw>>()?)
            }
            ast::Expr::IfExpr(choice) => Node::If(
                self.boxed(&choice.test_expr)?,
                self.boxed(&choice.true_expr)?,
                choice.false_expr.as_ref().map(|tree| self.boxed(tree)).transpose()?,
            ),
            ast::Expr::Filter(filter) => {
                self.call(CallKind::Filter, filter.name, filter.expr.as_ref(), &filter.args, span)?
            }
            ast::Expr::Test(test) => self.call(CallKind::Test, test.name, Some(&test.expr), &test.args, span)?,
            ast::Expr::Call(call) => match call.identify_call() {
                CallType::Function(name) => self.call(CallKind::Function, name, None, &call.args, span)?,
                CallType::Method(subject, name) => {
                    self.call(CallKind::Method, name, Some(subject), &call.args, span)?
                }
                _ => return Err(self.flaw(span, "(", "this cannot be called".into(), "leave out the parentheses")),
            },
            ast::Expr::List(list) => Node::List(self.nodes(&list.items)?),
            ast::Expr::Tuple(tuple) => Node::List(self.nodes(&tuple.items)?),
            ast::Expr::Map(map) => {
                Node::Map(self.nodes(&map.keys)?.into_iter().zip(self.nodes(&map.values)?).collect())
            }
        })
    }

    fn operator(&mut self, form: &'static str, operands: &[Option<&ast::Expr>]) -> Result<Node, Flaw> {
        let operator = ENVIRONMENT.compile_expression(form).map_err(|error| syntax_flaw(self.text, &error, form))?;
        let operands = operands.iter().map(|tree| tree.map_or(Ok(Node::Const(().into())), |tree| self.node(tree)));
        Ok(Node::Operator(operator, operands.collect::<Result<_, _>>()?))
    }

    fn binary(&mut self, ast::BinOp { op, left, right }: &ast::BinOp) -> Result<Node, Flaw> {
        let operands = [Some(left), Some(right)];
        let comparison = match op {
            BinOpKind::ScAnd => return self.pair(left, right).map(Node::And),
            BinOpKind::ScOr => return self.pair(left, right).map(Node::Or),
            BinOpKind::Concat => return self.pair(left, right).map(Node::Concat),
            BinOpKind::Add => return self.operator("a + b", &operands),
            BinOpKind::Sub => return self.operator("a - b", &operands),
            BinOpKind::Mul => return self.operator("a * b", &operands),
            BinOpKind::Div => return self.operator("a / b", &operands),
            BinOpKind::FloorDiv => return self.operator("a // b", &operands),
            BinOpKind::Rem => return self.operator("a % b", &operands),
            BinOpKind::Pow => return self.operator("a ** b", &operands),
            BinOpKind::Eq => Comparison::Eq,
            BinOpKind::Ne => Comparison::Ne,
            BinOpKind::Lt => Comparison::Lt,
            BinOpKind::Lte => Comparison::Le,
            BinOpKind::Gt => Comparison::Gt,
            BinOpKind::Gte => Comparison::Ge,
            BinOpKind::In => Comparison::In,
        };
        Ok(Node::Compare(self.boxed(left)?, vec![(comparison, self.node(right)?)]))
    }
}

fn comparison(kind: &CompareOpKind) -> Comparison {
    match kind {
        CompareOpKind::Eq => Comparison::Eq,
        CompareOpKind::Ne => Comparison::Ne,
        CompareOpKind::Lt => Comparison::Lt,
        CompareOpKind::Lte => Comparison::Le,
        CompareOpKind::Gt => Comparison::Gt,
        CompareOpKind::Gte => Comparison::Ge,
        CompareOpKind::In => Comparison::In,
        CompareOpKind::NotIn => Comparison::NotIn,
    }
}
