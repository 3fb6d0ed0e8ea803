//! An HTTP/1.1 server for tests, which sends exactly what a closure tells it to and keeps a log.
//!
//! ```
//! use dipnet_practice_site::scripted::{Answer, Scripted};
//!
//! let server = Scripted::start(|request| match (request.path.as_str(), request.attempt) {
//!     ("/flaky", 1) => Answer::status(503).header("Retry-After", 1),
//!     ("/flaky", _) => Answer::json(r#"{"ok": true}"#),
//!     ("/file", _) => Answer::ranged(request, &[7; 5000], "v1").cut(1000),
//!     _ => Answer::status(404),
//! });
//! assert!(server.url().starts_with("http://127.0.0.1:"));
//! ```

mod answer;
mod seen;

use std::collections::HashMap;
use std::io::{self, BufReader};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;

pub use answer::Answer;
pub use seen::Seen;

/// A server on a free loopback port, with a thread for each connection. It stops when dropped.
pub struct Scripted {
    url: String,
    address: SocketAddr,
    shared: Arc<Shared>,
}

struct Shared {
    script: Box<dyn Fn(&Seen) -> Answer + Send + Sync>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    log: Vec<Seen>,
    attempts: HashMap<String, usize>,
    open: HashMap<usize, Arc<TcpStream>>,
    connections: usize,
    active: usize,
    peak: usize,
    sent: usize,
    stopped: bool,
}

impl Scripted {
    /// Starts serving. The script may block, since each connection has its own thread.
    ///
    /// # Panics
    /// If no loopback port can be opened.
    pub fn start(script: impl Fn(&Seen) -> Answer + Send + Sync + 'static) -> Self {
        let listener = crate::listen(0).expect("a free loopback port");
        let address = listener.local_addr().expect("a bound listener has an address");
        let shared = Arc::new(Shared { script: Box::new(script), state: Mutex::default() });
        let accepting = Arc::clone(&shared);
        thread::spawn(move || accepting.accept(&listener));
        Self { url: format!("http://{address}"), address, shared }
    }

    /// `http://127.0.0.1:PORT`, with no final slash.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// The address that it listens on.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Every request so far, in order of arrival.
    pub fn log(&self) -> Vec<Seen> {
        self.shared.state().log.clone()
    }

    /// The target (path and query) of every request so far, in order of arrival.
    pub fn targets(&self) -> Vec<String> {
        self.shared.state().log.iter().map(|request| request.target.clone()).collect()
    }

    /// Empties the log. [`Seen::attempt`] counts on.
    pub fn clear_log(&self) {
        self.shared.state().log.clear();
    }

    /// The most requests that were being answered at one time.
    pub fn peak(&self) -> usize {
        self.shared.state().peak
    }

    /// How many connections were accepted.
    pub fn connections(&self) -> usize {
        self.shared.state().connections
    }

    /// How many connections are open now.
    pub fn open_connections(&self) -> usize {
        self.shared.state().open.len()
    }

    /// How many bytes of bodies were sent.
    pub fn sent(&self) -> usize {
        self.shared.state().sent
    }
}

impl Drop for Scripted {
    fn drop(&mut self) {
        let mut state = self.shared.state();
        state.stopped = true;
        for stream in state.open.values() {
            stream.shutdown(Shutdown::Both).ok();
        }
        drop(state);
        // Wakes the thread that waits in `accept`.
        TcpStream::connect(self.address).ok();
    }
}

impl Shared {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn accept(self: Arc<Self>, listener: &TcpListener) {
        for stream in listener.incoming().flatten().map(Arc::new) {
            let mut state = self.state();
            if state.stopped {
                return;
            }
            state.connections += 1;
            let number = state.connections;
            state.open.insert(number, Arc::clone(&stream));
            let shared = Arc::clone(&self);
            thread::spawn(move || {
                let _open = OnDrop(|| drop(shared.state().open.remove(&number)));
                // An error here is a client that left, which tests cause on purpose.
                shared.converse(&stream, number).ok();
            });
        }
    }

    fn converse(&self, stream: &TcpStream, connection: usize) -> io::Result<()> {
        stream.set_nodelay(true)?;
        let mut reader = BufReader::new(stream);
        for turn in 1.. {
            let Some(mut request) = Seen::read(&mut reader, connection, turn)? else { break };
            self.admit(&mut request);
            let active = OnDrop(|| self.state().active -= 1);
            let answer = (self.script)(&request);
            if !answer.send(stream, &request, active, |count| self.state().sent += count)? {
                break;
            }
        }
        Ok(())
    }

    fn admit(&self, request: &mut Seen) {
        let mut state = self.state();
        let attempts = state.attempts.entry(request.target.clone()).or_default();
        *attempts += 1;
        request.attempt = *attempts;
        state.log.push(request.clone());
        state.active += 1;
        state.peak = state.peak.max(state.active);
    }
}

/// Keeps the counts right, and closes the connection, even when a script's assertion fails.
struct OnDrop<F: FnMut()>(F);

impl<F: FnMut()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        (self.0)();
    }
}
