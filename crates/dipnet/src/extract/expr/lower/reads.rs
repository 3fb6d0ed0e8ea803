//! Lowering names and attributes: what each stands for, and whether it can be read here.

use std::sync::Arc;

use minijinja::machinery::{Span, ast};

use super::Lower;
use crate::extract::expr::node::{Node, REPLY_PARTS, ReplyPart};
use crate::extract::expr::{Flaw, names};
use crate::extract::selection::Selection;
use crate::suggest::did_you_mean;

impl Lower<'_> {
    fn is_local(&self, name: &str) -> bool {
        self.locals.iter().any(|local| &**local == name)
    }

    pub(super) fn read_reply(&mut self, name: &str, body: bool, span: Span) -> Result<(), Flaw> {
        if let Some(why) = self.known.no_reply {
            return Err(self.flaw(span, name, format!("`{name}` reads the reply, and there is none here"), why));
        }
        self.uses.reply = true;
        self.uses.body |= body;
        Ok(())
    }

    pub(super) fn name(&mut self, name: &str, span: Span) -> Result<Node, Flaw> {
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
    pub(super) fn member(&mut self, subject: &ast::Expr, name: &str, span: Span) -> Result<Node, Flaw> {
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

    pub(super) fn no_reply_part(&self, name: &str, span: Span) -> Flaw {
        let hint = match name {
            "json" | "css" | "xpath" => format!("write `{name}` with no `reply.` before it"),
            "body" | "content" | "html" => "did you mean `text`?".into(),
            "status_code" => "did you mean `status`?".into(),
            _ => did_you_mean(name, REPLY_PARTS.map(|(name, _)| name)),
        };
        self.flaw(span, name, format!("`reply` has no attribute `{name}`"), hint)
    }
}
