//! The scripted server, as a raw socket sees it.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpStream};
use std::time::Duration;

use dipnet_practice_site::scripted::{Answer, Scripted};

fn exchange(server: &Scripted, requests: &str) -> String {
    let mut stream = TcpStream::connect(server.address()).unwrap();
    stream.write_all(requests.as_bytes()).unwrap();
    stream.shutdown(Shutdown::Write).unwrap();
    let mut replies = String::new();
    stream.read_to_string(&mut replies).unwrap();
    replies
}

#[test]
fn sends_what_the_script_says() {
    let server = Scripted::start(|request| match request.path.as_str() {
        "/file" => Answer::ranged(request, b"0123456789", "v1"),
        "/cut" => Answer::ok("abcdef").cut(2),
        "/chunks" => Answer::ok("abc").chunked().drip(2, Duration::from_millis(1)),
        _ => Answer::raw("x"),
    });
    for (request, status, ending) in [
        ("/file HTTP/1.1\r\nRange: bytes=2-4", "206", "bytes 2-4/10\r\nContent-Length: 3\r\n\r\n234"),
        ("/file HTTP/1.1\r\nRange: bytes=8-\r\nIf-Range: \"v1\"", "206", "\r\n89"),
        ("/file HTTP/1.1\r\nRange: bytes=8-\r\nIf-Range: \"v0\"", "200", "\r\n0123456789"),
        ("/file HTTP/1.1\r\nRange: bytes=10-", "416", "bytes */10\r\nContent-Length: 0\r\n\r\n"),
        ("/cut HTTP/1.1", "200", "Content-Length: 6\r\n\r\nab"),
        ("/chunks HTTP/1.1", "200", "chunked\r\n\r\n2\r\nab\r\n1\r\nc\r\n0\r\n\r\n"),
    ] {
        let reply = exchange(&server, &format!("GET {request}\r\n\r\n"));
        assert!(reply.starts_with(&format!("HTTP/1.1 {status}")) && reply.ends_with(ending), "{reply:?}");
    }

    server.clear_log();
    assert_eq!(exchange(&server, &"POST /?q=a+b HTTP/1.1\r\ncontent-length: 3\r\n\r\nf=1".repeat(2)), "xx");
    let last = &server.log()[1];
    assert_eq!((last.attempt, last.turn, last.connection), (2, 2, 7));
    assert_eq!((last.query("q"), last.form("f")), (Some("a b".into()), Some("1".into())));
    assert_eq!((server.peak(), server.connections()), (1, 7));
}
