//! Takes a tab through one page: open it, wait, scroll, and read its DOM.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::Tab;
use super::devtools::{crashed, text};
use super::loads::Loads;
use crate::fault::{Fault, FaultKind, Retry};
use crate::http::body::{MAX_IN_MEMORY, too_large};
use crate::http::clock::Limits;
use crate::request::Render;

/// A network that has been idle this long is quiet. Playwright and Puppeteer use the same.
const QUIET: Duration = Duration::from_millis(500);
const TICK: Duration = Duration::from_millis(25);

/// Resolves once the document is parsed and has the element: with true if that needed no wait.
const WAIT: &str = "selector => new Promise(resolve => {
    const ready = () => document.querySelector(selector) && document.readyState != 'loading' && location.href != 'about:blank';
    if (ready()) return resolve(true);
    const look = () => ready() && (observer.disconnect(), clearInterval(timer), resolve(false));
    const observer = new MutationObserver(look), timer = setInterval(look, 100);
    observer.observe(document, { childList: true, subtree: true, attributes: true });
    document.addEventListener('readystatechange', look);
})";

/// Lists often scroll in a box of their own. The event is for a page that is too short to scroll.
const SCROLL: &str = "() => {
    for (const box of document.querySelectorAll('*')) box.scrollTo({ top: box.scrollHeight, behavior: 'instant' });
    document.dispatchEvent(new Event('scroll', { bubbles: true }));
}";

const SIZE: &str = "() => [document.documentElement.scrollHeight, document.getElementsByTagName('*').length]";

const READ: &str = "limit => {
    const doctype = document.doctype ? new XMLSerializer().serializeToString(document.doctype) : '';
    const html = doctype + (document.documentElement?.outerHTML ?? '');
    try { sessionStorage.clear() } catch {}
    return [location.href, html.length > limit ? null : html.toWellFormed()];
}";

pub(super) struct Page<'a> {
    pub tab: &'a Tab,
    pub loads: &'a Loads<'a>,
    pub limits: Limits,
    pub max_size: Option<u64>,
}

impl Page<'_> {
    /// The page's last URL, and its DOM.
    pub async fn render(&self, render: &Render) -> Result<(String, String), Fault> {
        self.limits.start().within_deadline(self.steer(render)).await?
    }

    async fn steer(&self, render: &Render) -> Result<(String, String), Fault> {
        let open = self.tab.call("Page.navigate", json!({ "url": self.loads.address() }));
        if let Some(error) = self.within("the page did not open", open).await?["errorText"].as_str() {
            return Err(crashed(&format!("the browser cannot open the page: {error}")));
        }
        let mut scrolls = render.scroll;
        if render.wait_for.is_none() || scrolls > 0 {
            self.quiet().await?;
            self.scroll(&mut scrolls).await?;
        }
        if let Some(selector) = &render.wait_for {
            let missing = format!("nothing matched wait_for = {selector:?}");
            if self.within(&missing, self.run(WAIT, selector.as_str().into())).await? == false {
                self.scroll(&mut scrolls).await?;
            }
        } else if let Some(fault) = self.loads.mishap() {
            // With nothing to wait for, nothing else would show that the page's data is missing.
            return Err(fault);
        }
        let limit = self.max_size.unwrap_or(MAX_IN_MEMORY);
        let read = self.ask(READ, limit.into()).await?;
        let html = read[1].as_str().filter(|html| html.len() as u64 <= limit).ok_or_else(|| too_large(limit))?;
        Ok((text(&read[0]).to_owned(), html.to_owned()))
    }

    /// Scrolls to the bottom until the page stops growing, or no scrolls are `left`.
    async fn scroll(&self, left: &mut u32) -> Result<(), Fault> {
        while *left > 0 {
            let before = self.ask(SIZE, Value::Null).await?;
            self.ask(SCROLL, Value::Null).await?;
            self.quiet().await?;
            if self.ask(SIZE, Value::Null).await? == before {
                return self.loads.mishap().map_or(Ok(()), Err);
            }
            *left -= 1;
        }
        Ok(())
    }

    async fn quiet(&self) -> Result<(), Fault> {
        let wait = async {
            loop {
                self.run(WAIT, ":root".into()).await?;
                let parsed = Instant::now();
                while self.loads.idle_since().is_none_or(|since| since.max(parsed).elapsed() < QUIET) {
                    sleep(TICK).await;
                }
                // A page that was only busy computing has made its next request by the time that it answers.
                let since = self.loads.idle_since();
                if self.run(WAIT, ":root".into()).await? == true && self.loads.idle_since() == since {
                    return Ok(());
                }
            }
        };
        self.within("the page's network never fell quiet; name an element to wait for with render.wait_for", wait).await
    }

    async fn ask(&self, function: &str, argument: Value) -> Result<Value, Fault> {
        self.within("the page's scripts never paused", self.run(function, argument)).await
    }

    /// Calls a function in the page, and again in the next if the page moves on meanwhile.
    async fn run(&self, function: &str, argument: Value) -> Result<Value, Fault> {
        let call =
            json!({ "expression": format!("({function})({argument})"), "awaitPromise": true, "returnByValue": true });
        loop {
            // If the tab is gone instead, its events say so and end this.
            let Ok(mut answer) = self.tab.call("Runtime.evaluate", call.clone()).await else {
                sleep(TICK).await;
                continue;
            };
            return match answer.get("exceptionDetails") {
                Some(details) => {
                    let cause = text(&details["exception"]["description"]).lines().next().unwrap_or("");
                    Err(Fault::new(FaultKind::Extract, format!("the browser cannot read the page: {cause}")))
                }
                None => Ok(answer["result"]["value"].take()),
            };
        }
    }

    /// Gives a step `--timeout`, not counting the time in which a load waits for its turn.
    async fn within<T>(&self, failure: &str, step: impl Future<Output = Result<T, Fault>>) -> Result<T, Fault> {
        let timer = async {
            let mut spent = Duration::ZERO;
            while spent < self.limits.silence {
                let start = Instant::now();
                sleep(TICK).await;
                if !self.loads.is_queued() {
                    spent += start.elapsed();
                }
            }
        };
        tokio::select! {
            result = step => result,
            () = timer => {
                let cause = self.loads.mishap().map_or(String::new(), |fault| format!("; {}", fault.message));
                let message = format!("after {:?} (--timeout), {failure}{cause}", self.limits.silence);
                Err(Fault::new(FaultKind::Timeout, message).retry(Retry::Passing))
            }
        }
    }
}
