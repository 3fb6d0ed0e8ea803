//! Finds Chromium, and starts it so that it has no way to the network and cannot outlive this process.

use std::path::{Path, PathBuf};

use tempfile::TempDir;

use crate::http::dial::Socket;

const NAMES: [&str; 6] =
    ["chromium", "chromium-browser", "google-chrome", "google-chrome-stable", "chrome", "microsoft-edge"];
const MAC_APPLICATIONS: [&str; 2] = [
    "/Applications/Chromium.app/Contents/MacOS/Chromium",
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
];

const FLAGS: &[&str] = &[
    "--headless",
    "--remote-debugging-pipe",
    "--no-startup-window",
    "--no-first-run",
    "--window-size=1280,1024",
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--mute-audio",
    "--password-store=basic",
    "--use-mock-keychain",
    // What is not intercepted goes nowhere. The rule also covers hosts that are written as addresses.
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--no-proxy-server",
    "--disable-quic",
    "--webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--block-new-web-contents",
    // Nor does the browser do anything on its own account.
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-component-extensions-with-background-pages",
    "--disable-default-apps",
    "--disable-extensions",
    "--disable-sync",
    "--disable-breakpad",
    "--disable-crash-reporter",
    "--disable-back-forward-cache",
    "--disable-features=HttpsUpgrades,MediaRouter,OptimizationHints,PaintHolding,RenderDocument,Translate",
    // Every tab runs as if it were in front.
    "--disable-background-timer-throttling",
    "--disable-backgrounding-occluded-windows",
    "--disable-renderer-backgrounding",
];

/// Gives the browser the socket on standard output as its descriptors 3 and 4, and waits on standard input. That closes
/// however this process ends, and the shell then kills the browser and removes its profile. The browser's helpers end
/// with it, but may write for a moment longer.
#[cfg(unix)]
const KEEPER: &str = r#"profile=$1; shift
"$@" 3<&1 4>&1 </dev/null >/dev/null 2>"$profile/log" &
exec >/dev/null
read -r _
kill -9 $!; wait
rm -rf "$profile"; sleep 1; rm -rf "$profile""#;

/// The browser that the settings name, or else the first that is installed. The error says what to do.
pub(super) fn find(given: Option<&Path>) -> Result<PathBuf, String> {
    let folders: Vec<_> = std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()).collect();
    let on_path = |name: &Path| folders.iter().map(|folder| folder.join(name)).find(|path| path.is_file());
    let found = match given {
        Some(path) => std::path::absolute(path).ok().filter(|path| path.is_file()).or_else(|| on_path(path)),
        None => NAMES.iter().chain(&MAC_APPLICATIONS).find_map(|name| on_path(name.as_ref())),
    };
    found.ok_or_else(|| {
        let missing = given.map_or("none is on PATH".to_owned(), |path| format!("{} is not there", path.display()));
        format!(
            "rendering needs Chromium or Chrome, and {missing}; install one (`apt install chromium`, `dnf install chromium`, \
             `brew install --cask google-chrome`), or name it with --browser PATH"
        )
    })
}

/// Dropping it ends the browser.
pub(super) struct Process {
    _keeper: tokio::process::Child,
    profile: TempDir,
}

impl Process {
    /// The process, and the socket on which it speaks the DevTools protocol.
    #[cfg(unix)]
    pub fn start(program: &Path, user_agent: &str) -> std::io::Result<(Self, Socket)> {
        use std::os::unix::fs::{MetadataExt, PermissionsExt};
        use std::process::Stdio;

        let private = std::fs::Permissions::from_mode(0o700);
        let profile = tempfile::Builder::new().prefix("dipnet-").permissions(private).tempdir()?;
        // Chromium refuses to start as root with its sandbox on. The folder's owner is whoever we run as.
        let is_root = profile.path().metadata()?.uid() == 0;
        let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
        ours.set_nonblocking(true)?;
        let keeper = tokio::process::Command::new("/bin/sh")
            .args(["-c", KEEPER, "dipnet-browser"])
            .args([profile.path(), program])
            .args(FLAGS)
            .args(is_root.then_some("--no-sandbox"))
            .arg(format!("--user-agent={user_agent}"))
            .arg(format!("--user-data-dir={}", profile.path().join("data").display()))
            .envs(["TMPDIR", "XDG_CONFIG_HOME", "XDG_CACHE_HOME"].map(|name| (name, profile.path())))
            .stdin(Stdio::piped())
            .stdout(std::os::fd::OwnedFd::from(theirs))
            .stderr(Stdio::null())
            // A signal to our whole group must leave the keeper alive to clean up.
            .process_group(0)
            .spawn()?;
        Ok((Self { _keeper: keeper, profile }, Box::new(tokio::net::UnixStream::from_std(ours)?)))
    }

    #[cfg(not(unix))]
    pub fn start(_: &Path, _: &str) -> std::io::Result<(Self, Socket)> {
        Err(std::io::Error::other("rendering works on Unix systems only; on Windows, run dipnet under WSL"))
    }

    /// The line of the browser's log that best says why it ended.
    pub fn last_words(&self) -> String {
        let log = std::fs::read_to_string(self.profile.path().join("log")).unwrap_or_default();
        let line = log.lines().find(|line| line.contains("FATAL")).or(log.lines().next_back());
        line.unwrap_or("it gave no reason").chars().take(400).collect()
    }
}
