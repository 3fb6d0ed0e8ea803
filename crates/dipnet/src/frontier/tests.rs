//! What every frontier that keeps state must do. Each case runs on SQLite and on Redis.

use super::*;
use crate::stored::{decode, encode};

/// Opens the same stored state, each time as a new process.
pub(super) type Open<'a> = &'a dyn Fn(&Opening<'_>) -> Result<Opened, Error>;

pub(super) const HUNGRY: Appetite = Appetite { most: 10_000, slots: 10_000, idle_slots: 10_000, idle: true };

pub(super) fn batch(done: &[TaskId], tasks: impl IntoIterator<Item = TaskId>) -> Batch {
    let mut batch = Batch { done: done.to_vec(), ..Batch::default() };
    tasks.into_iter().for_each(|id| batch.tasks.push(&id.to_be_bytes(), format!("task {id}").as_bytes()));
    batch.tally.step_mut(0).ok = done.len() as i64;
    batch
}

/// Opens a job whose pass starts with tasks 0, 1 and 2.
pub(super) fn start(open: Open<'_>, digest: u128, again: Again) -> Opened {
    open(&Opening {
        identity: 7,
        digest,
        label: "job.toml",
        again,
        keep_cookies: false,
        unrepeatable: None,
        seeds: &batch(&[], 0..3),
    })
    .unwrap()
}

pub(super) fn commit(opened: &Opened, batch: Batch) {
    let mut batch = Some(batch);
    opened.frontier.commit(&mut |_| Ok(batch.take().unwrap())).unwrap();
}

/// The ids, `sent` marks and receipts that a frontier hands over before it has nothing more.
pub(super) fn lease_all(opened: &Opened) -> (Vec<TaskId>, Vec<TaskId>, Vec<Vec<u8>>) {
    let (mut tasks, mut receipts) = (Vec::new(), Vec::new());
    loop {
        match opened.frontier.lease(HUNGRY).unwrap() {
            Lease::Tasks(leased) => tasks.extend(leased),
            Lease::Receipts(packed) => {
                receipts.extend(Packed::pairs(packed.bytes()).map(|pair| pair.unwrap().1.to_vec()))
            }
            _ => break,
        }
    }
    tasks.sort_by_key(|task| task.id);
    tasks.iter().for_each(|task| assert_eq!(task.bytes, format!("task {}", task.id).as_bytes()));
    (
        tasks.iter().map(|task| task.id).collect(),
        tasks.iter().filter(|task| task.sent).map(|task| task.id).collect(),
        receipts,
    )
}

fn rows(opened: &Opened, channel: usize) -> Vec<u8> {
    let mut found = Vec::new();
    let mut add =
        |rows: &[u8]| Packed::pairs(rows).try_for_each(|pair| pair.map(|(_, row)| found.extend_from_slice(row)));
    opened.frontier.rows(channel, &mut add).unwrap();
    found
}

fn failures(opened: &Opened) -> Vec<TaskId> {
    let mut found = Vec::new();
    opened
        .frontier
        .failures(&mut |id, bytes| decode::<TaskId>(bytes).map(|stored| found.extend((stored == id).then_some(id))))
        .unwrap();
    found
}

/// Leases and finishes every task, with `more` in the same commit, and ends the pass.
fn complete(opened: Opened, more: impl FnOnce(&mut Batch)) {
    let mut last = batch(&lease_all(&opened).0, []);
    more(&mut last);
    commit(&opened, last);
    assert!(matches!(opened.frontier.lease(HUNGRY).unwrap(), Lease::Drained));
    opened.frontier.finish(&|_, memo| memo == b"worth it").unwrap();
}

fn a_stopped_pass_resumes_with_all_that_was_committed(open: Open<'_>) {
    let first = start(open, 1, Again::Update);
    assert_eq!((first.start, lease_all(&first).0), (Start::New, vec![0, 1, 2]));
    let (child, began) = (first.first_id, first.head.began);
    let mut done = batch(&[0], child..child + 3000);
    done.sent = vec![(1, true), (2, true), (2, false)];
    done.cookies = vec![("login".into(), Some("yes".into()))];
    done.receipts.push(&[], b"receipt");
    done.channel(2).push(b"position", b"row");
    commit(&first, done);
    drop(first);

    let second = start(open, 1, Again::Update);
    assert_eq!((second.start, second.head.began, second.head.tally.total().ok), (Start::Resumed, began, 1));
    assert!(second.first_id >= child + 3000);
    assert_eq!(second.frontier.cookies().unwrap(), [("login".into(), Some("yes".into()))]);
    assert_eq!((rows(&second, 2), rows(&second, 1)), (b"row".to_vec(), Vec::new()));
    let (mut ids, sent, receipts) = lease_all(&second);
    assert_eq!((sent, receipts), (vec![1], vec![b"receipt".to_vec()]));
    let mut leased = ids.clone();
    while !leased.is_empty() {
        commit(&second, batch(&leased, []));
        leased = lease_all(&second).0;
        ids.extend(&leased);
    }
    assert_eq!(ids, [1, 2].into_iter().chain(child..child + 3000).collect::<Vec<_>>());
}

fn a_commit_that_fails_stores_nothing(open: Open<'_>) {
    let opened = start(open, 1, Again::Update);
    let failing = &mut |ledger: &dyn Ledger| {
        ledger.reserve(Shelf::Name, &mut ["a".to_owned()].into_iter())?;
        assert!(ledger.swap(Shelf::Name, b"a", None, b"mine")?);
        ledger.put(Shelf::Output, b"b", Some(b"mine"))?;
        Err(Error::Halted("crashed".into()))
    };
    opened.frontier.commit(failing).unwrap_err();
    let ledger = opened.frontier.ledger();
    assert_eq!((ledger.get(Shelf::Name, b"a").unwrap(), ledger.get(Shelf::Output, b"b").unwrap()), (None, None));
}

fn rows_keep_the_order_of_their_commits(open: Open<'_>) {
    let opened = start(open, 1, Again::Update);
    for n in 0..100 {
        let mut next = batch(&[], [opened.first_id + u64::from(n)]);
        next.channel(0).push(&[], &[n]);
        commit(&opened, next);
    }
    assert_eq!(rows(&opened, 0), (0..100).collect::<Vec<u8>>());
}

fn an_edit_begins_a_new_pass_and_the_ledger_stays(open: Open<'_>) {
    let first = start(open, 1, Again::Update);
    lease_all(&first);
    let build = &mut |ledger: &dyn Ledger| {
        assert!(ledger.swap(Shelf::Name, b"kept", None, b"1")?);
        ledger.put(Shelf::Twin, b"gone", Some(b"2"))?;
        assert_eq!(ledger.get(Shelf::Twin, b"gone")?, Some(b"2".to_vec()));
        ledger.put(Shelf::Twin, b"gone", None)?;
        let mut done = batch(&[0], [first.first_id]);
        done.channel(0).push(&[], b"old");
        done.cookies = vec![("login".into(), Some("yes".into()))];
        Ok(done)
    };
    first.frontier.commit(build).unwrap();
    drop(first);
    let second = start(open, 2, Again::Update);
    assert_eq!((second.start, second.head.number, second.head.tally.total().ok), (Start::Edited, 2, 0));
    assert_eq!(
        (lease_all(&second).0, rows(&second, 0), second.frontier.cookies().unwrap()),
        (vec![0, 1, 2], vec![], vec![])
    );
    let get = |shelf, key: &[u8]| second.frontier.ledger().get(shelf, key).unwrap();
    assert_eq!(
        [get(Shelf::Name, b"kept"), get(Shelf::Twin, b"kept"), get(Shelf::Twin, b"gone")],
        [Some(b"1".to_vec()), None, None]
    );
}

fn failures_are_retried_with_the_rows_of_their_pass(open: Open<'_>) {
    complete(start(open, 1, Again::Update), |last| {
        last.failures = [2, 0].map(|id| (id, encode(&id))).into();
        last.tally.step_mut(0).failed = 2;
        last.channel(0).push(&[], b"row");
    });
    let retry = start(open, 1, Again::RetryFailed);
    assert_eq!((retry.start, failures(&retry), rows(&retry, 0)), (Start::Retrying, vec![0, 2], b"row".to_vec()));
    let mut mending = Batch { mended: vec![0, 2], ..batch(&[], [retry.first_id]) };
    mending.tally.step_mut(0).failed = -2;
    commit(&retry, mending);
    assert_eq!(failures(&retry), Vec::<TaskId>::new());
    drop(retry);
    complete(start(open, 1, Again::Update), |_| {});
    assert_eq!(start(open, 1, Again::RetryFailed).start, Start::Nothing);
    assert_eq!(start(open, 1, Again::Update).start, Start::New);
}

fn memos_last_while_they_are_used_or_worth_keeping(open: Open<'_>) {
    let first = start(open, 1, Again::Update);
    assert!(!first.has_memos);
    complete(first, |last| {
        last.memos = [(1, "used"), (2, "unused"), (3, "worth it")].map(|(key, memo)| (key, Some(memo.into()))).into()
    });
    complete(start(open, 1, Again::Update), |last| last.memos = vec![(1, None)]);
    let third = start(open, 1, Again::Fresh);
    assert!(third.has_memos && third.head.fresh);
    assert_eq!(
        [1, 2, 3].map(|key| third.frontier.memo(key).unwrap()),
        [Some("used".into()), None, Some("worth it".into())]
    );
}

macro_rules! on_both {
    ($($case:ident),*) => {$(
        mod $case {
            #[test]
            fn on_sqlite() {
                let state = tempfile::tempdir().unwrap();
                super::$case(&|opening| super::Sqlite::open(state.path(), opening));
            }

            #[cfg(feature = "redis")]
            #[test]
            #[ignore = "needs redis-server"]
            fn on_redis() {
                let server = crate::frontier::redis::tests::Server::start("");
                super::$case(&|opening| server.open(opening));
            }
        }
    )*};
}

on_both!(
    a_stopped_pass_resumes_with_all_that_was_committed,
    a_commit_that_fails_stores_nothing,
    rows_keep_the_order_of_their_commits,
    an_edit_begins_a_new_pass_and_the_ledger_stays,
    failures_are_retried_with_the_rows_of_their_pass,
    memos_last_while_they_are_used_or_worth_keeping
);
