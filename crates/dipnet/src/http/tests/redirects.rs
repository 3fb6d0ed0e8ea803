use super::*;

/// Redirects with the status in the path to the URL in the query, and otherwise says what it was asked.
fn mirror() -> Scripted {
    Scripted::start(|seen| match (seen.path[1..].parse(), seen.query("to")) {
        (Ok(status), Some(to)) => Answer::status(status).header("Location", to).body("moved"),
        _ if seen.path == "/busy" => Answer::status(503),
        _ if seen.path == "/close" => Answer::close(),
        _ => {
            let headers = ["authorization", "cookie", "referer", "content-type"].map(|name| seen.header(name));
            let body = String::from_utf8_lossy(&seen.body);
            let parts = [seen.method.as_str(), &body].into_iter().chain(headers.into_iter().flatten());
            Answer::ok(parts.filter(|part| !part.is_empty()).collect::<Vec<_>>().join(" "))
        }
    })
}

#[tokio::test]
async fn methods_change_as_in_a_browser() {
    let (server, transport) = (mirror(), transport(Settings::default()));
    let cases = [
        (301, "POST", "GET"),
        (302, "POST", "GET"),
        (302, "PUT", "PUT order a/b"),
        (303, "PUT", "GET"),
        (307, "POST", "POST order a/b"),
        (308, "POST", "POST order a/b"),
    ];
    for (status, method, expected) in cases {
        let request = with(post(format!("{}/{status}?to=/", server.url())), "content-type", "a/b");
        assert_eq!(text(&transport, Outgoing { method: method.parse().unwrap(), ..request }).await.unwrap(), expected);
    }
    assert_eq!(server.connections(), 1);
}

#[tokio::test]
async fn locations_go_back_as_they_came() {
    let cases: [(&[u8], &str); 4] = [
        ("/中 a.txt".as_bytes(), "/%E4%B8%AD%20a.txt"),
        (b"/\xd6\xd0?q=\xce\xf7", "/%D6%D0?q=%CE%F7"),
        (b"/s/foo%27bar%2Fx?sig=a%2Bb%7e&x=[1]|{}#top", "/s/foo%27bar%2Fx?sig=a%2Bb%7e&x=[1]|{}"),
        (b"..\\up^`", "/up^%60"),
    ];
    for (location, expected) in cases {
        let server = Scripted::start(move |seen| match seen.path.as_str() {
            "/" => {
                Answer::raw([b"HTTP/1.1 302 Found\r\nContent-Length: 0\r\nLocation: ", location, b"\r\n\r\n"].concat())
            }
            _ => Answer::ok(&seen.target),
        });
        let got = text(&transport(Settings::default()), get(server.url())).await.unwrap();
        assert_eq!(got.replace("%5E", "^"), expected);
    }
}

#[tokio::test]
async fn cookies_are_kept_on_the_way_and_loops_end() {
    let server = Scripted::start(|seen| match (seen.path.as_str(), seen.header("cookie")) {
        ("/gate", Some("gate=1")) => Answer::ok("in"),
        _ => Answer::redirect(&seen.path).header("Set-Cookie", "gate=1"),
    });
    let transport = transport(Settings::default());
    assert_eq!(text(&transport, get(format!("{}/gate", server.url()))).await.unwrap(), "in");
    assert_eq!(failure(&transport, get(server.url())).await, (FaultKind::Redirect, Retry::Never));
    assert_eq!(server.log().len(), 2 + 21);
}

#[tokio::test]
async fn some_redirects_are_not_followed() {
    let (server, transport) = (mirror(), transport(Settings::default()));
    let how = How { may_follow: Some(&|url| url.path() != "/out"), ..How::default() };
    for to in ["/out?token=hunter2", "file:///a", "http://["] {
        let fault = read(&transport, get(format!("{}/302?to={to}", server.url())), &how).await.unwrap_err();
        assert_eq!((fault.kind, fault.retry), (FaultKind::Redirect, Retry::Never));
        assert!(!fault.message.contains("hunter2"));
    }
    assert_eq!(server.log().len(), 3);
}

#[tokio::test]
async fn credentials_stay_with_their_origin() {
    let (home, away) = (mirror(), mirror());
    let (here, there, login) = (home.url(), away.url(), named(&home, "me:p%40@127.0.0.1"));
    let headers = vec![("Authorization".into(), "Bearer x".into()), ("Cookie".into(), "sid=1".into())];
    let (keyed, plain) = (transport(Settings { headers, ..Settings::default() }), transport(Settings::default()));
    let cases = [
        (&keyed, get(format!("{here}/302?to=/")), "GET Bearer x sid=1"),
        (&keyed, get(format!("{here}/302?to={there}")), "GET"),
        (&keyed, get(format!("{here}/302?to={there}/302?to={here}")), "GET"),
        (&keyed, Outgoing { trusted: false, ..get(here) }, "GET"),
        (&keyed, Outgoing { trusted: false, ..with(get(here), "authorization", "own") }, "GET own"),
        (&plain, with(with(get(format!("{here}/307?to={there}")), "authorization", "own"), "cookie", "a=1"), "GET"),
        (&plain, get(format!("{login}/302?to={here}")), "GET Basic bWU6cEA="),
        (&plain, get(format!("{login}/302?to={there}")), "GET"),
    ];
    for (n, (transport, request, expected)) in cases.into_iter().enumerate() {
        assert_eq!(text(transport, request).await.unwrap(), expected, "case {n}");
    }
}

#[tokio::test]
async fn the_referrer_is_cut_as_in_a_browser() {
    let (home, away, transport) = (mirror(), mirror(), transport(Settings::default()));
    let (here, page) = (home.url(), named(&home, "me:pw@127.0.0.1") + "/album?n=7#top");
    let cases = [
        (page.as_str(), here.to_owned(), format!("GET {here}/album?n=7")),
        (&page, format!("{here}/302?to={}", away.url()), format!("GET {here}/")),
        ("https://a.test/secret", here.to_owned(), "GET".to_owned()),
    ];
    for (page, url, expected) in cases {
        let request = Outgoing { referer: Some(get(page).url), ..get(url) };
        assert_eq!(text(&transport, request).await.unwrap(), expected);
    }
}

#[tokio::test]
async fn a_post_that_was_redirected_is_never_safe_to_resend() {
    let (server, transport) = (mirror(), transport(Settings::default()));
    for (status, to) in
        [(302, "/busy"), (307, "/close"), (303, &format!("http://{REFUSING}/")), (302, "http://unknown.test/")]
    {
        let request = post(format!("{}/{status}?to={to}", server.url()));
        assert_eq!(failure(&transport, request).await.1, Retry::Passing, "{to}");
    }
    assert_eq!(failure(&transport, get(format!("{}/302?to=/busy", server.url()))).await.1, Retry::Pushback(None));
}
