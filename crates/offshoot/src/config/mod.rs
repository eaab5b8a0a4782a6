//! Settings from files and the environment.
//!
//! A setting is a flag that was not typed. The layers are merged, the winners are added to the command line, and that
//! is parsed again. So each setting is defined once, in `args`, and no command knows where its values came from.

mod keys;
mod sources;
mod trust;

use offshoot_engine::select::{self, ModelUse};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::{env, fmt};

use anyhow::{Context, Result, bail};
use clap::Parser;
use clap::error::{ContextKind, ContextValue, ErrorKind};
pub use keys::{Key, Shape};
pub use sources::user_file;

use crate::args::{self, provider_of};
use crate::ui::terminal;

static SETTLED_ARGUMENTS: OnceLock<Vec<OsString>> = OnceLock::new();

/// Beyond their own key and the flags that exclude them: the first, in a higher layer, ends the second in a lower one.
const DISPLACED: [(&str, &str); 7] = [
    ("agent", "agent-command"),
    ("agent-command", "agent"),
    ("base-url", "provider-url"),
    // Or that provider's key would go to a server that was named for another model.
    ("base-url", "role-model"),
    ("price", "model-price"),
    ("image", "sandbox"),
    ("selector-command", "selector"),
];

/// One value of a key. A list or a table has a setting for each item.
#[derive(Clone)]
pub struct Setting {
    pub key: Key,
    pub value: String,
    pub origin: Origin,
}

type Layer = Vec<Setting>;

#[derive(Clone, PartialEq)]
pub enum Origin {
    File { path: PathBuf, line: usize, is_trusted: bool },
    Variable(String),
    Flag,
}

#[derive(Default)]
pub struct Configuration {
    /// Those that hold.
    pub settings: Vec<Setting>,
    /// Where settings were looked for.
    pub files: Vec<PathBuf>,
}

/// The command, with what the configuration adds to its flags.
pub fn read_command_line<Cli: Parser>() -> Result<(Cli, Configuration)> {
    let mut arguments: Vec<OsString> = env::args_os().collect();
    let mut definition = Cli::command();
    let matches = definition.try_get_matches_from_mut(&arguments).map_err(|error| with_tip(error, &arguments))?;
    let cli = Cli::from_arg_matches(&matches)?;
    let (name, own_matches) = matches.subcommand().context("name a command")?;
    let command = definition.find_subcommand(name).context("name a command")?;
    // The built-in template is what is needed to mend a configuration whose own is broken.
    let wants_template = name == "config" && own_matches.contains_id("template");
    let Some(scope) = Scope::of(name).filter(|_| !wants_template) else { return Ok((cli, Configuration::default())) };

    let flags = sources::of_flags(command, own_matches)?;
    let mut configuration = Configuration::default();
    if !matches.get_flag("no_config") {
        configuration.load(scope, matches.get_one::<PathBuf>("directory").context("name a directory")?)?;
        configuration.settings.retain(|setting| scope.takes(setting.key) && setting.key.flag_of(command).is_some());
    }
    configuration.add(flags);
    trust::keep_commands_off_the_host(&mut configuration.settings);
    if scope == Scope::Choosing {
        configuration.keep_choosing_free();
    }
    let mut added = configuration.arguments()?;
    added.push("--no-config".into());
    let end_of_options = arguments.iter().position(|word| word == "--").unwrap_or(arguments.len());
    arguments.splice(end_of_options..end_of_options, added.into_iter().map(OsString::from));
    if name != "config" {
        configuration.announce_the_projects_part();
    }
    Ok((Cli::try_parse_from(SETTLED_ARGUMENTS.get_or_init(|| arguments))?, configuration))
}

fn with_tip(mut error: clap::Error, arguments: &[OsString]) -> clap::Error {
    let is_word = error.get(ContextKind::InvalidArg).is_some_and(|argument| !argument.to_string().starts_with('-'));
    if error.kind() == ErrorKind::UnknownArgument && is_word && arguments.iter().any(|word| word == "solve") {
        let tip = "put the issue, or a command of several words, in quotes";
        error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip.into()]));
    }
    error
}

