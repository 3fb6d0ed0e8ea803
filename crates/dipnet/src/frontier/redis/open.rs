//! Coming to a queue: beginning its pass, joining it, or being refused.
//!
//! A queue runs one pass at a time. A worker looks, decides here, and joins only if nothing has changed meanwhile.

use std::sync::Arc;
use std::time::Duration;

use redis::Value;

use super::lease::Cookies;
use super::link::{Args, JOIN, LOOK, Link};
use super::{Redis, lane, scan, sum};
use crate::frontier::{Again, Caller, FORMAT, Glimpse, Opened, Opening, PassHead, Start};
use crate::stored::{damaged, decode, encode};
use crate::{Error, Settings};

/// As in `common.lua`.
const SILENCE_MS: i64 = 10_000;
/// A worker of a finished pass that has been silent for this long is not waited for.
const LINGER_MS: i64 = 3_000;

/// Where and how a process shares its pass.
pub(crate) struct Queue<'a> {
    pub url: &'a str,
    pub settings: &'a Settings,
    /// The same for all that reach the same output folder, by whatever path.
    pub folder: u128,
    /// How long after its commit a file may still be lost to a power cut.
    pub receipt_life: Duration,
    /// Only one worker at a time follows links, so that a limit on pages is exact.
    pub follows_alone: bool,
    /// For a worker that was fenced: when its pass began, and its run. It begins no other pass.
    pub rejoining: Option<(i64, Arc<dyn Caller>)>,
}

struct View {
    turn: u64,
    identity: String,
    /// Each worker's label, milliseconds of silence, and tasks held.
    workers: Vec<(String, i64, u64)>,
    latest: Option<StoredPass>,
    wanted: Option<StoredPass>,
}

struct StoredPass {
    key: String,
    label: String,
    head: PassHead,
}

impl Redis {
    pub fn open(queue: &Queue<'_>, opening: &Opening<'_>) -> Result<Opened, Error> {
        let link = Link::new(queue.url, queue.settings)?;
        if let Some((_, caller)) = &queue.rejoining {
            link.caller.get_or_init(|| caller.clone());
        }
        let (warning, label) = (link.inspect()?, label(&link));
        let folder = format!("{}:{:032x}", link.root, queue.folder);
        let (digest, own_identity) = (format!("{:032x}", opening.digest), format!("{:032x}", opening.identity));
        loop {
            let view = look(&link, &[&folder, &digest, &own_identity])?;
            let Some((start, action)) = decide(&link, queue, opening, &view, &folder)? else {
                std::thread::sleep(Duration::from_millis(20));
                continue;
            };
            let (job, last) = (format!("{folder}:{}", view.identity), view.wanted.map(|pass| pass.head));
            let mut args = link.script(&JOIN);
            args.number(FORMAT).number(view.turn).bytes(&label).bytes(action);
            args.bytes(&folder).bytes(&job).bytes(opening.label);
            let mut head = last.clone().unwrap_or_default();
            if start.is_new() {
                head = PassHead::after(last.as_ref(), opening);
                args.flag(opening.keep_cookies).bytes(&digest).bytes(&view.identity);
                lane::add_tasks(args.bytes(encode(&head)).bytes(encode(&opening.seeds.tally)), opening.seeds)?;
            }
            let joined: Option<(u64, bool, Vec<Vec<u8>>, Cookies)> = link.run(&args)?;
            let Some((serial, has_memos, tallies, cookies)) = joined else { continue };
            (head.tally, head.finished) = (sum(&tallies)?, start == Start::Nothing);
            // The job is known by the identity that it had on the machine that first ran it.
            let identity = u128::from_str_radix(&view.identity, 16).map_err(|cause| damaged(&cause))?;
            let frontier = Box::new(Self::new(link, queue, (folder, job), (identity, &head), cookies)?);
            return Ok(Opened { frontier, start, head, first_id: serial << 40, has_memos, identity, warning });
        }
    }

    /// The queue's running or latest pass.
    pub fn glimpse(url: &str) -> Result<Glimpse, Error> {
        let link = Link::new(url, &Settings::default())?;
        let View { mut workers, latest, .. } = look(&link, &[])?;
        let none = || Error::Usage(format!("no job has run on the queue at {}", link.address));
        let StoredPass { key, label, head } = latest.ok_or_else(none)?;
        let mut failures = Vec::new();
        scan::failures(&link, &key, &mut |_, bytes| {
            failures.push(bytes.to_vec());
            Ok(())
        })?;
        workers.retain(|(_, silence, _)| *silence <= SILENCE_MS);
        workers.sort();
        let describe = |(label, silence, held): &(String, i64, u64)| match silence / 1000 {
            ..3 => format!("{label}, holding {held}"),
            seconds => format!("{label}, holding {held}, silent for {seconds} s"),
        };
        let workers: Vec<String> = workers.iter().map(describe).collect();
        Ok(Glimpse { label, head, running: !workers.is_empty(), failures, workers })
    }
}

