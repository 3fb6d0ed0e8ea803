//! Any text, taken as XPath or as CSS, gives a result or an error.
#![no_main]

use std::sync::{Arc, LazyLock};

use dipnet_html::Selection;

static CONTEXTS: LazyLock<Selection> = LazyLock::new(|| {
    let page = "<p id=a class='b c' lang=en>1<b>2.5</b><!--c--><table><tr><td><a href=x>名</a><td></table><svg><g/>";
    let url = Arc::new("http://site.test/".parse().unwrap());
    Selection::parse_html(page, url, encoding_rs::UTF_8).unwrap().xpath("/ | //p | //@href | //b/text()").unwrap()
});

libfuzzer_sys::fuzz_target!(|query: &str| {
    for found in [CONTEXTS.xpath(query), CONTEXTS.css(query), CONTEXTS.without(query)].into_iter().flatten() {
        drop((found.texts(), found.links(), found.html()));
    }
});
