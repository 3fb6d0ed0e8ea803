//! The name that a browser would save a reply under, and whether the content is what a name promises.

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use encoding_rs::Encoding;
use percent_encoding::percent_decode;
use url::Url;

use super::header::parameters;
use super::sniff::{Content, is_message, sniff};
use super::text;
use crate::fault::{Fault, FaultKind, Retry};

/// Extensions of images, media, PDFs and archives.
const PROMISING: &str = "jpg jpeg jpe jfif png apng gif webp avif heic heif jxl bmp ico tif tiff psd svg \
    mp3 m4a aac flac ogg oga opus wav wma mp4 m4v m4s ts mkv webm mov avi flv wmv mpg mpeg 3gp pdf \
    zip rar 7z tar gz tgz bz2 xz zst iso dmg jar apk whl deb rpm epub docx xlsx pptx";

/// Fails if the name promises an image, media file, PDF or archive, and the content is a page, JSON or nothing.
pub(crate) fn check_promise(path: &str, first_bytes: &[u8]) -> Result<(), Fault> {
    let promised = extension(path).map(str::to_ascii_lowercase);
    let Some(promised) = promised.filter(|found| PROMISING.split(' ').any(|known| known == found)) else {
        return Ok(());
    };
    let found = match (sniff(first_bytes), promised.as_str()) {
        // `.ts` is TypeScript as well as video.
        (Content::Blank | Content::Xml, "ts") | (Content::Xml, "svg") => return Ok(()),
        (Content::Blank, _) => "nothing",
        (Content::Html, _) => "a web page",
        (Content::Xml, _) => "an XML document",
        (Content::Json, _) => "JSON",
        (Content::Unknown, promised) if !matches!(promised, "ts" | "svg") && is_message(first_bytes) => "a message",
        _ => return Ok(()),
    };
    let message = format!("expected a .{promised} file, but the server sent {found}; it may want a Referer or a login");
    Err(Fault::new(FaultKind::Content, message).retry(Retry::Passing))
}

/// A name's extension. The end of `2301.12345` or `a.jpg!small` is none.
pub(super) fn extension(name: &str) -> Option<&str> {
    let (_, end) = name.rsplit_once('.')?;
    let is_word = end.len() <= 10 && end.bytes().all(|byte| byte.is_ascii_alphanumeric());
    (is_word && end.bytes().any(|byte| byte.is_ascii_alphabetic())).then_some(end)
}

/// The name in `Content-Disposition`, else the URL's last segment. It holds no folder.
pub(super) fn suggested(
    disposition: Option<&[u8]>,
    url: &Url,
    content_type: Option<&str>,
    forced: Option<&'static Encoding>,
) -> String {
    // Names are UTF-8 even on most sites whose pages are not.
    let decode = |bytes: &[u8]| match std::str::from_utf8(bytes) {
        Ok(name) => name.to_owned(),
        Err(_) => text::decode(bytes, content_type.filter(|value| !says_utf8(value)), forced, Some(url)).0.into_owned(),
    };
    let unescape = |bytes: &[u8]| decode(&percent_decode(bytes).collect::<Vec<u8>>());
    let from_header = disposition.and_then(|value| {
        let parameters: Vec<_> = parameters(value).collect();
        let get = |name: &str| parameters.iter().find(|(key, _)| key.eq_ignore_ascii_case(name.as_bytes()));
        let get = |name: &str| get(name).map(|(_, value)| value.as_slice()).filter(|value| !value.is_empty());
        let pieces = (0..).map_while(|n| get(&format!("filename*{n}*")).or_else(|| get(&format!("filename*{n}"))));
        let extended = get("filename*").map_or_else(|| pieces.collect::<Vec<_>>().concat(), <[u8]>::to_vec);
        let name = with_charset(&extended)
            .or_else(|| get("filename").map(|plain| encoded_words(plain).unwrap_or_else(|| unescape(plain))))
            .unwrap_or_else(|| unescape(&extended));
        without_folders(&name)
    });
    let from_url = || url.path_segments()?.rev().find_map(|segment| without_folders(&unescape(segment.as_bytes())));
    from_header.or_else(from_url).unwrap_or_else(|| "index".to_owned())
}

