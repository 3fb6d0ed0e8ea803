//! Lists of nodes, and what can be read from them.

use std::borrow::Cow;
use std::fmt;
use std::sync::{Arc, OnceLock};

use encoding_rs::Encoding;
use smallvec::{SmallVec, smallvec};
use url::Url;

use crate::query::{Item, put_in_order};
use crate::render::{markdown, markup, text};
use crate::tree::{Id, ROOT, Tree};
use crate::xpath::{self, Found};
use crate::{Error, Scalar, css, link, name, parse};

/// A tree, and what its links are resolved with.
pub(crate) struct Document {
    pub tree: Tree,
    url: Arc<Url>,
    encoding: &'static Encoding,
    /// What `<base>` says, looked for when the first link is read.
    declared_base: OnceLock<Option<Url>>,
}

impl Document {
    fn base(&self) -> &Url {
        let declared = self.declared_base.get_or_init(|| {
            let tree = &self.tree;
            let mut bases = tree.descendants(ROOT).filter(|&id| tree.node(id).is(name::BASE));
            link::declared_base(&self.url, &bases.find_map(|id| tree.attribute(id, "href"))?, self.encoding)
        });
        declared.as_ref().unwrap_or(&self.url)
    }

    /// The absolute form of a link that is written at a node. A script is no link.
    pub fn resolve(&self, id: Id, written: &str) -> Option<Url> {
        let mut base = Cow::Borrowed(self.base());
        if self.tree.source.is_xml {
            let path = std::iter::once(id).chain(self.tree.ancestors(id));
            let declared: Vec<_> = path.filter_map(|id| self.tree.attribute(id, "xml:base")).collect();
            for href in declared.iter().rev() {
                base = link::declared_base(&base, href, self.encoding).map_or(base, Cow::Owned);
            }
        }
        link::resolve(&base, written, self.encoding).filter(|url| url.scheme() != "javascript")
    }

    /// Another tree whose links are resolved as this one's are.
    pub fn with_tree(&self, tree: Tree) -> Arc<Self> {
        let declared_base = Some(self.base().clone()).into();
        Arc::new(Self { tree, url: self.url.clone(), encoding: self.encoding, declared_base })
    }
}

#[derive(Clone)]
enum Member {
    Item(Item),
    /// A value, with the node that it was computed at.
    Scalar(Id, Arc<Scalar>),
}

/// A list of nodes of one document. Methods that give one value read the first node, and give `None` without one.
#[derive(Clone)]
pub struct Selection {
    document: Arc<Document>,
    members: SmallVec<[Member; 1]>,
}

impl Selection {
    /// Parses an HTML page as a browser does, and selects the document. `url` and `encoding` are for its links.
    pub fn parse_html(text: &str, url: Arc<Url>, encoding: &'static Encoding) -> Result<Self, Error> {
        Ok(Self::root(parse::html(text)?, url, encoding))
    }

    /// Parses XML, well formed or not, and selects the document.
    pub fn parse_xml(text: &str, url: Arc<Url>, encoding: &'static Encoding) -> Result<Self, Error> {
        Ok(Self::root(parse::xml(text)?, url, encoding))
    }

    fn root(tree: Tree, url: Arc<Url>, encoding: &'static Encoding) -> Self {
        Self::of(Arc::new(Document { tree, url, encoding, declared_base: OnceLock::new() }), [Item::node(ROOT)])
    }

    fn of(document: Arc<Document>, items: impl IntoIterator<Item = Item>) -> Self {
        Self { document, members: items.into_iter().map(Member::Item).collect() }
    }

    /// A node of another tree, whose links are resolved as this one's are.
    pub(crate) fn in_tree(&self, tree: Tree, id: Id) -> Self {
        Self::of(self.document.with_tree(tree), [Item::node(id)])
    }

    pub(crate) fn tree(&self) -> &Tree {
        &self.document.tree
    }

    /// The nodes in document order.
    fn items(&self) -> Vec<Item> {
        let items =
            self.members.iter().filter_map(|member| if let Member::Item(item) = member { Some(*item) } else { None });
        let mut items = items.collect();
        put_in_order(&mut items);
        items
    }

    fn first_node(&self) -> Option<Id> {
        if let Member::Item(item) = self.members.first()? { item.as_node() } else { None }
    }

    /// How many nodes there are.
    pub fn len(&self) -> usize {
        self.members.len()
    }

    /// Whether nothing was found.
    pub fn is_empty(&self) -> bool {
        self.members.is_empty()
    }

    /// The node at `index`, from 0, as a selection of its own.
    pub fn nth(&self, index: usize) -> Option<Self> {
        Some(Self { document: self.document.clone(), members: smallvec![self.members.get(index)?.clone()] })
    }

    /// Each node as a selection of its own.
    pub fn iter(&self) -> impl Iterator<Item = Self> {
        (0..self.len()).filter_map(|index| self.nth(index))
    }

    /// Adds the nodes of `other` at the end, unless they are of another document.
    pub fn append(&mut self, other: &Self) -> bool {
        let same = Arc::ptr_eq(&self.document, &other.document);
        self.members.extend(other.members.iter().filter(|_| same).cloned());
        same
    }

    /// What a CSS selector matches below these nodes.
    pub fn css(&self, selector: &str) -> Result<Self, Error> {
        Ok(Self::of(self.document.clone(), css::select(self.tree(), &self.items(), selector)?))
    }

