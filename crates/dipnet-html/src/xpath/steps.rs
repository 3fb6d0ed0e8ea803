//! Location steps: axes, node tests and predicates.

use std::iter::{once, successors};

use super::syntax::{Axis, Expr, Step, Test};
use super::value::Value;
use super::{Context, Evaluator};
use crate::name;
use crate::query::{Item, local_part, put_in_order};
use crate::tree::{Id, Kind, ROOT};

impl<'a> Evaluator<'a> {
    /// The nodes that a step reaches from any of `contexts`. Both lists are in document order.
    pub(super) fn step(&self, step: &'a Step, contexts: &[Item]) -> Vec<Item> {
        let mut found = Vec::new();
        if !step.counts {
            self.without_overlap(step.axis, contexts, |context| {
                self.along(step, context, &mut |item| {
                    found.push(item);
                    true
                });
                self.keep_small(&mut found);
            });
            put_in_order(&mut found);
            self.filter(&mut found, &step.predicates);
            return found;
        }
        // `following-sibling::dd[1]` need not look at every later sibling.
        let (plain, rest) = step.predicates.split_at(step.predicates.iter().take_while(|each| !each.counts()).count());
        let enough = if let Some(Expr::Number(position)) = rest.first() { *position } else { f64::INFINITY };
        let mut reached = Vec::new();
        for &context in contexts {
            self.along(step, context, &mut |item| {
                if plain.iter().all(|predicate| self.evaluate(predicate, Context::at(item)).is_true()) {
                    reached.push(item);
                }
                (reached.len() as f64) < enough
            });
            self.filter(&mut reached, rest);
            found.append(&mut reached);
            self.keep_small(&mut found);
        }
        put_in_order(&mut found);
        found
    }

    /// Drops repeats before they fill the memory. No tree has this many items that differ.
    pub(super) fn keep_small(&self, found: &mut Vec<Item>) {
        if found.len() > 2 * self.tree.nodes.len() + self.tree.source.text.len() {
            put_in_order(found);
        }
    }

    /// Visits the contexts, less those from which the axis reaches nothing that it does not reach from another.
    fn without_overlap(&self, axis: Axis, contexts: &[Item], mut visit: impl FnMut(Item)) {
        let node = |item: Item| self.tree.node(item.id);
        let mut covered = ROOT;
        for (index, &item) in contexts.iter().enumerate() {
            let is_sibling = |other: Option<&Item>| {
                other.is_some_and(|&other| {
                    other.as_node().is_some_and(|id| id != ROOT) && node(other).parent == node(item).parent
                })
            };
            let is_needless = match axis {
                Axis::Descendant | Axis::DescendantOrSelf => item.id < covered && item.attribute.is_none(),
                Axis::Following => item.id >= covered && covered != ROOT,
                Axis::Preceding => index + 1 < contexts.len(),
                Axis::FollowingSibling => is_sibling(contexts[..index].last()),
                Axis::PrecedingSibling => is_sibling(contexts.get(index + 1)),
                _ => false,
            };
            if !is_needless {
                covered = if item.attribute.is_none() { node(item).end } else { covered };
                visit(item);
            }
        }
    }

    pub(super) fn filter(&self, items: &mut Vec<Item>, predicates: &'a [Expr]) {
        for predicate in predicates {
            let (mut position, size) = (0, items.len());
            items.retain(|&item| {
                position += 1;
                match self.evaluate(predicate, Context { item, position, size }) {
                    Value::Number(wanted) => wanted == position as f64,
                    value => value.is_true(),
                }
            });
        }
    }

