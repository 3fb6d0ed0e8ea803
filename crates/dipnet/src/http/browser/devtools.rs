//! The DevTools protocol: JSON messages that end in a zero byte, as calls with answers and as events of a tab.

use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinHandle;

use crate::fault::{Fault, FaultKind, Retry};
use crate::http::dial::Socket;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Message {
    id: Option<u64>,
    session_id: String,
    pub method: String,
    #[serde(alias = "result")]
    pub params: Value,
    error: Option<Value>,
}

pub(super) type Events = mpsc::UnboundedReceiver<Message>;

#[derive(Default)]
struct Routes {
    last_id: u64,
    calls: HashMap<u64, oneshot::Sender<Message>>,
    sessions: HashMap<String, mpsc::UnboundedSender<Message>>,
}

pub(super) struct DevTools {
    outbox: mpsc::UnboundedSender<Vec<u8>>,
    /// `None` once the browser has gone.
    routes: Arc<Mutex<Option<Routes>>>,
    task: JoinHandle<()>,
}

impl DevTools {
    pub fn new(socket: Socket) -> Self {
        let (outbox, mut outgoing) = mpsc::unbounded_channel::<Vec<u8>>();
        let routes = Arc::new(Mutex::new(Some(Routes::default())));
        let (shared, (reader, mut writer)) = (routes.clone(), tokio::io::split(socket));
        let task = tokio::spawn(async move {
            let write = async {
                while let Some(bytes) = outgoing.recv().await
                    && writer.write_all(&bytes).await.is_ok()
                {}
            };
            let read = async {
                let mut messages = BufReader::with_capacity(64 << 10, reader).split(0);
                while let Ok(Some(bytes)) = messages.next_segment().await {
                    // An event that is not valid Unicode is dropped; answers are made valid by the scripts we send.
                    if let (Ok(message), Some(routes)) = (serde_json::from_slice(&bytes), &mut *shared.lock()) {
                        routes.deliver(message);
                    }
                }
            };
            tokio::select! { () = write => {}, () = read => {} }
            *shared.lock() = None;
        });
        Self { outbox, routes, task }
    }

    pub fn is_open(&self) -> bool {
        self.routes.lock().is_some()
    }

    /// Gives up on a browser that no longer answers. Every call fails from here on.
    pub fn close(&self) {
        self.task.abort();
        *self.routes.lock() = None;
    }

    /// Sends a command now, to a tab's session or with `""` to the browser. The answer need not be awaited.
    pub fn call(
        &self,
        session: &str,
        method: &'static str,
        params: Value,
    ) -> impl Future<Output = Result<Value, Fault>> + use<> {
        let (sender, answer) = oneshot::channel();
        if let Some(routes) = &mut *self.routes.lock() {
            routes.last_id += 1;
            routes.calls.insert(routes.last_id, sender);
            let mut message = json!({ "id": routes.last_id, "method": method });
            message["params"] = params;
            if !session.is_empty() {
                message["sessionId"] = session.into();
            }
            // If the task has ended it has dropped the routes too, and the answer says so.
            let _ = self.outbox.send((message.to_string() + "\0").into_bytes());
        }
        async move {
            match answer.await.map_err(|_| crashed("the browser ended"))? {
                Message { error: Some(error), .. } => {
                    Err(crashed(&format!("the browser refused {method}: {}", error["message"])))
                }
                Message { params, .. } => Ok(params),
            }
        }
    }

    /// Sends a command whose answer does not matter.
    pub fn tell(&self, session: &str, method: &'static str, params: Value) {
        drop(self.call(session, method, params));
    }

    /// A session's events, which end when its tab or the browser does.
    pub fn listen(&self, session: &str) -> Events {
        let (sender, events) = mpsc::unbounded_channel();
        if let Some(routes) = &mut *self.routes.lock() {
            routes.sessions.insert(session.to_owned(), sender);
        }
        events
    }
}

impl Drop for DevTools {
    fn drop(&mut self) {
        self.close();
    }
}

impl Routes {
    fn deliver(&mut self, message: Message) {
        // Whoever asked may have stopped waiting.
        if let Some(caller) = message.id.and_then(|id| self.calls.remove(&id)) {
            let _ = caller.send(message);
        } else if message.method == "Target.detachedFromTarget" {
            self.sessions.remove(text(&message.params["sessionId"]));
            self.calls.retain(|_, caller| !caller.is_closed());
        } else if let Some(listener) = self.sessions.get(&message.session_id) {
            let _ = listener.send(message);
        }
    }
}

/// A string of the protocol, or `""` where there is none.
pub(super) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or("")
}

/// The fault for trouble in the browser, which another attempt may not meet.
pub(super) fn crashed(message: &str) -> Fault {
    Fault::new(FaultKind::Connect, message).retry(Retry::Passing)
}
