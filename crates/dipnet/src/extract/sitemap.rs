//! Reads sitemaps: XML lists and indexes, RSS and Atom feeds, and plain text, gzipped or not.

use std::io::Read;

use flate2::read::MultiGzDecoder;
use quick_xml::events::{BytesStart, Event};
use quick_xml::{Reader, XmlVersion};
use url::Url;

use super::text;
use crate::FaultKind;
use crate::fault::Fault;

/// Above the 50 MiB and 50,000 URLs that the protocol allows, since real sitemaps pass them.
const SIZE_LIMIT: u64 = 64 << 20;
const URL_LIMIT: usize = 500_000;
const DEPTH_LIMIT: usize = 64;

/// What one sitemap lists.
#[derive(Debug, Default)]
pub(crate) struct Sitemap {
    pub pages: Vec<Url>,
    pub sitemaps: Vec<Url>,
}

/// Reads the sitemap found at `base`. Entries that are no web URLs are passed over.
pub(crate) fn read(body: &[u8], base: &Url) -> Result<Sitemap, Fault> {
    let unpacked = body.starts_with(b"\x1f\x8b").then(|| gunzip(body)).transpose()?;
    let (text, _) = text::decode(unpacked.as_deref().unwrap_or(body), None, None, Some(base));
    let mut sitemap = Sitemap::default();
    if text.trim_start().starts_with('<') {
        sitemap.read_xml(&text, base)?;
    } else {
        for line in text.split(['\n', '\r']) {
            sitemap.add(Listed::Page, Url::parse(line.trim()).ok())?;
        }
    }
    Ok(sitemap)
}

fn gunzip(body: &[u8]) -> Result<Vec<u8>, Fault> {
    let mut unpacked = Vec::new();
    let read = MultiGzDecoder::new(body).take(SIZE_LIMIT + 1).read_to_end(&mut unpacked);
    match read.map_err(|cause| Fault::new(FaultKind::Decode, format!("the sitemap's gzip data is damaged: {cause}")))? {
        length if length as u64 > SIZE_LIMIT => Err(too_large(format!("{} MiB unpacked", SIZE_LIMIT >> 20))),
        _ => Ok(unpacked),
    }
}

fn too_large(limit: String) -> Fault {
    Fault::new(FaultKind::TooLarge, format!("the sitemap passes the limit of {limit}"))
}

#[derive(Clone, Copy)]
enum Listed {
    Page,
    Sitemap,
}

impl Sitemap {
    fn add(&mut self, listed: Listed, url: Option<Url>) -> Result<(), Fault> {
        let list = match listed {
            Listed::Page => &mut self.pages,
            Listed::Sitemap => &mut self.sitemaps,
        };
        list.extend(url.filter(|url| matches!(url.scheme(), "http" | "https")));
        if list.len() > URL_LIMIT { Err(too_large(format!("{URL_LIMIT} URLs"))) } else { Ok(()) }
    }

    /// Goes by local names and nesting, since real sitemaps get their namespaces wrong.
    fn read_xml(&mut self, text: &str, base: &Url) -> Result<(), Fault> {
        let resolve = |link: &str| Some(link.trim()).filter(|link| !link.is_empty()).and_then(|it| base.join(it).ok());
        let mut reader = Reader::from_str(text.trim_start());
        let config = reader.config_mut();
        (config.allow_dangling_amp, config.expand_empty_elements) = (true, true);
        let mut open: Vec<BytesStart> = Vec::new();
        let mut content = String::new();
        loop {
            match reader.read_event().map_err(|cause| not_a_sitemap(&format!("its XML is damaged: {cause}")))? {
                Event::Start(element) => {
                    let name = element.local_name().into_inner();
                    if open.is_empty() && !matches!(name, "urlset" | "sitemapindex" | "rss" | "feed" | "RDF") {
                        return Err(not_a_sitemap("it is a web page, or XML of another kind"));
                    } else if open.len() == DEPTH_LIMIT {
                        return Err(too_large(format!("{DEPTH_LIMIT} nested elements")));
                    }
                    open.push(element);
                    content.clear();
                }
                Event::Text(text) => content.push_str(&text),
                Event::CData(text) => content.push_str(&text),
                Event::GeneralRef(name) => {
                    let written = format!("&{};", &*name);
                    content.push_str(&quick_xml::escape::unescape(&written).unwrap_or(written.as_str().into()));
                }
                Event::End(_) => {
                    let (Some(element), Some(parent)) = (open.pop(), open.last()) else { return Ok(()) };
                    match (parent.local_name().into_inner(), element.local_name().into_inner()) {
                        ("url", "loc") | ("item", "link") => self.add(Listed::Page, resolve(&content))?,
                        ("sitemap", "loc") => self.add(Listed::Sitemap, resolve(&content))?,
                        ("entry", "link") if attribute(&element, "rel").is_none_or(|rel| rel == "alternate") => {
                            self.add(Listed::Page, attribute(&element, "href").and_then(|href| resolve(&href)))?;
                        }
                        _ => {}
                    }
                }
                Event::Eof => return Err(not_a_sitemap("its XML ends early")),
                _ => {}
            }
        }
    }
}

