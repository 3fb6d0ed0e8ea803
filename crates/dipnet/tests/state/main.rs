//! Stopping, running again, and whole files.

mod again;
mod desk;
mod files;
mod records;
mod stored;
mod updates;
