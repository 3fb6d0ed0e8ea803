//! A page's main content.

use dom_smoothie::{Config, Readability};

use crate::render::markup;
use crate::tree::{Id, ROOT, Tree};
use crate::{Selection, name, parse};

/// Where documentation tools put the content. Scoring would drop a manual's tables of contents, code and short entries.
const MANUALS: &str = "\
    div.body[role=main], .rst-content [role=main], article.bd-article, article#furo-main-content, \
    article.md-content__inner, .theme-doc-markdown, .vp-doc, .theme-default-content, .sl-markdown-content, \
    .page > #content > main, #mdbook-content > main, section#main-content.content, .markdown-section, \
    #mw-content-text > .mw-parser-output, \
    body > .navheader + div:not(.navfooter)";
const MANUAL_CLUTTER: &str =
    "a.headerlink, a.hash-link, a.header-anchor, a.id_link, .mw-editsection, .md-content__button, button";
const BODY_CLUTTER: &str = "nav, [role=navigation]";

/// Scoring reads each node once for every ancestor, and is not tried where that comes to more than this.
const MAX_SCORING_WORK: usize = 2_000_000;
const MAX_SCORING_DEPTH: usize = 128;
/// Its parser compares each attribute of an element with every other.
const MAX_SCORING_ATTRIBUTES: usize = 256;
/// In bytes, which evens out Chinese and English.
const SHORTEST_ARTICLE: usize = 100;

impl Selection {
    /// A document's main content. If nothing stands out, its body less navigation.
    pub fn article(&self) -> Self {
        let manual = self
            .css(MANUALS)
            .ok()
            .filter(|found| found.len() == 1 && found.text().is_some_and(|text| !text.is_empty()));
        if let Some(content) = manual.and_then(|found| found.without(MANUAL_CLUTTER).ok()) {
            return content;
        }
        let body = self.css("body").ok().and_then(|bodies| bodies.nth(0)).unwrap_or_else(|| self.clone());
        let length = |nodes: &Self| nodes.text().map_or(0, |text| text.len());
        // On a page of links, scoring settles on some stray label.
        let is_scrap = |found: &Self| length(found) < SHORTEST_ARTICLE && length(&body) > 10 * SHORTEST_ARTICLE;
        self.scored().filter(|found| !is_scrap(found)).unwrap_or_else(|| body.without(BODY_CLUTTER).unwrap_or(body))
    }

    /// What Readability's scoring picks, as a document of its own.
    fn scored(&self) -> Option<Self> {
        if self.tree().source.is_xml || !is_affordable(self.tree()) {
            return None;
        }
        // Classes stay, for `without` and for the language of code. Links stay relative, for our own resolving.
        let config = Config { keep_classes: true, disable_json_ld: true, ..Config::default() };
        let page = format!("<!doctype html>{}", markup::outer(self.tree(), ROOT));
        let article = Readability::new(page, None, Some(config)).and_then(|mut reader| reader.parse()).ok()?;
        let tree = parse::html(&article.content).ok().filter(|_| !article.text_content.trim().is_empty())?;
        let top = tree.descendants(ROOT).find(|&id| tree.node(tree.node(id).parent).is(name::BODY))?;
        Some(self.in_tree(tree, top))
    }
}

fn is_affordable(tree: &Tree) -> bool {
    let work: usize = tree.nodes.iter().zip(0..).map(|(node, id): (_, Id)| (node.end - id) as usize).sum();
    let is_crowded = |id: Id| tree.attributes(id).nth(MAX_SCORING_ATTRIBUTES).is_some();
    work <= MAX_SCORING_WORK
        && (0..tree.nodes.len() as Id).all(|id| tree.ancestors(id).nth(MAX_SCORING_DEPTH).is_none() && !is_crowded(id))
}
