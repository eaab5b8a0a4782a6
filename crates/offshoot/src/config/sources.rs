//! Reads files, variables and flags as layers of settings.

use std::path::{self, Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result, bail, ensure};
use clap::parser::ValueSource;
use clap::{ArgMatches, Command};
use etcetera::BaseStrategy;
use offshoot_history::text;
use toml::de::{DeTable, DeValue};

use super::keys::{Key, Shape};
use super::{Layer, Origin, Setting};
use crate::input::read_text;
use crate::ui::terminal;

const PROJECT_FILE: &str = "offshoot.toml";
const FILE_VARIABLE: &str = "OFFSHOOT_CONFIG";
/// In the user's file, `[repository."PATH"]` holds settings for that repository alone.
const REPOSITORY_TABLE: &str = "repository";

/// Where the user's file is or would be, if there is a home directory.
pub fn user_file() -> Result<Option<PathBuf>> {
    if let Some(named) = env::var_os(FILE_VARIABLE).filter(|path| !path.is_empty()).map(PathBuf::from) {
        ensure!(named.exists(), "{FILE_VARIABLE} names {}, which does not exist. Correct or unset it", named.display());
        return Ok(Some(path::absolute(named)?));
    }
    let directory = etcetera::choose_base_strategy().ok().map(|platform| platform.config_dir().join("offshoot"));
    Ok(directory.map(|directory| in_any_case(&directory, "config.toml")))
}

pub fn project_file(repository: &Path) -> PathBuf {
    in_any_case(repository, PROJECT_FILE)
}

fn in_any_case(directory: &Path, name: &str) -> PathBuf {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    // Lower case sorts last, so the exact name wins.
    let found = entries.filter(|entry| entry.file_name().eq_ignore_ascii_case(name)).map(|entry| entry.path()).max();
    found.unwrap_or_else(|| directory.join(name))
}

/// The user's settings for all repositories, and those for this one.
pub fn of_user(path: &Path, repository: Option<&Path>) -> Result<(Layer, Layer)> {
    // A link that leads nowhere is an error, or a budget would be lost without a word.
    if path.symlink_metadata().is_err() {
        return Ok(Default::default());
    }
    let file = TomlFile { path, text: read_text(path)?, is_trusted: true };
    let mut table = file.parse()?;
    let name = table.keys().find(|name| name.get_ref().eq_ignore_ascii_case(REPOSITORY_TABLE)).cloned();
    let mut particular = Layer::new();
    if let Some(repositories) = name.and_then(|name| table.remove(&name)) {
        let misuse = || format!("{}: write this as [repository.\"PATH\"]", file.origin(repositories.span().start));
        for (place, settings) in repositories.get_ref().as_table().with_context(misuse)? {
            let settings = file.layer(settings.get_ref().as_table().with_context(misuse)?)?;
            if repository.is_some() && file.resolve(place.get_ref()).canonicalize().ok().as_deref() == repository {
                particular.extend(settings);
            }
        }
    }
    Ok((file.layer(&table)?, particular))
}

pub fn of_project(path: &Path) -> Result<Layer> {
    let Ok(metadata) = path.symlink_metadata() else { return Ok(Layer::new()) };
    // A link could lead to one of the user's own files, or to a device that never ends.
    if !metadata.is_file() {
        terminal::warn(&format!("{} is ignored, because it is not a regular file.", path.display()));
        return Ok(Layer::new());
    }
    let file = TomlFile { path, text: read_text(path)?, is_trusted: false };
    file.layer(&file.parse()?)
}

pub fn of_environment() -> Result<Layer> {
    let mut layer = Layer::new();
    for key in Key::all() {
        let name = key.variable();
        let Some(text) = env::var_os(&name) else { continue };
        let text = text.to_str().with_context(|| format!("{name} is not UTF-8 text. Correct or unset it"))?;
        let values: Vec<_> = match key.shape() {
            Shape::List => text.split(',').collect(),
            Shape::Table => text.lines().collect(),
            Shape::Switch | Shape::Single => vec![text],
        };
        for value in values.into_iter().map(str::trim).filter(|value| !value.is_empty()) {
            layer.push(Setting::new(key, value, Origin::Variable(name.clone()))?);
        }
    }
    Ok(layer)
}

pub fn of_flags(command: &Command, matches: &ArgMatches) -> Result<Layer> {
    let mut layer = Layer::new();
    for key in Key::all() {
        let Some(id) = key.flag_of(command).map(|flag| flag.get_id().as_str()) else { continue };
        if matches.value_source(id) == Some(ValueSource::CommandLine) {
            for value in matches.get_raw(id).into_iter().flatten() {
                layer.push(Setting::new(key, &value.to_string_lossy(), Origin::Flag)?);
            }
        }
    }
    Ok(layer)
}

