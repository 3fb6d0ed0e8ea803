//! The client and its requests.

use std::sync::{Arc, Weak};

use dipnet::{Client, Error, Settings};
use parking_lot::Mutex;
use pyo3::prelude::*;
use serde_json::{Map, Value};

use crate::errors::{closed, raise};
use crate::inbox::Ledger;
use crate::process::Unforked;

/// A client's connections and threads.
#[pyclass(frozen, module = "dipnet._native")]
pub struct Engine(Unforked<Mutex<Option<Open>>>);

struct Open {
    client: Client,
    /// Where its requests may be outstanding.
    ledgers: Vec<Weak<Ledger>>,
}

impl Engine {
    /// The client, for requests that are entered in `ledger`.
    pub fn client(&self, ledger: Option<&Arc<Ledger>>) -> PyResult<Client> {
        let client = self.0.get().and_then(|open| {
            let mut open = open.lock();
            let Open { client, ledgers } = open.as_mut().ok_or_else(closed)?;
            if let Some(new) = ledger.filter(|ledger| ledgers.iter().all(|known| known.as_ptr() != Arc::as_ptr(ledger)))
            {
                ledgers.retain(|known| known.strong_count() > 0);
                ledgers.push(Arc::downgrade(new));
            }
            Ok(client.clone())
        });
        client.map_err(raise)
    }

    /// A Python object never moves, so its address tells it from the others.
    pub fn id(&self) -> usize {
        std::ptr::from_ref(self).addr()
    }
}

#[pymethods]
impl Engine {
    /// Takes the settings as a JSON object.
    #[new]
    fn new(py: Python<'_>, settings: &str) -> PyResult<Self> {
        let client = py.detach(|| Client::new(read_settings(settings)?)).map_err(raise)?;
        Ok(Self(Unforked::new(Mutex::new(Some(Open { client, ledgers: Vec::new() })))))
    }

    fn close(&self, py: Python<'_>) {
        if let Some(open) = self.0.get().ok().and_then(|open| open.lock().take()) {
            open.ledgers.iter().filter_map(Weak::upgrade).for_each(|ledger| ledger.abandon(self));
            py.detach(|| drop(open));
        }
    }
}

fn read_settings(json: &str) -> Result<Settings, Error> {
    let wrong = |cause: serde_json::Error| Error::Usage(format!("bad settings: {cause}"));
    let keywords: Map<String, Value> = serde_json::from_str(json).map_err(wrong)?;
    // One at a time, since serde's message for a wrong value does not name its key.
    keywords.into_iter().try_fold(Settings::default(), |settings, (name, value)| {
        let one = serde_json::from_value(Value::Object(Map::from_iter([(name.clone(), value)])));
        Ok(settings.over(&one.map_err(|cause| Error::Usage(format!("bad setting `{name}`: {cause}")))?))
    })
}

type Pairs = Vec<(String, String)>;

/// Anything more than a plain GET.
#[pyclass(frozen, module = "dipnet._native")]
pub struct Request(pub dipnet::Request);

#[pymethods]
impl Request {
    #[new]
    fn new(method: &str, url: &str, headers: Pairs, query: Pairs, form: Option<Pairs>, body: Option<Vec<u8>>) -> Self {
        let mut request = dipnet::Request::new(method, url);
        for (name, value) in &headers {
            request = request.header(name, value);
        }
        for (name, value) in &query {
            request = request.query(name, value);
        }
        for (name, value) in form.iter().flatten() {
            request = request.form(name, value);
        }
        Self(match body {
            Some(body) => request.body(body),
            None => request,
        })
    }
}
