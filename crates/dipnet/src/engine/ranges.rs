//! Filling a partial file's gaps, over several connections if it is large, and never from two versions of it.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use futures_util::future::{join, join_all};
use http::header::{ACCEPT_RANGES, ETAG, IF_RANGE, LAST_MODIFIED, RANGE};
use http::{HeaderValue, Method};
use parking_lot::Mutex;

use super::Trouble;
use super::harvest::Work;
use super::pass::Pass;
use super::watch::Traffic;
use crate::FaultKind;
use crate::fault::{Fault, Retry};
use crate::host::Turn;
use crate::http::{Body, How, Response, Span};
use crate::output::partial::{Partial, Version};
use crate::request::{Head, Outgoing};

/// From this size on, a file is fetched over several connections.
pub(super) const LARGE: u64 = 16 << 20;
const SMALLEST_SHARE: u64 = 1 << 20;

/// What identifies the file in a reply, if a later request can go on with it.
pub(super) fn version(work: &Work, head: &Head, declared: Option<u64>) -> Option<Version> {
    let request = work.request.as_ref()?;
    let plain = request.method == Method::GET && head.status == 200 && !request.headers.contains_key(RANGE);
    let version = Version { len: declared?, ..described(head) };
    (plain && head.header(ACCEPT_RANGES) != Some("none") && validator(&version).is_some()).then_some(version)
}

fn described(head: &Head) -> Version {
    let text = |name| head.header(name).map(str::to_owned);
    let name = head.url.path().rsplit('/').next().unwrap_or_default().to_owned();
    Version { etag: text(ETAG), modified: text(LAST_MODIFIED), name, len: 0 }
}

/// Something must show that the file is the same, and nothing that it is not. A date says less than a tag, since a
/// redirect may now lead to another file of the same day.
fn is_unchanged(then: &Version, now: &Version) -> bool {
    let compare = |then: &Option<String>, now: &Option<String>| Some(then.as_ref()? == now.as_ref()?);
    match (compare(&then.etag, &now.etag), compare(&then.modified, &now.modified)) {
        (Some(true), Some(true) | None) => true,
        (None, Some(true)) => then.name == now.name,
        _ => false,
    }
}

/// `If-Range` takes no weak tag.
fn validator(version: &Version) -> Option<&str> {
    version.etag.as_deref().filter(|tag| !tag.starts_with("W/")).or(version.modified.as_deref())
}

/// The request that goes on with a partial file. One that is whole is still asked about, by its last byte.
pub(super) fn request_for_rest(work: &Work, partial: &Partial) -> (Outgoing, Range<u64>) {
    let len = partial.version().map_or(1, |version| version.len);
    let range = partial.gaps(len).into_iter().next().unwrap_or(len - 1..len);
    (request_for(work, partial.version(), &range), range)
}

fn request_for(work: &Work, version: Option<&Version>, range: &Range<u64>) -> Outgoing {
    let mut request = work.request.clone().expect("only tasks with a request are sent");
    let last = if version.is_some_and(|version| version.len == range.end) {
        String::new()
    } else {
        (range.end - 1).to_string()
    };
    let values = [
        (RANGE, Some(HeaderValue::try_from(format!("bytes={}-{last}", range.start)))),
        (IF_RANGE, version.and_then(validator).map(HeaderValue::from_str)),
    ];
    request.headers.extend(values.into_iter().filter_map(|(name, value)| Some((name, value?.ok()?))));
    request
}

/// Whether a reply starts where it was asked to, in the same version of the file. Not every server heeds `If-Range`.
pub(super) fn continues(response: &Response, partial: &Partial, asked: &Range<u64>) -> bool {
    let (head, now) = (&response.head, described(&response.head));
    partial.version().zip(head.span()).is_some_and(|(then, Span { first, last, total })| {
        head.status == 206
            && (first, total) == (asked.start, Some(then.len))
            && response
                .body
                .declared_len()
                .is_none_or(|len| last.checked_sub(first).is_some_and(|span| span == len.wrapping_sub(1)))
            && head.header(http::header::CONTENT_ENCODING).is_none_or(|_| response.body.declared_len().is_some())
            && is_unchanged(then, &now)
    })
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Share {
    Open,
    /// A connection has asked for it, and has no answer yet.
    Asked,
    Taken,
}

/// One attempt's connections to one file.
pub(super) struct Transfer<'a> {
    pass: &'a Pass,
    work: &'a Work,
    traffic: &'a Traffic,
    partial: Mutex<Partial>,
    shares: Mutex<Vec<(Range<u64>, Share)>>,
    /// The bytes that this transfer has added to the step's expected ones.
    owed: Mutex<i64>,
}

