//! The JSON endpoints. The novel's and the heroes' have the shape of two public APIs.

use std::sync::LazyLock;

use serde_json::{Value, json};

use super::{ANY, number};
use crate::content::{self, CHAPTERS, FIRST_POST_ID, HEROES, POSTS};
use crate::message::{Reply, Request};

const MAX_CHAPTERS: u64 = 100_000;
const POSTS_PER_PAGE: u64 = 20;
const ITEMS_PER_PAGE: u64 = 1000;

/// The JSON in the query's `data`.
fn data(request: &Request) -> Option<Value> {
    serde_json::from_str(&request.query("data")?).ok()
}

fn novel(novel: &Value) -> Reply {
    Reply::json(&json!({ "errno": 0, "data": { "novel": novel } }))
}

pub(super) fn catalog(request: &Request) -> Option<Reply> {
    let data = data(request)?;
    let count = data["chapters"].as_u64().unwrap_or(CHAPTERS).min(MAX_CHAPTERS);
    let items: Value = (1..=count).map(|n| json!({ "title": content::heading(n), "cid": n.to_string() })).collect();
    Some(novel(&json!({ "book_id": data.get("book_id")?, "items": items })))
}

pub(super) fn chapter(request: &Request) -> Option<Reply> {
    let data = data(request)?;
    let (_book, chapter) = data["cid"].as_str()?.split_once('|')?;
    let chapter = number(chapter, "", 1..=MAX_CHAPTERS)?;
    Some(novel(&json!({ "chapter_title": content::heading(chapter), "content": content::chapter(chapter) })))
}

/// JSON under a script's content type, as the public API sends it.
fn script(json: &Value) -> Reply {
    Reply::new("application/x-javascript", json.to_string())
}

pub(super) fn heroes() -> Reply {
    let heroes: Value = (1..=HEROES).map(|id| json!({ "heroId": id.to_string(), "name": content::name(id) })).collect();
    script(&json!({ "hero": heroes }))
}

pub(super) fn hero(request: &Request, file: &str) -> Option<Reply> {
    let (id, origin) = (number(file, ".js", 1..=HEROES)?, request.origin()?);
    let skin = |(name, picture): (String, Option<u64>)| {
        let image = picture.map(|picture| format!("{origin}/pictures/{picture}.png")).unwrap_or_default();
        json!({ "heroId": id.to_string(), "heroName": content::name(id), "name": name, "mainImg": image })
    };
    let skins: Value = content::skins(id).into_iter().map(skin).collect();
    Some(script(&json!({ "hero": { "heroId": id.to_string(), "name": content::name(id) }, "skins": skins })))
}

/// Posts, and a cursor for those that follow.
pub(super) fn feed(request: &Request) -> Option<Reply> {
    let start = request.query("cursor").map_or(Some(0), |cursor| number(&cursor, "+/=", 0..=POSTS))?;
    let end = POSTS.min(start + POSTS_PER_PAGE);
    let post = |n: u64| {
        let tags = &["游记", "随笔"][..n as usize % 3];
        let author = json!({ "name": content::name(n % 7) });
        json!({ "id": FIRST_POST_ID + n, "author": author, "text": content::title(n), "likes": n * 37 % 500, "tags": tags })
    };
    // Like the Base64 of real cursors, it survives only if it is escaped.
    let cursor = (end < POSTS).then(|| format!("{end}+/="));
    Some(Reply::json(&json!({ "posts": (start..end).map(post).collect::<Value>(), "next_cursor": cursor })))
}

/// Written by hand because benchmarks should measure the client.
fn item_json(id: u64, notes: &str) -> String {
    let (name, price, in_stock) = (content::title(id), id % 1000, id.is_multiple_of(2));
    format!(
        r#"{{"id":{id},"name":"{name}","price":{price}.5,"in_stock":{in_stock},"tags":["a","b"],"notes":"{notes}"}}"#
    )
}

/// About 1 KB.
pub(super) fn item(id: u64) -> Reply {
    static NOTES: LazyLock<String> = LazyLock::new(|| content::paragraphs(ANY, 2).concat());
    Reply::new("application/json", item_json(id, &NOTES))
}

pub(super) fn items(page: u64) -> Reply {
    let ids = (page - 1) * ITEMS_PER_PAGE + 1..=page * ITEMS_PER_PAGE;
    let items: Vec<String> = ids.map(|id| item_json(id, &content::name(id))).collect();
    Reply::new("application/json", format!("[{}]", items.join(",")))
}
