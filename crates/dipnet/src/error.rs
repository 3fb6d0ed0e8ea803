//! What the library's verbs fail with.

use std::io;
use std::path::Path;

use crate::FaultKind;

/// Why a call did not succeed.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A setting, job or list is wrong. The text names the cause, with file, line and caret where there is one.
    #[error("{0}")]
    Usage(String),
    /// The work could not go on: a full disk, damaged state, or the same job running elsewhere.
    #[error("{0}")]
    Halted(String),
    /// A request failed, after its retries.
    #[error("{url}: {message}")]
    Request {
        /// The cause.
        kind: FaultKind,
        /// The URL as asked for, less any password.
        url: String,
        /// The HTTP status, if a reply came.
        status: Option<u16>,
        /// The cause in words.
        message: String,
    },
}

impl Error {
    /// The user asked for something that was left out of this build.
    #[cfg(not(all(feature = "redis", feature = "s3")))]
    pub(crate) fn lacking(what: &str, feature: &str) -> Self {
        Self::Usage(format!("{what} needs a dipnet built with the `{feature}` feature"))
    }

    /// A file operation that failed; `verb` completes "cannot …".
    pub(crate) fn file(verb: &str, path: &Path, cause: &io::Error) -> Self {
        Self::Halted(format!("cannot {verb} {}: {cause}", path.display()))
    }
}
