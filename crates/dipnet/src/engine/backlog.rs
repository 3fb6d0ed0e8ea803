//! Tasks that must wait: a queue for each key, which spills to an unnamed file.

use std::collections::VecDeque;
use std::fs::File;
use std::hash::Hash;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::PathBuf;

use foldhash::HashMap;

use super::task::Task;
use crate::Error;
use crate::frontier::{Packed, TaskId};

/// The memory that all queues' two ends may take together.
const BUDGET: usize = 8 << 20;

pub(super) struct Backlog<K> {
    queues: HashMap<K, Queue>,
    folder: PathBuf,
    spill: Option<File>,
}

#[derive(Default)]
struct Queue {
    front: Vec<u8>,
    read: usize,
    /// Offsets and lengths in the spill file.
    middle: VecDeque<(u64, usize)>,
    back: Packed,
}

impl<K: Hash + Eq + Clone> Backlog<K> {
    pub fn new(folder: PathBuf) -> Self {
        Self { queues: HashMap::default(), folder, spill: None }
    }

    pub fn is_empty(&self) -> bool {
        self.queues.is_empty()
    }

    pub fn holds(&self, key: &K) -> bool {
        !self.queues.is_empty() && self.queues.contains_key(key)
    }

    pub fn keys(&self) -> Vec<K> {
        self.queues.keys().cloned().collect()
    }

    pub fn push(&mut self, key: K, task: &Task) -> Result<(), Error> {
        let chunk = (BUDGET / 2 / (self.queues.len() + 1)).clamp(512, 64 << 10);
        let queue = self.queues.entry(key).or_default();
        task.pack(&mut queue.back);
        if queue.back.bytes().len() < chunk {
            return Ok(());
        }
        let back = std::mem::take(&mut queue.back);
        let mut spill = || {
            let file = match &mut self.spill {
                Some(file) => file,
                none => none.insert(tempfile::tempfile_in(&self.folder)?),
            };
            queue.middle.push_back((file.seek(SeekFrom::End(0))?, back.bytes().len()));
            file.write_all(back.bytes())
        };
        spill().map_err(|cause| Error::file("queue requests in", &self.folder, &cause))
    }

    pub fn pop(&mut self, key: &K) -> Result<Option<Task>, Error> {
        let Some(queue) = self.queues.get_mut(key) else { return Ok(None) };
        if queue.read == queue.front.len() {
            queue.read = 0;
            queue.front = match queue.middle.pop_front().zip(self.spill.as_mut()) {
                Some((chunk, file)) => read(file, chunk).map_err(|cause| Error::file("read", &self.folder, &cause))?,
                None => std::mem::take(&mut queue.back).into_bytes(),
            };
        }
        let Some((id, bytes)) = Packed::pairs(&queue.front[queue.read..]).next().transpose()? else { return Ok(None) };
        queue.read += Packed::OVERHEAD + id.len() + bytes.len();
        let task = Task::decode(id.try_into().map_or(0, TaskId::from_be_bytes), bytes)?;
        if queue.read == queue.front.len() && queue.middle.is_empty() && queue.back.is_empty() {
            self.queues.remove(key);
            if self.queues.is_empty() {
                self.spill = None;
            }
        }
        Ok(Some(task))
    }
}

fn read(file: &mut File, (offset, len): (u64, usize)) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; len];
    file.seek(SeekFrom::Start(offset))?;
    file.read_exact(&mut bytes).map(|()| bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn queues_keep_their_order_through_the_spill_file() {
        let mut backlog = Backlog::new(std::env::temp_dir());
        for id in 0..30_000 {
            backlog.push(id % 3, &Task { id, ..Task::default() }).unwrap();
        }
        assert!(backlog.spill.is_some());
        for key in 0..3 {
            let ids: Vec<_> = std::iter::from_fn(|| backlog.pop(&key).unwrap()).map(|task| task.id).collect();
            assert_eq!(ids, (key..30_000).step_by(3).collect::<Vec<_>>());
        }
        assert!(backlog.is_empty() && backlog.spill.is_none());
    }
}
