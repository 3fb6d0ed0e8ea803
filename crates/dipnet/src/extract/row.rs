//! A row: named values, in the order that they were added.

use std::fmt;
use std::sync::Arc;

use minijinja::Value;
use minijinja::value::ValueKind;
use serde::de::{self, DeserializeOwned};
use serde::ser::{self, SerializeMap};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::value::RawValue;

use super::json;
use crate::Error;
use crate::fault::{Fault, FaultKind};

type Field = (Arc<str>, Value);

/// Named values, in the order that they were added. Cloning is cheap.
///
/// Fields whose names begin with `_` are a job's working values, and are left out of what a row shows.
#[derive(Clone, Default)]
pub struct Row {
    /// `None` spares the many empty rows an allocation.
    fields: Option<Arc<Vec<Field>>>,
}

fn is_visible(name: &str) -> bool {
    !name.starts_with('_')
}

impl Row {
    /// The row as a JSON object.
    pub fn to_json(&self) -> String {
        let mut out = Vec::with_capacity(128);
        self.write_json(&mut out);
        String::from_utf8(out).unwrap_or_default()
    }

    /// The row as a type of your own.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, Error> {
        serde_json::from_str(&self.to_json())
            .map_err(|cause| Error::Usage(format!("a row does not fit {}: {cause}", std::any::type_name::<T>())))
    }

    /// Whether the row has no fields.
    pub fn is_empty(&self) -> bool {
        self.fields().is_empty()
    }

    fn fields(&self) -> &[Field] {
        self.fields.as_deref().map_or(&[], Vec::as_slice)
    }

    pub(crate) fn iter(&self) -> impl DoubleEndedIterator<Item = (&Arc<str>, &Value)> + ExactSizeIterator {
        self.fields().iter().map(|(name, value)| (name, value))
    }

    pub(crate) fn get(&self, name: &str) -> Option<&Value> {
        self.iter().find(|(known, _)| &***known == name).map(|(_, value)| value)
    }

    /// Adds a field, or replaces one where it stands.
    pub(crate) fn set(&mut self, name: Arc<str>, value: Value) {
        let fields = Arc::make_mut(self.fields.get_or_insert_default());
        match fields.iter_mut().find(|(known, _)| *known == name) {
            Some(field) => field.1 = value,
            None => fields.push((name, value)),
        }
    }

    /// A row of fields whose names are known to differ.
    pub(crate) fn from_distinct(fields: Vec<Field>) -> Self {
        Self { fields: (!fields.is_empty()).then(|| Arc::new(fields)) }
    }

    /// The row less its `_NAME` fields.
    pub(crate) fn visible(&self) -> Row {
        if self.iter().all(|(name, _)| is_visible(name)) {
            return self.clone();
        }
        Self::from_distinct(self.fields().iter().filter(|(name, _)| is_visible(name)).cloned().collect())
    }

    /// Appends the visible fields as a JSON object.
    pub(crate) fn write_json(&self, out: &mut Vec<u8>) {
        self.write_fields(is_visible, out);
    }

    fn write_fields(&self, wanted: impl Fn(&str) -> bool, out: &mut Vec<u8>) {
        out.push(b'{');
        for (n, (name, value)) in self.iter().filter(|(name, _)| wanted(name)).enumerate() {
            json::write_member(n, name, value, out);
        }
        out.push(b'}');
    }

    /// Reads a JSON object.
    pub(crate) fn from_json(bytes: &[u8]) -> Result<Row, Fault> {
        if bytes == b"{}" {
            return Ok(Row::default());
        }
        let fault = |problem: &str| Fault::new(FaultKind::Extract, format!("not a JSON object ({problem})"));
        let text = std::str::from_utf8(bytes).map_err(|_| fault("it is not UTF-8"))?;
        // A row may hold the deepest reply inside lists and maps of its own.
        let value =
            json::parse_within(text, 2 * json::MAX_DEPTH, &json::Wanted::All).map_err(|problem| fault(&problem))?;
        let pairs = value.as_object().filter(|_| value.kind() == ValueKind::Map).and_then(|map| map.try_iter_pairs());
        let pairs = pairs.ok_or_else(|| fault("expected `{`"))?;
        Ok(Self::from_distinct(pairs.map(|(name, value)| (name.as_str().unwrap_or_default().into(), value)).collect()))
    }
}

impl PartialEq for Row {
    fn eq(&self, other: &Self) -> bool {
        self.fields() == other.fields()
    }
}

impl fmt::Debug for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}

/// A map of the visible fields in readable formats, and all fields as JSON bytes in binary ones.
impl Serialize for Row {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if !serializer.is_human_readable() {
            if self.is_empty() {
                return serializer.serialize_bytes(b"{}");
            }
            let mut out = Vec::with_capacity(256);
            self.write_fields(|_| true, &mut out);
            return serializer.serialize_bytes(&out);
        }
        let mut map = serializer.serialize_map(None)?;
        for (name, value) in self.iter().filter(|(name, _)| is_visible(name)) {
            if json::outgrows_serde(value) {
                let mut out = Vec::new();
                json::write(value, &mut out);
                map.serialize_entry(name, serde_json::from_slice::<&RawValue>(&out).map_err(ser::Error::custom)?)?;
            } else {
                map.serialize_entry(name, value)?;
            }
        }
        map.end()
    }
}

impl<'de> Deserialize<'de> for Row {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct JsonBytes;

        impl de::Visitor<'_> for JsonBytes {
            type Value = Row;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a row as JSON bytes")
            }

            fn visit_bytes<E: de::Error>(self, bytes: &[u8]) -> Result<Row, E> {
                Row::from_json(bytes).map_err(|fault| E::custom(fault.message))
            }
        }

        if deserializer.is_human_readable() {
            de::Visitor::visit_bytes(JsonBytes, Box::<RawValue>::deserialize(deserializer)?.get().as_bytes())
        } else {
            deserializer.deserialize_bytes(JsonBytes)
        }
    }
}
