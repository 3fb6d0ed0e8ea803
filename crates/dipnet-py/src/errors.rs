//! The engine's errors as Python exceptions, whose classes are in `dipnet._errors`.

use dipnet::Error;
use pyo3::prelude::*;

pub fn exception(py: Python<'_>, error: Error) -> PyResult<Bound<'_, PyAny>> {
    let arguments = match error {
        Error::Request { kind, url, status, message } => (message, kind.as_str(), Some(url), status),
        Error::Usage(message) => (message, "usage", None, None),
        other => (other.to_string(), "halted", None, None),
    };
    py.import("dipnet._errors")?.call_method1("of_kind", arguments)
}

/// Only for Python's own threads.
pub fn raise(error: Error) -> PyErr {
    Python::attach(|py| exception(py, error).map_or_else(|failure| failure, PyErr::from_value))
}

pub fn closed() -> Error {
    Error::Usage("the client is closed; use it inside its `with` block".into())
}
