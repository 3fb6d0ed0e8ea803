//! The manual is held to the program.

use std::collections::BTreeSet;

use crate::support::*;

fn page(name: &str) -> String {
    std::fs::read_to_string(format!("{}/../../docs/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

/// The entries under a heading of `--help`, each by its first word or its long flag.
fn entries(help: &str, heading: &str) -> BTreeSet<String> {
    let section = help.split(&format!("\n{heading}:\n")).nth(1).unwrap_or_default();
    let lines = section.lines().take_while(|line| line.is_empty() || line.starts_with(' '));
    let names = lines
        .filter(|line| !line.starts_with("       "))
        .filter_map(|line| line.split_whitespace().find(|word| !word.ends_with(',')));
    names.filter(|name| !["help", "--help"].contains(name)).map(str::to_owned).collect()
}

/// The code in the first cell of each table row.
fn first_cells(text: &str) -> impl Iterator<Item = &str> {
    let cells = text.lines().filter_map(|line| line.strip_prefix("| `")?.split(" |").next());
    cells.flat_map(|cell| cell.split(['`', ' ', ','])).filter(|word| !word.is_empty())
}

fn flags(text: &str) -> BTreeSet<String> {
    first_cells(text).filter(|word| word.starts_with("--")).map(str::to_owned).collect()
}

#[test]
fn the_references_list_the_commands_flags_and_settings_of_help() {
    let (folder, commands, settings) = (Folder::new(), page("commands.md"), page("settings.md"));
    let sections: Vec<_> = commands.split("\n## ").filter_map(|section| section.split_once('\n')).collect();
    let names = entries(&folder.run("--help", 0).out, "Commands");
    let documented = sections.iter().filter(|(title, _)| title.starts_with('`'));
    assert_eq!(
        documented
            .flat_map(|(title, _)| title.split('`').skip(1).step_by(2))
            .map(str::to_owned)
            .collect::<BTreeSet<_>>(),
        names
    );

    let shared = sections.iter().find(|(title, _)| *title == "Shared flags").unwrap().1;
    for name in names {
        let help = folder.run(&format!("{name} --help"), 0).out;
        assert_has(&help, &["Examples:"]);
        let own = sections.iter().find(|(title, _)| title.contains(&format!("`{name}`"))).unwrap().1;
        let takes =
            |row: &&str| row.split(" | ").nth(1).is_some_and(|takers| takers == "all" || takers.contains(&name));
        let listed = &flags(own) | &flags(&shared.lines().filter(takes).collect::<Vec<_>>().join("\n"));
        assert_eq!(listed, &entries(&help, "Options") | &entries(&help, "Messages"), "{name}");
    }

    let keys = first_cells(settings.split("\n## ").next().unwrap()).filter(|word| !word.starts_with('-'));
    let as_flags = keys.map(|key| format!("--{}", key.replace('_', "-").replace("headers", "header")));
    assert_eq!(as_flags.collect::<BTreeSet<_>>(), entries(&folder.run("run --help", 0).out, "Settings"));
}

#[test]
fn completions_the_man_page_and_the_schema_are_printed() {
    let folder = Folder::new();
    for shell in ["bash", "zsh", "fish", "powershell"] {
        assert_has(&folder.run(&format!("completions {shell}"), 0).out, &["crawl", "retry-failed", "per-host"]);
    }
    assert_has(&folder.run("man", 0).out, &[".TH dipnet", "DIPNET CRAWL", "max\\-pages", "per\\-host", "Exit status"]);
    let schema: serde_json::Value = serde_json::from_str(&folder.run("schema", 0).out).unwrap();
    assert!(["vars", "settings", "step"].iter().all(|key| schema["properties"][key].is_object()), "{schema}");
}

/// Each `toml` block is added to the job file, each `sh` block is run, and each `text` block must have been printed.
#[test]
fn the_tutorial_works_as_written() {
    let folder = Folder::new();
    let mut server = folder.start("demo --serve --port 0");
    let tutorial = page("tutorial.md").replace("http://127.0.0.1:8642", &server.first_line());
    let (mut job, mut printed) = (String::new(), String::new());
    for (language, block) in tutorial.split("```").skip(1).step_by(2).filter_map(|block| block.split_once('\n')) {
        match language {
            "toml" => job += block,
            "diff" => {
                let [old, new] = ['-', '+'].map(|sign| block.lines().find_map(|line| line.strip_prefix(sign)).unwrap());
                assert_has(&job, &[old]);
                job = job.replace(old, new);
            }
            "sh" if block.contains("--serve") => {}
            "sh" => {
                folder.write("novel.toml", &job);
                let status = block.contains("# exit status 1").into();
                let ends = block.lines().map(|line| folder.run(line.strip_prefix("dipnet ").unwrap(), status));
                printed = ends.map(|ended| ended.out + &ended.err).collect();
            }
            _ => {
                assert_has(&printed, &block.lines().flat_map(|line| line.split('…')).map(str::trim).collect::<Vec<_>>())
            }
        }
    }
    assert_eq!(folder.files("books/novel").len(), 100);
    assert!(folder.files("books")["novel.epub"].starts_with(b"PK"));
}
