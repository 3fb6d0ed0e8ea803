use std::io::Write;

use super::*;

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[tokio::test]
async fn heads_that_browsers_accept() {
    let many = format!("HTTP/1.1 200 OK\r\n{}Content-Length: 4\r\n\r\nfine", "X: y\r\n".repeat(900));
    let cases = [
        "HTTP/1.1 200 OK\r\nPHP Warning: x\r\nA : b\r\nno colon\r\nC: d\r\n e\r\nContent-Length: 4\r\n\r\nfine",
        "HTTP/1.0 200\nContent-Type: text/html\n\nfine",
        "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\nHTTP/1.1 200 好\r\n\r\nfine",
        "HTTP/1.1 200 OK\r\nContent-Length: 4\r\nContent-Length: 4\r\n\r\nfine and more",
        "HTTP/1.1 200 OK\r\nContent-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n4;x\r\nfine\r\n0\r\nT: 1\r\n\r\n",
        "HTTP/1.0 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n4\r\nfine\r\n0\r\n\r\n",
        "HTTP/1.1 200 OK\r\nContent-Length: -1\r\n\r\nfine",
        "HTTP/1.1 200 OK\r\nContent-Length:\r\nA: \0\r\n\r\nfine",
        "\u{feff}http/1.1   200OK\r\n\r\nfine",
        &many,
    ];
    for raw in cases {
        let answer = raw.to_owned();
        let server = Scripted::start(move |_| Answer::raw(&answer).then_close());
        let got = text(&transport(Settings::default()), get(server.url())).await;
        assert_eq!(got.map_err(|fault| fault.message).as_deref(), Ok("fine"), "{raw:.120?}");
    }
}

#[tokio::test]
async fn broken_replies_are_named() {
    let many = format!("HTTP/1.1 200 OK\r\n{}\r\n", "X: y\r\n".repeat(1100));
    let cases = [
        ("HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nfine", FaultKind::Truncated),
        ("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n4\r\nfine\r\n", FaultKind::Truncated),
        ("HTTP/1.1 200 OK\r\nContent-Length: 2\r\nContent-Length: 4\r\n\r\nfine", FaultKind::Connect),
        ("HTTP/1.1 200 OK\r\nContent-", FaultKind::Connect),
        ("SSH-2.0-OpenSSH\r\n", FaultKind::Connect),
        ("HTTP/1.1 200 OK\r\nContent-Length: 99999999999\r\n\r\n", FaultKind::TooLarge),
        (&many, FaultKind::TooLarge),
    ];
    for (raw, kind) in cases {
        let answer = raw.to_owned();
        let server = Scripted::start(move |_| Answer::raw(&answer).then_close());
        assert_eq!(failure(&transport(Settings::default()), get(server.url())).await.0, kind, "{raw:.80?}");
    }
}

#[tokio::test]
async fn statuses_say_whether_to_ask_again_and_keep_the_connection() {
    const DATE: &str = "Date: Sun, 09 Sep 2001 01:46:40 GMT";
    let wait = |seconds| Retry::Pushback(Some(Duration::from_secs(seconds)));
    let cases: [(u16, &[&str], Retry); 13] = [
        (404, &[], Retry::Never),
        (302, &[], Retry::Never),
        (408, &[], Retry::Passing),
        (502, &[], Retry::Passing),
        (429, &["Retry-After: soon"], Retry::Pushback(None)),
        (503, &["Retry-After: 7"], wait(7)),
        (429, &["Retry-After: Sun, 09 Sep 2001 01:46:45 GMT", DATE], wait(5)),
        (429, &["RateLimit: \"default\";r=0;t=30"], wait(30)),
        (429, &["X-RateLimit-Remaining: 5", "X-RateLimit-Reset: 900"], Retry::Pushback(None)),
        (403, &["X-RateLimit-Remaining: 0", "X-RateLimit-Reset: 1000000009", DATE], wait(9)),
        (403, &["X-Rate-Limit-Reset: 1000000004000", DATE], wait(4)),
        (403, &["X-RateLimit-Remaining: 59", "X-RateLimit-Reset: 60"], Retry::Never),
        (403, &[], Retry::Never),
    ];
    let server = Scripted::start(move |seen| {
        let (status, headers, _) = cases[seen.path[1..].parse::<usize>().unwrap()];
        let headers = headers.iter().filter_map(|header| header.split_once(": "));
        headers.fold(Answer::status(status).body("sorry"), |answer, (name, value)| answer.header(name, value))
    });
    let transport = transport(Settings::default());
    for (n, (status, _, retry)) in cases.into_iter().enumerate() {
        let fault = text(&transport, get(format!("{}/{n}", server.url()))).await.unwrap_err();
        assert_eq!((fault.kind, fault.status, fault.retry), (FaultKind::Status, Some(status), retry), "case {n}");
    }
    assert_eq!(server.connections(), 1);
}

#[tokio::test]
async fn a_success_tells_its_quota() {
    let server = Scripted::start(|_| Answer::ok("").header("RateLimit", "limit=10, remaining=3, reset=1.5"));
    let reply = transport(Settings::default()).send(&get(server.url()), &How::default()).await.unwrap();
    assert_eq!(reply.head.quota(), Some((3, ms(1500))));
}

