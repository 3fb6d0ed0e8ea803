use dipnet::{Again, Error, Job};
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

/// `format-1/` is an output folder as the first release left it: a pass stopped with chapter `c` unanswered and `d`
/// failed. It must never be made again, since every later release has to open it.
#[tokio::test]
async fn a_pass_stored_in_format_1_is_resumed_mended_and_updated() {
    let job = Job::from_toml(
        r#"
        [step.list]
        url = "http://site.test/list"
        each = "json"
        fields.name = "it"
        [step.chapter]
        from = "list"
        url = "/{{ name }}"
        save = "{{ name }}.bin"
        join = { path = "book.txt", text = "{{ reply.text }}" }
        records = "chapters.jsonl"
        "#,
    )
    .unwrap();
    // As a proxy, the server stands in for a host whose name and port never change.
    let server = Scripted::start(|request| match request.target.rsplit('/').next().unwrap() {
        "list" => Answer::json(r#"["a", "b", "c", "d"]"#).header("Set-Cookie", "sid=1"),
        name => Answer::ok(format!("{name} {}", request.header("cookie").unwrap())),
    });
    let mut desk = Desk::new("");
    desk.settings.proxy = vec![server.url().into()];
    std::fs::create_dir_all(desk.path(".dipnet")).unwrap();
    for (stored, name) in [("a.bin", "a.bin"), ("b.bin", "b.bin"), ("state.db", ".dipnet/state.db")] {
        std::fs::copy(format!("{}/tests/state/format-1/{stored}", env!("CARGO_MANIFEST_DIR")), desk.path(name))
            .unwrap();
    }
    for (again, asked) in [(Again::Update, "c"), (Again::RetryFailed, "d"), (Again::Update, "list")] {
        server.clear_log();
        desk.again = again;
        desk.run(&job).await;
        assert_eq!(server.targets(), [format!("http://site.test/{asked}")]);
    }
    assert_eq!(desk.read("book.txt"), "a sid=1\nb sid=1\nc sid=1\nd sid=1\n");
    assert_eq!(desk.read("chapters.jsonl").lines().next(), Some(r#"{"name":"a","saved":"a.bin"}"#));
}
