//! What the site serves, made from numbers alone, so that tests can tell what a crawl should bring back.

mod media;
mod prose;

pub(crate) use media::noise;
pub use media::{picture, video_segment};
pub use prose::{heading, name, paragraphs, title};

/// Chapters in the JSON novel.
pub const CHAPTERS: u64 = 100;
/// Chapters in the GBK novel.
pub const GBK_CHAPTERS: u64 = 24;
/// Heroes in the hero list.
pub const HEROES: u64 = 30;
/// Films in the ranking.
pub const FILMS: u64 = 60;
/// Orders behind the login.
pub const ORDERS: u64 = 45;
/// Posts in the feed.
pub const POSTS: u64 = 95;
/// The first post's id, which a double cannot hold.
pub const FIRST_POST_ID: u64 = 1_800_000_000_000_000_001;
/// Segments in the playlist.
pub const SEGMENTS: u64 = 30;
/// Pages under `/docs/` that links lead to, besides its index. The sitemap has one more.
pub const DOCS: u64 = 40;

/// The text of a chapter of the JSON novel, counted from 1.
pub fn chapter(number: u64) -> String {
    paragraphs(number, 30).join("\n")
}

/// The paragraphs on each page of a chapter of the GBK novel.
pub fn gbk_chapter(number: u64) -> Vec<Vec<String>> {
    (0..=number % 3).map(|page| paragraphs(number * 1000 + page, 6)).collect()
}

/// A hero's skins: each one's name and, unless it is a mere recolouring, the number of its picture.
/// Some names hold characters that file names cannot, and some come twice.
pub fn skins(hero: u64) -> Vec<(String, Option<u64>)> {
    const THEMES: [&str; 7] = ["春日游园", "昼/夜", "代号:晨星", "雪夜行舟", "AC/DC \"电光\"", "谁在敲门?", "纸上江湖"];
    let mut themes: Vec<_> = THEMES.iter().cycle().skip(hero as usize % THEMES.len()).take(4).collect();
    if hero.is_multiple_of(4) {
        themes.push(themes[0]);
    }
    let pictured = themes.iter().zip(hero * 1000..).map(|(theme, id)| (format!("{theme} {}", name(hero)), Some(id)));
    pictured.chain([(format!("{} 炫彩", name(hero)), None)]).collect()
}
