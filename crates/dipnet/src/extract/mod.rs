//! Reply to rows: expressions, JSON, HTML and text encoding. Nothing here does I/O.

pub(crate) mod row;
pub(crate) mod filename;
mod header;
pub(crate) mod json;
pub(crate) mod reply;
pub(crate) mod selection;
mod sniff;
pub(crate) mod text;
pub(crate) mod follow;
pub(crate) mod sitemap;
