//! Which proxy a request goes through: the settings, the environment, `NO_PROXY`, and turns among several.

use std::net::IpAddr;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use http::{HeaderValue, header};
use ipnet::IpNet;
use parking_lot::Mutex;
use percent_encoding::percent_decode_str;
use url::{Host, Position, Url};

use super::dial::Target;
use super::headers::{self, basic_auth};
use super::hop::is_within;
use crate::fault::Fault;
use crate::{Error, Settings};

/// How long a proxy that failed is passed over.
const REST: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Http,
    /// Names are looked up here.
    Socks5,
    /// Names are looked up by the proxy.
    Socks5h,
}

pub(super) struct Proxy {
    pub kind: Kind,
    pub target: Target,
    /// For an HTTP proxy.
    pub authorization: Option<HeaderValue>,
    /// For a SOCKS proxy.
    pub login: Option<(String, String)>,
    failed: Mutex<Option<Instant>>,
}

impl Proxy {
    /// `source` names the setting in messages, which never show its text: that may hold a password.
    fn parse(text: &str, source: &str, settings: &Settings) -> Result<Self, Error> {
        let usage = |cause: &dyn std::fmt::Display| {
            Error::Usage(format!(
                "{source} is no proxy URL ({cause}); write it as http://USER:PASSWORD@HOST:PORT, or with https, socks5 \
                 or socks5h, and with any / ? # in the password percent-encoded"
            ))
        };
        let (scheme, rest) = text.split_once("://").unwrap_or(("http", text));
        let (kind, tls, default_port) = match scheme.to_ascii_lowercase().as_str() {
            "http" => (Kind::Http, false, 80),
            "https" => (Kind::Http, true, 443),
            "socks5" => (Kind::Socks5, false, 1080),
            "socks5h" | "socks" => (Kind::Socks5h, false, 1080),
            _ => return Err(usage(&"unknown scheme")),
        };
        // Under a scheme that it does not know, `url` keeps every port as written.
        let url = Url::parse(&format!("proxy://{rest}")).map_err(|error| usage(&error))?;
        // Else the user name and the password's start would pass for a host and port, and be looked up and shown.
        if url[Position::BeforePath..].contains('@') {
            return Err(usage(&"its host ends before the @"));
        }
        let host = Host::parse(url.host_str().unwrap_or("")).map_err(|error| usage(&error))?;
        let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let given = settings.headers.iter().filter_map(|(name, value)| headers::parse(name, value).ok());
        let mut given = given.filter(|(name, _)| name == header::PROXY_AUTHORIZATION).map(|(_, value)| value);
        Ok(Self {
            kind,
            target: Target { host, port: url.port().unwrap_or(default_port), tls },
            authorization: basic_auth(&url).or_else(|| given.next()),
            login: url.password().map(|password| (decode(url.username()), decode(password))),
            failed: Mutex::new(None),
        })
    }

    /// Whether the proxy reads the request and passes it on, rather than giving a tunnel.
    pub fn relays(&self, url: &Url) -> bool {
        self.kind == Kind::Http && url.scheme() == "http"
    }

    /// Takes the proxy out of turn for a while, and names it as the cause of the fault.
    pub fn rest(&self, fault: Fault) -> Fault {
        *self.failed.lock() = Some(Instant::now());
        Fault { message: format!("the proxy {} failed: {}", self.target, fault.message), ..fault }
    }

    fn is_resting(&self) -> bool {
        self.failed.lock().is_some_and(|failed| failed.elapsed() < REST)
    }
}

/// The way that one request takes.
#[derive(Clone, Copy)]
pub(super) struct Route<'a> {
    /// Tells routes apart in the pool; 0 is direct.
    pub index: usize,
    pub proxy: Option<&'a Proxy>,
}

pub(super) struct Proxies {
    all: Vec<Proxy>,
    /// Those for `http` URLs, and those for `https`.
    by_scheme: [Range<usize>; 2],
    exempt: Vec<Exemption>,
    turn: AtomicUsize,
}

