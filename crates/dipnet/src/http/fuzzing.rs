//! Runs this module's parsers on one reply, for the fuzz targets.

use bytes::{Bytes, BytesMut};

use super::coding::Decoder;
use super::http1::framing::Framing;
use super::http1::head::HeadReader;
use super::{Jar, status};
use crate::request::Head;

pub(crate) fn parse(head: &Head, body: Bytes) {
    let (jar, restored) = (Jar::default(), Jar::default());
    jar.store(&head.url, &head.headers);
    restored.apply(jar.changes_since(&mut 0));
    drop((head.quota(), status::fault(&Head { status: 429, ..head.clone() })));
    let mut received = BytesMut::from(&body[..]);
    if let Ok(Some(head)) = HeadReader::default().read(&mut received)
        && let Ok(mut framing) = Framing::of(&head, false)
    {
        while let Ok(Some(_)) = framing.take(&mut received) {}
    }
    if let Some(mut decoder) = Decoder::for_headers(&head.headers) {
        decoder.write(body);
        while let Ok(Some(_)) = decoder.read(1 << 20) {}
        decoder.end(true);
        while let Ok(Some(_)) = decoder.read(1 << 20) {}
    }
}
