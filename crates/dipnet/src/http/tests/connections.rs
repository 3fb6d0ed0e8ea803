use super::*;

async fn until(condition: impl Fn() -> bool) {
    let wait = async {
        while !condition() {
            tokio::time::sleep(ms(5)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(10), wait).await.expect("waited in vain");
}

#[tokio::test]
async fn a_connection_closed_as_it_is_reused_costs_a_get_nothing_and_sends_no_post_twice() {
    let server = Scripted::start(|seen| if seen.turn == 2 { Answer::close() } else { Answer::ok("fine") });
    let transport = transport(Settings::default());
    for _ in 0..5 {
        assert_eq!(text(&transport, get(server.url())).await.unwrap(), "fine");
    }
    assert_eq!(failure(&transport, post(server.url())).await, (FaultKind::Connect, Retry::Stale));
    assert_eq!(server.log().iter().filter(|seen| seen.method == "POST").count(), 1);
}

#[tokio::test]
async fn a_connection_closed_while_idle_is_passed_over() {
    let server = Scripted::start(|_| Answer::ok("fine").then_close());
    let transport = transport(Settings::default());
    for _ in 0..3 {
        assert_eq!(text(&transport, post(server.url())).await.unwrap(), "fine");
        until(|| server.open_connections() == 0).await;
        tokio::time::sleep(ms(5)).await;
    }
}

#[tokio::test]
async fn only_a_request_that_never_left_is_unsent() {
    let (server, transport) = (Scripted::start(|_| Answer::close()), transport(Settings::default()));
    assert_eq!(failure(&transport, post(server.url())).await, (FaultKind::Connect, Retry::Passing));
    assert_eq!(failure(&transport, post(format!("http://{REFUSING}/"))).await, (FaultKind::Connect, Retry::Unsent));
    assert_eq!(failure(&transport, post("http://unknown.test/")).await, (FaultKind::Dns, Retry::Unsent));
    assert_eq!(failure(&transport, post("ftp://a.test/")).await, (FaultKind::Url, Retry::Never));
    let hasty = super::transport(Settings { timeout: Some(ms(20)), ..Settings::default() });
    assert_eq!(failure(&hasty, post(format!("http://{SILENT}/"))).await, (FaultKind::Timeout, Retry::Unsent));
}

#[tokio::test]
async fn a_kept_connection_times_each_request_afresh() {
    let server =
        Scripted::start(|seen| if seen.turn == 5 { Answer::silence() } else { Answer::ok("x").delay(ms(150)) });
    let transport = transport(Settings { timeout: Some(ms(500)), ..Settings::default() });
    for _ in 0..4 {
        text(&transport, get(server.url())).await.unwrap();
    }
    assert_eq!(failure(&transport, get(server.url())).await, (FaultKind::Timeout, Retry::Passing));
}

#[tokio::test(flavor = "multi_thread")]
async fn many_hosts_share_few_sockets() {
    let server = Scripted::start(|seen| Answer::ok(seen.header("host").unwrap()).delay(ms(1)));
    let transport = Arc::new(Transport { pool: Pool::new(4, 1), ..transport(Settings::default()) });
    let tasks = (0..200).map(|n| {
        let (transport, url) = (transport.clone(), named(&server, &format!("h{}.test", n % 50)));
        tokio::spawn(async move { url.ends_with(&text(&transport, get(&url)).await.unwrap()) })
    });
    assert!(join_all(tasks).await.into_iter().all(Result::unwrap));
    assert!(server.peak() <= 4);
    until(|| server.open_connections() <= 4).await;
}

#[tokio::test]
async fn large_bodies_pass_both_ways_and_a_dropped_one_closes_its_connection() {
    let server = Scripted::start(|seen| Answer::ok(&seen.body).chunked());
    let body: bytes::Bytes = (0..3_000_000_u32).map(|n| (n % 251) as u8).collect();
    let (transport, request) = (transport(Settings::default()), Outgoing { body: body.clone(), ..post(server.url()) });
    assert!(read(&transport, request.clone(), &How::default()).await.unwrap() == body);
    drop(transport.send(&request, &How::default()).await.unwrap());
    until(|| server.open_connections() == 0).await;
}

#[tokio::test]
async fn a_connection_is_kept_only_if_the_next_reply_is_sure_to_be_its_own() {
    for (raw, connections) in [
        ("1.1 200 OK\r\nContent-Length: 1\r\n\r\nx\r\n", 1),
        ("1.0 200 OK\r\nContent-Length: 1\r\nConnection: Keep-Alive\r\n\r\nx", 1),
        ("1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\nx\r\n0\r\n\r\n", 1),
        ("1.1 200 OK\r\nContent-Length: 1\r\n\r\nxHTTP/1.1 200 OK\r\nContent-Length: 1\r\n\r\ny", 2),
        ("1.1 200 OK\r\nContent-Length: 1\r\nConnection: a, close\r\n\r\nx", 2),
        ("1.0 200 OK\r\nContent-Length: 1\r\n\r\nx", 2),
        ("1.1 200 OK\r\nTransfer-Encoding: chunked\r\nContent-Length: 99\r\n\r\n1\r\nx\r\n0\r\n\r\n", 2),
        ("1.0 200 OK\r\nTransfer-Encoding: chunked\r\nConnection: keep-alive\r\n\r\n1\r\nx\r\n0\r\n\r\n", 2),
    ] {
        let server = Scripted::start(move |_| Answer::raw(format!("HTTP/{raw}")));
        let transport = transport(Settings::default());
        for _ in 0..2 {
            assert_eq!(text(&transport, get(server.url())).await.unwrap(), "x", "{raw:?}");
        }
        assert_eq!(server.connections(), connections, "{raw:?}");
    }
}
