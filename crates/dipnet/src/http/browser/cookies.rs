//! Keeps the browser's cookies and the jar alike.

use std::collections::BTreeMap;

use encoding_rs::mem::{decode_latin1, encode_latin1_lossy};
use futures_util::future::join_all;
use serde_json::{Value, json};

use super::devtools::{DevTools, text};
use crate::fault::Fault;
use crate::http::cookies::{Cookie, Jar};

/// Past about this many cookies Chromium drops some, so a missing one need not have been removed by a page.
const CROWDED: usize = 3000;

#[derive(Default)]
pub(super) struct Mirror {
    /// The browser's cookies when they were last read, by key.
    seen: BTreeMap<String, Cookie>,
    /// How far the jar's writes have been passed on.
    cursor: u64,
}

impl Mirror {
    /// Gives the browser what is new in the jar.
    pub async fn push(&mut self, jar: &Jar, devtools: &DevTools) -> Result<(), Fault> {
        let mut cursor = self.cursor;
        let mut news = Vec::new();
        for (key, line) in jar.writes_since(&mut cursor, true) {
            match (line.as_deref().and_then(Cookie::from_line), self.seen.get(&key)) {
                (Some(cookie), seen) if seen != Some(&cookie) => news.push(cookie),
                (None, Some(seen)) => news.push(expired(seen)),
                _ => {}
            }
        }
        if !news.is_empty() {
            // One call each, since a cookie that Chromium refuses would take the others with it.
            let set = |cookie| devtools.call("", "Storage.setCookies", json!({ "cookies": [to_browser(cookie)] }));
            join_all(news.iter().map(set)).await;
            // What Chromium makes of a cookie must not come back later as if a page had done it.
            let mut held = read(devtools).await?;
            for key in news.iter().map(Cookie::key) {
                self.seen.remove(&key);
                self.seen.extend(held.remove_entry(&key));
            }
        }
        self.cursor = cursor;
        Ok(())
    }

    /// Gives the jar what pages, and the replies to their loads, have changed.
    pub async fn pull(&mut self, jar: &Jar, devtools: &DevTools) -> Result<(), Fault> {
        let before = std::mem::replace(&mut self.seen, read(devtools).await?);
        let changed = self.seen.iter().filter(|(key, cookie)| before.get(*key) != Some(cookie));
        changed.for_each(|(_, cookie)| jar.put(cookie.clone(), true));
        let removed = before.iter().filter(|(key, _)| before.len() < CROWDED && !self.seen.contains_key(*key));
        removed.for_each(|(_, cookie)| jar.put(expired(cookie), true));
        Ok(())
    }
}

fn expired(cookie: &Cookie) -> Cookie {
    Cookie { expires: Some(1), ..cookie.clone() }
}

async fn read(devtools: &DevTools) -> Result<BTreeMap<String, Cookie>, Fault> {
    let answer = devtools.call("", "Storage.getCookies", json!({})).await?;
    let cookies = answer["cookies"].as_array().into_iter().flatten().map(from_browser);
    Ok(cookies.map(|cookie| (cookie.key(), cookie)).collect())
}

fn from_browser(cookie: &Value) -> Cookie {
    let bytes = |field: &str| decode_latin1(text(&cookie[field]).as_bytes()).into_owned();
    let domain = text(&cookie["domain"]);
    Cookie {
        domain: domain.trim_start_matches('.').to_owned(),
        subdomains: domain.starts_with('.'),
        path: bytes("path"),
        secure: cookie["secure"] == true,
        http_only: cookie["httpOnly"] == true,
        expires: cookie["expires"].as_f64().filter(|expires| *expires > 0.0).map(|expires| expires as i64),
        name: bytes("name"),
        value: bytes("value"),
    }
}

fn to_browser(cookie: &Cookie) -> Value {
    let unicode = |bytes: &str| String::from_utf8_lossy(&encode_latin1_lossy(bytes)).into_owned();
    let mut param = json!({
        "domain": format!("{}{}", if cookie.subdomains { "." } else { "" }, cookie.domain),
        "path": cookie.path,
        "secure": cookie.secure,
        "httpOnly": cookie.http_only,
        "expires": cookie.expires.unwrap_or(-1),
        "name": unicode(&cookie.name),
        "value": unicode(&cookie.value),
    });
    // The jar keeps no `SameSite`, and Chromium's default would withhold the cookie from a site's API on another domain.
    if cookie.secure {
        param["sameSite"] = "None".into();
    }
    param
}
