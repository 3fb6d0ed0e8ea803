//! What is waiting, running and done.
