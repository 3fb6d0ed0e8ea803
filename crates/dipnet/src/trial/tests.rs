use dipnet_practice_site::scripted::{Answer, Scripted};

use crate::{Client, Job, Settings};

#[tokio::test]
async fn the_next_page_is_told_by_what_changes() {
    let site = Scripted::start(|seen| Answer::json(format!("[{}]", seen.attempt)));
    for (line, expected) in [
        ("query.p = '{{ page }}'", format!("{}/?p=2", site.url())),
        ("form.p = '{{ page }}'", "the same URL with another body, page = 2".to_owned()),
        ("headers.p = '{{ page }}'", "the same URL with other headers, page = 2".to_owned()),
    ] {
        let text = format!("[vars]\npage = 1\n[step.a]\nurl = '{}/'\nnext.page = 'page + 1'\n{line}", site.url());
        let client = Client::new(Settings { proxy: vec![String::new()], ..Settings::default() }).unwrap();
        let trial = client.trial(&Job::from_toml(&text).unwrap()).await.unwrap();
        assert_eq!(trial.steps[0].requests[0].next, Some(expected), "{trial:?}");
    }
}
