use dipnet::Error;
use dipnet_practice_site::scripted::{Answer, Scripted};

use crate::desk::{Desk, until};

#[tokio::test]
async fn damaged_or_newer_state_is_refused_and_left_alone() {
    let server = Scripted::start(|_| Answer::ok("content"));
    let newer: fn(&mut Vec<u8>) = |state| state[63] = 99;
    for (spoil, words) in
        [(newer, "newer dipnet"), (|state| state[..100].fill(7), "damaged"), (|state| state[4096..].fill(7), "damaged")]
    {
        let desk = Desk::new(server.url());
        let job = desk.job("[step.a]\nurl = 'SITE/'\nsave = 'a.bin'");
        desk.run(&job).await;
        until(|| !desk.path(".dipnet/state.db-wal").exists()).await;
        let mut state = std::fs::read(desk.path(".dipnet/state.db")).unwrap();
        spoil(&mut state);
        std::fs::write(desk.path(".dipnet/state.db"), &state).unwrap();
        assert!(matches!(desk.start(&job), Err(Error::Halted(text)) if text.contains(words)), "{words}");
        assert!(std::fs::read(desk.path(".dipnet/state.db")).unwrap() == state);
        assert_eq!(desk.read("a.bin"), "content");
    }
}

#[cfg(unix)]
#[tokio::test]
async fn state_is_private() {
    use std::os::unix::fs::PermissionsExt;
    let desk = Desk::new("");
    desk.run(&desk.job("[step.a]\nfor.n = [1]\nrecords = 'r.csv'")).await;
    assert_eq!(desk.path(".dipnet").metadata().unwrap().permissions().mode() & 0o777, 0o700);
}
