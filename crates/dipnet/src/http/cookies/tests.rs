use super::*;

fn set(jar: &Jar, url: &str, header: impl AsRef<[u8]>) {
    jar.store(&url.parse().unwrap(), &ReplyHeaders::from_iter([(SET_COOKIE, header)]));
}

fn merged(jar: &Jar, url: &str, given: &[&'static str], header_wins: bool) -> String {
    let mut headers = HeaderMap::from_iter(given.iter().map(|value| (COOKIE, HeaderValue::from_static(value))));
    jar.add_header(Some(&url.parse().unwrap()), &mut headers, header_wins);
    headers.get(COOKIE).map_or(String::new(), |value| String::from_utf8_lossy(value.as_bytes()).into_owned())
}

fn sent(jar: &Jar, url: &str) -> String {
    merged(jar, url, &[], false)
}

fn load(bytes: impl AsRef<[u8]>) -> Result<Jar, Error> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    Jar::from_file(file.path())
}

#[test]
fn a_cookie_goes_where_a_browser_would_send_it() {
    let cases = [
        ("http://a.test/", "k=v", "http://a.test:81/x", "k=v"),
        ("http://a.test/", "k=v", "http://www.a.test/", ""),
        ("http://www.a.test/", "k=v; Domain=.A.test", "http://img.a.test/", "k=v"),
        ("http://a.test/", "k=v; Domain=b.test", "http://b.test/", ""),
        ("http://ba.test/", "k=v; Domain=a.test", "http://a.test/", ""),
        ("http://a.test/", "k=v; Domain=test", "http://b.test/", ""),
        ("http://a.com.cn/", "k=v; Domain=com.cn", "http://b.com.cn/", ""),
        ("http://a.github.io/", "k=v; Domain=github.io", "http://b.github.io/", ""),
        ("http://localhost/", "k=v; Domain=localhost; Secure", "http://localhost/", "k=v"),
        ("http://127.0.0.1/", "k=v; Domain=127.0.0.1", "http://127.0.0.1/", "k=v"),
        ("http://127.0.0.1/", "k=v; Domain=0.1", "http://127.0.0.1/", ""),
        ("http://a.test/in/login", "k=v", "http://a.test/in/home", "k=v"),
        ("http://a.test/in/login", "k=v", "http://a.test/inn", ""),
        ("https://a.test/", "k=v; Secure", "http://a.test/", ""),
        ("https://a.test/", "__Host-k=v; Secure; Path=/", "https://a.test/", "__Host-k=v"),
        ("https://b.a.test/", "__Host-k=v; Secure; Path=/; Domain=a.test", "https://a.test/", ""),
        ("http://a.test/", "__secure-k=v; Secure", "https://a.test/", ""),
        ("http://a.test/", "k=v; Expires=Thu, 01-Jan-1970 00:00:01 GMT", "http://a.test/", ""),
        ("http://a.test/", "k=v; Max-Age=9; Expires=Thu, 01 Jan 1970 00:00:01 GMT", "http://a.test/", "k=v"),
        ("http://a.test/", "k=v; Max-Age=-1", "http://a.test/", ""),
        ("http://a.test/", "k=v; Expires=soon; Max-Age=99999999999999999999", "http://a.test/", "k=v"),
        ("http://a.test/", " k = \"a b=%20\" ", "http://a.test/", "k=\"a b=%20\""),
        ("http://a.test/", "name=张", "http://a.test/", "name=张"),
        ("http://a.test/", "alone", "http://a.test/", "alone"),
    ];
    for (from, header, to, expected) in cases {
        let jar = Jar::default();
        set(&jar, from, header);
        assert_eq!(sent(&jar, to), expected, "{header} from {from} to {to}");
    }
}

#[test]
fn the_jar_merges_with_a_cookie_header() {
    let (jar, url) = (Jar::default(), "http://a.test/in/x");
    assert_eq!(merged(&jar, url, &["a=1", "b=2; a=3"], false), "a=1; b=2");
    set(&jar, url, "sid=new; Path=/");
    set(&jar, url, "deep=1");
    assert_eq!(merged(&jar, url, &["sid=old; a=1"], false), "a=1; deep=1; sid=new");
    assert_eq!(merged(&jar, url, &["sid=own"], true), "sid=own; deep=1");
}

#[test]
fn changes_restore_the_jar() {
    let (file, url) = ("a.test\tFALSE\t/\tFALSE\t0\tgone\t1\na.test\tFALSE\t/\tFALSE\t0\tkept\t1", "http://a.test/");
    let (jar, mut cursor) = (load(file).unwrap(), 0);
    assert_eq!(jar.changes_since(&mut cursor), []);
    for header in ["sid=1", "gone=; Max-Age=0", "sid=西 游; HttpOnly", "never=; Max-Age=0"] {
        set(&jar, url, header);
    }
    let changes = jar.changes_since(&mut cursor);
    assert_eq!(changes.len(), 2);
    set(&jar, url, "sid=西 游; HttpOnly");
    assert_eq!(jar.changes_since(&mut cursor), []);

    let restored = load(file).unwrap();
    restored.apply(changes);
    assert_eq!(sent(&restored, url), "kept=1; sid=西 游");
    assert_eq!(restored.changes_since(&mut 0), []);
}

#[test]
fn a_domain_keeps_its_newest_cookies() {
    let jar = Jar::default();
    (0..200).for_each(|n| set(&jar, "http://a.test/", format!("c{n}=1")));
    set(&jar, "http://a.test/", format!("huge={}", "x".repeat(5000)));
    let sent = sent(&jar, "http://a.test/");
    assert!(sent.starts_with("c20=1; ") && sent.ends_with("c199=1"), "{sent}");
}

#[test]
fn files_are_read_as_they_are_exported() {
    let text = "# Netscape HTTP Cookie File\r\n\r\n#HttpOnly_.a.test\tTRUE\t/\tTRUE\t4102444800.5\tsid\t西游\r\n\
        www.a.test\tFALSE\t/\tFALSE\t\tempty\r\nwww.a.test:8080  false  /  false  0  pasted  1\r\n\
        www.a.test\tFALSE\t/\tFALSE\t1\told\t1\r\n";
    let utf16: Vec<u8> = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [text.into(), format!("\u{feff}{text}").into_bytes(), utf16] {
        assert_eq!(sent(&load(bytes).unwrap(), "https://www.a.test/"), "empty=; pasted=1; sid=西游");
    }
    for (text, words) in [("[{\"name\": \"hunter2\"}]", "JSON"), ("\nsid=hunter2; a=1", "line 2")] {
        let message = load(text).err().unwrap().to_string();
        assert!(message.contains(words) && !message.contains("hunter2"), "{message}");
    }
}

#[test]
fn an_endless_path_is_not_kept() {
    let header = format!("a=1; Path=/{}", "x".repeat(2000));
    let cookie = Cookie::from_header(header.as_bytes(), &"http://a.test/b/c".parse().unwrap(), 0);
    assert_eq!(cookie.unwrap().path, "/b");
}
