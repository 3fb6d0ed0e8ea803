//! A list's bytes, which several readers may go through at once.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;
use std::sync::Arc;

use encoding_rs::Encoding;
use parking_lot::Mutex;
use twox_hash::XxHash3_128;

use crate::extract::text;

const BLOCK: usize = 128 << 10;

pub(super) struct Source {
    /// Kept open, so that a list replaced during a run is still read as it was.
    file: Arc<Mutex<File>>,
    len: u64,
    beginning: Vec<u8>,
    pub digest: u128,
    pub lines: u64,
    pub encoding: &'static Encoding,
}

impl Source {
    pub fn open(path: &Path) -> io::Result<Self> {
        if path == Path::new("-") {
            return Self::spool(&mut io::stdin().lock());
        }
        let mut file = File::open(path)?;
        if file.metadata()?.is_file() { Self::survey(file) } else { Self::spool(&mut file) }
    }

    /// A pipe can be read only once.
    fn spool(pipe: &mut dyn Read) -> io::Result<Self> {
        let mut file = tempfile::tempfile()?;
        io::copy(pipe, &mut file)?;
        Self::survey(file)
    }

    pub fn survey(mut file: File) -> io::Result<Self> {
        file.rewind()?;
        let (mut hash, mut len, mut lines) = (XxHash3_128::new(), 0, 0);
        let (mut block, mut beginning, mut sample) = (Vec::with_capacity(BLOCK), Vec::new(), Vec::new());
        let mut ends_in_break = true;
        while file.by_ref().take(BLOCK as u64).read_to_end(&mut block)? > 0 {
            hash.write(&block);
            let breaks = |byte| memchr::memchr_iter(byte, &block).count() as u64;
            lines += Some(breaks(b'\n')).filter(|&count| count > 0).unwrap_or_else(|| breaks(b'\r'));
            ends_in_break = matches!(block[..], [.., b'\n' | b'\r'] | [.., b'\n', 0]);
            if len == 0 {
                beginning.extend(block.iter().take(8));
                sample.clone_from(&block);
            } else if sample.len() < 2 * BLOCK && !block.is_ascii() {
                // The first name that is not ASCII may stand on the last line.
                sample.extend(block.split_inclusive(|&byte| byte == b'\n').filter(|line| !line.is_ascii()).flatten());
            }
            len += block.len() as u64;
            block.clear();
        }
        Ok(Self {
            file: Arc::new(Mutex::new(file)),
            len,
            beginning,
            digest: hash.finish_128(),
            lines: lines + u64::from(!ends_in_break),
            encoding: text::choose(&sample, None, None, None),
        })
    }

    /// The first few bytes.
    pub fn beginning(&self) -> &[u8] {
        &self.beginning
    }

    pub fn reader(&self) -> Reader {
        Reader { file: self.file.clone(), at: 0, len: self.len }
    }
}

/// Reads from its own position, up to the length that the digest covers.
pub(super) struct Reader {
    file: Arc<Mutex<File>>,
    at: u64,
    len: u64,
}

impl Read for Reader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut file = self.file.lock();
        file.seek(SeekFrom::Start(self.at))?;
        let count = file.by_ref().take(self.len.saturating_sub(self.at)).read(buffer)?;
        if count == 0 && !buffer.is_empty() && self.at < self.len {
            return Err(io::Error::other("it was cut short while in use"));
        }
        self.at += count as u64;
        Ok(count)
    }
}

impl Seek for Reader {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let at = match to {
            SeekFrom::Start(at) => Some(at),
            SeekFrom::End(by) => self.len.checked_add_signed(by),
            SeekFrom::Current(by) => self.at.checked_add_signed(by),
        };
        self.at = at.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.at)
    }
}
