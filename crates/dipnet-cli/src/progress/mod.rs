//! The live display, redrawn on the last lines of the terminal.

mod frame;

use std::collections::VecDeque;
use std::io::{self, IsTerminal};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use console::Term;
use dipnet::Monitor;

use self::frame::frame;
use crate::args::Voice;

const TICK: Duration = Duration::from_millis(100);
/// Rates are averages over this many ticks.
const TICKS_AVERAGED: usize = 50;

/// Draws on standard error until it is dropped. Off a terminal it does nothing.
pub struct Display(Option<Live>);

struct Live {
    area: Arc<Area>,
    stop: mpsc::Sender<()>,
    painter: JoinHandle<()>,
}

/// The last lines of the terminal.
///
/// The cursor rests on an empty line below them. In the last column, the `^C` that the terminal echoes would start a
/// new line, and part of the display would never be erased.
struct Area {
    term: Term,
    frame: Mutex<String>,
}

impl Area {
    /// Erases the frame, and draws it as `change` leaves it. A terminal that has gone is no reason to stop.
    fn redraw<T>(&self, change: impl FnOnce(&mut String) -> T) -> T {
        let mut frame = self.frame.lock().unwrap_or_else(PoisonError::into_inner);
        if !frame.is_empty() {
            let _ = self.term.clear_line().and_then(|()| self.term.clear_last_lines(frame.lines().count()));
        }
        let result = change(&mut frame);
        let _ = frame.lines().try_for_each(|line| self.term.write_line(line)).and_then(|()| self.term.flush());
        result
    }
}

impl Display {
    pub fn new(run: Monitor, voice: Voice, prints_data: bool) -> Self {
        // The next program in a pipeline may print to the same terminal, and redrawing would erase its lines.
        if voice.quiet || (prints_data && output_is_piped()) || !io::stderr().is_terminal() || console::is_dumb() {
            return Self(None);
        }
        let area = Arc::new(Area { term: Term::buffered_stderr(), frame: Mutex::default() });
        let (stop, stopped) = mpsc::channel();
        let canvas = area.clone();
        let painter = thread::Builder::new().name("progress".into()).spawn(move || {
            let mut recent = VecDeque::from([run.progress()]);
            while stopped.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
                let now = run.progress();
                let (rows, columns) = Term::stderr().size();
                let next = frame(&now, &recent[0], columns.into(), rows.into());
                canvas.redraw(|frame| *frame = next);
                recent.push_back(now);
                if recent.len() > TICKS_AVERAGED {
                    recent.pop_front();
                }
            }
        });
        Self(painter.ok().map(|painter| Live { area, stop, painter }))
    }

    /// Lets `print` write lines above the display.
    pub fn above<T>(&self, print: impl FnOnce() -> T) -> T {
        match &self.0 {
            Some(live) => live.area.redraw(|_| {
                let _ = live.area.term.flush();
                print()
            }),
            None => print(),
        }
    }

    /// Lets `print` write to standard output, which may be the same terminal.
    pub fn beside_output<T>(&self, print: impl FnOnce() -> T) -> T {
        if self.0.is_some() && io::stdout().is_terminal() { self.above(print) } else { print() }
    }
}

fn output_is_piped() -> bool {
    #[cfg(unix)]
    return std::fs::metadata("/dev/stdout")
        .is_ok_and(|output| std::os::unix::fs::FileTypeExt::is_fifo(&output.file_type()));
    #[cfg(not(unix))]
    return !io::stdout().is_terminal();
}

impl Drop for Display {
    fn drop(&mut self) {
        if let Some(Live { area, stop, painter }) = self.0.take() {
            drop(stop);
            let _ = painter.join();
            area.redraw(String::clear);
        }
    }
}
