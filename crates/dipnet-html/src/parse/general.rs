//! Any page at all: our tokens go to html5ever's tree builder, with bounds on what hostile markup can cost there.

use std::borrow::Cow;
use std::cell::{Cell, RefCell};
use std::rc::Rc;

use html5ever::interface::{Tracer, TreeSink};
use html5ever::tendril::StrTendril;
use html5ever::tokenizer::states::RawKind;
use html5ever::tokenizer::{self as theirs, BufferQueue, TagKind, TokenSink, TokenSinkResult};
use html5ever::tree_builder::TreeBuilder;
use html5ever::{Attribute, LocalName, QualName, ns};

use super::MAX_DEPTH;
use super::attributes::Attributes;
use super::draft::{Draft, Element};
use super::entities::{self, Place};
use super::tokenizer::{Tag, Token, Tokenizer};
use crate::Error;
use crate::name::{APPLET, MARQUEE, OBJECT, TEMPLATE};
use crate::render::markup::write_attribute;
use crate::tree::{Span, Tree, lower_case};

/// How many start tags pass between two measurements of the depth.
const DEPTH_CHECK_INTERVAL: usize = 32;
/// How many attributes of a tag html5ever gets one by one.
const SEPARATE_ATTRIBUTES: usize = 16;

/// html5ever searches its whole list of formatting elements for each of their end tags. An `object` or the like that is
/// never closed leaves a marker there for good, and the entries before it, so both are bounded.
const MAX_EMBEDDINGS: usize = 20_000;
const MAX_HELD: usize = 4096;

struct Feeder<'a> {
    page: &'a str,
    /// Its tokenizer reads the doctype alone.
    parser: theirs::Tokenizer<TreeBuilder<Rc<Element>, Draft>>,
}

pub(super) fn parse(page: &str) -> Result<Tree, Error> {
    let feeder = Feeder::new(page);
    let (builder, mut tokens) = (&feeder.parser.sink, Tokenizer::new(page));
    let max_weight = page.len().saturating_mul(4).min(1 << 30) + (4 << 20);
    let (mut start_tags, mut embeddings, mut held) = (0, 0, 0);
    loop {
        match tokens.next(|| builder.adjusted_current_node_present_but_not_in_html_namespace()) {
            Token::Text(span) => feeder.text(&entities::decode(&page[span.range()], Place::Text)),
            Token::Cdata(span) => feeder.text(&page[span.range()]),
            Token::Comment(span) => drop(feeder.send(theirs::CommentToken((*feeder.written(span)).into()))),
            Token::Doctype(span) => feeder.doctype(&page[span.range()]),
            Token::End(tag) => feeder.end_tag(feeder.name(&tag)),
            Token::Start(tag) => {
                start_tags += 1;
                if start_tags % DEPTH_CHECK_INTERVAL == 0 {
                    feeder.limit_depth();
                    held = feeder.held_elements();
                }
                embeddings += usize::from(matches!(tag.name, APPLET | MARQUEE | OBJECT | TEMPLATE));
                feeder.start_tag(&tag, &mut tokens);
            }
            Token::Nothing => {}
            Token::Finished => break,
        }
        let excess = if builder.sink.weight.get() > max_weight || held > MAX_HELD {
            "leaves too many formatting tags open"
        } else if embeddings > MAX_EMBEDDINGS {
            "is malformed, and has too many `object`, `marquee` and `template` elements"
        } else {
            continue;
        };
        return Err(Error::Limit(format!("the page {excess}; read it from `reply.text` with the `re` filter")));
    }
    drop(feeder.send(theirs::EOFToken));
    Ok(feeder.parser.sink.sink.finish())
}

/// Whether a doctype puts the page in quirks mode.
pub(super) fn is_quirky(doctype: &str) -> bool {
    thread_local! {
        /// A site's pages share their doctype.
        static LAST: RefCell<(String, bool)> = const { RefCell::new((String::new(), true)) };
    }
    LAST.with_borrow_mut(|(last, quirks)| {
        if last != doctype {
            let feeder = Feeder::new("");
            feeder.doctype(doctype);
            drop(feeder.send(theirs::EOFToken));
            (*last, *quirks) = (doctype.into(), feeder.parser.sink.sink.quirks.get());
        }
        *quirks
    })
}

