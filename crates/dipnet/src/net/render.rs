//! Joins the browser to the hosts' turns, for steps that `render`.

use encoding_rs::Encoding;

use super::Net;
use crate::Error;
use crate::fault::Fault;
use crate::host::Turn;
use crate::http::{How, Response};
use crate::request::{Outgoing, Render};

/// What a step asks of the browser.
#[cfg_attr(not(feature = "browser"), expect(dead_code, reason = "only the browser reads it"))]
pub(crate) struct Rendering<'a> {
    pub request: &'a Outgoing,
    pub render: &'a Render,
    pub charset: Option<&'static Encoding>,
    pub how: &'a How<'a>,
}

#[cfg(feature = "browser")]
impl Net {
    pub fn check_browser(&self) -> Result<(), Error> {
        self.transport.check_browser()
    }

    /// Replaces a web page by the DOM that its scripts make of it. Any other reply stays as it is.
    pub async fn render(&self, response: Response, rendering: Rendering<'_>, turn: &Turn) -> Result<Response, Fault> {
        let Rendering { request, render, charset, how } = rendering;
        let declared = response.head.header(http::header::CONTENT_TYPE);
        if declared.is_some_and(|declared| !declared.to_ascii_lowercase().contains("html")) {
            return Ok(response);
        }
        let (head, html) = (response.head, response.body.bytes().await?);
        let reply = crate::Reply::new(head.clone(), html.clone(), charset);
        if !reply.is_html() {
            return Ok(self.transport.in_memory(head, html));
        }
        let _lingering = turn.linger();
        let encoding = reply.encoding();
        self.transport.render(crate::http::Visit { request, head, html, encoding, render, how, turns: turn }).await
    }
}

#[cfg(feature = "browser")]
impl crate::http::Turns for Turn {
    fn wait(&self, url: &url::Url) -> futures_util::future::BoxFuture<'_, Box<dyn Send>> {
        let load = self.load(crate::host::HostKey::of(url));
        Box::pin(async { Box::new(load.await) as _ })
    }
}

#[cfg(not(feature = "browser"))]
impl Net {
    const NO_BROWSER: &str = "this build cannot render pages; build dipnet with its `browser` feature";

    pub fn check_browser(&self) -> Result<(), Error> {
        Err(Error::Usage(Self::NO_BROWSER.to_owned()))
    }

    pub async fn render(&self, _: Response, _: Rendering<'_>, _: &Turn) -> Result<Response, Fault> {
        Err(Fault::new(crate::FaultKind::Connect, Self::NO_BROWSER))
    }
}
