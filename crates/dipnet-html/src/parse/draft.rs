//! The tree that html5ever builds: linked, since it moves nodes about, and written to an arena at the end.

use std::borrow::Cow;
use std::cell::{Cell, RefCell};
use std::rc::Rc;

use html5ever::interface::{ElementFlags, NodeOrText, QuirksMode, TreeSink};
use html5ever::tendril::StrTendril;
use html5ever::{Attribute, ExpandedName, LocalName, QualName, local_name, ns};

use super::arena::Arena;
use crate::name;
use crate::render::markup::write_attribute;
use crate::tree::{Kind, Tree};

/// The document's index, which as a sibling or a child means "none".
const NONE: usize = 0;

pub(super) struct Element {
    index: usize,
    name: QualName,
    holds_html: bool,
}

enum Content {
    Element(Kind, LocalName, Vec<Attribute>),
    Text(StrTendril),
    Comment(StrTendril),
}

struct Linked {
    content: Content,
    parent: Option<usize>,
    previous: usize,
    next: usize,
    first: usize,
    last: usize,
}

pub(super) struct Draft {
    nodes: RefCell<Vec<Linked>>,
    newest_element: Cell<usize>,
    /// About how many bytes the elements so far would take to write down.
    pub weight: Cell<usize>,
    pub quirks: Cell<bool>,
}

impl Draft {
    pub fn new() -> Self {
        let draft =
            Self { nodes: RefCell::default(), newest_element: NONE.into(), weight: 0.into(), quirks: false.into() };
        draft.add(Content::Comment(StrTendril::new()));
        draft
    }

    /// The names of the newest element and its ancestors, innermost first.
    pub fn newest_path(&self) -> impl Iterator<Item = LocalName> {
        let nodes = self.nodes.borrow();
        let mut at = Some(self.newest_element.get());
        std::iter::from_fn(move || {
            let node = &nodes[at?];
            at = node.parent;
            if let Content::Element(_, name, _) = &node.content { Some(name.clone()) } else { None }
        })
    }

    fn add(&self, content: Content) -> usize {
        let mut nodes = self.nodes.borrow_mut();
        nodes.push(Linked { content, parent: None, previous: NONE, next: NONE, first: NONE, last: NONE });
        nodes.len() - 1
    }

    fn nameless(index: usize) -> Rc<Element> {
        Rc::new(Element { index, name: QualName::new(None, ns!(), local_name!("")), holds_html: false })
    }

    fn detach(&self, index: usize) {
        let mut nodes = self.nodes.borrow_mut();
        let Some(parent) = nodes[index].parent.take() else { return };
        let Linked { previous, next, .. } = nodes[index];
        *if previous == NONE { &mut nodes[parent].first } else { &mut nodes[previous].next } = next;
        *if next == NONE { &mut nodes[parent].last } else { &mut nodes[next].previous } = previous;
    }

    fn before(&self, parent: usize, next: usize) -> usize {
        let nodes = self.nodes.borrow();
        if next == NONE { nodes[parent].last } else { nodes[next].previous }
    }

    fn attach(&self, parent: usize, next: usize, index: usize) {
        self.detach(index);
        let previous = self.before(parent, next);
        let mut nodes = self.nodes.borrow_mut();
        let node = &mut nodes[index];
        (node.parent, node.previous, node.next) = (Some(parent), previous, next);
        *if previous == NONE { &mut nodes[parent].first } else { &mut nodes[previous].next } = index;
        *if next == NONE { &mut nodes[parent].last } else { &mut nodes[next].previous } = index;
    }

    fn insert(&self, parent: usize, next: usize, child: NodeOrText<Rc<Element>>) {
        let index = match child {
            NodeOrText::AppendNode(node) => node.index,
            NodeOrText::AppendText(text) => {
                let previous = self.before(parent, next);
                if let Content::Text(before) = &mut self.nodes.borrow_mut()[previous].content {
                    return before.push_tendril(&text);
                }
                self.add(Content::Text(text))
            }
        };
        self.attach(parent, next, index);
    }
}

fn write_attributes(attributes: &[Attribute], out: &mut String) {
    for Attribute { name, value } in attributes {
        match &name.prefix {
            // See `general::attributes`.
            _ if name.local.is_empty() => out.push_str(value),
            Some(prefix) if !prefix.is_empty() => write_attribute(&format!("{prefix}:{}", name.local), value, out),
            _ => write_attribute(&name.local, value, out),
        }
    }
}

impl TreeSink for Draft {
    type Handle = Rc<Element>;
    type Output = Tree;
    type ElemName<'a> = ExpandedName<'a>;

