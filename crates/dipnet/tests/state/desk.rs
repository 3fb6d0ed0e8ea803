//! An output folder, and ways to run jobs in it.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use dipnet::{Again, Client, Error, Job, Run, RunOptions, Settings, Summary};
use tempfile::TempDir;

pub struct Desk {
    folder: TempDir,
    site: String,
    pub settings: Settings,
    pub again: Again,
}

impl Desk {
    pub fn new(site: &str) -> Self {
        Self {
            folder: tempfile::tempdir().unwrap(),
            site: site.into(),
            settings: Settings::default(),
            again: Again::Update,
        }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join("out").join(name)
    }

    /// A job file, always the same one, in which `SITE` stands for the server.
    pub fn job(&self, steps: &str) -> Job {
        let path = self.folder.path().join("job.toml");
        fs::write(&path, steps.replace("SITE", &self.site)).unwrap();
        Job::from_file(path).unwrap()
    }

    pub fn start(&self, job: &Job) -> Result<Run, Error> {
        let mut options = RunOptions::default();
        (options.out, options.again) = (Some(self.path("")), self.again);
        Client::new(self.settings.clone())?.start(job, options)
    }

    pub async fn run(&self, job: &Job) -> Summary {
        self.start(job).unwrap().finish().await.unwrap()
    }

    /// Stops the job once `condition` holds.
    pub async fn stop_when(&self, job: &Job, condition: impl Fn() -> bool) -> Summary {
        let run = self.start(job).unwrap();
        until(condition).await;
        run.monitor().stop();
        run.finish().await.unwrap()
    }

    pub fn write(&self, name: &str, content: &str) {
        fs::create_dir_all(self.path("")).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// Everything outside the state folder.
    pub fn files(&self) -> BTreeMap<String, Vec<u8>> {
        let named = |path: PathBuf| {
            (path.strip_prefix(self.path("")).unwrap().to_str().unwrap().replace('\\', "/"), fs::read(path).unwrap())
        };
        below(&self.path("")).into_iter().filter(|path| !path.starts_with(self.path(".dipnet"))).map(named).collect()
    }

    pub fn names(&self) -> Vec<String> {
        self.files().into_keys().collect()
    }

    pub fn state_size(&self) -> u64 {
        below(&self.path(".dipnet")).iter().filter_map(|path| path.metadata().ok()).map(|found| found.len()).sum()
    }
}

fn below(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { below(&path) } else { vec![path] }).collect()
}

pub async fn until(condition: impl Fn() -> bool) {
    for _ in 0..6000 {
        if condition() {
            return;
        }
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
    panic!("waited in vain");
}
