//! Which links a crawl follows: its scope and patterns, when two URLs are one page, and traps.

use std::sync::Arc;

use foldhash::HashSet;
use regex::Regex;
use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_64;
use url::{Position, Url};

/// Longer URLs, and deeper paths, are taken for traps.
const LONGEST_URL: usize = 4096;
const DEEPEST_PATH: usize = 32;
/// How often one folder's name may occur in a path. Dates such as `/01/01/01/` reach three.
const MOST_REPEATS: usize = 3;
/// How often one query parameter may occur with the same value, and with any.
const MOST_EQUAL_PAIRS: usize = 2;
const MOST_EQUAL_NAMES: usize = 32;
/// How many URLs may be wrapped one in another, as in `?next=/login?next=/login…`.
const MOST_NESTING: usize = 3;

/// The part of the web that a crawl keeps to.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Scope {
    host: Arc<str>,
    /// `None` for a scheme's usual port, so that a site's move from http to https stays in scope.
    port: Option<u16>,
    /// The start of every path; `None` for a whole host.
    folder: Option<Arc<str>>,
}

impl Scope {
    /// The folder that holds `url`, and all below it.
    pub fn folder(url: &Url) -> Self {
        let path = tidy_escapes(url.path());
        Self { folder: Some(path[..path.rfind('/').map_or(0, |slash| slash + 1)].into()), ..Self::host(url) }
    }

    /// All of `url`'s host.
    pub fn host(url: &Url) -> Self {
        Self { host: site(url).into(), port: url.port(), folder: None }
    }

    /// Equal for the scopes of one host, in every release.
    pub fn id(&self) -> u64 {
        XxHash3_64::oneshot(format!("{}:{}", self.host, self.port.unwrap_or(0)).as_bytes())
    }

    fn is_on_host(&self, url: &Url) -> bool {
        site(url) == &*self.host && url.port() == self.port
    }

    pub fn contains(&self, url: &Url) -> bool {
        let in_folder = |folder: &str| {
            let path = tidy_escapes(url.path());
            path.starts_with(folder) || folder.strip_suffix('/') == Some(&path)
        };
        self.is_on_host(url) && self.folder.as_deref().is_none_or(in_folder)
    }
}

/// A host's name less `www.`, since sites redirect between the two.
fn site(url: &Url) -> &str {
    let host = url.host_str().unwrap_or_default();
    host.strip_prefix("www.").unwrap_or(host)
}

/// The limits that a user sets on following links.
#[derive(Clone, Debug, Default)]
pub(crate) struct Bounds {
    pub depth: Option<u32>,
    pub include: Vec<Regex>,
    pub exclude: Vec<Regex>,
    /// The folders of a crawl's start URLs. A page is fetched once, so its links must serve all those of its host.
    pub starts: HashSet<Scope>,
}

impl Bounds {
    /// Takes in a start URL, unless only the server can tell whether it names a folder or a page.
    pub fn add_start(&mut self, url: &Url) {
        if url.path().rsplit('/').next().is_some_and(|name| name.is_empty() || name.contains('.')) {
            self.starts.insert(Scope::folder(url));
        }
    }

    fn is_in_scope(&self, scope: &Scope, url: &Url) -> bool {
        let is_below_a_start = || {
            let path = format!("{}/", tidy_escapes(url.path()));
            let mut folders = path.match_indices('/').take(DEEPEST_PATH).map(|(slash, _)| &path[..=slash]);
            folders.any(|folder| self.starts.contains(&Scope { folder: Some(folder.into()), ..scope.clone() }))
        };
        scope.contains(url) || (!self.starts.is_empty() && scope.is_on_host(url) && is_below_a_start())
    }

