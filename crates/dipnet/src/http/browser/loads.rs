//! Answers the requests that a page makes, by sending them through the transport.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use http::{HeaderMap, Method, header};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::time::Instant;
use url::Url;

use super::devtools::{Events, crashed, text};
use super::{Tab, Visit};
use crate::fault::{Fault, FaultKind, Retry};
use crate::http::hop::{Hop, inherit_login, same_origin, shown};
use crate::http::{Body, Transport, headers, status};
use crate::request::{Head, Outgoing};

/// The kinds of load that can bear on the DOM. Images, fonts, media, pings and endless event streams are not among them.
const LOADED: [&str; 7] = ["Document", "Script", "Stylesheet", "XHR", "Fetch", "Preflight", "Other"];

pub(super) struct Loads<'a> {
    transport: &'a Transport,
    visit: &'a Visit<'a>,
    tab: &'a Tab,
    state: Mutex<State>,
}

struct State {
    /// Of the document that the tab shows.
    head: Head,
    /// Some reply came from a public host, so it may be what asks for any later load.
    heard_public: bool,
    open: usize,
    /// Of those, the loads that wait for a turn.
    queued: usize,
    last_ended: Instant,
    /// A script or data from the page's own origin that failed to load, and might not next time.
    mishap: Option<Fault>,
}

impl<'a> Loads<'a> {
    pub fn new(transport: &'a Transport, visit: &'a Visit<'a>, tab: &'a Tab) -> Self {
        let head = visit.head.clone();
        let state =
            State { heard_public: head.public, head, open: 0, queued: 0, last_ended: Instant::now(), mishap: None };
        Self { transport, visit, tab, state: Mutex::new(state) }
    }

    /// Where to send the tab. Scripts route by the fragment, and have no business with a password.
    pub fn address(&self) -> String {
        let mut url = Url::clone(&self.visit.head.url);
        let _ = (url.set_username(""), url.set_password(None));
        url.set_fragment(self.visit.head.url.fragment().or(self.visit.request.url.fragment()));
        url.into()
    }

    /// Since when nothing has been loading.
    pub fn idle_since(&self) -> Option<Instant> {
        let state = self.state.lock();
        (state.open == 0).then_some(state.last_ended)
    }

    pub fn is_queued(&self) -> bool {
        self.state.lock().queued > 0
    }

    pub fn mishap(&self) -> Option<Fault> {
        self.state.lock().mishap.clone()
    }

    /// The head of the last document, at the URL that its scripts may have given it.
    pub fn into_head(self, url: &str) -> Head {
        let mut head = self.state.into_inner().head;
        if let Some(mut url) = Url::parse(url).ok().filter(|url| same_origin(url, &head.url)) {
            inherit_login(&mut url, &head.url);
            head.url = Arc::new(url);
        }
        head
    }

    /// Restates a fault for the whole attempt, whose first request the server has served.
    pub fn blame(&self, fault: Fault) -> Fault {
        Fault {
            status: fault.status.or(Some(self.visit.head.status)),
            ..self.visit.request.once_answered(fault.clone())
        }
    }

    /// Answers the tab's events until one of them ends the attempt.
    pub async fn serve(&self, events: &mut Events) -> Fault {
        let (mut loading, mut opened) = (FuturesUnordered::new(), false);
        loop {
            let event = tokio::select! {
                event = events.recv() => event,
                Some(result) = loading.next() => match result {
                    Ok(()) => continue,
                    Err(fault) => return fault,
                },
            };
            let Some(event) = event else { return crashed("the browser or its tab closed") };
            match event.method.as_str() {
                "Inspector.targetCrashed" => return crashed("the browser's tab crashed"),
                "Page.javascriptDialogOpening" => {
                    self.tab.tell("Page.handleJavaScriptDialog", json!({ "accept": true }))
                }
                "Fetch.requestPaused" => match &event.params {
                    paused if !opened && self.is_top(paused) => {
                        opened = true;
                        self.open(paused);
                    }
                    paused if opened && LOADED.contains(&text(&paused["resourceType"])) && !is_icon(paused) => {
                        self.state.lock().open += 1;
                        loading.push(self.load(event.params));
                    }
                    paused => self.refuse(paused),
                },
                _ => {}
            }
        }
    }

    fn is_top(&self, paused: &Value) -> bool {
        paused["resourceType"] == "Document" && paused["frameId"] == *self.tab.target
    }

    /// Gives the tab the page, which has been fetched already, in the encoding that was chosen for it.
    fn open(&self, paused: &Value) {
        let mut head = self.visit.head.clone();
        head.status = 200;
        let content_type = format!("text/html; charset={}", self.visit.encoding.name());
        // The jar has the cookies, and has passed them on.
        head.headers.revise(&[header::CONTENT_DISPOSITION, header::SET_COOKIE], header::CONTENT_TYPE, &content_type);
        self.fulfil(paused, &head, &self.visit.html);
    }

