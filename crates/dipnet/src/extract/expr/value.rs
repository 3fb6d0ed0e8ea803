//! Values as text and as plain data, within the limits on their size.

use std::borrow::Cow;

use minijinja::Value;
use minijinja::value::ValueKind;

use super::Problem;
use crate::extract::json;
use crate::extract::selection::Selection;

/// The longest text that an expression or template may make.
pub(crate) const MAX_TEXT: usize = 128 << 20;
/// The most elements in one value, nested ones included.
pub(crate) const MAX_ITEMS: usize = 5_000_000;
const MAX_DEPTH: usize = 256;

pub(crate) fn as_selection(value: &Value) -> Option<&Selection> {
    value.downcast_object_ref()
}

/// Undefined or null.
pub(crate) fn is_absent(value: &Value) -> bool {
    value.is_undefined() || value.is_none()
}

/// Absent, or a selection of nothing.
pub(crate) fn is_missing(value: &Value) -> bool {
    is_absent(value) || as_selection(value).is_some_and(Selection::is_empty)
}

pub(crate) fn is_list(value: &Value) -> bool {
    matches!(value.kind(), ValueKind::Seq | ValueKind::Iterable)
}

/// An attribute, or undefined. What a selection lacks is missing, never null.
pub(crate) fn attribute(subject: &Value, name: &str) -> Value {
    // A slice of a selection is a plain list.
    if subject.kind() != ValueKind::Map
        && as_selection(subject).is_none()
        && let Some(nodes) = Selection::gather(subject)
    {
        return attribute(&nodes.into_value(), name);
    }
    let value = subject.get_attr(name).unwrap_or_default();
    if value.is_none() && as_selection(subject).is_some() { Value::UNDEFINED } else { value }
}

pub(crate) fn check_length(length: usize) -> Result<(), Problem> {
    if length > MAX_TEXT {
        return Err(Problem::Invalid(format!("the text is over the limit of {} MiB", MAX_TEXT >> 20)));
    }
    Ok(())
}

fn too_many() -> Problem {
    Problem::Invalid(format!("the value is over the limit of {MAX_ITEMS} elements, {MAX_DEPTH} levels or 128 MiB"))
}

pub(crate) fn check_count(count: usize) -> Result<(), Problem> {
    if count > MAX_ITEMS { Err(too_many()) } else { Ok(()) }
}

/// The elements of a list, or the keys of a map.
pub(crate) fn elements(value: &Value) -> Result<Vec<Value>, Problem> {
    check_count(value.len().unwrap_or(0))?;
    let elements: Vec<Value> = value.try_iter()?.checked().take(MAX_ITEMS + 1).collect::<Result<_, _>>()?;
    check_count(elements.len())?;
    Ok(elements)
}

/// The entries of a map.
pub(crate) fn entries(map: &Value) -> impl Iterator<Item = (Value, Value)> + use<> {
    map.as_object().and_then(|object| object.try_iter_pairs()).into_iter().flatten()
}

/// The value as it is written into a request, path or text; `None` if it, or a part of it, is missing.
pub(crate) fn text(value: &Value) -> Result<Option<Cow<'_, str>>, Problem> {
    Ok(match value.kind() {
        ValueKind::String => value.as_str().map(Cow::Borrowed),
        ValueKind::Undefined | ValueKind::None => None,
        ValueKind::Bool => Some(if value.is_true() { "true" } else { "false" }.into()),
        ValueKind::Seq | ValueKind::Iterable | ValueKind::Map | ValueKind::Plain if as_selection(value).is_some() => {
            attribute(value, "text").as_str().map(|text| text.to_owned().into())
        }
        ValueKind::Seq | ValueKind::Iterable | ValueKind::Map => complete(value)?.map(|data| to_json(&data).into()),
        _ => Some(value.to_string().into()),
    })
}

pub(crate) fn to_json(data: &Value) -> String {
    let mut out = Vec::new();
    json::write(data, &mut out);
    String::from_utf8(out).unwrap_or_default()
}

/// The value as data that can be stored: a selection becomes its text, and the `safe` mark is dropped.
/// Missing parts become null; a value that is itself missing stays undefined.
pub(crate) fn plain(value: &Value) -> Result<Value, Problem> {
    Walk::default().plain(value, 0)
}

/// As [`plain`], but `None` if the value or a part of it is missing. Nulls are not.
pub(crate) fn complete(value: &Value) -> Result<Option<Value>, Problem> {
    let mut walk = Walk::default();
    let data = walk.plain(value, 0)?;
    Ok((!walk.gaps && !data.is_undefined()).then_some(data))
}

#[derive(Default)]
struct Walk {
    items: usize,
    bytes: usize,
    gaps: bool,
}

impl Walk {
    fn plain(&mut self, value: &Value, depth: usize) -> Result<Value, Problem> {
        if as_selection(value).is_some() {
            return self.plain(&attribute(value, "text"), depth);
        }
        self.items += 1;
        self.bytes += value.as_str().map_or(0, str::len);
        if self.items > MAX_ITEMS || self.bytes > MAX_TEXT || depth > MAX_DEPTH {
            return Err(too_many());
        }
        Ok(match value.kind() {
            ValueKind::String if value.is_safe() => value.as_str().into(),
            ValueKind::Seq | ValueKind::Iterable => {
                elements(value)?.iter().map(|part| self.part(part, depth)).collect::<Result<Vec<_>, _>>()?.into()
            }
            ValueKind::Map => {
                let pairs = entries(value).map(|(key, part)| Ok((self.part(&key, depth)?, self.part(&part, depth)?)));
                Value::from_pairs(pairs.collect::<Result<Vec<_>, Problem>>()?)
            }
            _ => value.clone(),
        })
    }

    fn part(&mut self, value: &Value, depth: usize) -> Result<Value, Problem> {
        let data = self.plain(value, depth + 1)?;
        self.gaps |= data.is_undefined();
        Ok(if data.is_undefined() { Value::from(()) } else { data })
    }
}

/// What a value is, in a few words.
pub(crate) fn describe(value: &Value) -> String {
    const SHOWN_KEYS: usize = 12;
    const SHOWN_CHARS: usize = 40;
    let length = value.len().unwrap_or(0);
    match value.kind() {
        _ if as_selection(value).is_some() && length == 0 => "a selection that matches nothing".into(),
        _ if as_selection(value).is_some() => format!("a selection of {length}"),
        ValueKind::Undefined => "missing".into(),
        ValueKind::None => "null".into(),
        ValueKind::Map if length == 0 => "an empty map".into(),
        ValueKind::Map => {
            let keys: Vec<String> = entries(value).take(SHOWN_KEYS).map(|(key, _)| key.to_string()).collect();
            format!("a map with the keys {}{}", keys.join(", "), if length > SHOWN_KEYS { ", …" } else { "" })
        }
        ValueKind::Seq | ValueKind::Iterable => format!("a list of {length}"),
        // A cut text could show the start of a secret, which masking would not know again.
        ValueKind::String if length > SHOWN_CHARS => format!("a text of {length} characters"),
        ValueKind::String => format!("the text {:?}", value.as_str().unwrap_or_default()),
        ValueKind::Bool => value.is_true().to_string(),
        _ => format!("the {} {value}", value.kind()),
    }
}
