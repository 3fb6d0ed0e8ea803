//! Outcomes as JSON lines: what `fetch` prints.

mod order;

use std::collections::BTreeMap;
use std::io::{self, Write};

use dipnet::Outcome;
use serde::Serialize;
use serde_json::value::RawValue;

use self::order::Order;
use crate::exit::Stop;
use crate::text;

/// The keys of an outcome's line. A `--field` of the same name takes the key's place.
const OUTCOME_KEYS: [&str; 11] =
    ["step", "url", "outcome", "status", "error", "message", "attempts", "bytes", "ms", "path", "row"];

/// How many bytes of lines may wait in memory for an earlier one, and for being printed.
const MEMORY: usize = 8 << 20;

/// Appends `value` as a line of JSON.
pub fn write_line(value: &impl Serialize, out: &mut Vec<u8>) {
    let start = out.len();
    write_json(value, out);
    end_line(out, start);
}

fn write_json(value: &impl Serialize, out: &mut Vec<u8>) {
    // Memory takes any write, and the keys of outcomes and rows are always text.
    let _ = serde_json::to_writer(out, value);
}

/// Ends the JSON that begins at `start`, escaping the control codes that JSON allows but a terminal obeys.
fn end_line(out: &mut Vec<u8>, start: usize) {
    if out[start..].contains(&0xc2) || out[start..].contains(&0x7f) {
        for c in String::from_utf8_lossy(&out.split_off(start)).chars() {
            let _ = if c.is_control() { write!(out, "\\u{:04x}", u32::from(c)) } else { write!(out, "{c}") };
        }
    }
    out.push(b'\n');
}

/// Lines on their way to standard output.
pub struct Lines {
    /// The fields of a request that gave none, as JSON.
    nulls: String,
    shadows_a_key: bool,
    /// Each line is a length and a URL, for people to read.
    lengths_only: bool,
    order: Option<Order>,
    ready: Vec<u8>,
}

impl Lines {
    pub fn new<'a>(fields: impl Iterator<Item = &'a str>, ordered: bool) -> Self {
        let shown = fields.filter(|name| !name.starts_with('_'));
        let (shadowing, added): (Vec<_>, Vec<_>) = shown.partition(|name| OUTCOME_KEYS.contains(name));
        Self {
            nulls: added.into_iter().map(|name| (name, ())).collect::<serde_json::Value>().to_string(),
            shadows_a_key: !shadowing.is_empty(),
            lengths_only: false,
            order: ordered.then(|| Order::new(MEMORY)),
            ready: Vec::new(),
        }
    }

    pub fn of_lengths() -> Self {
        Self { lengths_only: true, ..Self::new(std::iter::empty(), false) }
    }

    pub fn push(&mut self, outcome: &Outcome) -> Result<(), Stop> {
        if self.lengths_only {
            self.ready.extend(format!("{:>7} bytes  {}\n", outcome.bytes, text::inert(&outcome.url)).bytes());
            return Ok(());
        }
        let start = self.ready.len();
        write_json(outcome, &mut self.ready);
        let own = (!outcome.fields.is_empty()).then(|| outcome.fields.to_json());
        if let Some(fields) = own.as_ref().unwrap_or(&self.nulls).strip_prefix('{').filter(|rest| *rest != "}") {
            self.ready.pop();
            self.ready.push(b',');
            self.ready.extend(fields.as_bytes());
        }
        if self.shadows_a_key {
            let line = self.ready.split_off(start);
            let last_of_each: BTreeMap<String, &RawValue> = serde_json::from_slice(&line).unwrap_or_default();
            write_json(&last_of_each, &mut self.ready);
        }
        end_line(&mut self.ready, start);
        match &mut self.order {
            Some(order) => order.place(outcome.index, self.ready.split_off(start)).map_err(cannot_hold),
            None => Ok(()),
        }
    }

    /// Prints the lines whose turn has come.
    pub fn flush(&mut self) -> Result<(), Stop> {
        self.print(false)
    }

    /// Prints all the rest, past any gaps that an interruption left.
    pub fn finish(mut self) -> Result<(), Stop> {
        self.print(true)
    }

    fn print(&mut self, past_gaps: bool) -> Result<(), Stop> {
        loop {
            if let Some(order) = &mut self.order {
                order.release(past_gaps, &mut self.ready).map_err(cannot_hold)?;
            }
            if self.ready.is_empty() {
                return Ok(());
            }
            text::emit(&self.ready)?;
            self.ready.clear();
        }
    }
}

fn cannot_hold(cause: io::Error) -> Stop {
    Stop::file("hold lines for --ordered in", &std::env::temp_dir(), &cause)
}
