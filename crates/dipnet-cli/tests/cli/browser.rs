//! `render`, through the command and a real Chromium.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use dipnet_practice_site::scripted::{Answer, Scripted};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::until;

/// A page is read once it is quiet, and a browser that another one starves can seem so too early.
static ONE_BROWSER: Mutex<()> = Mutex::new(());

/// A folder to run in. Its `browser` is Chromium, which first notes its process id in `pid`.
struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        let folder = Self(TempDir::new().unwrap());
        fs::create_dir(folder.0.path().join("tmp")).unwrap();
        let script = "#!/bin/sh\necho $$ > pid\n\
            exec \"$(command -v chromium || command -v chromium-browser || command -v google-chrome)\" \"$@\"";
        fs::write(folder.0.path().join("browser"), script).unwrap();
        fs::set_permissions(folder.0.path().join("browser"), fs::Permissions::from_mode(0o755)).unwrap();
        folder
    }

    fn command(&self, site: &Scripted, steps: &str, flags: &[&str]) -> Command {
        fs::write(self.0.path().join("job.toml"), format!("[vars]\nsite = \"{}\"\n{steps}", site.url())).unwrap();
        let mut command = Command::new(env!("CARGO_BIN_EXE_dipnet"));
        command.args(["run", "job.toml", "--proxy", "", "--report", "report.jsonl"]).args(flags);
        command
            .current_dir(&self.0)
            .env("TMPDIR", self.0.path().join("tmp"))
            .env_remove("NO_PROXY")
            .env_remove("no_proxy");
        command
    }

    /// Runs a job, and gives the `value` of each row in `rows.jsonl` and the messages of the failures.
    fn run(&self, site: &Scripted, steps: &str, flags: &[&str]) -> (Value, Vec<String>) {
        let _alone = ONE_BROWSER.lock();
        let output = self.command(site, steps, flags).output().unwrap();
        assert!(matches!(output.status.code(), Some(0 | 1)), "{}", String::from_utf8_lossy(&output.stderr));
        let failures = self.lines("report.jsonl").filter(|line| line["outcome"] == "failed");
        let failures = failures.map(|line| format!("{} {}", line["error"], line["message"])).collect();
        (self.lines("rows.jsonl").map(|mut row| row["value"].take()).collect(), failures)
    }

    fn lines(&self, name: &str) -> impl Iterator<Item = Value> {
        let text = fs::read_to_string(self.0.path().join(name)).unwrap_or_default();
        text.lines().map(|line| serde_json::from_str(line).unwrap()).collect::<Vec<_>>().into_iter()
    }

    /// Whether the browser was there to take the signal.
    fn signal_browser(&self, signal: &str) -> bool {
        let kill = format!("kill -{signal} $(cat pid)");
        Command::new("sh").args(["-c", &kill]).current_dir(&self.0).stderr(Stdio::null()).status().unwrap().success()
    }
}

/// One step that renders `/NAME` for each name, and records an expression.
fn step(names: &str, render: &str, value: &str) -> String {
    format!(
        "[step.a]\nfor.name = {names}\nurl = \"{{{{ site }}}}/{{{{ name | safe }}}}\"\nrender = {render}\n\
         fields.value = \"{value}\"\nrecords = \"rows.jsonl\"\n"
    )
}

/// A page whose script may `show` a text in a new `li`, and `get` a URL's.
fn app(script: &str) -> Answer {
    Answer::html(format!(
        "<!doctype html><ul></ul><script>
        const show = text => document.querySelector('ul').insertAdjacentHTML('beforeend', `<li style='height: 2000px'>${{text}}`);
        const get = async (url, how) => (await fetch(url, how)).text();
        (async () => {{ {script} }})()</script>"
    ))
}

#[test]
#[ignore = "needs chromium"]
fn pages_of_many_kinds_are_read_after_their_scripts() {
    let site = Scripted::start(|seen| match seen.path.as_str() {
        "/post" => app("show(await get('/echo', { method: 'POST', body: '西游' }))"),
        "/echo" => Answer::ok(&seen.body).delay(Duration::from_millis(700)),
        "/route" => app("alert(1); show(location.hash)"),
        "/hop" => app("location = '/moved'"),
        "/moved" => Answer::redirect("/route#there"),
        "/gbk" => Answer::ok(b"<li>\xce\xf7\xd3\xce").header("Content-Type", "text/html; charset=gbk"),
        "/more" => app("let n = 1; show(n); onscroll = () => n < 3 && scrollY > n * 2000 - 1500 && show(++n)"),
        "/flaky" => app("show(await get('/once'))"),
        "/once" if seen.attempt == 1 => Answer::status(500),
        "/once" => Answer::ok("data"),
        "/heavy" => Answer::html(
            "<style>@font-face { font-family: f; src: url(/f.woff) }</style><li style='font-family: f'>text\
             <img src=/a.png><video src=/a.mp4 autoplay></video>",
        ),
        _ => Answer::json("[1]"),
    });
    let names = r#"["post", "route#here", "hop", "gbk", "more", "flaky", "heavy", "data"]"#;
    let job = step(
        names,
        "{ scroll = true }",
        "css('li').texts | join if 'html' in reply.headers['content-type'] else reply.text",
    );
    let expected = json!(["西游", "#here", "#there", "西游", "123", "data", "text", "[1]"]);
    assert_eq!(Folder::new().run(&site, &job, &[]), (expected, vec![]));
    assert!(site.targets().iter().all(|target| !target.contains('.')), "{:?}", site.targets());
}

