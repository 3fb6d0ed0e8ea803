//! What parsing and selecting fail with.

/// Why a document or a selector was refused. The text names the cause and the way out.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// A selector or an XPath expression is wrong.
    #[error("bad selector `{selector}`: {cause}")]
    Selector {
        /// Its text, cut short if it is long.
        selector: String,
        /// What is wrong, and the form to use.
        cause: String,
    },
    /// A document, or the work that a selector needs on it, is past a stated limit.
    #[error("{0}")]
    Limit(String),
}

impl Error {
    /// The message without the selector, for a caller that shows that itself.
    pub fn into_cause(self) -> String {
        let (Self::Selector { cause, .. } | Self::Limit(cause)) = self;
        cause
    }
}
