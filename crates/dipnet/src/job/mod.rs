//! Reading, checking and compiling a job. Nothing here touches the network.

pub(crate) mod list;
pub(crate) mod pattern;
