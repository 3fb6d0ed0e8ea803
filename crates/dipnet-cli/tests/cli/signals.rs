//! Ctrl-C and `SIGTERM`.

use std::process::Command;

use dipnet_practice_site::scripted::{Answer, Scripted};

use crate::support::*;

fn send(signal: &str, to: &Running) {
    assert!(Command::new("sh").args(["-c", &format!("kill -{signal} {}", to.0.id())]).status().unwrap().success());
}

#[test]
fn a_signal_stops_the_run_cleanly_and_the_same_command_resumes() {
    for signal in ["INT", "TERM"] {
        let site = Scripted::start(|request| match (request.path.as_str(), request.attempt) {
            ("/3.png", 1) => Answer::silence(),
            _ => picture(request),
        });
        let (folder, line) = (Folder::new(), format!("download {}/[1-3].png -o out", site.url()));
        let mut first = folder.start(&line);
        until(|| folder.path("out/1.png").exists() && folder.path("out/2.png").exists() && site.log().len() == 3);
        assert_has(&folder.run("status -o out", 0).out, &["running"]);
        folder.run(&line, 3);
        send(signal, &first);
        let (status, err) = first.end();
        assert_eq!(status, Some(130));
        assert_has(&err, &["Stopped", "1 pending", "resume"]);
        assert_has(&folder.run(&line, 0).err, &["3 ok"]);
        assert_eq!((folder.files("out").len(), site.log().len()), (3, 4));
    }
}

#[test]
fn a_second_signal_ends_a_run_that_is_stuck_on_its_output() {
    let site = Scripted::start(|_| Answer::ok("x".repeat(4 << 20)));
    let mut fetch = Folder::new().start(&format!("fetch {}/ --field text=reply.text", site.url()));
    std::io::Read::read_exact(fetch.0.stdout.as_mut().unwrap(), &mut [0]).unwrap();
    send("INT", &fetch);
    send("TERM", &fetch);
    assert_eq!(fetch.end().0, Some(130));
}
