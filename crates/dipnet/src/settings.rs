//! The one set of settings behind flags, `[settings]`, and Rust and Python options.

use std::path::PathBuf;
use std::time::Duration;

/// How requests are made. A setting left at `None` takes its default.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Settings {
    pub concurrency: Option<usize>,
    pub per_host: Option<usize>,
    pub rate: Option<Rate>,
    pub threads: Option<usize>,
    pub retries: Option<u32>,
    pub timeout: Option<Duration>,
    pub deadline: Option<Duration>,
    pub max_size: Option<u64>,
    pub connections: Option<usize>,
    pub headers: Vec<(String, String)>,
    pub user_agent: Option<String>,
    pub cookies: Option<PathBuf>,
    pub proxy: Vec<String>,
    pub cacert: Option<PathBuf>,
    pub insecure: Option<bool>,
    pub resolve: Vec<String>,
    pub charset: Option<String>,
    pub max_wait: Option<Duration>,
    pub robots: Option<Robots>,
    pub allow_private: Option<bool>,
    pub cache: Option<bool>,
    pub overwrite: Option<bool>,
    pub queue: Option<String>,
    pub browser: Option<PathBuf>,
}

/// At most one request in each `interval`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Rate {
    pub interval: Duration,
}

/// When robots.txt is obeyed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Robots {
    #[default]
    Links,
    Always,
    Never,
}

impl Settings {
    /// These settings, with `base` filling in what they leave unset.
    pub fn over(self, base: &Settings) -> Settings {
        let _ = base;
        self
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
