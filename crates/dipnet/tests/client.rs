//! The library's verbs.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use dipnet::{Client, Error, FaultKind, Job, Request, Settings};
use dipnet_practice_site::scripted::{Answer, Scripted};
use futures_util::StreamExt;

fn client(per_host: usize) -> Client {
    Client::new(Settings { per_host: Some(per_host), ..Settings::default() }).unwrap()
}

#[tokio::test]
async fn gather_keeps_order_and_failures_stay_apart() {
    let server = Scripted::start(|request| match request.path[1..].parse() {
        Ok(ms) => Answer::ok(&request.path).delay(Duration::from_millis(ms)),
        Err(_) => Answer::status(404),
    });
    let secret = server.url().replace("//", "//me:hunter2@");
    let urls =
        [format!("{}/80", server.url()), format!("{secret}/gone"), "nonsense".into(), format!("{}/0", server.url())];
    let results = client(4).gather(urls).await;
    let seen = results.iter().map(|result| match result {
        Ok(reply) => reply.text().to_owned(),
        Err(Error::Request { kind, status, .. }) => format!("{kind} {status:?}"),
        Err(other) => panic!("{other}"),
    });
    assert_eq!(seen.collect::<Vec<_>>(), ["/80", "status Some(404)", "url None", "/0"]);
    assert!(!format!("{:?}", results[1].as_ref().err()).contains("hunter2"));
}

#[tokio::test]
async fn as_completed_reads_lazily_and_dropping_it_frees_the_host() {
    let server = Scripted::start(|request| if request.path == "/0" { Answer::ok("first") } else { Answer::silence() });
    let (client, read) = (client(3), Arc::new(AtomicUsize::new(0)));
    let urls = (0..).inspect(|_| _ = read.fetch_add(1, SeqCst)).map(|n: u64| format!("{}/{n}", server.url()));
    let mut replies = client.as_completed(urls);
    assert_eq!(replies.next().await.unwrap().unwrap().text(), "first");
    drop(replies);
    assert_eq!(client.get(&format!("{}/0", server.url())).await.unwrap().status(), 200);
    assert!(read.load(SeqCst) < 1000 && server.log().len() < 100);
}

#[tokio::test]
async fn requests_carry_their_parts_in_the_clients_charset() {
    let server = Scripted::start(|request| {
        let body = String::from_utf8_lossy(&request.body);
        Answer::ok(format!("{} {} {:?} {body}", request.method, request.target, request.header("content-type")))
    });
    let client = Client::new(Settings { charset: Some("gbk".into()), ..Settings::default() }).unwrap();
    let url = format!("{}/s?a=西", server.url());
    let form = client.send(Request::post(&url).query("b", "游 &").form("c", "记")).await.unwrap();
    assert_eq!(form.text(), r#"POST /s?a=%CE%F7&b=%D3%CE+%26 Some("application/x-www-form-urlencoded") c=%BC%C7"#);
    let json = client.send(Request::new("put", server.url()).json(&[1, 2])).await.unwrap();
    assert_eq!(json.text(), r#"PUT / Some("application/json") [1,2]"#);
    let injected = client.send(Request::get(url).header("X", "a\r\nY: b")).await;
    assert!(matches!(injected, Err(Error::Request { kind: FaultKind::Url, .. })));
}

#[tokio::test]
async fn rows_become_serde_types_and_a_failure_comes_last() {
    #[derive(Debug, PartialEq, serde::Deserialize)]
    struct Item {
        page: u32,
        name: String,
    }
    let server =
        Scripted::start(
            |request| if request.path == "/1" { Answer::json(r#"["a", "b"]"#) } else { Answer::status(404) },
        );
    let job = format!(
        "[step.item]\nfor.page = [1, 2]\nurl = '{}/{{{{ page }}}}'\neach = 'json'\nfields.name = 'it'",
        server.url()
    );
    let job = Job::from_toml(&job).unwrap();
    let rows: Vec<Result<Item, Error>> = client(2).rows(&job, "item").collect().await;
    assert!(
        matches!(&rows[..], [Ok(a), Ok(b), Err(Error::Request { status: Some(404), .. })] if a.name == "a" && *b == Item { page: 1, name: "b".into() })
    );
    assert!(
        matches!(client(2).rows::<Item>(&job, "nope").next().await, Some(Err(Error::Usage(text))) if text.contains("item"))
    );
}
