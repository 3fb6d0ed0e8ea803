//! Runs one job, and passes what happens on to the terminal and the reports.

use std::collections::HashSet;
use std::path::PathBuf;

use dipnet::{Again, Attempt, Client, Event, Job, Run, RunOptions, Summary};

use crate::args::{self, Engine, Keeping, Voice};
use crate::exit::{Exit, Stop};
use crate::lines::Lines;
use crate::progress::Display;
use crate::report::Report;
use crate::{signals, summary, text};

/// A job, and all that the command line says about running it.
pub struct Pass {
    job: Job,
    /// `None` for `fetch`, which keeps nothing.
    keeping: Option<Keeping>,
    engine: Engine,
    voice: Voice,
    /// What `fetch` prints.
    lines: Option<Lines>,
    /// The list that is being read, which no report may replace.
    list: Option<PathBuf>,
    /// The summary is printed even if nothing failed.
    summarised: bool,
}

impl Pass {
    pub fn new(job: Job, keeping: Option<Keeping>, engine: Engine, voice: Voice) -> Self {
        Self { job, keeping, engine, voice, lines: None, list: None, summarised: !voice.quiet }
    }

    pub fn unsummarised(self) -> Self {
        Self { summarised: false, ..self }
    }

    pub fn printing(self, lines: Lines) -> Self {
        Self { lines: Some(lines), ..self }
    }

    pub fn job_file(args: args::Run, voice: Voice) -> Result<Self, Stop> {
        Ok(Self::new(args.job.load()?, Some(args.keeping), args.engine, voice))
    }

    pub fn download(args: args::Download, voice: Voice) -> Self {
        let list = args.urls.input.clone();
        Self { list, ..Self::new(Job::download(args.urls.into(), args.name), Some(args.keeping), args.engine, voice) }
    }

    pub fn fetch(args: args::Fetch, voice: Voice) -> Self {
        let list = args.urls.input.clone();
        let lines = Some(Lines::new(args.reading.fields.iter().map(|(name, _)| name.as_str()), args.ordered));
        let fetch = dipnet::Fetch { fields: args.reading.fields, render: args.reading.render };
        Self { list, lines, ..Self::new(Job::fetch(args.urls.into(), fetch), None, args.engine, voice) }
    }

    pub fn crawl(args: args::Crawl, voice: Voice) -> Self {
        let list = args.urls.input.clone();
        let crawl = dipnet::Crawl {
            depth: args.depth,
            max_pages: args.max_pages,
            include: args.include,
            exclude: args.exclude,
            sitemap: args.sitemap,
            save: args.save,
            markdown: args.markdown,
            fields: args.reading.fields,
            render: args.reading.render,
        };
        Self { list, ..Self::new(Job::crawl(args.urls.into(), crawl), Some(args.keeping), args.engine, voice) }
    }

    pub fn run(self) -> Result<Exit, Stop> {
        self.summarise().map(|summary| Exit::of(&summary))
    }

    /// Runs the job to its end, and prints its summary.
    pub fn summarise(self) -> Result<Summary, Stop> {
        signals::listen();
        let settings = self.engine.settings.over(self.job.settings());
        let overwrite = settings.overwrite == Some(true);
        let queued = settings.queue.is_some();
        let open = |path| Report::open(path, overwrite, self.list.as_deref());
        let mut reports = self.engine.reports.into_iter().map(open).collect::<Result<Vec<_>, _>>()?;
        let out = self.keeping.as_ref().map(|keeping| keeping.out.clone());
        let options = RunOptions {
            out: out.clone(),
            again: match self.keeping {
                Some(Keeping { fresh: true, .. }) => Again::Fresh,
                Some(Keeping { retry_failed: true, .. }) => Again::RetryFailed,
                _ => Again::Update,
            },
            outcomes: self.lines.is_some() || reports.iter().any(|report| !report.is_page()),
            attempts: self.voice.verbose || reports.iter().any(Report::is_page),
            ..RunOptions::default()
        };
        let client = Client::new(settings)?;
        let run = client.start(&self.job, options)?;
        let _guard = signals::Guard::new(run.monitor());
        // Only now, so that a job which is refused costs no earlier report.
        reports.iter_mut().try_for_each(|report| report.begin(run.resumes()))?;

        let display = Display::new(run.monitor(), self.voice, self.lines.is_some());
        let mut audience = Audience { voice: self.voice, lines: self.lines, reports, warned: HashSet::new(), display };
        let mut summary = block_on(audience.attend(run))??;
        let Audience { lines, reports, warned, display, .. } = audience;
        drop(display);
        lines.map(Lines::finish).transpose()?;
        reports.into_iter().try_for_each(|report| report.finish(&summary))?;
        summary.warnings.retain(|warning| !warned.contains(warning));
        if out.is_some() && !self.job.has_outputs() {
            summary.warnings.push("nothing was kept, since no step has `save`, `join` or `records`".into());
        }
        if self.summarised || summary.failed > 0 {
            text::tell(&summary::describe(&summary, out.as_deref(), queued));
        }
        Ok(summary)
    }
}

/// Waits for one of the client's futures, whose work is done on the client's own threads.
pub fn block_on<T>(future: impl Future<Output = T>) -> Result<T, Stop> {
    match tokio::runtime::Builder::new_current_thread().build() {
        Ok(runtime) => Ok(runtime.block_on(future)),
        Err(cause) => Err(Stop::Halted(format!("cannot start: {cause}"))),
    }
}

/// Everything that listens to a run.
struct Audience {
    voice: Voice,
    lines: Option<Lines>,
    reports: Vec<Report>,
    /// Warnings that the summary need not repeat.
    warned: HashSet<String>,
    display: Display,
}

impl Audience {
    async fn attend(&mut self, mut run: Run) -> Result<Summary, Stop> {
        while let Some(events) = run.events().await {
            if let Err(stop) = self.hear(events) {
                run.monitor().stop();
                while run.events().await.is_some() {}
                // The first trouble is the one to tell of.
                let _ = run.finish().await;
                return Err(stop);
            }
        }
        Ok(run.finish().await?)
    }

    fn hear(&mut self, events: Vec<Event>) -> Result<(), Stop> {
        let mut said = String::new();
        for event in &events {
            self.reports.iter_mut().for_each(|report| report.note(event));
            match (event, &mut self.lines) {
                (Event::Outcome(outcome), Some(lines)) => lines.push(outcome)?,
                (Event::Attempt(attempt), _) if self.voice.verbose => said += &log_line(attempt),
                (Event::Warning(warning), _) if !self.voice.quiet && self.warned.insert(warning.clone()) => {
                    said += &text::warning(warning);
                }
                _ => {}
            }
        }
        if !said.is_empty() {
            self.display.above(|| text::tell(&said));
        }
        if let Some(lines) = &mut self.lines {
            self.display.beside_output(|| lines.flush())?;
        }
        self.reports.iter_mut().try_for_each(Report::flush)
    }
}

fn log_line(attempt: &Attempt) -> String {
    let status = attempt.status.map_or("---".to_owned(), |status| status.to_string());
    let (began, took, url) = (attempt.began.as_secs_f64(), text::span(attempt.took), text::inert(&attempt.url));
    match &attempt.fault {
        None => format!("{began:8.3} {} {took:>7}  {url}\n", text::good(status)),
        Some((kind, why)) => {
            format!("{began:8.3} {} {took:>7}  {url}  {kind}: {}\n", text::bad(status), text::inert(why))
        }
    }
}