fn attribute(element: &BytesStart, name: &str) -> Option<String> {
    Some(element.try_get_attribute(name).ok()??.normalized_value(XmlVersion::default()).ok()?.into_owned())
}

fn not_a_sitemap(why: &str) -> Fault {
    Fault::new(FaultKind::Content, format!("the reply is no sitemap: {why}"))
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    fn listed(body: &[u8]) -> Result<[String; 2], FaultKind> {
        let sitemap = read(body, &Url::parse("http://s/map").unwrap()).map_err(|fault| fault.kind)?;
        Ok([sitemap.pages, sitemap.sitemaps].map(|urls| urls.iter().map(Url::as_str).collect::<Vec<_>>().join(" ")))
    }

    fn gzip(bytes: &[u8]) -> Vec<u8> {
        let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        encoder.write_all(bytes).unwrap();
        encoder.finish().unwrap()
    }

    #[test]
    fn every_format_is_read_packed_or_not() {
        let cases = [
            ("\u{feff}http://s/a\r\n\r\n# note\r\n http://s/b \nftp://s/c", ["http://s/a http://s/b", ""]),
            (
                "\n<?xml version='1.0'?><urlset><url><loc>\n/a?b&amp;c&#61;1&d </loc></url></urlset>",
                ["http://s/a?b&c=1&d", ""],
            ),
            (
                "<x:urlset><x:url><x:loc><![CDATA[/a]]></x:loc><i:image><i:loc>/i</i:loc></i:image></x:url></x:urlset>",
                ["http://s/a", ""],
            ),
            ("<urlset><url><loc/></url></urlset><!-- cached --> junk", ["", ""]),
            ("<sitemapindex><sitemap><loc>http://s/1.gz</loc></sitemap></sitemapindex>", ["", "http://s/1.gz"]),
            ("<rss><channel><link>/</link><item><link>/a</link></item></channel></rss>", ["http://s/a", ""]),
            (
                "<feed><entry><link rel='edit' href='/e'/><link href='/a?b&amp;c'/></entry></feed>",
                ["http://s/a?b&c", ""],
            ),
        ];
        for (text, expected) in cases {
            assert_eq!(listed(text.as_bytes()).unwrap(), expected, "{text}");
            assert_eq!(listed(&gzip(text.as_bytes())).unwrap(), expected, "{text}");
        }
    }

    #[test]
    fn what_is_no_whole_sitemap_is_refused() {
        let cases = [
            (b"<!doctype html><html>Not found".to_vec(), FaultKind::Content),
            (b"<urlset><url><loc>/a</loc>".to_vec(), FaultKind::Content),
            (gzip(b"<urlset/>")[..15].to_vec(), FaultKind::Decode),
            ("<urlset>".repeat(100).into_bytes(), FaultKind::TooLarge),
            (gzip(&[b' '; 1 << 20]).repeat(65), FaultKind::TooLarge),
        ];
        for (body, expected) in cases {
            assert_eq!(listed(&body), Err(expected));
        }
    }
}
