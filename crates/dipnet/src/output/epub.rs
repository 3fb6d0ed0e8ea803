//! An EPUB 3 book, written as its parts arrive. Only the headings stay in memory.

use std::fmt::{self, Display};
use std::io::{self, Seek, Write};

use twox_hash::XxHash3_128;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

/// A chapter goes on in another file past this size, since e-readers load a file whole.
const PAGE_BYTES: usize = 256 << 10;
const XML: &str = r#"<?xml version="1.0" encoding="UTF-8"?>"#;
const CONTAINER: &str = r#"<container version="1.0" xmlns="urn:oasis:names:tc:opendocument:xmlns:container">
<rootfiles><rootfile full-path="book/package.opf" media-type="application/oebps-package+xml"/></rootfiles>
</container>"#;

pub(crate) struct Epub<W: Write + Seek> {
    zip: ZipWriter<W>,
    title: String,
    modified: jiff::Timestamp,
    /// Each chapter's heading and the number of its first file.
    chapters: Vec<(String, usize)>,
    /// How many files of text are written.
    pages: usize,
    /// The markup of the next.
    page: String,
    /// Of all the text. It identifies the book, so two with one title stay apart in a library.
    digest: XxHash3_128,
}

impl<W: Write + Seek> Epub<W> {
    pub(crate) fn new(out: W, title: &str, began_ms: i64) -> io::Result<Self> {
        let mut zip = ZipWriter::new(out);
        zip.start_file("mimetype", SimpleFileOptions::default().compression_method(CompressionMethod::Stored))?;
        zip.write_all(b"application/epub+zip")?;
        Ok(Self {
            zip,
            title: label(title).unwrap_or("Untitled").to_owned(),
            modified: jiff::Timestamp::from_millisecond(began_ms).unwrap_or_default(),
            chapters: Vec::new(),
            pages: 0,
            page: String::new(),
            digest: XxHash3_128::new(),
        })
    }

    /// Adds text, a paragraph for each line. A heading that differs from the last opens a chapter.
    pub(crate) fn part(&mut self, heading: Option<&str>, text: &str) -> io::Result<()> {
        match (heading.and_then(label), self.chapters.last()) {
            (Some(heading), Some((current, _))) if heading == current => {}
            (Some(heading), _) => self.open_chapter(heading)?,
            (None, None) => self.open_chapter(&self.title.clone())?,
            (None, Some(_)) => {}
        }
        for line in text.split(['\n', '\r']).filter_map(label) {
            if self.page.len() >= PAGE_BYTES {
                self.close_page()?;
            }
            self.push("p", line);
        }
        Ok(())
    }

    pub(crate) fn finish(mut self) -> io::Result<W> {
        // A book must have a chapter.
        self.part(None, "")?;
        self.close_page()?;
        let id = format!("urn:dipnet:{:032x}", self.digest.finish_128());
        self.add("META-INF/container.xml", CONTAINER)?;
        self.add("book/contents.xhtml", &self.contents())?;
        self.add("book/contents.ncx", &self.legacy_contents(&id))?;
        self.add("book/package.opf", &self.package(&id))?;
        Ok(self.zip.finish()?)
    }

    fn open_chapter(&mut self, heading: &str) -> io::Result<()> {
        self.close_page()?;
        self.chapters.push((heading.to_owned(), self.pages + 1));
        self.push("h2", heading);
        Ok(())
    }

    fn push(&mut self, tag: &str, text: &str) {
        use fmt::Write;
        writeln!(self.page, "<{tag}>{}</{tag}>", Escaped(text)).ok();
    }

    fn close_page(&mut self) -> io::Result<()> {
        let Some((heading, _)) = self.chapters.last() else { return Ok(()) };
        let page = xhtml(heading, &self.page);
        self.digest.write(page.as_bytes());
        self.page.clear();
        self.pages += 1;
        self.add(&format!("book/{}.xhtml", self.pages), &page)
    }

