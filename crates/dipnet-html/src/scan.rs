//! What a crawl needs of a page, read from its tokens without building a tree.

use std::borrow::Cow;

use encoding_rs::Encoding;
use foldhash::{HashSet, HashSetExt};
use url::Url;

use crate::parse::MAX_LENGTH;
use crate::parse::attributes::Attributes;
use crate::parse::entities::{self, Place};
use crate::parse::tokenizer::{Tag, Token, Tokenizer};
use crate::render::text::fold;
use crate::{link, name};

/// A page's title and links.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Page {
    /// The first `title`, with white space folded.
    pub title: Option<String>,
    /// The HTTP and HTTPS targets of `a`, `area`, `frame`, `iframe` and a refresh, in order and without fragments.
    /// Links that are written alike appear once.
    pub links: Vec<Url>,
    /// Whether a robots meta tag asks that the links not be followed.
    pub nofollow: bool,
}

#[derive(Default)]
struct Scanner<'a> {
    page: Page,
    base: Option<Cow<'a, str>>,
    targets: Vec<Cow<'a, str>>,
    seen: HashSet<Cow<'a, str>>,
    /// How many `svg` and `math` elements are open. Inside them `title`, `style` and `script` are plain elements.
    foreign_depth: usize,
}

/// Reads the title and the links of the HTML page at `url`, which was sent in `encoding`.
pub fn scan_page(text: &str, url: &Url, encoding: &'static Encoding) -> Page {
    let text = &text[..text.floor_char_boundary(MAX_LENGTH)];
    let mut scanner = Scanner { seen: HashSet::with_capacity(56), ..Scanner::default() };
    let mut tokens = Tokenizer::new(text);
    loop {
        match tokens.next(|| scanner.foreign_depth > 0) {
            Token::Start(tag) => scanner.start_tag(text, &tag, &mut tokens),
            Token::End(Tag { name: name::SVG | name::MATH, .. }) => {
                scanner.foreign_depth = scanner.foreign_depth.saturating_sub(1);
            }
            Token::Finished => break,
            _ => {}
        }
    }
    let declared = scanner.base.and_then(|href| link::declared_base(url, &href, encoding));
    let base = declared.as_ref().unwrap_or(url);
    let resolved = scanner.targets.iter().filter_map(|target| link::resolve(base, target, encoding));
    let mut room = MAX_LENGTH;
    let bounded = resolved.take_while(|link| {
        room = room.saturating_sub(link.as_str().len());
        room > 0
    });
    Page { links: bounded.filter(|link| matches!(link.scheme(), "http" | "https")).collect(), ..scanner.page }
}

impl<'a> Scanner<'a> {
    #[inline(always)]
    fn start_tag(&mut self, text: &'a str, tag: &Tag, tokens: &mut Tokenizer) {
        let attributes = || Attributes::new(&text[tag.attributes.range()]);
        if self.foreign_depth > 0 && name::classes(tag.name) & name::BREAKOUT != 0 {
            self.foreign_depth = 0;
        }
        match tag.name {
            name::A | name::AREA => self.add(attributes().get("href")),
            name::SVG | name::MATH => self.foreign_depth += usize::from(!tag.self_closing),
            _ if self.foreign_depth > 0 => {}
            name::FRAME => self.add(attributes().get("src")),
            name::IFRAME => {
                self.add(attributes().get("src"));
                tokens.raw_text(tag.name);
            }
            name::BASE if self.base.is_none() => self.base = attributes().get("href"),
            name::META => self.meta(attributes()),
            name::TITLE => {
                let title = &text[tokens.raw_text(tag.name).range()];
                self.page.title.get_or_insert_with(|| fold(&entities::decode(title, Place::Text)));
            }
            // Not `noscript` and `noframes`: their links are meant for a reader like this one.
            name::SCRIPT | name::STYLE | name::TEXTAREA | name::XMP | name::NOEMBED | name::PLAINTEXT => {
                tokens.raw_text(tag.name);
            }
            _ => {}
        }
    }

    fn meta(&mut self, attributes: Attributes<'a>) {
        let says =
            |name, value| attributes.clone().get(name).is_some_and(|found| found.trim().eq_ignore_ascii_case(value));
        let content = || attributes.clone().get("content").unwrap_or_default();
        if says("name", "robots") {
            let forbids = |rule: &str| rule.eq_ignore_ascii_case("nofollow") || rule.eq_ignore_ascii_case("none");
            // A rule with a value, such as `max-image-preview: none`, is not about links.
            let content = content();
            let mut rules =
                content.split([',', ';']).filter(|rule| !rule.contains(':')).flat_map(str::split_whitespace);
            self.page.nofollow |= rules.any(forbids);
        } else if says("http-equiv", "refresh") {
            self.add(refresh_target(&content()).map(|target| target.to_owned().into()));
        }
    }

    fn add(&mut self, link: Option<Cow<'a, str>>) {
        let Some(link) = link else { return };
        let end = memchr::memchr(b'#', link.as_bytes()).unwrap_or(link.len());
        let target: Cow<str> = match link {
            // Spaces before a fragment belong to the URL, and would be trimmed from its end.
            _ if end < link.len() && link[..end].ends_with(' ') && !link[..end].trim().is_empty() => {
                format!("{}%20", &link[..end - 1]).into()
            }
            Cow::Borrowed(link) => link[..end].into(),
            Cow::Owned(link) => link[..end].to_owned().into(),
        };
        if self.seen.insert(target.clone()) {
            self.targets.push(target);
        }
    }
}

/// The address in `5; url='next.html'`.
fn refresh_target(content: &str) -> Option<&str> {
    let rest =
        content.trim_start().trim_start_matches(|character: char| character.is_ascii_digit() || character == '.');
    let rest = rest.strip_prefix([';', ',', ' ', '\t', '\n'])?.trim_start_matches([';', ',', ' ', '\t', '\n']);
    let labelled = link::has_scheme(rest, "url").then(|| rest.trim_start()[3..].trim_start().strip_prefix('='));
    let rest = labelled.flatten().unwrap_or(rest).trim_start();
    match rest.chars().next()? {
        quote @ ('"' | '\'') => rest[1..].split(quote).next(),
        _ => Some(rest),
    }
}
