//! Nodes to text, markup and Markdown.

pub(crate) mod markdown;
pub(crate) mod markup;
pub(crate) mod text;
