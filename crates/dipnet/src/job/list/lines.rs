//! A list's numbered lines, whichever way they end.

use std::collections::VecDeque;
use std::io::{self, BufRead, BufReader};

use encoding_rs_io::{DecodeReaderBytes, DecodeReaderBytesBuilder};

use super::source::{Reader, Source};

/// The longest line, or row of a table, in bytes.
pub(super) const LONGEST: usize = 1 << 20;

/// A line's text, or why it could not be read.
pub(super) type Line<T> = (u64, Result<T, String>);

pub(super) struct Lines {
    /// `None` after a failed read.
    reader: Option<BufReader<DecodeReaderBytes<Reader, Vec<u8>>>>,
    number: u64,
    after_return: bool,
    bytes: Vec<u8>,
    /// Lines that were read ahead and given back.
    pub unread: VecDeque<Line<String>>,
}

impl Lines {
    pub fn new(source: &Source) -> Self {
        let decoder = DecodeReaderBytesBuilder::new().encoding(Some(source.encoding)).build(source.reader());
        let reader = Some(BufReader::with_capacity(64 << 10, decoder));
        Self { reader, number: 0, after_return: false, bytes: Vec::new(), unread: VecDeque::new() }
    }

    pub fn next(&mut self) -> Option<Line<&str>> {
        self.bytes.clear();
        let (number, read) = match self.unread.pop_front() {
            Some((number, text)) => (number, text.map(|text| self.bytes = text.into_bytes())),
            None => {
                self.number += 1;
                let read = match self.fill() {
                    Ok(false) => return None,
                    Ok(true) if self.bytes.len() > LONGEST => Err("it is longer than 1 MiB".to_owned()),
                    Ok(true) => Ok(()),
                    Err(cause) => {
                        self.reader = None;
                        Err(format!("the list cannot be read from here on: {cause}"))
                    }
                };
                (self.number, read)
            }
        };
        Some((number, read.and_then(|()| std::str::from_utf8(&self.bytes).map_err(|cause| cause.to_string()))))
    }

    /// Reads a line into `bytes`, keeping no more than shows it to be too long. False at the end.
    fn fill(&mut self) -> io::Result<bool> {
        let Some(reader) = &mut self.reader else { return Ok(false) };
        loop {
            let block = reader.fill_buf()?;
            let Some(&first) = block.first() else { return Ok(!self.bytes.is_empty()) };
            if std::mem::take(&mut self.after_return) && first == b'\n' {
                reader.consume(1);
                continue;
            }
            let end = memchr::memchr2(b'\n', b'\r', block);
            let length = end.unwrap_or(block.len());
            if self.bytes.len() <= LONGEST {
                self.bytes.extend_from_slice(&block[..length]);
            }
            self.after_return = block.get(length) == Some(&b'\r');
            reader.consume(length + usize::from(end.is_some()));
            if end.is_some() {
                return Ok(true);
            }
        }
    }
}
