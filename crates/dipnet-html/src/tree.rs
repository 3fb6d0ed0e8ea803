//! The tree: nodes in one array, in document order, that point into the page's text.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use crate::name::{self, Name, Names};
use crate::parse::attributes::Attributes;
use crate::parse::entities::{self, Place};

/// A node's position in document order. The document itself is [`ROOT`].
pub(crate) type Id = u32;
pub(crate) const ROOT: Id = 0;

/// A range of bytes in a document's text.
#[derive(Clone, Copy, Default, Debug)]
pub(crate) struct Span {
    pub start: u32,
    pub end: u32,
}

impl Span {
    #[inline]
    pub fn new(start: usize, end: usize) -> Self {
        Self { start: start as u32, end: end as u32 }
    }

    #[inline]
    pub fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }

    #[inline]
    pub fn is_empty(self) -> bool {
        self.start == self.end
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(crate) enum Kind {
    Html,
    Svg,
    MathMl,
    Xml,
    /// Text as the page has it, with its character references still to be decoded.
    Text,
    /// Text that stands for itself.
    Literal,
    Comment,
    Instruction,
    Document,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Node {
    pub kind: Kind,
    pub name: Name,
    pub parent: Id,
    /// The first node after this one's descendants.
    pub end: Id,
    /// An element's attributes as they are written in a tag; any other node's content.
    pub span: Span,
}

impl Node {
    #[inline]
    pub fn is_element(&self) -> bool {
        matches!(self.kind, Kind::Html | Kind::Svg | Kind::MathMl | Kind::Xml)
    }

    #[inline]
    pub fn is_text(&self) -> bool {
        matches!(self.kind, Kind::Text | Kind::Literal)
    }

    /// Whether this is the HTML element of that name.
    #[inline]
    pub fn is(&self, name: Name) -> bool {
        self.name == name && self.kind == Kind::Html
    }

    /// Whether this is an HTML element in one of the classes.
    #[inline]
    pub fn is_in(&self, classes: u16) -> bool {
        self.kind == Kind::Html && name::classes(self.name) & classes != 0
    }

    /// Whether this is a script, a style or the like, whose content a reader does not see.
    pub fn is_unseen(&self) -> bool {
        self.is_in(name::UNSEEN) || self.kind == Kind::Svg && matches!(self.name, name::SCRIPT | name::STYLE)
    }
}

/// What a tree shares with the trees that are cut from it.
pub(crate) struct Source {
    /// The page, followed by whatever text the parser had to put together.
    pub text: String,
    pub names: Names,
    pub is_xml: bool,
    pub quirks: bool,
}

pub(crate) struct Tree {
    pub nodes: Vec<Node>,
    pub source: Arc<Source>,
}

impl Tree {
    #[inline]
    pub fn node(&self, id: Id) -> &Node {
        &self.nodes[id as usize]
    }

    pub fn name(&self, id: Id) -> &str {
        self.source.names.text(self.node(id).name)
    }

    pub fn parent(&self, id: Id) -> Option<Id> {
        (id != ROOT).then(|| self.node(id).parent)
    }

    pub fn ancestors(&self, id: Id) -> impl Iterator<Item = Id> {
        std::iter::successors(self.parent(id), |&id| self.parent(id))
    }

    pub fn next_sibling(&self, id: Id) -> Option<Id> {
        let node = self.node(id);
        (node.end < self.node(node.parent).end).then_some(node.end)
    }

    pub fn previous_sibling(&self, id: Id) -> Option<Id> {
        let parent = self.parent(id)?;
        let before = id - 1;
        (before != parent)
            .then(|| std::iter::once(before).chain(self.ancestors(before)).find(|&id| self.node(id).parent == parent))?
    }

    pub fn children(&self, id: Id) -> impl Iterator<Item = Id> {
        let first = (id + 1 < self.node(id).end).then_some(id + 1);
        std::iter::successors(first, |&id| self.next_sibling(id))
    }

    /// The nodes below `id`. As in a browser, the content of a `template` on the way is not among them.
    #[inline]
    pub fn descendants(&self, id: Id) -> impl Iterator<Item = Id> {
        self.run(id + 1..self.node(id).end)
    }

    /// The nodes of a range, less the content of templates.
    #[inline]
    pub fn run(&self, mut range: Range<Id>) -> impl Iterator<Item = Id> {
        std::iter::from_fn(move || {
            let id = range.next()?;
            if self.node(id).is(name::TEMPLATE) {
                range.start = self.node(id).end;
            }
            Some(id)
        })
    }

    /// The content of a text, a comment or an instruction.
    pub fn content(&self, id: Id) -> Cow<'_, str> {
        let node = self.node(id);
        let written = &self.source.text[node.span.range()];
        if node.kind == Kind::Text { entities::decode(written, Place::Text) } else { written.into() }
    }

    /// All text at and below a node, as XPath defines it.
    pub fn string_value(&self, id: Id) -> Cow<'_, str> {
        if !self.node(id).is_element() && id != ROOT {
            return self.content(id);
        }
        let mut texts = self.descendants(id).filter(|&id| self.node(id).is_text()).map(|id| self.content(id));
        let first = texts.next().unwrap_or_default();
        texts.fold(first, |all, text| all + text)
    }

    #[inline]
    pub fn attributes(&self, id: Id) -> Attributes<'_> {
        let node = self.node(id);
        Attributes::new(if node.is_element() { &self.source.text[node.span.range()] } else { "" })
    }

    /// The value of an attribute, whatever the letter case of its name.
    #[inline]
    pub fn attribute(&self, id: Id, name: &str) -> Option<Cow<'_, str>> {
        self.attributes(id).get(name)
    }

    /// The value of one of these attributes on a node or on its nearest ancestor that has one.
    pub fn inherited(&self, id: Id, names: &[&str]) -> Option<Cow<'_, str>> {
        std::iter::once(id)
            .chain(self.ancestors(id))
            .find_map(|id| names.iter().find_map(|name| self.attribute(id, name)))
    }

    /// An attribute's name as a browser spells it.
    pub fn attribute_name<'a>(&self, id: Id, written: &'a str) -> Cow<'a, str> {
        let respelled = match self.node(id).kind {
            _ if self.source.is_xml => Some(written),
            Kind::Svg => name::respell(written, name::SVG_ATTRIBUTES),
            Kind::MathMl => name::respell(written, "definitionURL"),
            _ => None,
        };
        respelled.map_or_else(|| lower_case(written), Cow::Borrowed)
    }

    /// Visits `id` and the nodes below it. Entering an element returns whether to go into it, and to be told of leaving.
    pub fn walk(&self, id: Id, mut visit: impl FnMut(Visit, Id) -> bool) {
        let mut open: Vec<Id> = Vec::new();
        let mut at = id;
        loop {
            while let Some(left) = open.pop_if(|&mut open| self.node(open).end <= at) {
                visit(Visit::Leave, left);
            }
            if at >= self.node(id).end {
                return;
            }
            if visit(Visit::Enter, at) {
                open.push(at);
                at += 1;
            } else {
                at = self.node(at).end;
            }
        }
    }

    /// A tree of the `kept` nodes, their ancestors and their descendants, less the subtrees at `dropped`, and where
    /// each kept node that is left went. All three lists are sorted.
    pub fn cut(&self, kept: &[Id], dropped: &[Id]) -> (Self, Vec<(Id, Id)>) {
        let mut nodes: Vec<Node> = Vec::new();
        let mut places = Vec::with_capacity(kept.len());
        // Copies whose descendants are still to come: the original, and the copy.
        let mut open: Vec<(Id, Id)> = Vec::new();
        let close_before = |at: Id, open: &mut Vec<(Id, Id)>, nodes: &mut Vec<Node>| {
            while let Some((_, copy)) = open.pop_if(|(original, _)| self.node(*original).end <= at) {
                nodes[copy as usize].end = nodes.len() as Id;
            }
        };
        let mut copy = |id: Id| {
            close_before(id, &mut open, &mut nodes);
            let known = open.last().map(|&(original, _)| original);
            let missing: Vec<Id> = self.ancestors(id).take_while(|&ancestor| Some(ancestor) != known).collect();
            for id in missing.into_iter().rev().chain([id]) {
                let parent = open.last().map_or(ROOT, |&(_, copy)| copy);
                open.push((id, nodes.len() as Id));
                nodes.push(Node { parent, ..*self.node(id) });
            }
            nodes.len() as Id - 1
        };
        let mut at = ROOT;
        for &top in kept {
            at = at.max(top);
            while at < self.node(top).end {
                if at != top && dropped.binary_search(&at).is_ok() {
                    at = self.node(at).end;
                    continue;
                }
                let place = copy(at);
                if kept.binary_search(&at).is_ok() {
                    places.push((at, place));
                }
                at += 1;
            }
        }
        close_before(Id::MAX, &mut open, &mut nodes);
        (Self { nodes, source: self.source.clone() }, places)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Visit {
    Enter,
    Leave,
}

pub(crate) fn lower_case(text: &str) -> Cow<'_, str> {
    if text.bytes().any(|byte| byte.is_ascii_uppercase()) { text.to_ascii_lowercase().into() } else { text.into() }
}