    /// What an XPath 1.0 expression gives at each of these nodes.
    pub fn xpath(&self, expression: &str) -> Result<Self, Error> {
        let document = self.document.clone();
        Ok(match xpath::select(self.tree(), &self.items(), expression)? {
            Found::Nodes(items) => Self::of(document, items),
            Found::Scalars(values) => Self {
                document,
                members: values.into_iter().map(|(id, value)| Member::Scalar(id, value.into())).collect(),
            },
        })
    }

    /// The same nodes, less what a selector matches inside them. It may be CSS, or XPath that starts with `/` or `./`.
    pub fn without(&self, selector: &str) -> Result<Self, Error> {
        let is_xpath = css::looks_like_xpath(selector) && css::check_css(selector).is_err();
        let matched = if is_xpath { self.xpath(selector) } else { self.css(selector) }?;
        let nodes = |selection: &Self| selection.items().into_iter().filter_map(Item::as_node).collect::<Vec<_>>();
        let (kept, dropped) = (nodes(self), nodes(&matched));
        if kept.is_empty() || dropped.is_empty() {
            return Ok(self.clone());
        }
        let (tree, places) = self.tree().cut(&kept, &dropped);
        let moved = |member: &Member| {
            let Member::Item(item) = member else { return None };
            let index = places.binary_search_by_key(&item.id, |&(original, _)| original).ok()?;
            Some(Item { id: places[index].1, ..*item })
        };
        Ok(Self::of(self.document.with_tree(tree), self.members.iter().filter_map(moved)))
    }

    /// The first node's text read as an HTML page: a feed's `description`, a `noscript`, a comment.
    pub fn parsed(&self) -> Result<Self, Error> {
        let Some(member) = self.members.first() else { return Ok(self.clone()) };
        Ok(self.in_tree(parse::html(&self.string_value(member))?, ROOT))
    }

    /// The first member, if XPath computed it.
    pub fn scalar(&self) -> Option<&Scalar> {
        if let Member::Scalar(_, scalar) = self.members.first()? { Some(scalar) } else { None }
    }

    fn string_value<'a>(&'a self, member: &'a Member) -> Cow<'a, str> {
        match member {
            Member::Item(item) => item.string_value(self.tree()),
            Member::Scalar(_, scalar) => scalar.to_string().into(),
        }
    }

    fn text_of(&self, member: &Member) -> String {
        match member {
            Member::Item(Item { id, attribute: None }) => text::line(self.tree(), *id),
            _ => text::fold(&self.string_value(member)),
        }
    }

    /// The text on one line, with white space folded and without scripts and styles.
    pub fn text(&self) -> Option<String> {
        self.members.first().map(|member| self.text_of(member))
    }

    /// [`Self::text`] of every node.
    pub fn texts(&self) -> Vec<String> {
        self.members.iter().map(|member| self.text_of(member)).collect()
    }

    /// The text with a line for each block or `<br>`.
    pub fn paragraphs(&self) -> Option<String> {
        self.first_node().map(|id| text::paragraphs(self.tree(), id)).or_else(|| self.text())
    }

    /// The node as Markdown, with absolute links.
    pub fn markdown(&self) -> Option<String> {
        if let Some(id) = self.first_node() {
            return Some(markdown::write(&self.document, id));
        }
        self.text().map(|text| markdown::escape(&text))
    }

    /// The node's markup, its own tags included.
    pub fn html(&self) -> Option<String> {
        if let Some(id) = self.first_node() {
            return Some(markup::outer(self.tree(), id));
        }
        let mut escaped = String::new();
        markup::escape(&self.string_value(self.members.first()?), false, &mut escaped);
        Some(escaped)
    }

    /// What Scrapy's `get()` gives: an element's markup, and anything else's text just as it is.
    pub fn get(&self) -> Option<String> {
        match self.first_node() {
            Some(id) if !self.tree().node(id).is_text() => self.html(),
            _ => self.members.first().map(|member| self.string_value(member).into_owned()),
        }
    }

    /// The value of an attribute.
    pub fn attr(&self, name: &str) -> Option<String> {
        self.tree().attribute(self.first_node()?, name).map(Cow::into_owned)
    }

    /// Every attribute's name and value.
    pub fn attrs(&self) -> Vec<(String, String)> {
        let (tree, id) = (self.tree(), self.first_node().unwrap_or(ROOT));
        tree.attributes(id)
            .distinct()
            .map(|each| (tree.attribute_name(id, each.name).into(), each.value().into()))
            .collect()
    }

    /// The element's name.
    pub fn tag(&self) -> Option<&str> {
        self.first_node().filter(|&id| self.tree().node(id).is_element()).map(|id| self.tree().name(id))
    }

    fn link_of(&self, member: &Member) -> Option<Url> {
        match *member {
            Member::Item(Item { id, attribute: None }) if !self.tree().node(id).is_text() => {
                self.document.resolve(id, &link::address(self.tree(), id)?)
            }
            Member::Item(Item { id, .. }) | Member::Scalar(id, _) => {
                let written = Some(self.string_value(member)).filter(|written| !written.trim().is_empty())?;
                self.document.resolve(id, &written)
            }
        }
    }

    /// The absolute URL of `href`, a lazy-load attribute, the largest of `srcset`, or `src`.
    pub fn link(&self) -> Option<Url> {
        self.link_of(self.members.first()?)
    }

    /// [`Self::link`] of every node that has one.
    pub fn links(&self) -> Vec<Url> {
        self.members.iter().filter_map(|member| self.link_of(member)).collect()
    }
}

impl fmt::Debug for Selection {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_list().entries(self.texts()).finish()
    }
}
