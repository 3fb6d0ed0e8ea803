//! Where the engine's threads leave results for Python to collect.

use std::io::Write;
use std::net::TcpStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use dipnet::{Error, Pending};
use foldhash::HashMap;
use parking_lot::{Condvar, Mutex};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::PyString;

use crate::engine::{Engine, Request};
use crate::errors::{closed, exception, raise};
use crate::process::Unforked;
use crate::reply::Reply;

pub enum Letter {
    Reply(dipnet::Reply),
    /// News of a run: its kind, and its content as JSON.
    News(&'static str, String),
    Error(Error),
    /// The work was cancelled, or its client closed.
    Dropped,
}

#[derive(Default)]
struct Queue {
    letters: Vec<(u64, Letter)>,
    /// Python is going to look anyway, so a new letter need not wake it.
    expected: bool,
}

/// The part that the engine's threads see.
struct Slot {
    queue: Mutex<Queue>,
    arrived: Condvar,
    /// One end of a socket pair, whose other end an event loop watches.
    bell: Option<TcpStream>,
}

impl Slot {
    fn post(&self, token: u64, letter: Letter) {
        let mut queue = self.queue.lock();
        queue.letters.push((token, letter));
        let expected = std::mem::replace(&mut queue.expected, true);
        drop(queue);
        match self.bell.as_ref() {
            _ if expected => {}
            // A full socket has rung already, and a closed one has no listener.
            Some(mut bell) => drop(bell.write(&[0])),
            None => drop(self.arrived.notify_one()),
        }
    }
}

/// Posts one last letter, even if the engine drops the work, so that Python never waits in vain.
pub struct Promise {
    slot: Option<Arc<Slot>>,
    token: u64,
}

impl Promise {
    pub fn post(&self, letter: Letter) {
        if let Some(slot) = &self.slot {
            slot.post(self.token, letter);
        }
    }

    pub fn keep(mut self, letter: Letter) {
        self.post(letter);
        self.slot = None;
    }
}

impl Drop for Promise {
    fn drop(&mut self) {
        self.post(Letter::Dropped);
    }
}

struct Outstanding {
    /// `None` once its client has closed.
    pending: Option<Pending>,
    engine: usize,
    url: Py<PyString>,
    /// The token under which its result is collected with others.
    batch: Option<u64>,
}

/// The part that only Python's threads see.
pub struct Ledger {
    slot: Arc<Slot>,
    next_token: AtomicU64,
    requests: Mutex<HashMap<u64, Outstanding>>,
}

impl Ledger {
    /// Reserves tokens, and returns the first.
    fn tokens(&self, count: usize) -> u64 {
        self.next_token.fetch_add(count as u64, Ordering::Relaxed)
    }

    fn promise(&self, token: u64) -> Promise {
        Promise { slot: Some(self.slot.clone()), token }
    }

    /// Ends the requests of a client that is closing, and tells those who wait for them.
    pub fn abandon(&self, engine: &Engine) {
        for (token, request) in self.requests.lock().iter_mut().filter(|(_, request)| request.engine == engine.id()) {
            request.pending = None;
            self.slot.post(*token, Letter::Dropped);
        }
    }
}

/// Results, each under the token that its request or run was given.
#[pyclass(frozen, module = "dipnet._native")]
pub struct Inbox(Unforked<Arc<Ledger>>);

impl Inbox {
    fn ledger(&self) -> PyResult<&Arc<Ledger>> {
        self.0.get().map_err(raise)
    }

    /// A token for a run, whose letters come until one that is an error or its end.
    pub fn promise_for_run(&self) -> PyResult<(u64, Promise)> {
        let ledger = self.ledger()?;
        let token = ledger.tokens(1);
        Ok((token, ledger.promise(token)))
    }

