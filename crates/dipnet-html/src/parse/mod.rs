//! Text to tree.

mod arena;
pub(crate) mod attributes;
mod direct;
mod draft;
pub(crate) mod entities;
mod general;
#[cfg(any(test, feature = "fuzzing"))]
pub(crate) mod reference;
mod search;
#[cfg(test)]
mod tests;
pub(crate) mod tokenizer;
mod xml;

use std::borrow::Cow;

use crate::Error;
use crate::tree::Tree;

pub(crate) const XHTML: &str = "http://www.w3.org/1999/xhtml";
/// Past about this depth, the inner half of the open elements is closed.
const MAX_DEPTH: usize = 512;
/// Positions in a page, and in the text that is made from it, must fit in 32 bits.
pub(crate) const MAX_LENGTH: usize = 256 << 20;

pub(crate) fn html(page: &str) -> Result<Tree, Error> {
    let page = prepare(page)?;
    direct::parse(&page).or_else(|direct::Unusual| general::parse(&page))
}

pub(crate) fn xml(page: &str) -> Result<Tree, Error> {
    Ok(xml::parse(&prepare(page)?))
}

/// The page with no byte order mark, and with `\n` for every line break.
fn prepare(page: &str) -> Result<Cow<'_, str>, Error> {
    if page.len() > MAX_LENGTH {
        let limit = MAX_LENGTH >> 20;
        return Err(Error::Limit(format!("a document of over {limit} MiB cannot be searched; save it as a file")));
    }
    let page = page.strip_prefix('\u{feff}').unwrap_or(page);
    let (mut unified, mut done) = (String::new(), 0);
    for at in memchr::memchr_iter(b'\r', page.as_bytes()) {
        unified.reserve(page.len() - done);
        unified.push_str(&page[done..at]);
        done = at + 1;
        if !page[done..].starts_with('\n') {
            unified.push('\n');
        }
    }
    Ok(if done == 0 { page.into() } else { (unified + &page[done..]).into() })
}
