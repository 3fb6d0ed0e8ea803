//! The practice site, as a raw socket sees it.

use std::io::{Cursor, Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

use dipnet_practice_site::{Options, Site, content};

/// The head and the body; both empty if the connection closed first.
fn exchange(site: &Site, request: &str, headers: &str, body: &str) -> (String, Vec<u8>) {
    let host = site.url().trim_start_matches("http://");
    let mut stream = TcpStream::connect(host).unwrap();
    let framing = format!("Host: {host}\r\nConnection: close\r\nContent-Length: {}", body.len());
    stream.write_all(format!("{request} HTTP/1.1\r\n{headers}{framing}\r\n\r\n{body}").as_bytes()).unwrap();
    let mut reply = Vec::new();
    stream.read_to_end(&mut reply).unwrap();
    let body = reply.split_off(reply.windows(4).position(|bytes| bytes == b"\r\n\r\n").map_or(0, |end| end + 4));
    (String::from_utf8(reply).unwrap(), body)
}

fn get(site: &Site, path: &str) -> (u16, Vec<u8>) {
    let (head, body) = exchange(site, &format!("GET {path}"), "", "");
    (head.get(9..12).map_or(0, |status| status.parse().unwrap()), body)
}

#[test]
fn the_front_pages_links_work_and_others_do_not() {
    let site = Site::start(Options::default()).unwrap();
    let index = String::from_utf8(get(&site, "/").1).unwrap();
    let links: Vec<_> = index.split("href=\"").skip(1).filter_map(|rest| rest.split('"').next()).collect();
    assert_eq!(links.len(), 20);
    for link in links {
        assert_eq!(get(&site, link).0, 200, "{link}");
    }
    for path in ["/x", "/gbk/3_2.html", "/gbk/1_0.html", "/ranking/?page=4", "/tree/5/5", "/page/99999999999999999999"]
    {
        assert_eq!(get(&site, path).0, 404, "{path}");
    }
}

#[test]
fn pictures_decode_and_prose_fits_gbk() {
    let mut reader = png::Decoder::new(Cursor::new(content::picture(7))).read_info().unwrap();
    assert_eq!(reader.next_frame(&mut vec![0; 160 * 100]).unwrap().width, 160);
    assert_ne!(content::picture(7), content::picture(8));
    let (_, _, had_errors) = encoding_rs::GBK.encode(&content::chapter(1));
    assert!(!had_errors);
}

#[test]
fn ranges_are_parts_of_the_whole() {
    let site = Site::start(Options::default()).unwrap();
    let (_, whole) = get(&site, "/bytes/600000/a.bin");
    let (head, part) = exchange(&site, "GET /bytes/600000/a.bin", "Range: bytes=250000-\r\n", "");
    assert!(head.contains("206") && head.contains("bytes 250000-599999/600000"), "{head}");
    assert!(whole.len() == 600_000 && whole[250_000..] == part);
}

#[test]
fn orders_need_the_token_and_the_password() {
    let site = Site::start(Options::default()).unwrap();
    let post = |cookie, form| exchange(&site, "POST /login", &format!("Cookie: csrf={cookie}\r\n"), form).0;
    assert_eq!(get(&site, "/orders").0, 303);
    assert!(post("b", "csrf=a&user=reader&password=practice").contains("403"));
    assert!(!post("a", "csrf=a&user=reader&password=x").contains("session="));
    assert!(post("a", "csrf=a&user=reader&password=practice").contains("session="));
}

#[test]
fn trouble_can_be_turned_on() {
    let faulty = Site::start(Options { faults: Some(1), ..Options::default() }).unwrap();
    let fetch_three = || [1, 2, 3].map(|n| get(&faulty, &format!("/bytes/100/{n}"))).map(|(s, body)| (s, body.len()));
    let [refused, cut, dropped] = fetch_three();
    assert_eq!((refused.0, cut, dropped), (500, (200, 50), (0, 0)));
    assert_eq!(fetch_three(), [(200, 100); 3]);

    let delay = Duration::from_millis(20);
    let strict = Site::start(Options { rate_limit: Some(1), delay, ..Options::default() }).unwrap();
    let began = Instant::now();
    assert_eq!(get(&strict, "/").0, 200);
    assert!(began.elapsed() >= delay);
    assert!((0..3).any(|_| get(&strict, "/").0 == 429));
}
