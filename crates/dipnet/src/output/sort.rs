//! A stable external sort of keyed byte strings, in bounded memory and one temporary file.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};

/// Entries and their index; sorting the index takes up to half as much again.
const BUDGET: usize = 10 << 20;

/// Takes entries in any order.
pub(crate) struct Sorter {
    temp_dir: PathBuf,
    budget: usize,
    batch: Batch,
    spill: Option<Spill>,
}

/// The entries in order of key, and of arrival where keys are equal.
pub(crate) struct Sorted(Store);

enum Store {
    Memory(Batch),
    Disk(Spill),
}

type Visitor<'a> = dyn FnMut(&[u8], &[u8]) -> io::Result<()> + 'a;

impl Sorter {
    /// Touches `temp_dir` only once the entries outgrow memory.
    pub(crate) fn new(temp_dir: &Path) -> Self {
        Self { temp_dir: temp_dir.to_owned(), budget: BUDGET, batch: Batch::default(), spill: None }
    }

    pub(crate) fn push(&mut self, key: &[u8], value: &[u8]) -> io::Result<()> {
        self.batch.push(key, value);
        if self.batch.size() < self.budget {
            return Ok(());
        }
        let spill = match &mut self.spill {
            Some(spill) => spill,
            none => none.insert(Spill::new(&self.temp_dir)?),
        };
        spill.take(&mut self.batch)
    }

    pub(crate) fn finish(mut self) -> io::Result<Sorted> {
        let Some(mut spill) = self.spill else {
            self.batch.sort();
            return Ok(Sorted(Store::Memory(self.batch)));
        };
        spill.take(&mut self.batch)?;
        Ok(Sorted(Store::Disk(spill)))
    }
}

impl Sorted {
    /// Shows every key and value to `visit`. It may be called again.
    pub(crate) fn each(&mut self, visit: &mut Visitor<'_>) -> io::Result<()> {
        match &self.0 {
            Store::Memory(batch) => batch.iter().try_for_each(|(key, value)| visit(key, value)),
            Store::Disk(spill) => spill.merge(visit),
        }
    }
}

#[derive(Default)]
struct Batch {
    bytes: Vec<u8>,
    /// Where each entry's key starts, where its value starts, and where that ends.
    index: Vec<[usize; 3]>,
}

impl Batch {
    fn push(&mut self, key: &[u8], value: &[u8]) {
        let start = self.bytes.len();
        self.bytes.extend_from_slice(key);
        self.bytes.extend_from_slice(value);
        self.index.push([start, start + key.len(), self.bytes.len()]);
    }

    fn size(&self) -> usize {
        self.bytes.len() + size_of_val(self.index.as_slice())
    }

    fn sort(&mut self) {
        self.index.sort_by_key(|&[key, value, _]| &self.bytes[key..value]);
    }

    fn iter(&self) -> impl DoubleEndedIterator<Item = (&[u8], &[u8])> {
        self.index.iter().map(|&[key, value, end]| (&self.bytes[key..value], &self.bytes[value..end]))
    }
}

/// Sorted runs, end to end in an unnamed file. Keys and values alternate, each after its length.
struct Spill {
    file: File,
    runs: Vec<Range<u64>>,
    last_key: Vec<u8>,
}

impl Spill {
    fn new(temp_dir: &Path) -> io::Result<Self> {
        Ok(Self { file: tempfile::tempfile_in(temp_dir)?, runs: Vec::new(), last_key: Vec::new() })
    }

    /// Moves the batch to disk. One that follows on from the last lengthens its run.
    fn take(&mut self, batch: &mut Batch) -> io::Result<()> {
        batch.sort();
        let (Some((first, _)), Some((last, _))) = (batch.iter().next(), batch.iter().next_back()) else {
            return Ok(());
        };
        let mut out = BufWriter::with_capacity(256 << 10, &self.file);
        let start = out.stream_position()?;
        for piece in batch.iter().flat_map(<[&[u8]; 2]>::from) {
            out.write_all(&piece.len().to_ne_bytes())?;
            out.write_all(piece)?;
        }
        out.flush()?;
        let end = out.stream_position()?;
        match self.runs.last_mut() {
            Some(run) if *self.last_key <= *first => run.end = end,
            _ => self.runs.push(start..end),
        }
        last.clone_into(&mut self.last_key);
        batch.bytes.clear();
        batch.index.clear();
        Ok(())
    }

    fn merge(&self, visit: &mut Visitor<'_>) -> io::Result<()> {
        let buffer = (BUDGET / self.runs.len().max(1)).clamp(1 << 10, 128 << 10);
        let mut readers = Vec::with_capacity(self.runs.len());
        // Only keys wait in the heap, so large values are in memory one at a time. The run's number breaks ties.
        let mut heads = BinaryHeap::with_capacity(self.runs.len());
        for (number, run) in self.runs.iter().enumerate() {
            let mut reader = BufReader::with_capacity(buffer, RunReader { file: &self.file, left: run.clone() });
            let mut key = Vec::new();
            read_piece(&mut reader, &mut key)?;
            heads.push(Reverse((key, number)));
            readers.push(reader);
        }
        let mut value = Vec::new();
        while let Some(mut head) = heads.peek_mut() {
            let Reverse((key, number)) = &mut *head;
            let reader = &mut readers[*number];
            read_piece(reader, &mut value)?;
            visit(key, &value)?;
            if reader.fill_buf()?.is_empty() {
                PeekMut::pop(head);
            } else {
                read_piece(reader, key)?;
            }
        }
        Ok(())
    }
}

fn read_piece(reader: &mut impl Read, piece: &mut Vec<u8>) -> io::Result<()> {
    let mut length = [0; size_of::<usize>()];
    reader.read_exact(&mut length)?;
    piece.resize(usize::from_ne_bytes(length), 0);
    reader.read_exact(piece)
}

/// One run of the file that all runs share.
struct RunReader<'a> {
    file: &'a File,
    left: Range<u64>,
}

impl Read for RunReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.file.seek(SeekFrom::Start(self.left.start))?;
        let count = self.file.take(self.left.end - self.left.start).read(buffer)?;
        self.left.start += count as u64;
        Ok(count)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agrees_with_a_stable_sort_in_memory() {
        let dir = tempfile::tempdir().unwrap();
        let mut random = fastrand::Rng::with_seed(1);
        for (count, budget, shuffled) in
            [(0, 1, true), (50, 1, true), (2000, BUDGET, true), (2000, 3000, true), (2000, 3000, false)]
        {
            let mut entries: Vec<(Vec<u8>, Vec<u8>)> = (0..count)
                .map(|n: usize| {
                    let key = if shuffled { vec![random.u8(..9); random.usize(..3)] } else { vec![(n / 10) as u8] };
                    (key, n.to_string().repeat(n % 7).into_bytes())
                })
                .collect();
            let mut sorter = Sorter { budget, ..Sorter::new(dir.path()) };
            entries.iter().for_each(|(key, value)| sorter.push(key, value).unwrap());
            let mut sorted = sorter.finish().unwrap();
            assert!(shuffled || matches!(&sorted.0, Store::Disk(spill) if spill.runs.len() == 1));
            entries.sort_by(|one, other| one.0.cmp(&other.0));
            for _ in 0..2 {
                let mut seen = Vec::new();
                let mut note = |key: &[u8], value: &[u8]| {
                    seen.push((key.to_vec(), value.to_vec()));
                    Ok(())
                };
                sorted.each(&mut note).unwrap();
                assert_eq!(seen, entries);
            }
        }
    }
}
