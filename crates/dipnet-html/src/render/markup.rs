//! Nodes written as HTML or XML.

use crate::name;
use crate::tree::{Id, Kind, Tree, Visit};

/// A node with its tags and all that is inside it.
pub(crate) fn outer(tree: &Tree, id: Id) -> String {
    let mut out = String::new();
    let is_xml = tree.source.is_xml;
    tree.walk(id, |visit, id| {
        let node = tree.node(id);
        match node.kind {
            Kind::Document => return true,
            _ if visit == Visit::Leave => out.extend(["</", tree.name(id), ">"]),
            Kind::Comment => out.extend(["<!--", &tree.content(id), "-->"]),
            Kind::Instruction => out.extend(["<?", tree.name(id), " ", &tree.content(id), "?>"]),
            Kind::Text | Kind::Literal if !is_xml && tree.node(node.parent).is_in(name::RAW) => {
                out += &tree.content(id)
            }
            Kind::Text | Kind::Literal => escape(&tree.content(id), false, &mut out),
            Kind::Html | Kind::Svg | Kind::MathMl | Kind::Xml => {
                out.extend(["<", tree.name(id)]);
                for attribute in tree.attributes(id).distinct() {
                    write_attribute(&tree.attribute_name(id, attribute.name), &attribute.value(), &mut out);
                }
                let has_end_tag = node.end > id + 1 || node.kind != Kind::Xml && !node.is_in(name::VOID);
                out.push_str(if is_xml && !has_end_tag { "/>" } else { ">" });
                return has_end_tag;
            }
        }
        false
    });
    out
}

/// Appends ` name="value"`.
pub(crate) fn write_attribute(name: &str, value: &str, out: &mut String) {
    out.extend([" ", name, "=\""]);
    escape(value, true, out);
    out.push('"');
}

pub(crate) fn escape(text: &str, in_attribute: bool, out: &mut String) {
    let mut done = 0;
    for (at, byte) in text.bytes().enumerate() {
        let reference = match byte {
            b'&' => "&amp;",
            b'<' => "&lt;",
            b'>' => "&gt;",
            b'"' if in_attribute => "&quot;",
            _ => continue,
        };
        out.extend([&text[done..at], reference]);
        done = at + 1;
    }
    out.push_str(&text[done..]);
}
