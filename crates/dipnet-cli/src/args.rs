//! The one definition behind parsing, `--help`, completions and the man page.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Parser, Subcommand, ValueHint};
use dipnet::Settings;

/// Fetch many URLs fast: dipnet paces itself for each site, and loses nothing when it is stopped.
#[derive(Parser)]
#[command(
    name = "dipnet",
    bin_name = "dipnet",
    version,
    max_term_width = 110,
    after_help = "\
Examples:
  dipnet demo                                    see it work, on a built-in practice site
  dipnet download -i pictures.xlsx -o pictures   save every URL of a list
  dipnet new novel                               start a job file from an example
  dipnet run novel.toml -o books                 run it; the same command resumes or updates

Exit status:
  0 all done   1 some requests failed   2 wrong usage, job or list
  3 could not go on   130 interrupted"
)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub voice: Voice,
}

#[derive(Subcommand)]
pub enum Command {
    /// Save each URL as a file
    #[command(after_help = "\
Examples:
  dipnet download 'https://example.com/scans/[001-120].jpg' -o scans
  dipnet download -i people.csv --name '{{ name }}.{{ reply.ext }}' -o portraits")]
    Download(Download),
    /// Ask for each URL, and print a JSON line for it
    #[command(after_help = "\
Examples:
  dipnet fetch 'https://example.com/page/[1-50]' --per-host 10
  dipnet fetch -i urls.txt --ordered --field \"title=css('title').text\"")]
    Fetch(Fetch),
    /// Run a job file; run it again to resume or update
    #[command(after_help = "\
Examples:
  dipnet run novel.toml -o books --var book=1
  dipnet run novel.toml -o books --var book=1 --retry-failed --report run.html")]
    Run(Run),
    /// Follow the links under each start URL's folder, and write pages.jsonl
    #[command(after_help = "\
Examples:
  dipnet crawl https://example.com/docs/ --markdown -o docs
  dipnet crawl https://example.com/ --depth 2 --exclude '/tag/' --field \"heading=css('h1').text\"")]
    Crawl(Crawl),
    /// Run each step of a job on its first rows, and show what it gives; writes nothing
    #[command(after_help = "\
Examples:
  dipnet try novel.toml
  dipnet try novel.toml --var book=1")]
    Try(Try),
    /// Show the counts and failures of the last or the running pass
    #[command(after_help = "\
Examples:
  dipnet status -o books
  dipnet status --queue redis://127.0.0.1 --json")]
    Status(Status),
    /// Run the example jobs against a built-in practice site on loopback
    #[command(after_help = "\
Examples:
  dipnet demo
  dipnet demo --serve --delay 200ms --rate-limit 50 --faults 20")]
    Demo(Demo),
    /// Start a job file from an example, or from a browser's "Copy as cURL"
    #[command(after_help = "\
Examples:
  dipnet new                         list the examples
  dipnet new ranking -o films.toml
  dipnet new --curl -                then paste the command, and press Ctrl-D")]
    New(New),
    /// Print the JSON Schema of job files, for editors
    #[command(after_help = "Examples:\n  dipnet schema > dipnet.schema.json")]
    Schema,
    /// Print a script that completes commands and flags
    #[command(after_help = "Examples:\n  source <(dipnet completions bash)")]
    Completions {
        /// The shell that will run it
        shell: clap_complete::Shell,
    },
    /// Print the man page
    #[command(after_help = "Examples:\n  dipnet man | man -l -")]
    Man,
}

/// How much is said on standard error.
#[derive(Args, Clone, Copy)]
#[command(next_help_heading = "Messages")]
pub struct Voice {
    /// Show every attempt
    #[arg(short, long, global = true, conflicts_with = "quiet")]
    pub verbose: bool,
    /// Say nothing unless something fails
    #[arg(short, long, global = true)]
    pub quiet: bool,
}

#[derive(Args)]
pub struct Download {
    #[command(flatten)]
    pub urls: Urls,
    /// Name each file by this template, such as '{{ title }}.{{ reply.ext }}'
    #[arg(long, value_name = "TEMPLATE")]
    pub name: Option<String>,
    #[command(flatten)]
    pub keeping: Keeping,
    #[command(flatten)]
    pub engine: Engine,
}

#[derive(Args)]
pub struct Fetch {
    #[command(flatten)]
    pub urls: Urls,
    /// Print the lines in input order, not as replies arrive
    #[arg(long)]
    pub ordered: bool,
    #[command(flatten)]
    pub reading: Reading,
    #[command(flatten)]
    pub engine: Engine,
}

#[derive(Args)]
pub struct Run {
    #[command(flatten)]
    pub job: JobFile,
    #[command(flatten)]
    pub keeping: Keeping,
    #[command(flatten)]
    pub engine: Engine,
}

#[derive(Args)]
pub struct Crawl {
    #[command(flatten)]
    pub urls: Urls,
    /// Follow at most this many links from a start URL
    #[arg(long, value_name = "N")]
    pub depth: Option<u32>,
    /// Ask for at most this many pages
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    pub max_pages: Option<u64>,
    /// Follow only URLs that match; may be repeated
    #[arg(long, value_name = "REGEX")]
    pub include: Vec<String>,
    /// Follow no URL that matches; may be repeated
    #[arg(long, value_name = "REGEX")]
    pub exclude: Vec<String>,
    /// Also take the pages in the sitemaps that robots.txt names
    #[arg(long)]
    pub sitemap: bool,
    /// Save the pages as received, in a tree
    #[arg(long)]
    pub save: bool,
    /// Save each page's main content as Markdown, in a tree
    #[arg(long)]
    pub markdown: bool,
    #[command(flatten)]
    pub reading: Reading,
    #[command(flatten)]
    pub keeping: Keeping,
    #[command(flatten)]
    pub engine: Engine,
}