impl<'a> Transfer<'a> {
    /// Fills the gaps, starting with a body that is open at `span`.
    pub async fn run(
        pass: &'a Pass,
        work: &'a Work,
        turn: &Turn,
        partial: Partial,
        (body, span): (Body, Range<u64>),
    ) -> (Partial, Result<(), Trouble>) {
        let len = partial.version().map_or(span.end, |version| version.len);
        let gaps = partial.gaps(len);
        let left: u64 = gaps.iter().map(|gap| gap.end - gap.start).sum();
        let has_rate = pass.net.settings.rate.is_some() || pass.step(&work.task).rate.is_some();
        let wanted = match partial.version() {
            // An extra slot takes its turn from this process's rate alone.
            _ if has_rate && pass.is_shared() => 1,
            Some(_) if len >= LARGE => pass.net.settings.connections().min((left / SMALLEST_SHARE) as usize),
            _ => 1,
        };
        let slots: Vec<_> = (1..wanted).map_while(|_| turn.extra()).collect();
        let size = left.div_ceil(slots.len() as u64 + 1).max(1);
        let cut = |gap: Range<u64>| {
            let starts = std::iter::successors(Some(gap.start), move |start| {
                start.checked_add(size).filter(|&next| next < gap.end)
            });
            starts.map(move |start| (start..gap.end.min(start.saturating_add(size)), Share::Open))
        };
        let (traffic, owed) = (&pass.watch.traffic[work.task.step], if len == u64::MAX { 0 } else { left as i64 });
        traffic.expected.fetch_add(owed, Relaxed);
        let shares = Mutex::new(gaps.into_iter().flat_map(cut).collect());
        let transfer = Self { pass, work, traffic, partial: Mutex::new(partial), shares, owed: Mutex::new(owed) };
        let first = transfer.take(span.start);
        let main = async {
            if let Some(share) = first {
                transfer.pour(body, share, span.end).await?;
            }
            transfer.work_on().await
        };
        let helpers = slots.into_iter().map(|slot| async {
            let result = transfer.work_on().await;
            drop(slot);
            result
        });
        let (main, helpers) = join(main, join_all(helpers)).await;
        traffic.expected.fetch_sub(*transfer.owed.lock(), Relaxed);
        let partial = transfer.partial.into_inner();
        let mut troubles: Vec<Trouble> = [main].into_iter().chain(helpers).filter_map(Result::err).collect();
        troubles.sort_by_key(|trouble| matches!(trouble, Trouble::Fault(_)));
        let result = match troubles.into_iter().next() {
            Some(Trouble::Fault(_)) | None if len != u64::MAX && partial.gaps(len).is_empty() => Ok(()),
            None if len == u64::MAX => Ok(()),
            // Whatever a further connection was told, the first may yet get the rest.
            Some(Trouble::Fault(fault)) if fault.kind == FaultKind::Status && fault.retry == Retry::Never => {
                Err(fault.retry(Retry::Passing).into())
            }
            Some(trouble) => Err(trouble),
            None => Err(ended_early().into()),
        };
        (partial, result)
    }

    /// Takes the share that starts at `start`, unless a connection is already reading it.
    fn take(&self, start: u64) -> Option<Range<u64>> {
        let mut shares = self.shares.lock();
        let (range, state) = shares.iter_mut().find(|(range, state)| range.start == start && *state != Share::Taken)?;
        *state = Share::Taken;
        Some(range.clone())
    }

    /// Asks for open shares, one after another.
    async fn work_on(&self) -> Result<(), Trouble> {
        loop {
            let next = self.shares.lock().iter_mut().find(|(_, state)| *state == Share::Open).map(|(range, state)| {
                *state = Share::Asked;
                range.clone()
            });
            let Some(range) = next else { return Ok(()) };
            let request = request_for(self.work, self.partial.lock().version(), &range);
            let response = self.pass.net.transport.send(&request, &How { file: true, ..How::default() }).await?;
            if !continues(&response, &self.partial.lock(), &range) {
                return Err(Fault::new(FaultKind::Truncated, "the server would not go on with the same file")
                    .retry(Retry::Passing)
                    .into());
            }
            if let Some(share) = self.take(range.start) {
                self.pour(response.body, share, range.end).await?;
            }
        }
    }

    /// Writes a body that starts at `share`, and runs on into the next shares while nobody else has them.
    async fn pour(&self, mut body: Body, mut share: Range<u64>, body_end: u64) -> Result<(), Trouble> {
        while let Some(mut chunk) = body.chunk().await? {
            while !chunk.is_empty() {
                if share.is_empty() {
                    let Some(next) = (share.end < body_end).then(|| self.take(share.end)).flatten() else {
                        return Ok(());
                    };
                    share = next;
                }
                let bytes = chunk.split_to((share.end - share.start).min(chunk.len() as u64) as usize);
                self.partial.lock().write(share.start, &bytes)?;
                share.start += bytes.len() as u64;
                self.traffic.received.fetch_add(bytes.len() as u64, Relaxed);
                let mut owed = self.owed.lock();
                let paid = (bytes.len() as i64).min(*owed);
                *owed -= paid;
                self.traffic.expected.fetch_sub(paid, Relaxed);
            }
        }
        if share.is_empty() || share.end == u64::MAX { Ok(()) } else { Err(ended_early().into()) }
    }
}

fn ended_early() -> Fault {
    Fault::new(FaultKind::Truncated, "the server sent only a part of the file").retry(Retry::Passing)
}
