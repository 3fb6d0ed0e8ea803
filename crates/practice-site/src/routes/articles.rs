//! Pages of prose inside the usual clutter, to scrape and to crawl.

use std::sync::LazyLock;

use super::{ANY, number};
use crate::content::{self, DOCS};
use crate::message::{Reply, Request};

/// Most of a page's markup, as on real sites. It is made once, so that benchmarks measure the client.
static SIDEBAR: LazyLock<String> = LazyLock::new(|| {
    let card = |n| {
        format!(
            "<li class=\"card card-{n}\" data-id=\"{n}\"><div class=\"card-body\"><span class=\"name\">{}</span> \
             <em class=\"by\">{}</em> <span class=\"price\">¥{n}.50</span></div></li>\n",
            content::title(n),
            content::name(n),
        )
    };
    format!("<aside class=\"sidebar\"><ul>\n{}</ul></aside>", (1..=120).map(card).collect::<String>())
});

fn article(number: u64, links: impl Iterator<Item = String>) -> Reply {
    let title = content::heading(number);
    let links: String = links.map(|href| format!("<a href=\"{href}\">{href}</a>\n")).collect();
    let text = content::paragraphs(number, 6 + number as usize % 5).join("</p>\n<p>");
    let body = format!(
        "<nav><a href=\"/\">首页</a>\n{links}</nav>\n<article><h1>{title}</h1>\n\
         <address class=\"author\">{author}</address>\n<p>{text}</p></article>\n{sidebar}\n<footer>练习站</footer>",
        author = content::name(number),
        sidebar = *SIDEBAR,
    );
    Reply::page(&title, &body)
}

pub(super) fn page(number: u64) -> Reply {
    article(number, std::iter::empty())
}

/// The pages below one, in a tree of `size` pages whose root is 0.
fn children(page: u64, size: u64) -> impl Iterator<Item = u64> {
    page * 8 + 1..size.min(page * 8 + 9)
}

/// A site of exactly `size` pages.
pub(super) fn tree(size: u64, page: &str) -> Option<Reply> {
    let page = if page.is_empty() { 0 } else { number(page, "", 1..=ANY)? };
    let links = children(page, size).map(|child| child.to_string());
    (page < size).then(|| article(page, links.chain(["./".to_owned()])))
}

pub(super) fn docs(file: &str) -> Option<Reply> {
    let page = match file {
        "" => 0,
        "private.html" => return Some(Reply::page("内部", "robots.txt asks crawlers to leave this page alone.")),
        _ => number(file, ".html", 1..=DOCS + 1)?,
    };
    let links = children(page, DOCS + 1).map(|child| format!("{child}.html"));
    Some(article(page, links.chain(["./", "./#top", "private.html"].map(String::from))))
}

pub(super) fn robots(request: &Request) -> Option<Reply> {
    let origin = request.origin()?;
    Some(Reply::text(format!("User-agent: *\nDisallow: /docs/private\n\nSitemap: {origin}/sitemap.xml\n")))
}

pub(super) fn sitemap(request: &Request) -> Option<Reply> {
    let origin = request.origin()?;
    let urls: String =
        (1..=DOCS + 1).map(|page| format!("<url><loc>{origin}/docs/{page}.html</loc></url>\n")).collect();
    let map = format!("<urlset xmlns=\"http://www.sitemaps.org/schemas/sitemap/0.9\">\n{urls}</urlset>\n");
    Some(Reply::new("application/xml", map))
}
