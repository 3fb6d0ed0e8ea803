//! The text that a reader sees.

use crate::name;
use crate::tree::{Id, Kind, Node, Tree, Visit};

/// What is owed between the text so far and the next word.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Gap {
    #[default]
    None,
    Space,
    Line,
}

#[derive(Default)]
struct Writer {
    out: String,
    gap: Gap,
}

impl Writer {
    fn owe(&mut self, gap: Gap) {
        self.gap = self.gap.max(gap);
    }

    fn word(&mut self, word: &str) {
        if word.is_empty() {
            return;
        }
        match std::mem::take(&mut self.gap) {
            _ if self.out.is_empty() => {}
            Gap::None => {}
            Gap::Space => self.out.push(' '),
            Gap::Line => self.out.push('\n'),
        }
        self.out.push_str(word);
    }

    fn words(&mut self, text: &str) {
        self.out.reserve(text.len());
        for (index, word) in text.split(char::is_whitespace).enumerate() {
            if index > 0 {
                self.owe(Gap::Space);
            }
            self.word(word);
        }
    }
}

/// A text with each run of white space as one space, and none at its ends.
pub(crate) fn fold(text: &str) -> String {
    let mut writer = Writer::default();
    writer.words(text);
    writer.out
}

/// A node's text on one line.
pub(crate) fn line(tree: &Tree, id: Id) -> String {
    write(tree, id, Gap::Space)
}

/// A node's text with a line for each block.
pub(crate) fn paragraphs(tree: &Tree, id: Id) -> String {
    write(tree, id, Gap::Line)
}

pub(crate) fn is_preformatted(node: &Node) -> bool {
    node.kind == Kind::Html
        && matches!(node.name, name::PRE | name::LISTING | name::XMP | name::PLAINTEXT | name::TEXTAREA)
}

/// Whether an XML element follows another with nothing between them, as the fields of a record do.
pub(crate) fn is_xml_field(tree: &Tree, id: Id) -> bool {
    let is_blank = |id: Id| tree.node(id).is_text() && tree.content(id).trim().is_empty();
    tree.node(id).kind == Kind::Xml
        && std::iter::successors(tree.previous_sibling(id), |&id| tree.previous_sibling(id))
            .find(|&id| !is_blank(id))
            .is_some_and(|id| tree.node(id).is_element())
}

/// The text of a preformatted element, with its own spaces and line breaks.
pub(crate) fn verbatim(tree: &Tree, top: Id) -> String {
    let mut out = String::new();
    tree.walk(top, |visit, id| {
        let node = tree.node(id);
        if node.is_text() {
            out += &tree.content(id);
        } else if node.is(name::BR) {
            out.push('\n');
            return false;
        } else if node.is_in(name::BLOCK) && !out.is_empty() && !out.ends_with('\n') {
            out.push('\n');
        }
        visit == Visit::Enter && node.is_element() && !node.is_unseen()
    });
    out.truncate(out.trim_end().len());
    out.split_off(out.len() - out.trim_start_matches('\n').len())
}

fn write(tree: &Tree, top: Id, block_gap: Gap) -> String {
    if matches!(tree.node(top).kind, Kind::Comment | Kind::Instruction) {
        return fold(&tree.content(top));
    }
    let mut writer = Writer::default();
    tree.walk(top, |visit, id| {
        let node = tree.node(id);
        if node.is_text() {
            writer.words(&tree.content(id));
            return false;
        }
        // A script that was asked for by name gives its text.
        if node.is_unseen() && id != top {
            return false;
        }
        if node.is_in(name::BLOCK) || visit == Visit::Enter && is_xml_field(tree, id) {
            writer.owe(block_gap);
        } else if node.is(name::TD) || node.is(name::TH) {
            writer.owe(Gap::Space);
        }
        if block_gap == Gap::Line && is_preformatted(node) {
            writer.word(&verbatim(tree, id));
            writer.owe(Gap::Line);
            return false;
        }
        true
    });
    writer.out
}
