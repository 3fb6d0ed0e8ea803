//! Finds the example jobs. The link `jobs` puts them into the packaged crate, but Git on Windows may not make links.

use std::path::Path;

fn main() {
    let folder = if Path::new("jobs").is_dir() { "../jobs" } else { "../../../examples" };
    println!("cargo::rustc-env=DIPNET_EXAMPLES={folder}");
    println!("cargo::rerun-if-changed=build.rs");
}