#[test]
#[ignore = "needs chromium"]
fn cookies_flow_both_ways_and_credentials_stay_at_home() {
    let away = Scripted::start(|_| Answer::ok(""));
    let other = away.url().to_owned();
    let site = Scripted::start(move |seen| match seen.path.as_str() {
        "/login" => Answer::ok("").header("Set-Cookie", "sid=1; HttpOnly").header("Set-Cookie", "old=1"),
        "/app" => app(&format!(
            "const saw = document.cookie; document.cookie = 'js=1'; document.cookie = 'old=; max-age=0';
             await get('{other}', {{ mode: 'no-cors' }}); show(saw + ' | ' + await get('/who'))"
        )),
        _ => Answer::ok([seen.header("cookie"), seen.header("authorization")].map(Option::unwrap).join(" "))
            .header("Set-Cookie", "api=1"),
    });
    let job = r#"[step.login]
url = "{{ site }}/login"
[step.app]
from = "login"
url = "/app"
render.wait_for = "li"
fields.inside = "css('li').text"
[step.after]
from = "app"
url = "/who"
fields.value = "[inside, reply.text]"
records = "rows.jsonl""#;
    let expected = json!([["old=1 | sid=1; js=1; flag=hunter2 hunter2", "flag=hunter2; sid=1; api=1; js=1 hunter2"]]);
    let flags = ["-H", "Authorization: hunter2", "-H", "Cookie: flag=hunter2"];
    assert_eq!(Folder::new().run(&site, job, &flags), (expected, vec![]));
    assert!(away.log().len() == 1 && !format!("{:?}", away.log()[0].headers).contains("hunter2"));
}

#[test]
#[ignore = "needs chromium"]
fn the_proxy_and_host_limits_hold_for_loads() {
    let proxy = Scripted::start(|seen| match seen.path.contains("load") {
        true => Answer::ok("x").delay(Duration::from_millis(30)),
        false => app("show(await Promise.all([1, 2, 3].map(n => get('/load' + n))))"),
    });
    let job = step("[1, 2, 3]", "{ wait_for = 'li' }", "css('li').text");
    let site = Scripted::start(|_| Answer::status(404));
    for limit in [["-j", "1"], ["--per-host", "1"], ["--rate", "5/s"]] {
        proxy.clear_log();
        let flags = [limit[0], limit[1], "--proxy", proxy.url()];
        assert_eq!(Folder::new().run(&site, &job, &flags), (json!(["x,x,x", "x,x,x", "x,x,x"]), vec![]));
        assert!(limit[0] == "--rate" || proxy.peak() == 1, "{limit:?}");
    }
    assert_eq!(site.connections(), 0);
    let log = proxy.log();
    // The nine loads leave after the first page has arrived, so a slow machine can only lengthen this.
    assert!(log[11].at - log[0].at > Duration::from_millis(1400));
}

#[test]
#[ignore = "needs chromium"]
fn pages_that_never_finish_fail_alone() {
    let site = Scripted::start(|seen| match seen.path.as_str() {
        "/empty" => app(""),
        "/busy" => app("for (;;);"),
        "/gone" => app("location = '/missing'"),
        "/missing" => Answer::status(404),
        _ => app("show('fine')"),
    });
    let job = step(r#"["empty", "busy", "gone", "fine"]"#, "{ wait_for = 'li' }", "css('li').text");
    let (values, mut failures) = Folder::new().run(&site, &job, &["--timeout", "15s", "--retries", "0"]);
    failures.sort();
    assert_eq!((values, failures.len()), (json!(["fine"]), 3), "{failures:?}");
    assert!(
        failures[0].contains("404") && failures[1..].iter().all(|failure| failure.contains("wait_for")),
        "{failures:?}"
    );
}

#[test]
#[ignore = "needs chromium"]
fn a_crashed_browser_is_started_again() {
    let folder = Arc::new(Folder::new());
    let killer = folder.clone();
    let site = Scripted::start(move |seen| match seen.path.as_str() {
        "/data" if seen.attempt == 1 && killer.signal_browser("9") => Answer::silence(),
        "/data" => Answer::ok(seen.attempt.to_string()),
        _ => app("show(await get('/data'))"),
    });
    let job = step("[1]", "{ wait_for = 'li' }", "css('li').text");
    assert_eq!(folder.run(&site, &job, &["--browser", "./browser"]), (json!(["2"]), vec![]));
}

#[test]
#[ignore = "needs chromium"]
fn not_even_a_frozen_browser_outlives_a_killed_run() {
    let (folder, site) = (Folder::new(), Scripted::start(|_| app("get('/running')")));
    let job = step("[1]", "{ wait_for = 'li' }", "1");
    let _alone = ONE_BROWSER.lock();
    let mut run = folder.command(&site, &job, &["--browser", "./browser"]).spawn().unwrap();
    until(|| site.log().len() >= 2);
    assert!(folder.signal_browser("STOP"));
    run.kill().unwrap();
    run.wait().unwrap();
    until(|| !folder.signal_browser("0") && fs::read_dir(folder.0.path().join("tmp")).unwrap().count() == 0);
}

#[test]
fn a_missing_browser_is_refused_before_any_request() {
    let (folder, site) = (Folder::new(), Scripted::start(|_| app("")));
    let output = folder.command(&site, &step("[1]", "true", "1"), &["--browser", "./nothing"]).output().unwrap();
    let message = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.code() == Some(2) && message.contains("install") && site.log().is_empty(), "{message}");
}
