//! Outcomes as JSON lines: what `fetch` prints.

use std::collections::{BTreeMap, VecDeque};
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};

use dipnet::Outcome;
use serde::Serialize;
use serde_json::value::RawValue;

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

/// Lines that wait for earlier ones: in memory up to a budget, and past it in an unnamed file.
struct Order {
    /// The index of the first of `waiting`.
    next: u64,
    waiting: VecDeque<Option<Held>>,
    budget: usize,
    in_memory: usize,
    overflow: Option<File>,
}

enum Held {
    Memory(Box<[u8]>),
    File { at: u64, len: u64 },
}

impl Order {
    fn new(budget: usize) -> Self {
        Self { next: 1, waiting: VecDeque::new(), budget, in_memory: 0, overflow: None }
    }

    fn place(&mut self, index: u64, line: Vec<u8>) -> io::Result<()> {
        let held = if self.in_memory < self.budget {
            self.in_memory += line.len();
            Held::Memory(line.into())
        } else {
            let file = self.overflow()?;
            let at = file.seek(SeekFrom::End(0))?;
            file.write_all(&line)?;
            Held::File { at, len: line.len() as u64 }
        };
        let slot = index.saturating_sub(self.next) as usize;
        if slot >= self.waiting.len() {
            self.waiting.resize_with(slot + 1, || None);
        }
        self.waiting[slot] = Some(held);
        Ok(())
    }

    /// Moves lines from the front to `out`, until it holds a budget's worth.
    fn release(&mut self, past_gaps: bool, out: &mut Vec<u8>) -> io::Result<()> {
        while out.len() < self.budget
            && let Some(slot) = self.waiting.pop_front_if(|slot| past_gaps || slot.is_some())
        {
            self.next += 1;
            match slot {
                Some(Held::Memory(line)) => {
                    self.in_memory -= line.len();
                    out.extend_from_slice(&line);
                }
                Some(Held::File { at, len }) => {
                    let file = self.overflow()?;
                    file.seek(SeekFrom::Start(at))?;
                    file.take(len).read_to_end(out)?;
                }
                None => {}
            }
        }
        Ok(())
    }

    fn overflow(&mut self) -> io::Result<&mut File> {
        let file = self.overflow.take().map_or_else(tempfile::tempfile, Ok)?;
        Ok(self.overflow.insert(file))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_past_the_memory_budget_keep_their_order() {
        let (mut order, mut printed) = (Order::new(10), Vec::new());
        for index in (2..=50).rev().chain([60, 1]) {
            order.place(index, format!("{index} ").into_bytes()).unwrap();
            assert!(order.in_memory < 20);
        }
        for (past_gaps, end) in [(false, ""), (true, "60 ")] {
            for _ in 0..50 {
                let mut batch = Vec::new();
                order.release(past_gaps, &mut batch).unwrap();
                printed.extend(batch);
            }
            assert_eq!(str::from_utf8(&printed).unwrap(), (1..=50).map(|n| format!("{n} ")).collect::<String>() + end);
        }
    }
}
