//! File names that are valid on Linux, macOS and Windows, and paths that stay inside the output folder.

use std::borrow::Cow;

use icu_normalizer::DecomposingNormalizerBorrowed;
use percent_encoding::percent_decode_str;
use twox_hash::XxHash3_64;
use url::Url;

const MAX_NAME_BYTES: usize = 255;
const MAX_EXTENSION_BYTES: usize = 16;

/// A value inside a path template. It adds no folder and names no parent.
pub(crate) fn segment(value: &str) -> Cow<'_, str> {
    if matches!(value, "." | "..") {
        Cow::Borrowed("_")
    } else if value.chars().any(|letter| stand_in(letter) != letter) {
        Cow::Owned(value.chars().map(stand_in).collect())
    } else {
        Cow::Borrowed(value)
    }
}

/// A rendered path as a relative one with `/` between valid names, or why it cannot be one.
pub(crate) fn clean_path(rendered: &str) -> Result<String, String> {
    const SEPARATORS: [char; 2] = ['/', '\\'];
    let refuse = |reason: &str| Err(format!("the path {rendered:?} {reason}"));
    if matches!(rendered.as_bytes(), [b'/' | b'\\', ..] | [b'a'..=b'z' | b'A'..=b'Z', b':', b'/' | b'\\', ..]) {
        return refuse("is absolute, or starts with an empty value; write it relative to the output folder (-o)");
    }
    if rendered.rsplit(SEPARATORS).next().is_none_or(|last| matches!(last.trim(), "" | ".")) {
        return refuse("does not end in a file name");
    }
    let mut path = String::with_capacity(rendered.len());
    for name in rendered.split(SEPARATORS).filter(|name| !matches!(*name, "" | ".")) {
        if name == ".." {
            return refuse("has `..`, but nothing is written outside the output folder; choose the folder with -o");
        }
        push_name(&mut path, name);
    }
    Ok(path)
}

/// The path with `tag` before its extension: `a (2).tar.gz`, `rows.previous.csv`.
pub(crate) fn tagged(path: &str, tag: &str) -> String {
    extended(path, tag, "")
}

/// The path with `suffix` after its extension: `a.jpg.part`.
pub(crate) fn suffixed(path: &str, suffix: &str) -> String {
    extended(path, "", suffix)
}

/// A form that is equal for paths which some file system takes for the same: letter case and composition aside.
pub(crate) fn fold(path: &str) -> String {
    if path.is_ascii() {
        return path.to_ascii_lowercase();
    }
    // Through upper case, so that `ς` meets `σ` and `ß` meets `ss`.
    let cased = path.chars().flat_map(char::to_lowercase).flat_map(char::to_uppercase).flat_map(char::to_lowercase);
    DecomposingNormalizerBorrowed::new_nfd().normalize_iter(cased).collect()
}

/// Where a crawled page is kept: `host/folders/name.ext`. Pages always end in `.ext` and folders never do,
/// so a page cannot take a name that a folder needs later.
pub(crate) fn page_path(url: &Url, ext: &str) -> String {
    let host = url.host_str().unwrap_or_default();
    let mut path = String::new();
    push_name(&mut path, &url.port().map_or_else(|| host.to_owned(), |port| format!("{host}_{port}")));

    let (folders, page) = url.path().rsplit_once('/').unwrap_or_default();
    for folder in folders.split('/').filter(|folder| !folder.is_empty()) {
        let mut name = String::new();
        push_name(&mut name, &unescaped(folder));
        if without_extension(&name, &["html", "md", ext]) != name {
            name = suffixed(&name, "_");
        }
        push_name(&mut path, &name);
    }

    let page = unescaped(page);
    let stem = Some(without_extension(&page, &["html", "htm", ext])).filter(|stem| !stem.is_empty()).unwrap_or("index");
    match url.query().filter(|query| !query.is_empty()) {
        Some(query) => push_name(&mut path, &format!("{stem}@{}.{ext}", unescaped(query))),
        None => push_name(&mut path, &format!("{stem}.{ext}")),
    }
    path
}

