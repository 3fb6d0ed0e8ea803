use dipnet::{Error, Job, RunOptions};
use dipnet_practice_site::scripted::{Answer, Scripted};
use serde_json::json;

use super::{assert_none, client, rows};

fn refusal(job: Result<Job, Error>) -> String {
    match job.and_then(|job| client().start(&job, RunOptions::default())) {
        Err(Error::Usage(message)) => message,
        Err(other) => format!("not a usage error: {other}"),
        Ok(_) => "accepted".into(),
    }
}

#[test]
fn mistakes_are_refused_with_their_line_and_a_way_out() {
    let cases = [
        ("eech = 'json'", "did you mean `each`?"),
        ("timeout = '2s'", "under [settings]"),
        ("params.a = 1", "`query`"),
        ("each = 'jsn.items'", "did you mean `json`?"),
        ("each = 'json.items[:cuont]'", "unknown name `cuont`"),
        ("each = '{{ json.items }}'", "no `{{ }}`"),
        ("each = \"css(‘li’)\"", "full-width or curly"),
        ("each = “json”", "full-width or curly"),
        ("each = \"css(\"li\")\"", "single ones"),
        ("fields.标题 = 'json.a'", "in quotes"),
        (r#"each = "reply.text | re_all('\d')""#, "backslash"),
        ("each = 'json | lenght'", "did you mean `length`?"),
        ("where = 'json is defnied'", "did you mean `defined`?"),
        ("where = 'json.a && json.b'", "`and`"),
        ("fields.a = 'reply.staus'", "did you mean `status`?"),
        ("fields.a = 'json.a.strip()'", "| trim"),
        ("fields.a = \"css('a').txet\"", "did you mean `text`?"),
        ("fields.a = \"css('a[').text\"", "bad CSS selector"),
        ("fields.a = \"xpath('//a[').text\"", "bad XPath"),
        ("fields.a = \"reply.text | re('(')\"", "bad pattern"),
        (r"fields.a = '''reply.text | re('(a)\1') '''", "refer back"),
        ("fields.a = 'it.a'", "no `it`"),
        ("fields = { a = 'b', b = '1' }", "not made yet"),
        ("fields.index = '1'", "reserved"),
        ("query.a = '{{ json.a }}'", "reads the reply"),
        ("form = 'b'", "did you mean `from`?"),
        ("follow = true", "css('a').links"),
        ("each = 'item'", "css('item')"),
        ("fields.a = 'json.temp-max'", "['temp-max']"),
        ("for.n = '1..2'", "{ from = 1"),
        ("from = 'b'", "no step `b`"),
        ("from = 'a'", "its own rows"),
        ("next.page = 'page + 1'", "[vars]"),
        ("for = { from = 1, to = 5 }", "for.page"),
        ("for.n = { from = 1, too = 5 }", "did you mean `to`?"),
        ("for.u = ['{{ site }}/a']", "no template"),
        ("input = 'no-such-list.txt'", "no-such-list.txt"),
        ("save = '../a'", "inside the output folder"),
        ("save = '{index}.jpg'", "{{ index }}"),
        (r#"save = "out\name.jpg""#, "write `/`"),
        ("join = 'a.epub'", "needs `text`"),
        ("records = 'a.xls'", ".xlsx"),
        ("records = { path = 'a.csv', key = 'id' }", "no field `id`"),
        ("charset = 'gkb'", "not an encoding"),
        ("render.wait_for = 'a['", ""),
        ("follow = { links = 'json', include = '(' }", "regular expression"),
    ];
    let (server, mut wrong) = (Scripted::start(|_| Answer::ok("")), Vec::new());
    for (line, expected) in cases {
        let text = format!("[vars]\nsite = '{}'\n[step.a]\nurl = '{{{{ site }}}}/'\n{line}\n", server.url());
        let message = refusal(Job::from_toml(&text));
        if ![expected, "line 5", line, "^"].iter().all(|part| message.contains(part)) {
            wrong.push(format!("{line}\n=> {message}"));
        }
    }
    assert_none(&wrong);
    assert_eq!(server.log().len(), 0);
}

#[test]
fn mistakes_outside_a_steps_keys_are_refused() {
    let step = "\n[step.a]\nfor.n = [1]";
    let cases = [
        (String::new(), "no steps"),
        (format!("{step}\nurl = ''"), "blank"),
        (format!("{step}\nurl = 'n'"), "{{ n }}"),
        (format!("{step}\nfields.x = '1'\n[step.b]\nurl = '{{{{ x }}}}'"), "from = \"a\""),
        ("url = 'x'".into(), "[step.NAME]"),
        ("[step]\nurl = 'x'".into(), "[step.page]"),
        (format!("[vars]\njson = 1{step}"), "line 2: the name `json` is reserved"),
        (format!("[vars]\na = 'x'\nb = '{{{{ a }}}}/y'{step}"), "line 3: this is no template"),
        (
            format!("[vars]\nt = ''\n[settings]\nheaders.Authorization = '{{{{ t }}}}'{step}"),
            "line 4: this is no template",
        ),
        (format!("[settings]\nper_hots = 1{step}"), "did you mean `per_host`?"),
        (format!("[vars]\nsite = ''{step}\nurl = '{{{{ site }}}}/{{{{ n }}}}'"), "--var site="),
        (format!("{step}\nfields.a = '{}1'", "1 + ".repeat(100)), "limit of 64 levels"),
        (format!("{step}\nfields.a = '{}1'", "1 + ".repeat(50_000)), "limit of 4000"),
    ];
    let refusals = cases.iter().map(|(text, expected)| (refusal(Job::from_toml(text)), expected));
    assert_none(
        &refusals
            .filter(|(message, expected)| !message.contains(**expected))
            .map(|(message, _)| message)
            .collect::<Vec<_>>(),
    );
}

#[test]
fn the_caret_stands_under_the_word_after_chinese_text() {
    let message = refusal(Job::from_toml("[step.a]\nfor.n = [1]\nfields.\"标题\" = \"'第' ~ m\""));
    assert_eq!(message.lines().nth(2).unwrap(), format!("    | {}^", " ".repeat(24)));
}

#[tokio::test]
async fn a_file_means_the_same_however_it_was_saved() {
    let text = "# 西游记的目录，每一回的标题和正文\n[step.a]\ninput = '名单.txt'\nfields.t = \"\"\"'第一回\n灵根育孕源流出' ~ line\"\"\"\n";
    let crlf = text.replace('\n', "\r\n");
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("名单.txt"), "x\n").unwrap();
    let utf16: Vec<u8> = format!("\u{feff}{crlf}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let gbk = encoding_rs::GBK.encode(&crlf).0.into_owned();
    for bytes in [text.into(), format!("\u{feff}{crlf}").into(), text.replace('\n', "\r").into(), utf16, gbk] {
        let path = folder.path().join("job.toml");
        std::fs::write(&path, bytes).unwrap();
        let found = rows(&Job::from_file(path).unwrap()).await.unwrap();
        assert_eq!(found, [json!({ "line": "x", "t": "第一回\n灵根育孕源流出x" })]);
    }
}

#[tokio::test]
async fn overrides_keep_the_type_of_their_var() {
    let text = "[vars]\nn = 1\ns = '1'\nl = [1]\nb = false\nd = 2020-01-01\n[step.a]\nfields.all = '[n, s, l, b, d]'";
    let job = Job::from_toml(text).unwrap();
    let given = [("n", "7"), ("s", "007"), ("l", "['a']"), ("b", "true"), ("d", "2021-02-03")];
    let changed = given.iter().try_fold(job.clone(), |job, (name, text)| job.var(name, text)).unwrap();
    assert_eq!(rows(&changed).await.unwrap()[0]["all"], json!([7, "007", ["a"], true, "2021-02-03"]));
    assert!(refusal(job.clone().var_value("n", json!("x"))).contains("a whole number"));
    assert!(refusal(job.var("nn", "1")).contains("did you mean `n`?"));
}
