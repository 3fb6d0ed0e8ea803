//! What a frontier needs and offers when several processes work on its pass.

use std::sync::Arc;
use std::time::Duration;

use super::Tally;
use crate::Error;

/// What a task waits for, so that a shared frontier can hand it out without reading it.
#[derive(Clone, Copy, Debug, Default)]
#[cfg_attr(not(feature = "redis"), expect(dead_code, reason = "only a shared frontier needs all of it"))]
pub(crate) struct Route {
    pub class: Class,
    /// Higher goes first.
    pub priority: u16,
    /// Its crawl, or 0. Links wait for all of their crawl that is two or more levels lower.
    pub crawl: u64,
    pub level: u32,
    pub host: u64,
}

/// Kinds of task, in the order in which they are handed out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Class {
    #[default]
    Requests = 1,
    Links = 2,
    /// Reading on in a list or a range, which waits until requests run short.
    Input = 3,
}

/// The run that a shared frontier serves.
#[cfg_attr(not(feature = "redis"), expect(dead_code, reason = "only a shared frontier needs all of it"))]
pub(crate) trait Caller: Send + Sync {
    /// The run is being stopped, so nothing should wait for long.
    fn stopping(&self) -> bool;

    fn warn(&self, warning: String);
}

/// One process's dealings with the others.
pub(crate) trait Sharing {
    /// From now on outages are waited out, and `caller` is told of them.
    fn attend(&self, caller: Arc<dyn Caller>);

    /// Claims fingerprints, and says which of them no other owner has claimed.
    fn first_visits(&self, owner: u64, marks: &[u64]) -> Result<Vec<bool>, Error>;

    /// Books the next turn of a rate, and says how far off it is.
    fn book_turn(&self, rate: &str, interval: Duration) -> Result<Duration, Error>;

    /// What the others have added to the pass's counts since the last call, as far as leases have told.
    fn news(&self) -> Tally;

    /// Fails if this process has been fenced. If not, it will not be for some seconds.
    fn confirm(&self) -> Result<(), Error>;

    /// This process was taken for dead: its tasks have gone to others, and all that it stores is refused.
    fn is_fenced(&self) -> bool;

    /// Gives back this process's tasks.
    fn leave(&self);
}