    fn add(&mut self, path: &str, xml: &str) -> io::Result<()> {
        self.zip.start_file(path, SimpleFileOptions::default().compression_level(Some(2)))?;
        write!(self.zip, "{XML}\n{xml}\n")
    }

    fn contents(&self) -> String {
        let entry =
            |(heading, page): &(String, usize)| format!("<li><a href=\"{page}.xhtml\">{}</a></li>\n", Escaped(heading));
        let entries: String = self.chapters.iter().map(entry).collect();
        xhtml(&self.title, &format!("<nav epub:type=\"toc\"><ol>\n{entries}</ol></nav>\n"))
    }

    /// The table of contents that EPUB 2 readers look for.
    fn legacy_contents(&self, id: &str) -> String {
        let entry = |(heading, page): &(String, usize)| {
            let label = format!("<navLabel><text>{}</text></navLabel>", Escaped(heading));
            format!("<navPoint id=\"p{page}\">{label}<content src=\"{page}.xhtml\"/></navPoint>\n")
        };
        format!(
            r#"<ncx version="2005-1" xmlns="http://www.daisy.org/z3986/2005/ncx/">
<head><meta name="dtb:uid" content="{id}"/></head>
<docTitle><text>{title}</text></docTitle>
<navMap>
{entries}</navMap>
</ncx>"#,
            title = Escaped(&self.title),
            entries = self.chapters.iter().map(entry).collect::<String>(),
        )
    }

    fn package(&self, id: &str) -> String {
        let item =
            |page| format!("<item id=\"p{page}\" href=\"{page}.xhtml\" media-type=\"application/xhtml+xml\"/>\n");
        format!(
            r#"<package version="3.0" unique-identifier="id" xmlns="http://www.idpf.org/2007/opf">
<metadata xmlns:dc="http://purl.org/dc/elements/1.1/">
<dc:identifier id="id">{id}</dc:identifier>
<dc:title>{title}</dc:title>
<dc:language>und</dc:language>
<meta property="dcterms:modified">{modified:.0}</meta>
</metadata>
<manifest>
<item id="contents" href="contents.xhtml" media-type="application/xhtml+xml" properties="nav"/>
<item id="ncx" href="contents.ncx" media-type="application/x-dtbncx+xml"/>
{items}</manifest>
<spine toc="ncx">
{spine}</spine>
</package>"#,
            title = Escaped(&self.title),
            modified = self.modified,
            items = (1..=self.pages).map(item).collect::<String>(),
            spine = (1..=self.pages).map(|page| format!("<itemref idref=\"p{page}\"/>\n")).collect::<String>(),
        )
    }
}

fn xhtml(title: &str, body: &str) -> String {
    format!(
        r#"<!DOCTYPE html>
<html xmlns="http://www.w3.org/1999/xhtml" xmlns:epub="http://www.idpf.org/2007/ops">
<head><title>{}</title></head>
<body>
{body}</body>
</html>"#,
        Escaped(title)
    )
}

/// The text, unless nothing of it would show. Leading space stays, as Chinese paragraphs are indented with it.
fn label(text: &str) -> Option<&str> {
    Some(text.trim_end_matches(|letter: char| letter.is_whitespace() || is_forbidden(letter)))
        .filter(|text| !text.is_empty())
}

/// Whether XML 1.0 has no way to write the character.
fn is_forbidden(letter: char) -> bool {
    matches!(letter, '\0'..='\x08' | '\x0b' | '\x0c' | '\x0e'..='\x1f' | '\u{fffe}' | '\u{ffff}')
}

/// Text as XML content, less the characters that XML forbids.
struct Escaped<'a>(&'a str);

impl Display for Escaped<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.0.split(is_forbidden).try_for_each(|text| out.write_str(&quick_xml::escape::partial_escape(text)))
    }
}

#[cfg(test)]
mod tests;
