//! From an origin to a socket that reaches it: addresses, the guard, a proxy's tunnel, and TLS.

use std::io;
use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use url::{Host, Url};

use super::clock::Clock;
use super::dns::Resolver;
use super::proxy::{Kind, Proxy};
use super::tls::Tls;
use super::{guard, tunnel, unsent};
use crate::fault::{Fault, FaultKind};
use crate::{Error, Settings};

/// How long an address has to itself before the next is tried beside it (RFC 8305).
const HEAD_START: Duration = Duration::from_millis(250);

/// Addresses tried at once. The second socket stands in for the file that the request has not yet opened.
const MAX_RACING: usize = 2;

/// How long an address may hold up those behind it when no more can be tried at once.
const GIVE_WAY: Duration = Duration::from_secs(3);

pub(super) trait Io: AsyncRead + AsyncWrite + Unpin + Send {}
impl<T: AsyncRead + AsyncWrite + Unpin + Send> Io for T {}

pub(super) type Socket = Box<dyn Io>;

/// The outside world, which tests replace.
pub(super) trait Network: Send + Sync {
    /// May block.
    fn look_up(&self, name: &str) -> io::Result<Vec<IpAddr>>;
    fn connect(&self, address: SocketAddr) -> BoxFuture<'static, io::Result<TcpStream>>;
}

pub(super) struct System;

impl Network for System {
    fn look_up(&self, name: &str) -> io::Result<Vec<IpAddr>> {
        Ok((name, 0).to_socket_addrs()?.map(|address| address.ip()).collect())
    }

    fn connect(&self, address: SocketAddr) -> BoxFuture<'static, io::Result<TcpStream>> {
        Box::pin(TcpStream::connect(address))
    }
}

/// A server or a proxy to connect to.
#[derive(Clone)]
pub(super) struct Target {
    pub host: Host,
    pub port: u16,
    pub tls: bool,
}

impl Target {
    pub fn of(url: &Url) -> Option<Self> {
        Some(Self { host: url.host()?.to_owned(), port: url.port_or_known_default()?, tls: url.scheme() == "https" })
    }

    /// The address, if the host is written as one.
    pub fn literal(&self) -> Option<IpAddr> {
        match self.host {
            Host::Domain(_) => None,
            Host::Ipv4(address) => Some(address.into()),
            Host::Ipv6(address) => Some(address.into()),
        }
    }
}

impl std::fmt::Display for Target {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

/// A socket that is ready for HTTP.
pub(super) struct Dialed {
    pub socket: Socket,
    pub public: bool,
    pub http2: bool,
}

pub(super) struct Dialer {
    network: Arc<dyn Network>,
    resolver: Resolver,
    tls: Tls,
}

impl Dialer {
    pub fn new(settings: &Settings, network: Arc<dyn Network>) -> Result<Self, Error> {
        Ok(Self { resolver: Resolver::new(settings, network.clone())?, network, tls: Tls::new(settings)? })
    }

    pub async fn dial(
        &self,
        target: &Target,
        proxy: Option<&Proxy>,
        only_public: bool,
        offer_http2: bool,
        clock: &mut Clock,
    ) -> Result<Dialed, Fault> {
        let (socket, public) = match proxy {
            Some(proxy) => self.through(proxy, target, only_public, clock).await?,
            None => {
                let addresses = guard::admit(self.resolver.addresses(target, clock).await?, target, only_public)?;
                let (socket, address) = self.connect(target, addresses, clock).await?;
                (socket, guard::is_public(address))
            }
        };
        let (socket, http2) = self.secure(socket, target, offer_http2, clock).await?;
        Ok(Dialed { socket, public, http2 })
    }

    async fn secure(
        &self,
        socket: Socket,
        target: &Target,
        offer_http2: bool,
        clock: &Clock,
    ) -> Result<(Socket, bool), Fault> {
        if !target.tls {
            return Ok((socket, false));
        }
        clock.bound("the server during the TLS handshake", self.tls.handshake(socket, target, offer_http2)).await?
    }

    /// A socket that a proxy joins to the target, and whether the target is public as far as can be known here.
    async fn through(
        &self,
        proxy: &Proxy,
        target: &Target,
        only_public: bool,
        clock: &mut Clock,
    ) -> Result<(Socket, bool), Fault> {
        let stated = self.resolver.stated(target);
        // The proxy is told the address where the user chose it, or where its kind asks for that.
        let by_address = stated.is_some() || proxy.kind == Kind::Socks5;
        let mut addresses = match (stated, proxy.kind) {
            (Some(addresses), _) => addresses,
            (None, Kind::Socks5) => self.resolver.addresses(target, clock).await?,
            // A `socks5h` proxy is chosen so that no name is looked up here.
            (None, Kind::Socks5h) => guard::implied_by_name(target).into_iter().collect(),
            (None, Kind::Http) => match guard::implied_by_name(target) {
                Some(address) => vec![address],
                None => self.resolver.hint(target, clock).await,
            },
        };
        if by_address {
            let allowed = guard::admit(addresses, target, only_public)?;
            addresses = Vec::from_iter(allowed.into_iter().min_by_key(IpAddr::is_ipv6));
        }
        // A proxy may pick any of a name's addresses, so each must pass.
        for address in &addresses {
            guard::admit(vec![*address], target, only_public)?;
        }
        let public = addresses.is_empty() || addresses.iter().any(|address| guard::is_public(*address));
        let address = addresses.first().filter(|_| by_address);
        let socket = async {
            let addresses = self.resolver.addresses(&proxy.target, clock).await?;
            let (socket, _) = self.connect(&proxy.target, addresses, clock).await?;
            self.secure(socket, &proxy.target, false, clock).await
        };
        let (socket, _) = socket.await.map_err(|fault| proxy.rest(fault))?;
        let tunnel = clock.bound("the proxy", tunnel::open(socket, proxy, target, address.copied())).await;
        Ok((tunnel.map_err(|fault| proxy.rest(fault))??, public))
    }

    /// Connects to the first of the addresses that answers.
    async fn connect(&self, target: &Target, addresses: Vec<IpAddr>, clock: &Clock) -> Result<(Socket, IpAddr), Fault> {
        let race = async {
            let mut waiting = addresses.into_iter();
            let mut racing = FuturesUnordered::new();
            let mut failure = io::Error::other("it has no address");
            loop {
                if racing.len() < MAX_RACING
                    && let Some(address) = waiting.next()
                {
                    let patience = if waiting.len() < MAX_RACING { Duration::MAX } else { GIVE_WAY };
                    let connect = self.network.connect(SocketAddr::new(address, target.port));
                    racing.push(async move { Ok((tokio::time::timeout(patience, connect).await??, address)) });
                }
                match tokio::time::timeout(HEAD_START, racing.next()).await {
                    Ok(Some(Ok(connected))) => return Ok(connected),
                    Ok(Some(Err(error))) => failure = error,
                    Ok(None) => return Err(failure),
                    Err(_) => {}
                }
            }
        };
        let (socket, address) = (clock.bound(&format!("{target} while connecting"), race).await?)
            .and_then(|(socket, address): (TcpStream, _)| socket.set_nodelay(true).map(|()| (socket, address)))
            .map_err(|error| unsent(FaultKind::Connect, format!("cannot connect to {target}: {error}")))?;
        Ok((Box::new(socket), address))
    }
}
