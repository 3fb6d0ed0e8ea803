//! A large file on its way to disk, with a journal that lets a later attempt go on from its last byte.
//!
//! The journal lists the stretches written, each with its hash. They do not wait for the disk: whoever goes on
//! checks the stretches, and fetches again those that a power cut took.

use std::fs::{self, File};
use std::hash::Hasher;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_64;

use super::digest::{Digest, Digester};
use super::folder::{Folder, Part, STATE, create_with_folders};
use super::name;
use crate::Error;
use crate::stored::encode;

/// From this size a part grows beside its final name. That costs one sync, so that no power cut can orphan it.
const SHOWN_FROM: u64 = 4 << 20;
const LONGEST_STRETCH: u64 = 4 << 20;
const JOURNAL_EVERY: Duration = Duration::from_millis(40);

/// What a server said of a file, by which it is known to be unchanged.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Version {
    pub etag: Option<String>,
    pub modified: Option<String>,
    /// The last segment of the URL that served it. Mirrors and signatures change the rest.
    pub name: String,
    pub len: u64,
}

#[derive(Serialize, Deserialize)]
struct Header {
    job: u64,
    part: String,
    version: Option<Version>,
}

struct Stretch {
    range: Range<u64>,
    hasher: XxHash3_64,
}

pub(crate) struct Partial {
    key: u128,
    header: Header,
    local: PathBuf,
    file: File,
    /// Locked for as long as it is open.
    journal: File,
    /// Sorted and merged.
    written: Vec<Range<u64>>,
    unjournaled: Vec<Stretch>,
    journaled_at: Instant,
    cursor: u64,
    /// Saves reading the file back, as long as it is written front to back.
    running: Option<Digester>,
}

impl Partial {
    /// Starts a file as `NAME.part`, or in the state folder if it is small, nameless or cannot be resumed.
    /// `None` if a twin request is at work under the same key.
    pub fn create(
        folder: &Folder,
        (job, key): (u64, u128),
        wanted: Option<&str>,
        version: Option<Version>,
    ) -> Result<Option<Self>, Error> {
        let path = journal_path(folder, key);
        let opened = fs::create_dir_all(journals(folder))
            .and_then(|()| File::options().read(true).append(true).create(true).open(&path));
        let mut journal = opened.map_err(|cause| Error::file("create", &path, &cause))?;
        if !take_lock(&journal) {
            return Ok(None);
        }
        let hidden = format!("{STATE}/partial/{key:032x}.part");
        folder.discard(&hidden);
        let names =
            |wanted| [".part", &format!(".{:08x}.part", key as u32)].map(|suffix| name::suffixed(wanted, suffix));
        let is_large = version.as_ref().is_some_and(|version| version.len >= SHOWN_FROM);
        for part in wanted.filter(|_| folder.is_local() && is_large).into_iter().flat_map(names).chain([hidden.clone()])
        {
            let local = folder.local(&part);
            if local.exists() {
                continue;
            }
            // The journal comes first, so that no crash leaves a part that nothing knows of.
            let header = Header { job, part, version: version.clone() };
            let noted = journal.set_len(0).and_then(|()| journal.write_all(&encode(&header)));
            let noted = noted.and_then(|()| if header.part == hidden { Ok(()) } else { journal.sync_all() });
            match noted.and_then(|()| create_with_folders(&local)) {
                Ok(file) => return Ok(Some(Self::new(key, header, local, file, journal))),
                Err(cause) if header.part == hidden => return Err(Error::file("create", &local, &cause)),
                Err(_) => {}
            }
        }
        Ok(None)
    }

