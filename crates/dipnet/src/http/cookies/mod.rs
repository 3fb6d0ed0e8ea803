//! The cookie jar, and the record of its changes that lets a login outlive the process.

mod cookie;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use encoding_rs::mem::decode_latin1;
use foldhash::HashMap;
use http::header::{COOKIE, SET_COOKIE};
use http::{HeaderMap, HeaderValue};
use parking_lot::RwLock;
use url::Url;

pub(super) use self::cookie::Cookie;
use crate::Error;
use crate::reply_headers::ReplyHeaders;

/// As in Chromium. Past either limit the cookie that was set longest ago goes.
const MAX_IN_DOMAIN: usize = 180;
const MAX_COOKIES: usize = 50_000;

/// Servers renew a cookie with every reply. A shift of its expiry by less than this is not worth storing.
const RENEWAL_SECONDS: u64 = 60;

/// A cookie's key, and its stored form or `None` if it was removed.
type Change = (String, Option<String>);

/// Every cookie that requests send.
#[derive(Default)]
pub(crate) struct Jar {
    store: RwLock<Store>,
    /// Lets a job without cookies pass by the lock.
    used: AtomicBool,
    last_change: AtomicU64,
}

#[derive(Default)]
struct Store {
    /// Each domain's cookies, oldest first.
    domains: HashMap<String, Vec<Cookie>>,
    /// The latest write to each key, in order, and whether it is reported as a change.
    writes: BTreeMap<u64, (Change, bool)>,
    write_of: HashMap<String, u64>,
    count: u64,
}

impl Jar {
    /// Reads a Netscape cookie file.
    pub(super) fn from_file(path: &Path) -> Result<Self, Error> {
        let usage = |cause: String| Error::Usage(format!("--cookies {}: {cause}", path.display()));
        let bytes = std::fs::read(path).map_err(|error| usage(error.to_string()))?;
        let (text, _) = crate::extract::text::decode(&bytes, None, None, None);
        let jar = Self::default();
        for (line, number) in
            decode_latin1(text.as_bytes()).lines().zip(1..).filter(|(line, _)| !Cookie::is_remark(line))
        {
            let cookie = Cookie::from_line(line).ok_or_else(|| {
                usage(match line.trim_start().starts_with(['[', '{']) {
                    true => "this is JSON; export the cookies in Netscape format (cookies.txt)".to_owned(),
                    false => format!(
                        "line {number} is not in Netscape format (domain, TRUE or FALSE, path, TRUE or FALSE, expiry, name \
                         and value, with tabs between); for NAME=VALUE pairs use -H \"Cookie: …\""
                    ),
                })
            })?;
            jar.put(cookie, false);
        }
        Ok(jar)
    }

    /// What servers have set or removed since `cursor`, which starts at 0 and is moved on.
    pub fn changes_since(&self, cursor: &mut u64) -> Vec<Change> {
        self.writes_since(cursor, false)
    }

    /// With `all`, also what was read from a file or restored.
    pub(super) fn writes_since(&self, cursor: &mut u64, all: bool) -> Vec<Change> {
        if self.last_change.load(Ordering::Acquire) <= *cursor {
            return Vec::new();
        }
        let store = self.store.read();
        let writes = store.writes.range(std::mem::replace(cursor, store.count) + 1..);
        writes.filter(|(_, (_, reported))| all || *reported).map(|(_, (change, _))| change.clone()).collect()
    }

    /// Restores what [`changes_since`](Self::changes_since) gave. These are not reported as changes.
    pub fn apply(&self, changes: impl IntoIterator<Item = Change>) {
        self.take_in(changes, false);
    }

    /// Takes over what servers have set in `other`, as if they had set it here.
    pub fn inherit(&self, other: &Self) {
        self.take_in(other.changes_since(&mut 0), true);
    }

    fn take_in(&self, changes: impl IntoIterator<Item = Change>, report: bool) {
        for (key, line) in changes {
            match line.as_deref().and_then(Cookie::from_line) {
                Some(cookie) => self.put(cookie, report),
                None => self.store.write().remove(key, report),
            }
        }
    }

    /// Keeps the cookies that a reply from `url` sets.
    pub(super) fn store(&self, url: &Url, headers: &ReplyHeaders) {
        for header in headers.get_all(SET_COOKIE) {
            if let Some(cookie) = Cookie::from_header(header, url, now()) {
                self.put(cookie, true);
            }
        }
    }

    pub(super) fn put(&self, cookie: Cookie, report: bool) {
        let mut store = self.store.write();
        store.put(cookie, report);
        self.used.store(true, Ordering::Release);
        self.last_change.store(store.count, Ordering::Release);
    }

