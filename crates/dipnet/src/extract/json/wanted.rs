//! The parts of a reply's JSON that a step reads. The rest is checked, but no values are made of it.

#[derive(Debug, Default)]
pub(crate) enum Wanted {
    #[default]
    Nothing,
    /// Of a map, these members. Any other value is wanted whole.
    Members(Vec<(Box<str>, Wanted)>),
    All,
}

impl Wanted {
    pub fn member(&self, key: &str) -> &Self {
        match self {
            Self::Members(members) => {
                members.iter().find(|(name, _)| **name == *key).map_or(&Self::Nothing, |(_, it)| it)
            }
            same => same,
        }
    }

    /// What is wanted of the member `key`, which from now on is wanted at least in part.
    pub fn want_member(&mut self, key: &str) -> &mut Self {
        if self.is_nothing() {
            *self = Self::Members(Vec::new());
        }
        let Self::Members(members) = self else { return self };
        let at = members.iter().position(|(name, _)| **name == *key).unwrap_or_else(|| {
            members.push((key.into(), Self::Nothing));
            members.len() - 1
        });
        &mut members[at].1
    }

    pub fn is_nothing(&self) -> bool {
        matches!(self, Self::Nothing)
    }
}
