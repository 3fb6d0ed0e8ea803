//! A folder to run the program in, and ways to look at what it did.

use std::collections::BTreeMap;
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use dipnet_practice_site::scripted::{Answer, Seen};
use serde_json::Value;

pub struct Folder(tempfile::TempDir);

pub struct Ended {
    pub out: String,
    pub err: String,
}

/// A process that ends with the test.
pub struct Running(pub Child);

impl Folder {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// A folder with `job.toml`, whose var `site` is that URL.
    pub fn with_job(site: &str, steps: &str) -> Self {
        let folder = Self::new();
        folder.write("job.toml", format!("[vars]\nsite = \"{site}\"\n{steps}"));
        folder
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.path(name), content).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_else(|cause| panic!("{name}: {cause}"))
    }

    /// The files below `name`, state aside.
    pub fn files(&self, name: &str) -> BTreeMap<String, Vec<u8>> {
        fn gather(folder: &Path, prefix: &str, files: &mut BTreeMap<String, Vec<u8>>) {
            for entry in fs::read_dir(folder).into_iter().flatten().map(Result::unwrap) {
                let name = format!("{prefix}{}", entry.file_name().to_string_lossy());
                if entry.path().is_file() {
                    files.insert(name, fs::read(entry.path()).unwrap());
                } else if entry.file_name() != ".dipnet" {
                    gather(&entry.path(), &format!("{name}/"), files);
                }
            }
        }
        let mut files = BTreeMap::new();
        gather(&self.path(name), "", &mut files);
        files
    }

    /// The names at the top of the folder, state included.
    pub fn entries(&self) -> Vec<String> {
        fs::read_dir(self.path("")).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect()
    }

    /// `line` is split as a shell would split it.
    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_dipnet"));
        command.args(shlex::split(line).unwrap()).current_dir(self.0.path());
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command.env("no_proxy", "*").env("NO_PROXY", "*").env_remove("CLICOLOR_FORCE");
        command
    }

    pub fn start(&self, line: &str) -> Running {
        Running(self.command(line).spawn().unwrap())
    }

    #[track_caller]
    pub fn run(&self, line: &str, status: i32) -> Ended {
        finish(self.command(line), "", status)
    }

    #[track_caller]
    pub fn fetch(&self, arguments: &str, status: i32) -> Vec<Value> {
        json_lines(&self.run(&format!("fetch {arguments}"), status).out)
    }
}

#[track_caller]
pub fn finish(mut command: Command, input: &str, status: i32) -> Ended {
    let mut child = command.spawn().unwrap();
    child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert_eq!(output.status.code(), Some(status), "{command:?}\n{out}\n{err}");
    Ended { out, err }
}

impl Running {
    /// Reads one line of standard output, and closes the pipe.
    pub fn first_line(&mut self) -> String {
        BufReader::new(self.0.stdout.take().unwrap()).lines().next().unwrap().unwrap()
    }

    /// Waits for the exit status and standard error.
    pub fn end(&mut self) -> (Option<i32>, String) {
        until(|| self.0.try_wait().unwrap().is_some());
        (self.0.wait().unwrap().code(), std::io::read_to_string(self.0.stderr.take().unwrap()).unwrap())
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

#[track_caller]
pub fn until(mut condition: impl FnMut() -> bool) {
    let patience = Instant::now() + Duration::from_secs(60);
    while !condition() {
        assert!(Instant::now() < patience, "waited in vain");
        std::thread::sleep(Duration::from_millis(5));
    }
}

pub fn json_lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap_or_else(|cause| panic!("{line}: {cause}"))).collect()
}

/// One key's value in each line.
pub fn column(lines: &[Value], key: &str) -> Value {
    lines.iter().map(|line| line.get(key).unwrap_or_else(|| panic!("no {key} in {line}")).clone()).collect()
}

#[track_caller]
pub fn assert_has(text: &str, words: &[&str]) {
    words.iter().for_each(|word| assert!(text.contains(word), "no {word:?} in:\n{text}"));
}

/// Bytes that pass for a PNG, and tell which path they came from.
pub fn png(path: &str) -> Vec<u8> {
    [b"\x89PNG\r\n\x1a\n", path.as_bytes()].concat()
}

pub fn picture(request: &Seen) -> Answer {
    Answer::ok(png(&request.path))
}
