//! Keeps a forked child away from its parent's threads, which it does not have.

use std::mem::ManuallyDrop;

use dipnet::Error;

/// A value that only the process that made it may use or drop. In a child, either could wait for ever.
pub struct Unforked<T> {
    value: ManuallyDrop<T>,
    process: u32,
}

impl<T> Unforked<T> {
    pub fn new(value: T) -> Self {
        Self { value: ManuallyDrop::new(value), process: std::process::id() }
    }

    pub fn get(&self) -> Result<&T, Error> {
        if self.process == std::process::id() {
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
