//! Nodes of a reply, found with CSS or XPath.

mod object;
#[cfg(test)]
mod tests;

use std::fmt;

pub(crate) use dipnet_html::Page;
use minijinja::Value;

use super::reply::Reply;
use crate::Error;

/// A list of a reply's nodes. Methods that give one value read the first node, and give `None` without one.
#[derive(Clone)]
pub struct Selection {
    nodes: dipnet_html::Selection,
    /// An element of a selection is a selection too, but must not pass for a list, or filters would unfold it forever.
    is_element: bool,
}

impl Selection {
    fn of(nodes: Result<dipnet_html::Selection, dipnet_html::Error>) -> Result<Self, Error> {
        nodes.map(|nodes| Self { nodes, is_element: false }).map_err(|cause| Error::Usage(cause.to_string()))
    }

    pub(crate) fn into_value(self) -> Value {
        Value::from_object(self)
    }

    /// How many nodes there are.
    pub fn len(&self) -> usize {
        self.nodes.len()
    }

    /// Whether nothing was found.
    pub fn is_empty(&self) -> bool {
        self.nodes.is_empty()
    }

    /// The node at `index`, from 0, as a selection of its own.
    pub fn nth(&self, index: usize) -> Option<Self> {
        self.nodes.nth(index).map(|nodes| Self { nodes, is_element: true })
    }

    /// Each node as a selection of its own.
    pub fn iter(&self) -> impl Iterator<Item = Self> {
        (0..self.len()).filter_map(|index| self.nth(index))
    }

    /// What a CSS selector matches below these nodes.
    pub fn css(&self, selector: &str) -> Result<Self, Error> {
        Self::of(self.nodes.css(selector))
    }

    /// What an XPath 1.0 expression gives at each of these nodes.
    pub fn xpath(&self, expression: &str) -> Result<Self, Error> {
        Self::of(self.nodes.xpath(expression))
    }

    /// The same nodes, less what a CSS selector matches inside them.
    pub fn without(&self, selector: &str) -> Result<Self, Error> {
        Self::of(self.nodes.without(selector))
    }

    /// The text read as an HTML page, for a feed's `description`, a `noscript` or a comment.
    pub fn parsed(&self) -> Result<Self, Error> {
        Self::of(self.nodes.parsed())
    }

    /// The text on one line, with white space folded and without scripts and styles.
    pub fn text(&self) -> Option<String> {
        self.nodes.text()
    }

    /// [`Self::text`] of every node.
    pub fn texts(&self) -> Vec<String> {
        self.nodes.texts()
    }

    /// The text with a line for each block or `<br>`.
    pub fn paragraphs(&self) -> Option<String> {
        self.nodes.paragraphs()
    }

    /// The node's markup, its own tags included.
    pub fn html(&self) -> Option<String> {
        self.nodes.html()
    }

    /// The node as Markdown, with absolute links.
    pub fn markdown(&self) -> Option<String> {
        self.nodes.markdown()
    }

    /// The value of an attribute.
    pub fn attr(&self, name: &str) -> Option<String> {
        self.nodes.attr(name)
    }

    /// The element's name.
    pub fn tag(&self) -> Option<&str> {
        self.nodes.tag()
    }

    /// The absolute URL of `href`, a lazy-load attribute, the largest of `srcset`, or `src`.
    pub fn link(&self) -> Option<String> {
        self.nodes.link().map(String::from)
    }

    /// [`Self::link`] of every node that has one.
    pub fn links(&self) -> Vec<String> {
        self.nodes.links().into_iter().map(String::from).collect()
    }

    /// What Scrapy's method of this name gives: an element's markup, and anything else's text just as it is.
    pub fn get(&self) -> Option<String> {
        self.nodes.get()
    }

    /// [`Self::get`] of every node.
    pub fn getall(&self) -> Vec<String> {
        self.nodes.iter().filter_map(|node| node.get()).collect()
    }
}

impl fmt::Debug for Selection {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.nodes.fmt(formatter)
    }
}

/// What is wrong with a CSS selector, if anything.
pub(crate) fn check_css(selector: &str) -> Result<(), String> {
    dipnet_html::check_css(selector).map_err(dipnet_html::Error::into_cause)
}

/// What is wrong with an XPath expression, if anything.
pub(crate) fn check_xpath(expression: &str) -> Result<(), String> {
    dipnet_html::check_xpath(expression).map_err(dipnet_html::Error::into_cause)
}

impl Reply {
    /// The whole document, parsed on first use.
    fn document(&self) -> Result<&Selection, Error> {
        let parsed = self.0.document.get_or_init(|| {
            let parse =
                if self.is_xml() { dipnet_html::Selection::parse_xml } else { dipnet_html::Selection::parse_html };
            let nodes = parse(self.text(), self.head().url.clone(), self.encoding());
            Selection::of(nodes).map_err(|cause| Box::new(self.error(cause.to_string())))
        });
        parsed.as_ref().map_err(|error| (**error).clone())
    }

    /// What a CSS selector matches in the reply, which may be HTML or XML.
    pub fn css(&self, selector: &str) -> Result<Selection, Error> {
        self.document()?.css(selector)
    }

    /// What an XPath 1.0 expression gives in the reply, which may be HTML or XML.
    pub fn xpath(&self, expression: &str) -> Result<Selection, Error> {
        self.document()?.xpath(expression)
    }

    /// The page's main content, without menus, adverts and comments; its body if nothing stands out.
    pub fn article(&self) -> Result<Selection, Error> {
        #[cfg(feature = "article")]
        {
            let document = self.document()?;
            Ok(self.0.article.get_or_init(|| Selection { nodes: document.nodes.article(), is_element: false }).clone())
        }
        #[cfg(not(feature = "article"))]
        Err(Error::Usage(
            "finding a page's main content needs dipnet's `article` feature, which this build lacks".into(),
        ))
    }

    /// The title and links of an HTML page, read without building its tree.
    pub(crate) fn page(&self) -> &Page {
        self.0.page.get_or_init(|| dipnet_html::scan_page(self.text(), &self.head().url, self.encoding()))
    }
}
