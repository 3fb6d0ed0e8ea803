//! Keys that can be written in more than one way. serde's untagged enums would lose the place and cause of a mistake.

use std::fmt;
use std::marker::PhantomData;

use serde::de::value::{BoolDeserializer, MapAccessDeserializer, SeqAccessDeserializer, StrDeserializer};
use serde::de::{Deserialize, Deserializer, Error, MapAccess, SeqAccess, Visitor};

/// One plain value, or a table with all the options.
#[derive(Clone)]
#[cfg_attr(feature = "cli", derive(schemars::JsonSchema), schemars(untagged, inline))]
pub(super) enum Short<Plain, Table> {
    Plain(Plain),
    Table(Table),
}

impl<Plain: Clone, Table: Clone> Short<Plain, Table> {
    /// The table, with `widen` making one of a plain value.
    pub fn table(&self, widen: impl FnOnce(Plain) -> Table) -> Table {
        match self.clone() {
            Self::Plain(plain) => widen(plain),
            Self::Table(table) => table,
        }
    }
}

/// One value, or a list of them.
#[derive(Clone)]
pub(super) struct Many<T>(pub Vec<T>);

impl<T> Default for Many<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

#[cfg(feature = "cli")]
impl<T: schemars::JsonSchema> schemars::JsonSchema for Many<T> {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        format!("Many_{}", T::schema_name()).into()
    }

    fn inline_schema() -> bool {
        true
    }

    fn json_schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({ "anyOf": [generator.subschema_for::<T>(), generator.subschema_for::<Vec<T>>()] })
    }
}

struct Reader<T>(PhantomData<T>);

impl<'de, Plain: Deserialize<'de>, Table: Deserialize<'de>> Visitor<'de> for Reader<Short<Plain, Table>> {
    type Value = Short<Plain, Table>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a single value or a table")
    }

    fn visit_bool<E: Error>(self, value: bool) -> Result<Self::Value, E> {
        Plain::deserialize(BoolDeserializer::new(value)).map(Short::Plain)
    }

    fn visit_str<E: Error>(self, value: &str) -> Result<Self::Value, E> {
        Plain::deserialize(StrDeserializer::new(value)).map(Short::Plain)
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Self::Value, A::Error> {
        Table::deserialize(MapAccessDeserializer::new(map)).map(Short::Table)
    }
}

impl<'de, T: Deserialize<'de>> Visitor<'de> for Reader<Many<T>> {
    type Value = Many<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a text, a table, or a list of them")
    }

    fn visit_str<E: Error>(self, value: &str) -> Result<Self::Value, E> {
        T::deserialize(StrDeserializer::new(value)).map(|one| Many(vec![one]))
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Self::Value, A::Error> {
        T::deserialize(MapAccessDeserializer::new(map)).map(|one| Many(vec![one]))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<Self::Value, A::Error> {
        Vec::deserialize(SeqAccessDeserializer::new(list)).map(Many)
    }
}

impl<'de, Plain: Deserialize<'de>, Table: Deserialize<'de>> Deserialize<'de> for Short<Plain, Table> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Reader::<Self>(PhantomData))
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Many<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Reader::<Self>(PhantomData))
    }
}