    fn submit(
        &self,
        engine: &Engine,
        batch: Option<u64>,
        requests: impl ExactSizeIterator<Item = (dipnet::Request, Py<PyString>)>,
    ) -> PyResult<u64> {
        let ledger = self.ledger()?;
        let (client, first) = (engine.client(Some(ledger))?, ledger.tokens(requests.len()));
        for (token, (request, url)) in (first..).zip(requests) {
            let promise = ledger.promise(token);
            let done = |result: Result<_, _>| promise.keep(result.map_or_else(Letter::Error, Letter::Reply));
            let pending = Some(client.submit(request, done));
            ledger.requests.lock().insert(token, Outstanding { pending, engine: engine.id(), url, batch });
        }
        Ok(first)
    }
}

fn plain_get(url: Bound<'_, PyString>) -> PyResult<(dipnet::Request, Py<PyString>)> {
    Ok((dipnet::Request::get(url.to_str()?), url.unbind()))
}

#[pymethods]
impl Inbox {
    /// Takes over the socket `bell`, and writes to it when there is something to collect. Without one, use `wait`.
    #[new]
    fn new(bell: Option<u32>) -> Self {
        // SAFETY: the caller has detached the socket from its Python object, so nothing else will close it.
        #[cfg(unix)]
        let bell = bell.map(|socket| unsafe { std::os::fd::FromRawFd::from_raw_fd(socket as i32) });
        #[cfg(windows)]
        let bell = bell.map(|socket| unsafe { std::os::windows::io::FromRawSocket::from_raw_socket(socket.into()) });
        let slot = Slot { queue: Mutex::default(), arrived: Condvar::new(), bell };
        Self(Unforked::new(Arc::new(Ledger {
            slot: Arc::new(slot),
            next_token: AtomicU64::new(0),
            requests: Mutex::default(),
        })))
    }

    /// Starts a request, by default a GET, and returns its token.
    fn send(&self, engine: &Engine, url: Bound<'_, PyString>, request: Option<&Request>) -> PyResult<u64> {
        let request = match request {
            Some(Request(request)) => (request.clone(), url.unbind()),
            None => plain_get(url)?,
        };
        self.submit(engine, None, std::iter::once(request))
    }

    fn new_batch(&self) -> PyResult<u64> {
        Ok(self.ledger()?.tokens(1))
    }

    /// Starts a GET for each URL. Their tokens count up from the one returned. They are collected under `batch`, as a
    /// list of tokens and a list of results, which spares Python a call for each.
    fn send_all(&self, engine: &Engine, batch: u64, urls: Vec<Bound<'_, PyString>>) -> PyResult<u64> {
        self.submit(engine, Some(batch), urls.into_iter().map(plain_get).collect::<PyResult<Vec<_>>>()?.into_iter())
    }

    /// The number of requests whose results have not been collected.
    fn outstanding(&self) -> PyResult<usize> {
        Ok(self.ledger()?.requests.lock().len())
    }

    /// Ends requests. Whatever still comes under their tokens is to be ignored.
    fn cancel(&self, tokens: Vec<u64>) {
        let Ok(ledger) = self.0.get() else { return };
        for token in tokens {
            let request = ledger.requests.lock().remove(&token);
            drop(request);
        }
    }

    /// Blocks, without the GIL, until there is something to collect or the time is up.
    fn wait(&self, py: Python<'_>, seconds: f64) -> PyResult<()> {
        let slot = &self.ledger()?.slot;
        py.detach(|| {
            let mut queue = slot.queue.lock();
            if queue.letters.is_empty() {
                queue.expected = false;
                slot.arrived.wait_for(&mut queue, Duration::try_from_secs_f64(seconds).unwrap_or_default());
            }
        });
        Ok(())
    }

    /// All that has come. With `back_soon`, the caller will look again if it got anything, and is not woken till then.
    fn collect<'py>(&self, py: Python<'py>, back_soon: bool) -> PyResult<Vec<(u64, Bound<'py, PyAny>)>> {
        let ledger = self.ledger()?;
        let letters = {
            let mut queue = ledger.slot.queue.lock();
            queue.expected = back_soon && !queue.letters.is_empty();
            std::mem::take(&mut queue.letters)
        };
        let mut collected = Vec::new();
        let mut batches = HashMap::<u64, (Vec<u64>, Vec<_>)>::default();
        for (token, letter) in letters {
            // Making a Python object may run the garbage collector, and so `cancel`: the lock must not be held then.
            let (url, batch) =
                ledger.requests.lock().remove(&token).map(|request| (request.url, request.batch)).unzip();
            let item = match (letter, url) {
                (Letter::Reply(reply), Some(url)) => Reply::new(reply, url).into_bound_py_any(py)?,
                (Letter::Reply(_) | Letter::Dropped, None) => py.None().into_bound(py),
                (Letter::Dropped, Some(_)) => exception(py, closed())?,
                (Letter::News(kind, json), _) => (kind, json).into_bound_py_any(py)?,
                (Letter::Error(error), _) => exception(py, error)?,
            };
            match batch.flatten() {
                Some(batch) => batches.entry(batch).or_default().extend([(token, item)]),
                None => collected.push((token, item)),
            }
        }
        for (batch, lists) in batches {
            collected.push((batch, lists.into_bound_py_any(py)?));
        }
        Ok(collected)
    }
}
