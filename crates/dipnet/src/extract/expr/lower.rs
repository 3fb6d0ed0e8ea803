//! From MiniJinja's syntax tree to ours, refusing on the way whatever can be known to be wrong.

use std::sync::Arc;

use minijinja::Value;
use minijinja::machinery::ast::{self, BinOpKind, CallArg, CallType, CompareOpKind, UnaryOpKind};
use minijinja::machinery::{Span, parse_expr, tokenize};

use super::Flaw;
use super::filters::{self, ENVIRONMENT};
use super::names::{self, FUNCTIONS, Known, Uses};
use super::node::{Call, CallKind, Comparison, Node, REPLY_PARTS, ReplyPart};
use crate::extract::selection::{Selection, check_css, check_xpath};
use crate::suggest::{did_you_mean, lookalike};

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

    fn is_local(&self, name: &str) -> bool {
        self.locals.iter().any(|local| &**local == name)
    }

    fn read_reply(&mut self, name: &str, body: bool, span: Span) -> Result<(), Flaw> {
        if let Some(why) = self.known.no_reply {
            return Err(self.flaw(span, name, format!("`{name}` reads the reply, and there is none here"), why));
        }
        self.uses.reply = true;
        self.uses.body |= body;
        Ok(())
    }

    fn name(&mut self, name: &str, span: Span) -> Result<Node, Flaw> {
        let (message, hint) = match name {
            _ if self.is_local(name) => return Ok(self.read_name(name, Node::Name)),
            "json" => return self.read_reply(name, true, span).map(|()| Node::Json),
            "row" => {
                self.uses.row = true;
                return Ok(Node::Row);
            }
            "index" => {
                self.uses.index = true;
                return Ok(Node::Index);
            }
            "it" if self.known.it.is_some() => {
                self.uses.reply = true;
                return Ok(Node::It);
            }
            "it" => (
                "there is no `it` here".into(),
                "`it` is the element of this step's `each`, in `where`, `fields`, `save` and `join`; later steps see only the fields".into(),
            ),
            "reply" => {
                self.read_reply(name, false, span)?;
                ("`reply` needs an attribute".into(), did_you_mean("", REPLY_PARTS.map(|(name, _)| name)))
            }
            "css" | "xpath" | "now" => (format!("`{name}` is a function"), format!("call it: `{name}(…)`")),
            _ if self.known.is_var(name) => return Ok(self.read_name(name, Node::Var)),
            _ if self.known.has(name) => return Ok(self.read_name(name, Node::Name)),
            _ => (format!("unknown name `{name}`"), self.name_hint(name, span)),
        };
        Err(self.flaw(span, name, message, hint))
    }

    fn name_hint(&self, name: &str, span: Span) -> String {
        let before = self.text.get(..span.start_offset as usize).and_then(|text| text.strip_suffix('-'));
        match before.and_then(|text| text.rsplit_once('.')) {
            Some((_, start)) if start.chars().all(char::is_alphanumeric) => {
                format!("`-` subtracts; for a key with `-` in it, write ['{start}-{name}']")
            }
            _ if self.text.trim() == name && self.known.no_reply.is_none() => {
                format!("{}\n  to select elements, write css('{name}')", self.known.hint(name))
            }
            _ => self.known.hint(name),
        }
    }

    fn read_name(&mut self, name: &str, node: fn(Arc<str>) -> Node) -> Node {
        let name = name.into();
        self.uses.add_name(&name);
        node(name)
    }

    /// `subject.name` or `subject['name']`
    fn member(&mut self, subject: &ast::Expr, name: &str, span: Span) -> Result<Node, Flaw> {
        match subject {
            ast::Expr::Var(var) if var.id == "row" && !self.is_local("row") => {
                if !self.known.has_field(name) {
                    return Err(self.flaw(span, name, format!("the row has no field `{name}`"), self.known.hint(name)));
                }
                Ok(self.read_name(name, Node::Field))
            }
            ast::Expr::Var(var) if var.id == "reply" && !self.is_local("reply") => {
                let Some(&(_, part)) = REPLY_PARTS.iter().find(|(known, _)| *known == name) else {
                    return Err(self.no_reply_part(name, span));
                };
                self.read_reply("reply", matches!(part, ReplyPart::Text | ReplyPart::Article), var.span())?;
                Ok(Node::Reply(part))
            }
            _ => {
                let subject = self.boxed(subject)?;
                if subject.selects(self.known.it == Some(true)) && !Selection::ATTRIBUTES.contains(&name) {
                    let message = format!("a selection has no attribute `{name}`");
                    return Err(self.flaw(span, name, message, names::member_hint(name)));
                }
                Ok(Node::Attr(subject, name.into()))
            }
        }
    }

    fn no_reply_part(&self, name: &str, span: Span) -> Flaw {
        let hint = match name {
            "json" | "css" | "xpath" => format!("write `{name}` with no `reply.` before it"),
            "body" | "content" | "html" => "did you mean `text`?".into(),
            "status_code" => "did you mean `status`?".into(),
            _ => did_you_mean(name, REPLY_PARTS.map(|(name, _)| name)),
        };
        self.flaw(span, name, format!("`reply` has no attribute `{name}`"), hint)
    }

    fn call(
        &mut self,
        kind: CallKind,
        name: &str,
        subject: Option<&ast::Expr>,
        args: &[CallArg],
        span: Span,
    ) -> Result<Node, Flaw> {
        if kind == CallKind::Method && matches!(subject, Some(ast::Expr::Var(var)) if var.id == "reply") {
            return Err(self.no_reply_part(name, span));
        }
        let subject = subject.map(|tree| self.node(tree)).transpose()?;
        self.check_callee(kind, name, span)?;
        let mut call = Call { kind, name: name.into(), args: Vec::from_iter(subject), named: Vec::new() };
        let before = call.args.len();
        for arg in args {
            match arg {
                CallArg::Pos(tree) => call.args.push(self.node(tree)?),
                CallArg::Kwarg(key, tree) => call.named.push(((*key).into(), self.node(tree)?)),
                _ => return Err(self.flaw(span, "*", "`*` cannot spread arguments here".into(), "write each one out")),
            }
        }
        let (count, form) = match (kind, name) {
            (CallKind::Function | CallKind::Method, "css" | "without" | "xpath") => (1, "('SELECTOR')"),
            (CallKind::Method, "attr") => (1, "('NAME')"),
            (CallKind::Filter, "re" | "re_all") => (1, "('PATTERN')"),
            (CallKind::Filter, "re_replace") => (2, "('PATTERN', 'REPLACEMENT')"),
            (CallKind::Filter, "pad") => (1, "(WIDTH)"),
            _ => return Ok(Node::Call(call)),
        };
        if args.len() != count || !call.named.is_empty() {
            return Err(self.flaw(
                span,
                name,
                format!("wrong arguments for `{name}`"),
                format!("write `{name}{form}`"),
            ));
        }
        if let Node::Const(literal) = &call.args[before]
            && let Some(literal) = literal.as_str()
        {
            self.check_literal(name, literal, span)?;
        }
        Ok(Node::Call(call))
    }

    fn check_callee(&mut self, kind: CallKind, name: &str, span: Span) -> Result<(), Flaw> {
        let exists = |what| ENVIRONMENT.empty_state().perform_test(what, &[Value::from(name)]).unwrap_or(false);
        let (what, hint) = match kind {
            CallKind::Filter if !exists("filter") => match name {
                "strip" | "len" | "zfill" => ("filter", names::member_hint(name)),
                _ => ("filter", did_you_mean(name, filters::NAMES.split(' '))),
            },
            CallKind::Test if !exists("test") => {
                let common = "defined undefined none number string sequence mapping startingwith endingwith odd even";
                ("test", did_you_mean(name, common.split(' ')))
            }
            CallKind::Method if !Selection::METHODS.contains(&name) => ("method", names::member_hint(name)),
            CallKind::Function if !FUNCTIONS.contains(&name) => match name {
                "len" | "int" | "float" | "sum" | "min" | "max" | "round" => ("function", names::member_hint(name)),
                _ => ("function", did_you_mean(name, FUNCTIONS)),
            },
            CallKind::Function if matches!(name, "css" | "xpath") => return self.read_reply(name, true, span),
            _ => {
                self.uses.now |= name == "now";
                return Ok(());
            }
        };
        Err(self.flaw(span, name, format!("unknown {what} `{name}`"), hint))
    }

    fn check_literal(&self, callee: &str, literal: &str, span: Span) -> Result<(), Flaw> {
        let (what, verdict, hint) = match callee {
            "css" | "without" => ("CSS selector", check_css(literal), "a selector looks like `div.list > a[href]`"),
            "xpath" => ("XPath", check_xpath(literal), "an XPath looks like `//div[@id=\"list\"]/a/@href`"),
            "re" | "re_all" | "re_replace" => (
                "pattern",
                filters::regex(literal).map(drop).map_err(|error| error.detail().unwrap_or_default().to_owned()),
                "patterns have no look-around and no back-references; put a group around the part that you want",
            ),
            _ => return Ok(()),
        };
        let word = if self.text.contains(literal) { literal } else { callee };
        let hint = lookalike(literal).filter(|_| what != "pattern").map_or(hint.into(), |(_, hint)| hint);
        verdict.map_err(|cause| self.flaw(span, word, format!("bad {what}: {cause}"), hint))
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
