//! What CSS and XPath have in common: their results, their name tests, their bounds and their cache.

use std::borrow::Cow;
use std::cell::{Cell, RefCell};
use std::rc::Rc;

use foldhash::HashMap;

use crate::Error;
use crate::name::{self, Name};
use crate::parse::attributes::Attribute;
use crate::tree::{Id, ROOT, Tree};

/// The longest selector or expression, in bytes.
pub(crate) const MAX_QUERY_LENGTH: usize = 4096;
/// How deep a selector's or an expression's brackets may nest.
pub(crate) const MAX_QUERY_DEPTH: usize = 32;

/// A node or an attribute. The order is document order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Debug)]
pub(crate) struct Item {
    pub id: Id,
    /// The attribute's [`Attribute::offset`].
    pub attribute: Option<u32>,
}

impl Item {
    pub fn node(id: Id) -> Self {
        Self { id, attribute: None }
    }

    pub fn of_attribute(id: Id, attribute: &Attribute) -> Self {
        Self { id, attribute: Some(attribute.offset) }
    }

    pub fn as_node(self) -> Option<Id> {
        self.attribute.is_none().then_some(self.id)
    }

    pub fn as_attribute(self, tree: &Tree) -> Option<Attribute<'_>> {
        tree.attributes(self.id).at(self.attribute?)
    }

    pub fn string_value(self, tree: &Tree) -> Cow<'_, str> {
        self.as_attribute(tree).map_or_else(|| tree.string_value(self.id), |attribute| attribute.value())
    }
}

/// Puts items in document order, each once.
pub(crate) fn put_in_order(items: &mut Vec<Item>) {
    if !items.is_sorted_by(|a, b| a < b) {
        items.sort();
        items.dedup();
    }
}

/// An element's name in a query.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct NameTest {
    pub text: Box<str>,
    /// What the name is in HTML, where letter case does not count.
    pub known: Name,
}

impl From<&str> for NameTest {
    fn from(text: &str) -> Self {
        Self { text: text.into(), known: name::known(text.as_bytes()) }
    }
}

impl NameTest {
    #[inline]
    pub fn matches(&self, tree: &Tree, id: Id) -> bool {
        let node = tree.node(id);
        if self.known != name::OTHER && !tree.source.is_xml {
            return node.name == self.known;
        }
        node.is_element() && self.matches_spelling(tree, tree.name(id))
    }

    fn matches_spelling(&self, tree: &Tree, found: &str) -> bool {
        if !tree.source.is_xml {
            return found.eq_ignore_ascii_case(&self.text);
        }
        if found == &*self.text {
            return true;
        }
        // A name that the document has is taken at its word, so that `link` is not also `atom:link`.
        let is_near = match self.text.split_once(':') {
            Some((prefix, local)) if found.eq_ignore_ascii_case(local) => names_default_namespace(tree, prefix),
            Some(_) => found.eq_ignore_ascii_case(&self.text),
            None => local_part(found).eq_ignore_ascii_case(&self.text),
        };
        is_near && !tree.source.names.contains(&self.text)
    }
}

/// Whether a node is in a language or in a variant of it.
pub(crate) fn is_in_language(tree: &Tree, id: Id, wanted: &str) -> bool {
    tree.inherited(id, &["xml:lang", "lang"]).is_some_and(|language| {
        format!("{language}-").to_ascii_lowercase().starts_with(&format!("{wanted}-").to_ascii_lowercase())
    })
}

pub(crate) fn local_part(name: &str) -> &str {
    name.split_once(':').map_or(name, |(_, local)| local)
}

/// Whether a prefix is one that people bind to the document's default namespace, as other tools make them do.
fn names_default_namespace(tree: &Tree, prefix: &str) -> bool {
    let root = tree.children(ROOT).take(16).find(|&id| tree.node(id).is_element());
    root.and_then(|root| tree.attribute(root, "xmlns")).is_some_and(|namespace| {
        matches!(prefix, "ns" | "xmlns" | "default" | "d" | "x" | "sm")
            || namespace.to_ascii_lowercase().contains(prefix)
    })
}

/// The steps that one query may still take, so that none is quadratic without end on a huge page.
pub(crate) struct Budget(Cell<usize>);

impl Budget {
    pub fn new(tree: &Tree) -> Self {
        Self(Cell::new(tree.nodes.len().saturating_mul(64).saturating_add(if cfg!(test) {
            1 << 20
        } else {
            200_000_000
        })))
    }

    /// Takes `steps`, and tells whether any are left.
    #[inline]
    pub fn spend(&self, steps: usize) -> bool {
        self.0.set(self.0.get().saturating_sub(steps));
        self.0.get() > 0
    }

    /// Takes the steps that reading an element's attributes costs.
    #[inline]
    pub fn spend_on_attributes(&self, tree: &Tree, id: Id) -> bool {
        self.spend(tree.node(id).span.range().len() / 16)
    }

    pub fn check(&self) -> Result<(), Error> {
        let advice =
            "the selector needs over 200 million steps on this page; select a smaller part first, and search below it";
        if self.0.get() > 0 { Ok(()) } else { Err(Error::Limit(advice.into())) }
    }
}

/// Compiled queries by their text. Each thread has its own, so there is no lock.
pub(crate) struct Cache<T>(RefCell<HashMap<Box<str>, Rc<T>>>);

impl<T> Cache<T> {
    const CAPACITY: usize = 256;

    pub fn new() -> Self {
        Self(RefCell::default())
    }

    pub fn get(&self, text: &str, compile: impl FnOnce(&str) -> Result<T, String>) -> Result<Rc<T>, Error> {
        if let Some(compiled) = self.0.borrow().get(text) {
            return Ok(compiled.clone());
        }
        let refuse = |cause| Error::Selector { selector: text.chars().take(200).collect(), cause };
        if text.len() > MAX_QUERY_LENGTH {
            return Err(refuse(format!("it may be at most {MAX_QUERY_LENGTH} bytes long")));
        }
        let compiled = Rc::new(compile(text).map_err(|cause| refuse(pasted_call_advice(text).unwrap_or(cause)))?);
        let mut all = self.0.borrow_mut();
        if all.len() >= Self::CAPACITY {
            all.clear();
        }
        all.insert(text.into(), compiled.clone());
        Ok(compiled)
    }
}

/// The advice for a whole call that was pasted where only its argument belongs.
fn pasted_call_advice(text: &str) -> Option<String> {
    const CALLS: [(&str, &str); 9] = [
        ("document.querySelector", "css"),
        ("document.evaluate", "xpath"),
        ("response.css", "css"),
        ("response.xpath", "xpath"),
        ("css(", "css"),
        ("xpath(", "xpath"),
        ("$x(", "xpath"),
        ("$$(", "css"),
        ("$(", "css"),
    ];
    let (_, function) = CALLS.iter().find(|(call, _)| text.trim_start().starts_with(call))?;
    let quoted = &text[text.find(['"', '\''])?..];
    let quote = &quoted[..1];
    let argument = quoted[1..].split(&format!("{quote})")).next()?.split(&format!("{quote},")).next()?;
    Some(format!("give only the selector: {function}({quote}{argument}{quote})"))
}