#[derive(Args)]
pub struct Status {
    /// The job's output folder
    #[arg(short, long, value_name = "DIR", default_value = ".", value_hint = ValueHint::DirPath)]
    pub out: PathBuf,
    /// Show the pass on this Redis queue, and its workers
    #[arg(long, value_name = "URL")]
    pub queue: Option<String>,
    /// Print one JSON object, with every failure
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct Try {
    #[command(flatten)]
    pub job: JobFile,
    #[command(flatten, next_help_heading = "Settings")]
    pub settings: Settings,
}

#[derive(Args)]
pub struct Demo {
    /// The folder for the results
    #[arg(short, long, value_name = "DIR", default_value = "dipnet-demo", value_hint = ValueHint::DirPath)]
    pub out: PathBuf,
    /// Only serve the practice site, and print its URL
    #[arg(long)]
    pub serve: bool,
    /// The site's port; 0 takes any that is free
    #[arg(long, default_value_t = 8642, requires = "serve")]
    pub port: u16,
    /// Wait this long before each reply, such as 200ms
    #[arg(long, value_name = "TIME", requires = "serve", value_parser = Settings::parse_time)]
    pub delay: Option<Duration>,
    /// Answer 429 past this many requests a second
    #[arg(long, value_name = "N", requires = "serve", value_parser = clap::value_parser!(u32).range(1..))]
    pub rate_limit: Option<u32>,
    /// Fail one request in this many, in ways that pass
    #[arg(long, value_name = "N", requires = "serve", value_parser = clap::value_parser!(u32).range(1..))]
    pub faults: Option<u32>,
}

#[derive(Args)]
pub struct New {
    /// The example to copy; without one, they are listed
    #[arg(value_parser = clap::builder::PossibleValuesParser::new(crate::examples::JOBS.map(|(name, _)| name)))]
    pub example: Option<String>,
    /// Make the job from this curl command; - reads it from standard input
    #[arg(long, value_name = "COMMAND", conflicts_with = "example")]
    pub curl: Option<String>,
    /// The file to create, or - for standard output [default: EXAMPLE.toml, or job.toml]
    #[arg(short, long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub out: Option<PathBuf>,
}

#[derive(Args)]
pub struct Urls {
    /// URLs, which may hold ranges and sets: [1-50], [001-100:2], {a,b}
    #[arg(value_name = "URL", required_unless_present = "input", value_hint = ValueHint::Url)]
    pub patterns: Vec<String>,
    /// Read URLs from a list: one a line, or CSV, TSV, JSON Lines or xlsx; - is standard input
    #[arg(short, long, value_name = "LIST", value_hint = ValueHint::FilePath)]
    pub input: Option<PathBuf>,
    /// The list's column of URLs, where it is not found by itself
    #[arg(long, value_name = "NAME", requires = "input")]
    pub url_column: Option<String>,
}

#[derive(Args)]
pub struct JobFile {
    /// The job file
    #[arg(value_name = "JOB.toml", value_hint = ValueHint::FilePath)]
    pub path: PathBuf,
    /// Override one of the job's vars; for a secret, set DIPNET_VAR_NAME instead
    #[arg(long = "var", value_name = "NAME=VALUE", value_parser = named)]
    pub vars: Vec<(String, String)>,
}

/// What is read from each page.
#[derive(Args)]
pub struct Reading {
    /// Add a key to each line, such as "price=css('.price').text | number"; may be repeated
    #[arg(long = "field", value_name = "NAME=EXPRESSION", value_parser = named)]
    pub fields: Vec<(String, String)>,
    /// Load each page in Chromium, and read it after its scripts have run
    #[arg(long)]
    pub render: bool,
}

/// Where results and state are kept, and what an earlier pass counts for.
#[derive(Args)]
pub struct Keeping {
    /// The folder for results and state, or s3://bucket/prefix
    #[arg(short, long, value_name = "DIR", default_value = ".", value_hint = ValueHint::DirPath)]
    pub out: PathBuf,
    /// Ask only for what failed last time, and for what follows from it
    #[arg(long, conflicts_with = "fresh")]
    pub retry_failed: bool,
    /// Ask for everything again, even what is already saved
    #[arg(long)]
    pub fresh: bool,
}

/// What every command that runs a pass takes.
#[derive(Args)]
pub struct Engine {
    /// Write a JSON line for each request, or a page of charts if FILE ends in .html; may be repeated
    #[arg(long = "report", value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub reports: Vec<PathBuf>,
    #[command(flatten, next_help_heading = "Settings")]
    pub settings: Settings,
}

fn named(text: &str) -> Result<(String, String), &'static str> {
    match text.split_once('=') {
        // A bracket or quote means that this `=` belongs to an expression, as in css('a[rel=next]').
        Some((name, value)) if !name.trim().is_empty() && !name.contains(['(', '[', '\'', '"']) => {
            Ok((name.trim().to_owned(), value.to_owned()))
        }
        _ => Err("it must start with a name and `=`"),
    }
}

impl From<Urls> for dipnet::Urls {
    fn from(urls: Urls) -> Self {
        Self { patterns: urls.patterns, list: urls.input, url_column: urls.url_column, ..Self::default() }
    }
}

impl JobFile {
    pub fn load(&self) -> Result<dipnet::Job, dipnet::Error> {
        self.vars.iter().try_fold(dipnet::Job::from_file(&self.path)?, |job, (name, value)| job.var(name, value))
    }
}
