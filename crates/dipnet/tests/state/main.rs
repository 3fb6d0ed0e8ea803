//! Stopping, running again, and whole files.

mod again;
mod desk;
mod files;
mod stored;