struct TomlFile<'a> {
    path: &'a Path,
    text: String,
    is_trusted: bool,
}

impl TomlFile<'_> {
    fn parse(&self) -> Result<DeTable<'_>> {
        match DeTable::parse(&self.text) {
            Ok(table) => Ok(table.into_inner()),
            // The parser's own rendering quotes the line, which may hold a token.
            Err(error) => {
                let place = self.origin(error.span().map_or(0, |span| span.start));
                bail!("{place}: this is not TOML: {}. Correct it, or add --no-config", error.message())
            }
        }
    }

    fn origin(&self, offset: usize) -> Origin {
        let line = self.text.bytes().take(offset).filter(|&byte| byte == b'\n').count() + 1;
        Origin::File { path: self.path.to_owned(), line, is_trusted: self.is_trusted }
    }

    fn layer(&self, table: &DeTable) -> Result<Layer> {
        let (mut layer, mut seen) = (Layer::new(), Vec::new());
        for (name, value) in table {
            let origin = self.origin(name.span().start);
            let Some(key) = Key::named(name.get_ref()) else {
                let complaint = format!("{origin}: {}", unknown_key(name.get_ref()));
                // The user's slip could lose a budget. A project's file may just be written for a later release.
                ensure!(!self.is_trusted, complaint);
                terminal::warn(&complaint);
                continue;
            };
            if let Some(refusal) = super::trust::refusal_of_key(key).filter(|_| !self.is_trusted) {
                super::trust::warn(&origin, key, refusal);
                continue;
            }
            ensure!(!seen.contains(&key), "{origin}: `{}` is set twice. Remove one", key.name());
            seen.push(key);
            let expected = || format!("{origin}: `{}` takes {}", key.name(), expected(key.shape()));
            for value in self.values(key, value.get_ref()).with_context(expected)? {
                layer.push(Setting::new(key, &value, origin.clone())?);
            }
        }
        Ok(layer)
    }

    /// As they would be written after the flag. `None` if the value has the wrong shape.
    fn values(&self, key: Key, value: &DeValue) -> Option<Vec<String>> {
        let one = |value: &DeValue| match scalar(value)? {
            path if key.is_path() && !path.is_empty() => Some(self.resolve(&path).to_string_lossy().into_owned()),
            text => Some(text),
        };
        match (key.shape(), value) {
            (Shape::List | Shape::Table, DeValue::Array(items)) => items.iter().map(|it| one(it.get_ref())).collect(),
            (Shape::Table, DeValue::Table(entries)) => {
                let entry = |name, value| Some(format!("{name}={}", one(value)?));
                entries.iter().map(|(name, value)| entry(name.get_ref(), value.get_ref())).collect()
            }
            (Shape::Table, _) | (Shape::Single | Shape::List, DeValue::Boolean(_)) => None,
            _ => Some(vec![one(value)?]),
        }
    }

    /// A path in a file is from that file's directory, wherever the command is run.
    fn resolve(&self, path: &str) -> PathBuf {
        let in_home = Path::new(path).strip_prefix("~").ok().zip(env::home_dir()).map(|(rest, home)| home.join(rest));
        in_home.unwrap_or_else(|| self.path.with_file_name("").join(path))
    }
}

fn scalar(value: &DeValue) -> Option<String> {
    match value {
        DeValue::String(text) => Some(text.to_string()),
        DeValue::Integer(number) => Some(i128::from_str_radix(number.as_str(), number.radix()).ok()?.to_string()),
        DeValue::Float(number) => Some(number.as_str().into()),
        DeValue::Boolean(truth) => Some(truth.to_string()),
        // Such as a price. The words of a command would be garbled by commas.
        DeValue::Array(items) if items.iter().all(|item| item.get_ref().is_integer() || item.get_ref().is_float()) => {
            Some(items.iter().map(|item| scalar(item.get_ref())).collect::<Option<Vec<_>>>()?.join(","))
        }
        _ => None,
    }
}

fn expected(shape: Shape) -> &'static str {
    match shape {
        Shape::Switch => "true or false",
        Shape::Single => "one string or number",
        Shape::List => "a string, or an array of strings",
        Shape::Table => "a table with one string for each name. Any other setting must come before the first table",
    }
}

fn unknown_key(name: &str) -> String {
    let advice = match Key::most_like(name) {
        _ if name.to_lowercase().ends_with("key") => "Keys are read from the environment only".into(),
        Some(key) => format!("Did you mean `{}`?", key.name()),
        None => "`offshoot config --no-config` lists them".into(),
    };
    format!("there is no setting `{}`. {advice}", text::headline(name, 60))
}
