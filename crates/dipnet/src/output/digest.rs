//! Enough about a file's content to tell later whether it is whole, damaged, or changed by its user.

use std::io::{self, BufReader, Read, Write};

use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_128;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Digest {
    pub len: u64,
    pub hash: u128,
    /// The first bytes, padded with zeros.
    start: [u8; 8],
}

impl Digest {
    pub fn of(content: impl Read) -> io::Result<Self> {
        let mut digester = Digester::default();
        io::copy(&mut BufReader::with_capacity(128 << 10, content), &mut digester)?;
        Ok(digester.finish())
    }

    /// Whether this could be what a power cut left of `whole`: cut short, or with blocks never written.
    pub fn is_remnant_of(&self, whole: &Digest) -> bool {
        let starts_alike = self.start.iter().zip(whole.start).all(|(&left, byte)| left == byte || left == 0);
        self != whole && (self.len == whole.len || (self.len < whole.len && starts_alike))
    }
}

#[derive(Default)]
pub(crate) struct Digester {
    digest: Digest,
    hasher: XxHash3_128,
}

impl Digester {
    pub fn update(&mut self, bytes: &[u8]) {
        let unfilled = self.digest.start.iter_mut().skip(self.digest.len.min(8) as usize);
        unfilled.zip(bytes).for_each(|(slot, &byte)| *slot = byte);
        self.digest.len += bytes.len() as u64;
        self.hasher.write(bytes);
    }

    pub fn finish(&self) -> Digest {
        Digest { hash: self.hasher.finish_128(), ..self.digest }
    }
}

impl Write for Digester {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.update(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
