use tokio::io::{AsyncReadExt, AsyncWriteExt, copy_bidirectional};

use super::secure::{FINE, identity, serve_raw, trusting};
use super::*;

type Log = Arc<Mutex<Vec<String>>>;

fn through(proxies: &[&str]) -> Settings {
    Settings { proxy: proxies.iter().map(|proxy| (*proxy).to_owned()).collect(), ..Settings::default() }
}

/// A relaying proxy that answers by itself, with its name and the login that it was given.
fn relay(name: &'static str) -> Scripted {
    Scripted::start(move |seen| Answer::ok(name.to_owned() + seen.header("proxy-authorization").unwrap_or("")))
}

async fn join(mut socket: impl dial::Io, host: &str, port: u16, greeting: &[u8], log: Log) -> Option<()> {
    log.lock().push(host.to_owned());
    let mut server = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await.ok()?;
    socket.write_all(greeting).await.ok()?;
    copy_bidirectional(&mut socket, &mut server).await.ok().map(drop)
}

async fn serve_connect(mut socket: impl dial::Io, log: Log) -> Option<()> {
    let head = read_head(&mut socket).await?;
    if !head.contains("Proxy-Authorization: Basic bWU6cEA=") {
        return socket.write_all(b"HTTP/1.1 407 No\r\nContent-Length: 2\r\n\r\nno").await.ok();
    }
    let (host, port) = head.split(' ').nth(1)?.split_once(':')?;
    join(socket, host, port.parse().ok()?, b"HTTP/1.0 200 Connection established\r\n\r\n", log).await
}

async fn serve_socks(mut socket: TcpStream, log: Log) -> Option<()> {
    async fn counted(socket: &mut TcpStream) -> Option<String> {
        let mut bytes = vec![0; socket.read_u8().await.ok()?.into()];
        socket.read_exact(&mut bytes).await.ok()?;
        String::from_utf8(bytes).ok()
    }
    socket.read_u8().await.ok()?;
    counted(&mut socket).await?;
    socket.write_all(&[5, 2]).await.ok()?;
    socket.read_u8().await.ok()?;
    let login = [counted(&mut socket).await?, counted(&mut socket).await?];
    socket.write_all(&[1, u8::from(login != ["me", "p@"])]).await.ok()?;
    let host = match socket.read_u32().await.ok()? & 0xff {
        1 => Ipv4Addr::from(socket.read_u32().await.ok()?).to_string(),
        _ => counted(&mut socket).await?,
    };
    let port = socket.read_u16().await.ok()?;
    join(socket, &host, port, &[5, 0, 0, 1, 0, 0, 0, 0, 0, 0], log).await
}

#[tokio::test]
async fn tunnels_of_every_kind() {
    let (acceptor, file) = identity(&[], |_| {});
    let request = get(format!("https://a.test:{}/", serve_raw(acceptor.clone(), FINE).await));
    let log = Log::default();
    let [for_plain, for_secure, for_socks] = [(); 3].map(|()| log.clone());
    let plain = listen(move |socket| serve_connect(socket, for_plain.clone())).await;
    let socks = listen(move |socket| serve_socks(socket, for_socks.clone())).await;
    let secure = listen(move |socket| {
        let (accept, log) = (acceptor.accept(socket), for_secure.clone());
        async move { serve_connect(accept.await.ok()?, log).await }
    })
    .await;
    for (scheme, port, asked) in [
        ("http", plain, "a.test"),
        ("https", secure, "a.test"),
        ("socks5", socks, PUBLIC),
        ("socks5h", socks, "a.test"),
    ] {
        let with_password = |password| {
            transport(Settings { proxy: vec![format!("{scheme}://me:{password}@a.test:{port}")], ..trusting(&file) })
        };
        assert_eq!(text(&with_password("p%40"), request.clone()).await.unwrap(), "fine", "{scheme}");
        assert_eq!(std::mem::take(&mut *log.lock()), [asked]);
        let fault = text(&with_password("hunter2"), request.clone()).await.unwrap_err();
        assert!(fault.message.contains("password") && !fault.message.contains("hunter2"), "{}", fault.message);
    }
}

#[tokio::test]
async fn a_relay_gets_the_whole_url_and_its_login() {
    let proxy = relay("");
    let transport = transport(through(&[&format!("me:pw@{}", proxy.address())]));
    assert_eq!(text(&transport, get("http://user:secret@unknown.test/a?b#c")).await.unwrap(), "Basic bWU6cHc=");
    assert_eq!(proxy.targets(), ["http://unknown.test/a?b"]);
    for wrong in ["ftp://me:hunter2@a.test", "http://me:hunter2/@a.test", "http://me:12#hunter2@a.test"] {
        let message = Transport::new(&through(&[wrong])).err().unwrap().to_string();
        assert!(message.contains("--proxy") && !message.contains("hunter2"), "{message}");
    }
}

