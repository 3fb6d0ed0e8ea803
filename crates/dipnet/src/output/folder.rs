//! The output folder: where whole files get their names, and where unfinished ones wait.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

use foldhash::HashSet;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tempfile::TempPath;

use super::digest::{Digest, Digester};
use super::name;
use crate::Error;
use crate::stored::hash;

/// The state folder's name inside an output folder.
pub(crate) const STATE: &str = ".dipnet";

/// Where finished files live. Paths are relative, with `/`.
pub(crate) trait Store: Send + Sync {
    /// How many files are best placed side by side.
    fn at_once(&self) -> usize {
        1
    }

    /// Says that `len` is about to be asked for these, so that a distant store can look them up together.
    fn foresee(&self, _paths: &mut dyn Iterator<Item = &str>) {}

    /// The length of whatever has this name.
    fn len(&self, path: &str) -> io::Result<Option<u64>>;

    fn open(&self, path: &str) -> io::Result<Box<dyn Read + '_>>;

    /// Makes the folders above `path`.
    fn prepare(&self, path: &str) -> io::Result<()>;

    /// Moves a local file to `path` in one step. Unless `replace`, a name in use is `AlreadyExists`.
    fn place(&self, part: &Path, path: &str, replace: bool) -> io::Result<()>;

    fn rename(&self, from: &str, to: &str) -> io::Result<()>;

    /// Removes a file, or a folder with all in it, if it is there.
    fn remove(&self, path: &str) -> io::Result<()>;
}

/// A whole file that has no name yet.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Part {
    /// Relative to the local folder.
    pub path: String,
    pub digest: Digest,
}

pub(crate) struct Folder {
    pub store: Box<dyn Store>,
    /// Holds the state folder and the parts.
    root: PathBuf,
    /// `BUCKET/PREFIX`, if finished files go there.
    bucket: Option<String>,
    /// This job's parts, of this run and of earlier ones.
    parts: String,
    run: u32,
    next_part: AtomicU64,
}

