//! `offshoot doctor`: tries what a run needs, and prints a line for each.

use std::path::Path;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use anyhow::Result;
use clap::Args;
use indicatif::HumanBytes;
use offshoot_engine::Run;
use offshoot_engine::checks::Suggestions;
use offshoot_history::store::Store;
use offshoot_history::{Role, Settings, SuiteCounts, Tests, text};
use offshoot_model::{ModelSpec, Probe};
use offshoot_sandbox::{self as sandbox, Options};

use crate::args::{self, CheckArgs, ModelArgs, SandboxArgs};
use crate::exit::Status;
use crate::ui::{terminal, words};
use crate::{config, home};

const LITTLE_SPACE: u64 = 2 << 30;
/// A container engine that has hung never answers.
const ENGINE_PATIENCE: Duration = Duration::from_secs(10);

/// Check that this machine and repository are ready
///
/// Makes a write, a checkpoint and a fork in a real sandbox, and runs the tests there.
/// Calls no model without --call. Exits with 2 if a check fails.
#[derive(Args)]
#[command(after_help = "\
Examples:
  offshoot doctor
  offshoot doctor --call
  offshoot doctor --image python:3.12")]
pub struct Doctor {
    /// Ask each role's model for a tool call and a JSON answer, and say what that cost
    #[arg(long)]
    call: bool,
    #[command(flatten)]
    model: ModelArgs,
    #[command(flatten)]
    checks: CheckArgs,
    #[command(flatten)]
    sandbox: SandboxArgs,
}

enum Finding {
    Fine(String),
    /// Worth knowing, though a run can do without.
    Note(String),
    /// No run can start.
    Fault(String),
}

impl Doctor {
    pub fn run(self, directory: &Path) -> Result<Status> {
        let store = home::store()?;
        let repository = args::repository(directory);
        let mut settings = args::starting_settings(repository.as_deref().unwrap_or(directory));
        self.model.apply(&mut settings);
        self.checks.apply(&mut settings);
        self.sandbox.apply(&mut settings)?;
        let mut status = Status::Success;
        let mut show = |subject: &str, finding: Finding| {
            let (mark, words) = match finding {
                Finding::Fine(words) => ("ok", words),
                Finding::Note(words) => ("note", words),
                Finding::Fault(words) => {
                    status = Status::Usage;
                    ("FAIL", words)
                }
            };
            terminal::print_text(&format!("{mark:4}  {subject:10}  {}\n", words.trim_end()))
        };
        show("store", space(&store))?;
        show("sandbox", isolation(&store, &settings.sandbox))?;
        show("containers", containers())?;
        match settings.coders.is_empty() {
            true => show("keys", keys())?,
            false => show("models", models(&settings))?,
        }
        if self.call {
            match self.model.apply_or_choose(&mut settings) {
                Ok(()) => roles(&settings).into_iter().try_for_each(|(role, spec)| show(&role, call(spec)))?,
                Err(error) => show("call", Finding::Fault(error.to_string()))?,
            }
        }
        match repository {
            Ok(root) => {
                show("repository", Finding::Fine(root.display().to_string()))?;
                args::enter_package(&mut settings, directory);
                let (findings, suggestions) = tests(&store, settings);
                findings.into_iter().try_for_each(|finding| show("tests", finding))?;
                if !suggestions.is_empty() {
                    show("settings", lines_to_configure(&root, suggestions))?;
                }
            }
            Err(error) => show("repository", Finding::Note(error.to_string()))?,
        }
        Ok(status)
    }
}

fn space(store: &Store) -> Finding {
    let runs = match store.runs() {
        Ok(runs) => text::count(runs.len(), "run"),
        Err(error) => return Finding::Fault(error.to_string()),
    };
    let free = sandbox::free_bytes(store.home());
    let words = format!("{}: {runs}, {} free", store.home().display(), HumanBytes(free));
    match free < LITTLE_SPACE {
        true => Finding::Note(format!("{words}. Run `offshoot gc`, or point OFFSHOOT_HOME at a larger disk")),
        false => Finding::Fine(words),
    }
}

fn isolation(store: &Store, options: &Options) -> Finding {
    match sandbox::probe(store.home(), options) {
        Ok(()) => Finding::Fine(format!("{}: a write, a checkpoint and a fork all work", options.chosen_backend())),
        Err(error) => Finding::Fault(error.to_string()),
    }
}

fn containers() -> Finding {
    let (sender, receiver) = mpsc::channel();
    thread::spawn(move || sender.send(sandbox::describe_engine()));
    match receiver.recv_timeout(ENGINE_PATIENCE) {
        Ok(Ok(engine)) => Finding::Fine(engine),
        Ok(Err(error)) => Finding::Note(format!("{} (only --image needs it)", text::headline(&error.to_string(), 200))),
        Err(_) => Finding::Note("the container engine does not answer (only --image needs it)".into()),
    }
}

