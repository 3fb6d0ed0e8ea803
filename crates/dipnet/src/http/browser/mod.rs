//! Renders a page in Chromium.
//!
//! The browser has no way to the network. Each request that a page makes is intercepted and sent by the [`Transport`],
//! so proxies, TLS settings, size limits, host limits and the private-address guard hold as for any other.

mod cookies;
mod devtools;
mod loads;
mod page;
mod process;
#[cfg(test)]
mod tests;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use encoding_rs::Encoding;
use futures_util::future::BoxFuture;
use http::header;
use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::Semaphore;
use tokio::time::timeout;
use url::Url;

use self::cookies::Mirror;
use self::devtools::{DevTools, Events, crashed, text};
use self::loads::Loads;
use self::page::Page;
use self::process::Process;
use super::{Body, How, Response, Transport};
use crate::fault::{Fault, FaultKind};
use crate::request::{Head, Outgoing, Render};
use crate::{Error, Settings};

/// How long the browser may take over its own work, such as starting, before it is taken for hung.
const PATIENCE: Duration = Duration::from_secs(60);

/// A tab is used again, which spares starting a process, but not for so long that leaks add up.
const PAGES_A_TAB: u32 = 100;

/// Whoever keeps the hosts' limits.
pub(crate) trait Turns: Sync {
    /// Waits for a turn on a URL's host, which lasts until what it gives is dropped.
    fn wait(&self, url: &Url) -> BoxFuture<'_, Box<dyn Send>>;
}

/// A page that has been fetched, and how to render it.
pub(crate) struct Visit<'a> {
    pub request: &'a Outgoing,
    pub head: Head,
    pub html: Bytes,
    pub encoding: &'static Encoding,
    pub render: &'a Render,
    /// Its `may_follow` is asked when the page moves on to another.
    pub how: &'a How<'a>,
    pub turns: &'a dyn Turns,
}

/// One browser, started on first need and again after a crash.
pub(super) struct Browser {
    program: Option<PathBuf>,
    user_agent: String,
    running: tokio::sync::Mutex<Option<Arc<Running>>>,
    tabs: Semaphore,
}

struct Running {
    devtools: Arc<DevTools>,
    idle: Mutex<Vec<Tab>>,
    cookies: tokio::sync::Mutex<Mirror>,
    process: Process,
}

/// Closes when dropped.
struct Tab {
    devtools: Arc<DevTools>,
    /// Also the id of its top frame.
    target: String,
    session: String,
    events: Option<Events>,
    pages: u32,
}

impl Transport {
    /// Says how to install a browser, if none is to be found.
    pub fn check_browser(&self) -> Result<(), Error> {
        process::find(self.browser.program.as_deref()).map(drop).map_err(Error::Usage)
    }

    /// Runs a page's scripts, and gives the DOM that results, in UTF-8.
    pub async fn render(&self, visit: Visit<'_>) -> Result<Response, Fault> {
        let _permit = self.browser.tabs.acquire().await;
        let running = self.browser.running().await?;
        let mut tab = running.own_work(running.tab()).await?;
        running.own_work(async { running.cookies.lock().await.push(&self.jar, &running.devtools).await }).await?;

        let mut events = tab.events.take().ok_or_else(|| crashed("the tab has closed"))?;
        let loads = Loads::new(self, &visit, &tab);
        let page = Page { tab: &tab, loads: &loads, limits: self.limits, max_size: self.max_size };
        let rendered = tokio::select! {
            fault = loads.serve(&mut events) => Err(fault),
            rendered = page.render(visit.render) => rendered,
        };
        let (url, html) = rendered.map_err(|fault| loads.blame(fault))?;
        let mut head = loads.into_head(&url);
        running.own_work(async { running.cookies.lock().await.pull(&self.jar, &running.devtools).await }).await?;
        running.keep(tab, events).await;

        // These describe the bytes that were sent, and would invite ranges of them.
        let stale = [
            header::CONTENT_LENGTH,
            header::CONTENT_ENCODING,
            header::ACCEPT_RANGES,
            header::ETAG,
            header::LAST_MODIFIED,
        ];
        head.headers.revise(&stale, header::CONTENT_TYPE, "text/html; charset=utf-8");
        Ok(self.in_memory(head, html.into()))
    }

