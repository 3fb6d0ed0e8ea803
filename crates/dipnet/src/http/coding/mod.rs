//! Content codings, read by what the bytes are rather than by what the header calls them.

mod inflate;
#[cfg(test)]
mod tests;

use brotli_decompressor::{BrotliDecompressStream, BrotliResult, BrotliState, StandardAlloc};
use bytes::{Buf, Bytes};

use http::header::{CONTENT_ENCODING, TRANSFER_ENCODING};
use zstd::stream::raw::{DParameter, Operation};

use self::inflate::{Inflate, Wrapper};
use super::body::{cut, too_large};
use crate::fault::{Fault, FaultKind, Retry};
use crate::reply_headers::ReplyHeaders;

/// The most that one step of decoding gives.
const PIECE: usize = 64 << 10;

/// The bytes needed to tell formats apart.
const SNIFF: usize = 64;

const MAX_LAYERS: usize = 4;

/// 32 MiB; RFC 9659 asks for 8.
const MAX_ZSTD_WINDOW_LOG: u32 = 25;

const GZIP_MAGIC: &[u8] = &[0x1f, 0x8b, 0x08];
const ZSTD_MAGIC: &[u8] = &[0x28, 0xb5, 0x2f, 0xfd];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Coding {
    Gzip,
    Deflate,
    Brotli,
    Zstd,
}

impl Coding {
    /// As in browsers, a label that names no coding (`none`, `UTF-8`) is passed over.
    fn named(label: &[u8]) -> Option<Self> {
        let names = [
            ("gzip", Self::Gzip),
            ("x-gzip", Self::Gzip),
            ("deflate", Self::Deflate),
            ("br", Self::Brotli),
            ("zstd", Self::Zstd),
        ];
        names
            .into_iter()
            .find(|(name, _)| label.trim_ascii().eq_ignore_ascii_case(name.as_bytes()))
            .map(|(_, coding)| coding)
    }
}

/// Takes a body's codings off, in bounded pieces.
pub(super) struct Decoder {
    /// The outermost first.
    layers: Vec<Layer>,
    framed: bool,
}

impl Decoder {
    pub fn for_headers(headers: &ReplyHeaders) -> Option<Box<Self>> {
        let codings = headers.list(CONTENT_ENCODING).chain(headers.list(TRANSFER_ENCODING)).filter_map(Coding::named);
        let mut layers: Vec<_> = codings.take(MAX_LAYERS + 1).map(Layer::new).collect();
        layers.reverse();
        (!layers.is_empty()).then(|| Box::new(Self { layers, framed: false }))
    }

    pub fn sole_coding(&self) -> Option<Coding> {
        if let [layer] = &self.layers[..] { Some(layer.coding) } else { None }
    }

    /// Whether a body that starts so is still compressed once its outer coding is off.
    pub fn holds_archive(&self, start: Bytes) -> bool {
        let mut trial = Self { layers: vec![Layer::new(self.layers[0].coding)], framed: false };
        trial.write(start);
        trial.end(false);
        let first = std::iter::from_fn(|| trial.read(u64::MAX).ok()?).find(|piece| !piece.is_empty());
        first.is_some_and(|piece| piece.starts_with(GZIP_MAGIC) || piece.starts_with(ZSTD_MAGIC))
    }

    /// Gives more input, after [`read`](Self::read) has asked for it.
    pub fn write(&mut self, bytes: Bytes) {
        self.layers[0].write(bytes);
    }

    /// Says that no more input will come; `framed` if HTTP vouches that none is missing.
    pub fn end(&mut self, framed: bool) {
        self.framed = framed;
        self.layers[0].ended = true;
    }

    pub fn is_ended(&self) -> bool {
        self.layers[0].ended
    }

    /// Does one bounded step, whose piece may be empty. `None` asks for input, or after the end says that all is read.
    pub fn read(&mut self, limit: u64) -> Result<Option<Bytes>, Fault> {
        if self.layers.len() > MAX_LAYERS {
            return Err(Fault::new(FaultKind::Decode, format!("the body has more than {MAX_LAYERS} content codings")));
        }
        // Inner layers are emptied first, so none ever holds more than a piece.
        for at in (0..self.layers.len()).rev() {
            let piece = self.layers[at].read(self.framed)?;
            let (ended, given) = (self.layers[at].ended, self.layers[at].given);
            match (piece, self.layers.get_mut(at + 1)) {
                _ if given > limit => return Err(too_large(limit)),
                (Some(piece), None) => return Ok(Some(piece)),
                (Some(piece), Some(inner)) => inner.write(piece),
                (None, Some(inner)) if ended && !inner.ended => inner.ended = true,
                (None, _) => continue,
            }
            return Ok(Some(Bytes::new()));
        }
        Ok(None)
    }
}

struct Layer {
    coding: Coding,
    /// `None` until enough has come to tell.
    format: Option<Format>,
    input: Bytes,
    ended: bool,
    given: u64,
}

enum Format {
    Plain,
    Inflate(Inflate),
    Brotli { state: Box<BrotliState<StandardAlloc, StandardAlloc, StandardAlloc>>, whole: bool },
    Zstd { decoder: zstd::stream::raw::Decoder<'static>, whole: bool },
}

impl Layer {
    fn new(coding: Coding) -> Self {
        Self { coding, format: None, input: Bytes::new(), ended: false, given: 0 }
    }

