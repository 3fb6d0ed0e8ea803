//! `--ordered`: putting lines back in the order of their requests.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};

/// Lines that wait for earlier ones: in memory up to a budget, and past it in an unnamed file.
pub struct Order {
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
    pub fn new(budget: usize) -> Self {
        Self { next: 1, waiting: VecDeque::new(), budget, in_memory: 0, overflow: None }
    }

    pub fn place(&mut self, index: u64, line: Vec<u8>) -> io::Result<()> {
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
    pub fn release(&mut self, past_gaps: bool, out: &mut Vec<u8>) -> io::Result<()> {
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
