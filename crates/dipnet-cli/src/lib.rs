//! The `dipnet` command: flags, progress, messages and the exit status.

mod args;
mod demo;
mod examples;
mod exit;
mod lines;
mod manual;
mod new;
mod pass;
mod progress;
mod report;
mod signals;
mod slips;
mod status;
mod summary;
mod text;
mod trial;

use std::ffi::OsString;

use clap::Parser;

use crate::args::{Cli, Command};
use crate::exit::{Exit, Stop};
use crate::pass::Pass;

/// Runs the command, and returns its exit status. `args` starts with the program's name.
///
/// From the first request on, Ctrl-C and `SIGTERM` are handled for the rest of the process's life.
pub fn main(args: impl IntoIterator<Item = OsString>) -> i32 {
    match Cli::try_parse_from(args).map_err(slips::amend) {
        Ok(cli) => dispatch(cli).unwrap_or_else(Stop::announce) as i32,
        Err(error) => {
            // Help that nobody reads any more is no error.
            let _ = error.print();
            error.exit_code()
        }
    }
}

fn dispatch(cli: Cli) -> Result<Exit, Stop> {
    slips::check(&cli.command)?;
    let voice = cli.voice;
    match cli.command {
        Command::Download(download) => Pass::download(download, voice).run(),
        Command::Fetch(fetch) => Pass::fetch(fetch, voice).run(),
        Command::Run(run) => Pass::job_file(run, voice)?.run(),
        Command::Crawl(crawl) => Pass::crawl(crawl, voice).run(),
        Command::Status(args) => status::show(&args),
        Command::Try(args) => trial::show(args),
        Command::Demo(args) if args.serve => demo::serve(&args, voice),
        Command::Demo(args) => demo::run(&args.out, voice),
        Command::New(args) => new::start(args, voice),
        Command::Schema => text::emit(format!("{:#}\n", dipnet::Job::json_schema())).map(|()| Exit::Done),
        Command::Completions { shell } => text::emit(manual::completions(shell)).map(|()| Exit::Done),
        Command::Man => text::emit(manual::man_page()).map(|()| Exit::Done),
    }
}