/// Arguments that give the same settings on a machine with other files and variables.
pub fn settled_arguments() -> &'static [OsString] {
    SETTLED_ARGUMENTS.get().map_or(&[], |arguments| &arguments[1..])
}

/// Which settings a command takes.
#[derive(Clone, Copy, PartialEq)]
enum Scope {
    Repository,
    Choosing,
    /// A run keeps the settings that it began with, and takes only what it lacks.
    Connections,
    OtherProjects,
}

impl Scope {
    fn of(command: &str) -> Option<Scope> {
        match command {
            "solve" | "config" | "doctor" | "mcp" => Some(Scope::Repository),
            "select" => Some(Scope::Choosing),
            "retry" | "resume" | "refine" => Some(Scope::Connections),
            "demo" | "batch" => Some(Scope::OtherProjects),
            _ => None,
        }
    }

    fn takes(self, key: Key) -> bool {
        match self {
            Scope::Repository | Scope::Choosing => true,
            Scope::Connections => ["provider-url", "model-price", "mcp", "selector-command"].contains(&key.name()),
            // Commands are written for the user's own projects, and an MCP server could find a benchmark's answers.
            Scope::OtherProjects => {
                !["test", "accept", "check", "build", "service", "setup", "mcp"].contains(&key.name())
            }
        }
    }
}

impl Configuration {
    fn load(&mut self, scope: Scope, directory: &Path) -> Result<()> {
        // The command says so itself if it needs a repository and there is none.
        let repository = (scope != Scope::OtherProjects).then(|| args::repository(directory).ok()).flatten();
        let user_file = sources::user_file()?;
        let of_user = user_file.as_deref().map(|path| sources::of_user(path, repository.as_deref()));
        let (general, particular) = of_user.transpose()?.unwrap_or_default();
        self.files.extend(user_file);
        self.add(tied_to_its_models(general)?);
        if let Some(path) = repository.as_deref().filter(|_| scope != Scope::Connections).map(sources::project_file) {
            let mut project = sources::of_project(&path)?;
            project.retain(|setting| {
                let refusal = trust::refusal_of_value(setting, &self.settings);
                refusal.inspect(|refusal| trust::warn(&setting.origin, setting.key, refusal)).is_none()
            });
            self.files.push(path);
            self.add(project);
        }
        self.add(tied_to_its_models(particular)?);
        self.add(tied_to_its_models(sources::of_environment()?)?);
        Ok(())
    }

    fn add(&mut self, layer: Layer) {
        self.settings.retain(|lower| !layer.iter().any(|higher| higher.replaces(lower)));
        self.settings.extend(layer);
    }

    /// `select` calls no model unless it is asked to, whatever is configured for `solve`.
    fn keep_choosing_free(&mut self) {
        let names_a_model = |setting: &Setting| ["model", "role-model"].contains(&setting.key.name());
        let asks = |setting: &Setting| match setting.key.name() {
            "selector" => {
                select::named(&setting.value.to_lowercase()).is_ok_and(|it| it.model_use() == ModelUse::Required)
            }
            _ => names_a_model(setting) && setting.origin == Origin::Flag,
        };
        if !self.settings.iter().any(asks) {
            self.settings.retain(|setting| !names_a_model(setting));
        }
    }