impl Proxies {
    pub fn new(settings: &Settings, env: &dyn Fn(&str) -> Option<String>) -> Result<Self, Error> {
        let variable = |name: &str| {
            let value = |name: String| Some((env(&name).filter(|value| !value.trim().is_empty())?, name));
            value(name.to_owned()).or_else(|| value(name.to_uppercase()))
        };
        // As in curl, an empty `--proxy` turns off those of the environment.
        let given = settings.proxy.iter().map(|text| text.trim()).filter(|text| !text.is_empty());
        let mut all = given.map(|text| Proxy::parse(text, "--proxy", settings)).collect::<Result<Vec<_>, _>>()?;
        let mut by_scheme = [0..all.len(), 0..all.len()];
        if settings.proxy.is_empty() {
            for (range, name) in by_scheme.iter_mut().zip(["http_proxy", "https_proxy"]) {
                if let Some((text, name)) = variable(name).or_else(|| variable("all_proxy")) {
                    all.push(Proxy::parse(text.trim(), &format!("the environment's {name}"), settings)?);
                    *range = all.len() - 1..all.len();
                }
            }
        }
        let (exempt, _) = variable("no_proxy").unwrap_or_default();
        let exempt = exempt.split([',', ' ', ';']).filter_map(Exemption::parse).collect();
        Ok(Self { all, by_scheme, exempt, turn: AtomicUsize::new(0) })
    }

    /// How many routes there are, the direct one included.
    pub fn routes(&self) -> usize {
        self.all.len() + 1
    }

    fn serving(&self, url: &Url) -> Range<usize> {
        self.by_scheme[usize::from(url.scheme() == "https")].clone()
    }

    /// The next proxy in turn that is not resting. If all are, they are tried all the same; none is ever left out.
    pub fn route(&self, url: &Url) -> Route<'_> {
        let serving = self.serving(url);
        if serving.is_empty() || self.exempt.iter().any(|exemption| exemption.covers(url)) {
            return Route { index: 0, proxy: None };
        }
        let turn = self.turn.fetch_add(1, Relaxed);
        let awake = || serving.clone().filter(|at| !self.all[*at].is_resting());
        let at = awake().nth(turn % awake().count().max(1)).unwrap_or(serving.start + turn % serving.len());
        Route { index: at + 1, proxy: Some(&self.all[at]) }
    }

    /// Whether the route's proxy has failed and another can take its place.
    pub fn has_stand_in(&self, route: Route<'_>, url: &Url) -> bool {
        route.proxy.is_some_and(Proxy::is_resting)
            && self.all[self.serving(url)].iter().any(|proxy| !proxy.is_resting())
    }
}

/// One entry of `NO_PROXY`.
struct Exemption {
    hosts: Hosts,
    port: Option<u16>,
}

enum Hosts {
    All,
    /// A name and all below it.
    Domain(String),
    Network(IpNet),
}

impl Exemption {
    fn parse(entry: &str) -> Option<Self> {
        let network = |text: &str| {
            text.parse().ok().or_else(|| text.trim_matches(['[', ']']).parse::<IpAddr>().ok().map(IpNet::from))
        };
        let (host, port) = match entry.rsplit_once(':') {
            Some((host, port)) if network(entry).is_none() => (host, Some(port.parse().ok()?)),
            _ => (entry, None),
        };
        let hosts = match (host, network(host)) {
            ("*", _) => Hosts::All,
            (_, Some(network)) => Hosts::Network(network),
            _ => Hosts::Domain(Host::parse(host.trim_matches(['*', '.'])).ok()?.to_string()),
        };
        Some(Self { hosts, port })
    }

    fn covers(&self, url: &Url) -> bool {
        let host = match (&self.hosts, url.host()) {
            (Hosts::All, _) => true,
            (Hosts::Domain(domain), Some(Host::Domain(name))) => is_within(name.trim_end_matches('.'), domain),
            (Hosts::Network(network), Some(Host::Ipv4(address))) => network.contains(&IpAddr::from(address)),
            (Hosts::Network(network), Some(Host::Ipv6(address))) => network.contains(&IpAddr::from(address)),
            _ => false,
        };
        host && self.port.is_none_or(|port| url.port_or_known_default() == Some(port))
    }
}
