//! Fetching a reply whose bytes are kept. A small one is written at once; a large one is streamed, and can be resumed.

use std::io::Read;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;
use http::header::{CONTENT_LENGTH, CONTENT_RANGE};
use sha2::{Digest as _, Sha256};

use super::errand::{self, Ending};
use super::harvest::{Content, Crop, Work};
use super::pass::Pass;
use super::ranges::{self, Transfer};
use super::{Trouble, cache};
use crate::fault::{Fault, Retry};
use crate::host::Turn;
use crate::http::{Body, Response};
use crate::output::folder::Folder;
use crate::output::partial::{self, Partial};
use crate::request::Head;
use crate::stored::{hash, mix};
use crate::{Error, FaultKind, Reply};

/// A body up to this size is held until it is whole, which spares it a journal.
const SMALL: u64 = 512 << 10;
/// Enough of a body to tell what it is.
const START: u64 = 4 << 10;
const DEFAULT_IN_MEMORY: u64 = 64 << 20;

/// What a request's earlier attempts achieved.
#[derive(Default)]
pub(super) struct Advance {
    /// The most bytes that the file has had. Only passing this is progress, so a server that starts over cannot loop us.
    best: u64,
    /// This process wrote or checked the partial file.
    trusted: bool,
}

pub(super) async fn fetch(pass: &Pass, work: &mut Work, turn: &Turn, advance: &mut Advance) -> Result<Ending, Trouble> {
    let folder = pass.folder.as_ref().expect("bytes are kept only with a folder");
    let (step, keys) = (pass.step(&work.task), journal_keys(work));
    let mut partial = None;
    if pass.has_partials.load(Relaxed) {
        let mut journaled = keys.iter().filter(|&&key| partial::exists(folder, key));
        partial = journaled.find_map(|&key| slowly(|| Partial::resume(folder, key, advance.trusted)));
    }
    let mut response = None;
    if let Some(half) = partial.take() {
        advance.best = advance.best.max(half.written());
        let (request, asked) = ranges::request_for_rest(work, &half);
        match errand::send(pass, work, Some(&request), turn).await {
            Ok(Ok(rest)) if ranges::continues(&rest, &half, &asked) => {
                return stream(pass, work, turn, advance, half, rest.head, (rest.body, asked)).await;
            }
            Ok(Ok(other)) => response = Some(other).filter(|other| other.head.status != 206),
            Ok(Err(skipped)) => return Ok(skipped),
            Err(Trouble::Fault(fault)) if may_refuse_only_ranges(&fault) => {}
            Err(trouble) => return Err(trouble),
        }
        partial = Some(half);
    }
    let Response { head, mut body } = match response {
        Some(response) => response,
        None => match errand::send(pass, work, None, turn).await? {
            Ok(response) => response,
            Err(skipped) => return Ok(skipped),
        },
    };
    // The file has changed, or the server will not go on with it.
    partial.into_iter().for_each(|half| half.discard(folder));
    let declared = body.declared_len();
    let in_memory = step.reads_body && (step.follow.is_none() || errand::is_text(&head));
    let limit = pass.net.settings.max_size.unwrap_or(DEFAULT_IN_MEMORY);
    let enough = match declared {
        _ if in_memory => limit,
        _ if cache::is_on(pass) => DEFAULT_IN_MEMORY / 4,
        Some(len) if len > SMALL => START,
        _ => SMALL,
    };
    let mut chunks = Vec::new();
    let read = read_past(enough, &mut body, &mut chunks).await;
    work.count_received(pass, chunks.iter().map(Bytes::len).sum());
    let version = ranges::version(work, &head, declared);
    let cut = match read {
        Ok(Reading::Ended) if in_memory || cache::is_on(pass) => {
            return errand::use_reply(pass, work, head, concat(&chunks, u64::MAX), false);
        }
        Ok(Reading::Ended) => {
            let crop = Crop::extract(pass, work, Some(Reply::new(head, concat(&chunks, START), step.charset)))?;
            return errand::store(pass, work, crop, Some(&chunks));
        }
        Ok(Reading::More) if in_memory => {
            let message = format!(
                "the reply is over {limit} bytes, and the step reads it in memory; --max-size raises the limit"
            );
            return Err(Fault::new(FaultKind::TooLarge, message).into());
        }
        Ok(Reading::More) => None,
        Err(fault) if version.is_some() && !in_memory && !chunks.is_empty() => Some(fault),
        Err(fault) => return Err(fault.into()),
    };
    // The first bytes name the file, and show an error page before it is all fetched.
    let crop = Crop::extract(pass, work, Some(Reply::new(head.clone(), concat(&chunks, START), step.charset)));
    let crop = crop.map_err(|trouble| cut.clone().map_or(trouble, Trouble::from))?;
    let Some(wanted) = crop.byte_paths(pass, work)?.into_iter().next() else {
        return errand::store(pass, work, crop, None);
    };
    pass.has_partials.store(true, Relaxed);
    let create =
        |&key| Partial::create(folder, (pass.job(), key), step.saves.then_some(&*wanted), version.clone()).transpose();
    let busy = || Fault::new(FaultKind::Connect, "another process is fetching the same file").retry(Retry::Passing);
    let mut partial = keys.iter().find_map(create).ok_or_else(busy)??;
    let mut at = 0;
    for chunk in chunks {
        partial.write(at, &chunk)?;
        at += chunk.len() as u64;
    }
    match cut {
        Some(fault) => Err(set_aside(folder, turn, advance, partial, fault.into())),
        None => stream(pass, work, turn, advance, partial, head, (body, at..declared.unwrap_or(u64::MAX))).await,
    }
}

