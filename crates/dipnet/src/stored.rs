//! How values are encoded and hashed for state. Both must stay the same from release to release.

use serde::Serialize;
use serde::de::DeserializeOwned;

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
