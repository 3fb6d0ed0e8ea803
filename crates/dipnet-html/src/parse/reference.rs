//! Holds our parsers to html5ever's answers, for tests and fuzzing.

use std::rc::Rc;

use html5ever::TokenizerResult;
use html5ever::interface::TreeSink;
use html5ever::tokenizer::{BufferQueue, Token, TokenSink, TokenSinkResult, Tokenizer, TokenizerOpts};
use html5ever::tree_builder::TreeBuilder;

use super::draft::{Draft, Element};
use super::{direct, general, prepare};
use crate::tree::{Id, Kind, Tree};

/// Panics if one of our parsers reads `page` otherwise than html5ever. Tells whether the direct parser took it.
pub fn assert_same_as_html5ever(page: &str) -> bool {
    let Ok(prepared) = prepare(page) else { return false };
    let expected = html5ever_tree(page.strip_prefix('\u{feff}').unwrap_or(page));
    let is_too_deep = (0..expected.nodes.len() as Id).any(|id| expected.ancestors(id).nth(super::MAX_DEPTH).is_some());
    let expected = outline(&expected);
    let check = |parser: &str, tree: Tree| {
        let found = outline(&tree);
        let at = found.iter().zip(&expected).take_while(|(found, expected)| found == expected).count();
        assert_eq!(found.get(at), expected.get(at), "the {parser} parser differs at node {at} of {page:.2000?}");
    };
    if let (Ok(tree), false) = (general::parse(&prepared), is_too_deep) {
        check("general", tree);
    }
    direct::parse(&prepared).map(|tree| check("direct", tree)).is_ok()
}

/// html5ever's own tokenizer and tree builder, less two departures from the standard: it would drop a byte order mark
/// that follows a script, and keep the line break after `<pre>` if a parse error is reported in between.
fn html5ever_tree(page: &str) -> Tree {
    let builder = WithoutErrors(TreeBuilder::new(Draft::new(), Default::default()));
    let tokenizer = Tokenizer::new(builder, TokenizerOpts { discard_bom: false, ..Default::default() });
    let input = BufferQueue::default();
    input.push_back(page.into());
    while !matches!(tokenizer.feed(&input), TokenizerResult::Done) {}
    tokenizer.end();
    tokenizer.sink.0.sink.finish()
}

struct WithoutErrors(TreeBuilder<Rc<Element>, Draft>);

impl TokenSink for WithoutErrors {
    type Handle = Rc<Element>;

    fn process_token(&self, token: Token, line: u64) -> TokenSinkResult<Self::Handle> {
        if let Token::ParseError(_) = token { TokenSinkResult::Continue } else { self.0.process_token(token, line) }
    }

    fn adjusted_current_node_present_but_not_in_html_namespace(&self) -> bool {
        self.0.adjusted_current_node_present_but_not_in_html_namespace()
    }
}

/// All that can be read from each node.
fn outline(tree: &Tree) -> Vec<String> {
    let describe = |id: Id| {
        let node = tree.node(id);
        let content = if node.is_element() {
            let attributes =
                tree.attributes(id).distinct().map(|each| (tree.attribute_name(id, each.name), each.value()));
            format!("{} {:?}", tree.name(id), attributes.collect::<Vec<_>>())
        } else {
            format!("{:?}", tree.content(id))
        };
        let kind = if node.is_text() { Kind::Text } else { node.kind };
        format!("{kind:?} {content} in {} to {}", node.parent, node.end)
    };
    (0..tree.nodes.len() as Id).map(describe).chain([format!("quirks: {}", tree.source.quirks)]).collect()
}
