//! Nodes as Markdown (CommonMark, with GitHub's tables).

mod table;
mod writer;

use self::writer::{Break, Writer};
use super::text::{self, is_preformatted};
use crate::link;
use crate::name::{self, *};
use crate::selection::Document;
use crate::tree::{Id, Kind, Tree, Visit};

pub(crate) fn write(document: &Document, top: Id) -> String {
    Converter::new(document, Writer::default()).convert(top)
}

/// A text as Markdown that shows just that text.
pub(crate) fn escape(text: &str) -> String {
    let mut writer = Writer::default();
    writer.text(text);
    writer.finish()
}

struct Converter<'a> {
    document: &'a Document,
    tree: &'a Tree,
    writer: Writer,
    /// For each open list, the next item's number if it has numbers.
    lists: Vec<Option<u32>>,
}

impl<'a> Converter<'a> {
    fn new(document: &'a Document, writer: Writer) -> Self {
        Self { document, tree: &document.tree, writer, lists: Vec::new() }
    }

    fn convert(mut self, top: Id) -> String {
        let tree = self.tree;
        tree.walk(top, |visit, id| match tree.node(id).kind {
            Kind::Text | Kind::Literal => {
                self.writer.text(&tree.content(id));
                false
            }
            Kind::Html if visit == Visit::Enter => self.enter(id),
            Kind::Html => {
                self.leave(id);
                false
            }
            Kind::Xml if visit == Visit::Enter && text::is_xml_field(tree, id) => {
                self.writer.owe(Break::Paragraph);
                true
            }
            Kind::Xml | Kind::MathMl | Kind::Document => true,
            Kind::Svg | Kind::Comment | Kind::Instruction => false,
        });
        self.writer.finish()
    }

    /// Starts an element, and tells whether its content is still to be written.
    fn enter(&mut self, id: Id) -> bool {
        let (tree, node) = (self.tree, self.tree.node(id));
        let number = |name| tree.attribute(id, name).and_then(|value| value.trim().parse::<u32>().ok());
        match node.name {
            _ if node.is_unseen() => return false,
            HEAD | SELECT | TEXTAREA => return false,
            _ if is_preformatted(node) => {
                self.writer.code_block(&text::verbatim(tree, id), &self.language(id).unwrap_or_default());
                return false;
            }
            CODE | KBD | SAMP | TT
                if !tree.descendants(id).take(64).any(|id| tree.node(id).is(A) || tree.node(id).is(PRE)) =>
            {
                let written = tree.string_value(id);
                let edge = |is_spaced| if is_spaced { " " } else { "" };
                let (before, after) =
                    (edge(written.starts_with(char::is_whitespace)), edge(written.ends_with(char::is_whitespace)));
                self.writer.code(&format!("{before}{}{after}", text::line(tree, id)));
                return false;
            }
            TABLE if !self.writer.is_one_line() && table::write(self.document, id, &mut self.writer) => return false,
            IMG => {
                if let Some(target) = self.target(id) {
                    self.writer.image(&tree.attribute(id, "alt").unwrap_or_default(), &target);
                }
            }
            A => {
                if let Some(target) = self.target(id) {
                    self.writer.open_span(id, "[", format!("]({target})"));
                }
            }
            B | STRONG => self.writer.open_span(id, "**", "**".into()),
            I | EM => self.writer.open_span(id, "*", "*".into()),
            S | DEL | STRIKE => self.writer.open_span(id, "~~", "~~".into()),
            BR => self.writer.line_break(),
            HR => self.writer.rule(),
            H1..=H6 => self.writer.open_heading(id, (node.name - H1 + 1) as usize),
            BLOCKQUOTE => self.writer.open_container(id, Break::Paragraph, "> ".into()),
            UL | OL | MENU | DIR => {
                let start = (node.name == OL).then(|| number("start").unwrap_or(1));
                // Only a list that starts at 1 may follow a line of text at once.
                self.writer.owe(if self.lists.is_empty() || start.is_some_and(|start| start != 1) {
                    Break::Paragraph
                } else {
                    Break::Line
                });
                self.lists.push(start);
            }
            LI => {
                let marker = match self.lists.last_mut() {
                    Some(Some(next)) => {
                        let own = number("value").unwrap_or(*next).min(999_999_999);
                        *next = own + 1;
                        format!("{own}. ")
                    }
                    _ => "- ".into(),
                };
                self.writer.open_container(id, Break::Line, marker);
            }
            _ => self.separate(id),
        }
        true
    }

    fn leave(&mut self, id: Id) {
        self.writer.close(id);
        match self.tree.node(id).name {
            LI => self.writer.end_item(),
            UL | OL | MENU | DIR => {
                self.lists.pop();
                self.writer.owe(Break::Paragraph);
            }
            BR => {}
            _ => self.separate(id),
        }
    }

    fn separate(&mut self, id: Id) {
        let node = self.tree.node(id);
        if node.is_in(name::BLOCK) {
            self.writer.owe(Break::Paragraph);
        } else if matches!(node.name, TD | TH) {
            self.writer.owe(Break::Space);
        }
    }

    /// An element's absolute address, as it may stand in parentheses. Inline data is no address.
    fn target(&self, id: Id) -> Option<String> {
        let url = self.document.resolve(id, &link::address(self.tree, id)?)?;
        let escape = |character| match character {
            '(' | ')' | ' ' | '<' | '>' | '\\' | '|' | '`' => format!("%{:02X}", u32::from(character)),
            _ => character.to_string(),
        };
        let is_plain = !url.as_str().contains(['(', ')', ' ', '<', '>', '\\', '|', '`']);
        (!matches!(url.scheme(), "data" | "vbscript"))
            .then(|| if is_plain { url.into() } else { url.as_str().chars().map(escape).collect() })
    }

    /// The language that a class names, on a code block, its `code` or the two elements around it.
    fn language(&self, id: Id) -> Option<String> {
        let near = self.tree.children(id).take(1).chain([id]).chain(self.tree.ancestors(id).take(2));
        near.filter_map(|id| self.tree.attribute(id, "class")).find_map(|classes| {
            let prefixes = ["language-", "lang-", "highlight-source-", "highlight-"];
            let mut names = classes
                .split_ascii_whitespace()
                .filter_map(|class| prefixes.iter().find_map(|prefix| class.strip_prefix(prefix)));
            names
                .find(|name| name.chars().all(|each| each.is_ascii_alphanumeric() || "+#-".contains(each)))
                .map(String::from)
        })
    }
}
