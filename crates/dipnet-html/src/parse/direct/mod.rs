//! The standard's tree construction for pages whose nodes arrive in document order, which is nearly all of them.
//!
//! Whatever would move a node that is already written (text in the wrong part of a table, a formatting tag closed
//! across a block), and a few rare elements, make it give up. Its rules must stay html5ever's, as the tests check.

mod body;
mod foreign;
mod stack;
mod table;

use super::arena::Arena;
use super::general;
use super::search::skip;
use super::tokenizer::{Tag, Token, Tokenizer};
use crate::name::{self, Name};
use crate::tree::{Id, Kind, ROOT, Span, Tree, lower_case};

/// The page needs the general parser.
pub(super) struct Unusual;

type Step = Result<(), Unusual>;

/// The standard's insertion modes.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Mode {
    Body,
    Cell,
    Caption,
    Table,
    TableBody,
    Row,
    ColumnGroup,
    Template,
    Initial,
    BeforeHtml,
    BeforeHead,
    Head,
    AfterHead,
    AfterBody,
    AfterHtml,
}

/// An entry in the stack of open elements.
#[derive(Clone, Copy)]
struct Open {
    id: Id,
    name: Name,
    classes: u16,
    kind: Kind,
    /// The mode that it was opened in, which returns when a table or a template ends.
    mode: Mode,
    /// Whether a `p` is in button scope here.
    in_paragraph: bool,
}

struct Builder<'a> {
    arena: Arena<'a>,
    tokens: Tokenizer<'a>,
    mode: Mode,
    /// The innermost open element; the document before there is one.
    top: Open,
    /// The open elements around `top`, outermost first.
    outer: Vec<Open>,
    /// The active formatting elements, with [`stack::MARKER`]s.
    formatting: Vec<Id>,
    /// How many formatting elements may still be opened again.
    reopenings_left: usize,
    form: Option<Id>,
    quirks: bool,
    /// Comments behind `</body>` and behind `</html>`, held back since more of the body may follow.
    late_comments: [Vec<Span>; 2],
}

pub(super) fn parse(page: &str) -> Result<Tree, Unusual> {
    if memchr::memchr(0, page.as_bytes()).is_some() {
        return Err(Unusual);
    }
    let mode = Mode::Initial;
    let mut builder = Builder {
        arena: Arena::new(page),
        tokens: Tokenizer::new(page),
        mode,
        top: Open { id: ROOT, name: name::OTHER, classes: 0, kind: Kind::Document, mode, in_paragraph: false },
        outer: Vec::with_capacity(32),
        formatting: Vec::with_capacity(16),
        reopenings_left: page.len() / 8 + 64,
        form: None,
        quirks: true,
        late_comments: Default::default(),
    };
    builder.read()?;
    builder.finish()
}

