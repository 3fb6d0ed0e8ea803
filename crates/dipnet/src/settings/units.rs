//! Times, sizes, rates and headers, as people type them.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

/// Bounds every time, so that adding one to the clock cannot overflow.
pub(super) const LONGEST: Duration = Duration::from_secs(366 * 24 * 60 * 60);

/// At most one request in each `interval`. Parses from `5/s`, `20/m` or `1/2s`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Rate {
    /// The least time between two requests.
    pub interval: Duration,
}

impl Rate {
    pub(super) fn of(requests: f64, period: Duration) -> Option<Self> {
        let interval = Duration::try_from_secs_f64(period.as_secs_f64() / requests).ok()?;
        (!interval.is_zero() && interval <= LONGEST).then_some(Self { interval })
    }
}

impl FromStr for Rate {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let rate = text.split_once('/').and_then(|(requests, period)| {
            let period = duration(period).or_else(|_| duration(&format!("1{}", period.trim()))).ok()?;
            Self::of(requests.trim().parse().ok()?, period)
        });
        rate.ok_or_else(|| format!("{text:?} is not a rate; write it as 5/s, 20/m or 1/2s"))
    }
}

impl fmt::Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "1/{}s", self.interval.as_secs_f64())
    }
}

/// Splits `1.5 MiB` into its number, and its unit in lower case.
fn amount(text: &str) -> Option<(f64, String)> {
    let text = text.trim();
    let (number, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
    Some((number.parse().ok()?, unit.trim().to_ascii_lowercase()))
}

pub(super) fn duration(text: &str) -> Result<Duration, String> {
    let time = match amount(text) {
        Some((0.0, unit)) if unit.is_empty() => Some(Duration::ZERO),
        Some((number, unit)) if unit.is_empty() => {
            return Err(format!("a time needs a unit, as in {number}s or {number}ms"));
        }
        Some((days, unit)) if ["d", "day", "days"].contains(&&*unit) => {
            Duration::try_from_secs_f64(days * 86400.0).ok()
        }
        _ => {
            text.trim().to_ascii_lowercase().parse::<jiff::SignedDuration>().ok().and_then(|time| time.try_into().ok())
        }
    };
    time.ok_or_else(|| format!("{text:?} is not a time; write it as 500ms, 2s, 10m or 1h"))
}

pub(super) fn size(text: &str) -> Result<u64, String> {
    let size = amount(text).and_then(|(number, unit)| {
        if unit == "b" {
            return Some(number as u64);
        }
        let (prefix, rest) = unit.split_at_checked(1)?;
        let base: f64 = match rest {
            "b" => 1000.0,
            "ib" | "" => 1024.0,
            _ => return None,
        };
        Some((number * base.powi("kmgt".find(prefix)? as i32 + 1)) as u64)
    });
    size.ok_or_else(|| format!("{text:?} is not a size with a unit; write it as 500B, 200KB, 64MiB or 4GiB"))
}

pub(super) fn header(text: &str) -> Result<(String, String), String> {
    let (name, value) = text.split_once(':').ok_or("a header is written as \"Name: value\"")?;
    Ok((name.trim().to_owned(), value.trim().to_owned()))
}
