use std::io::Cursor;
use std::process::Command;

use super::*;

fn book(title: &str, parts: &[(Option<&str>, &str)]) -> Vec<u8> {
    let mut epub = Epub::new(Cursor::new(Vec::new()), title, 1_700_000_000_123).unwrap();
    parts.iter().for_each(|(heading, text)| epub.part(*heading, text).unwrap());
    epub.finish().unwrap().into_inner()
}

fn awkward_book() -> Vec<u8> {
    let long = "很长的一段。\n".repeat(12_000);
    let (first, second) = (Some("第一章 <上> & 下"), Some("第二章"));
    let parts = [
        (None, "序"),
        (first, "一\r\n\r\n　　二]]>\0\u{ffff}。"),
        (first, "三"),
        (Some("\x01 "), "四"),
        (second, &long),
    ];
    book("书 & <名>", &parts)
}

#[test]
fn headings_open_chapters_and_long_ones_are_split() {
    let mut zip = zip::ZipArchive::new(Cursor::new(awkward_book())).unwrap();
    let mut file = |name: &str| io::read_to_string(zip.by_name(&format!("book/{name}")).unwrap()).unwrap();
    let chapter =
        "<h2>第一章 &lt;上&gt; &amp; 下</h2>\n<p>一</p>\n<p>　　二]]&gt;。</p>\n<p>三</p>\n<p>四</p>\n</body>";
    assert!(file("2.xhtml").contains(chapter), "{}", file("2.xhtml"));
    assert_eq!((file("3.xhtml") + &file("4.xhtml")).matches("<p>很长的一段。</p>").count(), 12_000);
    assert_eq!(file("contents.xhtml").matches("<li>").count(), 3);
    assert_eq!(file("package.opf").matches("<itemref").count(), 4);
}

#[test]
#[ignore = "needs epubcheck"]
fn books_pass_epubcheck() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("book.epub");
    for bytes in [awkward_book(), book("", &[])] {
        std::fs::write(&path, bytes).unwrap();
        // Debian's `epubcheck` is a bare jar, which runs by name only where the kernel knows that format.
        let check = Command::new("java").args(["-jar", "/usr/bin/epubcheck", "--failonwarnings"]).arg(&path).output();
        let check = check.expect("Java and epubcheck are installed");
        assert!(check.status.success(), "{}", String::from_utf8_lossy(&check.stderr));
    }
}
