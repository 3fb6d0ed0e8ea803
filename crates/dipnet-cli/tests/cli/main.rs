//! The real program, run against servers on loopback.

#[cfg(unix)]
mod browser;
mod concurrency;
mod docs;
mod founding;
mod messages;
mod new;
mod reports;
#[cfg(unix)]
mod signals;
mod support;
mod trial;
