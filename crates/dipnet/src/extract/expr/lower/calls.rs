//! Lowering calls: that the callee exists, and that its arguments and literal selectors are sound.

use minijinja::Value;
use minijinja::machinery::Span;
use minijinja::machinery::ast::{self, CallArg};

use super::Lower;
use crate::extract::expr::Flaw;
use crate::extract::expr::filters::{self, ENVIRONMENT};
use crate::extract::expr::names::{self, FUNCTIONS};
use crate::extract::expr::node::{Call, CallKind, Node};
use crate::extract::selection::{Selection, check_css, check_xpath};
use crate::suggest::{did_you_mean, lookalike};

impl Lower<'_> {
    pub(super) fn call(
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
