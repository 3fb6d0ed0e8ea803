//! The example jobs, built into the program.

/// The practice site's address in the examples.
pub const SITE: &str = "http://127.0.0.1:8642";

pub const NOVEL: &str = include_str!("../jobs/novel.toml");
pub const SKINS: &str = include_str!("../jobs/skins.toml");
pub const PICTURES: &str = include_str!("../jobs/pictures.txt");

/// Names and job files. The founding jobs come first.
pub const JOBS: [(&str, &str); 7] = [
    ("novel", NOVEL),
    ("skins", SKINS),
    ("gbk-novel", include_str!("../jobs/gbk-novel.toml")),
    ("ranking", include_str!("../jobs/ranking.toml")),
    ("login", include_str!("../jobs/login.toml")),
    ("cursor", include_str!("../jobs/cursor.toml")),
    ("playlist", include_str!("../jobs/playlist.toml")),
];

/// The first sentence of a job's opening comment.
pub fn about(job: &str) -> &str {
    let comment = job.lines().next().unwrap_or_default().trim_start_matches("# ");
    comment.split(". ").next().unwrap_or_default().trim_end_matches('.')
}
