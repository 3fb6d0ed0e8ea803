//! `--report`: a JSON line for each request, or a page of charts.

mod chart;
mod page;
mod timeline;

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use dipnet::{Event, Summary};

use self::timeline::Timeline;
use crate::exit::Stop;
use crate::lines;

/// How the first line of an earlier report begins.
const LINE_OPENING: &str = "{\"step\":";
/// Enough of a file to tell a report by, even one whose first URL is long.
const OPENING_BYTES: u64 = 256 << 10;

pub struct Report {
    path: PathBuf,
    file: File,
    /// The file is new and the run has not begun, so a refused job is to leave none.
    provisional: bool,
    /// The figures for a page; `None` for JSON lines.
    timeline: Option<Timeline>,
    unwritten: Vec<u8>,
}

impl Report {
    /// Makes sure that `path` can and may be written, leaving its content for now.
    pub fn open(path: PathBuf, overwrite: bool, list: Option<&Path>) -> Result<Self, Stop> {
        let refuse = |why: &str| Stop::Usage(format!("cannot write the report to {}: {why}", path.display()));
        let failed = |cause: io::Error| refuse(&cause.to_string());
        if path.is_file() {
            if list.is_some_and(|list| list.canonicalize().ok() == path.canonicalize().ok()) {
                return Err(refuse("it is the list being read; choose another name"));
            }
            if !overwrite && !is_report(&path).map_err(failed)? {
                return Err(refuse("a file is there that is no report; choose another name, or add --overwrite"));
            }
        }
        let provisional = path.symlink_metadata().is_err();
        path.parent().map(fs::create_dir_all).transpose().map_err(failed)?;
        let file = File::options().create(true).append(true).open(&path).map_err(failed)?;
        let is_page = path.extension().is_some_and(|ext| ["html", "htm"].iter().any(|e| ext.eq_ignore_ascii_case(e)));
        Ok(Self { path, file, provisional, timeline: is_page.then(Timeline::default), unwritten: Vec::new() })
    }

    pub fn is_page(&self) -> bool {
        self.timeline.is_some()
    }

    /// Drops the earlier report, unless it has the first lines of the pass that `resumes`. A device or pipe has none.
    pub fn begin(&mut self, resumes: bool) -> Result<(), Stop> {
        self.provisional = false;
        if !self.path.is_file() {
            return Ok(());
        }
        let begun = || {
            let keeps = resumes && !self.is_page() && is_report(&self.path)?;
            let file = File::options().read(true).write(true).open(&self.path)?;
            file.set_len(if keeps { whole_lines(&file)? } else { 0 })
        };
        begun().map_err(|cause| Stop::file("write", &self.path, &cause))
    }

    pub fn note(&mut self, event: &Event) {
        match (event, &mut self.timeline) {
            (Event::Outcome(outcome), None) => lines::write_line(outcome, &mut self.unwritten),
            (Event::Attempt(attempt), Some(timeline)) => timeline.add(attempt.into()),
            _ => {}
        }
    }

    pub fn flush(&mut self) -> Result<(), Stop> {
        self.file.write_all(&self.unwritten).map_err(|cause| Stop::file("write", &self.path, &cause))?;
        self.unwritten.clear();
        Ok(())
    }

    pub fn finish(mut self, summary: &Summary) -> Result<(), Stop> {
        if let Some(timeline) = &self.timeline {
            self.unwritten = page::render(timeline, summary).into_bytes();
        }
        self.flush()
    }
}

impl Drop for Report {
    fn drop(&mut self) {
        if self.provisional {
            let _ = fs::remove_file(&self.path);
        }
    }
}

/// The length without the last line, if a kill has cut it.
fn whole_lines(mut file: &File) -> io::Result<u64> {
    let mut end = file.metadata()?.len();
    while end > 0 {
        let (start, mut block) = (end.saturating_sub(OPENING_BYTES), Vec::new());
        file.seek(SeekFrom::Start(start))?;
        file.take(end - start).read_to_end(&mut block)?;
        match block.iter().rposition(|&byte| byte == b'\n') {
            Some(at) => return Ok(start + at as u64 + 1),
            None => end = start,
        }
    }
    Ok(0)
}

fn is_report(path: &Path) -> io::Result<bool> {
    let mut opening = Vec::new();
    File::open(path)?.take(OPENING_BYTES).read_to_end(&mut opening)?;
    let opening = String::from_utf8_lossy(&opening);
    let first_line = opening.lines().next().unwrap_or_default();
    let has_outcome = [",\"url\":", ",\"outcome\":", ",\"attempts\":"].iter().all(|key| first_line.contains(key));
    Ok(opening.is_empty()
        || opening.starts_with(page::OPENING)
        || (first_line.starts_with(LINE_OPENING) && has_outcome))
}
