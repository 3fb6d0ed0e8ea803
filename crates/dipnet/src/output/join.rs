//! Parts, in order, into one file: text, bytes, or a book.

use std::fs::File;
use std::io::{self, BufWriter, Read, Write};

use serde::{Deserialize, Serialize};

use super::digest::{Digest, Digester};
use super::epub::Epub;
use super::folder::{Folder, Part, STATE};
use crate::Error;

/// One row's share of a joined file.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct JoinPart {
    pub path: String,
    pub heading: Option<String>,
    pub body: PartBody,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum PartBody {
    Text(String),
    /// A reply's bytes, which wait in a file of their own.
    Piece(Digest),
}

/// Where a job's pieces wait.
pub(crate) fn pieces_folder(job: u64) -> String {
    format!("{STATE}/pieces/{job:016x}")
}

pub(crate) fn piece_path(job: u64, piece: &Digest) -> String {
    format!("{}/{:032x}", pieces_folder(job), piece.hash)
}

/// A joined file's path and its pieces with their offsets. Pieces are not stored twice: an update cuts them out again.
pub(crate) type Layout = (String, Vec<(u64, Digest)>);

enum Sink {
    Plain(BufWriter<File>),
    Book(Box<Epub<BufWriter<File>>>),
}

pub(crate) struct Joiner<'a> {
    folder: &'a Folder,
    job: u64,
    pub path: String,
    part: String,
    sink: Sink,
    heading: Option<String>,
    len: u64,
    pub parts: u64,
    pub pieces: Vec<(u64, Digest)>,
    /// A piece was missing or damaged.
    pub torn: bool,
}

impl<'a> Joiner<'a> {
    pub fn new(folder: &'a Folder, job: u64, path: String, began: i64) -> Result<Self, Error> {
        let (part, file) = folder.new_part()?;
        let file = BufWriter::with_capacity(64 << 10, file);
        let sink = match path.rsplit('/').next().and_then(|name| name.rsplit_once('.')) {
            Some((title, extension)) if extension.eq_ignore_ascii_case("epub") => Sink::Book(Box::new(
                Epub::new(file, title, began).map_err(|cause| folder.error("write", &path, &cause))?,
            )),
            _ => Sink::Plain(file),
        };
        Ok(Self { folder, job, path, part, sink, heading: None, len: 0, parts: 0, pieces: Vec::new(), torn: false })
    }

    pub fn add(&mut self, part: JoinPart) -> Result<(), Error> {
        self.parts += 1;
        self.try_add(part).map_err(|cause| self.folder.error("write", &self.path, &cause))
    }

    fn try_add(&mut self, part: JoinPart) -> io::Result<()> {
        let file = match (&mut self.sink, &part.body) {
            (Sink::Book(book), PartBody::Text(text)) => return book.part(part.heading.as_deref(), text),
            (Sink::Book(_), PartBody::Piece(_)) => return Err(io::Error::other("a join into a book needs `text`")),
            (Sink::Plain(file), _) => file,
        };
        let mut put = |text: &str| file.write_all(text.as_bytes()).map(|()| self.len += text.len() as u64);
        if let Some(heading) = part.heading.filter(|heading| self.heading.as_ref() != Some(heading)) {
            [if self.parts > 1 { "\n" } else { "" }, &heading, "\n\n"].into_iter().try_for_each(&mut put)?;
            self.heading = Some(heading);
        }
        match part.body {
            PartBody::Text(text) => {
                [text.as_str(), if text.ends_with('\n') { "" } else { "\n" }].into_iter().try_for_each(put)
            }
            PartBody::Piece(piece) => {
                let path = piece_path(self.job, &piece);
                let copied = match self.folder.store.open(&path) {
                    Ok(mut source) => copy_digesting(&mut source, file)?,
                    Err(_) => Digest::default(),
                };
                if copied != piece {
                    self.torn = true;
                    self.folder.store.remove(&path)?;
                }
                self.pieces.push((self.len, copied));
                self.len += copied.len;
                Ok(())
            }
        }
    }

    pub fn finish(self, durable: bool) -> Result<Part, Error> {
        let close = || {
            let file = match self.sink {
                Sink::Plain(file) => file,
                Sink::Book(book) => book.finish()?,
            };
            let file = file.into_inner().map_err(io::IntoInnerError::into_error)?;
            if durable {
                file.sync_data()?;
            }
            Digest::of(File::open(self.folder.local(&self.part))?)
        };
        let digest = close().map_err(|cause| self.folder.error("write", &self.path, &cause))?;
        Ok(Part { path: self.part, digest })
    }
}

/// Cuts a joined file back into the pieces that are still intact in it.
pub(crate) fn split(folder: &Folder, job: u64, (path, pieces): &Layout) -> Result<(), Error> {
    let Ok(mut joined) = folder.store.open(path) else { return Ok(()) };
    let mut at = 0;
    for (offset, piece) in pieces {
        let target = piece_path(job, piece);
        if folder.len(&target)? == Some(piece.len) {
            continue;
        }
        let (part, mut file) = folder.new_part()?;
        let mut cut = || {
            io::copy(&mut joined.by_ref().take(offset - at), &mut io::sink())?;
            at = offset + piece.len;
            if copy_digesting(&mut joined.by_ref().take(piece.len), &mut file)? == *piece {
                folder.store.prepare(&target)?;
                folder.store.place(&folder.local(&part), &target, true)?;
            }
            Ok(())
        };
        cut().map_err(|cause| folder.error("take the parts of", path, &cause))?;
    }
    Ok(())
}

fn copy_digesting(from: &mut impl Read, to: &mut impl Write) -> io::Result<Digest> {
    let (mut digester, mut buffer) = (Digester::default(), vec![0; 128 << 10]);
    loop {
        match from.read(&mut buffer)? {
            0 => return Ok(digester.finish()),
            read => to.write_all(&buffer[..read]).map(|()| digester.update(&buffer[..read]))?,
        }
    }
}
