use dipnet::{Error, FaultKind};
use dipnet_practice_site::scripted::{Answer, Scripted};

use super::{assert_none, client, job, rows};

/// A first step whose row has awkward values, and the start of a step `a` that takes it.
const BEFORE: &str = r#"[step.first]
url = "{{ site }}/dir/first"
fields = { v = "'a/b c?&#%41%'", href = "'/x?y=1&z'", cn = "'西游'", nil = "json.nil", lost = "json.lost", empty = "''" }
[step.a]
from = "first"
"#;

fn server() -> Scripted {
    Scripted::start(|_| Answer::json(r#"{"nil": null}"#))
}

#[tokio::test]
async fn values_stay_data() {
    let cases = [
        ("url = '{{ site }}/p/{{ v }}?q={{ v }}'", "GET /p/a/b%20c%3F%26%23%41%25?q=a%2Fb%20c%3F%26%23%2541%25 "),
        ("url = '{{ site }}{{ href }}'", "GET /x?y=1&z "),
        ("url = \"/a/b/{{ '../%2e%2E/q' }}\"", "GET /a/b/..%2F%2e%2E%2Fq "),
        ("url = '{{ href }}'", "GET /x?y=1&z "),
        ("url = 'p{{ href | safe }}'", "GET /dir/p/x?y=1&z "),
        ("url = '?q={{ cn | urlencode }}&t={{ true }}'", "GET /dir/first?q=%E8%A5%BF%E6%B8%B8&t=true "),
        ("url = \"/?d={{ {'a': '&'} | tojson }}\"", "GET /?d=%7B%22a%22%3A%22%26%22%7D "),
        ("url = \"/{{ '/localhost' }}\"", "GET //localhost "),
        ("url = '/{{ empty }}/localhost'", "GET //localhost "),
        (
            "url = '/?a=1'\nquery = { b = '{{ [1, 2] }}', c = '{{ nil }}', d = false, e = '{{ lost or none }}' }",
            "GET /?a=1&b=1&b=2&d=false ",
        ),
        (
            "url = '/{{ cn }}?a=记&b={{ cn }}'\ncharset = 'gbk'\nform.k = '{{ cn }} &'",
            "POST /%E8%A5%BF%E6%B8%B8?a=%BC%C7&b=%CE%F7%D3%CE k=%CE%F7%D3%CE+%26",
        ),
        (
            "url = '/'\nmethod = 'put'\njson = { a = '{{ 1 + 1 }}', b = ['{{ nil }}', 'x{{ 1 }}'], c = 1.5 }",
            r#"PUT / {"a":2,"b":[null,"x1"],"c":1.5}"#,
        ),
        ("url = '/'\nbody = '<a>{{ empty }}</a>'", "POST / <a></a>"),
    ];
    let (server, mut wrong) = (server(), Vec::new());
    for (keys, expected) in cases {
        server.clear_log();
        let result = rows(&job(&server, &format!("{BEFORE}{keys}"))).await;
        let sent = server
            .log()
            .get(1)
            .map(|seen| format!("{} {} {}", seen.method, seen.target, String::from_utf8_lossy(&seen.body)));
        if sent.as_deref() != Some(expected) {
            wrong.push(format!("{keys}: {sent:?} {:?}", result.err()));
        }
    }
    assert_none(&wrong);
}

#[tokio::test]
async fn a_request_with_a_missing_or_unfit_value_is_not_sent() {
    let cases = [
        ("url = '/{{ lost }}'", FaultKind::Extract),
        ("url = \"/a/{{ '..' }}\"", FaultKind::Extract),
        ("url = '/{{ nil }}'", FaultKind::Extract),
        ("url = '{{ empty }}'", FaultKind::Extract),
        ("url = '/'\nquery.a = '{{ lost }}'", FaultKind::Extract),
        ("url = '/'\njson.a = \"{{ {'b': [lost]} }}\"", FaultKind::Extract),
        ("url = '/'\nheaders.X = \"{{ 'a\\\\r\\\\nY: b' }}\"", FaultKind::Extract),
        ("url = \"{{ 'mailto:a' }}\"", FaultKind::Url),
    ];
    let server = server();
    for (keys, expected) in cases {
        server.clear_log();
        let result = rows(&job(&server, &format!("{BEFORE}{keys}"))).await;
        assert!(matches!(result, Err(Error::Request { kind, .. }) if kind == expected), "{keys}: {result:?}");
        assert_eq!(server.log().len(), 1, "{keys}");
    }
}

#[tokio::test]
async fn a_reply_sets_the_base_of_a_url_but_never_a_var() {
    let server = Scripted::start(|_| Answer::html("<BASE href=/base/>"));
    let text = r#"[step.page]
url = "{{ site }}/d/p"
fields = "{'site': 'elsewhere'}"
[step.a]
from = "page"
url = "{{ row.site }}?own={{ site != row.site }}""#;
    rows(&job(&server, text)).await.unwrap();
    let seen = &server.log()[1];
    assert_eq!(seen.target, "/base/elsewhere?own=true");
    assert_eq!(seen.header("referer"), Some(&*format!("{}/d/p", server.url())));
}

#[tokio::test]
async fn the_same_key_in_two_jobs_is_two_requests() {
    let server = Scripted::start(|request| Answer::ok(&request.path));
    let text = "book = ''\n[step.list]\nfields.u = \"site ~ '/' ~ book\"\n[step.a]\nfrom = 'list'\nurl = '{{ u }}'\nkey = '1'\nsave = '1.txt'";
    let out = tempfile::tempdir().unwrap();
    for book in ["a", "b", "a"] {
        client().run(&job(&server, text).var("book", book).unwrap(), out.path()).await.unwrap();
    }
    assert_eq!(server.targets(), ["/a", "/b"]);
}
