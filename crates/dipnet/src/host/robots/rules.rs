//! Reads robots.txt by RFC 9309, forgiving the mistakes that Google forgives.

use memchr::memmem;
use url::{Position, Url};

use crate::host::Seconds;

/// What lies beyond is ignored.
pub(super) const SIZE_LIMIT: usize = 500 * 1024;

#[derive(Clone, Copy, PartialEq)]
enum Field {
    Agent,
    Allow,
    Disallow,
    CrawlDelay,
    Sitemap,
}

/// How each field's name may begin, common misspellings included.
const NAMES: [(Field, &[&str]); 5] = [
    (Field::Agent, &["user-agent", "useragent", "user agent"]),
    (Field::Allow, &["allow"]),
    (Field::Disallow, &["disallow", "dissallow", "dissalow", "disalow", "diasllow", "disallaw"]),
    (Field::CrawlDelay, &["crawl-delay", "crawldelay", "crawl delay"]),
    (Field::Sitemap, &["sitemap", "site-map"]),
];

#[derive(Debug)]
struct Rule {
    pattern: Box<[u8]>,
    allows: bool,
}

/// The rules for one crawler. The default allows everything.
#[derive(Debug, Default)]
pub(crate) struct Rules {
    /// The first that matches decides.
    rules: Vec<Rule>,
    pub crawl_delay: Seconds,
}

impl Rules {
    /// The groups that name `agent`, merged; failing those, the groups for `*`.
    pub fn parse(text: &[u8], agent: &str) -> Self {
        let names = own_names(agent);
        let (mut own, mut general, mut is_named) = (Self::default(), Self::default(), false);
        let (mut for_us, mut for_all, mut in_rules) = (false, false, false);
        for (field, value) in lines(text) {
            if field == Field::Agent {
                if std::mem::take(&mut in_rules) {
                    (for_us, for_all) = (false, false);
                }
                for_all |= value.split(u8::is_ascii_whitespace).next() == Some(b"*");
                for_us |= names.iter().any(|name| name.eq_ignore_ascii_case(product(value)));
                is_named |= for_us;
                continue;
            }
            in_rules |= matches!(field, Field::Allow | Field::Disallow);
            if for_us {
                own.add(field, value);
            } else if for_all {
                general.add(field, value);
            }
        }
        let mut chosen = if is_named { own } else { general };
        chosen.rules.sort_by_key(|rule| std::cmp::Reverse((rule.pattern.len(), rule.allows)));
        chosen
    }

    fn add(&mut self, field: Field, value: &[u8]) {
        match field {
            Field::Allow | Field::Disallow if !value.is_empty() => {
                let (pattern, allows) = (canonical(value), field == Field::Allow);
                // Allowing a folder's index page allows the folder's own URL.
                let folder = pattern.iter().rposition(|&byte| byte == b'/').map(|slash| pattern.split_at(slash + 1));
                if let Some((folder, _)) = folder.filter(|(_, name)| allows && name.starts_with(b"index.htm")) {
                    self.rules.push(Rule { pattern: [folder, b"$"].concat().into(), allows });
                }
                self.rules.push(Rule { pattern: pattern.into(), allows });
            }
            Field::CrawlDelay => {
                let delay = str::from_utf8(value).ok().and_then(|text| text.parse::<Seconds>().ok());
                self.crawl_delay = self.crawl_delay.max(delay.filter(|delay| delay.is_finite()).unwrap_or(0.0));
            }
            _ => {}
        }
    }

    pub fn allow(&self, url: &Url) -> bool {
        let target = &url[Position::BeforePath..Position::AfterQuery];
        if self.rules.is_empty() || target == "/robots.txt" {
            return true;
        }
        let target = canonical(target.as_bytes());
        self.rules.iter().find(|rule| matches(&rule.pattern, &target)).is_none_or(|rule| rule.allows)
    }
}

/// The URLs on the `Sitemap` lines, as written.
pub(crate) fn sitemaps(robots_txt: &[u8]) -> Vec<String> {
    let named = lines(robots_txt).filter(|(field, value)| *field == Field::Sitemap && !value.is_empty());
    named.map(|(_, value)| String::from_utf8_lossy(value).into_owned()).collect()
}

fn lines(mut text: &[u8]) -> impl Iterator<Item = (Field, &[u8])> {
    let is_break = |byte: &u8| matches!(byte, b'\n' | b'\r');
    if text.len() > SIZE_LIMIT {
        // Half a rule would match more than the whole.
        text = &text[..text[..SIZE_LIMIT].iter().rposition(is_break).unwrap_or(0)];
    }
    let mark = text.iter().zip(b"\xEF\xBB\xBF").take_while(|(byte, mark)| byte == mark).count();
    text[mark..].split(is_break).filter_map(|line| {
        let line = line.split(|&byte| byte == b'#').next()?.trim_ascii();
        let colon = line.iter().position(|&byte| byte == b':');
        let (name, value) = line.split_at(colon.or_else(|| line.iter().position(u8::is_ascii_whitespace))?);
        let value = value[1..].trim_ascii();
        if colon.is_none() && value.iter().any(u8::is_ascii_whitespace) {
            return None;
        }
        let begins = |known: &&str| name.get(..known.len()).is_some_and(|it| it.eq_ignore_ascii_case(known.as_bytes()));
        NAMES.iter().find(|(_, spellings)| spellings.iter().any(begins)).map(|(field, _)| (*field, value))
    })
}

