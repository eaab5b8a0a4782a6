//! Flags that several commands share. Each group changes only the settings that the user named.
//!
//! Every flag of [`RunArgs`] that is not hidden is also a key of the configuration.

mod agents;
mod extensions;
mod issue;
mod mcts;
mod methods;
mod model;
mod sandbox;

use std::path::{Path, PathBuf};

use agents::AgentArgs;
use anyhow::Result;
use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
pub use extensions::{McpArgs, PromptArgs, prompt_name};
pub use issue::{IssueArgs, tidy as tidy_issue};
use mcts::MctsArgs;
use methods::{AblationArgs, SelectorArgs};
pub use model::{ModelArgs, dollars, provider_of};
use offshoot_history::store::StoredRun;
use offshoot_history::{CoderKind, Settings, Tests};
pub use sandbox::SandboxArgs;
use strum::VariantNames;

use crate::home;
use crate::ui::terminal;

/// Everything that shapes a run of attempts.
#[derive(Args, Clone, Default)]
pub struct RunArgs {
    #[command(flatten)]
    pub model: ModelArgs,
    #[command(flatten)]
    pub agents: AgentArgs,
    #[command(flatten)]
    pub search: SearchArgs,
    #[command(flatten)]
    pub checks: CheckArgs,
    #[command(flatten)]
    pub sandbox: SandboxArgs,
    #[command(flatten)]
    pub prompts: PromptArgs,
    #[command(flatten)]
    pub mcp: McpArgs,
    #[command(flatten)]
    pub mcts: MctsArgs,
    #[command(flatten)]
    pub ablations: AblationArgs,
}

impl RunArgs {
    /// The settings for a run on `repository`, less the issue.
    pub fn settings(&self, repository: &Path) -> Result<Settings> {
        let mut settings = starting_settings(repository);
        self.apply_but_for_models(&mut settings)?;
        self.agents.apply(&mut settings)?;
        self.model.apply_or_choose(&mut settings)?;
        self.model.apply_default_budget(&mut settings);
        Ok(settings)
    }

    /// Finds what is wrong with the values, as far as that does not depend on the model or the repository.
    pub fn check(&self) -> Result<()> {
        let mut settings = Settings::default();
        self.apply_but_for_models(&mut settings)?;
        self.model.apply(&mut settings);
        settings.validate().map_err(anyhow::Error::msg)
    }

    pub fn apply_but_for_models(&self, settings: &mut Settings) -> Result<()> {
        if self.checks.method.paper {
            let strategy = self.search.strategy.unwrap_or(&settings.strategy);
            offshoot_engine::strategy::named(strategy)?.set_paper_values(settings);
        }
        self.search.apply(settings);
        self.ablations.apply(settings);
        self.checks.apply(settings);
        self.mcts.apply(&mut settings.mcts);
        self.mcp.apply(settings);
        self.prompts.apply(settings)?;
        self.sandbox.apply(settings)
    }
}

/// The settings before any flag.
pub fn starting_settings(repository: &Path) -> Settings {
    Settings { repository: repository.to_owned(), seed: fastrand::u64(..1 << 31), ..Settings::default() }
}

#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Search")]
pub struct SearchArgs {
    /// The most attempts to make; under mcts, finished paths [default: 5]
    #[arg(short = 'n', long, value_name = "N")]
    pub attempts: Option<usize>,
    /// How many attempts run at once [default: 4]
    #[arg(short, long, value_name = "N")]
    pub jobs: Option<usize>,
    /// Where each attempt starts from [default: auto]
    #[arg(long, value_name = "S", value_parser = named(offshoot_engine::strategy::names()), ignore_case = true)]
    pub strategy: Option<&'static str>,
    /// The most steps in one attempt, inherited ones included [default: 150]
    #[arg(long, value_name = "N")]
    pub max_steps: Option<usize>,
    /// Work with tools, or rewrite code directly [default: agent, if the model has tools]
    #[arg(long, value_parser = one_of::<CoderKind>(), ignore_case = true)]
    pub coder: Option<CoderKind>,
    /// Do not show the repository's AGENTS.md or CLAUDE.md to the model
    #[arg(long)]
    pub no_agents_md: bool,
}

impl SearchArgs {
    pub fn apply(&self, settings: &mut Settings) {
        settings.attempts = self.attempts.unwrap_or(settings.attempts);
        settings.jobs = self.jobs.unwrap_or(settings.jobs);
        settings.max_steps = self.max_steps.unwrap_or(settings.max_steps);
        settings.coder = self.coder.or(settings.coder);
        settings.read_agents_md &= !self.no_agents_md;
        if let Some(strategy) = self.strategy {
            settings.strategy = strategy.into();
            settings.selector =
                offshoot_engine::strategy::named(strategy).map_or("auto", |it| it.default_selector()).into();
        }
    }
}

#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Choosing")]
pub struct CheckArgs {
    /// How the patch is chosen [default: the strategy's own]
    #[arg(long, value_name = "S", value_parser = named(offshoot_engine::select::names()), ignore_case = true)]
    pub selector: Option<&'static str>,
    /// The command that runs the existing tests [default: detected]
    #[arg(long, value_name = "CMD", conflicts_with = "no_test")]
    pub test: Option<String>,
    /// Do not run the existing tests
    #[arg(long)]
    pub no_test: bool,
    /// Seconds for all checks after the last patch, exceeded only if the winner would go untested [default: 600]
    #[arg(long, value_name = "SECONDS", value_parser = clap::value_parser!(u64).range(1..=86_400))]
    pub test_timeout: Option<u64>,
    /// A command that must succeed once the issue is resolved; with no issue, its failure is the issue
    #[arg(long, value_name = "CMD")]
    pub accept: Option<String>,
    /// A formatter or linter that the patch must satisfy
    #[arg(long, value_name = "CMD")]
    pub check: Option<String>,
    /// Run this before every run of the tests [default: detected]
    #[arg(long, value_name = "CMD")]
    pub build: Option<String>,
    /// Start this in each sandbox, such as a database that the tests need
    #[arg(long, value_name = "CMD")]
    pub service: Option<String>,
    /// Repeat a run's random choices [default: random]
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,
    /// A command that the repository chose. The toolchains that it names stay out of sight, unlike the user's
    #[arg(long, hide = true)]
    untrusted: Vec<String>,
    #[command(flatten)]
    method: SelectorArgs,
}

