//! Reading, checking and compiling a job. Nothing here touches the network.
