//! A paged ranking of films, each with a page of details.

use super::{number, paged};
use crate::content::{self, FILMS};
use crate::message::{Reply, Request};

const FILMS_PER_PAGE: u64 = 25;

pub(super) fn list(request: &Request) -> Option<Reply> {
    let (ranks, page) = paged(request, FILMS, FILMS_PER_PAGE)?;
    let more = *ranks.end() < FILMS;
    let next = if more { format!("<a rel=\"next\" href=\"?page={}\">后页</a>", page + 1) } else { String::new() };
    let film = |rank| {
        let (title, tenths) = (content::title(rank), 98 - rank / 3);
        let score = format!("<span class=\"score\">{}.{}</span>", tenths / 10, tenths % 10);
        let votes = format!("<span class=\"votes\">{},{:03}人评价</span>", 900 - rank * 7, rank * 13);
        format!("<li class=\"film\" value=\"{rank}\"><a href=\"film/{rank}\">{title}</a> {score} {votes}</li>\n")
    };
    let films: String = ranks.map(film).collect();
    Some(Reply::page("电影排行榜", &format!("<h1>电影排行榜</h1>\n<ol>\n{films}</ol>\n{next}")))
}

pub(super) fn film(id: &str) -> Option<Reply> {
    let rank = number(id, "", 1..=FILMS)?;
    let title = content::title(rank);
    let body = format!(
        "<h1>{title}</h1>\n<img class=\"poster\" src=\"/pictures/{rank}.png\" alt=\"海报\">\n\
         <dl><dt>导演</dt><dd>{director}</dd><dt>上映</dt><dd>{year}年</dd></dl>\n<p class=\"plot\">{plot}</p>",
        director = content::name(rank),
        year = 1960 + rank,
        plot = content::paragraphs(rank, 1).concat(),
    );
    Some(Reply::page(&title, &body))
}
