//! The keys of the configuration, which are the long flags of a run.

use std::sync::LazyLock;

use anyhow::{Result, anyhow};
use clap::error::{ContextKind, ErrorKind};
use clap::{Arg, ArgAction, Args, Command, FromArgMatches, ValueHint};

use crate::args::RunArgs;

static FLAGS: LazyLock<Command> = LazyLock::new(|| {
    let mut flags = RunArgs::augment_args(Command::new("offshoot").no_binary_name(true).disable_help_flag(true));
    flags.build();
    flags
});

/// Enough for one slip in a short name, by the Jaro measure.
const LEAST_LIKENESS: f64 = 0.8;

#[derive(Clone, Copy, PartialEq)]
pub struct Key(&'static Arg);

#[derive(Clone, Copy, PartialEq)]
pub enum Shape {
    Switch,
    Single,
    List,
    /// `NAME=VALUE`, any number of times.
    Table,
}

impl Key {
    pub fn all() -> impl Iterator<Item = Key> {
        FLAGS.get_arguments().filter(|flag| flag.get_long().is_some() && !flag.is_hide_set()).map(Key)
    }

    /// In any letter case, and with `_` for `-`.
    pub fn named(name: &str) -> Option<Key> {
        Key::all().find(|key| key.name().eq_ignore_ascii_case(&name.replace('_', "-")))
    }

    pub fn most_like(name: &str) -> Option<Key> {
        let likeness = Key::all().map(|key| (strsim::jaro(key.name(), &name.to_lowercase()), key));
        let best = likeness.max_by(|one, other| one.0.total_cmp(&other.0));
        best.filter(|(likeness, _)| *likeness >= LEAST_LIKENESS).map(|(_, key)| key)
    }

    pub fn name(self) -> &'static str {
        self.0.get_long().unwrap_or_default()
    }

    pub fn variable(self) -> String {
        format!("OFFSHOOT_{}", self.name().replace('-', "_").to_uppercase())
    }

    pub fn shape(self) -> Shape {
        let takes_entries = self.0.get_value_names().is_some_and(|names| names.iter().any(|name| name.contains('=')));
        match self.0.get_action() {
            ArgAction::SetTrue => Shape::Switch,
            ArgAction::Append if takes_entries => Shape::Table,
            ArgAction::Append => Shape::List,
            _ => Shape::Single,
        }
    }

    pub fn is_path(self) -> bool {
        matches!(self.0.get_value_hint(), ValueHint::AnyPath | ValueHint::FilePath)
    }

    /// As the help states it, which may be in words.
    pub fn default(self) -> Option<String> {
        let help = self.0.get_help()?.to_string();
        let stated = help.split_once("[default: ").map(|(_, rest)| rest.trim_end_matches(']').to_owned());
        stated.or_else(|| (self.shape() == Shape::Switch).then(|| "false".into()))
    }

    /// The command's own flag for this key, if it has one.
    pub fn flag_of(self, command: &Command) -> Option<&Arg> {
        command.get_arguments().find(|flag| flag.get_long() == Some(self.name()))
    }

    pub fn conflicts_with(self, other: Key) -> bool {
        let excludes = |one: Key, other: Key| FLAGS.get_arg_conflicts_with(one.0).contains(&other.0);
        excludes(self, other) || excludes(other, self)
    }
}

/// Judges one argument as the command line would, but with no word of usage.
pub fn check(argument: &str) -> Result<()> {
    let matches = FLAGS.clone().try_get_matches_from([argument]).map_err(|error| {
        let cause = std::error::Error::source(&error).map(ToString::to_string);
        let choices = error.get(ContextKind::ValidValue).filter(|_| error.kind() == ErrorKind::InvalidValue);
        let choices = choices.map(|choices| format!("use one of {choices}"));
        anyhow!(cause.or(choices).unwrap_or_else(|| error.kind().to_string()))
    })?;
    RunArgs::from_arg_matches(&matches)?.check()
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use serde_json::Value;

    use super::*;

    fn settings(arguments: &[&str]) -> Value {
        let matches = FLAGS.clone().get_matches_from([&["--model=chat/m", "--seed=1"], arguments].concat());
        let settings = RunArgs::from_arg_matches(&matches).unwrap().settings(Path::new("/")).unwrap();
        // Only a budget that was not typed comes with a limit in tokens.
        serde_json::to_value(offshoot_history::Settings { budget_tokens: None, ..settings }).unwrap()
    }

    #[test]
    fn the_numbers_that_the_help_calls_defaults_are_the_defaults() {
        let stated = Key::all().filter_map(|key| Some((key.name(), key.default()?)));
        let numbers: Vec<_> = stated.filter(|(_, default)| default.starts_with(char::is_numeric)).collect();
        assert!(numbers.len() > 10);
        for (name, default) in numbers {
            assert_eq!(settings(&[&format!("--{name}={default}")]), settings(&[]), "{name}");
        }
    }
}
