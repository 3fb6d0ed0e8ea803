//! A loopback web site to practise dipnet on. It makes up all that it serves, the same way every time,
//! and its front page lists what is there.
//!
//! ```
//! use dipnet_practice_site::{Options, Site};
//!
//! let site = Site::start(Options::default())?;
//! println!("serving on {}", site.url());
//! # std::io::Result::Ok(())
//! ```

pub mod content;
pub mod daemon;
mod message;
mod range;
mod routes;
pub mod scripted;
mod server;
mod trouble;

use std::io;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::time::Duration;

use socket2::{Domain, Socket, Type};

pub use server::Site;

/// How a [`Site`] behaves. By default it takes a free port and answers at once, without fault.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The port on 127.0.0.1, or 0 for any.
    pub port: u16,
    /// The wait before each reply.
    pub delay: Duration,
    /// Requests a second past which the reply is a 429.
    pub rate_limit: Option<u32>,
    /// One GET in this many meets a 500, a cut body or a closed connection. No URL fails twice.
    pub faults: Option<u32>,
    /// Worker threads, or 0 for one.
    pub threads: usize,
}

/// The standard library's backlog of 128 would make a burst of connections wait a second for a second try.
fn listen(port: u16) -> io::Result<TcpListener> {
    let socket = bind(port)?;
    socket.listen(4096)?;
    Ok(socket.into())
}

fn bind(port: u16) -> io::Result<Socket> {
    let socket = Socket::new(Domain::IPV4, Type::STREAM, None)?;
    // A restarted site has its port at once only if the last one had this option too. On Windows it would share a
    // port that is in use.
    socket.set_reuse_address(cfg!(unix))?;
    socket.bind(&SocketAddr::from((Ipv4Addr::LOCALHOST, port)).into())?;
    Ok(socket)
}

/// The decoded value of `name` in a query or a form.
fn parameter(pairs: &[u8], name: &str) -> Option<String> {
    url::form_urlencoded::parse(pairs).find(|(found, _)| found == name).map(|(_, value)| value.into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_port_that_was_chosen_freely_can_be_had_again_at_once() {
        let first = listen(0).unwrap();
        let address = first.local_addr().unwrap();
        let client = std::net::TcpStream::connect(address).unwrap();
        // The side that closes first lingers on the port.
        drop((first.accept().unwrap(), client, first));
        assert_eq!(listen(address.port()).unwrap().local_addr().unwrap(), address);
    }
}