    /// Takes up the file that an earlier attempt left under `key`. Unless `trusted`, its bytes are checked.
    pub fn resume(folder: &Folder, key: u128, trusted: bool) -> Option<Self> {
        let mut journal = File::options().read(true).append(true).open(journal_path(folder, key)).ok()?;
        take_lock(&journal).then_some(())?;
        let mut bytes = Vec::new();
        journal.read_to_end(&mut bytes).ok()?;
        let (header, stretches) = postcard::take_from_bytes::<Header>(&bytes).ok()?;
        let local = folder.local(&header.part);
        let file = File::options().read(true).write(true).open(&local).ok()?;
        // A torn last entry would put all later ones out of step.
        journal.set_len((bytes.len() - stretches.len() % 24) as u64).ok()?;
        let (stretches, _) = stretches.as_chunks::<8>().0.as_chunks::<3>();
        let mut partial = Self::new(key, header, local, file, journal);
        (partial.running, partial.cursor) = (None, u64::MAX);
        let total = partial.version().map_or(0, |version| version.len);
        for [start, len, hash] in stretches.iter().map(|words| words.map(u64::from_le_bytes)) {
            let fits = len <= 4 * LONGEST_STRETCH && start.saturating_add(len) <= total;
            if fits && (trusted || partial.read(start, len).is_ok_and(|bytes| XxHash3_64::oneshot(&bytes) == hash)) {
                partial.mark(start..start + len);
            }
        }
        if partial.written.is_empty() || partial.file.metadata().ok()?.len() > total {
            partial.discard(folder);
            return None;
        }
        Some(partial)
    }

    fn new(key: u128, header: Header, local: PathBuf, file: File, journal: File) -> Self {
        let (written, unjournaled, running) = (Vec::new(), Vec::new(), Some(Digester::default()));
        Self {
            key,
            header,
            local,
            file,
            journal,
            written,
            unjournaled,
            journaled_at: Instant::now(),
            cursor: 0,
            running,
        }
    }

    /// Keeps the journal locked after this is dropped.
    pub fn lock(&self) -> Option<File> {
        self.journal.try_clone().ok()
    }

    pub fn key(&self) -> u128 {
        self.key
    }

    /// Present if the file can be resumed.
    pub fn version(&self) -> Option<&Version> {
        self.header.version.as_ref()
    }

    pub fn written(&self) -> u64 {
        self.written.iter().map(|range| range.end - range.start).sum()
    }

    /// The stretches of a file of `total` bytes that are still to be fetched.
    pub fn gaps(&self, total: u64) -> Vec<Range<u64>> {
        let starts = [0].into_iter().chain(self.written.iter().map(|range| range.end));
        let ends = self.written.iter().map(|range| range.start).chain([total]);
        starts.zip(ends).map(|(start, end)| start..end).filter(|gap| !gap.is_empty()).collect()
    }

    pub fn write(&mut self, at: u64, bytes: &[u8]) -> Result<(), Error> {
        self.try_write(at, bytes).map_err(|cause| Error::file("write", &self.local, &cause))
    }

    fn try_write(&mut self, at: u64, bytes: &[u8]) -> io::Result<()> {
        if at != self.cursor {
            self.running = None;
            self.file.seek(SeekFrom::Start(at))?;
        }
        self.cursor = u64::MAX;
        self.file.write_all(bytes)?;
        self.cursor = at + bytes.len() as u64;
        self.mark(at..self.cursor);
        if let Some(digester) = &mut self.running {
            digester.update(bytes);
        }
        if self.header.version.is_none() {
            return Ok(());
        }
        let index = self.unjournaled.iter().position(|stretch| stretch.range.end == at).unwrap_or_else(|| {
            self.unjournaled.push(Stretch { range: at..at, hasher: XxHash3_64::new() });
            self.unjournaled.len() - 1
        });
        let stretch = &mut self.unjournaled[index];
        stretch.range.end = self.cursor;
        stretch.hasher.write(bytes);
        if stretch.range.end - stretch.range.start >= LONGEST_STRETCH || self.journaled_at.elapsed() >= JOURNAL_EVERY {
            self.write_journal()?;
        }
        Ok(())
    }

