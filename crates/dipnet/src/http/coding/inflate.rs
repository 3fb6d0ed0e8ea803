//! Deflate data in a gzip wrapper, a zlib wrapper or none.
//!
//! The wrappers are read here, because zlib cannot tell a missing trailer, which loses nothing, from missing data.

use adler2::Adler32;
use bytes::{Buf, Bytes};
use flate2::{Crc, Decompress, FlushDecompress, Status};

use super::{GZIP_MAGIC, begins_like, damaged};
use crate::fault::Fault;

/// Room for gzip's longest extra field, and a name.
const MAX_HEADER: usize = 128 << 10;

/// How a flush ends. Some servers flush their last data and never finish the stream.
const FLUSH_MARK: u32 = 0x0000_ffff;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Wrapper {
    Gzip,
    Zlib,
    None,
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Header,
    Data,
    Trailer,
    /// Another gzip member may follow.
    Between,
    /// Whatever else comes is passed over.
    Done,
}

pub(super) struct Inflate {
    wrapper: Wrapper,
    stage: Stage,
    decompress: Decompress,
    crc: Crc,
    adler: Adler32,
    /// The last four bytes of data.
    tail: u32,
}

impl Inflate {
    pub fn new(wrapper: Wrapper) -> Self {
        let decompress = Decompress::new(false);
        Self { wrapper, stage: Stage::Header, decompress, crc: Crc::new(), adler: Adler32::new(), tail: u32::MAX }
    }

    /// Takes what it can from `input`, and gives at most `room` bytes.
    pub fn step(&mut self, input: &mut Bytes, room: usize, ended: bool) -> Result<Bytes, Fault> {
        loop {
            self.stage = match self.stage {
                Stage::Header => match self.header_length(input) {
                    Some(length) => {
                        input.advance(length);
                        Stage::Data
                    }
                    None if input.len() > MAX_HEADER => return Err(damaged("its gzip header does not end")),
                    None => break,
                },
                Stage::Data => return self.inflate(input, room),
                Stage::Trailer if input.len() < 8 && !ended => break,
                Stage::Trailer => self.check_trailer(input)?,
                Stage::Between if input.len() < GZIP_MAGIC.len() && !ended => break,
                Stage::Between if begins_like(input, GZIP_MAGIC) => {
                    self.decompress.reset(false);
                    self.crc.reset();
                    Stage::Header
                }
                Stage::Between => Stage::Done,
                Stage::Done => {
                    input.clear();
                    break;
                }
            };
        }
        Ok(Bytes::new())
    }

    /// Whether nothing is lost if the input ends here; `framed` if HTTP vouches that the server sent no more.
    pub fn is_whole(&self, framed: bool) -> bool {
        match self.stage {
            Stage::Header => false,
            Stage::Data => framed && self.tail == FLUSH_MARK,
            Stage::Trailer | Stage::Between | Stage::Done => true,
        }
    }

    fn inflate(&mut self, input: &mut Bytes, room: usize) -> Result<Bytes, Fault> {
        let mut piece = Vec::with_capacity(room);
        let before = self.decompress.total_in();
        if self.decompress.decompress_vec(input, &mut piece, FlushDecompress::None).map_err(damaged)?
            == Status::StreamEnd
        {
            self.stage = Stage::Trailer;
        }
        let read = input.split_to((self.decompress.total_in() - before) as usize);
        self.tail =
            read[read.len().saturating_sub(4)..].iter().fold(self.tail, |tail, byte| tail << 8 | u32::from(*byte));
        match self.wrapper {
            Wrapper::Gzip => self.crc.update(&piece),
            Wrapper::Zlib => self.adler.write_slice(&piece),
            Wrapper::None => {}
        }
        Ok(piece.into())
    }

    /// A checksum that is missing or left at zero passes. A wrong one means that the data is wrong.
    fn check_trailer(&self, input: &mut Bytes) -> Result<Stage, Fault> {
        let (expected, next) = match self.wrapper {
            Wrapper::Gzip => (self.crc.sum().to_le_bytes(), Stage::Between),
            Wrapper::Zlib => (self.adler.checksum().to_be_bytes(), Stage::Done),
            Wrapper::None => return Ok(Stage::Done),
        };
        let trailer = input.split_to(input.len().min(8));
        match trailer.first_chunk() {
            Some(sum) if *sum != expected && *sum != [0; 4] => Err(damaged("its checksum is wrong")),
            _ => Ok(next),
        }
    }

    /// `None` if the header has not all come.
    fn header_length(&self, input: &[u8]) -> Option<usize> {
        let length = match self.wrapper {
            Wrapper::Gzip => gzip_header_length(input)?,
            Wrapper::Zlib => 2,
            Wrapper::None => 0,
        };
        (length <= input.len()).then_some(length)
    }
}

/// RFC 1952, section 2.3.
fn gzip_header_length(input: &[u8]) -> Option<usize> {
    let [checksum, extra, name, comment] = [2, 4, 8, 16].map(|bit| input.get(3).is_some_and(|flags| flags & bit != 0));
    let mut length = 10;
    if extra {
        length += 2 + usize::from(u16::from_le_bytes(*input.get(length..)?.first_chunk()?));
    }
    for _ in 0..u8::from(name) + u8::from(comment) {
        length += memchr::memchr(0, input.get(length..)?)? + 1;
    }
    Some(length + 2 * usize::from(checksum))
}

/// RFC 1950, section 2.2: deflate, a valid window, no dictionary, and the check bits.
pub(super) fn is_zlib_header(method: u8, flags: u8) -> bool {
    method & 0x8f == 0x08 && flags & 0x20 == 0 && u16::from_be_bytes([method, flags]).is_multiple_of(31)
}
