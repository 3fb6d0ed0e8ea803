//! One cookie: how it is read from `Set-Cookie` and from a Netscape file, and where it may be sent.

use encoding_rs::mem::decode_latin1;
use url::{Host, Url};

use crate::http::hop::is_within;

/// As in browsers, for the name and value together.
const MAX_BYTES: usize = 4096;

/// As in browsers, a longer `Path` is passed over.
const MAX_PATH: usize = 1024;

const HTTP_ONLY: &str = "#HttpOnly_";

/// Under a country's two letters, these labels are registries rather than sites: `co.uk`, `com.cn`.
const REGISTRIES: &str = "ac co com edu go gob gouv gov gr ltd mil ne net nhs nom or org plc sch";

/// Large hosts that give each customer a name below their own.
const SHARED_HOSTS: &str = "amazonaws.com appspot.com azurewebsites.net blogspot.com cloudfront.net firebaseapp.com fly.dev \
    github.io githubusercontent.com gitlab.io herokuapp.com myshopify.com netlify.app onrender.com pages.dev readthedocs.io \
    s3.amazonaws.com vercel.app web.app workers.dev";

/// Names and values are bytes in any encoding. They are held a character a byte, so that they go back as they came.
#[derive(Clone, Debug, PartialEq)]
pub(in crate::http) struct Cookie {
    pub domain: String,
    /// Also sent to the names below `domain`.
    pub subdomains: bool,
    pub path: String,
    pub secure: bool,
    pub http_only: bool,
    /// In Unix seconds; `None` for a session cookie.
    pub expires: Option<i64>,
    pub name: String,
    pub value: String,
}

impl Cookie {
    /// Reads a `Set-Cookie` value from `url`. `None` for one that a browser would refuse.
    pub fn from_header(header: &[u8], url: &Url, now: i64) -> Option<Self> {
        let header = decode_latin1(header);
        let (pair, attributes) = header.split_once(';').unwrap_or((&header, ""));
        let (name, value) = pair.split_once('=').unwrap_or(("", pair));
        let (name, value) = (name.trim_ascii(), value.trim_ascii());
        // The library reads the attributes alone: it refuses nameless cookies, and trims bytes that look like spaces.
        let attributes = cookie::Cookie::parse(format!("_=;{attributes}")).ok()?;
        let host = url.host_str()?;
        let domain = attributes.domain().map(str::to_ascii_lowercase).filter(|domain| !domain.is_empty());
        let domain = match domain {
            Some(domain) if url.domain().is_some() && is_within(host, &domain) && !is_public_suffix(&domain) => {
                Some(domain)
            }
            Some(domain) if domain != host => return None,
            _ => None,
        };
        let folder = url.path().rsplit_once('/').map(|(folder, _)| folder).filter(|folder| !folder.is_empty());
        let path = attributes.path().filter(|path| path.starts_with('/') && path.len() <= MAX_PATH);
        let by_age = attributes.max_age().map(|age| now.saturating_add(age.whole_seconds()));
        let cookie = Self {
            subdomains: domain.is_some(),
            domain: domain.unwrap_or_else(|| host.to_owned()),
            path: path.or(folder).unwrap_or("/").to_owned(),
            secure: attributes.secure().unwrap_or(false),
            http_only: attributes.http_only().unwrap_or(false),
            expires: by_age.or_else(|| Some(attributes.expires_datetime()?.unix_timestamp())),
            name: name.to_owned(),
            value: value.to_owned(),
        };
        let fits = (1..=MAX_BYTES).contains(&(name.chars().count() + value.chars().count()));
        let is_storable = !name.contains('\t') && !cookie.path.contains('\t');
        (fits && is_storable && cookie.earns_its_prefix(url)).then_some(cookie)
    }

