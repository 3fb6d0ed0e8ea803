use dipnet_practice_site::scripted::{Answer, Scripted};
use serde_json::{Value, json};

use super::{assert_none, job, rows, run};

fn server() -> Scripted {
    Scripted::start(|request| match &*request.path {
        "/page" => Answer::html("<h1> 西游 记 </h1><ul><li>1<li><a href=b>2</a></ul>").header("X-Total-Count", 7),
        _ => Answer::json(
            r#"{"n": 3, "nil": null, "yes": true, "s": "a b", "list": [{"k": 1}, {"k": 2}], "big": 18446744073709551616123}"#,
        ),
    })
}

#[tokio::test]
async fn expressions_give_their_values() {
    let of_json = [
        ("json.list[-1].k + json.n * 2", json!(8)),
        ("json.list | map(attribute='k') | join('-')", json!("1-2")),
        ("json.s[:1] ~ json.yes ~ json.big", json!("atrue18446744073709551616123")),
        ("{'b': json.nil, 'a': '<é>'} | tojson", json!(r#"{"b":null,"a":"<é>"}"#)),
        (
            "[json.x.y[0], json.x | trim, json.x + 1, json.x | int, 'a' ~ json.x, 'a' ~ json.nil]",
            json!([null, null, null, null, null, null]),
        ),
        ("[{'a': json.x} | tojson, [1, json.x] | join, '%s' | format(json.nil)]", json!([null, null, null])),
        ("[json.x | default(1), json.nil | default(2), json.x or 3, json.x | int(4)]", json!([1, 2, 3, 4])),
        (
            "[json.x < 5, json.x == none, json.x is none, 'a' in json.x, 'a' not in json.x]",
            json!([false, true, true, false, true]),
        ),
        ("['a' if json.n > 5, 'x' ~ ('y' if false), 1 < json.n < 3]", json!([null, "x", false])),
        (r"['id=12;' | re('id=(\d+)'), 'a1 b22' | re_all('\d+'), 'x' | re('\d')]", json!(["12", ["1", "22"], null])),
        (r"'cat concat' | re_all('\bcat\b')", json!(["cat"])),
        (r"['a-b' | re_replace('(\w)-(\w)', '\2\1'), 'a' | re_replace('(a)', '$1x $5')]", json!(["ba", "ax $5"])),
        (
            "['¥1,299.50', '-3°', 'A-12', 'No.5', '.5', '1.299,50 €', '第１２章', '1,2,3', '2,000km', '-$5', 'x'] | map('number') | list",
            json!([1299.5, -3, 12, 5, 0.5, 1299.5, 12, 1, 2000, -5, null]),
        ),
        (
            "['1 299,50 €', '1\u{a0}299', '10 200', '1.234.567', 'Price...99'] | map('number') | list",
            json!([1299.5, 1299, 10, 1234567, 99]),
        ),
        ("[7 | pad(3), -7 | pad(3), 1234 | pad(3)]", json!(["007", "-07", "1234"])),
        ("['abc' | md5, ('abc' | sha256)[:8]]", json!(["900150983cd24fb0d6963f7d28e17f72", "ba7816bf"])),
        ("['西' | b64encode, 'Pz8_' | b64decode, 'YQ' | b64decode]", json!(["6KW/", "???", "a"])),
        ("('{\"a\": [1]}' | fromjson).a", json!([1])),
        ("[now() | length, now('%s') | int > 1700000000, range(3) | list]", json!([25, true, [0, 1, 2]])),
    ];
    let of_page = [
        ("css('h1')", json!("西游 记")),
        (
            "[css('li') | length, css('p') | length, css('p') | default('-'), css('p') | upper]",
            json!([2, 0, "-", null]),
        ),
        ("[css('li')[1:].texts, css('li') | number, css('h1') | replace(' ', '')]", json!([["2"], 1, "西游记"])),
        (
            "[reply.status, reply.headers['X-Total-Count'], reply.headers.x_total_count, reply.next]",
            json!([200, "7", "7", null]),
        ),
    ];
    let (server, mut wrong) = (server(), Vec::new());
    for (path, cases) in [("json", &of_json[..]), ("page", &of_page[..])] {
        for (expression, expected) in cases {
            let text = format!("[step.a]\nurl = \"{{{{ site }}}}/{path}\"\nfields.v = {}", Value::from(*expression));
            let found = rows(&job(&server, &text)).await.map(|rows| rows[0]["v"].clone());
            if found.as_ref().ok() != Some(expected) {
                wrong.push(format!("{expression}: {found:?}"));
            }
        }
    }
    assert_none(&wrong);
}

#[tokio::test]
async fn faults_name_the_key_its_line_and_the_value() {
    let text = |text: &str| format!("save = {{ path = \"a.txt\", text = \"{text}\" }}");
    let cases = [
        (
            text("{{ json.list[0].x.y }}"),
            "save.text (line 5): `json.list[0].x` is missing (`json.list[0]` is a map with the keys k)",
        ),
        (text("a{{ json.nil }}"), "`json.nil` is null"),
        (text("{{ {'a': 'b' ~ json.x} | tojson }}"), "`json.x` is missing"),
        (text("{{ css('p') }}"), "matches nothing"),
        (text("{{ ' ' }}"), "blank"),
        (text("{{ body }}") + "\nfields.body = 'json.x'", "`body` has no value: `json.x` is missing"),
        ("save = '{{ json.x }}.jpg'".into(), "`json.x` is missing"),
        ("each = 'json.s'".into(), "each (line 5): expected a list"),
        ("where = 'json.s > 1'".into(), "try `| number`"),
        (text("{{ json.s * 90000000 }}"), "save.text"),
        (text("{{ [json.s] * 90000000 }}"), "save.text"),
        (text("{% for a in [1] * 600000 %}x{% endfor %}"), "more work"),
    ];
    let (server, mut wrong) = (server(), Vec::new());
    for (keys, expected) in cases {
        let (summary, files) = run(&job(&server, &format!("[step.a]\nurl = \"{{{{ site }}}}/\"\n{keys}"))).await;
        let failure = summary.failures.first().filter(|failure| failure.error == Some(dipnet::FaultKind::Extract));
        if !files.is_empty()
            || !failure.and_then(|failure| failure.message.as_ref()).is_some_and(|message| message.contains(expected))
        {
            wrong.push(format!("{keys}: {:?} {:?}", summary.failures, files.keys()));
        }
    }
    assert_none(&wrong);
}

#[tokio::test]
async fn templates_have_blocks() {
    let text = r#"[step.a]
url = "{{ site }}/"
save.path = "a.txt"
save.text = """{% set end = '.' %}{% for e in json.list if e.k %}{{ loop.index }}={{ e.k }}{{ ', ' if not loop.last }}{% endfor %}{{ end }}
{% for key, value in {'a': true} | items %}{{ key }} {{ value }}{% endfor %}{% if json.x.y %}no{% else %} {{ json.list[0] }}{% endif %}
""""#;
    assert_eq!(run(&job(&server(), text)).await.1["a.txt"], "1=1, 2=2.\na true {\"k\":1}\n");
}
