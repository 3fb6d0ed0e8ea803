use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use bytes::Bytes;
use h2::Reason;
use rcgen::{BasicConstraints, CertificateParams, IsCa, KeyPair};
use tempfile::NamedTempFile;
use tokio::io::AsyncWriteExt;
use tokio_rustls::TlsAcceptor;

use super::*;

/// A self-signed certificate for `a.test`, and a file that trusts it.
pub(super) fn identity(protocols: &[&str], edit: fn(&mut CertificateParams)) -> (TlsAcceptor, NamedTempFile) {
    let (key, mut params) = (KeyPair::generate().unwrap(), CertificateParams::new(["a.test".to_owned()]).unwrap());
    edit(&mut params);
    let certificate = params.self_signed(&key).unwrap();
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, certificate.pem()).unwrap();
    let mut config = rustls::ServerConfig::builder_with_provider(Arc::new(tls::provider()))
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![certificate.der().clone()], key.serialize_der().try_into().unwrap())
        .unwrap();
    config.alpn_protocols = protocols.iter().map(|protocol| protocol.as_bytes().to_vec()).collect();
    (Arc::new(config).into(), file)
}

pub(super) fn trusting(file: &NamedTempFile) -> Settings {
    Settings { cacert: Some(file.path().into()), ..Settings::default() }
}

/// Sends `raw` and closes, with no word from TLS.
pub(super) async fn serve_raw(acceptor: TlsAcceptor, raw: &'static str) -> u16 {
    listen(move |socket| {
        let accept = acceptor.accept(socket);
        async move {
            let mut socket = accept.await.ok()?;
            read_head(&mut socket).await?;
            socket.write_all(raw.as_bytes()).await.ok()?;
            socket.flush().await.ok()
        }
    })
    .await
}

pub(super) const FINE: &str = "HTTP/1.1 200 OK\r\n\r\nfine";

#[tokio::test]
async fn a_failed_handshake_names_its_cause_and_insecure_gets_past_it() {
    let as_is: fn(&mut CertificateParams) = |_| {};
    let authority: fn(&mut CertificateParams) = |params| params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let expired: fn(&mut CertificateParams) = |params| {
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.not_after = rcgen::date_time_ymd(2001, 1, 1);
    };
    let cases = [
        (as_is, "a.test", true, "fine"),
        (authority, "a.test", true, "fine"),
        (as_is, "a.test", false, "--cacert"),
        (authority, "a.test", false, "self-signed"),
        (as_is, "b.test", true, "another name"),
        (authority, "b.test", true, "another name"),
        (expired, "a.test", true, "expired"),
    ];
    let (_, stranger) = identity(&[], |params| params.distinguished_name.push(rcgen::DnType::CommonName, "stranger"));
    for (edit, host, trusted, words) in cases {
        let (acceptor, file) = identity(&[], edit);
        let request = get(format!("https://{host}:{}/", serve_raw(acceptor, FINE).await));
        let said = text(&transport(trusting(if trusted { &file } else { &stranger })), request.clone()).await;
        let said = said.unwrap_or_else(|fault| {
            assert_eq!((fault.kind, fault.retry), (FaultKind::Tls, Retry::Never));
            fault.message
        });
        assert!(said.contains(words), "{said}");
        let insecure = transport(Settings { insecure: Some(true), ..Settings::default() });
        assert_eq!(text(&insecure, request).await.unwrap(), "fine");
    }
    let plain = listen(|mut socket| async move {
        socket.write_all(FINE.as_bytes()).await.ok()?;
        std::future::pending().await
    });
    let fault =
        text(&transport(trusting(&stranger)), get(format!("https://a.test:{}/", plain.await))).await.unwrap_err();
    assert!(fault.message.contains("try http://"), "{}", fault.message);
    std::fs::write(&stranger, "no certificate").unwrap();
    assert!(Transport::new(&trusting(&stranger)).err().unwrap().to_string().contains("--cacert"));
}

#[tokio::test]
async fn an_unclean_close_does_not_hide_a_cut() {
    let (acceptor, file) = identity(&[], |_| {});
    let port = serve_raw(acceptor, "HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nfine").await;
    let request = get(format!("https://a.test:{port}/"));
    assert_eq!(failure(&transport(trusting(&file)), request).await, (FaultKind::Truncated, Retry::Passing));
}

/// Speaks HTTP/2, with ten streams a connection, and echoes what is posted. Over HTTP/1.1 it says "fine".
struct Server {
    transport: Transport,
    mock: Arc<Mock>,
    port: u16,
    served: Arc<AtomicUsize>,
}

