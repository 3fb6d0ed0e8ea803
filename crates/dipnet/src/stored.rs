//! How values are encoded and hashed for state. Both must stay the same from release to release.

use std::borrow::Cow;
use std::cell::RefCell;

use serde::Serialize;
use serde::de::DeserializeOwned;
use zstd::bulk::Compressor;

use crate::Error;

pub(crate) fn encode(value: &impl Serialize) -> Vec<u8> {
    encode_onto(value, Vec::new())
}

pub(crate) fn encode_onto(value: &impl Serialize, buffer: Vec<u8>) -> Vec<u8> {
    postcard::to_extend(value, buffer).expect("stored types have a known length")
}

pub(crate) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Error> {
    postcard::from_bytes(bytes).map_err(|cause| damaged(&cause))
}

/// The bytes as a zstd frame, unless they are too few to gain by it. Storing a byte costs more than compressing it.
pub(crate) fn compressed(bytes: &[u8]) -> Option<Vec<u8>> {
    thread_local!(static COMPRESSOR: RefCell<Compressor<'static>> = RefCell::new(Compressor::new(1).unwrap_or_default()));
    let mut frame = (bytes.len() > 2 << 10).then(|| COMPRESSOR.with_borrow_mut(|zstd| zstd.compress(bytes)))?.ok()?;
    frame.shrink_to_fit();
    Some(frame)
}

/// Undoes [`compressed`], for bytes that could not otherwise begin as a zstd frame does.
pub(crate) fn uncompressed(bytes: &[u8]) -> Result<Cow<'_, [u8]>, Error> {
    if !bytes.starts_with(&zstd::zstd_safe::MAGICNUMBER.to_le_bytes()) {
        return Ok(bytes.into());
    }
    zstd::decode_all(bytes).map(Cow::Owned).map_err(|cause| damaged(&cause))
}

pub(crate) fn damaged(cause: &dyn std::fmt::Display) -> Error {
    Error::Halted(format!(
        "the stored state is damaged ({cause}). Your files are untouched. \
         Restore the .dipnet folder from a backup, or move it away to start anew"
    ))
}

/// One hash of several.
pub(crate) fn mix(parts: &[u128]) -> u128 {
    let bytes: smallvec::SmallVec<[[u8; 16]; 5]> = parts.iter().map(|part| part.to_le_bytes()).collect();
    hash(bytes.as_flattened())
}

pub(crate) fn hash(bytes: impl AsRef<[u8]>) -> u128 {
    twox_hash::XxHash3_128::oneshot(bytes.as_ref())
}