/// After a passing fault the bytes so far are worth keeping, so that is no reason to ask for the whole.
fn may_refuse_only_ranges(fault: &Fault) -> bool {
    fault.kind == FaultKind::Status && (fault.retry == Retry::Never || fault.status == Some(501))
}

/// Fetches the rest of a partial file, and extracts from it.
async fn stream(
    pass: &Pass,
    work: &mut Work,
    turn: &Turn,
    advance: &mut Advance,
    partial: Partial,
    mut head: Head,
    open: (Body, std::ops::Range<u64>),
) -> Result<Ending, Trouble> {
    let folder = pass.folder.as_ref().expect("bytes are kept only with a folder");
    let (mut partial, result) = Transfer::run(pass, work, turn, partial, open).await;
    work.trace.bytes = partial.written();
    if let Err(trouble) = result {
        return Err(set_aside(folder, turn, advance, partial, trouble));
    }
    if head.status == 206 {
        (head.status, work.trace.status) = (200, Some(200));
        head.headers.revise(&[CONTENT_RANGE], CONTENT_LENGTH, &partial.written().to_string());
    }
    let durable = !work.is_repeatable(pass);
    let is_large = partial.written() >= ranges::LARGE;
    let finish = || {
        let part = partial.part(durable)?;
        let path = folder.local(&part.path);
        let unreadable = |cause| Error::file("read", &path, &cause);
        verify(pass, work, |hasher| {
            let (mut file, mut buffer) = (partial.content().map_err(unreadable)?, vec![0; 256 << 10]);
            loop {
                match file.read(&mut buffer).map_err(unreadable)? {
                    0 => return Ok(()),
                    read => hasher(&buffer[..read]),
                }
            }
        })?;
        let start = partial.read(0, START).map_err(unreadable)?;
        let mut crop = Crop::extract(pass, work, Some(Reply::new(head, start.into(), pass.step(&work.task).charset)))?;
        crop.write_parts(folder, Some(Content::Disk(part, partial.key())), durable)?;
        Ok(Ending::Crop(Box::new(crop)))
    };
    let finished = if is_large { slowly(finish) } else { finish() };
    if matches!(finished, Err(Trouble::Fault(_))) {
        partial.discard(folder);
    } else {
        work.journal_lock = partial.lock();
    }
    finished
}

/// Keeps a partial file for a later attempt, if one can go on from it.
fn set_aside(folder: &Folder, turn: &Turn, advance: &mut Advance, partial: Partial, trouble: Trouble) -> Trouble {
    if partial.version().is_none() {
        partial.discard(folder);
    } else {
        advance.trusted = true;
        if partial.written() > advance.best {
            advance.best = partial.written();
            turn.progressed();
        }
    }
    trouble
}

/// Checks the content that `feed` gives against the checksum that the request has, if any.
pub(super) fn verify(
    pass: &Pass,
    work: &Work,
    feed: impl FnOnce(&mut dyn FnMut(&[u8])) -> Result<(), Error>,
) -> Result<(), Trouble> {
    let Some(expected) = pass.step(&work.task).checksum(&work.task.input)? else { return Ok(()) };
    let mut hasher = Sha256::new();
    feed(&mut |bytes| hasher.update(bytes))?;
    let found = hasher.finalize();
    if found[..] == expected {
        return Ok(());
    }
    let found: String = found.iter().map(|byte| format!("{byte:02x}")).collect();
    Err(Fault::new(FaultKind::Content, format!("its sha256 is {found}, not the one given"))
        .retry(Retry::Passing)
        .into())
}

enum Reading {
    Ended,
    More,
}

async fn read_past(enough: u64, body: &mut Body, chunks: &mut Vec<Bytes>) -> Result<Reading, Fault> {
    let mut held = 0;
    while held <= enough {
        let Some(chunk) = body.chunk().await? else { return Ok(Reading::Ended) };
        held += chunk.len() as u64;
        chunks.push(chunk);
    }
    Ok(Reading::More)
}

/// At least the first `least` bytes, copied only if they are not in one chunk.
fn concat(chunks: &[Bytes], least: u64) -> Bytes {
    match chunks {
        [first, rest @ ..] if rest.is_empty() || first.len() as u64 >= least => first.clone(),
        _ => {
            let mut joined = Vec::new();
            for chunk in chunks {
                if (joined.len() as u64) < least {
                    joined.extend_from_slice(chunk);
                }
            }
            joined.into()
        }
    }
}

/// The second key serves when a twin of the request holds the first.
fn journal_keys(work: &Work) -> [u128; 2] {
    let request = work.keys.as_ref().map_or(0, |keys| keys.request);
    [request, mix(&[request, hash(work.task.position.bytes())])]
}

/// Runs work that may read a whole large file, without holding up the other requests of this thread.
fn slowly<T>(work: impl FnOnce() -> T) -> T {
    tokio::task::block_in_place(work)
}
