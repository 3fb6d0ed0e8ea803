//! `dipnet new`: a job file to start from.

mod curl;
mod job;
mod words;

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use crate::args::{self, Voice};
use crate::exit::{Exit, Stop};
use crate::{examples, text};

pub fn start(args: args::New, voice: Voice) -> Result<Exit, Stop> {
    let example = examples::JOBS.into_iter().find(|(name, _)| args.example.as_deref() == Some(name));
    let (name, draft) = match (example, args.curl) {
        (Some((name, job)), _) => (name, job::Draft { text: job.to_owned(), secrets: Vec::new() }),
        (None, Some(command)) => ("job", from_curl(command).map_err(Stop::Usage)?),
        (None, None) => {
            let list = examples::JOBS.map(|(name, job)| format!("{name:10} {}\n", examples::about(job)));
            return text::emit(list.concat()).map(|()| Exit::Done);
        }
    };
    let path = args.out.unwrap_or_else(|| PathBuf::from(format!("{name}.toml")));
    if path == Path::new("-") {
        text::emit(&draft.text)?;
    } else {
        create(&path, &draft)?;
        if !voice.quiet {
            let serve = if example.is_some() { "`dipnet demo --serve` in another terminal, then " } else { "" };
            text::tell(&format!("Wrote {0}. Next: {serve}`dipnet try {0}`.\n", text::typed(&path)));
        }
    }
    if !draft.secrets.is_empty() {
        let secrets = draft.secrets.join(", ");
        text::tell(&text::warning(&format!("the job holds what may be secrets ({secrets}); do not share it as it is")));
    }
    Ok(Exit::Done)
}

fn from_curl(command: String) -> Result<job::Draft, String> {
    let command = match command.as_str() {
        "-" => io::read_to_string(io::stdin()).map_err(|cause| format!("cannot read the curl command: {cause}"))?,
        _ => command,
    };
    Ok(job::draft(&curl::Request::parse(&command)?))
}

fn create(path: &Path, draft: &job::Draft) -> Result<(), Stop> {
    let mut options = File::options();
    #[cfg(unix)]
    if !draft.secrets.is_empty() {
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    }
    let written =
        options.write(true).create_new(true).open(path).and_then(|mut file| file.write_all(draft.text.as_bytes()));
    written.map_err(|cause| match cause.kind() {
        io::ErrorKind::AlreadyExists => {
            Stop::Usage(format!("{} is there already; name another with -o", path.display()))
        }
        _ => Stop::file("write", path, &cause),
    })
}
