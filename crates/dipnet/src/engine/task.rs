//! The unit of work that a frontier stores, and its place in the job.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use url::Url;

use crate::extract::follow::Scope;
use crate::frontier::{Packed, TaskId};
use crate::job::{Input, Plan};
use crate::stored::{decode, encode_onto};
use crate::{Error, FaultKind};

/// A path of indexes from the first step, encoded so that byte order is job order.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Position(SmallVec<[u8; 24]>);

impl Position {
    pub fn then(&self, index: u64) -> Self {
        let mut next = Self(SmallVec::from_slice(&self.0));
        if index < 240 {
            next.0.push(index as u8);
        } else {
            let bytes = &index.to_be_bytes()[index.leading_zeros() as usize / 8..];
            next.0.push(240 + bytes.len() as u8);
            next.0.extend_from_slice(bytes);
        }
        next
    }

    pub fn bytes(&self) -> &[u8] {
        &self.0
    }
}

impl Serialize for Position {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(&self.0)
    }
}

impl<'de> Deserialize<'de> for Position {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        <&[u8]>::deserialize(deserializer).map(|bytes| Self(SmallVec::from_slice(bytes)))
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) enum Kind {
    /// One request of the step; for a step without a URL, one row.
    #[default]
    Request,
    /// The step's `input` or `for` from row `skip` on, of which about `left` remain.
    Expand { skip: u64, left: i64 },
    /// Links to follow, at the input's depth, once no shallower path to them can turn up.
    Links { pages: Vec<Url>, indexes: Vec<Url> },
    /// A robots.txt or a sitemap, read for the URLs that it lists.
    Index,
    /// A row that could not be made, such as a list line that cannot be read.
    Broken(FaultKind, String),
    /// A page whose rows another task gives. It is read for its links and its next page.
    Revisit,
}

/// A task's part in a crawl.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Trail {
    pub scope: Scope,
    /// The place of the crawl's first page.
    pub root: Position,
    /// The URL was found by the crawl, and not given by the user.
    pub followed: bool,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Task {
    #[serde(skip)]
    pub id: TaskId,
    pub step: usize,
    pub kind: Kind,
    /// Shared by the pages of one chain.
    pub position: Position,
    pub page: u64,
    pub input: Input,
    /// The origin of the first URL that this task descends from.
    pub home: Option<Arc<str>>,
    pub trail: Option<Box<Trail>>,
    /// It is known to be no duplicate, and to have nothing to reuse.
    pub vetted: bool,
    /// The fingerprint under which it was vetted.
    pub mark: Option<u64>,
    /// Its rows are committed; only its files are wanted again.
    pub repair: bool,
    /// Its user has asked for it to be sent again, whatever its method.
    pub retried: bool,
}

impl Task {
    /// The task with which a step takes up the row at `position`.
    pub fn first(plan: &Plan, step: usize, position: &Position, input: Input) -> Self {
        let kind = if plan.steps[step].expands { Kind::Expand { skip: 0, left: 1 } } else { Kind::Request };
        Self { step, kind, position: position.then(step as u64), input, ..Self::default() }
    }

    pub fn decode(id: TaskId, bytes: &[u8]) -> Result<Self, Error> {
        Ok(Self { id, ..decode(bytes)? })
    }

    pub fn pack(&self, into: &mut Packed) {
        into.push_with(&self.id.to_be_bytes(), |buffer| *buffer = encode_onto(self, std::mem::take(buffer)));
    }

    pub fn followed(&self) -> bool {
        self.trail.as_ref().is_some_and(|trail| trail.followed)
    }

    /// It is part of a crawl, and neither its robots.txt nor a sitemap.
    pub fn is_crawled_page(&self) -> bool {
        self.trail.is_some() && !matches!(self.kind, Kind::Index)
    }

    pub fn row_position(&self, row: usize) -> Position {
        self.position.then(self.page).then(row as u64)
    }

    /// Which crawl the task is in, and how far along. Indexes come first, then each depth's links and its pages.
    pub fn stage(&self) -> Option<Stage> {
        self.trail.as_ref().map(|trail| self.stage_in(&trail.scope))
    }

    pub fn stage_in(&self, scope: &Scope) -> Stage {
        let level = match self.kind {
            Kind::Index => 0,
            Kind::Links { .. } => 2 * u64::from(self.input.depth) + 1,
            _ => 2 * u64::from(self.input.depth) + 2,
        };
        Stage { crawl: (self.step, scope.id()), level }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Stage {
    /// The step and the scope.
    pub crawl: (usize, u64),
    pub level: u64,
}

impl Stage {
    pub fn is_page(self) -> bool {
        self.level > 0 && self.level.is_multiple_of(2)
    }
}

#[cfg(test)]
mod tests {
    use super::Position;

    #[test]
    fn byte_order_is_job_order() {
        let indexes = [0, 1, 239, 240, 255, 256, 65_535, 65_536, u64::MAX];
        let paths = indexes.iter().flat_map(|&a| {
            let parent = Position::default().then(a);
            [parent.clone()].into_iter().chain(indexes.map(|b| parent.then(b)))
        });
        assert!(paths.collect::<Vec<_>>().is_sorted_by(|a, b| a.bytes() < b.bytes()));
    }
}
