//! The one set of settings behind flags, `[settings]`, and Rust and Python options.

mod forms;
#[cfg(test)]
mod tests;
mod units;

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use encoding_rs::Encoding;
use http::{HeaderName, HeaderValue};
use serde::Deserialize;

use crate::Error;
pub use units::Rate;

/// How requests are made. A setting left at `None` takes its default.
// The fields' comments are also the command's help, which is why they end without a full stop.
#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[cfg_attr(feature = "cli", derive(clap::Args, schemars::JsonSchema), command(about = None, long_about = None))]
pub struct Settings {
    /// Requests in flight in all, lowered to fit the open-file limit [default: 256]
    #[cfg_attr(feature = "cli", arg(long, short = 'j', value_name = "N"))]
    pub concurrency: Option<usize>,
    /// Requests at once on a host [default: starts at 8, and grows to 32 while the host keeps up]
    #[cfg_attr(feature = "cli", arg(long, value_name = "N"))]
    pub per_host: Option<usize>,
    /// Most requests to a host, evenly spaced, such as 5/s or 20/m [default: slows down when the host pushes back]
    #[cfg_attr(feature = "cli", arg(long, value_name = "N/TIME"))]
    pub rate: Option<Rate>,
    /// Worker threads [default: one a core]
    #[cfg_attr(feature = "cli", arg(long, value_name = "N"))]
    pub threads: Option<usize>,
    /// Further attempts after a passing fault, such as a 5xx or a broken connection [default: 3]
    #[cfg_attr(feature = "cli", arg(long, value_name = "N"))]
    pub retries: Option<u32>,
    /// Longest silence from a server; waiting for a turn never counts [default: 30s]
    #[cfg_attr(feature = "cli", arg(long, value_name = "TIME", value_parser = units::duration))]
    #[serde(deserialize_with = "forms::duration")]
    #[cfg_attr(feature = "cli", schemars(with = "Option<forms::Amount>"))]
    pub timeout: Option<Duration>,
    /// Longest attempt [default: 10m, but none for a file of declared length]
    #[cfg_attr(feature = "cli", arg(long, value_name = "TIME", value_parser = units::duration))]
    #[serde(deserialize_with = "forms::duration")]
    #[cfg_attr(feature = "cli", schemars(with = "Option<forms::Amount>"))]
    pub deadline: Option<Duration>,
    /// Largest reply, after decompression [default: 64MiB in memory, 4GiB for a file of undeclared length]
    #[cfg_attr(feature = "cli", arg(long, value_name = "SIZE", value_parser = units::size))]
    #[serde(deserialize_with = "forms::size")]
    #[cfg_attr(feature = "cli", schemars(with = "Option<forms::Amount>"))]
    pub max_size: Option<u64>,
    /// Ranges of one large file (16MiB and up) fetched at once, within the host's limit [default: 4]
    #[cfg_attr(feature = "cli", arg(long, value_name = "N"))]
    pub connections: Option<usize>,
    /// A header to send; Authorization and Cookie go only to the origins of the first URLs
    #[cfg_attr(feature = "cli", arg(short = 'H', long = "header", alias = "headers", value_name = "NAME: VALUE", value_parser = units::header))]
    #[serde(deserialize_with = "forms::headers")]
    #[cfg_attr(feature = "cli", schemars(with = "Option<forms::Headers>"))]
    pub headers: Vec<(String, String)>,
    /// The User-Agent header, and the name looked for in robots.txt [default: dipnet/VERSION]
    #[cfg_attr(feature = "cli", arg(long, value_name = "TEXT"))]
    pub user_agent: Option<String>,
    /// A Netscape cookie file to start from, as browsers export it; cookies that servers set are always kept
    #[cfg_attr(feature = "cli", arg(long, value_name = "FILE"))]
    pub cookies: Option<PathBuf>,
    /// An http, https, socks5 or socks5h proxy; several are used in turn [default: from the environment]
    #[cfg_attr(feature = "cli", arg(long, value_name = "URL"))]
    #[serde(deserialize_with = "forms::texts")]
    #[cfg_attr(feature = "cli", schemars(with = "Option<forms::Texts>"))]
    pub proxy: Vec<String>,
    /// A PEM file of the certificates to trust
    #[cfg_attr(feature = "cli", arg(long, value_name = "FILE"))]
    pub cacert: Option<PathBuf>,
    /// Do not verify certificates
    #[cfg_attr(feature = "cli", arg(long, num_args = 0, default_missing_value = "true"))]
    pub insecure: Option<bool>,
    /// Connect to this address for a host and port, without a look-up
    #[cfg_attr(feature = "cli", arg(long, value_name = "HOST:PORT:ADDR"))]
    #[serde(deserialize_with = "forms::texts")]
    #[cfg_attr(feature = "cli", schemars(with = "Option<forms::Texts>"))]
    pub resolve: Vec<String>,
    /// The encoding of replies, queries and forms, such as gbk [default: detected in replies, UTF-8 in requests]
    #[cfg_attr(feature = "cli", arg(long, value_name = "NAME"))]
    pub charset: Option<String>,
    /// Longest Retry-After that is waited out; past it, the request fails [default: 10m]
    #[cfg_attr(feature = "cli", arg(long, value_name = "TIME", value_parser = units::duration))]
    #[serde(deserialize_with = "forms::duration")]
    #[cfg_attr(feature = "cli", schemars(with = "Option<forms::Amount>"))]
    pub max_wait: Option<Duration>,
    /// When to obey robots.txt and its Crawl-delay: for followed links, always, or never [default: links]
    #[cfg_attr(feature = "cli", arg(long, value_name = "WHEN", hide_possible_values = true))]
    pub robots: Option<Robots>,
    /// Let a URL from a public host's reply reach a loopback, private or link-local address
    #[cfg_attr(feature = "cli", arg(long, num_args = 0, default_missing_value = "true"))]
    pub allow_private: Option<bool>,
    /// Keep replies in the state folder and reuse them, to work on a job without asking the site again
    #[cfg_attr(feature = "cli", arg(long, num_args = 0, default_missing_value = "true"))]
    pub cache: Option<bool>,
    /// Replace files that dipnet did not write
    #[cfg_attr(feature = "cli", arg(long, num_args = 0, default_missing_value = "true"))]
    pub overwrite: Option<bool>,
    /// Share the pass with every process that runs the same job with this Redis URL
    #[cfg_attr(feature = "cli", arg(long, value_name = "URL"))]
    pub queue: Option<String>,
    /// The Chromium or Chrome program that renders pages [default: found on PATH]
    #[cfg_attr(feature = "cli", arg(long, value_name = "FILE"))]
    pub browser: Option<PathBuf>,
}

