//! The rules for SVG and MathML.

use super::{Builder, Open, Step, Unusual};
use crate::name::{self, DESC, MI, MN, MO, MS, MTEXT, TITLE};
use crate::parse::tokenizer::Tag;
use crate::tree::Kind;

impl Builder<'_> {
    /// Whether the innermost element is an SVG or MathML one that does not hold HTML.
    pub(super) fn is_in_foreign_content(&self) -> bool {
        matches!(self.top.kind, Kind::Svg | Kind::MathMl) && !self.top.is_in(name::SCOPE)
    }

    pub(super) fn push_foreign(&mut self, kind: Kind, tag: &Tag) -> Step {
        let spelling = &self.arena.page[tag.spelling.range()];
        if ["annotation-xml", "mglyph", "malignmark"].iter().any(|rare| rare.eq_ignore_ascii_case(spelling)) {
            return Err(Unusual);
        }
        let respelled = (kind == Kind::Svg && tag.name == name::OTHER)
            .then(|| name::respell(spelling, name::SVG_ELEMENTS))
            .flatten();
        let name = match respelled {
            Some(spelling) => self.arena.names.intern(spelling),
            None => self.name_of(tag),
        };
        let holds_html = match kind {
            Kind::Svg => matches!(name, DESC | TITLE) || respelled == Some("foreignObject"),
            _ => matches!(name, MI | MO | MN | MS | MTEXT),
        };
        self.push_as(kind, name, if holds_html { name::SCOPE } else { 0 }, tag.attributes)?;
        if tag.self_closing {
            self.pop();
        }
        Ok(())
    }

    /// Whether a start tag is dealt with as SVG or MathML.
    pub(super) fn foreign_start(&mut self, tag: &Tag) -> Result<bool, Unusual> {
        if !self.is_in_foreign_content() {
            return if self.top.kind == Kind::MathMl && tag.name == name::OTHER { Err(Unusual) } else { Ok(false) };
        }
        if tag.name == name::FONT || name::classes(tag.name) & name::BREAKOUT != 0 {
            return Err(Unusual);
        }
        self.push_foreign(self.top.kind, tag).map(|()| true)
    }

    /// Whether an end tag closes an SVG or MathML element.
    pub(super) fn foreign_end(&mut self, tag: &Tag) -> Result<bool, Unusual> {
        if matches!(tag.name, name::P | name::BR) {
            return Err(Unusual);
        }
        let spelling = &self.arena.page[tag.spelling.range()];
        let closes =
            |open: &Open| open.kind != Kind::Html && self.arena.names.text(open.name).eq_ignore_ascii_case(spelling);
        Ok(self.find_open(closes, |open| open.kind == Kind::Html).map(|depth| self.close_down_to(depth)).is_some())
    }
}
