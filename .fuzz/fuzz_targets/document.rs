//! Any text can be read as XML and as HTML, and each of its nodes in every way.
#![no_main]

use std::sync::Arc;

use dipnet_html::{Selection, scan_page};
use encoding_rs::GBK;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let url = Arc::new("http://site.test/a/b".parse().unwrap());
    scan_page(text, &url, GBK);
    for parse in [Selection::parse_xml, Selection::parse_html] {
        let Ok(document) = parse(text, url.clone(), GBK) else { continue };
        let nodes = document.xpath("/ | //node() | //@*").unwrap();
        for node in nodes.iter().take(16).chain(nodes.without("b, td").unwrap().nth(0)) {
            drop((node.text(), node.paragraphs(), node.html(), node.markdown(), node.link(), node.attrs()));
        }
    }
});
