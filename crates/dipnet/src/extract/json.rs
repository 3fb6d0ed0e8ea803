//! JSON as servers send it, to and from the values that expressions work on.

mod map;
mod reader;
#[cfg(test)]
mod tests;
mod wanted;

use std::fmt;
use std::sync::Arc;

use minijinja::Value;
use minijinja::value::{Object, ObjectRepr, ValueKind};

pub(super) use self::reader::parse_within;
pub(crate) use self::wanted::Wanted;
use crate::fault::{Fault, FaultKind};

/// The deepest nesting of lists and maps that a reply may have.
pub(crate) const MAX_DEPTH: usize = 256;

/// Prefixes that keep a reply from being run as a script.
const GUARDS: [&str; 7] = [")]}',", ")]}'", "while(1);", "while (1);", "for(;;);", "for (;;);", "{}&&"];

/// How far into a reply the script around its JSON may reach.
const MAX_WRAPPER: usize = 512;

/// Reads a reply's JSON, passing over whatever [`unwrap`] does.
pub(crate) fn parse(text: &str) -> Result<Value, Fault> {
    parse_part(text, &Wanted::All).map_err(|problem| {
        let message = match text.trim() {
            "" => "expected JSON, but the text is empty".to_owned(),
            text => format!("not valid JSON ({problem}); it begins: {}", opening(text)),
        };
        Fault::new(FaultKind::Extract, message)
    })
}

/// The same as far as `wanted` goes, with maps that lack their other members.
pub(crate) fn parse_part(text: &str, wanted: &Wanted) -> Result<Value, String> {
    parse_within(unwrap(text), MAX_DEPTH, wanted)
}

/// The first words of a text, on one line and without control codes.
pub(super) fn opening(text: &str) -> String {
    let mut folded = text.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty());
    let mut letters = folded.by_ref().flat_map(|word| " ".chars().chain(word.chars())).skip(1);
    let mut shown: String = letters.by_ref().take(120).collect();
    if letters.next().is_some() {
        shown.push('…');
    }
    shown
}

/// The JSON in a text, less a BOM, a guard prefix, and a script around it: `callback(…);` or `var x = …;`.
pub(crate) fn unwrap(text: &str) -> &str {
    let text = text.trim_matches(|c: char| c.is_ascii_whitespace() || c == '\u{feff}' || c == '\0');
    if let Some(rest) = GUARDS.iter().find_map(|guard| text.strip_prefix(guard)) {
        return rest.trim_ascii_start();
    }
    if text.starts_with(['{', '[', '"']) { text } else { inside_script(text).unwrap_or(text) }
}

fn inside_script(script: &str) -> Option<&str> {
    let script = past_comments(script)?;
    let (start, _) = script
        .char_indices()
        .take_while(|&(at, c)| at < MAX_WRAPPER && (c.is_alphanumeric() || "_$.=&|!;(){}[]'\"- \t\r\n".contains(c)))
        .find(|&(at, c)| matches!(c, '{' | '[') && script[..at].trim_ascii_end().ends_with(['(', '=']))?;
    let mut rest = &script[start..];
    if script.starts_with("try") {
        rest = rest.rsplit_once("catch")?.0.trim_ascii_end().strip_suffix('}')?;
    }
    Some(rest.trim_end_matches(|c: char| c.is_ascii_whitespace() || c == ';' || c == ')'))
}

fn past_comments(mut script: &str) -> Option<&str> {
    loop {
        script = match script.as_bytes() {
            [b'/', b'*', ..] => script[2..].split_once("*/")?.1.trim_ascii_start(),
            [b'/', b'/', ..] => script.split_once('\n')?.1.trim_ascii_start(),
            _ => return Some(script),
        };
    }
}

/// A number too large for 128 bits or for a float, kept as it was written.
#[derive(Debug)]
struct Digits(Box<str>);

impl Object for Digits {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Plain
    }

    fn render(self: &Arc<Self>, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// Whether a value holds a number that serde has no type for.
pub(crate) fn outgrows_serde(value: &Value) -> bool {
    let Some(object) = value.as_object() else { return false };
    match object.repr() {
        ObjectRepr::Plain => value.downcast_object_ref::<Digits>().is_some(),
        ObjectRepr::Map => object.try_iter_pairs().into_iter().flatten().any(|(_, item)| outgrows_serde(&item)),
        _ => object.try_iter().into_iter().flatten().any(|item| outgrows_serde(&item)),
    }
}

/// Appends a value as compact JSON. Undefined values, NaN and infinities are null.
pub(crate) fn write(value: &Value, out: &mut Vec<u8>) {
    match value.kind() {
        ValueKind::String => write_str(value.as_str().unwrap_or_default(), out),
        ValueKind::Bool => out.extend_from_slice(if value.is_true() { b"true" } else { b"false" }),
        // Writing to a vector cannot fail.
        ValueKind::Number => drop(serde_json::to_writer(out, value)),
        ValueKind::Bytes => write_str(&String::from_utf8_lossy(value.as_bytes().unwrap_or_default()), out),
        ValueKind::Seq | ValueKind::Iterable => {
            out.push(b'[');
            for (n, item) in value.try_iter().into_iter().flatten().enumerate() {
                if n > 0 {
                    out.push(b',');
                }
                write(&item, out);
            }
            out.push(b']');
        }
        ValueKind::Map => {
            out.push(b'{');
            let pairs = value.as_object().and_then(|map| map.try_iter_pairs());
            for (n, (key, item)) in pairs.into_iter().flatten().enumerate() {
                match key.as_str() {
                    Some(key) => write_member(n, key, &item, out),
                    None => write_member(n, &key.to_string(), &item, out),
                }
            }
            out.push(b'}');
        }
        ValueKind::Plain => match value.downcast_object_ref::<Digits>() {
            Some(Digits(digits)) => out.extend_from_slice(digits.as_bytes()),
            None => write_str(&value.to_string(), out),
        },
        _ => out.extend_from_slice(b"null"),
    }
}

/// Appends the `n`th member of a map, counted from 0.
pub(super) fn write_member(n: usize, key: &str, value: &Value, out: &mut Vec<u8>) {
    if n > 0 {
        out.push(b',');
    }
    write_str(key, out);
    out.push(b':');
    write(value, out);
}

/// Appends a text as a JSON string.
pub(crate) fn write_str(text: &str, out: &mut Vec<u8>) {
    // Without an early exit this loop runs on whole vectors of bytes.
    if text.bytes().fold(false, |found, byte| found | (byte < 0x20) | (byte == b'"') | (byte == b'\\')) {
        drop(serde_json::to_writer(out, text));
    } else {
        out.reserve(text.len() + 2);
        out.push(b'"');
        out.extend_from_slice(text.as_bytes());
        out.push(b'"');
    }
}