    /// The flags that stand for the settings that were not typed. A bad value is reported with its place.
    fn arguments(&self) -> Result<Vec<String>> {
        let mut arguments = Vec::new();
        let untyped = || self.settings.iter().filter(|setting| setting.origin != Origin::Flag && !setting.is_off());
        for setting @ Setting { key, value, origin } in untyped() {
            let (name, value) = (key.name(), trust::away_from_the_repository(*key, value));
            if let Some(other) = untyped().find(|other| other.key.conflicts_with(*key)) {
                bail!("{origin}: `{name}` and `{}` cannot both be set. Remove one", other.key.name());
            }
            let argument = if key.shape() == Shape::Switch { format!("--{name}") } else { format!("--{name}={value}") };
            keys::check(&argument).with_context(|| format!("{origin}: `{name}` has a bad value"))?;
            arguments.push(argument);
            if trust::is_the_projects_command(setting) {
                arguments.push(format!("--untrusted={value}"));
            }
        }
        // A stored run changes its selector for a program that is typed, and not for one that is only configured.
        let is_typed = |name| self.settings.iter().any(|it| it.key.name() == name && it.origin == Origin::Flag);
        if is_typed("selector-command") && !is_typed("selector") {
            arguments.push(format!("--selector={}", select::COMMAND));
        }
        Ok(arguments)
    }

    fn announce_the_projects_part(&self) {
        let theirs = self.settings.iter().filter(|setting| setting.is_the_projects());
        let names: Vec<_> = theirs.map(|setting| setting.key.name()).collect();
        if !names.is_empty() {
            terminal::note(&format!("The repository's offshoot.toml sets {}.", names.join(", ")));
        }
    }
}

/// An address or a price that is written beside a model is for that model. Left general, it would send the key of
/// whichever model `-m` names next to that address, and count its cost at that price.
fn tied_to_its_models(layer: Layer) -> Result<Layer> {
    let models: Vec<_> = layer.iter().filter(|it| it.key.name() == "model").map(|it| it.value.as_str()).collect();
    let mut tied = Layer::new();
    for setting in &layer {
        let (table, names) = match setting.key.name() {
            "base-url" if !models.is_empty() => ("provider-url", models.iter().map(|it| provider_of(it)).collect()),
            "price" if !models.is_empty() => ("model-price", models.clone()),
            _ => {
                tied.push(setting.clone());
                continue;
            }
        };
        let key = Key::named(table).context("a table's flag is missing")?;
        for name in names {
            let entry = Setting::new(key, &format!("{name}={}", setting.value), setting.origin.clone())?;
            if !layer.iter().chain(&tied).any(|other| other.key == key && other.replaces(&entry)) {
                tied.push(entry);
            }
        }
    }
    Ok(tied)
}

impl Setting {
    fn new(key: Key, value: &str, origin: Origin) -> Result<Setting> {
        let value = match (key.shape(), value.to_lowercase().as_str()) {
            (Shape::Switch, "true" | "yes" | "on" | "1") => "true",
            (Shape::Switch, "false" | "no" | "off" | "0") => "false",
            (Shape::Switch, _) => bail!("{origin}: `{}` takes true or false", key.name()),
            _ => value,
        };
        Ok(Setting { key, value: value.into(), origin })
    }

    fn is_off(&self) -> bool {
        self.key.shape() == Shape::Switch && self.value == "false"
    }

    fn is_the_projects(&self) -> bool {
        matches!(self.origin, Origin::File { is_trusted: false, .. })
    }

    fn replaces(&self, lower: &Setting) -> bool {
        if self.key != lower.key {
            let displaces = DISPLACED.contains(&(self.key.name(), lower.key.name()));
            return displaces || !self.is_off() && self.key.conflicts_with(lower.key);
        }
        let entry = |setting: &Setting| setting.value.split('=').next().map(|name| name.trim().to_lowercase());
        match self.key.shape() {
            Shape::Table => entry(self) == entry(lower),
            // Paths and variables add up, but a choice of models, agents or tools stands alone.
            Shape::List if !["model", "agent", "tools"].contains(&self.key.name()) => self.value == lower.value,
            _ => true,
        }
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Origin::File { path, line, .. } => write!(formatter, "{}:{line}", path.display()),
            Origin::Variable(name) => write!(formatter, "{name}"),
            Origin::Flag => write!(formatter, "the command line"),
        }
    }
}
