//! Keeps `docs/reference.md` equal to the definitions of the command line, and the examples true.

use std::path::{Path, PathBuf};
use std::{env, fs};

use clap::{Arg, Command, CommandFactory};

use crate::commands::Cli;
use crate::config::Key;

const UPDATE: &str = "OFFSHOOT_UPDATE_DOCS=1 cargo test -p offshoot --bin offshoot reference";

fn definition() -> Command {
    let mut root = Cli::command().disable_help_subcommand(true);
    root.build();
    root
}

fn commands(parent: &Command) -> Vec<&Command> {
    let visible = parent.get_subcommands().filter(|command| !command.is_hide_set());
    visible.flat_map(|command| [command].into_iter().chain(commands(command))).collect()
}

fn flags(command: &Command) -> impl Iterator<Item = &Arg> {
    command.get_arguments().filter(|flag| !flag.is_hide_set() && flag.get_id() != "help")
}

fn row(flag: &Arg) -> String {
    let short = flag.get_short().map(|short| format!("-{short}, ")).unwrap_or_default();
    let mut meaning = flag.get_help().map(ToString::to_string).unwrap_or_default();
    if flag.get_action().takes_values() {
        let defaults = flag.get_default_values().iter().filter(|_| !flag.is_hide_default_value_set());
        meaning.extend(defaults.map(|default| format!(" [default: {}]", default.display())));
        let choices: Vec<_> = flag.get_possible_values().iter().map(|it| format!("`{}`", it.get_name())).collect();
        if !choices.is_empty() {
            meaning += &format!(". One of {}", choices.join(", "));
        }
    }
    format!("| `{short}{}` | {} |\n", flag.to_string().replace('|', "\\|"), meaning.replace('|', "\\|"))
}

fn table<'a>(flags: impl IntoIterator<Item = &'a Arg>) -> String {
    let rows: String = flags.into_iter().map(row).collect();
    if rows.is_empty() { rows } else { format!("| Argument | Meaning |\n|---|---|\n{rows}\n") }
}

/// The flags in runs of the same heading.
fn groups<'a, 'b>(flags: &'b [&'a Arg]) -> impl Iterator<Item = (&'a str, &'b [&'a Arg])> {
    let groups = flags.chunk_by(|one, other| one.get_help_heading() == other.get_help_heading());
    groups.map(|group| (group[0].get_help_heading().unwrap_or_default(), group))
}

fn link(heading: &str) -> String {
    format!("[{heading}](#{})", heading.to_lowercase().replace(' ', "-"))
}

fn section(command: &Command, settings: &[&Arg], inherited: &[&Arg]) -> String {
    let is_among = |flag: &Arg, others: &[&Arg]| others.iter().any(|other| row(other) == row(flag));
    let all: Vec<_> = flags(command).filter(|flag| !is_among(flag, inherited)).collect();
    // A group is referred to only if the command takes the whole of it.
    let shared: Vec<_> = groups(settings).filter(|(_, group)| group.iter().all(|it| is_among(it, &all))).collect();
    let own = all.iter().copied().filter(|flag| !shared.iter().any(|(_, group)| is_among(flag, group)));
    let usage = command.clone().render_usage().to_string().replace("Usage: ", "").replace("\n       ", "\n    ");
    let about = command.get_long_about().or(command.get_about()).unwrap().to_string().replacen("\n\n", ".\n\n", 1);
    let about = about.replace("..\n", ".\n");
    let mut text = format!("### {}\n\n{}.\n\n    {usage}\n\n", name(command), about.trim_end_matches('.'));
    text += &table(own);
    if !shared.is_empty() {
        let links: Vec<_> = shared.iter().map(|(heading, _)| link(heading)).collect();
        text += &format!("It also takes these settings: {}.\n\n", links.join(", "));
    }
    let notes = command.get_after_help().map(ToString::to_string).unwrap_or_default();
    if let Some((notes, examples)) = notes.split_once("Examples:") {
        text += &format!("{notes}```sh{}\n```\n\n", examples.replace("\n  ", "\n"));
    }
    text
}

fn name(command: &Command) -> &str {
    command.get_bin_name().unwrap()
}

fn reference() -> String {
    let root = definition();
    let solve = root.find_subcommand("solve").unwrap();
    let settings: Vec<_> = Key::all().map(|key| key.flag_of(solve).unwrap()).collect();
    let global: Vec<_> = flags(&root).filter(|flag| flag.is_global_set()).collect();
    let mut text = format!("# Command reference\n\n<!-- Generated from the code by: {UPDATE} -->\n\n");
    text += "| Command | Purpose |\n|---|---|\n";
    for command in root.get_subcommands().filter(|command| !command.is_hide_set()) {
        text += &format!("| {} | {} |\n", link(name(command)), command.get_about().unwrap());
    }
    text += &format!("\nEvery command takes:\n\n{}## Commands\n\n", table(global.iter().copied()));
    text.extend(commands(&root).into_iter().map(|command| section(command, &settings, &global)));
    text +=
        "## Settings\n\nEach of these flags is also a key and a variable of the [configuration](configuration.md).\n\n";
    text.extend(groups(&settings).map(|(heading, group)| format!("### {heading}\n\n{}", table(group.iter().copied()))));
    format!("{}\n", text.trim_end())
}

fn docs() -> &'static Path {
    Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs"))
}

