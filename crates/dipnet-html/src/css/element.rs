//! Our tree as the `selectors` crate sees it.

use std::borrow::Cow;
use std::fmt;

use selectors::OpaqueElement;
use selectors::attr::{AttrSelectorOperation, CaseSensitivity, NamespaceConstraint};
use selectors::bloom::BloomFilter;
use selectors::matching::{ElementSelectorFlags, MatchingContext};

use super::dialect::{Dialect, NoPseudoElement, PseudoClass};
use crate::name;
use crate::query::{Budget, NameTest, is_in_language};
use crate::render::text;
use crate::tree::{Id, ROOT, Tree};

#[derive(Clone, Copy)]
pub(super) struct Element<'a> {
    pub tree: &'a Tree,
    pub budget: &'a Budget,
    pub id: Id,
}

impl fmt::Debug for Element<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "<{}>", self.tree.name(self.id))
    }
}

/// Whether a match goes on. With debug assertions `selectors` counts siblings twice and panics if the counts differ, so
/// there the search ends only between two candidates.
fn goes_on(within_budget: bool) -> bool {
    within_budget || cfg!(debug_assertions)
}

impl Element<'_> {
    /// The first element on the way from `start`. None once the budget is spent, which ends any search.
    fn seek(&self, start: Option<Id>, step: impl Fn(Id) -> Option<Id>) -> Option<Self> {
        let mut way = std::iter::successors(start, |&id| step(id)).take_while(|_| goes_on(self.budget.spend(1)));
        way.find(|&id| self.tree.node(id).is_element()).map(|id| Self { id, ..*self })
    }

    fn attribute(&self, name: &str) -> Option<Cow<'_, str>> {
        goes_on(self.budget.spend_on_attributes(self.tree, self.id)).then(|| self.tree.attribute(self.id, name))?
    }

    fn has(&self, attribute: &str) -> bool {
        self.attribute(attribute).is_some()
    }

    fn is_control(&self) -> bool {
        use name::{BUTTON, FIELDSET, INPUT, OPTGROUP, OPTION, SELECT, TEXTAREA};
        matches!(self.tree.node(self.id).name, BUTTON | FIELDSET | INPUT | OPTGROUP | OPTION | SELECT | TEXTAREA)
    }
}

impl selectors::Element for Element<'_> {
    type Impl = Dialect;

    fn opaque(&self) -> OpaqueElement {
        OpaqueElement::new(self.tree.node(self.id))
    }

    fn parent_element(&self) -> Option<Self> {
        let id = self.tree.node(self.id).parent;
        (id != ROOT && goes_on(self.budget.spend(1))).then_some(Self { id, ..*self })
    }

    fn prev_sibling_element(&self) -> Option<Self> {
        self.seek(self.tree.previous_sibling(self.id), |id| self.tree.previous_sibling(id))
    }

    fn next_sibling_element(&self) -> Option<Self> {
        self.seek(self.tree.next_sibling(self.id), |id| self.tree.next_sibling(id))
    }

    fn first_element_child(&self) -> Option<Self> {
        let first = self.tree.children(self.id).next().filter(|_| !self.tree.node(self.id).is(name::TEMPLATE));
        self.seek(first, |id| self.tree.next_sibling(id))
    }

    fn is_html_element_in_html_document(&self) -> bool {
        !self.tree.source.is_xml
    }

    fn has_local_name(&self, name: &NameTest) -> bool {
        name.matches(self.tree, self.id)
    }

    fn has_namespace(&self, _: &NameTest) -> bool {
        true
    }

    fn is_same_type(&self, other: &Self) -> bool {
        self.tree.node(self.id).name == self.tree.node(other.id).name
    }

    fn attr_matches(
        &self,
        _: &NamespaceConstraint<&NameTest>,
        name: &NameTest,
        operation: &AttrSelectorOperation<&NameTest>,
    ) -> bool {
        self.attribute(&name.text).is_some_and(|value| operation.eval_str(&value))
    }

    fn match_non_ts_pseudo_class(&self, class: &PseudoClass, _: &mut MatchingContext<Dialect>) -> bool {
        let (tree, id) = (self.tree, self.id);
        match class {
            PseudoClass::Contains(part) => {
                goes_on(self.budget.spend(0)) && {
                    let text = text::line(tree, id);
                    self.budget.spend((tree.node(id).end - id) as usize + text.len() / 4);
                    text.contains(part) || text.contains(&text::fold(part))
                }
            }
            PseudoClass::Lang(wanted) => is_in_language(tree, id, wanted),
            PseudoClass::Link => self.is_link(),
            PseudoClass::Checked => self.has(if tree.node(id).is(name::OPTION) { "selected" } else { "checked" }),
            PseudoClass::Disabled => self.is_control() && self.has("disabled"),
            PseudoClass::Enabled => self.is_control() && !self.has("disabled"),
            PseudoClass::Required => self.is_control() && self.has("required"),
        }
    }

    fn is_link(&self) -> bool {
        matches!(self.tree.node(self.id).name, name::A | name::AREA) && self.has("href")
    }

    fn has_id(&self, id: &NameTest, case: CaseSensitivity) -> bool {
        self.attribute("id").is_some_and(|value| case.eq(value.as_bytes(), id.text.as_bytes()))
    }

    fn has_class(&self, name: &NameTest, case: CaseSensitivity) -> bool {
        self.attribute("class").is_some_and(|classes| {
            classes.split_ascii_whitespace().any(|class| case.eq(class.as_bytes(), name.text.as_bytes()))
        })
    }

    fn is_empty(&self) -> bool {
        self.tree.children(self.id).map(|id| self.tree.node(id)).all(|child| !child.is_element() && !child.is_text())
    }

    fn is_root(&self) -> bool {
        self.tree.node(self.id).parent == ROOT
    }

    // A parsed page has no shadow trees, slots, parts or states, and nothing is restyled.

    fn parent_node_is_shadow_root(&self) -> bool {
        false
    }

    fn containing_shadow_host(&self) -> Option<Self> {
        None
    }

    fn is_pseudo_element(&self) -> bool {
        false
    }

    fn match_pseudo_element(&self, element: &NoPseudoElement, _: &mut MatchingContext<Dialect>) -> bool {
        match *element {}
    }

    fn apply_selector_flags(&self, _: ElementSelectorFlags) {}

    fn is_html_slot_element(&self) -> bool {
        false
    }

    fn has_custom_state(&self, _: &NameTest) -> bool {
        false
    }

    fn imported_part(&self, _: &NameTest) -> Option<NameTest> {
        None
    }

    fn is_part(&self, _: &NameTest) -> bool {
        false
    }

    fn add_element_unique_hashes(&self, _: &mut BloomFilter) -> bool {
        false
    }
}