impl Builder<'_> {
    fn read(&mut self) -> Step {
        loop {
            match self.tokens.next(|| matches!(self.top.kind, Kind::Svg | Kind::MathMl)) {
                Token::Text(span) if self.follows_body_rules() => self.body_text(span)?,
                Token::Start(tag) if self.follows_body_rules() => self.body_start(&tag)?,
                Token::End(tag) if self.follows_body_rules() => self.body_end(&tag)?,
                Token::Text(span) => self.text(span)?,
                Token::Start(tag) => self.start(tag)?,
                Token::End(tag) => self.end(tag)?,
                Token::Comment(span) if self.mode >= Mode::AfterBody => {
                    self.late_comments[usize::from(self.mode == Mode::AfterHtml)].push(span);
                }
                Token::Comment(span) => {
                    self.arena.leaf(Kind::Comment, name::OTHER, span);
                }
                Token::Doctype(span) if self.mode == Mode::Initial => {
                    self.quirks = general::is_quirky(&self.arena.page[span.range()]);
                    self.mode = Mode::BeforeHtml;
                }
                Token::Doctype(_) => {}
                Token::Cdata(_) | Token::Nothing => return Err(Unusual),
                Token::Finished => return Ok(()),
            }
        }
    }

    fn finish(mut self) -> Result<Tree, Unusual> {
        if self.outer.iter().chain([&self.top]).any(|open| open.is(name::TEMPLATE)) {
            return Err(Unusual);
        }
        while (Mode::Initial..=Mode::AfterHead).contains(&self.mode) {
            self.imply_next()?;
        }
        for (comments, depth) in std::mem::take(&mut self.late_comments).into_iter().zip([1, 0]) {
            self.close_down_to(depth + 1);
            for span in comments {
                self.arena.leaf(Kind::Comment, name::OTHER, span);
            }
        }
        Ok(self.arena.finish(false, self.quirks))
    }

    #[inline(always)]
    fn follows_body_rules(&self) -> bool {
        (self.mode <= Mode::Caption) & (self.top.kind == Kind::Html)
    }

    /// Supplies the tag that a page left out around its body, and moves to the next mode.
    fn imply_next(&mut self) -> Step {
        let (name, mode) = match self.mode {
            Mode::Initial | Mode::BeforeHtml => (Some(name::HTML), Mode::BeforeHead),
            Mode::BeforeHead => (Some(name::HEAD), Mode::Head),
            Mode::Head => {
                self.pop();
                (None, Mode::AfterHead)
            }
            Mode::AfterHead => (Some(name::BODY), Mode::Body),
            _ => (None, Mode::Body),
        };
        self.mode = mode;
        name.map_or(Ok(()), |name| self.push(name, Span::default()))
    }

    #[inline(never)]
    fn text(&mut self, span: Span) -> Step {
        if self.is_in_foreign_content() {
            self.arena.text(Kind::Text, span);
            return Ok(());
        }
        let bytes = &self.arena.page.as_bytes()[..span.end as usize];
        let first = skip(bytes, span.start as usize, |byte| byte.is_ascii_whitespace());
        let (blank, rest) = (Span::new(span.start as usize, first), Span::new(first, bytes.len()));
        match self.mode {
            Mode::Body | Mode::Cell | Mode::Caption | Mode::Template => return self.body_text(span),
            // A reference may stand for white space.
            _ if bytes.get(first) == Some(&b'&') => return Err(Unusual),
            Mode::Table | Mode::TableBody | Mode::Row | Mode::ColumnGroup if !rest.is_empty() => return Err(Unusual),
            Mode::Initial | Mode::BeforeHtml | Mode::BeforeHead => {}
            Mode::AfterBody | Mode::AfterHtml if !blank.is_empty() => self.body_text(blank)?,
            _ => self.arena.text(Kind::Text, blank),
        }
        if rest.is_empty() {
            return Ok(());
        }
        while self.mode != Mode::Body {
            self.imply_next()?;
        }
        self.body_text(rest)
    }

    #[inline(never)]
    fn start(&mut self, tag: Tag) -> Step {
        use name::{BASE, BASEFONT, BGSOUND, LINK, META, NOFRAMES, SCRIPT, STYLE, TEMPLATE, TITLE};
        if self.foreign_start(&tag)? {
            return Ok(());
        }
        let is_for_head =
            matches!(tag.name, BASE | BASEFONT | BGSOUND | LINK | META | NOFRAMES | SCRIPT | STYLE | TEMPLATE | TITLE);
        loop {
            match (self.mode, tag.name) {
                (Mode::Body | Mode::Cell | Mode::Caption, _) => return self.any_body_start(tag),
                (Mode::Table | Mode::TableBody | Mode::Row | Mode::ColumnGroup, _) => return self.table_start(&tag),
                (Mode::Initial | Mode::BeforeHtml, name::HTML) => return self.enter(&tag, Mode::BeforeHead),
                (Mode::BeforeHead, name::HEAD) => return self.enter(&tag, Mode::Head),
                (Mode::AfterHead, name::BODY) => return self.enter(&tag, Mode::Body),
                (Mode::Head | Mode::AfterHead, name::HEAD) => return Ok(()),
                (Mode::Head, name::NOSCRIPT) => return self.head_start(&tag),
                (Mode::Head | Mode::Template, _) if is_for_head => return self.head_start(&tag),
                (Mode::AfterHead, _) if is_for_head && tag.name != TEMPLATE => return self.late_head_start(&tag),
                (Mode::AfterHead, TEMPLATE) | (_, name::HTML) => return Err(Unusual),
                (Mode::Template, name) if table::is_part(name) => return Err(Unusual),
                _ => self.imply_next()?,
            }
        }
    }

    #[inline(never)]
    fn end(&mut self, tag: Tag) -> Step {
        if matches!(self.top.kind, Kind::Svg | Kind::MathMl) && self.foreign_end(&tag)? {
            return Ok(());
        }
        loop {
            match (self.mode, tag.name) {
                (Mode::Body | Mode::Cell | Mode::Caption, _) => return self.any_body_end(tag),
                (Mode::Table | Mode::TableBody | Mode::Row | Mode::ColumnGroup, _) => return self.table_end(tag.name),
                (Mode::Template, name::TEMPLATE) => return self.close_template(),
                (Mode::Template, _) => return Ok(()),
                (Mode::Head, name::HEAD) => return self.imply_next(),
                (Mode::AfterHead, name::HEAD) => return Ok(()),
                (Mode::AfterBody, name::HTML) => {
                    self.mode = Mode::AfterHtml;
                    return Ok(());
                }
                (Mode::AfterBody | Mode::AfterHtml, _) | (_, name::HEAD | name::BODY | name::HTML | name::BR) => {
                    self.imply_next()?
                }
                _ => {
                    self.mode = self.mode.max(Mode::BeforeHtml);
                    return Ok(());
                }
            }
        }
    }

    fn enter(&mut self, tag: &Tag, mode: Mode) -> Step {
        self.push(tag.name, tag.attributes)?;
        self.mode = mode;
        Ok(())
    }

    /// An element that belongs in the head, wherever it stands.
    fn head_start(&mut self, tag: &Tag) -> Step {
        if tag.name == name::TEMPLATE {
            self.formatting.push(stack::MARKER);
            return self.enter(tag, Mode::Template);
        }
        if name::classes(tag.name) & name::VOID != 0 { self.void(tag) } else { self.raw(tag) }
    }

    /// An element that goes back into the head, ahead of the white space and comments that followed `</head>`.
    fn late_head_start(&mut self, tag: &Tag) -> Step {
        const MOST_MOVED: usize = 64;
        let nodes = &mut self.arena.nodes;
        let html = self.top.id;
        let from_end = nodes.iter().rev().take(MOST_MOVED).position(|node| node.is(name::HEAD) || node.parent != html);
        let later = nodes.split_off(nodes.len() - from_end.ok_or(Unusual)?);
        self.arena.current = (html..nodes.len() as Id).find(|&id| nodes[id as usize].is(name::HEAD)).ok_or(Unusual)?;
        self.head_start(tag)?;
        self.arena.close();
        for node in later {
            self.arena.leaf(node.kind, node.name, node.span);
        }
        Ok(())
    }

    fn close_template(&mut self) -> Step {
        if let Some(depth) = self.find_open(|open| open.is(name::TEMPLATE), |_| false) {
            self.mode = self.open_at(depth).mode;
            self.close_down_to(depth);
            self.clear_formatting_to_marker();
        }
        Ok(())
    }

    fn void(&mut self, tag: &Tag) -> Step {
        self.arena.leaf(Kind::Html, tag.name, tag.attributes);
        Ok(())
    }

    /// An element whose content is text, up to its end tag.
    fn raw(&mut self, tag: &Tag) -> Step {
        let kind = if matches!(tag.name, name::TITLE | name::TEXTAREA) { Kind::Text } else { Kind::Literal };
        self.arena.open(Kind::Html, tag.name, tag.attributes);
        self.arena.text(kind, self.tokens.raw_text(tag.name));
        self.arena.close();
        Ok(())
    }

    #[inline(always)]
    fn name_of(&mut self, tag: &Tag) -> Name {
        if tag.name == name::OTHER { self.intern(tag.spelling) } else { tag.name }
    }

    #[inline(never)]
    fn intern(&mut self, spelling: Span) -> Name {
        self.arena.names.intern(&lower_case(&self.arena.page[spelling.range()]))
    }
}
