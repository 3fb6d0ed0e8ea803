//! Why one request failed, and whether asking again could help.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// The cause of a failed or skipped request: the `error` of a report line.
// Stored state refers to variants by number, so new ones go last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum FaultKind {
    /// The URL, or another part of the request, is not valid.
    Url,
    /// The host's name could not be looked up.
    Dns,
    /// No connection could be made, or it broke before a reply began.
    Connect,
    /// The TLS handshake failed, or the certificate was not trusted.
    Tls,
    /// The server fell silent, or the attempt passed its deadline.
    Timeout,
    /// The server answered with an error status.
    Status,
    /// A redirect led nowhere, out of scope, or round in a loop.
    Redirect,
    /// The body ended early.
    Truncated,
    /// The body passed the size limit.
    TooLarge,
    /// The body's content coding was damaged.
    Decode,
    /// The reply was not what was asked for: an error page, or a wrong checksum.
    Content,
    /// A value that the job needs was not in the reply.
    Extract,
    /// A public host's reply pointed at a private address.
    Private,
    /// robots.txt refuses the URL.
    Robots,
}

impl FaultKind {
    /// The name used in reports.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Url => "url",
            Self::Dns => "dns",
            Self::Connect => "connect",
            Self::Tls => "tls",
            Self::Timeout => "timeout",
            Self::Status => "status",
            Self::Redirect => "redirect",
            Self::Truncated => "truncated",
            Self::TooLarge => "too_large",
            Self::Decode => "decode",
            Self::Content => "content",
            Self::Extract => "extract",
            Self::Private => "private",
            Self::Robots => "robots",
        }
    }
}

impl fmt::Display for FaultKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

/// What a fault says about trying again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Retry {
    /// Asking again would give the same answer.
    Never,
    /// The request never reached the server, so even a POST may go again.
    Unsent,
    /// A kept connection turned out to be closed; the server may have seen the request.
    Stale,
    /// May pass, but the server may have acted on the request.
    Passing,
    /// The host asks for less traffic, perhaps naming a wait.
    Pushback(Option<Duration>),
}

/// One failed attempt. Its message holds no credentials.
#[derive(Clone, Debug)]
pub(crate) struct Fault {
    pub kind: FaultKind,
    pub message: String,
    pub status: Option<u16>,
    pub retry: Retry,
}

impl Fault {
    /// A fault that asking again would not mend.
    pub fn new(kind: FaultKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), status: None, retry: Retry::Never }
    }

    pub fn retry(self, retry: Retry) -> Self {
        Self { retry, ..self }
    }

    pub fn status(self, status: u16) -> Self {
        Self { status: Some(status), ..self }
    }
}
