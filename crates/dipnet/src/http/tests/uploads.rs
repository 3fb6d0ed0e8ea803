//! Servers that answer before they have read a request's body, or that read it slowly.

use bytes::Bytes;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::{Semaphore, mpsc};

use super::*;

/// More than the sockets' buffers hold.
const LARGE: usize = 32 << 20;

fn upload(url: String, size: usize) -> Outgoing {
    Outgoing { body: vec![7; size].into(), ..post(url) }
}

#[tokio::test]
async fn an_early_success_does_not_cut_the_upload() {
    for reply in ["HTTP/1.1 204 None\r\n\r\n", "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"] {
        let (sender, mut counts) = mpsc::unbounded_channel();
        let port = listen(move |mut socket| {
            let sender = sender.clone();
            async move {
                read_head(&mut socket).await?;
                socket.write_all(reply.as_bytes()).await.ok()?;
                sender.send(tokio::io::copy(&mut socket.take(LARGE as u64), &mut tokio::io::sink()).await.ok()).ok()
            }
        });
        let request = upload(format!("http://a.test:{}/", port.await), LARGE);
        text(&transport(Settings::default()), request).await.unwrap();
        assert_eq!(counts.recv().await.unwrap(), Some(LARGE as u64));
    }
}

#[tokio::test]
async fn an_early_refusal_is_heard_at_once() {
    let port = listen(|mut socket| async move {
        read_head(&mut socket).await?;
        socket.write_all(b"HTTP/1.1 413 No\r\nContent-Length: 2\r\n\r\nno").await.ok()?;
        std::future::pending().await
    });
    let request = upload(format!("http://a.test:{}/", port.await), LARGE);
    assert_eq!(text(&transport(Settings::default()), request).await.unwrap_err().status, Some(413));
}

#[tokio::test]
async fn a_reset_that_the_upload_meets_does_not_pass_for_the_end_of_the_reply() {
    let head_was_read = Arc::new(Semaphore::new(0));
    let signal = head_was_read.clone();
    let port = listen(move |mut socket| {
        let signal = signal.clone();
        async move {
            read_head(&mut socket).await?;
            socket.write_all(b"HTTP/1.1 200 OK\r\n\r\npart").await.ok()?;
            // Closing with bytes unread resets the connection.
            signal.acquire().await.ok().map(drop)
        }
    });
    let request = upload(format!("http://a.test:{}/", port.await), LARGE);
    let reply = transport(Settings::default()).send(&request, &How::default()).await.unwrap();
    head_was_read.add_permits(1);
    assert_eq!(reply.body.bytes().await.unwrap_err().kind, FaultKind::Truncated);
}

#[tokio::test(start_paused = true)]
async fn a_slow_upload_over_http_2_is_no_silence() {
    let (ours, theirs) = tokio::io::duplex(16 << 10);
    tokio::spawn(async move {
        let mut connection = h2::server::handshake(theirs).await.unwrap();
        let (request, mut reply) = connection.accept().await.unwrap().unwrap();
        tokio::spawn(async move { connection.accept().await.map(drop) });
        let (mut body, mut count) = (request.into_body(), 0);
        while let Some(Ok(bytes)) = body.data().await {
            tokio::time::sleep(ms(bytes.len() as u64 / 16)).await;
            body.flow_control().release_capacity(bytes.len()).unwrap();
            count += bytes.len();
        }
        let mut body = reply.send_response(http::Response::new(()), false).unwrap();
        body.send_data(Bytes::from(count.to_string()), true).unwrap();
    });
    let (transport, request) = (transport(Settings::default()), upload("https://a.test/".into(), 2_000_000));
    let dialed = dial::Dialed { socket: Box::new(ours), public: true, http2: true };
    let connection = http2::Connection::new(dialed, Arc::new(Semaphore::new(1)).try_acquire_owned().unwrap()).await;
    drop(transport.pool.lane(&request.url, 0).unwrap().share(connection.unwrap()));
    assert_eq!(text(&transport, request).await.unwrap(), "2000000");
}
