//! `dipnet demo`: the examples, run against the practice site.

use std::fs;
use std::path::Path;
use std::time::Duration;

use console::style;
use dipnet::{Job, Settings, Summary, Urls};
use dipnet_practice_site::{Options, Site};

use crate::args::{self, Engine, Keeping, Voice};
use crate::exit::{Exit, Stop};
use crate::lines::Lines;
use crate::pass::Pass;
use crate::{examples, signals, text};

/// About what a nearby server takes. With no delay, asking for many things at once would gain nothing.
const DELAY: Duration = Duration::from_millis(20);

pub fn serve(args: &args::Demo, voice: Voice) -> Result<Exit, Stop> {
    signals::listen();
    let args::Demo { port, rate_limit, faults, .. } = *args;
    let options = Options { port, delay: args.delay.unwrap_or_default(), rate_limit, faults, ..Options::default() };
    let site = Site::start(options)
        .map_err(|cause| Stop::Halted(format!("cannot serve on port {port}: {cause}; choose another with --port")))?;
    text::emit(format!("{}\n", site.url()))?;
    if !voice.quiet {
        text::tell("The practice site is up, and its front page lists what it has. Ctrl-C stops it.\n");
    }
    loop {
        std::thread::park();
    }
}

pub fn run(out: &Path, voice: Voice) -> Result<Exit, Stop> {
    // The same port makes the same URLs, whose files a second demo then replaces and does not double.
    let port_note = out.join(".dipnet/demo-port");
    let last_port = fs::read_to_string(&port_note).ok().and_then(|port| port.parse().ok());
    let start = |port| Site::start(Options { port, delay: DELAY, ..Options::default() });
    let site = start(last_port.unwrap_or(0)).or_else(|_| start(0));
    let site = site.map_err(|cause| Stop::Halted(format!("cannot start the practice site: {cause}")))?;
    let mut demo = Demo { site: site.url(), voice, shown: 0, exit: Exit::Done };

    let scratch = tempfile::tempdir().map_err(|cause| Stop::file("write in", &std::env::temp_dir(), &cause))?;
    let one_at_a_time = Settings { concurrency: Some(1), ..Settings::default() };
    let pass = demo.saving(demo.example(examples::NOVEL)?, scratch.path(), one_at_a_time);
    let serial = demo.show("For comparison: a novel, one request at a time", pass.unsummarised())?;
    drop(scratch);
    let concurrent = demo.show_example(examples::NOVEL, out)?;
    // Without the note, the next demo only saves its files under new names.
    let _ = fs::write(&port_note, site.url().rsplit(':').next().unwrap_or_default());
    demo.show_example(examples::SKINS, out)?;

    let pictures = examples::PICTURES.lines().filter_map(|line| line.strip_prefix(examples::SITE));
    let pass = demo.saving(Job::download(demo.urls(pictures), None), &out.join("pictures"), Settings::default());
    demo.show("A list of pictures", pass)?;
    let pass = demo.fetching(["/page/[1-50]"], Settings { per_host: Some(10), ..Settings::default() });
    demo.show("50 pages, ten at a time, and each one's length as it arrives", pass.printing(Lines::of_lengths()))?;
    let limits = Settings { per_host: Some(20), deadline: Some(Duration::from_secs(2)), ..Settings::default() };
    demo.show("One URL 100 times, 20 at a time, with 2 s for each", demo.fetching(["/slow/100"; 100], limits))?;

    for (_, job) in &examples::JOBS[2..] {
        demo.show_example(job, out)?;
    }
    let crawl = dipnet::Crawl { sitemap: true, markdown: true, ..dipnet::Crawl::default() };
    let pass = demo.saving(Job::crawl(demo.urls(["/docs/"]), crawl), &out.join("docs"), Settings::default());
    demo.show("A crawl of a manual, as robots.txt allows, into Markdown", pass)?;

    text::emit(comparison(&serial, &concurrent))?;
    demo.say(&format!("\nThe results are in {}. `dipnet new` starts a job of your own.\n", text::typed(out)));
    Ok(demo.exit)
}

fn comparison(serial: &Summary, concurrent: &Summary) -> String {
    format!(
        "\nThe novel's {}, from a site that takes {} a reply:\n  one at a time  {:>7}\n  by default     {:>7}, {:.0} times as fast\n",
        text::counted(concurrent.ok, "request"),
        text::span(DELAY),
        text::span(serial.elapsed),
        text::span(concurrent.elapsed),
        serial.elapsed.div_duration_f64(concurrent.elapsed),
    )
}

/// No proxy from the environment could reach this machine's loopback.
fn direct(settings: Settings) -> Engine {
    Engine { settings: Settings { proxy: vec![String::new()], ..settings }, reports: Vec::new() }
}

struct Demo<'a> {
    site: &'a str,
    voice: Voice,
    shown: usize,
    exit: Exit,
}

impl Demo<'_> {
    fn example(&self, job: &str) -> Result<Job, Stop> {
        Ok(Job::from_toml(job)?.var("site", self.site)?)
    }

    fn urls<'a>(&self, paths: impl IntoIterator<Item = &'a str>) -> Urls {
        Urls { patterns: paths.into_iter().map(|path| format!("{}{path}", self.site)).collect(), ..Urls::default() }
    }

    fn saving(&self, job: Job, out: &Path, settings: Settings) -> Pass {
        let keeping = Keeping { out: out.to_owned(), retry_failed: false, fresh: true };
        Pass::new(job, Some(keeping), direct(settings), self.voice)
    }

    fn fetching<'a>(&self, paths: impl IntoIterator<Item = &'a str>, settings: Settings) -> Pass {
        let job = Job::fetch(self.urls(paths), dipnet::Fetch::default());
        Pass::new(job, None, direct(settings), self.voice)
    }

    fn show_example(&mut self, job: &str, out: &Path) -> Result<Summary, Stop> {
        self.show(examples::about(job), self.saving(self.example(job)?, out, Settings::default()))
    }

    fn show(&mut self, title: &str, pass: Pass) -> Result<Summary, Stop> {
        let title = if self.shown == 0 { title.to_owned() } else { format!("\n{}. {title}", self.shown) };
        self.say(&format!("{}\n", style(title).for_stderr().bold()));
        self.shown += 1;
        let summary = pass.summarise()?;
        match Exit::of(&summary) {
            Exit::Interrupted => return Err(Stop::Interrupted),
            Exit::Done => {}
            exit => self.exit = exit,
        }
        Ok(summary)
    }

    fn say(&self, words: &str) {
        if !self.voice.quiet {
            text::tell(words);
        }
    }
}
