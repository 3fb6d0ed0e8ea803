use encoding_rs::{BIG5, Encoding, GBK, SHIFT_JIS, WINDOWS_1252};

use super::*;

fn open(name: &str, content: impl AsRef<[u8]>, wanted: UrlColumn) -> Result<List, String> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join(name), content).unwrap();
    List::open(&folder.path().join(name), wanted).map_err(|error| error.to_string())
}

/// Each row as `name=value,…` or `!message`, joined by ` | `.
fn show(list: &List) -> String {
    let fields = |row: Row| row.iter().map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join(",");
    let rows = list.rows().unwrap().map(|(_, row)| row.map_or_else(|fault| format!("!{}", fault.message), fields));
    rows.collect::<Vec<_>>().join(" | ")
}

fn urls(list: &List) -> Vec<String> {
    let url = |row: Row| row.get(list.url_column().unwrap()).unwrap().to_string();
    list.rows().unwrap().map(|(_, row)| row.map_or_else(|fault| fault.message, url)).collect()
}

#[test]
fn every_layout_gives_the_same_urls() {
    for (name, content) in [
        ("a.txt", "A\nB"),
        ("a.txt", "\u{feff}A\r\n\r\n# later, maybe\r\n  B\u{a0}\r\n"),
        ("a.txt", "A\rB\r"),
        ("a.csv", "```csv\nn,url\nx,\"A\"\ny,B\0\n```\n"),
        ("a.txt", "My pictures, 2026\n=====\n<A>\n\"B\"\n"),
        ("a.txt", "URL\nA\nB\n"),
        ("a.txt", "A\tcat\nB\n"),
        ("a.txt", "name,link\ncat,\"A\"\ndog,B\n"),
        ("a.csv", "A\nB\n"),
        ("a.csv", "Bilder\nA\nB\n"),
        ("a.csv", "url\nA\nB\n"),
        ("a.csv", "Export 2026;\n\nName;URL\nx;A\n;\ny;B\n"),
        ("a.csv", "sep=|\nn|Adresse\n1,5|A\n2,5|B\n"),
        ("a.csv", "Source,http://h/about\nDate,today\n\nname,url\nx,\"A\"\ny,B\n"),
        ("a.csv", "Date;today\n\nName;Bild\nx;A\ny;B\n"),
        ("a.csv", " Name , Image URL \n \"x, y\" , \"A\" \n\"two\nlines\",B\n"),
        ("a.csv", "x;A\ny;B\n"),
        ("a.csv", "\"A\",x\nB,y\n"),
        ("a.csv", ",,\n,name,url,,\n,x,\"A\",,\n,name,url,,\n,y,B\n"),
        ("a.csv", "#,page,url\n1,http://h/p,\"A\"\n# a remark\n2,http://h/q,B\n"),
        ("a.tsv", "name\thref\n\"Best\" of\tA\n5\" disk\tB\n"),
        ("a.jsonl", "{\"id\": 1, \"u\": \"A\"}\n\n{\"u\": \"B\", \"x\": [1]}\n// end\n"),
    ] {
        let expected = ["http://h/a,1;2", "HTTPS://h/b"];
        let (a, b) = if content.contains(';') { ("http://h/a,1", expected[1]) } else { (expected[0], expected[1]) };
        let mut filled = String::new();
        for word in content.split_inclusive(|c: char| !c.is_alphabetic()) {
            let stem = word.trim_end_matches(|c: char| !c.is_alphabetic());
            filled += &match stem {
                "A" => word.replacen('A', a, 1),
                "B" => word.replacen('B', b, 1),
                _ => word.to_owned(),
            };
        }
        let list = open(name, filled, UrlColumn::Find).unwrap_or_else(|error| panic!("{content:?}: {error}"));
        assert_eq!(urls(&list), [a, b], "{content:?}");
    }
}

