//! Links: which attribute holds an element's address, and how a browser resolves it.

use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_8};
use url::Url;

use crate::name;
use crate::tree::{Id, Kind, Tree};

/// Where scripts that load pictures late keep the real address, the likeliest to be full size first.
const LAZY: [&str; 12] = [
    "data-original",
    "data-original-src",
    "data-actualsrc",
    "data-src",
    "data-lazy-src",
    "data-lazyload",
    "data-lazy",
    "data-lazy-img",
    "data-echo",
    "lazy-src",
    "zoomfile",
    "file",
];
const SETS: [&str; 3] = ["data-srcset", "data-lazy-srcset", "srcset"];

/// Every link gets a copy of the base, so a huge one would multiply the page.
const MAX_BASE_LENGTH: usize = 2048;

/// Resolves a link of a page in `encoding`, which is also the encoding of the link's query.
pub fn resolve(base: &Url, link: &str, encoding: &'static Encoding) -> Option<Url> {
    let options = Url::options().base_url(Some(base));
    if encoding.output_encoding() == UTF_8 {
        return options.parse(link).ok();
    }
    options.encoding_override(Some(&|query| encode_query(query, encoding))).parse(link).ok()
}

fn encode_query<'a>(query: &'a str, encoding: &'static Encoding) -> Cow<'a, [u8]> {
    let (bytes, _, has_unmappable) = encoding.encode(query);
    if !has_unmappable {
        return bytes;
    }
    // The `&#N;` that stands for such a character must not split the query.
    let escaped = |character: char| match encoding.encode(character.encode_utf8(&mut [0; 4])) {
        (_, _, true) => format!("%26%23{}%3B", u32::from(character)),
        _ => character.into(),
    };
    encoding.encode(&query.chars().map(escaped).collect::<String>()).0.into_owned().into()
}

/// The base URL that a `<base href>` sets, if it is one that links can be resolved against.
pub(crate) fn declared_base(url: &Url, href: &str, encoding: &'static Encoding) -> Option<Url> {
    resolve(url, href, encoding).filter(|base| !base.cannot_be_a_base() && base.as_str().len() <= MAX_BASE_LENGTH)
}

pub(crate) fn has_scheme(link: &str, scheme: &str) -> bool {
    link.trim_start().get(..scheme.len()).is_some_and(|start| start.eq_ignore_ascii_case(scheme))
}

/// The address that an element points to, as it is written.
pub(crate) fn address(tree: &Tree, id: Id) -> Option<Cow<'_, str>> {
    if let Some(href) = tree.attribute(id, "href").or_else(|| tree.attribute(id, "xlink:href")) {
        return Some(href);
    }
    let filled = |name: &str| tree.attribute(id, name).filter(|value| !value.trim().is_empty());
    // Some loaders use these names for a switch or a placeholder.
    let is_real =
        |value: &Cow<str>| !has_scheme(value, "data:") && !matches!(&**value, "true" | "false" | "0" | "1" | "loaded");
    let largest =
        |name: &str| filled(name).and_then(|set| largest_candidate(&set).map(|url| Cow::from(url.to_owned())));
    let node = tree.node(id);
    (LAZY.into_iter().filter_map(filled).find(is_real))
        .or_else(|| SETS.into_iter().filter_map(largest).find(is_real))
        .or_else(|| filled("src"))
        .or_else(|| match node.kind {
            Kind::Xml => filled("url").or_else(|| filled("rdf:resource")).or_else(|| feed_address(tree, id)),
            _ if node.is(name::FORM) => Some(tree.attribute(id, "action").unwrap_or_default()),
            _ if node.is(name::OBJECT) => filled("data"),
            _ => None,
        })
}

/// The address in an XML element's text, or that of an entry's own `link` or `loc`.
fn feed_address(tree: &Tree, id: Id) -> Option<Cow<'_, str>> {
    let names_address = |id: Id| matches!(tree.name(id).rsplit(':').next(), Some("link" | "loc" | "url" | "uri"));
    let own_text = |id: Id| {
        let is_leaf = tree.children(id).all(|child| !tree.node(child).is_element());
        is_leaf.then(|| tree.string_value(id)).filter(|text| {
            !text.trim().is_empty()
                && (names_address(id) || has_scheme(text, "http://") || has_scheme(text, "https://"))
        })
    };
    own_text(id).or_else(|| {
        tree.children(id)
            .filter(|&child| names_address(child) && tree.attribute(child, "rel").is_none_or(|rel| rel == "alternate"))
            .find_map(|child| tree.attribute(child, "href").or_else(|| own_text(child)))
    })
}

/// The URL of the widest or densest picture in a `srcset`.
fn largest_candidate(mut set: &str) -> Option<&str> {
    let mut best: Option<(f64, &str)> = None;
    loop {
        set = set.trim_start_matches(|character: char| character == ',' || character.is_ascii_whitespace());
        if set.is_empty() {
            return best.map(|(_, url)| url);
        }
        // A URL may hold commas; only one at its end is a separator.
        let (url, rest) = set.split_once(|character: char| character.is_ascii_whitespace()).unwrap_or((set, ""));
        let descriptor;
        (descriptor, set) = if url.ends_with(',') { ("", rest) } else { rest.split_once(',').unwrap_or((rest, "")) };
        let size = descriptor.split(['w', 'x']).next().and_then(|number| number.trim().parse().ok()).unwrap_or(1.0);
        if best.is_none_or(|(largest, _)| size > largest) {
            best = Some((size, url.trim_end_matches(',')));
        }
    }
}