impl Folder {
    /// Makes the folder and its state folder, which only the owner may read.
    pub fn open(out: &Path, job: u128) -> Result<Self, Error> {
        let bucket = bucket_address(out);
        let remote = bucket.map(open_bucket).transpose()?;
        let root = std::path::absolute(local_root(out))
            .and_then(|root| if remote.is_some() { Ok(root) } else { fs::create_dir_all(&root).map(|()| root) })
            .map_err(|cause| Error::file("create", out, &cause))?;
        let mut private = fs::DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut private, 0o700);
        let state = root.join(STATE);
        private.recursive(true).create(&state).map_err(|cause| Error::file("create", &state, &cause))?;
        Ok(Self {
            store: remote.unwrap_or_else(|| Box::new(Disk { root: root.clone(), prepared: Mutex::default() })),
            bucket: bucket.map(str::to_owned),
            root,
            parts: parts_of(job),
            run: fastrand::u32(..),
            next_part: AtomicU64::new(0),
        })
    }

    /// Keeps the parts where the processes that know the job as `job` do.
    pub fn set_job(&mut self, job: u128) {
        self.parts = parts_of(job);
    }

    /// The same for every process that reaches this folder, by whatever path.
    #[cfg(feature = "redis")]
    pub fn id(&self) -> Result<u128, Error> {
        let path = self.state().join("id");
        let stamp = || {
            if !path.exists() {
                let mut stamp = tempfile::NamedTempFile::new_in(self.state())?;
                writeln!(stamp, "{} {}", jiff::Timestamp::now(), fastrand::u64(..))?;
                stamp.as_file().sync_data()?;
                let _another_came_first = stamp.persist_noclobber(&path);
            }
            fs::read(&path).map(hash)
        };
        self.bucket
            .as_ref()
            .map_or_else(stamp, |bucket| Ok(hash(bucket)))
            .map_err(|cause| Error::file("write", &path, &cause))
    }

    pub fn state(&self) -> PathBuf {
        self.root.join(STATE)
    }

    /// Finished files stay on this machine's file system.
    pub fn is_local(&self) -> bool {
        self.bucket.is_none()
    }

    /// A stored file's name, for messages.
    pub fn shown(&self, path: &str) -> PathBuf {
        self.bucket.as_ref().map_or_else(|| self.local(path), |bucket| format!("s3://{bucket}/{path}").into())
    }

    pub fn local(&self, path: &str) -> PathBuf {
        self.root.join(path)
    }

    /// Waits until no other job is writing records or joins here.
    pub fn lock_results(&self) -> Result<ResultsLock, Error> {
        let path = self.state().join("results.lock");
        let locked = File::create(&path).and_then(|file| file.lock().map(|()| ResultsLock(file)));
        locked.map_err(|cause| Error::file("lock", &path, &cause))
    }

    pub fn stop_note(&self) -> PathBuf {
        self.local(&self.parts).join("stopped")
    }

    /// Creates an empty part. Each thread has a folder of its own, since creating a file locks its folder.
    pub fn new_part(&self) -> Result<(String, File), Error> {
        static THREADS: AtomicU64 = AtomicU64::new(0);
        thread_local!(static THREAD: u64 = THREADS.fetch_add(1, Ordering::Relaxed) % 16);
        let (thread, number) = (THREAD.with(|thread| *thread), self.next_part.fetch_add(1, Ordering::Relaxed));
        let path = format!("{}/{thread}/{:08x}-{number}.part", self.parts, self.run);
        let local = self.local(&path);
        let file = create_with_folders(&local).map_err(|cause| Error::file("create", &local, &cause))?;
        Ok((path, file))
    }

    pub fn write_part<B: AsRef<[u8]>>(&self, chunks: &[B], durable: bool) -> Result<Part, Error> {
        let (path, mut file) = self.new_part()?;
        let mut digester = Digester::default();
        chunks.iter().for_each(|chunk| digester.update(chunk.as_ref()));
        let written = write_together(&mut file, chunks);
        written.and_then(|()| if durable { file.sync_data() } else { Ok(()) }).map_err(|cause| {
            self.discard(&path);
            Error::file("write a file in", &self.root, &cause)
        })?;
        Ok(Part { path, digest: digester.finish() })
    }

    pub fn copy_part(&self, part: &Part) -> Result<Part, Error> {
        let (path, _) = self.new_part()?;
        fs::copy(self.local(&part.path), self.local(&path)).map_err(|cause| self.error("copy", &part.path, &cause))?;
        Ok(Part { path, digest: part.digest })
    }

    pub fn discard(&self, part: &str) {
        // A part that cannot be removed now goes with the rest when the pass ends.
        let _ = fs::remove_file(self.local(part));
    }

    /// Removes the job's leftover parts. No receipt may still name one.
    pub fn discard_all_parts(&self) {
        let _ = fs::remove_dir_all(self.local(&self.parts));
    }

    /// Removes the parts that the job's earlier runs left.
    pub fn discard_old_parts(&self) {
        let entries = |folder: PathBuf| fs::read_dir(folder).into_iter().flatten().flatten();
        let own = format!("{:08x}-", self.run);
        for part in entries(self.local(&self.parts)).flat_map(|thread| entries(thread.path())) {
            if !part.file_name().to_string_lossy().starts_with(&own) {
                let _ = fs::remove_file(part.path());
            }
        }
    }

    /// The digest of a stored file, if it is there and is a file.
    pub fn digest(&self, path: &str) -> Option<Digest> {
        Digest::of(self.store.open(path).ok()?).ok()
    }

    pub fn len(&self, path: &str) -> Result<Option<u64>, Error> {
        self.store.len(path).map_err(|cause| self.error("look at", path, &cause))
    }

    pub fn error(&self, verb: &str, path: &str, cause: &io::Error) -> Error {
        Error::file(verb, &self.shown(path), cause)
    }
}

pub(crate) struct ResultsLock(File);

impl Drop for ResultsLock {
    fn drop(&mut self) {
        // Closing would not do, if the program has forked meanwhile.
        let _ = self.0.unlock();
    }
}

/// The folder that holds the state of `out`. That of a bucket is inside the current folder's.
pub(crate) fn local_root(out: &Path) -> PathBuf {
    match bucket_address(out) {
        Some(bucket) => Path::new(STATE).join(format!("s3-{:016x}", hash(bucket) as u64)),
        None if out.as_os_str().is_empty() => ".".into(),
        None => out.into(),
    }
}

