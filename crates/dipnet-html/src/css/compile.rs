//! Selector text to matchers, with the forms that people bring from other tools and advice on those that cannot work.

use cssparser::{ParseError, ParseErrorKind};
use selectors::parser::{Component, Selector, SelectorParseErrorKind as Syntax};

use super::dialect::{Dialect, Problem};
use crate::name::{self, Name};
use crate::query::MAX_QUERY_DEPTH;

const MAX_PARTS: usize = 128;

/// What a selector gives for each element that it matches.
#[derive(PartialEq)]
pub(super) enum Target {
    Element,
    /// `p::text`
    OwnTexts,
    /// `p ::text`
    AllTexts,
    /// `a::attr(href)`
    Attribute(String),
}

/// One of the selectors between commas.
pub(super) struct Alternative {
    pub selector: Selector<Dialect>,
    /// The same with `> tbody > tr` for `> tr`. Parsers that add no `tbody` lead people to leave it out.
    pub through_tbody: Option<Selector<Dialect>>,
    /// The name that a matching HTML element must have, or [`name::OTHER`].
    pub subject: Name,
    pub uses_scope: bool,
    pub target: Target,
}

pub(super) fn compile(text: &str) -> Result<Vec<Alternative>, String> {
    let compiled = split(text).and_then(|parts| parts.iter().map(|part| alternative(part)).collect());
    compiled.map_err(|cause| if looks_like_xpath(text) { "it looks like XPath, so use xpath(…)".into() } else { cause })
}

pub(crate) fn looks_like_xpath(text: &str) -> bool {
    let text = text.trim_start().trim_start_matches('(');
    ["/", "./", "../", "@"].iter().any(|start| text.starts_with(start))
        || text.contains("[@")
        || text.contains("/text()")
}

/// Splits at the outer commas, and writes `dc|creator` as the name `dc:creator`.
fn split(text: &str) -> Result<Vec<String>, String> {
    let (mut parts, mut part) = (Vec::new(), String::new());
    let (mut depth, mut quote) = (0, None);
    let mut characters = text.chars().peekable();
    while let Some(character) = characters.next() {
        match character {
            '\\' => {
                part.extend(std::iter::once('\\').chain(characters.next()));
                continue;
            }
            _ if quote.is_some() => quote = quote.filter(|&quote| quote != character),
            '"' | '\'' => quote = Some(character),
            '/' if characters.peek() == Some(&'*') => return Err("take out the comment".into()),
            '(' | '[' if depth == MAX_QUERY_DEPTH => return Err(format!("brackets may nest {MAX_QUERY_DEPTH} deep")),
            '(' | '[' => depth += 1,
            ')' | ']' => depth = depth.checked_sub(1).ok_or(format!("`{character}` closes nothing"))?,
            ',' if depth == 0 => {
                parts.push(std::mem::take(&mut part));
                continue;
            }
            '|' if part.ends_with(char::is_alphanumeric)
                && characters.peek().is_some_and(|next| next.is_alphabetic()) =>
            {
                part.push_str("\\:");
                continue;
            }
            _ => {}
        }
        part.push(character);
    }
    if depth > 0 || quote.is_some() {
        return Err("a bracket or a quote is not closed".into());
    }
    parts.push(part);
    Ok(parts)
}

fn alternative(text: &str) -> Result<Alternative, String> {
    let (elements, target) = take_target(text.trim());
    let elements = match elements {
        "" if target != Target::Element => ":scope".into(),
        _ if elements.starts_with('>') => format!(":scope {elements}"),
        _ if elements.starts_with(['+', '~']) => {
            return Err("a selector looks below its nodes; for their siblings use xpath('following-sibling::*')".into());
        }
        _ => elements.to_owned(),
    };
    let selector = parse(&elements).map_err(|error| explain(error, &elements))?;
    // Matching takes a stack frame for each combinator.
    if count_parts(&elements) > MAX_PARTS {
        return Err(format!("it may have at most {MAX_PARTS} parts between combinators"));
    }
    let subject = selector.iter().find_map(|component| match component {
        Component::LocalName(name) => Some(name.name.known),
        _ => None,
    });
    Ok(Alternative {
        through_tbody: with_tbody(&elements).and_then(|text| parse(&text).ok()),
        subject: subject.unwrap_or(name::OTHER),
        uses_scope: elements.to_ascii_lowercase().contains(":scope"),
        selector,
        target,
    })
}

