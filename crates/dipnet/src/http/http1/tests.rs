use bytes::BytesMut;

use super::framing::Framing;
use super::head::{Flaw, HeadReader};

/// The status, the headers and the body of a reply that comes `step` bytes at a time, and then the close.
fn read(raw: &str, step: usize) -> Result<String, String> {
    let (mut pieces, mut received) = (raw.as_bytes().chunks(step), BytesMut::new());
    let mut reader = HeadReader::default();
    let head = loop {
        received.extend_from_slice(pieces.next().ok_or("no head")?);
        if let Some(head) = reader.read(&mut received).map_err(|flaw| format!("{flaw:?}"))? {
            break head;
        }
    };
    let (mut framing, mut body) = (Framing::of(&head, false)?, Vec::new());
    loop {
        while let Some(data) = framing.take(&mut received)? {
            body.extend(data);
        }
        match pieces.next() {
            Some(piece) if framing != Framing::ENDED => received.extend_from_slice(piece),
            _ if framing.may_close() => break,
            _ => return Err("cut".into()),
        }
    }
    let shown = head.headers.iter().filter(|(name, _)| name.len() == 1);
    let shown: String =
        shown.map(|(name, value)| format!("{}={} ", name.escape_ascii(), value.escape_ascii())).collect();
    Ok(format!("{} {shown}{}", head.status, String::from_utf8(body).unwrap()))
}

#[test]
fn a_reply_reads_the_same_however_it_is_split() {
    const CHUNKED: &str = "HTTP/1.1 200 OK\r\nTransfer-Encoding: Chunked\r\n\r\n";
    let chunked = |body: &str| format!("{CHUNKED}{body}");
    let cases = [
        ("\r\nHTTP/1.1 100 Go on\r\n\r\nHTTP/1.1 404\nA:1\nA: 2 \n\nbody".into(), Ok("404 a=1 a=2 body")),
        (
            "HTTP/1.1 200 OK\r\nA: 1\r\n\t2\r\nB:\r\n 3\r\nC: 4\x005\r\nD:\r\n\r\n".into(),
            Ok("200 a=1   2 b=3 c=4 5 d= "),
        ),
        ("HTTP/1.1 200 OK\r\nContent-Length: 2, 2\r\n\r\nabc".into(), Ok("200 ab")),
        ("HTTP/1.1 200 OK\r\nTransfer-Encoding: identity\r\nContent-Length: 2\r\n\r\nabc".into(), Ok("200 ab")),
        ("HTTP/1.1 204 None\r\nContent-Length: 2\r\n\r\n".into(), Ok("204 ")),
        ("HTTP/1.1 205 Reset\r\n\r\nmore".into(), Ok("205 ")),
        ("HTTP/1.1 200 OK\r\nContent-Length: 4\r\n\r\nabc".into(), Err("cut")),
        ("HTTP/1.1 2000 OK\r\n\r\n".into(), Err("NotHttp")),
        ("<html>\r\n\r\n".into(), Err("NotHttp")),
        (chunked("1 ;a=b\r\nx\r\n00A\n0123456789\n0\r\nT: 1\r\n\r\nmore"), Ok("200 x0123456789")),
        (chunked("1\r\nx\r\n0\r\n"), Ok("200 x")),
        (chunked("1\r\nx\r\n0"), Err("cut")),
        (chunked("2\r\nx"), Err("cut")),
        (chunked("1\r\nxy\r\n0\r\n\r\n"), Err("a chunk is longer than it said")),
        (chunked("-1\r\n"), Err("a chunk has no valid size")),
        (chunked("10000000000000000\r\n"), Err("a chunk has no valid size")),
        (chunked(&"1".repeat(20_000)), Err("a line between its chunks has no end")),
        (chunked(&format!("0\r\n{}", "T: 1\r\n".repeat(1001))), Err("its trailers have no end")),
    ];
    for (raw, expected) in cases {
        for step in [1, 2, 3, 7, raw.len()] {
            assert_eq!(read(&raw, step).as_deref().map_err(String::as_str), expected, "{raw:.90?} by {step}");
        }
    }
}

#[test]
fn a_head_without_end_is_refused() {
    let raw = format!("HTTP/1.1 200 OK\r\nA: {}", "x".repeat(300_000));
    assert_eq!(read(&raw, 1000), Err(format!("{:?}", Flaw::TooLarge)));
}
