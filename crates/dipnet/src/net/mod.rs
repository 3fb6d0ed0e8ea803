//! What all of a client's requests share: threads, connections, cookies, and each host's turn.

pub(crate) mod render;

use std::sync::Arc;

use encoding_rs::Encoding;
use futures_util::future::BoxFuture;
use tokio::runtime::{Builder, Handle, Runtime};
use tokio::sync::oneshot;
use tokio_util::sync::{CancellationToken, DropGuard};

use self::render::Rendering;
use crate::fault::Fault;
use crate::host::{Errand, HostKey, Hosts, Ticket, Turn};
use crate::http::{How, Transport, socket_budget};
use crate::request::{Outgoing, Render};
use crate::{Error, FaultKind, Rate, Reply, Robots, Settings};

pub(crate) struct Net {
    pub settings: Settings,
    pub transport: Arc<Transport>,
    pub hosts: Hosts,
    /// Requests in flight, at most.
    pub slots: usize,
    threads: Arc<Threads>,
}

/// A runtime that may be dropped from asynchronous code.
pub(crate) struct Threads(Option<Runtime>, Handle);

impl Threads {
    pub fn new(count: usize) -> Result<Self, Error> {
        let runtime = Builder::new_multi_thread().worker_threads(count).thread_name("dipnet").enable_all().build();
        let runtime = runtime.map_err(|cause| Error::Halted(format!("cannot start threads: {cause}")))?;
        let handle = runtime.handle().clone();
        Ok(Self(Some(runtime), handle))
    }

    pub fn handle(&self) -> &Handle {
        &self.1
    }
}

impl Drop for Threads {
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(Runtime::shutdown_background);
    }
}

/// One request outside a job.
pub(crate) struct Call {
    pub request: Outgoing,
    pub charset: Option<&'static Encoding>,
    pub render: Option<Render>,
    pub retries: Option<u32>,
    pub idempotent: Option<bool>,
    pub rate: Option<(u64, Rate)>,
}

impl Call {
    pub fn new(request: Outgoing) -> Self {
        Self { request, charset: None, render: None, retries: None, idempotent: None, rate: None }
    }
}

impl Net {
    /// With `parent`, its cookies are taken over, and its threads too if they are as many as wanted.
    pub fn new(settings: Settings, parent: Option<&Net>) -> Result<Arc<Self>, Error> {
        settings.check()?;
        let transport = Arc::new(Transport::new(&settings)?);
        if let Some(parent) = parent {
            transport.cookies().inherit(parent.transport.cookies());
        }
        let threads = match parent.filter(|parent| parent.settings.threads == settings.threads) {
            Some(parent) => parent.threads.clone(),
            None => {
                let count = settings.threads.or_else(|| std::thread::available_parallelism().ok().map(usize::from));
                Arc::new(Threads::new(count.unwrap_or(1))?)
            }
        };
        let slots = socket_budget(&settings);
        let hosts = Hosts::new(&settings, slots, transport.clone(), threads.handle().clone());
        Ok(Arc::new(Self { settings, transport, hosts, slots, threads }))
    }

    /// Queues a request on its host. Dropping the guard ends it, and `done` is then not called.
    pub fn submit(self: &Arc<Self>, call: Call, done: impl FnOnce(Result<Reply, Fault>) + Send + 'static) -> DropGuard {
        let cancel = CancellationToken::new();
        let ticket = Ticket {
            host: HostKey::of(&call.request.url),
            // Someone is waiting for it, so it goes before a job's queue.
            priority: u16::MAX,
            retries: call.retries.unwrap_or_else(|| self.settings.retries()),
            idempotent: call.idempotent.unwrap_or_else(|| call.request.method.is_idempotent()),
            rate: call.rate,
            robots: (self.settings.robots == Some(Robots::Always)).then(|| Box::new(call.request.clone())),
            cancel: cancel.clone(),
        };
        self.hosts.submit(ticket, Box::new(Caller { net: self.clone(), call, reply: None, done }));
        cancel.drop_guard()
    }

    pub async fn call(self: &Arc<Self>, call: Call) -> Result<Reply, Fault> {
        let (done, reply) = oneshot::channel();
        let _pending = self.submit(call, move |result| drop(done.send(result)));
        reply.await.unwrap_or_else(|_| Err(lost()))
    }
}

fn lost() -> Fault {
    Fault::new(FaultKind::Connect, "the request ended without a reply")
}

struct Caller<F> {
    net: Arc<Net>,
    call: Call,
    reply: Option<Reply>,
    done: F,
}

impl<F: FnOnce(Result<Reply, Fault>) + Send + 'static> Errand for Caller<F> {
    fn attempt<'a>(&'a mut self, turn: &'a Turn) -> BoxFuture<'a, Result<(), Fault>> {
        let Self { net, call, reply, .. } = self;
        Box::pin(async move {
            let how = How { may_follow: Some(&|url| turn.robots_allow(url)), ..How::default() };
            let mut response = net.transport.send(&call.request, &how).await?;
            turn.saw(&response.head);
            let charset = call.charset.or_else(|| net.settings.encoding());
            if let Some(render) = &call.render {
                let rendering = Rendering { request: &call.request, render, charset, how: &how };
                response = Box::pin(net.render(response, rendering, turn)).await?;
            }
            *reply = Some(Reply::new(response.head, response.body.bytes().await?, charset));
            Ok(())
        })
    }

    fn finish(self: Box<Self>, result: Result<(), Fault>, _: u32) {
        let Self { done, reply, .. } = *self;
        done(result.and_then(|()| reply.ok_or_else(lost)));
    }
}
