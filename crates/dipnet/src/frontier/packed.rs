//! Key and value pairs in one buffer, so that a batch of thousands is stored as one blob.

use crate::Error;
use crate::stored::damaged;

/// Each pair is two little-endian `u32` lengths, the key, and the value.
#[derive(Clone, Debug, Default)]
pub(crate) struct Packed(Vec<u8>);

impl Packed {
    /// The bytes that a pair takes beyond its key and value.
    pub const OVERHEAD: usize = 8;

    pub fn push(&mut self, key: &[u8], value: &[u8]) {
        self.push_with(key, |buffer| buffer.extend_from_slice(value));
    }

    /// Adds a pair whose value `write` appends in place.
    pub fn push_with(&mut self, key: &[u8], write: impl FnOnce(&mut Vec<u8>)) {
        self.0.reserve(128);
        self.0.extend_from_slice(&(key.len() as u32).to_le_bytes());
        let length_at = self.0.len();
        self.0.extend_from_slice(&[0; 4]);
        self.0.extend_from_slice(key);
        let value_at = self.0.len();
        write(&mut self.0);
        let length = (self.0.len() - value_at) as u32;
        self.0[length_at..length_at + 4].copy_from_slice(&length.to_le_bytes());
    }

    pub fn append(&mut self, other: &Packed) {
        self.0.extend_from_slice(&other.0);
    }

    pub fn bytes(&self) -> &[u8] {
        &self.0
    }

    pub fn into_bytes(self) -> Vec<u8> {
        self.0
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The pairs in the bytes of a `Packed`.
    pub fn pairs(mut bytes: &[u8]) -> impl Iterator<Item = Result<(&[u8], &[u8]), Error>> {
        std::iter::from_fn(move || {
            (!bytes.is_empty()).then(|| {
                let (key, value, rest) = split(std::mem::take(&mut bytes)).ok_or_else(|| damaged(&"a cut entry"))?;
                bytes = rest;
                Ok((key, value))
            })
        })
    }
}

impl From<Vec<u8>> for Packed {
    fn from(bytes: Vec<u8>) -> Self {
        Self(bytes)
    }
}

fn split(bytes: &[u8]) -> Option<(&[u8], &[u8], &[u8])> {
    let (key_length, rest) = bytes.split_first_chunk()?;
    let (value_length, rest) = rest.split_first_chunk()?;
    let (key, rest) = rest.split_at_checked(u32::from_le_bytes(*key_length) as usize)?;
    let (value, rest) = rest.split_at_checked(u32::from_le_bytes(*value_length) as usize)?;
    Some((key, value, rest))
}
