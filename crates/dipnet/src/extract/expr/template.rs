//! Templates: text with values in it, and tables of such texts.

use std::sync::Arc;

use minijinja::Value;
use minijinja::machinery::{ast, parse};
use minijinja::syntax::SyntaxConfig;

use super::eval::Eval;
use super::lower::{Lower, syntax_flaw};
use super::node::{Call, CallKind, Node};
use super::{Context, Flaw, Known, Problem, Uses, value};
use crate::fault::Fault;

/// What one turn of a loop counts against the limit on work.
const STEPS_A_TURN: usize = 20;

/// How values are written into the text around them.
#[derive(Clone, Copy)]
pub(crate) enum Sink<'a> {
    Text,
    /// Values that are not marked safe go through this, with all that stands before them.
    Escaped(&'a dyn Fn(&mut String, &str)),
    /// The same, but the result of `urlencode` is not encoded twice.
    Url(&'a dyn Fn(&mut String, &str)),
}

enum Piece {
    Literal(Box<str>),
    Value(Node),
    If { test: Node, then: Vec<Piece>, otherwise: Vec<Piece> },
    For { names: Vec<Arc<str>>, list: Node, filter: Option<Node>, body: Vec<Piece>, otherwise: Vec<Piece> },
    Set(Vec<Arc<str>>, Node),
}

pub(crate) struct Template {
    pieces: Vec<Piece>,
    pub uses: Uses,
    /// Its key and line, for faults.
    pub site: Arc<str>,
}

impl Template {
    pub fn parse(text: &str, known: &Known, site: Arc<str>) -> Result<Self, Flaw> {
        let mut lower = Lower::new(text, known, false)?;
        let tree = (SyntaxConfig::builder().keep_trailing_newline(true).build())
            .and_then(|syntax| parse(text, "", syntax))
            .map_err(|error| syntax_flaw(text, &error, "a template is text with values in it, as in `page-{{ n }}`"))?;
        let pieces = pieces(&mut lower, &[tree])?;
        Ok(Self { pieces, uses: lower.uses, site })
    }

    /// The template that is just the value of one field.
    pub fn field(name: &Arc<str>, site: Arc<str>) -> Self {
        let uses = Uses { names: vec![name.clone()], ..Uses::default() };
        Self { pieces: vec![Piece::Value(Node::Field(name.clone()))], uses, site }
    }

    pub fn render(&self, context: &Context, sink: Sink) -> Result<String, Fault> {
        let mut out = String::with_capacity(96);
        write(&self.pieces, &mut Eval::new(context), sink, &mut out).map_err(|problem| problem.at(&self.site))?;
        Ok(out)
    }

    /// Renders a text that must not come out blank.
    pub fn render_filled(&self, context: &Context, sink: Sink) -> Result<String, Fault> {
        let text = self.render(context, sink)?;
        if text.trim_start().is_empty() { Err(self.fault("it came out blank")) } else { Ok(text) }
    }

    /// The start of the text, as far as it is made of literals and of the names that `fixed` accepts, and whether
    /// that is all of it.
    pub fn fixed_start(&self, context: &Context, sink: Sink, fixed: impl Fn(&Arc<str>) -> bool) -> (String, bool) {
        let is_fixed = |piece: &&Piece| match piece {
            Piece::Literal(_) => true,
            Piece::Value(Node::Name(name) | Node::Var(name)) => fixed(name),
            _ => false,
        };
        let all_fixed = !(self.uses.row || self.uses.index || self.uses.now) && self.uses.names.iter().all(&fixed);
        let count = if all_fixed { self.pieces.len() } else { self.pieces.iter().take_while(is_fixed).count() };
        let mut out = String::new();
        let whole = write(&self.pieces[..count], &mut Eval::new(context), sink, &mut out).is_ok();
        (out, whole && count == self.pieces.len())
    }

    /// The value of a template that is one `{{ }}`, with its type; the text of any other. Never missing, but may be null.
    pub fn typed(&self, context: &Context) -> Result<Value, Fault> {
        let [Piece::Value(node)] = &self.pieces[..] else { return self.render(context, Sink::Text).map(Value::from) };
        let mut eval = Eval::new(context);
        let found =
            eval.value(node).and_then(|found| if found.is_safe() { Ok(Some(found)) } else { value::complete(&found) });
        found.map_err(|problem| problem.at(&self.site))?.ok_or_else(|| self.fault(eval.why_missing(node)))
    }

    /// A fault that names this key.
    pub fn fault(&self, message: impl Into<String>) -> Fault {
        Problem::Invalid(message.into()).at(&self.site)
    }
}

/// Nested data whose texts are templates.
pub(crate) enum Shape {
    Const(Value),
    Template(Template),
    List(Vec<Shape>),
    Map(Vec<(Value, Shape)>),
}

impl Shape {
    pub fn eval(&self, context: &Context) -> Result<Value, Fault> {
        Ok(match self {
            Self::Const(value) => value.clone(),
            Self::Template(template) => template.typed(context)?,
            Self::List(items) => items.iter().map(|item| item.eval(context)).collect::<Result<Vec<_>, _>>()?.into(),
            Self::Map(pairs) => {
                let pairs = pairs.iter().map(|(key, item)| Ok((key.clone(), item.eval(context)?)));
                Value::from_pairs(pairs.collect::<Result<Vec<_>, Fault>>()?)
            }
        })
    }
}

fn pieces(lower: &mut Lower, statements: &[ast::Stmt]) -> Result<Vec<Piece>, Flaw> {
    let mut out = Vec::new();
    for statement in statements {
        match statement {
            ast::Stmt::Template(template) => out.extend(pieces(lower, &template.children)?),
            ast::Stmt::EmitRaw(raw) => out.push(Piece::Literal(raw.raw.into())),
            ast::Stmt::EmitExpr(emit) => out.push(Piece::Value(lower.node(&emit.expr)?)),
            ast::Stmt::IfCond(choice) => out.push(Piece::If {
                test: lower.node(&choice.expr)?,
                then: pieces(lower, &choice.true_body)?,
                otherwise: pieces(lower, &choice.false_body)?,
            }),
            ast::Stmt::Set(set) => {
                let value = lower.node(&set.expr)?;
                out.push(Piece::Set(declare(lower, &set.target)?, value));
            }
            ast::Stmt::ForLoop(each) => {
                let (list, outer) = (lower.node(&each.iter)?, lower.locals.len());
                let names = declare(lower, &each.target)?;
                let filter = each.filter_expr.as_ref().map(|tree| lower.node(tree)).transpose()?;
                lower.locals.push("loop".into());
                let body = pieces(lower, &each.body)?;
                lower.locals.truncate(outer);
                out.push(Piece::For { names, list, filter, body, otherwise: pieces(lower, &each.else_body)? });
            }
            _ => {
                let hint = "templates have `if`, `for`, `raw` and `set NAME = VALUE`";
                return Err(lower.flaw(
                    Default::default(),
                    "{%",
                    "this kind of block cannot be used in a job".into(),
                    hint,
                ));
            }
        }
    }
    Ok(out)
}

/// Makes the names that a `for` or `set` assigns to known.
fn declare(lower: &mut Lower, target: &ast::Expr) -> Result<Vec<Arc<str>>, Flaw> {
    let targets = match target {
        ast::Expr::List(list) => &list.items[..],
        ast::Expr::Tuple(tuple) => &tuple.items[..],
        _ => std::slice::from_ref(target),
    };
    let name = |target: &ast::Expr| match target {
        ast::Expr::Var(var) => Ok(Arc::from(var.id)),
        _ => Err(lower.flaw(target.span(), "", "this cannot be assigned to".into(), "use a plain name")),
    };
    let names: Vec<Arc<str>> = targets.iter().map(name).collect::<Result<_, _>>()?;
    lower.locals.extend(names.iter().cloned());
    Ok(names)
}

fn assign(eval: &mut Eval, names: &[Arc<str>], value: Value) {
    match names {
        [name] => eval.locals.push((name.clone(), value)),
        _ => {
            let parts = (0..).map(|at| value.get_item_by_index(at).unwrap_or_default());
            eval.locals.extend(names.iter().cloned().zip(parts));
        }
    }
}

fn write(pieces: &[Piece], eval: &mut Eval, sink: Sink, out: &mut String) -> Result<(), Problem> {
    for piece in pieces {
        match piece {
            Piece::Literal(text) => out.push_str(text),
            Piece::Value(node) => write_value(node, eval, sink, out)?,
            Piece::If { test, then, otherwise } => {
                write(if eval.value(test)?.is_true() { then } else { otherwise }, eval, sink, out)?;
            }
            Piece::Set(names, node) => {
                let value = eval.value(node)?;
                assign(eval, names, value);
            }
            Piece::For { names, list, filter, body, otherwise } => {
                let (kept, outer) = (turns(eval, names, list, filter.as_ref())?, eval.locals.len());
                let length = kept.len();
                for (at, element) in kept.into_iter().enumerate() {
                    assign(eval, names, element);
                    eval.locals.push(("loop".into(), loop_value(at, length)));
                    write(body, eval, sink, out)?;
                    eval.locals.truncate(outer);
                }
                if length == 0 {
                    write(otherwise, eval, sink, out)?;
                }
            }
        }
        value::check_length(out.len())?;
    }
    Ok(())
}

fn write_value(node: &Node, eval: &mut Eval, sink: Sink, out: &mut String) -> Result<(), Problem> {
    let found = eval.printed(node)?;
    let mut digits = itoa::Buffer::new();
    let text = match found.is_integer().then(|| found.as_i64()).flatten() {
        Some(integer) => digits.format(integer).into(),
        None => value::text(&found)?.ok_or_else(|| Problem::Invalid(eval.why_missing(node)))?,
    };
    let encoded = matches!(node, Node::Call(Call { kind: CallKind::Filter, name, .. }) if &**name == "urlencode");
    match sink {
        Sink::Url(_) if encoded => out.push_str(&text),
        Sink::Escaped(escape) | Sink::Url(escape) if !found.is_safe() => escape(out, &text),
        _ => out.push_str(&text),
    }
    Ok(())
}

/// The elements that a `for` runs its body on.
fn turns(eval: &mut Eval, names: &[Arc<str>], list: &Node, filter: Option<&Node>) -> Result<Vec<Value>, Problem> {
    let found = eval.value(list)?;
    if value::is_absent(&found) {
        return Err(Problem::Invalid(eval.why_missing(list)));
    }
    let elements = value::elements(&found)?;
    eval.spend(elements.len() * STEPS_A_TURN)?;
    let Some(filter) = filter else { return Ok(elements) };
    let (mut kept, outer) = (Vec::new(), eval.locals.len());
    for element in elements {
        assign(eval, names, element.clone());
        kept.extend(eval.value(filter)?.is_true().then_some(element));
        eval.locals.truncate(outer);
    }
    Ok(kept)
}

fn loop_value(at: usize, length: usize) -> Value {
    let counts = [("index", at + 1), ("index0", at), ("revindex", length - at), ("revindex0", length - at - 1)];
    let rest = [("length", length.into()), ("first", (at == 0).into()), ("last", (at + 1 == length).into())];
    Value::from_pairs(counts.map(|(name, count)| (name, Value::from(count))).into_iter().chain(rest))
}