fn bucket_address(out: &Path) -> Option<&str> {
    let (scheme, address) = out.to_str()?.split_once("://")?;
    scheme.eq_ignore_ascii_case("s3").then(|| address.trim_end_matches('/'))
}

fn open_bucket(_address: &str) -> Result<Box<dyn Store>, Error> {
    #[cfg(feature = "s3")]
    return Ok(Box::new(super::s3::Bucket::open(_address)?));
    #[cfg(not(feature = "s3"))]
    return Err(Error::lacking("-o s3://…", "s3"));
}

fn parts_of(job: u128) -> String {
    format!("{STATE}/parts/{:016x}", job as u64)
}

/// One system call for all the chunks lets the file system take them in large blocks.
fn write_together<B: AsRef<[u8]>>(file: &mut File, chunks: &[B]) -> io::Result<()> {
    let mut slices: Vec<_> = chunks.iter().map(|chunk| io::IoSlice::new(chunk.as_ref())).collect();
    let mut rest = &mut slices[..];
    let written = file.write_vectored(rest)?;
    io::IoSlice::advance_slices(&mut rest, written);
    rest.iter().try_for_each(|slice| file.write_all(slice))
}

/// Creates a new file, and the folders above it if they are missing.
pub(crate) fn create_with_folders(path: &Path) -> io::Result<File> {
    let create = || File::options().read(true).write(true).create_new(true).open(path);
    create().or_else(|cause| match (cause.kind(), path.parent()) {
        (ErrorKind::NotFound, Some(parent)) => fs::create_dir_all(parent).and_then(|()| create()),
        _ => Err(cause),
    })
}

struct Disk {
    root: PathBuf,
    /// Folders lately made, which spares a system call for each file.
    prepared: Mutex<HashSet<String>>,
}

impl Store for Disk {
    fn len(&self, path: &str) -> io::Result<Option<u64>> {
        match fs::symlink_metadata(self.root.join(path)) {
            Ok(found) => Ok(Some(found.len())),
            Err(cause) if matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
            Err(cause) => Err(cause),
        }
    }

    fn open(&self, path: &str) -> io::Result<Box<dyn Read + '_>> {
        Ok(Box::new(File::open(self.root.join(path))?))
    }

    fn prepare(&self, path: &str) -> io::Result<()> {
        let Some((folder, _)) = path.rsplit_once('/') else { return Ok(()) };
        let mut prepared = self.prepared.lock();
        if !prepared.contains(folder) {
            fs::create_dir_all(self.root.join(folder))?;
            if prepared.len() >= 4096 {
                prepared.clear();
            }
            prepared.insert(folder.to_owned());
        }
        Ok(())
    }

    fn place(&self, part: &Path, path: &str, replace: bool) -> io::Result<()> {
        let target = self.root.join(path);
        match (rename(part, &target, replace), target.parent()) {
            // The folder was removed while the job ran.
            (Err(cause), Some(folder)) if cause.kind() == ErrorKind::NotFound => {
                fs::create_dir_all(folder)?;
                rename(part, &target, replace)
            }
            (Err(cause), _) if cause.kind() == ErrorKind::CrossesDevices => {
                let beside = self.root.join(name::suffixed(path, ".moving.part"));
                fs::copy(part, &beside)?;
                rename(&beside, &target, replace)?;
                fs::remove_file(part)
            }
            (done, _) => done,
        }
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        self.place(&self.root.join(from), to, true)
    }

    fn remove(&self, path: &str) -> io::Result<()> {
        let path = self.root.join(path);
        match if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) } {
            Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(()),
            done => done,
        }
    }
}

fn rename(from: &Path, to: &Path, replace: bool) -> io::Result<()> {
    if replace {
        return fs::rename(from, to);
    }
    // tempfile knows each system's rename that refuses to replace.
    let mut part = TempPath::try_from_path(from)?;
    part.disable_cleanup(true);
    part.persist_noclobber(to).map_err(|failure| failure.error)
}
