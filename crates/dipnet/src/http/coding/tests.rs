use std::io::Write;

use flate2::write::{DeflateEncoder, ZlibEncoder};
use flate2::{Compression, GzBuilder};

use super::*;

fn text() -> Vec<u8> {
    (0..300).flat_map(|n| format!("第{n}回 line {}\n", n * n).into_bytes()).collect()
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder =
        GzBuilder::new().filename("a.txt").comment("c").extra([1, 2]).write(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn zlib(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = ZlibEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn unfinished(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = DeflateEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.flush().unwrap();
    encoder.get_ref().clone()
}

/// One stored meta-block and an empty last one (RFC 7932, section 9.2).
fn brotli(bytes: &[u8]) -> Vec<u8> {
    [&((bytes.len() as u32 - 1) << 4 | 1 << 20).to_le_bytes()[..3], bytes, &[3]].concat()
}

fn zstd(bytes: &[u8]) -> Vec<u8> {
    zstd::encode_all(bytes, 1).unwrap()
}

fn less(bytes: &[u8], count: usize) -> Vec<u8> {
    bytes[..bytes.len() - count].to_vec()
}

fn decode(label: &str, body: &[u8], step: usize, framed: bool) -> Result<Vec<u8>, FaultKind> {
    let headers = ReplyHeaders::from_iter([(CONTENT_ENCODING, label)]);
    let Some(mut decoder) = Decoder::for_headers(&headers) else { return Ok(body.to_vec()) };
    let (mut whole, mut input) = (Vec::new(), body.chunks(step));
    loop {
        while let Some(piece) = decoder.read(1 << 20).map_err(|fault| fault.kind)? {
            assert!(piece.len() <= PIECE.max(body.len()));
            whole.extend(piece);
        }
        match input.next() {
            Some(bytes) => decoder.write(Bytes::copy_from_slice(bytes)),
            None if decoder.is_ended() => return Ok(whole),
            None => decoder.end(framed),
        }
    }
}

#[test]
fn slightly_wrong_codings_are_read_however_they_are_split() {
    let text = text();
    let (gz, z, (front, back)) = (gzip(&text), zlib(&text), text.split_at(1000));
    let cases = [
        ("gzip", gz.clone()),
        ("X-GZIP , identity", gz.clone()),
        ("gzip", [&gz[..], b"\n \n<!-- cached -->"].concat()),
        ("gzip", less(&gz, 8)),
        ("gzip", less(&gz, 3)),
        ("gzip", [less(&gz, 8), vec![0; 8]].concat()),
        ("gzip", [gzip(front), gzip(back)].concat()),
        ("gzip", z.clone()),
        ("gzip", text.clone()),
        ("gzip, gzip", gzip(&gz)),
        ("gzip, gzip", gz.clone()),
        ("deflate", z.clone()),
        ("deflate", less(&z, 4)),
        ("deflate", less(&z[2..], 4)),
        ("deflate", gz.clone()),
        ("deflate", unfinished(&text)),
        ("deflate", text.clone()),
        ("br", brotli(&text)),
        ("br", [brotli(&text), b"\r\n".to_vec()].concat()),
        ("br", text.clone()),
        ("zstd", zstd(&text)),
        ("zstd", [zstd(front), zstd(back), b"\n".to_vec()].concat()),
        ("zstd, br", brotli(&zstd(&text))),
        ("UTF-8", text.clone()),
    ];
    for (n, (label, body)) in cases.iter().enumerate() {
        for step in [1, 7, 100, usize::MAX] {
            assert!(decode(label, body, step, true).as_ref() == Ok(&text), "case {n} in steps of {step}");
        }
    }
    assert_eq!(decode("gzip", b"", 1, true), Ok(Vec::new()));
    let run = vec![b'a'; 300_000];
    for (label, body) in [("gzip", gzip(&run)), ("deflate", less(&zlib(&run)[2..], 4)), ("zstd", zstd(&run))] {
        assert!(decode(label, &body, usize::MAX, true).as_ref() == Ok(&run), "{label}");
    }
}

#[test]
fn a_cut_body_is_never_whole() {
    let text = &text()[..600];
    for (label, body) in [("gzip", gzip(text)), ("deflate", zlib(text)), ("br", brotli(text)), ("zstd", zstd(text))] {
        // A byte or two of brotli may read as text.
        for length in 3..body.len() {
            let result = decode(label, &body[..length], 50, true);
            assert!(result == Err(FaultKind::Truncated) || result.as_deref() == Ok(text), "{label} cut at {length}");
        }
    }
    assert_eq!(decode("deflate", &unfinished(text), 50, false), Err(FaultKind::Truncated));
}

#[test]
fn damage_and_bombs_are_refused() {
    let flip = |mut body: Vec<u8>, from_end: usize| {
        *body.iter_mut().nth_back(from_end).unwrap() ^= 0x55;
        body
    };
    let zeros = vec![0; 2 << 20];
    let cases = [
        ("gzip", flip(gzip(&text()), 6), FaultKind::Decode),
        ("deflate", flip(zlib(&text()), 1), FaultKind::Decode),
        ("gzip", vec![7; 100], FaultKind::Decode),
        ("gzip,gzip,gzip,gzip,gzip", text(), FaultKind::Decode),
        ("gzip", gzip(&zeros), FaultKind::TooLarge),
        ("zstd", zstd(&zeros), FaultKind::TooLarge),
        ("gzip, gzip", gzip(&[gzip(b"x"), zeros.clone()].concat()), FaultKind::TooLarge),
    ];
    for (n, (label, body, kind)) in cases.into_iter().enumerate() {
        assert_eq!(decode(label, &body, 1000, true).err(), Some(kind), "case {n}");
    }
}

#[test]
fn a_changed_byte_never_gives_other_text() {
    let (text, mut random) = (text(), fastrand::Rng::with_seed(1));
    for (label, body, header) in [("gzip", gzip(&text), 22), ("deflate", zlib(&text), 2)] {
        for _ in 0..200 {
            let mut body = body.clone();
            let at = random.usize(header..body.len() - 20);
            body[at] ^= random.u8(1..);
            assert!(
                decode(label, &body, random.usize(1..500), true).ok().is_none_or(|got| got == text),
                "{label} {at}"
            );
        }
    }
}