    /// Hands `take` what passes the step's test, in the order of its axis, while that returns true.
    fn along(&self, step: &Step, context: Item, take: &mut dyn FnMut(Item) -> bool) {
        let (tree, id) = (self.tree, context.id);
        let is_attribute = context.attribute.is_some();
        let includes_itself = matches!(step.axis, Axis::Itself | Axis::AncestorOrSelf | Axis::DescendantOrSelf);
        let passes = || if is_attribute { matches!(step.test, Test::Node) } else { self.passes(&step.test, id) };
        if !self.budget.spend(1) || includes_itself && passes() && !take(context) {
            return;
        }
        // An attribute's parent is its element.
        let mut ancestors = once(id).filter(|_| is_attribute).chain(tree.ancestors(id));
        let test = &step.test;
        match step.axis {
            Axis::Parent => self.offer(ancestors.next().into_iter(), test, take),
            Axis::Ancestor | Axis::AncestorOrSelf => self.offer(ancestors, test, take),
            Axis::Following => {
                let start = if is_attribute { id + 1 } else { tree.node(id).end };
                self.offer(tree.run(start..tree.node(ROOT).end), test, take);
            }
            Axis::Preceding => self.offer((1..id).rev().filter(|&before| tree.node(before).end <= id), test, take),
            _ if is_attribute => {}
            Axis::Attribute if self.budget.spend_on_attributes(tree, id) => self.offer_attributes(id, test, take),
            // Parsers that add no `tbody` lead people to write `table/tr`.
            Axis::Child
                if tree.node(id).is(name::TABLE) && matches!(test, Test::Name(row) if row.known == name::TR) =>
            {
                self.offer(tree.children(id).flat_map(|group| once(group).chain(tree.children(group))), test, take);
            }
            Axis::Child => self.offer(tree.children(id), test, take),
            Axis::Descendant | Axis::DescendantOrSelf => self.offer(tree.descendants(id), test, take),
            Axis::FollowingSibling => {
                self.offer(successors(tree.next_sibling(id), |&id| tree.next_sibling(id)), test, take)
            }
            Axis::PrecedingSibling => {
                self.offer(successors(tree.previous_sibling(id), |&id| tree.previous_sibling(id)), test, take);
            }
            Axis::Attribute | Axis::Itself | Axis::Namespace => {}
        }
    }

    fn offer(&self, nodes: impl Iterator<Item = Id>, test: &Test, take: &mut dyn FnMut(Item) -> bool) {
        let mut steps = 0;
        nodes.inspect(|_| steps += 1).filter(|&id| self.passes(test, id)).all(|id| take(Item::node(id)));
        self.budget.spend(steps);
    }

    fn offer_attributes(&self, id: Id, test: &Test, take: &mut dyn FnMut(Item) -> bool) {
        let mut attributes = self.tree.attributes(id);
        let prefix = match test {
            Test::Name(wanted) => {
                let exact = attributes.clone().named(&wanted.text);
                let unprefixed = || {
                    attributes.find(|each| local_part(each.name) == &*wanted.text && !each.name.starts_with("xmlns"))
                };
                let found = if self.tree.source.is_xml { exact.or_else(unprefixed) } else { exact };
                found.map(|attribute| take(Item::of_attribute(id, &attribute)));
                return;
            }
            Test::Any | Test::Node => "",
            Test::Prefix(prefix) => prefix,
            _ => return,
        };
        let is_declaration = |name: &str| self.tree.source.is_xml && name.split(':').next() == Some("xmlns");
        let mut wanted =
            attributes.distinct().filter(|each| each.name.starts_with(prefix) && !is_declaration(each.name));
        wanted.all(|attribute| self.budget.spend(1) && take(Item::of_attribute(id, &attribute)));
    }

    #[inline]
    fn passes(&self, test: &Test, id: Id) -> bool {
        let node = self.tree.node(id);
        match test {
            Test::Name(name) => name.matches(self.tree, id),
            Test::Any => node.is_element(),
            Test::Prefix(prefix) => node.is_element() && self.tree.name(id).starts_with(prefix),
            Test::Node => true,
            Test::Text => node.is_text(),
            Test::Comment => node.kind == Kind::Comment,
            Test::Instruction(target) => {
                node.kind == Kind::Instruction && target.as_ref().is_none_or(|target| target == self.tree.name(id))
            }
        }
    }
}