    /// Whether a link is followed. `include` narrows a folder's scope, and takes the place of a host's.
    pub fn admits(&self, scope: &Scope, url: &Url) -> bool {
        let text = &url[..Position::AfterQuery];
        let found = |patterns: &[Regex]| {
            // People write a pattern as the address bar shows the URL, or as the page's source does.
            let shown = || percent_encoding::percent_decode_str(text).decode_utf8_lossy();
            patterns.iter().any(|pattern| pattern.is_match(text) || (text.contains('%') && pattern.is_match(&shown())))
        };
        let wanted = if self.include.is_empty() {
            self.is_in_scope(scope, url)
        } else {
            (scope.folder.is_none() || self.is_in_scope(scope, url)) && found(&self.include)
        };
        matches!(url.scheme(), "http" | "https") && wanted && !found(&self.exclude)
    }
}

/// The URL to ask for: less its fragment, which no server sees.
pub(crate) fn normalise(mut url: Url) -> Url {
    url.set_fragment(None);
    url
}

/// Equal for URLs that name one page: fragments, needless escapes, the order of differently named query parameters,
/// and those that only track visitors make no difference. The same in every release.
pub(crate) fn fingerprint(url: &Url) -> u64 {
    let page = tidy_escapes(&url[..Position::AfterPath]);
    let query = tidy_escapes(url.query().unwrap_or_default());
    let mut pairs: Vec<&str> = query.split('&').filter(|pair| !pair.is_empty() && !is_tracking(name(pair))).collect();
    if pairs.is_empty() {
        return XxHash3_64::oneshot(page.as_bytes());
    }
    pairs.sort_by_key(|pair| name(pair));
    XxHash3_64::oneshot(format!("{page}?{}", pairs.join("&")).as_bytes())
}

fn name(pair: &str) -> &str {
    pair.split_once('=').map_or(pair, |(name, _)| name)
}

fn is_tracking(name: &str) -> bool {
    name.starts_with("utm_") || matches!(name, "gclid" | "fbclid" | "msclkid")
}

/// Decodes the escapes that RFC 3986 calls needless, and puts the others in upper case.
fn tidy_escapes(text: &str) -> std::borrow::Cow<'_, str> {
    let Some((first, rest)) = text.split_once('%') else { return text.into() };
    let mut tidy = first.to_owned();
    for piece in rest.split('%') {
        let digits = piece.get(..2).filter(|digits| digits.bytes().all(|digit| digit.is_ascii_hexdigit()));
        let byte = digits.and_then(|digits| u8::from_str_radix(digits, 16).ok());
        match byte {
            Some(byte) if byte.is_ascii_alphanumeric() || b"-._~".contains(&byte) => tidy.push(byte.into()),
            Some(byte) => tidy.push_str(percent_encoding::percent_encode_byte(byte)),
            None => tidy.push('%'),
        }
        tidy.push_str(&piece[if byte.is_some() { 2 } else { 0 }..]);
    }
    tidy.into()
}

/// Whether a URL looks like one of an endless series that a site makes by mistake, each longer than the last.
pub(crate) fn is_trap(url: &Url) -> bool {
    let segments = url.path().split('/').skip(1);
    url[..Position::AfterQuery].len() > LONGEST_URL
        || segments.clone().count() > DEEPEST_PATH
        || repeats(segments, MOST_REPEATS)
        || url.query().is_some_and(is_growing)
}

fn is_growing(query: &str) -> bool {
    let pairs = query.split(['&', '?', ';']).filter(|pair| !pair.is_empty());
    // Each wrapping escapes the last one's `%` again, or adds a `?`.
    let escaped_again =
        query.split('%').any(|piece| piece.len() - piece.trim_start_matches("25").len() >= 2 * MOST_NESTING);
    let wrappings = query.split('=').skip(1).filter(|value| value.contains('/') && value.contains('?')).count();
    escaped_again
        || wrappings >= MOST_NESTING
        || repeats(pairs.clone(), MOST_EQUAL_PAIRS)
        || repeats(pairs.map(name), MOST_EQUAL_NAMES)
}

