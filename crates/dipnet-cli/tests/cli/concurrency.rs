//! What runs at once, what waits, and what one failure may spoil.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use dipnet_practice_site::scripted::{Answer, Scripted};
use serde_json::json;

use crate::support::*;

#[test]
fn fifty_pages_go_ten_at_a_time_and_leave_no_file() {
    let arrived = AtomicUsize::new(0);
    let site = Scripted::start(move |_| {
        let round = arrived.fetch_add(1, SeqCst) / 10;
        until(|| arrived.load(SeqCst) >= (round + 1) * 10);
        Answer::html("长".repeat(1000))
    });
    let folder = Folder::new();
    let lines = folder.fetch(&format!("'{}/#n[1-50]' --per-host 10 --ordered", site.url()), 0);
    assert_eq!(column(&lines, "url"), (1..=50).map(|n| format!("{}/#n{n}", site.url())).collect::<serde_json::Value>());
    assert_eq!((column(&lines, "bytes"), site.peak()), (json!(vec![3000; 50]), 10));
    assert!(folder.entries().is_empty());
}

#[test]
fn a_deadline_ends_one_request_and_not_those_that_wait_their_turn() {
    let site = Scripted::start(|request| match request.attempt {
        3 => Answer::silence(),
        _ => Answer::ok("fine").delay(Duration::from_millis(100)),
    });
    let folder = Folder::new();
    folder.write("urls.txt", format!("{}/\n", site.url()).repeat(60));
    let lines = folder.fetch("-i urls.txt --per-host 2 --deadline 5s --retries 0", 1);
    let errors: Vec<_> = lines.iter().filter_map(|line| line["error"].as_str()).collect();
    assert_eq!((lines.len(), errors), (60, vec!["timeout"]));
}

#[test]
fn a_line_is_printed_while_an_earlier_request_is_still_open() {
    let site = Scripted::start(|request| if request.path == "/never" { Answer::silence() } else { Answer::ok("") });
    assert_has(&Folder::new().start(&format!("fetch {}/{{never,now}}", site.url())).first_line(), &["/now"]);
}

#[test]
fn ordered_lines_carry_their_fields_even_when_they_fail() {
    let site = Scripted::start(|request| match request.path.as_str() {
        "/late" => Answer::json(r#"{"id": 12345678901234567890123, "state": "a"}"#).delay(Duration::from_millis(100)),
        "/soon" => Answer::json(r#"{"id": 2, "state": "b"}"#),
        _ => Answer::status(404),
    });
    let urls = format!("{}/{{late,gone,soon}} --ordered", site.url());
    let out = Folder::new().run(&format!("fetch {urls} --field id=json.id"), 1).out;
    let ids: Vec<_> = out.lines().filter_map(|line| line.rsplit(',').next()).collect();
    assert_eq!(ids, ["\"id\":12345678901234567890123}", "\"id\":null}", "\"id\":2}"]);

    let out = Folder::new().run(&format!("fetch {urls} --field status=json.state"), 1).out;
    assert_eq!((column(&json_lines(&out), "status"), out.matches("\"status\":").count()), (json!(["a", 404, "b"]), 3));
}

#[test]
fn a_row_moves_on_before_its_step_has_ended() {
    let item_asked = AtomicBool::new(false);
    let site = Scripted::start(move |request| {
        match request.path.as_str() {
            "/list/1" => until(|| item_asked.load(SeqCst)),
            "/item/2" => item_asked.store(true, SeqCst),
            _ => {}
        }
        Answer::json(json!([request.path.rsplit('/').next()]))
    });
    let steps = "[step.list]\nfor.n = [1, 2]\nurl = '{{ site }}/list/{{ n }}'\neach = 'json'\nfields.id = 'it'\n\
                 [step.item]\nfrom = 'list'\nurl = '../item/{{ id }}'\nrecords = 'items.jsonl'";
    let folder = Folder::with_job(site.url(), steps);
    folder.run("run job.toml --retries 0", 0);
    assert_eq!(json_lines(&folder.read("items.jsonl")), [json!({"n": 1, "id": "1"}), json!({"n": 2, "id": "2"})]);
}

#[test]
fn a_silent_host_holds_up_no_other() {
    let (silent, quick) = (Scripted::start(|_| Answer::silence()), Scripted::start(|_| Answer::ok("")));
    let line = Folder::new().start(&format!("fetch {}/[1-20000] {}/", silent.url(), quick.url())).first_line();
    assert_has(&line, &[quick.url()]);
}

#[test]
fn connections_are_reused() {
    let site = Scripted::start(|_| Answer::ok("."));
    assert_eq!(Folder::new().fetch(&format!("{}/[1-600]", site.url()), 0).len(), 600);
    assert!(site.connections() <= 40, "{}", site.connections());
}

#[test]
#[expect(deprecated, reason = "ring is the provider that dipnet is built with")]
fn a_certificate_is_trusted_only_when_named() {
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let key = made.signing_key.serialize_der().try_into().unwrap();
    let config = rustls::ServerConfig::builder_with_provider(rustls::crypto::ring::default_provider().into())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![made.cert.der().clone()], key);
    let (config, listener) = (Arc::new(config.unwrap()), TcpListener::bind("127.0.0.1:0").unwrap());
    let url = format!("https://{}/", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for socket in listener.incoming().flatten() {
            let mut stream = rustls::StreamOwned::new(rustls::ServerConnection::new(config.clone()).unwrap(), socket);
            if BufReader::new(&mut stream).lines().map_while(Result::ok).any(|line| line.is_empty()) {
                stream.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n").unwrap();
            }
        }
    });
    let folder = Folder::new();
    folder.write("site.pem", made.cert.pem());
    assert_eq!(folder.fetch(&url, 1)[0]["error"], "tls");
    assert_eq!(folder.fetch(&format!("{url} --cacert site.pem"), 0)[0]["status"], 200);
}
