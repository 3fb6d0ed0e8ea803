//! A JSON object as an expression sees it.

use std::sync::Arc;

use foldhash::fast::RandomState;
use indexmap::IndexMap;
use minijinja::Value;
use minijinja::value::{Enumerator, Object, ObjectExt};

/// Up to this many members, comparing keys in turn costs less than hashing them.
const FEW: usize = 32;

/// Members in the order written. A repeated key keeps its first place and its last value, as in JavaScript.
#[derive(Debug)]
pub(super) enum Map {
    /// `seen` has a bit for each key's rough shape, which spares most searches for a repeat.
    Few {
        members: Vec<(Value, Value)>,
        seen: u64,
    },
    Many(Box<IndexMap<Value, Value, RandomState>>),
}

impl Map {
    pub fn new() -> Self {
        Self::Few { members: Vec::new(), seen: 0 }
    }

    pub fn insert(&mut self, key: &str, value: Value) {
        match self {
            Self::Many(members) => drop(members.insert(key.into(), value)),
            Self::Few { members, seen } => {
                let ends = [key.bytes().next(), key.bytes().next_back()].map(|end| usize::from(end.unwrap_or(0)));
                let shape = 1 << ((key.len() * 11 + ends[0] * 5 + ends[1]) % 64);
                if *seen & shape != 0
                    && let Some(member) = members.iter_mut().find(|(name, _)| name.as_str() == Some(key))
                {
                    member.1 = value;
                    return;
                }
                *seen |= shape;
                members.reserve(if members.is_empty() { 8 } else { 1 });
                members.push((key.into(), value));
                if members.len() > FEW {
                    *self = Self::Many(Box::new(members.drain(..).collect()));
                }
            }
        }
    }
}

impl Object for Map {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        self.get_value_by_str(key.as_str()?)
    }

    fn get_value_by_str(self: &Arc<Self>, key: &str) -> Option<Value> {
        match &**self {
            Self::Few { members, .. } => Some(members.iter().find(|(name, _)| name.as_str() == Some(key))?.1.clone()),
            Self::Many(members) => members.get(&Value::from(key)).cloned(),
        }
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        self.mapped_rev_key_value_enumerator(|map| match map {
            Self::Few { members, .. } => Box::new(members.iter().cloned()),
            Self::Many(members) => Box::new(members.iter().map(|(key, value)| (key.clone(), value.clone()))),
        })
    }

    fn enumerator_len(self: &Arc<Self>) -> Option<usize> {
        Some(match &**self {
            Self::Few { members, .. } => members.len(),
            Self::Many(members) => members.len(),
        })
    }
}
