//! The rules for the body, which also hold in cells and captions.

use super::stack::MARKER;
use super::{Builder, Mode, Open, Step, Unusual, table};
use crate::name::*;
use crate::parse::tokenizer::Tag;
use crate::tree::{Kind, Span};

fn is_heading(open: &Open) -> bool {
    open.kind == Kind::Html && (H1..=H6).contains(&open.name)
}

impl Builder<'_> {
    #[inline(always)]
    pub(super) fn body_text(&mut self, span: Span) -> Step {
        self.reopen_formatting()?;
        self.arena.text(Kind::Text, span);
        Ok(())
    }

    /// The commonest start tags, without a call.
    #[inline(always)]
    pub(super) fn body_start(&mut self, tag: &Tag) -> Step {
        if tag.name == SPAN {
            self.reopen_formatting()?;
            return self.push(SPAN, tag.attributes);
        }
        self.any_body_start(*tag)
    }

    /// The end tag of the innermost element, without a call.
    #[inline(always)]
    pub(super) fn body_end(&mut self, tag: &Tag) -> Step {
        if tag.name == self.top.name {
            if !self.top.is_in(SPECIAL | FORMATTING) || self.top.is_in(GROUP | IMPLIED_END) {
                self.pop();
                return Ok(());
            }
            if self.formatting.pop_if(|id| *id == self.top.id).is_some() {
                self.pop();
                return Ok(());
            }
        }
        self.any_body_end(*tag)
    }

    #[inline(never)]
    pub(super) fn any_body_start(&mut self, tag: Tag) -> Step {
        match tag.name {
            name if classes(name) & GROUP != 0 => self.close_paragraph(),
            name if classes(name) & FORMATTING != 0 => {
                if name == A && self.active(A).next().is_some() {
                    self.close_earlier_link()?;
                }
                self.reopen_formatting()?;
                if name == NOBR && self.in_scope(NOBR).is_some() {
                    return Err(Unusual);
                }
                return self.push_formatting(name, tag.attributes);
            }
            BASE | BASEFONT | BGSOUND | LINK | META | NOFRAMES | SCRIPT | STYLE | TEMPLATE | TITLE => {
                return self.head_start(&tag);
            }
            IFRAME | NOEMBED | NOSCRIPT => return self.raw(&tag),
            TEXTAREA => {
                self.skip_line_feed()?;
                return self.raw(&tag);
            }
            H1..=H6 => {
                self.close_paragraph();
                if is_heading(&self.top) {
                    self.pop();
                }
            }
            PRE | LISTING => {
                self.close_paragraph();
                self.skip_line_feed()?;
            }
            LI | DD | DT => {
                let is_peer = |open: &Open| if tag.name == LI { open.is(LI) } else { open.is(DD) || open.is(DT) };
                let bounds = |open: &Open| open.is_in(SPECIAL) && !matches!(open.name, ADDRESS | DIV | P);
                if let Some(depth) = self.find_open(is_peer, bounds) {
                    self.close_down_to(depth);
                }
                self.close_paragraph();
            }
            FORM => {
                self.refuse_in_template()?;
                if self.form.is_some() {
                    return Ok(());
                }
                self.close_paragraph();
                self.form = Some(self.arena.nodes.len() as u32);
            }
            BUTTON => {
                self.close_in_scope(BUTTON);
                self.reopen_formatting()?;
            }
            APPLET | MARQUEE | OBJECT => {
                self.reopen_formatting()?;
                self.formatting.push(MARKER);
            }
            TABLE => {
                if !self.quirks {
                    self.close_paragraph();
                }
                return self.enter(&tag, Mode::Table);
            }
            INPUT | HR | SELECT if self.in_scope(SELECT).is_some() => return Err(Unusual),
            AREA | BR | EMBED | IMG | KEYGEN | WBR | INPUT => {
                self.reopen_formatting()?;
                return self.void(&tag);
            }
            PARAM | SOURCE | TRACK => return self.void(&tag),
            HR => {
                self.close_paragraph();
                return self.void(&tag);
            }
            OPTION | OPTGROUP => {
                if self.in_scope(SELECT).is_some() {
                    self.close_implied(if tag.name == OPTION { OPTGROUP } else { OTHER });
                } else if self.top.is(OPTION) {
                    self.pop();
                }
                self.reopen_formatting()?;
            }
            RB | RTC | RP | RT => {
                if self.in_scope(RUBY).is_some() {
                    self.close_implied(if matches!(tag.name, RP | RT) { RTC } else { OTHER });
                }
            }
            SVG | MATH => {
                self.reopen_formatting()?;
                return self.push_foreign(if tag.name == SVG { Kind::Svg } else { Kind::MathMl }, &tag);
            }
            name if table::is_part(name) && self.mode != Mode::Body => {
                self.close_cell()?;
                return self.table_start(&tag);
            }
            name if table::is_part(name) => return Ok(()),
            FRAME | HEAD => return Ok(()),
            HTML | BODY if tag.attributes.is_empty() => return Ok(()),
            HTML | BODY | FRAMESET | PLAINTEXT | XMP | IMAGE => return Err(Unusual),
            _ => self.reopen_formatting()?,
        }
        let name = self.name_of(&tag);
        self.push(name, tag.attributes)
    }

    #[inline(never)]
    pub(super) fn any_body_end(&mut self, tag: Tag) -> Step {
        match tag.name {
            P if !self.top.in_paragraph => return self.void(&Tag { attributes: Span::default(), ..tag }),
            name if classes(name) & GROUP != 0 || matches!(name, BUTTON | LISTING | PRE | SELECT | DD | DT) => {
                self.close_in_scope(name);
            }
            name if classes(name) & FORMATTING != 0 => return self.close_formatting(name),
            LI | H1..=H6 => {
                let is_item = tag.name == LI;
                let wanted = |open: &Open| if is_item { open.is(LI) } else { is_heading(open) };
                let bounds = |open: &Open| open.is_in(SCOPE) || is_item && (open.is(OL) || open.is(UL));
                if let Some(depth) = self.find_open(wanted, bounds) {
                    self.close_down_to(depth);
                }
            }
            name if self.mode != Mode::Body && (table::is_part(name) || name == TABLE) => return self.cell_end(name),
            BODY | HTML => {
                if self.mode == Mode::Body && self.in_scope(BODY).is_some() {
                    if self.top.kind != Kind::Html {
                        return Err(Unusual);
                    }
                    self.mode = if tag.name == BODY { Mode::AfterBody } else { Mode::AfterHtml };
                }
            }
            FORM => return self.close_form(),
            APPLET | MARQUEE | OBJECT => {
                if self.close_in_scope(tag.name) {
                    self.clear_formatting_to_marker();
                }
            }
            TEMPLATE => return self.close_template(),
            BR => return self.any_body_start(Tag { attributes: Span::default(), ..tag }),
            _ => {
                let name = self.name_of(&tag);
                self.close_ordinary(name);
            }
        }
        Ok(())
    }

    /// A link ends where the next one starts.
    fn close_earlier_link(&mut self) -> Step {
        self.close_formatting(A)?;
        if self.active(A).next().is_some() { Err(Unusual) } else { Ok(()) }
    }

    fn close_form(&mut self) -> Step {
        self.refuse_in_template()?;
        let form = self.form.take();
        if self.find_open(|open| Some(open.id) == form, |open| open.is_in(SCOPE)).is_some() {
            self.close_implied(OTHER);
            if Some(self.top.id) != form {
                return Err(Unusual);
            }
            self.pop();
        }
        Ok(())
    }

    pub(super) fn refuse_in_template(&self) -> Step {
        self.find_open(|open| open.is(TEMPLATE), |_| false).map_or(Ok(()), |_| Err(Unusual))
    }

    /// A line break just after `<pre>` or `<textarea>` is not content.
    fn skip_line_feed(&mut self) -> Step {
        let rest = &self.arena.page[self.tokens.at..];
        self.tokens.at += usize::from(rest.starts_with('\n'));
        let may_be_line_feed = ["&#10", "&#0", "&#x0", "&#xa", "&#xA", "&#X", "&NewLine"];
        if rest.starts_with('&') && may_be_line_feed.iter().any(|start| rest.starts_with(start)) {
            Err(Unusual)
        } else {
            Ok(())
        }
    }
}
