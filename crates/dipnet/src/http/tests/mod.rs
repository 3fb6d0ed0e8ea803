//! The transport against servers on loopback. Names and outside addresses exist only in [`Mock`].

mod addresses;
mod connections;
mod proxies;
mod redirects;
mod replies;
mod secure;
mod uploads;

use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::time::Duration;

use dipnet_practice_site::scripted::{Answer, Scripted};
use futures_util::future::{BoxFuture, join_all};
use parking_lot::Mutex;
use tokio::net::{TcpListener, TcpStream};

use super::*;

/// Addresses from the ranges kept for documentation.
const PUBLIC: &str = "203.0.113.1";
const REFUSING: &str = "203.0.113.2";
const SILENT: &str = "203.0.113.3";

/// A network in which every address leads to the same port on loopback.
#[derive(Default)]
pub(super) struct Mock {
    looked_up: Mutex<Vec<String>>,
    connected: Mutex<Vec<SocketAddr>>,
}

impl Network for Mock {
    fn look_up(&self, name: &str) -> io::Result<Vec<IpAddr>> {
        self.looked_up.lock().push(name.to_owned());
        let addresses: &[&str] = match name {
            "unknown.test" => return Err(io::Error::other("no such name")),
            "inner.test" => &["10.0.0.1"],
            "mixed.test" => &["10.0.0.1", PUBLIC],
            "patchy.test" => &[REFUSING, SILENT, PUBLIC],
            _ => &[PUBLIC],
        };
        if name.starts_with("slow") {
            std::thread::sleep(Duration::from_millis(100));
        }
        Ok(addresses.iter().map(|address| address.parse().unwrap()).collect())
    }

    fn connect(&self, address: SocketAddr) -> BoxFuture<'static, io::Result<TcpStream>> {
        self.connected.lock().push(address);
        match address.ip().to_string().as_str() {
            REFUSING => Box::pin(async { Err(io::ErrorKind::ConnectionRefused.into()) }),
            SILENT => Box::pin(std::future::pending()),
            _ => Box::pin(TcpStream::connect((Ipv4Addr::LOCALHOST, address.port()))),
        }
    }
}

pub(super) fn mocked(settings: Settings, env: &[(&str, &str)]) -> (Transport, Arc<Mock>) {
    let mock = Arc::new(Mock::default());
    let env = |name: &str| env.iter().find(|(other, _)| *other == name).map(|(_, value)| (*value).to_owned());
    (Transport::on(&settings, mock.clone(), &env).unwrap(), mock)
}

fn transport(settings: Settings) -> Transport {
    mocked(settings, &[]).0
}

pub(super) fn get(url: impl AsRef<str>) -> Outgoing {
    Outgoing::get(url.as_ref().parse().unwrap())
}

fn post(url: impl AsRef<str>) -> Outgoing {
    Outgoing { method: Method::POST, body: "order".into(), ..get(url) }
}

fn with(mut request: Outgoing, name: &'static str, value: &str) -> Outgoing {
    request.headers.append(name, value.parse().unwrap());
    request
}

/// The server's URL under another host name.
pub(super) fn named(server: &Scripted, host: &str) -> String {
    server.url().replace("127.0.0.1", host)
}

async fn read(transport: &Transport, request: Outgoing, how: &How<'_>) -> Result<bytes::Bytes, Fault> {
    transport.send(&request, how).await?.body.bytes().await
}

pub(super) async fn text(transport: &Transport, request: Outgoing) -> Result<String, Fault> {
    Ok(String::from_utf8_lossy(&read(transport, request, &How::default()).await?).into_owned())
}

async fn failure(transport: &Transport, request: Outgoing) -> (FaultKind, Retry) {
    let fault = text(transport, request).await.unwrap_err();
    (fault.kind, fault.retry)
}

/// Serves each connection with a task, and gives the port.
async fn listen<F: Future<Output = Option<()>> + Send + 'static>(
    serve: impl Fn(TcpStream) -> F + Send + 'static,
) -> u16 {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap();
    let port = listener.local_addr().unwrap().port();
    tokio::spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            socket.set_nodelay(true).unwrap();
            tokio::spawn(serve(socket));
        }
    });
    port
}

/// Reads up to the blank line, and not a byte more.
async fn read_head(socket: &mut (impl tokio::io::AsyncReadExt + Unpin)) -> Option<String> {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        head.push(socket.read_u8().await.ok()?.into());
    }
    Some(head)
}

const fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}