/// How this worker starts, and what `join.lua` is to do for it. `None` if it must look again.
fn decide(
    link: &Link,
    queue: &Queue<'_>,
    opening: &Opening<'_>,
    view: &View,
    folder: &str,
) -> Result<Option<(Start, &'static str)>, Error> {
    let address = &link.address;
    if let Some((began, _)) = &queue.rejoining {
        return match view.latest.as_ref().filter(|pass| pass.head.began == *began) {
            Some(_) => Ok(Some((Start::Resumed, "join"))),
            None if view.latest.is_some() => {
                Err(Error::Halted("while this worker was out of touch, another pass began on the queue".into()))
            }
            None => Err(Error::Halted(format!(
                "Redis at {address} has lost the pass. Set `appendonly yes`; with --overwrite, the job can run again \
                 over the files saved so far"
            ))),
        };
    }
    let heard_within = |longest| view.workers.iter().any(|(_, silence, _)| *silence <= longest);
    let is_manned = heard_within(SILENCE_MS) || (!view.workers.is_empty() && !link.is_settled());
    let start = Start::decide(opening, view.wanted.as_ref().map(|pass| &pass.head));
    if !is_manned {
        start.permit(opening)?;
    }
    match &view.latest {
        // Its workers are still reading its counts and failures, and clearing up after it.
        Some(pass) if pass.head.finished && heard_within(LINGER_MS) => Ok(None),
        Some(pass) if !pass.head.finished && is_manned => {
            let why = if pass.head.digest != opening.digest {
                "and this worker's job, vars or list are different"
            } else if !pass.key.starts_with(folder) {
                "in another output folder; all workers need the same shared folder or s3:// address"
            } else if opening.again == Again::Fresh && !pass.head.fresh {
                "without --fresh"
            } else {
                return Ok(Some((Start::Resumed, "join")));
            };
            Err(Error::Usage(format!(
                "the queue at {address} is running {}, {why}. Run the same command as the other workers, stop them \
                 first (a killed one counts for 10 s), or use another queue by adding ?name=OTHER to the URL",
                pass.label
            )))
        }
        _ => Ok(Some(match start {
            Start::New | Start::Edited => (start, "begin"),
            Start::Resumed | Start::Retrying => (start, "reopen"),
            Start::Nothing => (start, "revisit"),
        })),
    }
}

fn look(link: &Link, job: &[&str]) -> Result<View, Error> {
    type Raw = Option<(String, String, Vec<u8>, bool, Vec<Vec<u8>>)>;
    let mut args = link.script(&LOOK);
    job.iter().fold(&mut args, Args::bytes);
    let (format, turn, identity, workers, latest, wanted): (Option<u32>, _, _, Vec<Value>, Raw, Raw) =
        link.run(&args)?;
    if let Some(format) = format.filter(|&format| format != FORMAT) {
        return Err(Error::Halted(format!(
            "the queue at {} has format {format}, from another version of dipnet; this one reads format {FORMAT}. \
             Nothing was changed. Run the same version everywhere, or add ?name=OTHER to the URL",
            link.address
        )));
    }
    let read = |raw: Raw| {
        raw.map(|(key, label, head, finished, tallies)| {
            Ok::<_, Error>(StoredPass {
                key,
                label,
                head: PassHead { finished, tally: sum(&tallies)?, ..decode(&head)? },
            })
        })
    };
    let workers = workers.into_iter().map(redis::from_redis_value).collect::<Result<_, _>>();
    let workers = workers.map_err(|cause| damaged(&cause))?;
    Ok(View { turn, identity, workers, latest: read(latest).transpose()?, wanted: read(wanted).transpose()? })
}

/// Names this process for `status`, by the address that Redis sees if it will tell.
fn label(link: &Link) -> String {
    let client: String = link.query(redis::cmd("CLIENT").arg("INFO")).unwrap_or_default();
    let address = client.split(' ').find_map(|fact| fact.strip_prefix("addr=")?.rsplit_once(':'));
    format!("process {} at {}", std::process::id(), address.map_or("an unknown address", |(host, _)| host))
}
