//! What needs the mock network. `dipnet-cli/tests/cli/browser.rs` tests the rest through the command.

use dipnet_practice_site::scripted::{Answer, Scripted};

use super::*;
use crate::http::tests::{get, mocked, named};

struct Unlimited;

impl Turns for Unlimited {
    fn wait(&self, _: &Url) -> BoxFuture<'_, Box<dyn Send>> {
        Box::pin(async { Box::new(()) as _ })
    }
}

#[tokio::test]
#[ignore = "needs chromium"]
async fn a_public_page_reaches_no_private_address_by_any_means() {
    let inner = Scripted::start(|_| Answer::ok("secret").header("Access-Control-Allow-Origin", "*"));
    let (by_name, by_address) = (named(&inner, "inner.test"), inner.address());
    let outer = Scripted::start(move |seen| match seen.path.as_str() {
        "/moved" => Answer::redirect(&by_name),
        "/own" => Answer::ok("own"),
        "/leave" => Answer::html(format!("<script>location = '{by_name}'</script>")),
        _ => Answer::html(format!(
            "<link rel=preconnect href='http://{by_address}'><iframe src='http://{by_address}'></iframe><p></p><script>
            new WebSocket('ws://{by_address}');
            new Worker(URL.createObjectURL(new Blob([`fetch('http://{by_address}')`])));
            const get = url => fetch(url).then(reply => reply.text(), () => 'refused');
            Promise.all(['/own', '/moved', '{by_name}', 'http://{by_address}'].map(get))
                .then(all => document.querySelector('p').textContent = all);
            </script>"
        )),
    });
    let (transport, _) = mocked(Settings::default(), &[]);
    let render = async |path: &str| {
        let (request, how) = (&get(named(&outer, "a.test") + path), &How::default());
        let Response { head, body } = transport.send(request, how).await?;
        let (html, encoding, render) = (body.bytes().await?, encoding_rs::UTF_8, &Render::default());
        let turns = &Unlimited;
        transport.render(Visit { request, head, html, encoding, render, how, turns }).await?.body.bytes().await
    };
    let dom = render("/").await.unwrap();
    assert!(String::from_utf8_lossy(&dom).contains("<p>own,refused,refused,refused</p>"), "{dom:?}");
    assert_eq!(render("/leave").await.unwrap_err().kind, FaultKind::Private);
    assert_eq!(inner.connections(), 0);
}
