//! Replies kept under `--cache`, so that editing a job does not trouble the site.

use std::path::PathBuf;

use bytes::Bytes;

use serde::{Deserialize, Serialize};
use url::Url;

use super::harvest::Work;
use super::pass::Pass;
use crate::fault::Fault;
use crate::output::folder::{Folder, STATE};
use crate::request::Head;
use crate::stored::{encode, encode_onto, hash, mix};
use crate::{Error, FaultKind};

#[derive(Serialize, Deserialize)]
enum Kept {
    /// The body follows.
    Reply { url: Url, status: u16, headers: Vec<(Vec<u8>, Vec<u8>)>, public: bool, body_hash: u128 },
    /// A page that is not there, such as the one that ends a chain.
    Missing { status: u16, message: String },
}

pub(super) fn is_on(pass: &Pass) -> bool {
    pass.net.settings.cache == Some(true) && pass.folder.is_some()
}

/// What the request gave last time. An entry that cannot be read counts as none.
pub(super) fn load(pass: &Pass, work: &Work) -> Option<Result<(Head, Bytes), Fault>> {
    let bytes = Bytes::from(std::fs::read(place(pass, work).filter(|_| !pass.head.fresh)?.1).ok()?);
    match postcard::take_from_bytes(&bytes).ok()? {
        (Kept::Missing { status, message }, _) => Some(Err(Fault::new(FaultKind::Status, message).status(status))),
        (Kept::Reply { url, status, headers, public, body_hash }, body) => {
            let head = Head { url: url.into(), status, headers: headers.into_iter().collect(), public };
            (hash(body) == body_hash).then(|| Ok((head, bytes.slice_ref(body))))
        }
    }
}

pub(super) fn store(pass: &Pass, work: &Work, head: &Head, body: &[u8]) -> Result<(), Error> {
    let headers = head.headers.iter().map(|(name, value)| (name.to_vec(), value.to_vec())).collect();
    let (url, status, public) = (Url::clone(&head.url), head.status, head.public);
    write(pass, work, &[&encode(&Kept::Reply { url, status, headers, public, body_hash: hash(body) }), body])
}

/// Keeps the 404 that ended a chain. Other failures are asked for again.
pub(super) fn store_end(pass: &Pass, work: &Work, fault: &Fault) -> Result<(), Error> {
    let kept = Kept::Missing { status: fault.status.unwrap_or(404), message: fault.message.clone() };
    write(pass, work, &[&encode_onto(&kept, Vec::new())])
}

fn write(pass: &Pass, work: &Work, chunks: &[&[u8]]) -> Result<(), Error> {
    let Some((folder, path)) = place(pass, work) else { return Ok(()) };
    let part = folder.write_part(chunks, false)?;
    std::fs::create_dir_all(folder.state().join("cache"))
        .and_then(|()| std::fs::rename(folder.local(&part.path), &path))
        .map_err(|cause| Error::file("write", &path, &cause))
}

fn place<'a>(pass: &'a Pass, work: &Work) -> Option<(&'a Folder, PathBuf)> {
    let (folder, keys) = pass.folder.as_ref().zip(work.keys.as_ref()).filter(|_| is_on(pass))?;
    let headers = work.request.iter().flat_map(|request| &request.headers);
    let headers: Vec<_> = headers.map(|(name, value)| (name.as_str(), value.as_bytes())).collect();
    let (step, settings) = (pass.step(&work.task), &pass.net.settings);
    let render = step.render.as_ref().map(|render| (&render.wait_for, render.scroll));
    // A `key` stands for the URL only until the step is edited.
    let version = step.key.as_ref().map(|_| step.request_version);
    let cookies = settings.cookies.as_ref().map(|path| path.as_os_str().as_encoded_bytes());
    let key = mix(&[keys.request, hash(encode(&(headers, render, version, &settings.headers, cookies)))]);
    Some((folder, folder.local(&format!("{STATE}/cache/{key:032x}"))))
}