/// The name in `FooBot/1.2`.
fn product(agent: &[u8]) -> &[u8] {
    let is_name = |byte: &&u8| byte.is_ascii_alphabetic() || matches!(byte, b'-' | b'_');
    &agent[..agent.iter().take_while(is_name).count()]
}

/// The first name in a `User-Agent`, and the one in `Mozilla/5.0 (compatible; FooBot/1.2)`.
fn own_names(agent: &str) -> Vec<&[u8]> {
    let names = [Some(agent), agent.split_once("compatible;").map(|(_, rest)| rest)];
    names.into_iter().flatten().map(|name| product(name.trim().as_bytes())).filter(|name| !name.is_empty()).collect()
}

/// Escapes in upper case, and for every byte that a URL cannot hold as it is, so that a rule and a URL compare.
fn canonical(text: &[u8]) -> Vec<u8> {
    let mut out = Vec::with_capacity(text.len());
    let mut digits = 0;
    for (at, &byte) in text.iter().enumerate() {
        if digits > 0 {
            digits -= 1;
            out.push(byte.to_ascii_uppercase());
        } else if !byte.is_ascii_graphic() || b"\"'<>`{}".contains(&byte) {
            out.extend_from_slice(percent_encoding::percent_encode_byte(byte).as_bytes());
        } else {
            if byte == b'%' && text.get(at + 1..at + 3).is_some_and(|pair| pair.iter().all(u8::is_ascii_hexdigit)) {
                digits = 2;
            }
            out.push(byte);
        }
    }
    out
}

/// Takes the earliest place for each piece between stars, which is never wrong and needs no backtracking.
fn matches(pattern: &[u8], target: &[u8]) -> bool {
    let (pattern, to_end) = pattern.strip_suffix(b"$").map_or((pattern, false), |pattern| (pattern, true));
    let mut pieces = pattern.split(|&byte| byte == b'*');
    let Some(mut rest) = pieces.next().and_then(|first| target.strip_prefix(first)) else { return false };
    if to_end {
        let Some(last) = pieces.next_back() else { return rest.is_empty() };
        let Some(before) = rest.strip_suffix(last) else { return false };
        rest = before;
    }
    pieces.try_fold(rest, |rest, piece| Some(&rest[memmem::find(rest, piece)? + piece.len()..])).is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn allows(text: &str, agent: &str, target: &str) -> bool {
        Rules::parse(text.as_bytes(), agent).allow(&Url::parse(&format!("http://site.test{target}")).unwrap())
    }

    #[test]
    fn the_longest_matching_rule_decides() {
        let cases = [
            ("Disallow: /a", "/ab?c", false),
            ("Disallow: /a", "/A", true),
            ("Disallow:", "/a", true),
            ("Disallow: /\nAllow: /a/", "/a/b", true),
            ("Disallow: /a\nAllow: /a", "/a", true),
            ("Disallow: /*.pdf$", "/a.pdf.pdf", false),
            ("Disallow: /*.pdf$", "/a.pdf?x", true),
            ("Disallow: /ab*b$", "/ab", true),
            ("Disallow: /a$b", "/a$b", false),
            ("Disallow: /*?*sort=", "/list?page=2&sort=up", false),
            ("Disallow: /目录", "/%e7%9b%ae%e5%bd%95/1", false),
            ("Disallow: /a b", "/a%20b", false),
            ("Disallow: /a%2Fb", "/a/b", true),
            ("Disallow: /\nAllow: /a/index.html", "/a/", true),
            ("Disallow: /", "/robots.txt", true),
            ("dissallow /a # no colon\r", "/a", false),
        ];
        for (rules, target, expected) in cases {
            assert_eq!(
                allows(&format!("\u{feff}User-agent: *\n{rules}"), "dipnet", target),
                expected,
                "{rules} {target}"
            );
        }
    }

    #[test]
    fn groups_that_name_us_replace_the_general_one() {
        let text = "User-agent: *\nDisallow: /a\nCrawl-delay: 9\n\nUser-agent: x\nUser-agent: DipNet/2\nDisallow: /b\n\
                    Sitemap: http://site.test/map.xml\nUser-agent: dipnet\nDisallow: /c\nCrawl-delay: 1.5";
        for (agent, expected, delay) in [
            ("dipnet/0.1", [true, false, false], 1.5),
            ("Mozilla/5.0 (compatible; dipnet/0.1)", [true, false, false], 1.5),
            ("dipnet-news", [false, true, true], 9.0),
        ] {
            assert_eq!(["/a", "/b", "/c"].map(|target| allows(text, agent, target)), expected, "{agent}");
            assert_eq!(Rules::parse(text.as_bytes(), agent).crawl_delay, delay);
        }
        assert_eq!(sitemaps(text.as_bytes()), ["http://site.test/map.xml"]);
    }

    #[test]
    fn huge_files_and_many_stars_are_bounded() {
        let stars = format!("User-agent: *\nDisallow: /{}b", "*a".repeat(1000));
        assert!(allows(&stars, "dipnet", &format!("/{}", "a".repeat(4000))));
        let long = format!("User-agent: *\nDisallow: /a\n{}\nDisallow: /b", "#".repeat(SIZE_LIMIT));
        assert_eq!(["/a", "/b"].map(|target| allows(&long, "dipnet", target)), [false, true]);
    }
}
