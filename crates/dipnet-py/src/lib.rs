//! `dipnet._native`: the engine's types, as the Python package in `python/dipnet` uses them.
//!
//! No Rust thread ever takes the GIL. Results are left in an [`inbox::Inbox`], and Python collects them in batches.

mod engine;
mod errors;
mod inbox;
mod process;
mod reply;
mod run;

use pyo3::prelude::*;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// The native half of dipnet.
#[pymodule]
mod _native {
    use std::ffi::OsString;

    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::{
        engine::{Engine, Request},
        inbox::Inbox,
        reply::{Reply, Selection},
        run::{Job, Run},
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    #[pymodule_init]
    fn init(_module: &Bound<'_, PyModule>) -> PyResult<()> {
        #[cfg(unix)]
        crate::process::count_forks();
        Ok(())
    }

    /// Runs the `dipnet` command, and returns its exit status.
    #[pyfunction]
    fn main(py: Python<'_>, args: Vec<OsString>) -> i32 {
        py.detach(|| dipnet_cli::main(args))
    }
}
