use encoding_rs::*;

use super::decode;

const SAMPLES: [(&Encoding, &str); 8] = [
    (GBK, "清晨，渔夫把小船推进河里，带着一张旧网去上游捕鱼，傍晚才回到村子。"),
    (GB18030, "清晨，渔夫𠮷把小船推进河里，带着一张旧网去上游捕鱼，傍晚才回到村子。"),
    (BIG5, "清晨，漁夫把小船推進河裡，帶著一張舊網去上游捕魚，傍晚才回到村子。"),
    (SHIFT_JIS, "朝早く、漁師は小さな舟を川に出して、古い網を持って上流へ向かいました。"),
    (EUC_JP, "朝早く、漁師は小さな舟を川に出して、古い網を持って上流へ向かいました。"),
    (EUC_KR, "이른 아침에 어부는 작은 배를 강에 띄우고 낡은 그물을 가지고 상류로 갔다."),
    (WINDOWS_1251, "Рано утром рыбак спустил лодку на реку и взял с собой старую сеть."),
    (WINDOWS_1252, "Très tôt, le pêcheur a mis sa barque à l’eau près du château."),
];

#[test]
fn text_survives_right_wrong_and_missing_labels() {
    for (encoding, text) in SAMPLES {
        let name = encoding.name();
        for (header, start, written_in) in [
            (name, String::new(), encoding),
            ("", format!("<!-- <meta charset=koi8-r> --><META CHARSET='{name}'>"), encoding),
            ("", format!("<meta content=\"text/html; charset={name}\" http-equiv=content-type>"), encoding),
            ("", format!("<?xml version=\"1.0\" encoding=\"{name}\"?>"), encoding),
            ("", String::new(), encoding),
            ("nonsense", String::new(), encoding),
            ("utf-8", String::new(), encoding),
            ("\"UTF-8\"", "<meta charset=utf-8>".into(), encoding),
            ("iso-8859-1", String::new(), encoding),
            ("iso-8859-1", format!("<meta charset={name}>"), encoding),
            (name, format!("<meta charset={name}>"), UTF_8),
            ("utf-16", "<meta charset=utf-16>".into(), UTF_8),
        ] {
            let page = format!("{start}<p>{text}</p>");
            let (bytes, header) = (written_in.encode(&page).0, format!("text/html; charset={header}"));
            assert_eq!(decode(&bytes, Some(&header), None, None).0, page, "{name} as {header}");
        }
    }
}

#[test]
fn one_asian_encoding_sent_as_another_is_noticed() {
    for (sample, label) in [(2, "gbk"), (3, "gb2312"), (0, "shift_jis"), (3, "euc-jp"), (2, "euc-kr"), (7, "gbk")] {
        let (encoding, text) = SAMPLES[sample];
        assert_eq!(decode(&encoding.encode(text).0, Some(&format!("a/b;charset={label}")), None, None).0, text);
    }
}

#[test]
fn a_label_stands_unless_plainly_contradicted() {
    let stray = |bytes: &[u8]| [bytes, b"\xff."].concat();
    let chinese = SAMPLES[0].1;
    for (bytes, label, expected) in [
        (GBK.encode("模式 模式 模式 模式 模式").0.into(), "gbk", GBK),
        (GBK.encode(SAMPLES[2].1).0.into(), "gbk", GBK),
        (GBK.encode(SAMPLES[3].1).0.into(), "gbk", GBK),
        (stray(&GBK.encode(chinese).0), "gbk", GBK),
        (stray(chinese.as_bytes()), "utf-8", UTF_8),
        (stray(chinese.as_bytes()), "gbk", UTF_8),
        (stray(chinese.as_bytes()), "", UTF_8),
        (stray(b"plain"), "utf-8", UTF_8),
        (b"<meta charset=gbk>plain".into(), "", GBK),
        (b"{\"html\":\"<meta charset=gbk>\"}".into(), "", UTF_8),
        (b"\xff\xfea\0".into(), "gbk", UTF_16LE),
        (b"a\0b\0".into(), "", UTF_16LE),
        (ISO_2022_JP.encode("ねこ").0.into(), "", ISO_2022_JP),
    ] {
        assert_eq!(decode(&bytes, Some(&format!("a/b; charset={label}")), None, None).1, expected, "{bytes:?}");
    }
    assert_eq!(decode("é".as_bytes(), Some("a/b; charset=utf-8"), Some(WINDOWS_1252), None).0, "Ã©");
}
