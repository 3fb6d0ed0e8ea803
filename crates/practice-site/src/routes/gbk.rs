//! A novel site of the old kind: GBK declared only in `<meta>`, paged contents, paged chapters and adverts.

use super::number;
use crate::content::{self, GBK_CHAPTERS};
use crate::message::{Reply, html};

const BOOK: &str = "江上拾遗录";
const CHAPTERS_PER_PAGE: u64 = 10;
const ADVERT: &str = r#"<p class="ad">广告：上好渔网，买一送一！</p><script>document.title += "（广告）"</script>"#;

/// `index.html`, `index_2.html`, `7.html`, `7_2.html` and so on.
pub(super) fn page(file: &str) -> Option<Reply> {
    let stem = if file.is_empty() { "index" } else { file.strip_suffix(".html")? };
    let (name, page) = stem.split_once('_').unwrap_or((stem, "1"));
    let (title, body) = match name {
        "index" => contents(page)?,
        chapter => text(number(chapter, "", 1..=GBK_CHAPTERS)?, page)?,
    };
    Some(Reply::new("text/html", encoding_rs::GBK.encode(&html("gbk", &title, &body)).0.into_owned()))
}

fn contents(page: &str) -> Option<(String, String)> {
    let pages = GBK_CHAPTERS.div_ceil(CHAPTERS_PER_PAGE);
    let page = number(page, "", 1..=pages)?;
    let entries: String = ((page - 1) * CHAPTERS_PER_PAGE + 1..=GBK_CHAPTERS.min(page * CHAPTERS_PER_PAGE))
        .map(|chapter| format!("<dd><a href=\"{chapter}.html\">{}</a>\n", content::heading(chapter)))
        .collect();
    let next = if page < pages { format!("<a href=\"index_{}.html\">下一页</a>", page + 1) } else { String::new() };
    Some((BOOK.to_owned(), format!("<h1>{BOOK}</h1>{ADVERT}\n<dl id=\"list\">\n{entries}</dl>\n{next}")))
}

fn text(chapter: u64, page: &str) -> Option<(String, String)> {
    let pages = content::gbk_chapter(chapter);
    let page = number(page, "", 1..=pages.len() as u64)? as usize;
    let lines = |paragraphs: &[String]| -> String {
        paragraphs.iter().map(|text| format!("&nbsp;&nbsp;&nbsp;&nbsp;{text}<br><br>\n")).collect()
    };
    let (above, below) = pages[page - 1].split_at(3);
    let (notice, next) = if page < pages.len() {
        ("（本章未完，请翻页）", format!("<a href=\"{chapter}_{}.html\">下一页</a>", page + 1))
    } else if chapter < GBK_CHAPTERS {
        ("", format!("<a href=\"{}.html\">下一章</a>", chapter + 1))
    } else {
        ("", String::new())
    };
    let (heading, above, below) = (content::heading(chapter), lines(above), lines(below));
    let text = format!("<div id=\"content\">\n{above}{ADVERT}\n{below}{notice}</div>");
    let body = format!("<h1>{heading}</h1>\n{text}\n<a href=\"./\">目录</a> {next}");
    Some((heading, body))
}