impl<'a> Feeder<'a> {
    fn new(page: &'a str) -> Self {
        let builder = TreeBuilder::new(Draft::new(), Default::default());
        Self { page, parser: theirs::Tokenizer::new(builder, Default::default()) }
    }

    fn send(&self, token: theirs::Token) -> TokenSinkResult<Rc<Element>> {
        self.parser.sink.process_token(token, 1)
    }

    /// A piece of the page outside running text, where a NUL is replaced.
    fn written(&self, span: Span) -> Cow<'a, str> {
        let text = &self.page[span.range()];
        if text.contains('\0') { text.replace('\0', "\u{fffd}").into() } else { text.into() }
    }

    fn name(&self, tag: &Tag) -> LocalName {
        lower_case(&self.written(tag.spelling)).into()
    }

    fn doctype(&self, declaration: &str) {
        let input = BufferQueue::default();
        input.push_back(declaration.into());
        drop(self.parser.feed(&input));
    }

    fn text(&self, text: &str) {
        for (index, piece) in text.split('\0').enumerate() {
            if index > 0 {
                drop(self.send(theirs::NullCharacterToken));
            }
            if !piece.is_empty() {
                drop(self.send(theirs::CharacterTokens(piece.into())));
            }
        }
    }

    fn start_tag(&self, tag: &Tag, tokens: &mut Tokenizer) {
        let name = self.name(tag);
        let attrs = attributes(&self.written(tag.attributes));
        let start =
            theirs::Tag { kind: TagKind::StartTag, attrs, self_closing: tag.self_closing, ..end_tag(name.clone()) };
        match self.send(theirs::TagToken(start)) {
            TokenSinkResult::RawData(kind) => {
                let text = self.written(tokens.raw_text(tag.name));
                self.text(&if kind == RawKind::Rcdata { entities::decode(&text, Place::Text) } else { text });
                self.end_tag(name);
            }
            TokenSinkResult::Plaintext => self.text(&self.written(tokens.raw_text(tag.name))),
            _ => {}
        }
    }

    fn end_tag(&self, name: LocalName) {
        drop(self.send(theirs::TagToken(end_tag(name))));
    }

    /// How many elements html5ever has open or remembers.
    fn held_elements(&self) -> usize {
        struct Counter(Cell<usize>);
        impl Tracer for Counter {
            type Handle = Rc<Element>;
            fn trace_handle(&self, _: &Rc<Element>) {
                self.0.update(|count| count + 1);
            }
        }
        let counter = Counter(Cell::new(0));
        self.parser.sink.trace_handles(&counter);
        counter.0.get()
    }

    /// Closes the inner half of the open elements if there are too many: html5ever walks them for most tags.
    fn limit_depth(&self) {
        let draft = &self.parser.sink.sink;
        let depth = draft.newest_path().count();
        if depth > MAX_DEPTH {
            let inner: Vec<_> = draft.newest_path().take(depth - MAX_DEPTH / 2).collect();
            inner.into_iter().for_each(|name| self.end_tag(name));
        }
    }
}

fn end_tag(name: LocalName) -> theirs::Tag {
    theirs::Tag { kind: TagKind::EndTag, name, self_closing: false, attrs: Vec::new(), had_duplicate_attributes: false }
}

/// A tag's attributes. html5ever copies and sorts them whenever it compares two tags, so all but the first few travel
/// as the text of one nameless attribute.
fn attributes(written: &str) -> Vec<Attribute> {
    let make = |name: &str, value: &str| Attribute {
        name: QualName::new(None, ns!(), name.into()),
        value: StrTendril::from_slice(value),
    };
    let (mut separate, mut rest) = (Vec::new(), String::new());
    for attribute in Attributes::new(written).distinct() {
        let name = lower_case(attribute.name);
        if separate.len() < SEPARATE_ATTRIBUTES {
            separate.push(make(&name, &attribute.value()));
        } else {
            write_attribute(&name, &attribute.value(), &mut rest);
        }
    }
    separate.extend((!rest.is_empty()).then(|| make("", &rest)));
    separate
}
