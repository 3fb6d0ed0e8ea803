//! The state file: opening it, its tables, and the ledger.

use std::fs::{File, TryLockError};
use std::path::Path;
use std::time::Duration;

use parking_lot::Mutex;
use rusqlite::{Connection, ErrorCode, OptionalExtension, params};

use crate::Error;
use crate::frontier::{FORMAT, Ledger, Shelf};
use crate::stored::damaged;

pub(super) const FILE: &str = "state.db";

const TABLES: &str = "
    CREATE TABLE IF NOT EXISTS job (
        id INTEGER PRIMARY KEY, identity BLOB NOT NULL UNIQUE, label TEXT NOT NULL, head BLOB NOT NULL,
        next_task INTEGER NOT NULL, touched INTEGER NOT NULL, spent INTEGER NOT NULL);
    CREATE TABLE IF NOT EXISTS log (
        seq INTEGER PRIMARY KEY, job INTEGER NOT NULL, kind INTEGER NOT NULL, low INTEGER NOT NULL,
        high INTEGER NOT NULL, sum INTEGER NOT NULL, data BLOB NOT NULL);
    CREATE INDEX IF NOT EXISTS log_of_job ON log (job, kind);
    CREATE TABLE IF NOT EXISTS failure (
        job INTEGER NOT NULL, task INTEGER NOT NULL, data BLOB NOT NULL, PRIMARY KEY (job, task)) WITHOUT ROWID;
    CREATE TABLE IF NOT EXISTS cookie (
        job INTEGER NOT NULL, key TEXT NOT NULL, value TEXT, PRIMARY KEY (job, key)) WITHOUT ROWID;
    CREATE TABLE IF NOT EXISTS memo (
        key BLOB NOT NULL UNIQUE, job INTEGER NOT NULL, pass INTEGER NOT NULL, data BLOB NOT NULL);
    CREATE INDEX IF NOT EXISTS memo_of_job ON memo (job);
    CREATE TABLE IF NOT EXISTS ledger (
        shelf INTEGER NOT NULL, key BLOB NOT NULL, value BLOB NOT NULL, PRIMARY KEY (shelf, key)) WITHOUT ROWID;";

impl From<rusqlite::Error> for Error {
    fn from(cause: rusqlite::Error) -> Self {
        match cause.sqlite_error_code() {
            Some(ErrorCode::DiskFull) => Error::Halted("cannot store the job's state: the disk is full".into()),
            Some(ErrorCode::SystemIoFailure) => {
                Error::Halted(format!("cannot store the job's state: {cause}. Is the disk full?"))
            }
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase | ErrorCode::Unknown) | None => damaged(&cause),
            Some(_) => Error::Halted(format!("cannot use the job's state in .dipnet: {cause}")),
        }
    }
}

/// Opens the state file, and says whether it has its tables yet.
pub(super) fn connect(state: &Path) -> Result<(Connection, bool), Error> {
    let connection = Connection::open(state.join(FILE))?;
    // Another job in the folder may be in the middle of dropping a large pass.
    connection.busy_timeout(Duration::from_secs(600))?;
    connection.set_prepared_statement_cache_capacity(32);
    match connection.pragma_query_value(None, "user_version", |row| row.get::<_, u32>(0))? {
        0 => Ok((connection, false)),
        FORMAT => Ok((connection, true)),
        newer => Err(Error::Halted(format!(
            "the state in {} has format {newer}, from a newer dipnet; this one reads format {FORMAT}. \
             Nothing was changed. Upgrade dipnet, or use another folder",
            state.display()
        ))),
    }
}

/// Makes the tables, without waiting for the disk: the first commit does that, after the first request has left.
pub(super) fn create(connection: &Connection, state: &Path) -> Result<(), Error> {
    // Changing the journal mode does not wait for other connections, so creators take turns.
    let path = state.join("create.lock");
    let turn = File::create(&path).and_then(|file| file.lock().map(|()| file));
    let _turn = turn.map_err(|cause| Error::file("lock", &path, &cause))?;
    Ok(connection.execute_batch(&format!(
        "PRAGMA synchronous = OFF; PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL;
         BEGIN IMMEDIATE; {TABLES} PRAGMA user_version = {FORMAT}; COMMIT;"
    ))?)
}

/// Takes the job's lock, which the system frees when the process ends. `None` if another process has it.
pub(super) fn lock(state: &Path, identity: u128) -> Result<Option<File>, Error> {
    let path = lock_path(state, identity);
    let file = File::create(&path).map_err(|cause| Error::file("create", &path, &cause))?;
    match file.try_lock() {
        Ok(()) => Ok(Some(file)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(cause)) => Err(Error::file("lock", &path, &cause)),
    }
}

pub(super) fn lock_path(state: &Path, identity: u128) -> std::path::PathBuf {
    state.join(format!("{identity:032x}.lock"))
}

impl Ledger for Connection {
    fn get(&self, shelf: Shelf, key: &[u8]) -> Result<Option<Vec<u8>>, Error> {
        let mut select = self.prepare_cached("SELECT value FROM ledger WHERE shelf = ? AND key = ?")?;
        Ok(select.query_row(params![shelf as u8, key], |row| row.get(0)).optional()?)
    }

    fn put(&self, shelf: Shelf, key: &[u8], value: Option<&[u8]>) -> Result<(), Error> {
        match value {
            Some(value) => {
                self.prepare_cached("REPLACE INTO ledger VALUES (?, ?, ?)")?.execute((shelf as u8, key, value))
            }
            None => self.prepare_cached("DELETE FROM ledger WHERE shelf = ? AND key = ?")?.execute((shelf as u8, key)),
        }?;
        Ok(())
    }

    // A commit holds the write lock, so nothing changes between its reads and its writes.
    fn swap(&self, shelf: Shelf, key: &[u8], _: Option<&[u8]>, value: &[u8]) -> Result<bool, Error> {
        self.put(shelf, key, Some(value)).map(|()| true)
    }
}

/// A second connection, so that reading never waits for a commit.
pub(super) struct Reader(pub Mutex<Connection>);

impl Ledger for Reader {
    fn get(&self, shelf: Shelf, key: &[u8]) -> Result<Option<Vec<u8>>, Error> {
        self.0.lock().get(shelf, key)
    }

    fn put(&self, shelf: Shelf, key: &[u8], value: Option<&[u8]>) -> Result<(), Error> {
        self.0.lock().put(shelf, key, value)
    }

    fn swap(&self, shelf: Shelf, key: &[u8], was: Option<&[u8]>, value: &[u8]) -> Result<bool, Error> {
        self.0.lock().swap(shelf, key, was, value)
    }
}