/// A name is too short to contradict this label, which frameworks add to every reply.
fn says_utf8(content_type: &str) -> bool {
    content_type.to_ascii_lowercase().contains("utf")
}

/// Reads `UTF-8'en'%E4%B8%AD.jpg` (RFC 8187).
fn with_charset(value: &[u8]) -> Option<String> {
    let mut parts = value.splitn(3, |&byte| byte == b'\'');
    let (encoding, name) = (Encoding::for_label_no_replacement(parts.next()?)?, parts.nth(1)?);
    let bytes: Vec<u8> = percent_decode(name).collect();
    let name = encoding.decode_without_bom_handling_and_without_replacement(&bytes)?;
    (!name.is_empty()).then(|| name.into_owned())
}

/// Reads `=?UTF-8?B?5Lit?=`, which is meant for mail (RFC 2047) but which browsers take.
fn encoded_words(value: &[u8]) -> Option<String> {
    let (mut rest, mut bytes, mut encoding) = (std::str::from_utf8(value).ok()?, Vec::new(), None);
    while let Some(word) = rest.trim_start().strip_prefix("=?") {
        let mut parts = word.splitn(3, '?');
        let (label, form, (data, after)) = (parts.next()?, parts.next()?, parts.next()?.split_once("?=")?);
        match form {
            "B" | "b" => STANDARD_NO_PAD.decode_vec(data.trim_end_matches('='), &mut bytes).ok()?,
            _ => bytes.extend(percent_decode(data.replace('%', "%25").replace('=', "%").replace('_', " ").as_bytes())),
        }
        (rest, encoding) = (after, Encoding::for_label_no_replacement(label.as_bytes()));
    }
    Some(format!("{}{rest}", encoding?.decode_without_bom_handling(&bytes).0))
}

/// A path gives its last part, while the slash in `AC/DC.mp3` is part of the name. `None` if nothing is left.
fn without_folders(name: &str) -> Option<String> {
    const SLASHES: [char; 2] = ['/', '\\'];
    let is_path = name.contains(":\\") || name.split(SLASHES).any(|part| matches!(part, "" | "." | ".."));
    let name = if is_path { name.rsplit(SLASHES).next()? } else { name };
    let name = name.trim().replace(|c: char| SLASHES.contains(&c) || c.is_control(), "_");
    name.contains(|c| c != '.').then_some(name)
}

/// The usual extension for a media type, for content that has no signature.
pub(super) fn extension_for(media_type: &str) -> Option<&'static str> {
    Some(match media_type {
        "text/html" | "application/xhtml+xml" => "html",
        "text/plain" => "txt",
        "text/css" => "css",
        "text/csv" => "csv",
        "text/tab-separated-values" => "tsv",
        "text/markdown" => "md",
        "text/calendar" => "ics",
        "text/vtt" => "vtt",
        "text/javascript" | "application/javascript" | "application/x-javascript" => "js",
        "application/x-ndjson" | "application/jsonl" => "jsonl",
        "application/vnd.apple.mpegurl" | "application/x-mpegurl" => "m3u8",
        "application/pdf" => "pdf",
        "application/zip" => "zip",
        "application/x-bittorrent" => "torrent",
        "image/jpeg" | "image/jpg" => "jpg",
        "image/png" => "png",
        "image/gif" => "gif",
        "image/webp" => "webp",
        "image/svg+xml" => "svg",
        "audio/mpeg" => "mp3",
        "video/mp4" => "mp4",
        "video/mp2t" => "ts",
        other if other.ends_with("json") => "json",
        other if other.ends_with("xml") => "xml",
        _ => return None,
    })
}
