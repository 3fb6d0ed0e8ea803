//! Which encoding some bytes are in. Replies, file names, lists and job files all ask here.

mod evidence;
mod label;
#[cfg(test)]
mod tests;

use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_8};
use url::Url;

use evidence::Evidence;

/// The bytes as text, less any BOM, and their encoding. Valid UTF-8 is not copied.
pub(crate) fn decode<'a>(
    bytes: &'a [u8],
    content_type: Option<&str>,
    forced: Option<&'static Encoding>,
    url: Option<&Url>,
) -> (Cow<'a, str>, &'static Encoding) {
    let encoding = choose(bytes, content_type, forced, url);
    (encoding.decode_with_bom_removal(bytes).0, encoding)
}

/// Chooses by a BOM, `forced`, the header, the document's own declaration, then detection. A label that the bytes
/// plainly contradict is passed over.
pub(crate) fn choose(
    bytes: &[u8],
    content_type: Option<&str>,
    forced: Option<&'static Encoding>,
    url: Option<&Url>,
) -> &'static Encoding {
    if let Some(certain) = Encoding::for_bom(bytes).map(|(encoding, _)| encoding).or(forced) {
        return certain;
    }
    let evidence = Evidence::new(bytes);
    let credible = |label: &&'static Encoding| !evidence.contradicts(label);
    let in_header = content_type.and_then(|value| label::in_content_type(value.as_bytes())).filter(credible);
    if in_header == Some(UTF_8) {
        return UTF_8;
    }
    match (in_header, label::in_document(bytes).filter(credible)) {
        // A server's blanket default against the author's word: the bytes decide.
        (Some(header), Some(own)) if header != own && !bytes.is_ascii() && evidence.detect(url) == own => own,
        (Some(label), _) | (None, Some(label)) => label,
        (None, None) => evidence.detect(url),
    }
}
