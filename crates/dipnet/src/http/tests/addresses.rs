use super::*;

fn guarded(url: String) -> Outgoing {
    Outgoing { guarded: true, ..get(url) }
}

#[tokio::test]
async fn look_ups_are_shared_and_cached_and_waiting_for_one_is_no_timeout() {
    let server = Scripted::start(|_| Answer::ok("").header("Connection", "close"));
    let (transport, mock) = mocked(Settings { timeout: Some(ms(700)), ..Settings::default() }, &[]);
    let requests = (0..600).map(|n| text(&transport, get(named(&server, &format!("slow{}.test", n / 2)))));
    assert!(join_all(requests).await.iter().all(Result::is_ok));
    text(&transport, get(named(&server, "slow0.test"))).await.unwrap();
    assert_eq!(mock.looked_up.lock().len(), 300);
}

#[tokio::test]
async fn dead_addresses_give_way_and_resolve_needs_no_look_up() {
    let server = Scripted::start(|seen| Answer::ok(seen.header("host").unwrap()));
    let port = server.address().port();
    let resolve = vec![format!("Unknown.test:{port}:{REFUSING},[2001:db8::1]")];
    let (transport, mock) = mocked(Settings { resolve, ..Settings::default() }, &[]);
    for host in ["patchy.test", "unknown.test"] {
        assert_eq!(text(&transport, get(named(&server, host))).await.unwrap(), format!("{host}:{port}"));
    }
    let tried: Vec<_> = mock.connected.lock().iter().map(|address| address.ip().to_string()).collect();
    assert_eq!(tried, [REFUSING, SILENT, PUBLIC, REFUSING, "2001:db8::1"]);
    assert_eq!(*mock.looked_up.lock(), ["patchy.test"]);
    let wrong = Settings { resolve: vec!["a.test:127.0.0.1".into()], ..Settings::default() };
    assert!(Transport::new(&wrong).err().unwrap().to_string().contains("HOST:PORT:ADDRESS"));
}

#[tokio::test]
async fn a_guarded_url_reaches_no_private_address() {
    let server = Scripted::start(|_| Answer::ok("fine"));
    let (transport, mock) = mocked(Settings::default(), &[]);
    let private = "inner.test 127.0.0.1 0x7f.1 2130706433 0.0.0.0 10.1.2.3 172.16.0.1 192.168.1.1 169.254.1.1 100.64.0.1 \
        [::1] [::] [fe80::1] [fd00::1] [::ffff:10.0.0.1] [64:ff9b::a00:1] [2002:a00:1::]";
    for host in private.split(' ') {
        assert_eq!(
            failure(&transport, guarded(named(&server, host))).await,
            (FaultKind::Private, Retry::Never),
            "{host}"
        );
    }
    assert_eq!(*mock.connected.lock(), []);
    for host in ["a.test", "mixed.test", PUBLIC, "[2001:db8::1]", "[::ffff:203.0.113.1]"] {
        assert_eq!(text(&transport, guarded(named(&server, host))).await.unwrap(), "fine", "{host}");
    }
    assert!(mock.connected.lock().iter().all(|address| address.ip().to_string() != "10.0.0.1"));
}

#[tokio::test]
async fn the_guard_holds_for_redirects_and_kept_connections() {
    let server = Scripted::start(|seen| seen.query("to").map_or_else(|| Answer::ok("fine"), Answer::redirect));
    let (inner, outer) = (named(&server, "inner.test"), named(&server, "a.test"));
    let transport = transport(Settings::default());
    for (url, public) in [(format!("{inner}?to={inner}"), false), (format!("{inner}?to={outer}"), true)] {
        assert_eq!(transport.send(&get(url), &How::default()).await.unwrap().head.public, public);
    }
    text(&transport, get(&inner)).await.unwrap();
    assert_eq!(failure(&transport, guarded(inner.clone())).await.0, FaultKind::Private);
    let led_in = get(format!("{outer}?to={inner}"));
    assert_eq!(failure(&transport, led_in.clone()).await.0, FaultKind::Private);
    let allowing = super::transport(Settings { allow_private: Some(true), ..Settings::default() });
    assert_eq!(text(&allowing, led_in).await.unwrap(), "fine");
}
