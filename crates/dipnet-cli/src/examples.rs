//! The example jobs, built into the program.

macro_rules! example {
    ($name:literal) => {
        include_str!(concat!(env!("DIPNET_EXAMPLES"), "/", $name))
    };
}

/// The practice site's address in the examples.
pub const SITE: &str = "http://127.0.0.1:8642";

pub const NOVEL: &str = example!("novel.toml");
pub const SKINS: &str = example!("skins.toml");
pub const PICTURES: &str = example!("pictures.txt");

/// Names and job files. The founding jobs come first.
pub const JOBS: [(&str, &str); 7] = [
    ("novel", NOVEL),
    ("skins", SKINS),
    ("gbk-novel", example!("gbk-novel.toml")),
    ("ranking", example!("ranking.toml")),
    ("login", example!("login.toml")),
    ("cursor", example!("cursor.toml")),
    ("playlist", example!("playlist.toml")),
];

/// The first sentence of a job's opening comment.
pub fn about(job: &str) -> &str {
    let comment = job.lines().next().unwrap_or_default().trim_start_matches("# ");
    comment.split(". ").next().unwrap_or_default().trim_end_matches('.')
}
