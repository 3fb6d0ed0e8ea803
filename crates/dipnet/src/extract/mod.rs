//! Reply to rows: expressions, JSON, HTML and text encoding. Nothing here does I/O.

pub(crate) mod expr;
pub(crate) mod filename;
pub(crate) mod follow;
mod header;
pub(crate) mod json;
pub(crate) mod reply;
pub(crate) mod row;
pub(crate) mod selection;
pub(crate) mod sitemap;
mod sniff;
pub(crate) mod step;
pub(crate) mod text;