/// Parses each `offshoot` command among the lines, and returns how many there were.
fn parse_examples(text: &str) -> usize {
    let text = text.replace("\\\n", " ");
    let is_variable = |word: &str| word.split_once('=').is_some_and(|(name, _)| name == name.to_uppercase());
    let without_variables =
        |line: &str| line.trim().split(' ').skip_while(|it| is_variable(it)).collect::<Vec<_>>().join(" ");
    let examples: Vec<_> = text.lines().map(without_variables).filter(|line| line.starts_with("offshoot ")).collect();
    let mut definition = Cli::command();
    for example in &examples {
        let words = shlex::split(example).unwrap_or_else(|| panic!("{example}: a quote is not closed"));
        let words = words.into_iter().take_while(|word| !["|", ">", "2>", "&&", "||"].contains(&word.as_str()));
        if let Some(error) = definition.try_get_matches_from_mut(words).err().filter(clap::Error::use_stderr) {
            panic!("{example}\n{error}");
        }
    }
    examples.len()
}

#[test]
fn the_reference_is_what_the_code_defines() {
    let path = docs().join("reference.md");
    if env::var_os("OFFSHOOT_UPDATE_DOCS").is_some() {
        fs::write(&path, reference()).unwrap();
    }
    assert!(fs::read_to_string(path).unwrap() == reference(), "docs/reference.md is out of date. Run: {UPDATE}");
}

#[test]
fn every_command_has_examples_that_parse_and_every_flag_has_help() {
    let root = definition();
    for command in root.get_subcommands().filter(|command| !command.is_hide_set()).chain([&root]) {
        let notes = command.get_after_help().map(ToString::to_string).unwrap_or_default();
        let examples = notes.split_once("Examples:").unwrap_or_default().1;
        assert!(parse_examples(examples) > 0, "{} has no examples", command.get_name());
    }
    for command in commands(&root) {
        for flag in flags(command) {
            assert!(flag.get_help().is_some(), "{flag} of {} has no help", name(command));
        }
    }
}

/// Every page of the manual and the benchmarks, with its text.
fn pages() -> Vec<(PathBuf, String)> {
    let directories = ["..", ".", "benchmarks", "../integrations/skill/offshoot"].map(|name| docs().join(name));
    let files = directories.iter().flat_map(|directory| fs::read_dir(directory).unwrap()).map(|it| it.unwrap().path());
    let is_page = |path: &PathBuf| path.extension().is_some_and(|it| it == "md") && !path.ends_with("reference.md");
    files.filter(is_page).map(|path| (path.clone(), fs::read_to_string(path).unwrap())).collect()
}

#[test]
fn the_commands_on_every_page_parse() {
    let examples: usize = pages().iter().map(|(_, text)| parse_examples(text)).sum();
    assert!(examples > 60, "only {examples} commands were found");
}

#[test]
fn every_link_between_pages_leads_somewhere() {
    let anchor = |heading: &str| {
        let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        words.replace(|letter: char| !letter.is_alphanumeric() && letter != '-', "")
    };
    for (page, text) in pages() {
        let links = text.split("](").skip(1).filter_map(|rest| Some(rest.split_once(')')?.0));
        for link in links.filter(|link| !link.contains("://")) {
            let (file, place) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name("").join(file) };
            let has_heading = |text: String| text.lines().any(|line| line.starts_with('#') && anchor(line) == place);
            let leads =
                if place.is_empty() { target.exists() } else { fs::read_to_string(target).is_ok_and(has_heading) };
            assert!(leads, "{}: {link}", page.display());
        }
    }
}