fn count_parts(text: &str) -> usize {
    text.split(|next: char| next.is_whitespace() || matches!(next, '>' | '+' | '~'))
        .filter(|part| !part.is_empty())
        .count()
}

fn parse(text: &str) -> Result<Selector<Dialect>, ParseError<Problem>> {
    cssparser::Parser::new(text).parse_entirely(|input| Selector::parse(&Dialect, input))
}

/// Takes Scrapy's `::text` or `::attr(NAME)` off the end.
fn take_target(text: &str) -> (&str, Target) {
    if let Some(elements) = text.strip_suffix("::text") {
        let bare = elements.strip_suffix('*').unwrap_or(elements);
        return match bare.trim_end() {
            trimmed if trimmed.ends_with(['>', '+', '~']) => (elements, Target::OwnTexts),
            trimmed if trimmed.is_empty() || trimmed.len() < bare.len() => (trimmed, Target::AllTexts),
            _ => (elements, Target::OwnTexts),
        };
    }
    match text.strip_suffix(')').and_then(|text| text.rsplit_once("::attr(")) {
        Some((elements, name)) => {
            (elements, Target::Attribute(name.trim().trim_matches(['"', '\'']).replace('\\', "")))
        }
        None => (text, Target::Element),
    }
}

fn with_tbody(text: &str) -> Option<String> {
    let is_row = |part: &str| {
        let rest = part.trim_start().strip_prefix("tr");
        rest.is_some_and(|rest| !rest.starts_with(|next: char| next.is_alphanumeric() || next == '-'))
    };
    let mut parts = text.split('>');
    let mut rewritten = parts.next()?.to_owned();
    for part in parts {
        let in_table =
            is_row(part) && !["tbody", "thead", "tfoot"].iter().any(|group| rewritten.trim_end().ends_with(group));
        rewritten.extend([if in_table { "> tbody >" } else { ">" }, part]);
    }
    (rewritten != text).then_some(rewritten)
}

fn explain(error: ParseError<Problem>, text: &str) -> String {
    let starts_with_digit =
        |mark: char| text.split(mark).skip(1).any(|rest| rest.starts_with(|first: char| first.is_ascii_digit()));
    match error.kind {
        ParseErrorKind::Custom(Problem::PseudoClass(name)) => match &*name {
            "eq" | "nth" | "first" | "last" | "gt" | "lt" | "even" | "odd" => format!(
                "`:{name}` is jQuery's; index the selection, as in css('li')[0], [-1] or [1:], or use :nth-child()"
            ),
            "text" | "attr" => "write two colons: `::text`, `::attr(href)`".into(),
            "hover" | "focus" | "active" | "visited" | "visible" | "hidden" | "target" => {
                format!("`:{name}` is a state of a page on screen; leave it out")
            }
            _ => format!(
                "`:{name}` is no known pseudo-class; if the colon is part of a name, write `prefix|{name}` for an XML \
                 element, or `[class~=\"prefix:{name}\"]` for a class"
            ),
        },
        ParseErrorKind::Custom(Problem::PseudoElement(name)) => {
            format!("`::{name}` is not part of the page's text; a selector may end in `::text` or `::attr(NAME)`")
        }
        ParseErrorKind::Custom(Problem::Syntax(Syntax::DanglingCombinator)) => {
            "a selector must follow `>`, `+` or `~`".into()
        }
        _ if text.is_empty() => "it is empty, or has a comma too many".into(),
        _ if text.starts_with('<') => {
            "write the element's name and attributes as in `div.name` or `a[rel=\"next\"]`".into()
        }
        _ if text.contains("!=") => "for `[a!=\"b\"]` write `:not([a=\"b\"])`".into(),
        _ if starts_with_digit('#') && !text.contains('[') => {
            "for an id that starts with a digit, write `[id=\"123\"]`".into()
        }
        _ if starts_with_digit('.') && !text.contains('[') => {
            "for a class that starts with a digit, write `[class~=\"2col\"]`".into()
        }
        _ if text.contains('=') => "put the attribute's value in quotes, as in `[href=\"/a\"]`".into(),
        _ if text.contains('[') => {
            "brackets hold an attribute; for a position write `:nth-child(2)`, or css('li')[1]".into()
        }
        _ if text.contains('/') => {
            "use `>` for a child, or xpath(…) for a path; for a class with `/`, write `[class~=\"w-1/2\"]`".into()
        }
        _ => "it is not in the form of `div.name > a[href]`".into(),
    }
}
