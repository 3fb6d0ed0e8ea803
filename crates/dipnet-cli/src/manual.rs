//! Completions and the man page, made from the same definition as `--help`.

use std::io::{self, Write};

use clap::CommandFactory;
use clap_complete::Shell;
use clap_mangen::Man;
use clap_mangen::roff::{Roff, roman};

use crate::args::Cli;

pub fn completions(shell: Shell) -> Vec<u8> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "dipnet", &mut script);
    script
}

/// One page for all commands.
pub fn man_page() -> Vec<u8> {
    let mut page = Vec::new();
    write_man_page(&mut page).expect("memory takes any write");
    page
}

fn write_man_page(page: &mut dyn Write) -> io::Result<()> {
    let mut dipnet = Cli::command().disable_help_subcommand(true);
    dipnet.build();
    let man = Man::new(dipnet.clone());
    man.render_title(page)?;
    man.render_name_section(page)?;
    man.render_synopsis_section(page)?;
    Roff::new().control("SH", ["DESCRIPTION"]).to_writer(page)?;
    write_examples(&dipnet, page)?;
    for command in dipnet.get_subcommands() {
        let title = format!("DIPNET {}", command.get_name().to_uppercase());
        let about = command.get_about().unwrap_or_default().to_string();
        Roff::new().control("SH", [title.as_str()]).text([roman(about)]).to_writer(page)?;
        // The flags that commands share are listed once, at the end.
        write_subsections(&without(command, |arg| arg.get_help_heading().is_some()), page)?;
        write_examples(command, page)?;
    }
    Roff::new()
        .control("SH", ["SHARED FLAGS"])
        .text([roman("For the commands that make requests.")])
        .to_writer(page)?;
    let run = dipnet.find_subcommand("run").unwrap_or(&dipnet);
    let mut shared = Vec::new();
    Man::new(without(run, |arg| arg.get_help_heading().is_none())).render_options_section(&mut shared)?;
    demote(&shared, page)
}

fn without(command: &clap::Command, hidden: impl Fn(&clap::Arg) -> bool) -> clap::Command {
    command.clone().mut_args(|arg| if hidden(&arg) { arg.hide(true) } else { arg })
}

fn write_subsections(command: &clap::Command, page: &mut dyn Write) -> io::Result<()> {
    let (man, mut sections) = (Man::new(command.clone()), Vec::new());
    man.render_synopsis_section(&mut sections)?;
    man.render_options_section(&mut sections)?;
    demote(&sections, page)
}

fn demote(sections: &[u8], page: &mut dyn Write) -> io::Result<()> {
    page.write_all(String::from_utf8_lossy(sections).replace("\n.SH ", "\n.SS ").as_bytes())
}

fn write_examples(command: &clap::Command, page: &mut dyn Write) -> io::Result<()> {
    let examples = command.get_after_help().unwrap_or_default().to_string();
    Roff::new().control("PP", []).control("nf", []).text([roman(examples)]).control("fi", []).to_writer(page)
}