    /// `__Secure-` and `__Host-` promise a site that no other host, and no plain HTTP reply, set the cookie.
    fn earns_its_prefix(&self, url: &Url) -> bool {
        let starts =
            |prefix: &str| self.name.get(..prefix.len()).is_some_and(|start| start.eq_ignore_ascii_case(prefix));
        let secure = self.secure && is_secure(url);
        if starts("__Host-") { secure && !self.subdomains && self.path == "/" } else { secure || !starts("__Secure-") }
    }

    /// Whether a line of a Netscape file is blank or a comment.
    pub fn is_remark(line: &str) -> bool {
        let line = line.trim_ascii();
        line.is_empty() || (line.starts_with('#') && !line.starts_with(HTTP_ONLY))
    }

    /// Reads a line of a Netscape file, which is also the form kept in state.
    pub fn from_line(line: &str) -> Option<Self> {
        let line = line.trim_ascii_start();
        let (http_only, line) = line.strip_prefix(HTTP_ONLY).map_or((false, line), |line| (true, line));
        // Pasting turns tabs into spaces.
        let fields: Vec<_> =
            if line.contains('\t') { line.splitn(7, '\t').collect() } else { line.split_ascii_whitespace().collect() };
        let [domain, subdomains, path, secure, expires, name, value @ ..] = &fields[..] else { return None };
        let flag = |text: &str| text.trim().to_ascii_lowercase().parse::<bool>().ok();
        let expires = if expires.is_empty() { 0.0 } else { expires.trim().parse::<f64>().ok()? };
        let host = domain.trim_start_matches('.');
        let host = host.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok()).map_or(host, |(host, _)| host);
        Some(Self {
            domain: Host::parse(host).ok()?.to_string(),
            subdomains: flag(subdomains)? || domain.starts_with('.'),
            path: (*path).to_owned(),
            secure: flag(secure)?,
            http_only,
            expires: (expires > 0.0).then_some(expires as i64),
            name: (*name).to_owned(),
            value: value.join(" ").trim_ascii().to_owned(),
        })
    }

    pub fn to_line(&self) -> String {
        let Self { domain, path, name, value, .. } = self;
        let flag = |on| if on { "TRUE" } else { "FALSE" };
        let (mark, expires) = (if self.http_only { HTTP_ONLY } else { "" }, self.expires.unwrap_or(0));
        format!("{mark}{domain}\t{}\t{path}\t{}\t{expires}\t{name}\t{value}", flag(self.subdomains), flag(self.secure))
    }

    /// What a later cookie must share with this one to replace it.
    pub fn key(&self) -> String {
        format!("{}\t{}\t{}", self.domain, self.path, self.name)
    }

    pub fn is_expired(&self, now: i64) -> bool {
        self.expires.is_some_and(|expires| expires <= now)
    }

    /// Whether it goes to `url`, whose host is this cookie's domain or lies below it.
    pub fn goes_to(&self, url: &Url) -> bool {
        let below = url.path().strip_prefix(&self.path);
        below.is_some_and(|rest| rest.is_empty() || rest.starts_with('/') || self.path.ends_with('/'))
            && (self.subdomains || url.host_str() == Some(&self.domain))
            && (!self.secure || is_secure(url))
    }
}

/// Browsers count this computer as secure.
fn is_secure(url: &Url) -> bool {
    url.scheme() == "https"
        || match url.host() {
            Some(Host::Domain(name)) => is_within(name, "localhost"),
            Some(Host::Ipv4(address)) => address.is_loopback(),
            Some(Host::Ipv6(address)) => address.is_loopback(),
            None => false,
        }
}

/// The commonest entries of the Public Suffix List.
fn is_public_suffix(domain: &str) -> bool {
    let domain = domain.trim_end_matches('.');
    let among = |names: &str, name| names.split(' ').any(|other| other == name);
    domain
        .split_once('.')
        .is_none_or(|(first, rest)| (rest.len() == 2 && among(REGISTRIES, first)) || among(SHARED_HOSTS, domain))
}
