//! The site's threads and connections.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;
use tokio::runtime::{Builder, Runtime};

use crate::message::{Body, Request};
use crate::trouble::Trouble;
use crate::{Options, routes};

const MAX_REQUEST_BODY: usize = 64 << 10;

/// The practice site, running on threads of its own. It stops when dropped.
pub struct Site {
    url: String,
    runtime: Option<Runtime>,
}

impl Site {
    /// Starts serving, and fails if the port is taken.
    pub fn start(options: Options) -> io::Result<Self> {
        let listener = crate::listen(options.port)?;
        listener.set_nonblocking(true)?;
        let url = format!("http://{}", listener.local_addr()?);
        let runtime = Builder::new_multi_thread()
            .worker_threads(options.threads.max(1))
            .thread_name("practice-site")
            .enable_all()
            .build()?;
        let listener = {
            let _inside = runtime.enter();
            TcpListener::from_std(listener)?
        };
        runtime.spawn(accept(listener, Arc::new(Trouble::new(options))));
        Ok(Self { url, runtime: Some(runtime) })
    }

    /// `http://127.0.0.1:PORT`, with no final slash.
    pub fn url(&self) -> &str {
        &self.url
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        // A runtime that is simply dropped blocks, which panics inside another runtime.
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

async fn accept(listener: TcpListener, trouble: Arc<Trouble>) {
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            // Out of file descriptors, most likely: wait for a connection to close.
            tokio::time::sleep(Duration::from_millis(10)).await;
            continue;
        };
        stream.set_nodelay(true).ok();
        let trouble = Arc::clone(&trouble);
        tokio::spawn(async move {
            let service = service_fn(|request| answer(request, &trouble));
            http1::Builder::new().serve_connection(TokioIo::new(stream), service).await.ok();
        });
    }
}

/// An error closes the connection.
async fn answer(request: hyper::Request<Incoming>, trouble: &Trouble) -> io::Result<hyper::Response<Body>> {
    let (head, body) = request.into_parts();
    let body = Limited::new(body, MAX_REQUEST_BODY).collect().await.map_err(io::Error::other)?.to_bytes();
    let request = Request { head, body };
    let reply = match trouble.refusal() {
        Some(refusal) => refusal,
        None => trouble.spoil(&request, routes::reply(&request))?,
    };
    let delay = trouble.delay() + reply.delay;
    if !delay.is_zero() {
        tokio::time::sleep(delay).await;
    }
    reply.into_response()
}
