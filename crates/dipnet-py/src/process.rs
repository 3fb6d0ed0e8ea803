//! Keeps a forked child away from its parent's threads, which it does not have.

use std::mem::ManuallyDrop;
use std::sync::atomic::{AtomicU32, Ordering};

use dipnet::Error;

/// How many forks lie between this process and the one that imported the module. Asking for the process's id
/// instead would cost several system calls a request.
static GENERATION: AtomicU32 = AtomicU32::new(0);

#[cfg(unix)]
pub fn count_forks() {
    extern "C" fn forked() {
        GENERATION.fetch_add(1, Ordering::Relaxed);
    }
    // SAFETY: the handler only changes an atomic, which is allowed in a new child, and Python never unloads a module.
    unsafe { libc::pthread_atfork(None, None, Some(forked)) };
}

/// A value that only the process that made it may use or drop. In a child, either could wait for ever.
pub struct Unforked<T> {
    value: ManuallyDrop<T>,
    generation: u32,
}

impl<T> Unforked<T> {
    pub fn new(value: T) -> Self {
        Self { value: ManuallyDrop::new(value), generation: GENERATION.load(Ordering::Relaxed) }
    }

    pub fn get(&self) -> Result<&T, Error> {
        if self.generation == GENERATION.load(Ordering::Relaxed) {
            return Ok(&self.value);
        }
        Err(Error::Usage("this client was made before a fork; make a client inside each worker process".into()))
    }
}

impl<T> Drop for Unforked<T> {
    fn drop(&mut self) {
        if self.get().is_ok() {
            // SAFETY: this is the only place that drops the value, and nothing reads it afterwards.
            unsafe { ManuallyDrop::drop(&mut self.value) }
        }
    }
}