/// Escapes that are not UTF-8 stay as they are, which keeps such names apart.
fn unescaped(text: &str) -> Cow<'_, str> {
    percent_decode_str(text).decode_utf8().unwrap_or(Cow::Borrowed(text))
}

fn without_extension<'a>(name: &'a str, extensions: &[&str]) -> &'a str {
    match name.rsplit_once('.') {
        Some((stem, found)) if extensions.iter().any(|extension| extension.eq_ignore_ascii_case(found)) => stem,
        _ => name,
    }
}

/// Forbidden punctuation becomes its full-width twin, so a name reads the same and `a/b` stays apart from `a:b`.
fn stand_in(letter: char) -> char {
    match letter {
        '/' => '／',
        '\\' => '＼',
        ':' => '：',
        '*' => '＊',
        '?' => '？',
        '"' => '＂',
        '<' => '＜',
        '>' => '＞',
        '|' => '｜',
        '\t' | '\n' | '\r' => ' ',
        // Direction overrides can disguise an extension, and macOS refuses non-characters.
        '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fdd0}'..='\u{fdef}' | '\u{fffe}' | '\u{ffff}' => '_',
        _ if letter.is_control() => '_',
        _ => letter,
    }
}

/// Appends one name to a path, made valid.
fn push_name(path: &mut String, raw: &str) {
    if !path.is_empty() {
        path.push('/');
    }
    let start = path.len();
    let name = segment(raw);
    // Windows drops trailing dots and spaces.
    let name = name.trim_start().trim_end_matches(|letter: char| letter == '.' || letter.is_whitespace());
    // With no leading dot, no result is hidden, and none lands in `.dipnet`, `.git` or `.profile`.
    if name.is_empty() || name.starts_with('.') || is_device(name) {
        path.push('_');
    }
    path.push_str(name);
    if path.len() - start > MAX_NAME_BYTES {
        *path = extended(path, "", "");
    }
}

/// Whether Windows reserves the name, as it does with any extension.
fn is_device(name: &str) -> bool {
    let stem = name.split('.').next().unwrap_or(name).trim_end();
    let among = |text: &str, names: &[&str]| names.iter().any(|name| name.eq_ignore_ascii_case(text));
    among(stem, &["con", "prn", "aux", "nul", "conin$", "conout$"])
        || stem.split_at_checked(3).is_some_and(|(port, number)| {
            among(port, &["com", "lpt"]) && matches!(number.parse(), Ok('0'..='9' | '¹' | '²' | '³'))
        })
}

/// Adds text around the extension. A name that would be too long is cut, and gains a hash of the whole
/// so that names which differ only in the lost part stay apart.
fn extended(path: &str, tag: &str, suffix: &str) -> String {
    let (folder, name) = path.split_at(path.rfind('/').map_or(0, |slash| slash + 1));
    let (stem, extension) = name.split_at(extension_start(name));
    let room = MAX_NAME_BYTES.saturating_sub(tag.len() + extension.len() + suffix.len());
    if stem.len() <= room {
        return [folder, stem, tag, extension, suffix].concat();
    }
    let mark = format!("~{:08x}", XxHash3_64::oneshot(name.as_bytes()) >> 32);
    let kept = &stem[..stem.floor_char_boundary(room.saturating_sub(mark.len()))];
    [folder, kept, &mark, tag, extension, suffix].concat()
}

/// Where the extension's dot is, with `.tar.gz` taken as one; the name's length if it has none.
fn extension_start(name: &str) -> usize {
    match name.rsplit_once('.') {
        Some((stem, extension))
            if !stem.is_empty()
                && (1..=MAX_EXTENSION_BYTES).contains(&extension.len())
                && extension.bytes().all(|byte| byte.is_ascii_alphanumeric()) =>
        {
            without_extension(stem, &["tar"]).len()
        }
        _ => name.len(),
    }
}

#[cfg(test)]
mod tests;
