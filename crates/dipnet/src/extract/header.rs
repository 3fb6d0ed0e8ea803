//! The `name=value` parameters of `Content-Disposition` and `Link`, read as leniently as a browser reads them.

/// Each parameter's name and unquoted value. Bytes, since old servers send names in their own encoding.
pub(super) fn parameters(mut rest: &[u8]) -> impl Iterator<Item = (&[u8], Vec<u8>)> {
    std::iter::from_fn(move || {
        let equals = memchr::memchr(b'=', rest)?;
        let name = rest[..equals].trim_ascii_end().rsplit(|byte| b"; \t,".contains(byte)).next()?;
        rest = rest[equals + 1..].trim_ascii_start();
        let value;
        (value, rest) = match rest.strip_prefix(b"\"") {
            Some(quoted) => unquote(quoted),
            None => {
                let (bare, after) = rest.split_at(memchr::memchr(b';', rest).unwrap_or(rest.len()));
                (bare.trim_ascii_end().to_vec(), after)
            }
        };
        Some((name, value))
    })
}

/// The text up to the closing quote, and what follows it. Other backslashes stay: they are the folders of a Windows
/// path, or the second half of a GBK or Shift_JIS character.
fn unquote(mut rest: &[u8]) -> (Vec<u8>, &[u8]) {
    let mut value = Vec::new();
    loop {
        match rest {
            [] => return (value, rest),
            [b'"', after @ ..] => return (value, after),
            [b'\\', byte @ (b'"' | b'\\'), after @ ..] | [byte, after @ ..] => {
                value.push(*byte);
                rest = after;
            }
        }
    }
}

/// The target of the link with `rel="next"` in a `Link` header (RFC 8288).
pub(super) fn next_link(value: &str) -> Option<&str> {
    value.split('<').skip(1).filter_map(|link| link.split_once('>')).find_map(|(target, about)| {
        let (_, relations) = parameters(about.as_bytes()).find(|(name, _)| name.eq_ignore_ascii_case(b"rel"))?;
        let is_next = relations.split(|byte| b" ,'".contains(byte)).any(|name| name.eq_ignore_ascii_case(b"next"));
        is_next.then(|| target.trim())
    })
}
