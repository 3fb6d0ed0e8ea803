use encoding_rs::{GBK, UTF_8, UTF_16LE, WINDOWS_1252};

use super::{ATOM, FEED, html, url, xml};
use crate::{Selection, resolve, scan_page};

fn short(links: impl IntoIterator<Item = url::Url>) -> String {
    links.into_iter().map(|link| link.as_str().replace("http://site.test", "")).collect::<Vec<_>>().join(" ")
}

#[test]
fn an_element_gives_its_best_address() {
    for (markup, expected) in [
        ("<a id=x href=' b\n?c=1&amp;d=2&copy=3#e '>", "/a/b?c=1&d=2&copy=3#e"),
        ("<a id=x href=..\\b></a><base target=_top><base href=/base/in/>", "/base/b"),
        ("<a id=x href=''>", "/a/page?q=1"),
        ("<a id=x href='JavaScript:;'>", ""),
        ("<a id=x>", ""),
        ("<img id=x src=blank.gif data-src=real.jpg srcset='other.jpg 2x'>", "/a/real.jpg"),
        (
            "<img id=x src=small.jpg data-lazy=true srcset='w_1,h_1.jpg 100w,big,one.jpg 900w, c.jpg 300w'>",
            "/a/big,one.jpg",
        ),
        ("<img id=x src=real.jpg srcset='data:image/gif;base64,R0' data-src=''>", "/a/real.jpg"),
        ("<form id=x action=/send>", "/send"),
    ] {
        assert_eq!(short(html(markup).css("#x").unwrap().link()), expected, "{markup}");
    }
    assert_eq!(short(html("<p data-to=b>c").xpath("//@data-to | //p/text()").unwrap().links()), "/a/b /a/c");
}

#[test]
fn feeds_give_their_links() {
    let links = |document: &Selection, selector| short(document.css(selector).unwrap().links());
    assert_eq!(links(&xml(FEED), "item, enclosure, atom|link, title"), "/self /1?a=1&copy=2 /a/1.mp3");
    assert_eq!(links(&xml(ATOM), "entry"), "/blog/post");
    assert_eq!(links(&xml(FEED).css("description").unwrap().parsed().unwrap(), "p > a"), "/a/more");
}

#[test]
fn only_the_query_is_in_the_encoding_of_the_page() {
    for (encoding, expected) in [
        (GBK, "/%E4%B8%AD?q=%D6%D0#%E4%B8%AD"),
        (WINDOWS_1252, "/%E4%B8%AD?q=%26%2320013%3B#%E4%B8%AD"),
        (UTF_16LE, "/%E4%B8%AD?q=%E4%B8%AD#%E4%B8%AD"),
    ] {
        assert_eq!(short(resolve(&url(), "/中?q=中#中", encoding)), expected);
    }
}

#[test]
fn a_scan_finds_what_a_crawl_follows() {
    for (markup, expected) in [
        ("<a href=b#1><A HREF='b#2'><area href=/c><a href=mailto:x><a href='http://['><a name=d>", "/a/b /c"),
        ("<a href=b><base href=/base/><base href=/second/>", "/base/b"),
        ("<frame src=f><iframe src=i><a href=no></iframe><noscript><a href=n></noscript>", "/a/f /a/i /a/n"),
        ("<script>'<a href=no>'</script><!-- <a href=no> --><textarea><a href=no></textarea>", ""),
        ("<svg><style/><a href=s></svg><a href='?x=1&amp;y=&#50;'>", "/a/s /a/page?x=1&y=2"),
        ("<meta http-equiv=Refresh content=\"0; URL = 'next'\"><meta http-equiv=refresh content=5>", "/a/next"),
    ] {
        assert_eq!(short(scan_page(markup, &url(), UTF_8).links), expected, "{markup}");
    }
    let scan = |markup: &str| scan_page(markup, &url(), UTF_8);
    assert_eq!(
        scan("<svg><title>icon</title></svg><title> A &amp;\r\n<B> </title><title>2</title>").title.unwrap(),
        "A & <B>"
    );
    for (rules, nofollow) in [("noindex, NoFollow", true), ("none", true), ("noindex,max-image-preview: none", false)] {
        assert_eq!(scan(&format!("<meta name=ROBOTS content='{rules}'>")).nofollow, nofollow, "{rules}");
    }
}
