//! What a status and its headers say: whether the reply will do, and whether to ask again.

use std::time::{Duration, SystemTime};

use http::StatusCode;
use http::header::{CONTENT_RANGE, DATE, RETRY_AFTER};

use super::body::cut;
use crate::fault::{Fault, FaultKind, Retry};
use crate::request::Head;

/// A reset beyond this many seconds is a Unix time, not a wait.
const UNIX_SECONDS: f64 = 1e9;
const UNIX_MILLISECONDS: f64 = 1e12;

/// The fault for a reply that is neither a success nor a redirect to follow.
pub(super) fn fault(head: &Head) -> Fault {
    let limit = RateLimit::read(head);
    let spent = limit.remaining.map_or(limit.reset.is_some(), |remaining| remaining == 0);
    let asked = retry_after(head);
    let pushback = Retry::Pushback(asked.or(limit.reset.filter(|_| spent)));
    let retry = match head.status {
        429 | 503 => pushback,
        // Some APIs put rate-limit headers on every reply, a plain refusal included.
        403 if spent || asked.is_some() => pushback,
        408 | 500..=599 => Retry::Passing,
        _ => Retry::Never,
    };
    let reason = StatusCode::from_u16(head.status).ok().and_then(|status| status.canonical_reason());
    let hint = match head.status {
        301..=303 | 307 | 308 => ", with no Location to follow",
        _ => "",
    };
    let message = format!("HTTP {} {}{hint}", head.status, reason.unwrap_or("(an unknown status)"));
    Fault::new(FaultKind::Status, message).status(head.status).retry(retry)
}

/// Refuses a 206 that nobody asked for, if it says that it lacks some of the file's bytes.
pub(super) fn check_whole(head: &Head) -> Result<(), Fault> {
    match head.span() {
        Some(Span { first, last, total }) if first > 0 || total.is_some_and(|total| last < total.saturating_sub(1)) => {
            let of = total.map_or_else(String::new, |total| format!(" of {total}"));
            Err(cut(&format!("the server sent only bytes {first} to {last}{of}")).status(head.status))
        }
        _ => Ok(()),
    }
}

/// The part of a file that a 206 holds.
pub(crate) struct Span {
    pub first: u64,
    pub last: u64,
    pub total: Option<u64>,
}

impl Head {
    /// Reads `Content-Range`, which some servers write with `=`, as in a request.
    pub fn span(&self) -> Option<Span> {
        let (span, total) = self.header(CONTENT_RANGE)?.trim().strip_prefix("bytes")?.split_once('/')?;
        let (first, last) = span.trim_start_matches([' ', '=']).split_once('-')?;
        let number = |text: &str| text.trim().parse().ok();
        Some(Span { first: number(first)?, last: number(last)?, total: number(total) })
    }

    /// The requests that remain and the time until more are allowed, if rate-limit headers give both.
    pub fn quota(&self) -> Option<(u64, Duration)> {
        let limit = RateLimit::read(self);
        limit.remaining.zip(limit.reset)
    }
}

#[derive(Default)]
struct RateLimit {
    remaining: Option<u64>,
    reset: Option<Duration>,
}

impl RateLimit {
    /// Reads `X-RateLimit-*` in its several spellings, and the IETF drafts' single `RateLimit` header.
    fn read(head: &Head) -> Self {
        let mut limit = Self::default();
        for (name, value) in head.headers.iter() {
            let name = name.strip_prefix(b"x-").unwrap_or(name);
            let Some(field) = name.strip_prefix(b"ratelimit").or_else(|| name.strip_prefix(b"rate-limit")) else {
                continue;
            };
            let [field, value] = [field, value].map(|bytes| str::from_utf8(bytes).unwrap_or(""));
            match field.strip_prefix('-') {
                Some(field) => limit.set(field, value, head),
                None => {
                    let fields = value.split([',', ';']).filter_map(|pair| pair.split_once('='));
                    fields.for_each(|(field, value)| limit.set(field.trim(), value, head));
                }
            }
        }
        limit
    }

    fn set(&mut self, field: &str, value: &str, head: &Head) {
        match field {
            "remaining" | "r" => self.remaining = number(value).map(|count| count as u64),
            "reset" | "reset-after" | "t" => self.reset = wait(value, head),
            _ => {}
        }
    }
}

fn retry_after(head: &Head) -> Option<Duration> {
    wait(head.header(RETRY_AFTER)?, head)
}

fn number(text: &str) -> Option<f64> {
    text.trim().parse().ok().filter(|number: &f64| number.is_finite() && *number >= 0.0)
}

/// A number of seconds, a Unix time or a date, as a wait from now.
fn wait(text: &str, head: &Head) -> Option<Duration> {
    let seconds = |number| Duration::try_from_secs_f64(number).ok();
    let moment = match number(text) {
        Some(number) if number < UNIX_SECONDS => return seconds(number),
        Some(number) if number < UNIX_MILLISECONDS => SystemTime::UNIX_EPOCH.checked_add(seconds(number)?)?,
        Some(number) => SystemTime::UNIX_EPOCH.checked_add(seconds(number / 1000.0)?)?,
        None => httpdate::parse_http_date(text.trim()).ok()?,
    };
    Some(moment.duration_since(server_now(head)).unwrap_or_default())
}

/// Our clock is finer than the `Date` header, so it is used while the two agree.
fn server_now(head: &Head) -> SystemTime {
    let now = SystemTime::now();
    let agrees = |date: &SystemTime| now.duration_since(*date).is_ok_and(|lag| lag < Duration::from_secs(2));
    head.header(DATE).and_then(|date| httpdate::parse_http_date(date).ok()).filter(|date| !agrees(date)).unwrap_or(now)
}
