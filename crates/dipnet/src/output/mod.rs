//! Names, whole files, joins and record formats. Nothing here knows of requests.

pub(crate) mod claim;
pub(crate) mod digest;
pub(crate) mod epub;
pub(crate) mod folder;
pub(crate) mod join;
pub(crate) mod name;
pub(crate) mod partial;
pub(crate) mod records;
pub(crate) mod results;
#[cfg(feature = "s3")]
mod s3;
pub(crate) mod sort;