#[tokio::test]
async fn proxies_take_turns_and_a_dead_one_rests() {
    let (one, two, dead) = (relay("1"), relay("2"), format!("http://{REFUSING}"));
    let locked = Scripted::start(|_| Answer::status(407));
    let (transport, mock) = mocked(through(&[&dead, locked.url(), one.url(), two.url()]), &[]);
    for _ in 0..20 {
        text(&transport, post("http://a.test/")).await.unwrap();
    }
    assert!(one.log().len().abs_diff(two.log().len()) <= 2);
    let tries_of_the_dead = mock.connected.lock().iter().filter(|address| address.ip().to_string() == REFUSING).count();
    assert_eq!((locked.log().len(), tries_of_the_dead), (1, 1));

    let fault = text(&super::transport(through(&[&dead, &dead])), get(one.url())).await.unwrap_err();
    assert!(fault.message.starts_with("the proxy") && fault.retry == Retry::Unsent, "{fault:?}");
}

#[tokio::test]
async fn the_environment_chooses() {
    let (server, proxy) = (Scripted::start(|_| Answer::ok("direct")), relay("proxy"));
    let own_port = format!("a.test:{}", server.address().port());
    let cases = [
        ("http_proxy", "", "a.test", "proxy"),
        ("ALL_PROXY", "", "a.test", "proxy"),
        ("https_proxy", "", "a.test", "direct"),
        ("http_proxy", "*", "a.test", "direct"),
        ("http_proxy", "b.test, .A.test", "www.a.test", "direct"),
        ("http_proxy", "a.test", "banana.test", "proxy"),
        ("http_proxy", "a.test:1", "a.test", "proxy"),
        ("http_proxy", &own_port, "a.test", "direct"),
        ("http_proxy", "203.0.113.0/24", PUBLIC, "direct"),
        ("http_proxy", "localhost,::1", "[::1]", "direct"),
    ];
    for (name, exempt, host, expected) in cases {
        let (transport, _) = mocked(Settings::default(), &[(name, proxy.url()), ("NO_PROXY", exempt)]);
        assert_eq!(text(&transport, get(named(&server, host))).await.unwrap(), expected, "{name} {exempt} {host}");
    }
    let (transport, _) = mocked(through(&[""]), &[("http_proxy", proxy.url())]);
    assert_eq!(text(&transport, get(server.url())).await.unwrap(), "direct");
}

#[tokio::test]
async fn the_guard_judges_the_target_and_not_the_proxy() {
    let proxy = relay("fine");
    let transport = transport(through(&[proxy.url()]));
    let guarded = |host| Outgoing { guarded: true, ..get(format!("http://{host}/")) };
    for host in ["inner.test", "mixed.test", "10.0.0.1", "app.localhost"] {
        assert_eq!(failure(&transport, guarded(host)).await.0, FaultKind::Private, "{host}");
    }
    assert_eq!(text(&transport, guarded("a.test")).await.unwrap(), "fine");
    assert!(transport.send(&get("http://a.test/"), &How::default()).await.unwrap().head.public);
    assert_eq!(proxy.log().len(), 2);
}

#[tokio::test]
async fn a_kept_tunnel_is_judged_by_the_address_that_it_leads_to() {
    let (server, log) = (Scripted::start(|_| Answer::ok("fine")), Log::default());
    let asked = log.clone();
    let port = listen(move |socket| serve_socks(socket, log.clone())).await;
    let transport = transport(through(&[&format!("socks5://me:p%40@a.test:{port}")]));
    for guarded in [false, true] {
        text(&transport, Outgoing { guarded, ..get(named(&server, "mixed.test")) }).await.unwrap();
    }
    assert_eq!(*asked.lock(), ["10.0.0.1", PUBLIC]);
}

#[tokio::test]
async fn a_relay_that_closes_unannounced_loses_no_post() {
    let proxy = Scripted::start(|seen| if seen.turn == 1 { Answer::ok("fine") } else { Answer::close() });
    let transport = transport(through(&[proxy.url()]));
    for request in [get("http://a.test/"), post("http://a.test/"), post("http://a.test/")] {
        assert_eq!(text(&transport, request).await.unwrap(), "fine");
    }
}

#[tokio::test]
async fn tinyproxys_401_is_told_from_a_sites() {
    for (sender, kind) in [("tinyproxy/1.11.1", FaultKind::Connect), ("nginx", FaultKind::Status)] {
        let proxy = Scripted::start(move |_| Answer::status(401).header("Server", sender));
        assert_eq!(failure(&transport(through(&[proxy.url()])), get("http://a.test/")).await.0, kind);
    }
}