/// Whether some item occurs more than `most` times.
fn repeats<'a>(items: impl Iterator<Item = &'a str>, most: usize) -> bool {
    let mut items: smallvec::SmallVec<[&str; 16]> = items.collect();
    items.sort_unstable();
    items.windows(most + 1).any(|run| run[0] == run[most])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn url(link: &str) -> Url {
        Url::parse("http://site.test/docs/start.html").unwrap().join(link).unwrap()
    }

    #[test]
    fn scope_and_patterns() {
        let (folder, host) = (Scope::folder(&url("")), Scope::host(&url("")));
        let patterns = |text: &str| text.split_whitespace().map(|pattern| Regex::new(pattern).unwrap()).collect();
        // Link, include, exclude; then whether a folder's scope admits it, and a host's.
        let cases = [
            ("a/b", "", "", [true, true]),
            ("/docs", "", "", [true, true]),
            ("/docs2/", "", "", [false, true]),
            ("%2e%2e/blog", "", "", [false, true]),
            ("https://www.site.test/docs/a", "", "", [true, true]),
            ("//site.test:81/docs/a", "", "", [false, false]),
            ("//cdn.site.test/docs/a", "", "", [false, false]),
            ("//cdn.site.test/docs/a", "cdn", "", [false, true]),
            ("ftp://site.test/docs/a", "docs", "", [false, false]),
            ("a", "/b$", "", [false, false]),
            ("目录#top", "目录$", "", [true, true]),
            ("a.pdf", "docs", r"\.pdf$", [false, false]),
        ];
        for (link, include, exclude, expected) in cases {
            let bounds = Bounds { include: patterns(include), exclude: patterns(exclude), ..Bounds::default() };
            assert_eq!([&folder, &host].map(|scope| bounds.admits(scope, &url(link))), expected, "{link}");
        }
        assert_eq!(folder.id(), host.id());
        assert_ne!(Scope::host(&url("http://a.test/")).id(), Scope::host(&url("http://a.test:81/")).id());
    }

    #[test]
    fn one_page_has_one_fingerprint() {
        let cases = [
            ("a#x", "HTTP://SITE.test:80/docs/./a?", true),
            ("%7ea%e4", "~%61%E4", true),
            ("?a=1&b=2", "?b=2&utm_source=x&a=1", true),
            ("?a=1&a=2", "?a=2&a=1", false),
            ("a%2Fb", "a/b", false),
            ("a", "a/", false),
            ("100%", "100%25", false),
        ];
        for (one, other, expected) in cases {
            assert_eq!(fingerprint(&url(one)) == fingerprint(&url(other)), expected, "{one} {other}");
        }
        assert_eq!(normalise(url("a?b=%7e#c")), url("a?b=%7e"));
    }

    #[test]
    fn endless_series_end() {
        let series: [fn(&Url, usize) -> String; 7] = [
            |_, _| "1/".into(),
            |_, _| "a/b/".into(),
            |_, n| format!("level{n}/"),
            |last, _| format!("?{}&sort=up", last.query().unwrap_or("")),
            |last, n| format!("?{}&page={n}", last.query().unwrap_or("")),
            |last, _| format!("/login?next={}", &last[Position::BeforePath..]),
            |last, _| {
                format!(
                    "/login?next={}",
                    url::form_urlencoded::byte_serialize(last.as_str().as_bytes()).collect::<String>()
                )
            },
        ];
        for next in series {
            let last = (0..35).fold(url(""), |last, n| last.join(&next(&last, n)).unwrap());
            assert!(is_trap(&last), "{last}");
        }
        assert!(is_trap(&url(&"x".repeat(LONGEST_URL))));
    }

    #[test]
    fn ordinary_urls_are_no_traps() {
        for link in
            ["/page/99999/", "?page=99999", "/01/01/01/", "?id=1&id=2&id=3&id=4", "?to=/a?b=50%2525", "?q=why????"]
        {
            assert!(!is_trap(&url(link)), "{link}");
        }
    }
}
