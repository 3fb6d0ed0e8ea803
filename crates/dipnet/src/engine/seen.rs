//! The fingerprints of requests that must be made only once.

use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Seek, SeekFrom, Write};
use std::path::PathBuf;

use foldhash::HashSet;

use crate::Error;

/// Just under a size at which the table would double.
const MOST_IN_MEMORY: usize = 1_800_000;
/// Fingerprints read from disk for one look-up.
const BLOCK: usize = 256;

/// The newest are in memory, and the rest sorted in an unnamed file.
pub(super) struct Seen {
    recent: HashSet<u64>,
    budget: usize,
    folder: PathBuf,
    spilled: Option<Spilled>,
}

struct Spilled {
    file: File,
    len: usize,
    /// The first fingerprint of each block.
    fences: Vec<u64>,
}

impl Seen {
    pub fn new(folder: PathBuf) -> Self {
        Self { recent: HashSet::default(), budget: MOST_IN_MEMORY, folder, spilled: None }
    }

    pub fn contains(&mut self, fingerprint: u64) -> Result<bool, Error> {
        match &mut self.spilled {
            _ if self.recent.contains(&fingerprint) => Ok(true),
            Some(spilled) => spilled.contains(fingerprint).map_err(|cause| Error::file("read", &self.folder, &cause)),
            None => Ok(false),
        }
    }

    /// True if it is new.
    pub fn insert(&mut self, fingerprint: u64) -> Result<bool, Error> {
        let new = !self.contains(fingerprint)?;
        if new {
            self.restore(fingerprint)?;
        }
        Ok(new)
    }

    /// Inserts without asking whether it is new.
    pub fn restore(&mut self, fingerprint: u64) -> Result<(), Error> {
        self.recent.insert(fingerprint);
        if self.recent.len() >= self.budget {
            self.spill().map_err(|cause| Error::file("write in", &self.folder, &cause))?;
        }
        Ok(())
    }

    fn spill(&mut self) -> io::Result<()> {
        let mut recent: Vec<u64> = self.recent.drain().collect();
        recent.sort_unstable();
        let mut recent = recent.into_iter().peekable();
        let (mut out, mut len, mut fences) = (BufWriter::new(tempfile::tempfile_in(&self.folder)?), 0usize, Vec::new());
        let mut put = |fingerprint: u64| {
            fences.extend(len.is_multiple_of(BLOCK).then_some(fingerprint));
            len += 1;
            out.write_all(&fingerprint.to_le_bytes())
        };
        if let Some(mut old) = self.spilled.take() {
            old.file.rewind()?;
            let (mut reader, mut word) = (BufReader::new(old.file), [0; 8]);
            for _ in 0..old.len {
                reader.read_exact(&mut word)?;
                let fingerprint = u64::from_le_bytes(word);
                std::iter::from_fn(|| recent.next_if(|&next| next < fingerprint)).try_for_each(&mut put)?;
                put(fingerprint)?;
            }
        }
        recent.try_for_each(put)?;
        self.spilled = Some(Spilled { file: out.into_inner().map_err(io::IntoInnerError::into_error)?, len, fences });
        Ok(())
    }
}

impl Spilled {
    fn contains(&mut self, fingerprint: u64) -> io::Result<bool> {
        let Some(block) = self.fences.partition_point(|&first| first <= fingerprint).checked_sub(1) else {
            return Ok(false);
        };
        let mut words = [[0; 8]; BLOCK];
        let words = &mut words[..BLOCK.min(self.len - block * BLOCK)];
        self.file.seek(SeekFrom::Start((block * BLOCK * 8) as u64))?;
        self.file.read_exact(words.as_flattened_mut())?;
        Ok(words.binary_search_by_key(&fingerprint, |&word| u64::from_le_bytes(word)).is_ok())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn answers_as_a_set_does_across_spills() {
        let mut seen = Seen { budget: 700, ..Seen::new(std::env::temp_dir()) };
        let (mut model, mut chance) = (HashSet::default(), fastrand::Rng::with_seed(1));
        for _ in 0..10_000 {
            let fingerprint = chance.u64(..6000);
            assert_eq!(seen.insert(fingerprint).unwrap(), model.insert(fingerprint));
        }
        assert!(seen.spilled.is_some_and(|spilled| spilled.len > 4000));
    }
}
