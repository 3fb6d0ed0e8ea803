//! Words given to the wrong command, and what was probably meant.

use std::path::Path;

use clap::error::{ContextKind, ContextValue, ErrorKind};

use crate::args::Command;
use crate::exit::Stop;
use crate::text;

/// Adds the command to use where one is missing, and takes out a value that may be a secret.
pub fn amend(mut error: clap::Error) -> clap::Error {
    let context = |kind| error.get(kind).map(ToString::to_string).unwrap_or_default();
    let (word, flag) = (context(ContextKind::InvalidSubcommand), context(ContextKind::InvalidArg));
    if let Some(tip) = use_of(&word, "download").filter(|_| error.kind() == ErrorKind::InvalidSubcommand) {
        error.remove(ContextKind::SuggestedSubcommand);
        error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip.into()]));
    }
    if error.kind() == ErrorKind::ValueValidation && ["--header ", "--var "].iter().any(|name| flag.starts_with(name)) {
        error.insert(ContextKind::InvalidValue, ContextValue::String("…".into()));
    }
    error
}

/// Refuses a file in the place of a URL, and a URL in the place of a job file.
pub fn check(command: &Command) -> Result<(), Stop> {
    let (verb, urls) = match command {
        Command::Download(args) => ("download", &args.urls),
        Command::Fetch(args) => ("fetch", &args.urls),
        Command::Crawl(args) => ("crawl", &args.urls),
        Command::Run(args) => return check_job(&args.job.path),
        Command::Try(args) => return check_job(&args.job.path),
        _ => return Ok(()),
    };
    let mut files = urls.patterns.iter().filter(|word| !is_url(word) && Path::new(word).is_file());
    files.find_map(|file| use_of(file, verb)).map_or(Ok(()), |tip| Err(Stop::Usage(format!("a file is no URL; {tip}"))))
}

fn check_job(path: &Path) -> Result<(), Stop> {
    match path.to_str() {
        Some(word) if is_url(word) => Err(Stop::Usage(format!("a URL is no job file; {FOR_A_URL}"))),
        _ => Ok(()),
    }
}

/// The URL itself is left out, since it may hold a password.
const FOR_A_URL: &str =
    "`dipnet download URL` saves it, `dipnet fetch URL` reports on it, and `dipnet crawl URL` follows its links";

/// How to use a URL, a job file, or a list for `verb`.
fn use_of(word: &str, verb: &str) -> Option<String> {
    let path = Path::new(word);
    if is_url(word) {
        Some(FOR_A_URL.into())
    } else if path.extension().is_some_and(|ext| ext.eq_ignore_ascii_case("toml")) {
        Some(format!("to run a job: dipnet run {}", text::typed(path)))
    } else {
        path.is_file().then(|| format!("to read URLs from a list: dipnet {verb} -i {}", text::typed(path)))
    }
}

fn is_url(word: &str) -> bool {
    word.contains("://")
}
