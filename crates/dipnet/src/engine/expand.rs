//! Reading a step's `input` or `for` a few hundred rows at a time.
//!
//! Each stretch is a task whose commit adds the rows' tasks and the next stretch. So the first request leaves at
//! once, memory stays flat, and any process can go on from where another stopped.

use foldhash::HashMap;

use super::entry::{Entry, Trace};
use super::pass::Pass;
use super::task::{Kind, Position, Task};
use crate::Error;
use crate::job::{ExpandError, Expansion};

const FIRST_STRETCH: usize = 128;
const STRETCH: usize = 256;
/// Others are opened again, and wound forward.
const MOST_OPEN: usize = 16;

#[derive(Default)]
pub(super) struct Expander {
    /// With the number of rows that each has given.
    open: HashMap<Position, (u64, Expansion)>,
}

impl Expander {
    pub fn expand(&mut self, pass: &Pass, task: Task, skip: u64) -> Result<Entry, Error> {
        let (at, mut rows) = match self.open.remove(&task.position).filter(|&(at, _)| at <= skip) {
            Some(open) => open,
            None => match pass.step(&task).expand(&task.input) {
                Ok(rows) => (0, rows),
                Err(ExpandError::Fatal(error)) => return Err(error),
                Err(ExpandError::Failed(fault)) => return Ok(Entry::failed(pass, task, None, Trace::default(), fault)),
            },
        };
        if at < skip {
            rows.nth((skip - at - 1) as usize);
        }
        let mut entry = Entry::finishing(pass, &task);
        let stretch = if skip == 0 { FIRST_STRETCH } else { STRETCH };
        entry.children.reserve((rows.left() as usize).min(stretch) + 1);
        for ((input, fault), number) in rows.by_ref().take(stretch).zip(skip..) {
            let kind = fault.map_or(Kind::Request, |fault| Kind::Broken(fault.kind, fault.message));
            let (position, home) = (task.position.then(number), task.home.clone());
            entry.add_child(pass, Task { step: task.step, kind, position, input, home, ..Task::default() });
        }
        if entry.children.len() == stretch {
            let (skip, left) = (skip + stretch as u64, rows.left().min(1 << 60) as i64);
            if self.open.len() < MOST_OPEN {
                self.open.insert(task.position.clone(), (skip, rows));
            }
            entry.add_child(pass, Task { kind: Kind::Expand { skip, left }, ..task });
        }
        Ok(entry)
    }
}
