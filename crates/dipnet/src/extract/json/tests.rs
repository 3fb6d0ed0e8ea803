use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;
use crate::Row;

fn again(text: &str) -> Result<String, String> {
    let mut out = Vec::new();
    write(&parse(text).map_err(|fault| fault.message)?, &mut out);
    Ok(String::from_utf8(out).unwrap())
}

#[test]
fn wrappers_are_passed_over() {
    for wrapped in [
        "\u{feff} J\r\n",
        "cb(J)",
        "/**/jQuery_17( J );\n",
        "/**/ typeof cb === 'function' && cb(J);",
        "try{window['cb'](J);}catch(e){};",
        "// made 2026\nvar 数据 = J;",
        "window.data=J",
        "(J)",
        ")]}',\nJ",
        "for (;;);J",
        "while(1);J",
    ] {
        for json in [r#"{"a":"b);"}"#, "[1,[2]]"] {
            assert_eq!(again(&wrapped.replace('J', json)).as_deref(), Ok(json), "{wrapped}");
        }
    }
}

#[test]
fn values_are_kept_as_real_apis_send_them() {
    let long = format!("[18446744073709551615,-9223372036854775809,{0},-{0},1e999,1.0]", "9".repeat(400));
    for (sent, kept) in [
        (&*long, &*long),
        (r#""\ud83d\ude00 \ud83d \ude00\ud83d\u4e2d \/\'""#, "\"😀 \u{fffd} \u{fffd}\u{fffd}中 /'\""),
        ("\"a\n\tb\u{1}\"", r#""a\n\tb\u0001""#),
        ("[NaN,-Infinity,-0.5e1]", "[null,null,-5.0]"),
        (r#"{"b":1,"a":2,"b":3}"#, r#"{"b":3,"a":2}"#),
    ] {
        assert_eq!(again(sent).as_deref(), Ok(kept));
    }
    let wide = (0..100).map(|n| format!("\"k{}\":{n}", n % 50)).collect::<Vec<_>>().join(",");
    let wide = parse(&format!("{{{wide}}}")).unwrap();
    assert_eq!((wide.len(), wide.get_attr("k7").unwrap()), (Some(50), Value::from(57)));
}

#[test]
fn a_part_holds_only_what_is_wanted() {
    let mut wanted = Wanted::Nothing;
    *wanted.want_member("a").want_member("b") = Wanted::All;
    *wanted.want_member("list").want_member("b") = Wanted::All;
    let text = r#"cb({"x":[{"b":"\n"}],"a":{"b":1},"list":[{"c":2}],"\u0061":{"c":"a long text, with a \" in it","b":{"d":[3]}}})"#;
    let mut out = Vec::new();
    write(&parse_part(text, &wanted).unwrap(), &mut out);
    assert_eq!(String::from_utf8(out).unwrap(), r#"{"a":{"b":{"d":[3]}},"list":[{"c":2}]}"#);
}

#[test]
fn a_quote_is_found_wherever_it_is() {
    for length in 0..40 {
        let text = format!(r##"["{0}","{0}\"#]{0}","é padding, more padding"]"##, "!".repeat(length));
        assert_eq!(again(&text).as_ref(), Ok(&text));
    }
}

#[test]
fn errors_show_how_the_reply_began() {
    let nested = |depth: usize| "[".repeat(depth) + &"]".repeat(depth);
    assert!(again(&nested(MAX_DEPTH)).is_ok());
    for (sent, said) in [
        ("<html>\n  <h1>Log\x1b in", "it begins: <html> <h1>Log in"),
        ("Error (404)", "it begins: Error (404)"),
        ("{\"a\":[1,", "it ends early"),
        ("{\"a\":1}{\"a\":2}", "nothing more at byte 8"),
        ("[007]", "expected a value"),
        (" ", "empty"),
        (&nested(1_000_000), "more than 256 deep"),
    ] {
        let message = again(sent).unwrap_err();
        assert!(message.contains(said) && message.len() < 200, "{message}");
    }
}

#[test]
fn rows_are_stored_whole_and_shown_without_working_fields() {
    let digits = "7".repeat(50);
    let mut row = Row::from_json(format!(r#"{{"a":0,"_b":1.0,"c":[{digits}]}}"#).as_bytes()).unwrap();
    row.set("a".into(), "é\"".into());
    let stored: Row = postcard::from_bytes(&postcard::to_stdvec(&row).unwrap()).unwrap();
    let shown = format!(r#"{{"a":"é\"","c":[{digits}]}}"#);
    assert_eq!((&stored, &stored.to_json(), &serde_json::to_string(&stored).unwrap()), (&row, &shown, &shown));
    assert_eq!(serde_json::from_str::<Row>(&shown).unwrap(), row.visible());
    assert!(row.parse::<Vec<u8>>().unwrap_err().to_string().contains("does not fit"));
}

proptest! {
    #![proptest_config(Config { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn whatever_serde_reads_is_read_the_same(
        text in r#"(\[|\]|\{"a":|\}|,|,"b":| |-|0|12|\.5|e1|true|null|"|"é"|"\\n\\u00e9"|\\|\\ud83d|=|\(){0,7}"#
    ) {
        let ours = again(&text).map(|json| serde_json::from_str::<serde_json::Value>(&json).ok());
        prop_assert_eq!(parse_part(&text, &Wanted::Nothing).is_ok(), ours.is_ok());
if let Ok(theirs) = serde_json::from_str::<serde_json::Value>(&text) && !text.contains("-0") {
            prop_assert_eq!(ours, Ok(Some(theirs)));
        }
    }
}
