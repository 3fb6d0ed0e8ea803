//! Reading paths such as `json.data.title` without making values of all the JSON around them.

use std::cell::OnceCell;

use minijinja::Value;
use minijinja::value::ValueKind;

use super::Expr;
use super::node::Node;
use crate::Reply;
use crate::extract::json::{self, Wanted};

/// The wanted parts of one reply's JSON, read on first need.
pub(crate) struct Excerpt<'a> {
    wanted: &'a Wanted,
    /// `None` if the reply is no JSON.
    root: OnceCell<Option<Value>>,
}

impl<'a> Excerpt<'a> {
    pub fn new(wanted: &'a Wanted) -> Self {
        Self { wanted, root: OnceCell::new() }
    }

    /// The value of `node`, if it is a path that the excerpt holds whole. Any other needs the whole JSON.
    pub(super) fn value(&self, node: &Node, reply: &Reply) -> Option<Value> {
        if !matches!(self.wanted_at(node)?, Wanted::All) || matches!(self.wanted, Wanted::All) {
            return None;
        }
        let root = self.root.get_or_init(|| json::parse_part(reply.text(), self.wanted).ok());
        follow(node, root.as_ref()?)
    }

    fn wanted_at(&self, node: &Node) -> Option<&'a Wanted> {
        match node {
            Node::Json => Some(self.wanted),
            Node::Attr(subject, name) => Some(self.wanted_at(subject)?.member(name)),
            _ => None,
        }
    }
}

/// `None` if the path leads through anything but maps.
fn follow(path: &Node, root: &Value) -> Option<Value> {
    let Node::Attr(subject, name) = path else { return Some(root.clone()) };
    let map = follow(subject, root)?;
    if map.kind() == ValueKind::Map { map.get_attr(name).ok() } else { None }
}

impl Expr {
    /// Adds what this expression reads of the reply's JSON.
    pub fn note_json(&self, wanted: &mut Wanted) {
        note(&self.node, wanted);
    }
}

fn note(node: &Node, wanted: &mut Wanted) {
    match place_of(node, wanted) {
        Some(place) => *place = Wanted::All,
        None => node.operands().into_iter().for_each(|operand| note(operand, wanted)),
    }
}

fn place_of<'a>(node: &Node, wanted: &'a mut Wanted) -> Option<&'a mut Wanted> {
    match node {
        Node::Json => Some(wanted),
        Node::Attr(subject, name) => Some(place_of(subject, wanted)?.want_member(name)),
        _ => None,
    }
}