/// When robots.txt is obeyed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum, schemars::JsonSchema))]
pub enum Robots {
    /// For links that are followed.
    #[default]
    Links,
    /// For every request.
    Always,
    /// For none.
    Never,
}

/// The encoding with this name, for `charset` in the settings or in a step.
pub(crate) fn encoding_named(name: &str) -> Option<&'static Encoding> {
    let label = match name.trim().to_ascii_lowercase().replace('_', "-").as_str() {
        // Python's and Windows' names, which the web's list lacks.
        "cp936" => "gbk",
        "cp950" => "big5",
        "cp932" => "shift_jis",
        "cp949" => "euc-kr",
        "latin-1" => "latin1",
        "utf-8-sig" => "utf-8",
        dashed => return [name, dashed].iter().find_map(|label| Encoding::for_label_no_replacement(label.as_bytes())),
    };
    Encoding::for_label(label.as_bytes())
}

impl Settings {
    /// Every setting's name, as written under `[settings]`.
    pub const NAMES: &[&str] = &[
        "concurrency",
        "per_host",
        "rate",
        "threads",
        "retries",
        "timeout",
        "deadline",
        "max_size",
        "connections",
        "headers",
        "user_agent",
        "cookies",
        "proxy",
        "cacert",
        "insecure",
        "resolve",
        "charset",
        "max_wait",
        "robots",
        "allow_private",
        "cache",
        "overwrite",
        "queue",
        "browser",
    ];

    /// These settings, with `base` filling in what they leave unset. Headers are merged by name.
    pub fn over(self, base: &Settings) -> Settings {
        let mut base = base.clone();
        base.headers.retain(|(name, _)| {
            let replaced = self.user_agent.is_some() && name.eq_ignore_ascii_case("user-agent");
            !replaced && !self.headers.iter().any(|(own, _)| own.eq_ignore_ascii_case(name))
        });
        Settings {
            headers: [base.headers, self.headers].concat(),
            proxy: if self.proxy.is_empty() { base.proxy } else { self.proxy },
            resolve: [self.resolve, base.resolve].concat(),
            concurrency: self.concurrency.or(base.concurrency),
            per_host: self.per_host.or(base.per_host),
            rate: self.rate.or(base.rate),
            threads: self.threads.or(base.threads),
            retries: self.retries.or(base.retries),
            timeout: self.timeout.or(base.timeout),
            deadline: self.deadline.or(base.deadline),
            max_size: self.max_size.or(base.max_size),
            connections: self.connections.or(base.connections),
            user_agent: self.user_agent.or(base.user_agent),
            cookies: self.cookies.or(base.cookies),
            cacert: self.cacert.or(base.cacert),
            insecure: self.insecure.or(base.insecure),
            charset: self.charset.or(base.charset),
            max_wait: self.max_wait.or(base.max_wait),
            robots: self.robots.or(base.robots),
            allow_private: self.allow_private.or(base.allow_private),
            cache: self.cache.or(base.cache),
            overwrite: self.overwrite.or(base.overwrite),
            queue: self.queue.or(base.queue),
            browser: self.browser.or(base.browser),
        }
    }