#[test]
fn names_survive_every_encoding() {
    let cases: [(&Encoding, &str, &str); 6] = [
        (GBK, "名称", "孙悟空的画像"),
        (GBK, "name", "狗"),
        (BIG5, "名稱", "孫悟空的畫像，還有豬八戒"),
        (SHIFT_JIS, "名前", "ねこの写真"),
        (WINDOWS_1252, "name", "café"),
        (WINDOWS_1252, "Größe", "Müller"),
    ];
    for (encoding, header, name) in cases {
        let text = format!("{header}\turl\r\n{name}\thttp://h/\r\n");
        let utf16 = |bytes: fn(u16) -> [u8; 2]| format!("\u{feff}{text}").encode_utf16().flat_map(bytes).collect();
        for content in
            [encoding.encode(&text).0.into(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes), Vec::from(&*text)]
        {
            assert_eq!(
                show(&open("a.txt", content, UrlColumn::Find).unwrap()),
                format!("{header}={name},url=http://h/")
            );
        }
    }
    let late = "name,url\n".to_owned() + &"x,http://h/\n".repeat(30_000) + "孙悟空,http://h/\n";
    let list = open("a.csv", GBK.encode(&late).0, UrlColumn::Find).unwrap();
    let (line, row) = list.rows().unwrap().nth(30_000).unwrap();
    assert_eq!((line, row.unwrap().get("name"), list.estimate()), (30_002, Some(&"孙悟空".into()), 30_001));
}

#[test]
fn a_jobs_list_needs_no_urls() {
    for (name, content, expected) in [
        ("a.txt", "red, ripe\nsweet, cold\n", "line=red, ripe | line=sweet, cold"),
        ("a.txt", "cat\ndog\nhttp://h/\n", "line=cat | line=dog | line=http://h/"),
        ("a.csv", "id\n007\n=\"008\"\n", "id=007 | id=008"),
        ("a.csv", "1\n2\n", "line=1 | line=2"),
        ("a.csv", "Books\nid;price\n1;2,5\n2\n3;4\n", "id=1,price=2,5 | id=2,price= | id=3,price=4"),
        ("a.csv", ",n,n\n0,\"say \"\"hi\"\"\",b\n", "column_1=0,n=say \"hi\",n_2=b"),
        ("a.csv", "id,name\n", ""),
        ("a.csv", "", ""),
        ("a.txt", "url\n", ""),
        ("a.jsonl", "{\"id\": 123456789012345678901234567890}", "id=123456789012345678901234567890"),
    ] {
        assert_eq!(show(&open(name, content, UrlColumn::NotNeeded).unwrap()), expected, "{content:?}");
    }
}

#[test]
fn a_bad_line_spoils_no_other() {
    let long = format!("http://h/1\n{}\nhttp://h/3", "x".repeat(2 << 20));
    for (name, content, bad) in [
        ("a.csv", "n,url\nx,http://h/1\n\"open,http://h/2\ny,http://h/3\n", "line 3 of the list: a quote"),
        ("a.csv", "n,url\nx,http://h/1\n\"open,http://h/2\n\"y\",http://h/3\n", "line 3 of the list: a quote"),
        ("a.csv", "n,url\nx,http://h/1\nx,y,http://h/2\ny,http://h/3\n", "line 3 of the list: it has 3 cells"),
        (
            "a.jsonl",
            "{\"url\":\"http://h/1\"}\r\n\r\n{\"url\r\n{\"url\":\"http://h/3\"}",
            "line 3 of the list: not a JSON",
        ),
        ("a.txt", &long, "line 2 of the list: it is longer"),
        ("a.txt", "http://h/1\nnot a URL\nhttp://h/3", "not a URL"),
    ] {
        let found = urls(&open(name, content, UrlColumn::Find).unwrap());
        assert!(
            matches!(&found[..], [a, b, c] if a == "http://h/1" && b.starts_with(bad) && c == "http://h/3"),
            "{found:?}"
        );
    }
    assert_eq!(urls(&open("a.jsonl", "{\"u\":\"http://h/\"}\n{}", UrlColumn::Find).unwrap()), ["http://h/", ""]);
    assert_eq!(urls(&open("a.txt", "h.org/1\nhttp://h/2", UrlColumn::Find).unwrap()), ["h.org/1", "http://h/2"]);
}

