//! One attempt at a request: connect, redirect, cookies, decode, and classify the fault.

mod body;
#[cfg(feature = "browser")]
mod browser;
mod clock;
mod coding;
mod cookies;
mod dial;
mod dns;
#[cfg(feature = "fuzzing")]
pub(crate) mod fuzzing;
mod guard;
mod headers;
mod hop;
mod http1;
mod http2;
mod lane;
mod pool;
mod proxy;
mod status;
#[cfg(test)]
mod tests;
mod tls;
mod tunnel;

use std::sync::Arc;

use http::{HeaderValue, Method, header};
use url::Url;

pub(crate) use self::body::Body;
use self::body::Wire;
#[cfg(feature = "browser")]
pub(crate) use self::browser::{Turns, Visit};
use self::clock::Clock;
pub(crate) use self::cookies::Jar;
use self::dial::{Dialer, Network, System};
use self::headers::Defaults;
use self::hop::Hop;
use self::lane::{Link, Need};
use self::pool::Pool;
pub(crate) use self::pool::socket_budget;
use self::proxy::Proxies;
pub(crate) use self::status::Span;
#[cfg(any(feature = "redis", feature = "s3"))]
pub(crate) use self::tls::choose_crypto;
use crate::fault::{Fault, FaultKind, Retry};
use crate::reply_headers::ReplyHeaders;
use crate::request::{Head, Outgoing};
use crate::{Error, Settings};

/// How often one hop is sent again on another connection, when the connection alone was at fault.
const MAX_RESENDS: u32 = 4;

/// Makes attempts. Holds what they share: connections, looked-up names and cookies.
pub(crate) struct Transport {
    defaults: Defaults,
    jar: Jar,
    proxies: Proxies,
    pool: Pool,
    dialer: Dialer,
    limits: clock::Limits,
    max_size: Option<u64>,
    allow_private: bool,
    #[cfg(feature = "browser")]
    browser: browser::Browser,
}

/// What the caller means to do with a reply.
#[derive(Default)]
pub(crate) struct How<'a> {
    /// The body is saved as bytes: the limits for files apply, and an archive stays as published.
    pub file: bool,
    /// Asked before each redirect is followed.
    pub may_follow: Option<&'a (dyn Fn(&Url) -> bool + Send + Sync)>,
}

/// A successful reply, whose body is yet to be read.
pub(crate) struct Response {
    pub head: Head,
    pub body: Body,
}

/// The reply to one hop, whatever its status.
struct Answer {
    status: u16,
    headers: ReplyHeaders,
    wire: Wire,
}

impl Transport {
    /// Checks the settings that concern the network. Needs no runtime.
    pub fn new(settings: &Settings) -> Result<Self, Error> {
        Self::on(settings, Arc::new(System), &|name| std::env::var(name).ok())
    }

    fn on(settings: &Settings, network: Arc<dyn Network>, env: &dyn Fn(&str) -> Option<String>) -> Result<Self, Error> {
        let proxies = Proxies::new(settings, env)?;
        Ok(Self {
            defaults: Defaults::new(settings)?,
            jar: settings.cookies.as_deref().map_or_else(|| Ok(Jar::default()), Jar::from_file)?,
            pool: Pool::new(pool::socket_cap(settings), proxies.routes()),
            proxies,
            dialer: Dialer::new(settings, network)?,
            limits: clock::Limits::new(settings),
            max_size: settings.max_size,
            allow_private: settings.allow_private.unwrap_or(false),
            #[cfg(feature = "browser")]
            browser: browser::Browser::new(settings),
        })
    }

    /// The cookies that go with every request.
    pub fn cookies(&self) -> &Jar {
        &self.jar
    }

    /// Makes one attempt, following redirects. Any final status but 2xx is a fault.
    pub async fn send(&self, request: &Outgoing, how: &How<'_>) -> Result<Response, Fault> {
        let mut hop = Hop::first(request)?;
        let mut clock = self.limits.start();
        loop {
            let (head, wire) = self.exchange(&hop, &mut clock).await.map_err(|fault| hop.blame(fault))?;
            if (200..300).contains(&head.status) {
                if how.file && head.status == 206 && !self.defaults.asks_for_range(request) {
                    status::check_whole(&head)?;
                }
                let mut body = Body::new(wire, clock, &head, how.file, self.max_size);
                if how.file && body.may_be_archive(&head) {
                    Box::pin(body.keep_as_published(&head)).await?;
                }
                return body.admit().map(|body| Response { head, body });
            }
            Box::pin(wire.discard(clock)).await;
            hop.follow(&head, how).map_err(|fault| hop.blame(fault))?;
        }
    }

    /// Sends one hop and reads the head of its reply, whatever the status.
    async fn exchange(&self, hop: &Hop<'_>, clock: &mut Clock) -> Result<(Head, Wire), Fault> {
        let only_reads = matches!(hop.method, Method::GET | Method::HEAD);
        let mut need = Need {
            public: hop.guarded && !self.allow_private,
            alone: hop.request.headers.contains_key(header::RANGE),
            recent: !only_reads,
            fresh: false,
        };
        let (mut resends, mut detours) = (0, 0..self.proxies.routes());
        let mut may_detour = |route| detours.next().is_some() && self.proxies.has_stand_in(route, &hop.url);
        loop {
            let route = self.proxies.route(&hop.url);
            let relay = route.proxy.filter(|proxy| proxy.relays(&hop.url));
            // Some relays, such as tinyproxy, close after every reply without saying so, which would lose a POST.
            let single_use = relay.is_some() && !only_reads;
            need.fresh |= single_use;
            let lane = self.pool.lane(&hop.url, route.index)?;
            let link = match lane.take(need, clock.began()) {
                Some(link) => link,
                None => match Box::pin(self.pool.open(&lane, &self.dialer, route.proxy, need, clock)).await {
                    Ok(link) => link,
                    Err(_) if may_detour(route) => continue,
                    Err(fault) => return Err(fault),
                },
            };
            let public = link.is_public();
            let mut headers = self.defaults.for_hop(hop, lane.host(), &self.jar, relay);
            if single_use {
                headers.insert(header::CONNECTION, HeaderValue::from_static("close"));
            }
            let answer = match link {
                Link::One(connection) => connection.send(hop, headers, relay.is_some(), lane, clock).await,
                Link::Two(stream) => Box::pin(stream.send(hop, headers, clock)).await,
            };
            if let (Some(proxy), Ok(answer)) = (relay, &answer)
                && tunnel::is_relays_refusal(answer)
            {
                let fault = tunnel::refused_login(proxy);
                if may_detour(route) {
                    continue;
                }
                return Err(fault);
            }
            match answer {
                Ok(Answer { status, headers, wire }) => {
                    if hop.uses_jar {
                        self.jar.store(&hop.url, &headers);
                    }
                    return Ok((Head { url: hop.url.clone(), status, headers, public: public || hop.guarded }, wire));
                }
                Err(fault) if resends == MAX_RESENDS => return Err(fault),
                Err(Fault { retry: Retry::Unsent, .. }) => need.fresh = resends > 0,
                Err(Fault { retry: Retry::Stale, .. }) if only_reads => need.fresh = true,
                Err(fault) => return Err(fault),
            }
            resends += 1;
        }
    }
}

/// The innermost cause of an error, which is the one that says what happened.
fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error).to_string()
}

/// A fault from before any of the request left, so that even a POST may go again.
fn unsent(kind: FaultKind, message: String) -> Fault {
    Fault::new(kind, message).retry(Retry::Unsent)
}