    /// Joins any `Cookie` headers and the cookies for `url` into one. Where both hold a name, `header_wins` says which
    /// is sent.
    pub(super) fn add_header(&self, url: Option<&Url>, headers: &mut HeaderMap, header_wins: bool) {
        let used = self.used.load(Ordering::Acquire);
        if !used && headers.get_all(COOKIE).iter().nth(1).is_none() {
            return;
        }
        let lines: Vec<_> = headers.get_all(COOKIE).iter().map(|value| decode_latin1(value.as_bytes())).collect();
        let mut given = Vec::new();
        for line in &lines {
            let pairs = line.split(';').map(str::trim_ascii).filter(|pair| !pair.is_empty());
            let mut pairs = pairs.map(|pair| pair.split_once('=').unwrap_or(("", pair))).collect();
            give_way(&mut pairs, &given);
            given.append(&mut pairs);
        }
        let store = self.store.read();
        let mut kept: Vec<_> =
            url.into_iter().flat_map(|url| store.matching(url)).map(|cookie| (&*cookie.name, &*cookie.value)).collect();
        if header_wins {
            give_way(&mut kept, &given)
        } else {
            give_way(&mut given, &kept)
        }

        let mut line = Vec::new();
        for (name, value) in given.into_iter().chain(kept) {
            let parts = [if line.is_empty() { "" } else { "; " }, name, if name.is_empty() { "" } else { "=" }, value];
            line.extend(parts.into_iter().flat_map(str::chars).map(|byte| byte as u8));
        }
        if let Some(value) = HeaderValue::try_from(line).ok().filter(|value| !value.is_empty()) {
            headers.insert(COOKIE, value);
        }
    }
}

impl Store {
    /// The cookies for `url`, in the order that browsers send them: longer paths first, then older first.
    fn matching(&self, url: &Url) -> Vec<&Cookie> {
        let domains = std::iter::successors(url.host_str(), |name| url.domain().and(Some(name.split_once('.')?.1)));
        let now = now();
        let cookies = domains.filter_map(|domain| self.domains.get(domain)).flatten();
        let mut cookies: Vec<_> = cookies.filter(|cookie| !cookie.is_expired(now) && cookie.goes_to(url)).collect();
        cookies.sort_by_key(|cookie| std::cmp::Reverse(cookie.path.len()));
        cookies
    }

    fn put(&mut self, cookie: Cookie, report: bool) {
        if cookie.is_expired(now()) {
            return self.remove(cookie.key(), report);
        }
        let cookies = self.domains.entry(cookie.domain.clone()).or_default();
        match cookies.iter_mut().find(|old| old.name == cookie.name && old.path == cookie.path) {
            Some(old) => {
                let step = |cookie: &Cookie| cookie.expires.map(|expires| expires.unsigned_abs() / RENEWAL_SECONDS);
                let renewed = step(old) == step(&cookie);
                old.expires = cookie.expires;
                if renewed && *old == cookie {
                    return;
                }
                *old = cookie.clone();
            }
            None => cookies.push(cookie.clone()),
        }
        let crowd: Vec<_> = cookies.iter().filter(|_| cookies.len() > MAX_IN_DOMAIN).map(Cookie::key).collect();
        self.record((cookie.key(), Some(cookie.to_line())), report);
        if let Some(oldest) = crowd.into_iter().min_by_key(|key| self.write_of.get(key).copied()) {
            self.remove(oldest, report);
        }
        while self.writes.len() > MAX_COOKIES
            && let Some((_, ((key, _), _))) = self.writes.pop_first()
        {
            self.write_of.remove(&key);
            self.forget(&key);
        }
    }

    fn remove(&mut self, key: String, report: bool) {
        if self.forget(&key) {
            self.record((key, None), report);
        }
    }

    /// True if the cookie was there.
    fn forget(&mut self, key: &str) -> bool {
        let domain = key.split_once('\t').map_or(key, |(domain, _)| domain);
        let Some(cookies) = self.domains.get_mut(domain) else { return false };
        let found = cookies.extract_if(.., |cookie| cookie.key() == key).count() > 0;
        if cookies.is_empty() {
            self.domains.remove(domain);
        }
        found
    }

    fn record(&mut self, change: Change, report: bool) {
        self.count += 1;
        if let Some(earlier) = self.write_of.insert(change.0.clone(), self.count) {
            self.writes.remove(&earlier);
        }
        self.writes.insert(self.count, (change, report));
    }
}

/// Drops the pairs whose name is among `winners`.
fn give_way(pairs: &mut Vec<(&str, &str)>, winners: &[(&str, &str)]) {
    pairs.retain(|(name, _)| winners.iter().all(|(other, _)| name != other));
}

fn now() -> i64 {
    jiff::Timestamp::now().as_second()
}
