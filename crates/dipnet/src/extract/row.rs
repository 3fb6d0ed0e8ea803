//! A row: named values, in the order that they were added.

/// Named values, in the order that they were added.
#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct Row {}
