//! The forms that a setting may take in a job file or as a Python keyword.

use std::time::Duration;

use serde::de::Error;
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

use super::units::{self, Rate};

/// A text with a unit, or a number of seconds, bytes, or requests a second.
#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a number, or a text with a unit such as \"2s\", \"64MiB\" or \"5/s\"")]
#[cfg_attr(feature = "cli", derive(schemars::JsonSchema))]
pub(super) enum Amount {
    Number(f64),
    Text(String),
}

/// One text, or a list of them.
#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a text, or a list of texts")]
#[cfg_attr(feature = "cli", derive(schemars::JsonSchema))]
pub(super) enum Texts {
    One(String),
    Many(Vec<String>),
}

/// A table of names and values, or a list of "Name: value".
#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a table of headers, or a list of \"Name: value\"")]
#[cfg_attr(feature = "cli", derive(schemars::JsonSchema))]
pub(super) enum Headers {
    Lines(Texts),
    Pairs(Vec<(String, String)>),
    Table(Map<String, Value>),
}

impl Texts {
    fn into_vec(self) -> Vec<String> {
        match self {
            Self::One(text) => vec![text],
            Self::Many(texts) => texts,
        }
    }
}

pub(super) fn duration<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Duration>, D::Error> {
    let time = Option::deserialize(from)?.map(|amount| match amount {
        Amount::Number(seconds) => Duration::try_from_secs_f64(seconds).map_err(|_| format!("{seconds} is not a time")),
        Amount::Text(text) => units::duration(&text),
    });
    time.transpose().map_err(Error::custom)
}

pub(super) fn size<'de, D: Deserializer<'de>>(from: D) -> Result<Option<u64>, D::Error> {
    let size = Option::deserialize(from)?.map(|amount| match amount {
        Amount::Number(bytes) if bytes >= 0.0 => Ok(bytes as u64),
        Amount::Number(other) => Err(format!("{other} is not a size")),
        Amount::Text(text) => units::size(&text),
    });
    size.transpose().map_err(Error::custom)
}

pub(super) fn texts<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<String>, D::Error> {
    Ok(Option::deserialize(from)?.map(Texts::into_vec).unwrap_or_default())
}

pub(super) fn headers<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<(String, String)>, D::Error> {
    let member = |(name, value): (String, Value)| match value {
        Value::String(text) => Ok((name, text)),
        Value::Number(_) | Value::Bool(_) => Ok((name, value.to_string())),
        _ => Err(format!("the value of the header {name} must be a text")),
    };
    let headers = match Option::deserialize(from)? {
        None => Ok(Vec::new()),
        Some(Headers::Lines(lines)) => lines.into_vec().iter().map(|line| units::header(line)).collect(),
        Some(Headers::Pairs(pairs)) => Ok(pairs),
        Some(Headers::Table(table)) => table.into_iter().map(member).collect(),
    };
    headers.map_err(Error::custom)
}

impl<'de> Deserialize<'de> for Rate {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        match Amount::deserialize(from)? {
            Amount::Number(requests) => Rate::of(requests, Duration::from_secs(1))
                .ok_or_else(|| Error::custom(format!("{requests} is not a number of requests a second"))),
            Amount::Text(text) => text.parse().map_err(Error::custom),
        }
    }
}

#[cfg(feature = "cli")]
impl schemars::JsonSchema for Rate {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Rate".into()
    }

    fn json_schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
        Amount::json_schema(generator)
    }
}