impl Server {
    async fn start() -> Self {
        let (acceptor, file) = identity(&["h2", "http/1.1"], |_| {});
        let (served, refusals) = (Arc::new(AtomicUsize::new(0)), Arc::new(AtomicUsize::new(0)));
        let count = served.clone();
        let port = listen(move |socket| {
            let (accept, served, refusals) = (acceptor.accept(socket), count.clone(), refusals.clone());
            async move {
                let mut socket = accept.await.ok()?;
                if socket.get_ref().1.alpn_protocol() != Some(b"h2") {
                    read_head(&mut socket).await?;
                    socket.write_all(FINE.as_bytes()).await.ok()?;
                    return socket.shutdown().await.ok();
                }
                let mut connection =
                    h2::server::Builder::new().max_concurrent_streams(10).handshake(socket).await.ok()?;
                while let Some(Ok((request, mut reply))) = connection.accept().await {
                    match request.uri().path() {
                        "/refuse" if refusals.fetch_add(1, SeqCst) < 2 => reply.send_reset(Reason::REFUSED_STREAM),
                        "/old" => reply.send_reset(Reason::HTTP_1_1_REQUIRED),
                        "/broken" => reply.send_reset(Reason::PROTOCOL_ERROR),
                        "/crash" => reply.send_reset(Reason::INTERNAL_ERROR),
                        path => {
                            if served.fetch_add(1, SeqCst) % 7 == 6 && path == "/goaway" {
                                connection.graceful_shutdown();
                            }
                            tokio::spawn(Self::echo(request, reply));
                        }
                    }
                }
                Some(())
            }
        });
        let (transport, mock) = mocked(trusting(&file), &[]);
        Self { transport, mock, port: port.await, served }
    }

    async fn echo(
        mut request: http::Request<h2::RecvStream>,
        mut reply: h2::server::SendResponse<Bytes>,
    ) -> Option<()> {
        if request.uri().path() == "/slow" {
            tokio::time::sleep(ms(400)).await;
        }
        let mut body = reply.send_response(http::Response::new(()), false).ok()?;
        while let Some(Ok(bytes)) = request.body_mut().data().await {
            request.body_mut().flow_control().release_capacity(bytes.len()).ok()?;
            body.send_data(bytes, false).ok()?;
        }
        if request.uri().path() == "/cut" {
            tokio::time::sleep(ms(20)).await;
            return None;
        }
        body.send_data("2".into(), true).ok()
    }

    fn url(&self, path: &str) -> String {
        format!("https://a.test:{}{path}", self.port)
    }

    async fn burst(&self, count: usize, request: Outgoing, expected: &str) -> usize {
        for result in join_all((0..count).map(|_| text(&self.transport, request.clone()))).await {
            assert_eq!(result.unwrap(), expected);
        }
        self.mock.connected.lock().len()
    }
}

#[tokio::test]
async fn a_burst_shares_connections_and_ranges_do_not() {
    let server = Server::start().await;
    let request = with(get(server.url("/slow")), "connection", "keep-alive");
    assert_eq!(server.burst(10, request.clone(), "2").await, 1);
    assert_eq!(server.burst(25, request.clone(), "2").await, 3);
    assert_eq!(server.burst(4, with(request, "range", "bytes=0-"), "2").await, 4);
}

#[tokio::test]
async fn goaway_and_refused_streams_lose_and_double_no_post() {
    let server = Server::start().await;
    server.burst(1, post(server.url("/refuse")), "order2").await;
    for _ in 0..10 {
        server.burst(6, post(server.url("/goaway")), "order2").await;
    }
    assert_eq!(server.served.load(SeqCst), 61);
    assert_eq!(failure(&server.transport, post(server.url("/crash"))).await, (FaultKind::Connect, Retry::Passing));
    assert_eq!(failure(&server.transport, post(server.url("/cut"))).await, (FaultKind::Truncated, Retry::Passing));
}

#[tokio::test]
async fn a_body_larger_than_the_windows_passes() {
    let server = Server::start().await;
    let request = Outgoing { body: vec![7; 17 << 20].into(), ..post(server.url("/")) };
    assert_eq!(read(&server.transport, request, &How::default()).await.unwrap().len(), (17 << 20) + 1);
}

#[tokio::test]
async fn http_1_takes_over_where_http_2_fails() {
    for path in ["/old", "/broken"] {
        let server = Server::start().await;
        server.burst(3, get(server.url(path)), "fine").await;
        server.burst(1, get(server.url("/")), "fine").await;
    }
    let (acceptor, file) = identity(&["h2", "http/1.1"], |_| {});
    let pretender = get(format!("https://a.test:{}/", serve_raw(acceptor, FINE).await));
    assert_eq!(text(&transport(trusting(&file)), pretender).await.unwrap(), "fine");
}
