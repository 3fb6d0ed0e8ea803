//! The ways that the command ends.

use std::io;
use std::path::Path;

use crate::text;

/// The documented exit statuses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Done = 0,
    SomeFailed = 1,
    Usage = 2,
    Halted = 3,
    Interrupted = 130,
}

impl Exit {
    pub fn of(summary: &dipnet::Summary) -> Self {
        match summary {
            _ if summary.interrupted => Self::Interrupted,
            _ if summary.failed > 0 => Self::SomeFailed,
            _ => Self::Done,
        }
    }
}

/// Why a command ends early.
#[derive(Debug)]
pub enum Stop {
    Usage(String),
    Halted(String),
    /// The reader of standard output has all it wants, as `head` does.
    PipeClosed,
    Interrupted,
}

impl Stop {
    /// A file operation that failed; `verb` completes "cannot …".
    pub fn file(verb: &str, path: &Path, cause: &io::Error) -> Self {
        match cause.kind() {
            io::ErrorKind::BrokenPipe => Self::PipeClosed,
            _ => Self::Halted(format!("cannot {verb} {}: {cause}", path.display())),
        }
    }

    /// Tells the user, and gives the exit status.
    pub fn announce(self) -> Exit {
        let (message, exit) = match self {
            Self::Usage(message) => (message, Exit::Usage),
            Self::Halted(message) => (message, Exit::Halted),
            Self::PipeClosed => return Exit::Done,
            Self::Interrupted => return Exit::Interrupted,
        };
        text::tell(&format!("{} {}\n", text::bad("error:"), text::inert_lines(&message)));
        exit
    }
}

impl From<dipnet::Error> for Stop {
    fn from(error: dipnet::Error) -> Self {
        match error {
            dipnet::Error::Usage(message) => Self::Usage(message),
            other => Self::Halted(other.to_string()),
        }
    }
}
