//! What a reply says its encoding is.

use encoding_rs::Encoding;
use memchr::memmem;

/// Browsers look ahead 1 KiB, but start again if they meet a declaration later in the head.
const DECLARATION_WITHIN: usize = 16 << 10;

pub(super) fn in_content_type(value: &[u8]) -> Option<&'static Encoding> {
    value_of(b"charset", value)
}

/// The encoding in an XML declaration, or in the first `<meta>` that names one.
pub(super) fn in_document(bytes: &[u8]) -> Option<&'static Encoding> {
    let mut rest = bytes[..bytes.len().min(DECLARATION_WITHIN)].trim_ascii_start();
    if matches!(rest.first(), Some(b'{' | b'[')) {
        return None;
    }
    loop {
        rest = &rest[memchr::memchr(b'<', rest)? + 1..];
        let opens = |name: &[u8]| rest.get(..name.len()).is_some_and(|start| start.eq_ignore_ascii_case(name));
        let tag = || &rest[..memchr::memchr(b'>', rest).unwrap_or(0)];
        let found = if opens(b"!--") {
            rest = &rest[memmem::find(rest, b"-->")?..];
            None
        } else if opens(b"script") {
            rest = &rest[find_any_case(b"</script", rest)?..];
            None
        } else if opens(b"meta") && find_any_case(b" name=", tag()).is_none() {
            value_of(b"charset", tag())
        } else if opens(b"?xml") {
            value_of(b"encoding", tag())
        } else {
            None
        };
        if let Some(encoding) = found {
            // A declaration that could be read as ASCII is not in UTF-16, whatever it says.
            return Some(encoding.output_encoding());
        }
    }
}

fn find_any_case(needle: &[u8], bytes: &[u8]) -> Option<usize> {
    bytes.windows(needle.len()).position(|window| window.eq_ignore_ascii_case(needle))
}

/// The encoding after `name=`, quoted or not.
fn value_of(name: &[u8], bytes: &[u8]) -> Option<&'static Encoding> {
    let after = bytes[find_any_case(name, bytes)? + name.len()..].trim_ascii_start().strip_prefix(b"=")?;
    let mut words = after.split(|byte| b"\"';,/? \t\r\n".contains(byte));
    Encoding::for_label_no_replacement(words.find(|word| !word.is_empty())?)
}
