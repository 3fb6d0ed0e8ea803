//! The delay, rate limit and faults that can be turned on.

use std::collections::HashSet;
use std::io;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use hyper::{Method, Uri};

use crate::Options;
use crate::message::{Reply, Request};

/// How far requests may run ahead of an even pace.
const BURST: Duration = Duration::from_millis(100);

pub(crate) struct Trouble {
    options: Options,
    /// When the next request would be due at an even pace.
    due: Mutex<Instant>,
    /// How many GETs came, and which were spoilt.
    spoilt: Mutex<(u64, HashSet<Uri>)>,
}

impl Trouble {
    pub(crate) fn new(options: Options) -> Self {
        Self { options, due: Mutex::new(Instant::now()), spoilt: Mutex::default() }
    }

    pub(crate) fn delay(&self) -> Duration {
        self.options.delay
    }

    /// A 429, if a request now is over the rate limit.
    pub(crate) fn refusal(&self) -> Option<Reply> {
        let gap = Duration::from_secs(1).checked_div(self.options.rate_limit?);
        let mut due = self.due.lock().unwrap_or_else(PoisonError::into_inner);
        let now = Instant::now();
        match gap {
            Some(gap) if *due <= now + BURST => {
                *due = now.max(*due) + gap;
                None
            }
            _ => Some(Reply::status(429)),
        }
    }

    /// The reply, or in its turn one of three passing faults.
    pub(crate) fn spoil(&self, request: &Request, reply: Reply) -> io::Result<Reply> {
        let Some(every) = self.options.faults.filter(|_| request.head.method == Method::GET) else { return Ok(reply) };
        let (count, spoilt) = &mut *self.spoilt.lock().unwrap_or_else(PoisonError::into_inner);
        *count += 1;
        if !count.is_multiple_of(every.into()) || !spoilt.insert(request.head.uri.clone()) {
            return Ok(reply);
        }
        match spoilt.len() % 3 {
            1 => Ok(Reply::status(500)),
            2 => Ok(reply.cut()),
            _ => Err(io::ErrorKind::ConnectionAborted.into()),
        }
    }
}