    /// A response whose body has been read already.
    pub fn in_memory(&self, head: Head, bytes: Bytes) -> Response {
        Response { head, body: Body::in_memory(bytes, self.limits.start()) }
    }
}

impl Browser {
    pub fn new(settings: &Settings) -> Self {
        // A tab mostly waits, for the network or for quiet, so there are more tabs than threads.
        let tabs = settings.threads.unwrap_or(0).saturating_mul(2).clamp(8, 32);
        let (program, user_agent) = (settings.browser.clone(), settings.user_agent().to_owned());
        Self { program, user_agent, running: tokio::sync::Mutex::default(), tabs: Semaphore::new(tabs) }
    }

    async fn running(&self) -> Result<Arc<Running>, Fault> {
        let mut current = self.running.lock().await;
        if let Some(running) = current.as_ref().filter(|running| running.devtools.is_open()) {
            return Ok(running.clone());
        }
        *current = None;
        let program =
            process::find(self.program.as_deref()).map_err(|message| Fault::new(FaultKind::Connect, message))?;
        let failed =
            |cause: String| Fault::new(FaultKind::Connect, format!("cannot start {}: {cause}", program.display()));
        let (process, socket) =
            Process::start(&program, &self.user_agent).map_err(|error| failed(error.to_string()))?;
        let devtools = Arc::new(DevTools::new(socket));
        let running = Running { devtools, idle: Mutex::default(), cookies: tokio::sync::Mutex::default(), process };
        let first_call = running.devtools.call("", "Browser.setDownloadBehavior", json!({ "behavior": "deny" }));
        running.own_work(first_call).await.map_err(|_| failed(running.process.last_words()))?;
        Ok(current.insert(Arc::new(running)).clone())
    }
}

impl Running {
    /// Awaits what no page can hold up. If that takes too long, the next page gets a new browser.
    async fn own_work<T>(&self, work: impl Future<Output = Result<T, Fault>>) -> Result<T, Fault> {
        timeout(PATIENCE, work).await.unwrap_or_else(|_| {
            self.devtools.close();
            Err(crashed("the browser stopped answering"))
        })
    }

    async fn tab(&self) -> Result<Tab, Fault> {
        if let Some(tab) = self.idle.lock().pop() {
            return Ok(tab);
        }
        let devtools = self.devtools.clone();
        let created =
            devtools.call("", "Target.createTarget", json!({ "url": "about:blank", "newWindow": true })).await?;
        let target = text(&created["targetId"]).to_owned();
        let mut tab = Tab { devtools, target, session: String::new(), events: None, pages: 0 };
        let attach = json!({ "targetId": tab.target, "flatten": true });
        tab.session = text(&self.devtools.call("", "Target.attachToTarget", attach).await?["sessionId"]).to_owned();
        tab.events = Some(self.devtools.listen(&tab.session));
        tab.tell("Page.enable", json!({}));
        tab.tell("Emulation.setFocusEmulationEnabled", json!({ "enabled": true }));
        tab.call("Fetch.enable", json!({})).await?;
        Ok(tab)
    }

    /// Empties a tab, so that its page runs no longer, and keeps it for the next. One that resists is closed.
    async fn keep(&self, mut tab: Tab, mut events: Events) {
        tab.pages += 1;
        let empty = tab.call("Page.navigate", json!({ "url": "about:blank" }));
        if tab.pages < PAGES_A_TAB && matches!(timeout(Duration::from_secs(2), empty).await, Ok(Ok(_))) {
            while events.try_recv().is_ok() {}
            tab.events = Some(events);
            self.idle.lock().push(tab);
        }
    }
}

impl Tab {
    fn call(
        &self,
        method: &'static str,
        params: serde_json::Value,
    ) -> impl Future<Output = Result<serde_json::Value, Fault>> + use<> {
        self.devtools.call(&self.session, method, params)
    }

    fn tell(&self, method: &'static str, params: serde_json::Value) {
        self.devtools.tell(&self.session, method, params);
    }
}

impl Drop for Tab {
    fn drop(&mut self) {
        self.devtools.tell("", "Target.closeTarget", json!({ "targetId": self.target }));
    }
}
