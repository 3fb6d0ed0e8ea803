//! Names, whole files, joins and record formats. Nothing here touches the network.

pub(crate) mod claim;
pub(crate) mod digest;
pub(crate) mod epub;
pub(crate) mod folder;
pub(crate) mod join;
pub(crate) mod name;
pub(crate) mod partial;
pub(crate) mod records;
pub(crate) mod results;
pub(crate) mod sort;