#[tokio::test]
async fn time_limits() {
    let server = Scripted::start(|seen| match seen.path.as_str() {
        "/silent" => Answer::silence(),
        "/stalled" => Answer::ok("abcdef").stall(3),
        "/steady" => Answer::ok([b'x'; 25]).drip(1, ms(25)),
        "/radio" => Answer::ok([b'x'; 4000]).chunked().drip(1, ms(25)),
        _ => Answer::status(404).body("abcdef").stall(3),
    });
    let transport = transport(Settings { timeout: Some(ms(500)), deadline: Some(ms(1500)), ..Settings::default() });
    let cases = [
        ("silent", "--timeout"),
        ("stalled", "--timeout"),
        ("steady", "xxx"),
        ("radio", "--deadline"),
        ("page", "404"),
    ];
    let results = join_all(cases.map(|(path, _)| text(&transport, get(format!("{}/{path}", server.url()))))).await;
    for (result, (path, words)) in results.into_iter().zip(cases) {
        let said = result.unwrap_or_else(|fault| fault.message);
        assert!(said.contains(words), "{path}: {said}");
    }
}

#[tokio::test]
async fn size_limits() {
    let server = Scripted::start(|seen| match seen.path.as_str() {
        "/declared" => Answer::ok([0; 1001]),
        "/chunked" => Answer::ok([0; 1001]).chunked(),
        "/packed" => Answer::ok(gzip(&[0; 1001])).header("Content-Encoding", "gzip"),
        _ => Answer::raw("HTTP/1.1 200 OK\r\nContent-Length: 9000000000\r\n\r\n"),
    });
    let limited = |bytes| transport(Settings { max_size: Some(bytes), ..Settings::default() });
    for path in ["declared", "chunked", "packed"] {
        let request = get(format!("{}/{path}", server.url()));
        assert_eq!(text(&limited(1001), request.clone()).await.unwrap().len(), 1001);
        assert_eq!(failure(&limited(1000), request).await, (FaultKind::TooLarge, Retry::Never));
    }
    let file = transport(Settings::default()).send(&get(server.url()), &How { file: true, ..How::default() }).await;
    assert_eq!(file.unwrap().body.declared_len(), Some(9_000_000_000));
}

#[tokio::test]
async fn an_archive_stays_as_published() {
    let archive = gzip(b"tar");
    let server = Scripted::start(|seen| {
        let answer = Answer::ok(gzip(b"tar")).header("Content-Encoding", "gzip");
        match seen.path.as_str() {
            "/twice.tgz" => answer.body(gzip(&gzip(b"tar"))),
            "/named" => answer.header("Content-Disposition", "attachment; filename=\"a.tar.GZ\";"),
            "/typed" => answer.header("Content-Type", "application/x-gzip"),
            _ => answer,
        }
    });
    let (transport, how) = (transport(Settings::default()), How { file: true, ..How::default() });
    let cases = [
        ("a.tar.gz", &archive[..], true),
        ("named", &archive, true),
        ("typed", &archive, true),
        ("twice.tgz", &archive, false),
        ("a.txt", b"tar", false),
    ];
    for (path, expected, as_sent) in cases {
        let body = transport.send(&get(format!("{}/{path}", server.url())), &how).await.unwrap().body;
        assert_eq!(body.declared_len(), as_sent.then_some(archive.len() as u64), "{path}");
        assert_eq!(body.bytes().await.unwrap(), expected, "{path}");
    }
    assert_eq!(text(&transport, get(format!("{}/a.gz", server.url()))).await.unwrap(), "tar");
}

#[tokio::test]
async fn a_request_has_the_headers_that_it_should() {
    let server = Scripted::start(|_| Answer::ok("body"));
    let headers = [("Accept", ""), ("X-A", "settings"), ("X-B", "settings"), ("Proxy-Authorization", "secret")];
    let headers = headers.map(|(name, value)| (name.to_owned(), value.to_owned())).into();
    let transport = transport(Settings { headers, user_agent: Some("me".into()), ..Settings::default() });
    let request = with(with(with(post(server.url()), "x-a", "own"), "range", "bytes=1-"), "content-length", "99");
    text(&transport, request).await.unwrap();
    let sent: Vec<_> = server.log()[0].headers.iter().map(|(name, value)| format!("{name}: {value}")).collect();
    let host = format!("Host: {}", server.address());
    let rest = [
        "User-Agent: me",
        "Accept-Encoding: identity",
        "X-B: settings",
        "X-A: own",
        "Range: bytes=1-",
        "Content-Length: 5",
    ];
    assert_eq!((&sent[0], &sent[1..]), (&host, &rest.map(String::from)[..]));
    assert_eq!(text(&transport, Outgoing { method: Method::HEAD, ..get(server.url()) }).await.unwrap(), "");
}

#[tokio::test]
async fn a_part_passes_for_a_file_only_if_it_was_asked_for() {
    let server = Scripted::start(|seen| {
        Answer::status(206).header("Content-Range", format!("bytes {}", &seen.path[1..])).body("part")
    });
    let how = How { file: true, ..How::default() };
    let plain = transport(Settings::default());
    let ranged = transport(Settings { headers: vec![("Range".into(), "bytes=0-3".into())], ..Settings::default() });
    for (transport, range, fault) in [
        (&plain, "0-3/4", None),
        (&plain, "0-3/10", Some(FaultKind::Truncated)),
        (&plain, "6-9/10", Some(FaultKind::Truncated)),
        (&ranged, "0-3/10", None),
        (&plain, "6-9/*", Some(FaultKind::Truncated)),
    ] {
        let result = read(transport, get(format!("{}/{range}", server.url())), &how).await;
        assert_eq!(result.err().map(|fault| fault.kind), fault, "{range}");
    }
    assert_eq!(server.log()[3].header("accept-encoding"), Some("identity"));
}