    fn write(&mut self, bytes: Bytes) {
        self.input = if self.input.is_empty() { bytes } else { [&self.input[..], &bytes].concat().into() };
    }

    fn read(&mut self, framed: bool) -> Result<Option<Bytes>, Fault> {
        let format = match &mut self.format {
            Some(format) => format,
            None if self.input.len() < SNIFF && !self.ended => return Ok(None),
            None => self.format.insert(Format::sniff(self.coding, &self.input)?),
        };
        let before = self.input.len();
        let piece = format.step(&mut self.input, self.ended)?;
        self.given += piece.len() as u64;
        if !piece.is_empty() || self.input.len() < before {
            return Ok(Some(piece));
        }
        if self.ended && !format.is_whole(framed) {
            return Err(cut("its compressed data does not end"));
        }
        Ok(None)
    }
}

impl Format {
    fn sniff(label: Coding, start: &[u8]) -> Result<Self, Fault> {
        let flate = matches!(label, Coding::Gzip | Coding::Deflate);
        let inflate = |wrapper| Ok(Self::Inflate(Inflate::new(wrapper)));
        match start {
            [] => Ok(Self::Plain),
            _ if label != Coding::Brotli && begins_like(start, GZIP_MAGIC) => inflate(Wrapper::Gzip),
            _ if label == Coding::Zstd && is_zstd_frame(start) => {
                let mut decoder = zstd::stream::raw::Decoder::new().map_err(damaged)?;
                decoder.set_parameter(DParameter::WindowLogMax(MAX_ZSTD_WINDOW_LOG)).map_err(damaged)?;
                Ok(Self::Zstd { decoder, whole: false })
            }
            &[method, flags, ..] if flate && inflate::is_zlib_header(method, flags) => inflate(Wrapper::Zlib),
            // Labelled, but never compressed. Raw deflate and brotli have no mark, so there only text is told from them.
            _ if is_text(start) => Ok(Self::Plain),
            _ if matches!(label, Coding::Gzip | Coding::Zstd) && infer::get(start).is_some() => Ok(Self::Plain),
            _ if flate => inflate(Wrapper::None),
            _ if label == Coding::Brotli => {
                let allocator = StandardAlloc::default;
                Ok(Self::Brotli {
                    state: Box::new(BrotliState::new_strict(allocator(), allocator(), allocator())),
                    whole: false,
                })
            }
            _ => Err(damaged("it is not zstd")),
        }
    }

    /// Takes what it can from `input`, and gives at most a piece.
    fn step(&mut self, input: &mut Bytes, ended: bool) -> Result<Bytes, Fault> {
        let room = (input.len() * 8).clamp(4096, PIECE);
        let mut piece;
        match self {
            Self::Plain => return Ok(std::mem::take(input)),
            Self::Inflate(inflate) => return inflate.step(input, room, ended),
            Self::Zstd { whole: true, .. } if input.len() < ZSTD_MAGIC.len() && !(ended && is_zstd_frame(input)) => {
                return Ok(Bytes::new());
            }
            Self::Zstd { decoder, whole } if !*whole || is_zstd_frame(input) => {
                piece = vec![0; room];
                let status = decoder.run_on_buffers(input, &mut piece).map_err(damaged)?;
                *whole = status.remaining == 0;
                input.advance(status.bytes_read);
                piece.truncate(status.bytes_written);
            }
            Self::Brotli { state, whole } if !*whole => {
                piece = vec![0; room];
                let (mut read, mut written) = (0, 0);
                let (left_in, left_out) = (&mut input.len(), &mut piece.len());
                match BrotliDecompressStream(
                    left_in,
                    &mut read,
                    input,
                    left_out,
                    &mut written,
                    &mut piece,
                    &mut 0,
                    state,
                ) {
                    BrotliResult::ResultFailure => return Err(damaged("it is not valid brotli")),
                    result => *whole = matches!(result, BrotliResult::ResultSuccess),
                }
                input.advance(read);
                piece.truncate(written);
            }
            // Whatever follows the end of the compressed data is passed over.
            Self::Zstd { .. } | Self::Brotli { .. } => {
                input.clear();
                return Ok(Bytes::new());
            }
        }
        Ok(piece.into())
    }

    fn is_whole(&self, framed: bool) -> bool {
        match self {
            Self::Plain => true,
            Self::Inflate(inflate) => inflate.is_whole(framed),
            Self::Brotli { whole, .. } | Self::Zstd { whole, .. } => *whole,
        }
    }
}

/// Whether `bytes` start with `magic`, or are the start of it.
fn begins_like(bytes: &[u8], magic: &[u8]) -> bool {
    !bytes.is_empty() && bytes.iter().zip(magic).all(|(byte, expected)| byte == expected)
}

fn is_zstd_frame(bytes: &[u8]) -> bool {
    begins_like(bytes, ZSTD_MAGIC) || matches!(bytes, [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..])
}

fn is_text(bytes: &[u8]) -> bool {
    let start = &bytes[..bytes.len().min(SNIFF)];
    let valid =
        str::from_utf8(start).map_or_else(|error| error.error_len().is_none() && start.len() == SNIFF, |_| true);
    valid && start.iter().all(|byte| !byte.is_ascii_control() || byte.is_ascii_whitespace())
}

fn damaged(cause: impl std::fmt::Display) -> Fault {
    Fault::new(FaultKind::Decode, format!("the body's compression is damaged: {cause}")).retry(Retry::Passing)
}
