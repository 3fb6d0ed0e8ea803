//! Reading large values a page at a time, so that Redis is never held up for long.

use super::link::Link;
use crate::Error;
use crate::frontier::{FailureVisitor, TaskId, Visitor};
use crate::stored::damaged;

type Fields = Vec<(Vec<u8>, Vec<u8>)>;

/// A field may come twice.
pub(super) fn hash(link: &Link, key: &str, visit: &mut dyn FnMut(Fields) -> Result<(), Error>) -> Result<(), Error> {
    let mut cursor = 0u64;
    loop {
        let (next, fields) = link.query(redis::cmd("HSCAN").arg(key).arg(cursor).arg("COUNT").arg(1000))?;
        visit(fields)?;
        cursor = next;
        if cursor == 0 {
            return Ok(());
        }
    }
}

/// In the order of their ids.
pub(super) fn failures(link: &Link, job: &str, visit: FailureVisitor<'_>) -> Result<(), Error> {
    let (key, mut ids) = (format!("{job}:failures"), std::collections::BTreeSet::new());
    hash(link, &key, &mut |failures| {
        failures.into_iter().try_for_each(|(id, _)| {
            ids.insert(<[u8; 8]>::try_from(id).map_err(|_| damaged(&"a cut id"))?);
            Ok(())
        })
    })?;
    for ids in Vec::from_iter(ids).chunks(1000) {
        let fields: Vec<&[u8]> = ids.iter().map(|id| &id[..]).collect();
        let failures: Vec<Option<Vec<u8>>> = link.query(redis::cmd("HMGET").arg(&key).arg(fields))?;
        for (id, failure) in ids.iter().zip(failures) {
            failure.map_or(Ok(()), |failure| visit(TaskId::from_be_bytes(*id), &failure))?;
        }
    }
    Ok(())
}

pub(super) fn rows(link: &Link, job: &str, channel: usize, visit: Visitor<'_>) -> Result<(), Error> {
    const PAGE: usize = 32;
    let key = format!("{job}:rows:{channel}");
    for first in (0..).step_by(PAGE) {
        let blobs: Vec<Vec<u8>> = link.query(redis::cmd("LRANGE").arg(&key).arg(first).arg(first + PAGE - 1))?;
        blobs.iter().try_for_each(|rows| visit(rows))?;
        if blobs.len() < PAGE {
            break;
        }
    }
    Ok(())
}