impl CheckArgs {
    /// The selector that the flags name or imply.
    pub fn selector(&self) -> Option<&'static str> {
        self.selector.or(self.method.implied_selector())
    }

    pub fn apply(&self, settings: &mut Settings) {
        self.selector().inspect(|&name| settings.selector = name.into());
        self.method.apply(settings);
        settings.seed = self.seed.unwrap_or(settings.seed);
        settings.accept = self.accept.clone().or(settings.accept.take());
        settings.check = self.check.clone().or(settings.check.take());
        settings.build = self.build.clone().or(settings.build.take());
        settings.service = self.service.clone().or(settings.service.take());
        let commands = [&self.test, &self.accept, &self.check, &self.build, &self.service].into_iter().flatten();
        let own_commands = commands.filter(|command| !self.untrusted.contains(command));
        settings.sandbox.commands.extend(own_commands.cloned());
        settings.test_timeout_seconds = self.test_timeout.unwrap_or(settings.test_timeout_seconds);
        match &self.test {
            Some(command) => settings.tests = Tests::Command(command.clone()),
            None if self.no_test => settings.tests = Tests::Off,
            None => {}
        }
    }
}

#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Output")]
pub struct OutputArgs {
    /// Apply the chosen patch to the checkout, if it fails no check
    #[arg(long)]
    pub apply: bool,
    /// Print one JSON object in place of the patch
    #[arg(long)]
    pub json: bool,
    /// Append a line of JSON for each event to this file; - is standard output, in place of the patch
    #[arg(long, value_name = "FILE")]
    pub events: Option<PathBuf>,
}

impl OutputArgs {
    pub fn streams_to_stdout(&self) -> bool {
        self.events.as_deref() == Some(Path::new("-"))
    }
}

/// Names a stored run.
#[derive(Args, Clone)]
pub struct WhichRun {
    /// A run's id, its start or end, or a batch's DIR/tasks/ID [default: the repository's latest]
    pub run: Option<String>,
}

impl WhichRun {
    pub fn find(&self, directory: &Path) -> Result<StoredRun> {
        let store = home::store()?;
        Ok(match &self.run {
            Some(name) => offshoot_batch::run_of_task(name.as_ref()).map_or_else(|| store.find(name), Ok)?,
            None => store.latest(&repository(directory)?)?,
        })
    }
}

pub fn repository(directory: &Path) -> Result<PathBuf> {
    offshoot_sandbox::repository_root(directory).or_else(|_| {
        offshoot_sandbox::repair_checkout(directory, home::store()?.home())?.inspect(|notice| terminal::note(notice));
        Ok(offshoot_sandbox::repository_root(directory)?)
    })
}

/// Makes the package that holds `directory` the project, so that the user's commands run there as they were typed.
pub fn enter_package(settings: &mut Settings, directory: &Path) {
    let directory = directory.canonicalize().unwrap_or_default();
    let has_manifest = |inside: &&Path| {
        let mut files = std::fs::read_dir(settings.repository.join(inside)).into_iter().flatten().flatten();
        files.any(|file| offshoot_testrun::is_manifest(&file.file_name().to_string_lossy()))
    };
    let inside = directory.strip_prefix(&settings.repository).ok();
    let package = inside.and_then(|it| it.ancestors().find(has_manifest));
    settings.working_directory = inside.and_then(Path::to_str).unwrap_or_default().to_owned();
    settings.directory = package.and_then(Path::to_str).unwrap_or_default().to_owned();
    let test = if let Tests::Command(command) = &mut settings.tests { Some(command) } else { None };
    let others = [&mut settings.accept, &mut settings.check, &mut settings.build, &mut settings.service];
    // Those of the repository's own file are written for its root.
    let is_the_users =
        |command: &&mut String| settings.sandbox.commands.contains(command) && !command.trim().is_empty();
    for command in others.into_iter().flatten().chain(test).filter(is_the_users) {
        *command = offshoot_testrun::Project::in_directory(&settings.directory, command);
    }
}

/// Reads a name of `T`, and lists the names in help and completions.
pub fn one_of<T>() -> impl TypedValueParser<Value = T>
where
    T: VariantNames + std::str::FromStr<Err = strum::ParseError> + Clone + Send + Sync + 'static,
{
    PossibleValuesParser::new(T::VARIANTS).try_map(|name| name.parse::<T>())
}

/// Reads one of `names`, and lists them in help and completions.
pub fn named(names: Vec<&'static str>) -> impl TypedValueParser<Value = &'static str> {
    PossibleValuesParser::new(names.clone())
        .map(move |given| names.iter().copied().find(|name| name.eq_ignore_ascii_case(&given)).unwrap_or_default())
}

/// Reads `NAME=VALUE`.
fn entry(argument: &str) -> Result<(String, String), String> {
    let entry = argument.split_once('=').map(|(name, value)| (name.trim().to_owned(), value.trim().to_owned()));
    entry.filter(|(name, _)| !name.is_empty()).ok_or_else(|| "give a name, then =, then its value".into())
}
