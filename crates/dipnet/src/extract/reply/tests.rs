use super::*;

const JPEG: &[u8] = b"\xff\xd8\xff\xe0\0\x10JFIF";

fn reply(path: &str, headers: &[(&'static str, &[u8])], body: &[u8]) -> Reply {
    let url = Arc::new(format!("http://user:secret@127.0.0.1{path}").parse().unwrap());
    let head = Head { url, status: 200, headers: headers.iter().copied().collect(), public: false };
    Reply::new(head, Bytes::copy_from_slice(body), None)
}

#[test]
fn names_come_from_the_disposition_as_browsers_read_it() {
    let cases: [(&[u8], &str); 16] = [
        (b"attachment; filename=\"a;b \\\"c\\\".jpg\";", "a;b \"c\".jpg"),
        (b"inline;FILENAME = two words.jpg ; size=1", "two words.jpg"),
        (b"attachment filename=\"open.jpg", "open.jpg"),
        (b"attachment; filename*=UTF-8''%E4%B8%AD.jpg; filename=x.jpg", "中.jpg"),
        (b"attachment; filename=x.jpg; filename*=gbk'zh'%D6%D0.jpg", "中.jpg"),
        (b"attachment; filename*=UTF-8''%FF.jpg; filename=x.jpg", "x.jpg"),
        (b"attachment; filename*0*=UTF-8''%E4%B8; filename*1*=%AD.jpg", "中.jpg"),
        (b"attachment; filename=\"=?UTF-8?B?5Lit?= =?UTF-8?Q?=E6=96=87_1.jpg?=\"", "中文 1.jpg"),
        (b"attachment; filename=%E4%B8%AD 100%.jpg", "中 100%.jpg"),
        (b"attachment; filename=\xe4\xb8\xad.jpg", "中.jpg"),
        (b"attachment; filename=\"\xd6\xd0\xce\xc4.jpg\"", "中文.jpg"),
        (b"attachment; filename=caf\xe9.jpg", "café.jpg"),
        (b"attachment; filename=\"../../up.jpg\"", "up.jpg"),
        (b"attachment; filename=\"C:\\temp\\x\"", "x.jpg"),
        (b"attachment; filename=AC/DC.jpg", "AC_DC.jpg"),
        (b"attachment; filename=\"..\"", "from-url.jpg"),
    ];
    for (value, name) in cases {
        let headers = [("content-disposition", value), ("content-type", b"image/jpeg; charset=utf-8")];
        assert_eq!(reply("/from-url", &headers, JPEG).filename(), name);
    }
}

#[test]
fn names_come_from_the_url_and_extensions_from_the_content() {
    let cases: [(&str, &str, &[u8], &str); 12] = [
        ("/%E5%9B%BE+1.png?x=.gif", "", JPEG, "图+1.png"),
        ("/%B7%E7%BE%B0.jpg", "", JPEG, "风景.jpg"),
        ("/a%2Fb%00.jpg", "", JPEG, "a_b_.jpg"),
        ("/photo", "text/html", JPEG, "photo.jpg"),
        ("/2301.12345", "", b"%PDF-1.7", "2301.12345.pdf"),
        ("/", "", b" <!-- x --><!DOCTYPE HTML>", "index.html"),
        ("/item/7/", "text/html", b"{\"a\":1}", "7.json"),
        ("/logo", "text/plain", b"<?xml version='1.0'?><svg/>", "logo.svg"),
        ("/feed", "text/html", b"<rss>", "feed.xml"),
        ("/cars", "text/csv", b"BMW,MZ", "cars.csv"),
        ("/blob", "application/octet-stream", b"\x01\x02", "blob"),
        ("/a.tar.gz", "", b"\x1f\x8b\x08", "a.tar.gz"),
    ];
    for (path, media_type, body, name) in cases {
        assert_eq!(reply(path, &[("content-type", media_type.as_bytes())], body).filename(), name);
    }
}

#[test]
fn an_error_page_is_no_picture() {
    let cases: [(&str, &[u8], bool); 16] = [
        ("a.jpg", b"<Error><Code>AccessDenied</Code></Error>", false),
        ("a.jpg", b"Warning: no such file\n<HTML>", false),
        ("a.jpg", b"null", false),
        ("a.ts", b"const page = '<html>'", true),
        ("a.JPG", b"\xef\xbb\xbf\n<html>no hotlinking", false),
        ("a.pdf", b"<script>location='/login'</script>", false),
        ("a.png", b"<h1>\xbd\xfb\xd6\xb9</h1>", false),
        ("a.mp4", b"<?xml version=\"1.0\"?><Error/>", false),
        ("a.tar.gz", b" {\"error\": 1}", false),
        ("a.zip", b"", false),
        ("a.svg", b"<!doctype html>", false),
        ("a.svg", b"<?xml version=\"1.0\"?><!DOCTYPE svg PUBLIC><svg>", true),
        ("a.png", JPEG, true),
        ("a.tar", b"[\"odd name\0\0\0", true),
        ("a.txt", b"", true),
        ("a.jpg/page", b"<html>", true),
    ];
    for (name, body, is_kept) in cases {
        assert_eq!(filename::check_promise(name, body).is_ok(), is_kept, "{name}");
    }
}

#[test]
fn views_of_one_reply() {
    let link: &[u8] = b"</1>; rel=prev, </list?after=a,b>; title=\"x\"; REL=\"next last\"";
    let page = reply("/", &[("link", link), ("content-type", b"Text/HTML")], "\u{feff}cb([\"é\\ud83d\"])".as_bytes());
    assert!(page.next().unwrap().ends_with("127.0.0.1/list?after=a,b") && page.is_html() && !page.is_xml());
    assert_eq!(page.text().as_ptr(), page.bytes()[3..].as_ptr());
    assert_eq!(page.json::<Vec<String>>().unwrap(), ["é\u{fffd}"]);
    let error = page.json::<u8>().unwrap_err().to_string();
    assert!(error.contains("does not fit u8") && !error.contains("secret"), "{error}");
    assert!(!reply("/", &[("content-type", b"text/html")], JPEG).is_html());
}