/// Only the names are shown, and no provider is asked whether a key is good.
fn keys() -> Finding {
    match (offshoot_model::keys_present().join(", "), offshoot_model::default_model()) {
        (names, Ok(model)) => Finding::Fine(format!("{names}; the default model is {model}")),
        (names, Err(_)) if !names.is_empty() => Finding::Fine(format!("{names}; name a model with -m")),
        (_, Err(advice)) => Finding::Note(advice.to_string()),
    }
}

fn models(settings: &Settings) -> Finding {
    let names = settings.coder_names();
    Run::check(settings).map_or_else(|error| Finding::Fault(error.to_string()), |()| Finding::Fine(names.join(", ")))
}

/// The coders, then each role that has other settings than they do.
fn roles(settings: &Settings) -> Vec<(String, &ModelSpec)> {
    let others = settings.role_models.iter().filter(|(_, spec)| !settings.coders.contains(spec));
    let coders = settings.coders.iter().map(|spec| (Role::Coder.to_string(), spec));
    coders.chain(others.map(|(role, spec)| (role.to_string(), spec))).collect()
}

fn call(spec: &ModelSpec) -> Finding {
    let Probe { usage, notices, error } = Probe::of(spec);
    let (name, spent) = (&spec.name, words::spent(&usage));
    match error {
        Some(error) => Finding::Fault(format!("{error} (spent {spent})")),
        None if notices.is_empty() => {
            Finding::Fine(format!("{name} made a tool call and answered in JSON, for {spent}"))
        }
        None => Finding::Note(format!("{name} answered, for {spent}, but: {}", notices.join("; "))),
    }
}

/// Runs the base's tests as a run would, and leaves no run behind.
fn tests(store: &Store, settings: Settings) -> (Vec<Finding>, Suggestions) {
    let mut suggestions = Suggestions::new();
    let origin = match settings.tests {
        Tests::Command(_) => "configured",
        Tests::Detect => "detected",
        Tests::Off => return (vec![Finding::Note("switched off, so patches will be unverified".into())], suggestions),
    };
    let mut settings = Settings { coders: Vec::new(), role_models: Default::default(), only_chooses: true, ..settings };
    let try_tests = || -> Result<_> {
        // Runs in the checkout itself need the real store, from which a crash is repaired.
        let is_in_place = settings.sandbox.chosen_backend() == sandbox::Backend::None;
        let scratch = tempfile::tempdir_in(store.home())?;
        settings.sandbox.hidden.push(store.home().to_owned());
        let run = Run::create(
            &Store::new(if is_in_place { store.home() } else { scratch.path() }),
            settings,
            Box::new(|_, _, _| {}),
        )?;
        let (stored, suites, notices) = (run.stored.clone(), run.try_tests(), run.tree().notices.clone());
        // What would fail here has failed in trying the tests, and is reported for those.
        suggestions = run.suggest_settings().unwrap_or_default();
        drop(run);
        stored.delete()?;
        sandbox::remove_tree(scratch.path())?;
        Ok((suites?, notices))
    };
    let describe = |counts: SuiteCounts| {
        let SuiteCounts { command, passed_on_base: passed, failed_on_base: failed, skipped_on_base: skipped, .. } =
            counts;
        let skipped = if skipped > 0 { format!(", with {skipped} skipped") } else { String::new() };
        let because = counts.not_run_because.map(|because| format!("; {because}")).unwrap_or_default();
        let words =
            format!("{command} ({origin}): {passed} passed and {failed} failed in the sandbox{skipped}{because}");
        if passed > failed && because.is_empty() { Finding::Fine(words) } else { Finding::Note(words) }
    };
    let findings = match try_tests() {
        Ok((suites, notices)) => {
            suites.into_iter().map(describe).chain(notices.into_iter().map(Finding::Note)).collect()
        }
        Err(error) => vec![Finding::Fault(error.to_string())],
    };
    (findings, suggestions)
}

/// The table is for the user's own file, since a repository's may not set `setup`.
fn lines_to_configure(repository: &Path, suggestions: Suggestions) -> Finding {
    let line = |(key, command): (&str, Option<String>)| match command {
        Some(command) => format!("{key} = {}\n", toml::Value::from(command)),
        None => format!("# {key} = \"COMMAND\"  # fill this in\n"),
    };
    let file = config::user_file().ok().flatten();
    Finding::Note(format!(
        "These lines are guesses at what is missing. Check them, put them in {}, and run doctor again.\n\n\
         [repository.{}]\n{}",
        file.map_or("your configuration".into(), |file| file.display().to_string()),
        toml::Value::from(repository.display().to_string()),
        suggestions.into_iter().map(line).collect::<String>()
    ))
}