    /// Serves one request. A fault ends the attempt.
    async fn load(&self, paused: Value) -> Result<(), Fault> {
        let (is_top, request) = (self.is_top(&paused), self.request(&paused["request"]));
        let Some(request) = request else {
            self.refuse(&paused);
            self.state.lock().open -= 1;
            return Ok(());
        };
        if is_top && self.visit.how.may_follow.is_some_and(|may_follow| !may_follow(&request.url)) {
            return Err(Fault::new(
                FaultKind::Redirect,
                format!("the page moved out of scope, to {}", shown(&request.url)),
            ));
        }
        let result = self.send(&request).await;
        let fault = match &result {
            Ok((head, _)) => (head.status >= 400).then(|| status::fault(head)),
            Err(fault) => Some(fault.clone()),
        };
        let mut state = self.state.lock();
        (state.open, state.last_ended) = (state.open - 1, Instant::now());
        if let Some(mut fault) = fault {
            fault.message = format!("the page could not load {}: {}", shown(&request.url), fault.message);
            let matters = same_origin(&request.url, &state.head.url) && paused["resourceType"] != "Stylesheet";
            match fault.retry {
                _ if is_top => return Err(fault),
                Retry::Pushback(_) if matters => return Err(fault),
                Retry::Never => {}
                _ => state.mishap = state.mishap.take().or(matters.then_some(fault)),
            }
        }
        match result {
            Ok((head, body)) => {
                self.fulfil(&paused, &head, &body);
                state.heard_public |= head.public;
                if is_top {
                    state.head = head;
                }
            }
            Err(_) => self.refuse(&paused),
        }
        Ok(())
    }

    /// One hop, whatever its status: the browser follows redirects and keeps cookies by its own rules.
    async fn send(&self, request: &Outgoing) -> Result<(Head, Bytes), Fault> {
        let hop = Hop { uses_jar: false, ..Hop::first(request)? };
        self.state.lock().queued += 1;
        let _turn = self.visit.turns.wait(&request.url).await;
        self.state.lock().queued -= 1;
        let mut clock = self.transport.limits.start();
        let (head, wire) = self.transport.exchange(&hop, &mut clock).await?;
        let body = Body::new(wire, clock, &head, false, self.transport.max_size).admit()?.bytes().await?;
        Ok((head, body))
    }

    fn request(&self, asked: &Value) -> Option<Outgoing> {
        let (first, mut url) = (self.visit.request, Url::parse(text(&asked["url"])).ok()?);
        let at_home = same_origin(&url, &first.url);
        inherit_login(&mut url, &first.url);

        let given =
            asked["headers"].as_object()?.iter().filter_map(|(name, value)| headers::parse(name, text(value)).ok());
        let trusted = first.trusted && at_home;
        let mut headers: HeaderMap = given.filter(|(name, _)| !self.transport.defaults.overrides(name)).collect();
        // A step's headers are the page's login as much as the settings' are.
        for (name, value) in first.headers.iter().filter(|(name, _)| at_home && !name.as_str().starts_with("content-"))
        {
            if name == header::COOKIE || !headers.contains_key(name) {
                headers.append(name, value.clone());
            }
        }
        for cookie in self.transport.defaults.cookies().filter(|_| trusted) {
            headers.append(header::COOKIE, cookie.clone());
        }
        let parts = asked["postDataEntries"].as_array().into_iter().flatten();
        let body = parts.map(|part| BASE64_STANDARD.decode(text(&part["bytes"])).ok()).collect::<Option<Vec<_>>>()?;

        // A private page that uses a public script may still reach its own origin, and no other private one.
        let state = self.state.lock();
        let guarded = state.head.public || (state.heard_public && !same_origin(&url, &state.head.url));
        let method = Method::try_from(text(&asked["method"])).ok()?;
        Some(Outgoing { method, headers, body: body.concat().into(), guarded, trusted, ..Outgoing::get(url) })
    }

    fn fulfil(&self, paused: &Value, head: &Head, body: &[u8]) {
        let framing = [header::CONTENT_ENCODING, header::CONTENT_LENGTH, header::TRANSFER_ENCODING];
        let lines =
            head.headers.iter().filter(|(name, _)| framing.iter().all(|other| other.as_str().as_bytes() != *name));
        let lines: Vec<_> = lines.map(|(name, value)| [name, b": ", value].concat()).collect();
        let answer = json!({
            "requestId": paused["requestId"],
            "responseCode": head.status,
            "responsePhrase": "-",
            "binaryResponseHeaders": BASE64_STANDARD.encode(lines.join(&0)),
            "body": BASE64_STANDARD.encode(body),
        });
        self.tab.tell("Fetch.fulfillRequest", answer);
    }

    fn refuse(&self, paused: &Value) {
        self.tab.tell("Fetch.failRequest", json!({ "requestId": paused["requestId"], "errorReason": "Failed" }));
    }
}

/// The browser asks for a site's icon as `Other`, which is also the kind of a worker's script.
fn is_icon(paused: &Value) -> bool {
    paused["resourceType"] == "Other" && text(&paused["request"]["headers"]["Accept"]).starts_with("image/")
}
