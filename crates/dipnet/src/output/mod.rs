//! Names, whole files, joins and record formats. Nothing here touches the network.
