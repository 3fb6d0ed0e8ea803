//! `dipnet status`.

use std::collections::BTreeMap;

use dipnet::{FaultKind, Outcome, Status};

use crate::exit::{Exit, Stop};
use crate::text::{self, inert};
use crate::{args, lines, summary};

pub fn show(args: &args::Status) -> Result<Exit, Stop> {
    let status = dipnet::status(&args.out, args.queue.as_deref())?;
    if args.json {
        let mut line = Vec::new();
        lines::write_line(&status, &mut line);
        text::emit(line)?;
    } else {
        text::emit(describe(&status))?;
    }
    Ok(Exit::Done)
}

fn describe(status: &Status) -> String {
    let mut lines = vec![format!("{}: {}", inert(&status.job), status.state), summary::tally(status.counts)];
    lines.extend(status.workers.iter().map(|worker| format!("worker {}", inert(worker))));

    let mut causes = BTreeMap::<_, Vec<&Outcome>>::new();
    for failure in &status.failures {
        let key = failure.error.map(|kind| (kind, failure.status.filter(|_| kind == FaultKind::Status)));
        key.into_iter().for_each(|key| causes.entry(key).or_default().push(failure));
    }
    let mut causes = Vec::from_iter(causes);
    causes.sort_by_key(|(_, failures)| std::cmp::Reverse(failures.len()));
    for ((kind, code), failures) in causes {
        let count = failures.len() as u64;
        lines.push(format!("Failed: {}", summary::title(kind, code, count)));
        lines.extend(summary::explain(kind, code, count, failures.into_iter()));
    }
    match status.state {
        "stopped" => lines.push("Next: run the same command to resume.".into()),
        "finished" if status.counts.failed > 0 => lines.push("Next: run the same command with --retry-failed.".into()),
        _ => {}
    }
    lines.join("\n") + "\n"
}