    /// Journals what has been written so far.
    fn write_journal(&mut self) -> io::Result<()> {
        let words =
            self.unjournaled.drain(..).flat_map(|s| [s.range.start, s.range.end - s.range.start, s.hasher.finish()]);
        let bytes: Vec<u8> = words.flat_map(u64::to_le_bytes).collect();
        self.journaled_at = Instant::now();
        self.journal.write_all(&bytes)
    }

    fn mark(&mut self, range: Range<u64>) {
        let at = self.written.partition_point(|written| written.start <= range.start);
        self.written.insert(at, range);
        self.written.dedup_by(|later, earlier| {
            let touches = later.start <= earlier.end;
            if touches {
                earlier.end = earlier.end.max(later.end);
            }
            touches
        });
    }

    /// Up to `len` bytes from `start`.
    pub fn read(&mut self, start: u64, len: u64) -> io::Result<Vec<u8>> {
        self.cursor = u64::MAX;
        self.file.seek(SeekFrom::Start(start))?;
        let mut bytes = Vec::with_capacity(len as usize);
        (&self.file).take(len).read_to_end(&mut bytes).map(|_| bytes)
    }

    /// Reads from the start. By path it might not be there: a twin request that finished it may have it renamed.
    pub fn content(&mut self) -> io::Result<&File> {
        self.cursor = u64::MAX;
        self.file.rewind().map(|()| &self.file)
    }

    /// The file, now whole. Its journal stays until [`forget`], so a crash before its commit costs no bytes.
    pub fn part(&mut self, durable: bool) -> Result<Part, Error> {
        let digest = match self.running.take() {
            Some(digester) => Ok(digester.finish()),
            None => self.content().and_then(Digest::of),
        };
        let synced = digest.and_then(|digest| if durable { self.file.sync_data() } else { Ok(()) }.map(|()| digest));
        let digest = synced.map_err(|cause| Error::file("read", &self.local, &cause))?;
        Ok(Part { path: self.header.part.clone(), digest })
    }

    pub fn discard(self, folder: &Folder) {
        let (key, part) = (self.key, self.header.part.clone());
        drop(self);
        folder.discard(&part);
        forget(folder, key);
    }
}

impl Drop for Partial {
    fn drop(&mut self) {
        // Failing here only means that a few bytes are fetched again.
        let _ = self.write_journal();
    }
}

/// False if a twin request holds the journal, or removed it after it was opened here: such a lock keeps nobody out.
fn take_lock(journal: &File) -> bool {
    #[cfg(unix)]
    let is_there = || journal.metadata().is_ok_and(|found| std::os::unix::fs::MetadataExt::nlink(&found) > 0);
    #[cfg(not(unix))]
    let is_there = || true;
    journal.try_lock().is_ok() && is_there()
}

/// Drops the journal of a file that has its name.
pub(crate) fn forget(folder: &Folder, key: u128) {
    let _ = fs::remove_file(journal_path(folder, key));
}

pub(crate) fn exists(folder: &Folder, key: u128) -> bool {
    journal_path(folder, key).exists()
}

/// Whether any file in the folder is half fetched.
pub(crate) fn any(folder: &Folder) -> bool {
    fs::read_dir(journals(folder)).is_ok_and(|mut entries| entries.next().is_some())
}

/// Removes the half-fetched files of a job that no longer wants any.
pub(crate) fn discard_all(folder: &Folder, job: u64) {
    let journals = fs::read_dir(journals(folder)).into_iter().flatten().flatten().map(|entry| entry.path());
    for path in journals.filter(|path| path.extension().is_none()) {
        let is_free = File::open(&path).is_ok_and(|journal| journal.try_lock().is_ok());
        let header = fs::read(&path).ok().and_then(|bytes| postcard::from_bytes::<Header>(&bytes).ok());
        if let Some(header) = header.filter(|header| is_free && header.job == job) {
            folder.discard(&header.part);
            let _ = fs::remove_file(path);
        }
    }
}

fn journals(folder: &Folder) -> PathBuf {
    folder.state().join("partial")
}

fn journal_path(folder: &Folder, key: u128) -> PathBuf {
    journals(folder).join(format!("{key:032x}"))
}