    fn finish(self) -> Tree {
        let nodes = self.nodes.into_inner();
        let mut arena = Arena::new("");
        arena.nodes.reserve(nodes.len());
        let (mut parent, mut at) = (NONE, nodes[NONE].first);
        while at != NONE || parent != NONE {
            if at == NONE {
                arena.close();
                (parent, at) = (nodes[parent].parent.unwrap_or(NONE), nodes[parent].next);
                continue;
            }
            match &nodes[at].content {
                Content::Element(kind, name, attributes) => {
                    let name = arena.names.intern(name);
                    let attributes = arena.store(|out| write_attributes(attributes, out));
                    arena.open(*kind, name, attributes);
                    (parent, at) = (at, nodes[at].first);
                    continue;
                }
                Content::Text(text) => arena.made_text(text),
                Content::Comment(text) => {
                    let text = arena.store(|out| out.push_str(text));
                    arena.leaf(Kind::Comment, name::OTHER, text);
                }
            }
            at = nodes[at].next;
        }
        arena.finish(false, self.quirks.get())
    }

    fn parse_error(&self, _: Cow<'static, str>) {}

    fn get_document(&self) -> Rc<Element> {
        Self::nameless(NONE)
    }

    fn elem_name<'a>(&'a self, target: &'a Rc<Element>) -> ExpandedName<'a> {
        target.name.expanded()
    }

    fn create_element(&self, name: QualName, attributes: Vec<Attribute>, flags: ElementFlags) -> Rc<Element> {
        let kind = match name.ns {
            ns!(svg) => Kind::Svg,
            ns!(mathml) => Kind::MathMl,
            _ => Kind::Html,
        };
        let written: usize = attributes.iter().map(|each| each.name.local.len() + each.value.len() + 4).sum();
        self.weight.set(self.weight.get() + written + 4);
        let index = self.add(Content::Element(kind, name.local.clone(), attributes));
        self.newest_element.set(index);
        Rc::new(Element { index, name, holds_html: flags.mathml_annotation_xml_integration_point })
    }

    fn create_comment(&self, text: StrTendril) -> Rc<Element> {
        Self::nameless(self.add(Content::Comment(text)))
    }

    fn create_pi(&self, _target: StrTendril, data: StrTendril) -> Rc<Element> {
        self.create_comment(data)
    }

    fn append(&self, parent: &Rc<Element>, child: NodeOrText<Rc<Element>>) {
        self.insert(parent.index, NONE, child);
    }

    fn append_based_on_parent_node(&self, table: &Rc<Element>, above: &Rc<Element>, child: NodeOrText<Rc<Element>>) {
        let attached = self.nodes.borrow()[table.index].parent.is_some();
        if attached { self.append_before_sibling(table, child) } else { self.append(above, child) }
    }

    fn append_before_sibling(&self, sibling: &Rc<Element>, child: NodeOrText<Rc<Element>>) {
        let parent = self.nodes.borrow()[sibling.index].parent;
        if let Some(parent) = parent {
            self.insert(parent, sibling.index, child);
        }
    }

    fn append_doctype_to_document(&self, _: StrTendril, _: StrTendril, _: StrTendril) {}

    fn get_template_contents(&self, template: &Rc<Element>) -> Rc<Element> {
        template.clone()
    }

    fn same_node(&self, a: &Rc<Element>, b: &Rc<Element>) -> bool {
        Rc::ptr_eq(a, b) || a.index == b.index
    }

    fn set_quirks_mode(&self, mode: QuirksMode) {
        self.quirks.set(mode == QuirksMode::Quirks);
    }

    fn add_attrs_if_missing(&self, target: &Rc<Element>, more: Vec<Attribute>) {
        // Readers take the first attribute of a name, so repeats do no harm.
        if let Content::Element(_, _, attributes) = &mut self.nodes.borrow_mut()[target.index].content {
            attributes.extend(more);
        }
    }

    fn remove_from_parent(&self, target: &Rc<Element>) {
        self.detach(target.index);
    }

    fn reparent_children(&self, from: &Rc<Element>, to: &Rc<Element>) {
        let first = || Some(self.nodes.borrow()[from.index].first).filter(|&child| child != NONE);
        while let Some(child) = first() {
            self.attach(to.index, NONE, child);
        }
    }

    fn is_mathml_annotation_xml_integration_point(&self, element: &Rc<Element>) -> bool {
        element.holds_html
    }

    fn allow_declarative_shadow_roots(&self, _: &Rc<Element>) -> bool {
        false
    }
}