#[test]
fn doubt_is_refused_with_the_way_out() {
    let two = "Page,Thumb Nail\nhttp://h/1,http://h/2\n";
    let named = |name: &str| UrlColumn::Named(name.into());
    assert_eq!(urls(&open("a.csv", two, named("thumb_nail")).unwrap()), ["http://h/2"]);
    for (content, wanted, cause) in [
        (two.as_bytes(), UrlColumn::Find, "--url-column"),
        (two.as_bytes(), named("image"), "its columns are \"Page\", \"Thumb Nail\""),
        (b"id,name\n1,x\n", UrlColumn::Find, "none of its columns"),
        (b"[\n {\"url\": \"http://h/\"}\n]", UrlColumn::Find, "one JSON document"),
        (b"\xD0\xCF\x11\xE0\xA1\xB1", UrlColumn::Find, "old or password-protected"),
        (b"PK\x03\x04 cut short", UrlColumn::Find, "xlsx"),
        (b"\x1f\x8b\x08\0\0\0\x03", UrlColumn::Find, "not text"),
    ] {
        let message = open("a.csv", content, wanted).err().unwrap();
        assert!(message.contains(cause) && message.contains("a.csv"), "{message}");
    }
}

#[cfg(feature = "xlsx")]
#[test]
fn workbooks_give_links_numbers_and_dates() {
    use rust_xlsxwriter::{ExcelDateTime, Format, Formula, Url, Workbook};

    for (header, expected) in [
        ("链接", "id=1001,链接=http://h/1#top,day=2026-01-05 | id=2.5,链接=http://h/2,day= | id=,链接=http://h/3,day="),
        (
            "title",
            "id=1001,title=one,day=2026-01-05,url=http://h/1#top | id=2.5,title=two,day=,url=http://h/2 \
             | id=,title=http://h/3,day=,url=http://h/3",
        ),
    ] {
        let mut workbook = Workbook::new();
        workbook.add_worksheet().write(0, 0, "A cover sheet").unwrap();
        let sheet = workbook.add_worksheet();
        sheet.write(0, 1, "Pictures").unwrap().write_row(2, 1, ["id", header, "day"]).unwrap();
        sheet.write(3, 1, 1001).unwrap().write(3, 2, Url::new("http://h/1#top").set_text("one")).unwrap();
        let (day, format) = (ExcelDateTime::from_ymd(2026, 1, 5).unwrap(), Format::new().set_num_format("d/m/yyyy"));
        sheet.write_with_format(3, 3, &day, &format).unwrap().write(4, 1, 2.5).unwrap();
        sheet.write(4, 2, Formula::new("=HYPERLINK(\"http://h/2\",\"two\")").set_result("two")).unwrap();
        sheet.write(6, 2, " http://h/3 ").unwrap();
        let list = open("a.xlsx", workbook.save_to_buffer().unwrap(), UrlColumn::Find).unwrap();
        assert_eq!(show(&list), expected);
        assert_eq!(list.rows().unwrap().map(|(line, _)| line).collect::<Vec<_>>(), [4, 5, 7]);
    }
}

#[test]
fn any_text_gives_rows_or_a_message_and_skips_alike() {
    let pieces =
        ["http://h/a", "url", "名", "x", "1", ",", ";", "\t", "\"", "\n", "\n", "\r", " ", "#", "sep=", "{\"a\":1}"];
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..500 {
        let content: String = (0..random.usize(..25)).filter_map(|_| random.choice(pieces)).collect();
        let wanted = if random.bool() { UrlColumn::Find } else { UrlColumn::NotNeeded };
        let Ok(list) = open(if random.bool() { "a.csv" } else { "a.txt" }, &content, wanted) else { continue };
        for (n, (line, _)) in list.rows().unwrap().enumerate() {
            assert_eq!(list.rows().unwrap().nth(n).map(|(line, _)| line), Some(line), "{content:?}");
        }
    }
}
