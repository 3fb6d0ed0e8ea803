//! CSS selectors.

mod compile;
mod dialect;
mod element;

use std::rc::Rc;

use selectors::Element as _;
use selectors::context::{MatchingForInvalidation, NeedsSelectorFlags, QuirksMode, SelectorCaches};
use selectors::matching::{MatchingContext, MatchingMode, matches_selector};
use selectors::parser::Selector;

pub(crate) use self::compile::looks_like_xpath;
use self::compile::{Alternative, Target};
use self::dialect::Dialect;
use self::element::Element;
use crate::query::{Budget, Cache, Item, put_in_order};
use crate::tree::{Id, ROOT, Tree};
use crate::{Error, name};

fn compiled(selector: &str) -> Result<Rc<Vec<Alternative>>, Error> {
    thread_local!(static CACHE: Cache<Vec<Alternative>> = Cache::new());
    CACHE.with(|cache| cache.get(selector, compile::compile))
}

/// Checks a CSS selector without running it.
pub fn check_css(selector: &str) -> Result<(), Error> {
    compiled(selector).map(drop)
}

/// What `selector` matches below the `contexts`, which are in document order.
pub(crate) fn select(tree: &Tree, contexts: &[Item], selector: &str) -> Result<Vec<Item>, Error> {
    let mut search = Search { tree, contexts, budget: Budget::new(tree), found: Vec::new() };
    for alternative in compiled(selector)?.iter() {
        let before = search.found.len();
        search.run(alternative, &alternative.selector);
        if let Some(selector) = &alternative.through_tbody
            && search.found.len() == before
        {
            search.run(alternative, selector);
        }
    }
    search.budget.check()?;
    put_in_order(&mut search.found);
    Ok(search.found)
}

struct Search<'a> {
    tree: &'a Tree,
    contexts: &'a [Item],
    budget: Budget,
    found: Vec<Item>,
}

impl Search<'_> {
    fn run(&mut self, alternative: &Alternative, selector: &Selector<Dialect>) {
        let Self { tree, budget, found, .. } = self;
        let subject = if tree.source.is_xml { name::OTHER } else { alternative.subject };
        let quirks = if tree.source.quirks { QuirksMode::Quirks } else { QuirksMode::NoQuirks };
        let mut caches = SelectorCaches::default();
        let (mut searched, mut texts_taken) = (ROOT, ROOT);
        for context in self.contexts.iter().filter_map(|item| item.as_node()) {
            if alternative.uses_scope {
                // What `:has()` remembers may depend on the scope.
                caches = SelectorCaches::default();
                texts_taken = ROOT;
            } else if context < searched {
                continue;
            }
            searched = tree.node(context).end;
            if !budget.spend((searched - context) as usize) {
                return;
            }
            let mut matching = MatchingContext::new(
                MatchingMode::Normal,
                None,
                &mut caches,
                quirks,
                NeedsSelectorFlags::No,
                MatchingForInvalidation::No,
            );
            matching.scope_element = (context != ROOT).then(|| Element { tree, budget, id: context }.opaque());
            // Scrapy's selectors also match the node that they start from.
            let itself = (alternative.target != Target::Element).then_some(context);
            let mut try_element = |id: Id| {
                if tree.node(id).is_element()
                    && budget.spend(1)
                    && matches_selector(selector, 0, None, Element { tree, budget, id }, &mut matching)
                {
                    collect(tree, id, &alternative.target, &mut texts_taken, found);
                }
            };
            itself.into_iter().for_each(&mut try_element);
            tree.descendants(context)
                .filter(|&id| subject == name::OTHER || tree.node(id).name == subject)
                .for_each(try_element);
        }
    }
}

/// Adds what a matching element stands for. The texts before `texts_taken` are there already.
fn collect(tree: &Tree, id: Id, target: &Target, texts_taken: &mut Id, found: &mut Vec<Item>) {
    let is_text = |&id: &Id| tree.node(id).is_text();
    match target {
        Target::Element => found.push(Item::node(id)),
        Target::OwnTexts => found.extend(tree.children(id).filter(is_text).map(Item::node)),
        Target::AllTexts if id < *texts_taken => {}
        Target::AllTexts => {
            *texts_taken = tree.node(id).end;
            found.extend(tree.descendants(id).filter(is_text).map(Item::node));
        }
        Target::Attribute(name) => {
            found.extend(tree.attributes(id).named(name).map(|attribute| Item::of_attribute(id, &attribute)));
        }
    }
}
