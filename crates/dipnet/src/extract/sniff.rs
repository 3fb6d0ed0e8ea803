//! What a body is, going by its first bytes, since servers often name the wrong type.

use super::json;

/// All that is looked at, so that the start of a streamed file gives the same answer as the whole.
const WINDOW: usize = 4096;

const HTML_TAGS: [&str; 24] = [
    "html", "head", "body", "script", "meta", "title", "link", "style", "div", "p", "a", "b", "br", "h1", "h2", "h3",
    "table", "center", "font", "span", "pre", "iframe", "form", "img",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Content {
    /// Nothing, or white space.
    Blank,
    Html,
    Svg,
    Xml,
    Json,
    /// A format known by its signature, with its usual extension.
    Signed(&'static str),
    Unknown,
}

pub(super) fn sniff(body: &[u8]) -> Content {
    let start = &body[..body.len().min(WINDOW)];
    let signed = infer::get(start).filter(|kind| kind.matcher_type() != infer::MatcherType::Text);
    let signed = signed.map(|kind| kind.extension());
    // Decoding a picture as text would cost as much as saving it.
    if is_binary(start) && encoding_rs::Encoding::for_bom(start).is_none() {
        return signed.map_or(Content::Unknown, Content::Signed);
    }
    // All markup is ASCII, so any decoding that keeps ASCII will do.
    let (text, _, malformed) = encoding_rs::UTF_8.decode(start);
    let binary = is_binary(text.as_bytes());
    // A text may well begin with "BM" or "MZ".
    if let Some(extension) = signed
        && (binary
            || !text.starts_with(|c: char| c.is_ascii()) && malformed
            || ["pdf", "gif", "rtf"].contains(&extension))
    {
        return Content::Signed(extension);
    }
    match text.trim_start_matches(|c: char| c.is_whitespace() || c == '\u{feff}') {
        _ if binary => Content::Unknown,
        "" if body.len() < WINDOW => Content::Blank,
        text if text.starts_with('<') => markup(text),
        text if opens_json(json::unwrap(text)) => Content::Json,
        _ => Content::Unknown,
    }
}

fn is_binary(bytes: &[u8]) -> bool {
    bytes.iter().any(|byte| matches!(byte, 0..=8 | 0x0E..=0x1A | 0x1C..=0x1F))
}

/// Whether a body of no known kind still reads as a server's message: loose markup, a page after a warning, or `null`.
pub(super) fn is_message(body: &[u8]) -> bool {
    let start = body[..body.len().min(WINDOW)].trim_ascii();
    let has = |part: &[u8]| start.windows(part.len()).any(|window| window.eq_ignore_ascii_case(part));
    !is_binary(start) && (start == b"null" || has(b"<html") || (start.starts_with(b"<") && has(b"</")))
}

fn opens_json(text: &str) -> bool {
    match text.split_at_checked(1) {
        Some(("{", rest)) => rest.trim_start().starts_with(['"', '}']),
        Some(("[", rest)) => rest.trim_start().starts_with(['{', '[', '"', ']']) || json::parse(text).is_ok(),
        _ => false,
    }
}

/// Tells markup by its doctype or first element.
fn markup(mut text: &str) -> Content {
    let mut declared_xml = false;
    while text.starts_with("<!--") || text.starts_with("<?") {
        declared_xml |= text.starts_with("<?xml");
        let end = if text.starts_with("<?") { ">" } else { "-->" };
        text = text.split_once(end).map_or("", |(_, rest)| rest.trim_start());
    }
    let mut words = text.get(1..).unwrap_or_default().split(|c: char| c.is_whitespace() || c == '>' || c == '/');
    let name = words.find(|word| !word.is_empty() && !word.eq_ignore_ascii_case("!doctype")).unwrap_or_default();
    match name.to_ascii_lowercase().as_str() {
        "html" => Content::Html,
        "svg" => Content::Svg,
        "rss" | "feed" | "urlset" | "sitemapindex" => Content::Xml,
        _ if declared_xml => Content::Xml,
        name if HTML_TAGS.contains(&name) => Content::Html,
        _ => Content::Unknown,
    }
}
