//! Reply to rows: expressions, JSON, HTML and text encoding. Nothing here does I/O.

pub(crate) mod row;
