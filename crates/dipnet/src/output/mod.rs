//! Names, whole files, joins and record formats. Nothing here touches the network.

pub(crate) mod epub;
pub(crate) mod name;
pub(crate) mod records;
pub(crate) mod sort;
