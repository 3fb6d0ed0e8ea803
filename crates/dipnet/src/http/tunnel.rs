//! Asks a proxy for a way through to a server, with CONNECT or SOCKS5.

use std::io;
use std::net::{IpAddr, SocketAddr};

use bytes::BytesMut;
use http::{HeaderMap, HeaderValue, StatusCode, header};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio_socks::TargetAddr;
use tokio_socks::tcp::Socks5Stream;

use super::dial::{Socket, Target};
use super::http1::head::{HeadReader, write_request};
use super::proxy::{Kind, Proxy};
use super::{Answer, root_cause, unsent};
use crate::fault::{Fault, FaultKind};

/// Joins a socket that reaches the proxy to `target`, which is asked for by `address` if there is one.
pub(super) async fn open(
    socket: Socket,
    proxy: &Proxy,
    target: &Target,
    address: Option<IpAddr>,
) -> Result<Socket, Fault> {
    let address = address.map(|address| SocketAddr::new(address, target.port));
    match proxy.kind {
        Kind::Http if !target.tls => Ok(socket),
        Kind::Http => {
            connect(socket, proxy, &address.map_or_else(|| target.to_string(), |address| address.to_string())).await
        }
        Kind::Socks5 | Kind::Socks5h => socks(socket, proxy, target, address).await,
    }
}

async fn connect(mut socket: Socket, proxy: &Proxy, authority: &str) -> Result<Socket, Fault> {
    let host = HeaderValue::from_str(authority).map_err(|error| Fault::new(FaultKind::Url, error.to_string()))?;
    let mut headers = HeaderMap::from_iter([(header::HOST, host)]);
    headers.extend(proxy.authorization.clone().map(|login| (header::PROXY_AUTHORIZATION, login)));
    let mut request = Vec::new();
    write_request(&mut request, "CONNECT", &[authority.as_bytes()], &headers);
    let status = async {
        socket.write_all(&request).await?;
        socket.flush().await?;
        // The client speaks first in TLS, so nothing follows the head.
        let (mut reader, mut received) = (HeadReader::default(), BytesMut::with_capacity(1024));
        while socket.read_buf(&mut received).await? > 0 {
            if let Some(head) = reader.read(&mut received).map_err(|_| io::Error::other("its reply is not HTTP"))? {
                return StatusCode::from_u16(head.status).map_err(io::Error::other);
            }
        }
        Err(io::Error::other("it closed the connection without replying"))
    };
    match status.await.map_err(|error| broke(proxy, &error))? {
        status if status.is_success() => Ok(socket),
        // tinyproxy answers a wrong password with 401.
        StatusCode::PROXY_AUTHENTICATION_REQUIRED | StatusCode::UNAUTHORIZED => Err(refused_login(proxy)),
        status if status.is_server_error() => Err(unreachable(proxy, authority, &status)),
        status => {
            Err(Fault::new(FaultKind::Connect, format!("the proxy {} refuses {authority}: {status}", proxy.target)))
        }
    }
}

async fn socks(socket: Socket, proxy: &Proxy, target: &Target, address: Option<SocketAddr>) -> Result<Socket, Fault> {
    use tokio_socks::Error::*;

    let to = address.map_or_else(|| TargetAddr::Domain(target.host.to_string().into(), target.port), TargetAddr::Ip);
    let tunnel = match &proxy.login {
        Some((user, password)) => Socks5Stream::connect_with_password_and_socket(socket, to, user, password).await,
        None => Socks5Stream::connect_with_socket(socket, to).await,
    };
    tunnel.map(Socks5Stream::into_inner).map_err(|error| match error {
        NoAcceptableAuthMethods | PasswordAuthFailure(_) | AuthorizationRequired | InvalidAuthValues(_) => {
            refused_login(proxy)
        }
        Io(_) | InvalidResponseVersion | UnknownAuthMethod | InvalidReservedByte => broke(proxy, &error),
        _ => unreachable(proxy, &target.to_string(), &error),
    })
}

fn broke(proxy: &Proxy, error: &(dyn std::error::Error + 'static)) -> Fault {
    proxy.rest(unsent(FaultKind::Connect, format!("{}; check its scheme and port", root_cause(error))))
}

/// Whether a relay has refused the login. tinyproxy's 401 differs from a site's only in naming its sender.
pub(super) fn is_relays_refusal(answer: &Answer) -> bool {
    let from_tinyproxy = || answer.headers.get(header::SERVER).is_some_and(|name| name.starts_with(b"tinyproxy"));
    answer.status == 407 || (answer.status == 401 && from_tinyproxy())
}

pub(super) fn refused_login(proxy: &Proxy) -> Fault {
    proxy.rest(Fault::new(
        FaultKind::Connect,
        "it wants another user name and password, given as USER:PASSWORD@HOST in --proxy",
    ))
}

fn unreachable(proxy: &Proxy, target: &str, cause: &dyn std::fmt::Display) -> Fault {
    unsent(FaultKind::Connect, format!("the proxy {} cannot reach {target}: {cause}", proxy.target))
}
