//! `dipnet new`.

use dipnet_practice_site::scripted::{Answer, Scripted};

use crate::support::*;

#[test]
fn every_example_can_be_copied_but_not_over_a_file() {
    let folder = Folder::new();
    let list = folder.run("new", 0).out;
    let examples =
        std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/jobs")).unwrap().map(|entry| entry.unwrap().path());
    for example in examples.filter(|path| path.extension().is_some_and(|ext| ext == "toml")) {
        let name = example.file_stem().unwrap().to_str().unwrap();
        assert_has(&list, &[name]);
        assert_eq!(folder.run(&format!("new {name} -o -"), 0).out, std::fs::read_to_string(&example).unwrap());
    }
    folder.write("novel.toml", "mine");
    folder.run("new novel", 2);
    assert_eq!(folder.read("novel.toml"), "mine");
}

#[test]
fn each_browsers_form_of_a_request_makes_a_job_that_repeats_it() {
    let chrome_bash = r#"curl 'SITE/find?tags\[\]=a%20b&x=1' \
  -H 'x-note: {{ 1 + 1 }} {% "q" {#' \
  -H 'if-none-match: "v1"' \
  -b 'sid=s3cr3t; n={{1}}' \
  --data-raw $'{"t":"it\'s 江\u0021 50%x ^ \\n {{{"}\n'"#;
    let firefox_bash = r#"curl 'SITE/find?tags[]=a%20b&x=1' --compressed --globoff -X POST -H 'X-Note: {{ 1 + 1 }} {% "q" {#' -H 'Accept-Encoding: gzip, br' -H 'Cookie: sid=s3cr3t; n={{1}}' -H 'TE: trailers' --data-raw $'{"t":"it\x27s \u6c5f\041 50%x ^ \\n {{{"}\n'"#;
    let chrome_cmd = r#"curl ^"SITE/find?tags^\[^\]=a^%^20b^&x=1^" ^
  -H ^"x-note: ^{^{ 1 + 1 ^}^} ^{^% ^\^"q^\^" ^{^#^" ^
  -b ^"sid=s3cr3t; n=^{^{1^}^}^" ^
  --data-raw ^"^{^\^"t^\^":^\^"it's ^江^! 50^%^x ^^ ^\^\n ^{^{^{^\^"^}^

^""#;
    let firefox_cmd = r#"curl.exe "SITE/find?tags[]=a"%"20b&x=1" --globoff -X POST -H "X-Note: {{ 1 + 1 }} {"%" ""q"" {#" -H "Cookie: sid=s3cr3t; n={{1}}" --data-raw "{""t"":""it's 江! 50"%"x ^ \\n {{{""}"^

"""#;
    for copied in [chrome_bash, firefox_bash, chrome_cmd, &chrome_cmd.replace('\n', "\r\n"), firefox_cmd] {
        let (site, folder) = (Scripted::start(|_| Answer::ok("found")), Folder::new());
        let err = finish(folder.command("new --curl -"), &copied.replace("SITE", site.url()), 0).err;
        assert!(err.contains("secrets (cookie)") && !err.contains("s3cr3t"), "{err}");
        folder.run("run job.toml", 0);
        assert_has(&folder.read("rows.jsonl"), &["found"]);
        let sent = &site.log()[0];
        assert_eq!((sent.method.as_str(), sent.target.as_str()), ("POST", "/find?tags[]=a%20b&x=1"), "{copied}");
        assert_eq!(str::from_utf8(&sent.body).unwrap(), "{\"t\":\"it's 江! 50%x ^ \\n {{{\"}\n", "{copied}");
        assert_eq!(
            ["x-note", "cookie", "content-type", "if-none-match"].map(|name| sent.header(name)),
            [
                Some("{{ 1 + 1 }} {% \"q\" {#"),
                Some("sid=s3cr3t; n={{1}}"),
                Some("application/x-www-form-urlencoded"),
                None
            ]
        );
    }
}

#[test]
fn tokens_are_flagged_wherever_they_stand() {
    let command =
        "curl -sSL 'http://a.test/?access_token=1&author=2' -u me:pw -H 'X-Api-Key: 3' --json '{\"password\":\"4\"}'";
    let ended = finish(Folder::new().command("new --curl - -o -"), command, 0);
    assert_has(&ended.err, &["(x_api_key, login, access_token, password)"]);
    assert_has(&ended.out, &["DIPNET_VAR_X_API_KEY", "Basic {{ login | b64encode }}", "application/json"]);
}

#[test]
fn what_cannot_become_a_job_is_refused() {
    for (command, word) in [
        ("wget http://a.test/", "Copy as cURL"),
        ("curl 'http://a.test/", "never closed"),
        ("curl -H 'A: b'", "no URL"),
        ("curl http://a.test/ -F file=@a.png", "-F"),
        ("curl http://a.test/ -d @body.json", "reads a file"),
        ("curl 'http://a.test/1' ;\ncurl 'http://a.test/2'", "more than one"),
    ] {
        let folder = Folder::new();
        assert_has(&finish(folder.command("new --curl -"), command, 2).err, &[word]);
        assert!(folder.entries().is_empty());
    }
}