    /// Refuses values that cannot work. Files, proxies and addresses are checked when a client is made.
    pub fn check(&self) -> Result<(), Error> {
        let refuse = |message: String| Err(Error::Usage(message));
        for (name, count, most) in [
            ("concurrency", self.concurrency, 1_000_000),
            ("per_host", self.per_host, 1_000_000),
            ("threads", self.threads, 1024),
            ("connections", self.connections, 1024),
        ] {
            if let Some(count) = count.filter(|count| !(1..=most).contains(count)) {
                return refuse(format!("`{name}` must be from 1 to {most}, not {count}"));
            }
        }
        for (name, time, may_be_zero) in [
            ("timeout", self.timeout, false),
            ("deadline", self.deadline, false),
            ("max_wait", self.max_wait, true),
            ("rate", self.rate.map(|rate| rate.interval), true),
        ] {
            match time {
                Some(Duration::ZERO) if !may_be_zero => {
                    return refuse(format!("`{name}` of zero would fail every request; give a long time such as 24h"));
                }
                Some(time) if time > units::LONGEST => return refuse(format!("`{name}` is longer than a year")),
                _ => {}
            }
        }
        if self.max_size == Some(0) {
            return refuse("`max_size` of zero would fail every request; give a large size such as 1TiB".into());
        }
        let user_agent = self.user_agent.as_deref().map(|value| ("User-Agent", value));
        for (name, value) in self.headers.iter().map(|(name, value)| (&**name, &**value)).chain(user_agent) {
            if HeaderName::try_from(name).is_err() {
                return refuse(format!("{name:?} is not a header's name, which has only letters, digits and dashes"));
            }
            if HeaderValue::try_from(value).is_err() {
                return refuse(format!("the value of the header {name} holds a line break or a control character"));
            }
        }
        match &self.charset {
            Some(name) if self.encoding().is_none() => {
                refuse(format!("unknown charset {name:?}; try utf-8, gbk, big5, shift_jis, euc-kr or windows-1252"))
            }
            _ => Ok(()),
        }
    }

    pub(crate) fn encoding(&self) -> Option<&'static Encoding> {
        encoding_named(self.charset.as_deref()?)
    }

    /// Reads a length of time as a flag takes it, such as `500ms` or `2s`.
    pub fn parse_time(text: &str) -> Result<Duration, Error> {
        units::duration(text).map_err(Error::Usage)
    }

    pub(crate) fn retries(&self) -> u32 {
        self.retries.unwrap_or(3)
    }

    pub(crate) fn timeout(&self) -> Duration {
        self.timeout.unwrap_or(Duration::from_secs(30))
    }

    pub(crate) fn max_wait(&self) -> Duration {
        self.max_wait.unwrap_or(Duration::from_secs(600))
    }

    pub(crate) fn connections(&self) -> usize {
        self.connections.unwrap_or(4)
    }

    pub(crate) fn user_agent(&self) -> &str {
        self.user_agent.as_deref().unwrap_or(concat!("dipnet/", env!("CARGO_PKG_VERSION")))
    }
}

/// Leaves out header values and the URLs of proxies and queues, which may hold passwords.
impl fmt::Debug for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Settings")
            .field("concurrency", &self.concurrency)
            .field("per_host", &self.per_host)
            .field("rate", &self.rate)
            .field("threads", &self.threads)
            .field("retries", &self.retries)
            .field("timeout", &self.timeout)
            .field("deadline", &self.deadline)
            .field("max_size", &self.max_size)
            .field("connections", &self.connections)
            .field("user_agent", &self.user_agent)
            .field("cookies", &self.cookies)
            .field("cacert", &self.cacert)
            .field("insecure", &self.insecure)
            .field("resolve", &self.resolve)
            .field("charset", &self.charset)
            .field("max_wait", &self.max_wait)
            .field("robots", &self.robots)
            .field("allow_private", &self.allow_private)
            .field("cache", &self.cache)
            .field("overwrite", &self.overwrite)
            .field("browser", &self.browser)
            .field("headers", &self.headers.iter().map(|(name, _)| name).collect::<Vec<_>>())
            .finish_non_exhaustive()
    }
}
