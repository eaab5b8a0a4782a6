//! Finds each agent's program, makes it visible in the sandbox, and says what is missing before anything is spent.

use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use offshoot_history::{AgentSpec, Settings};
use offshoot_sandbox::{Backend, Checkpoint, Exit, Options};

use crate::error::{Error, Result};
use crate::services::Services;

const LOOKUP_TIMEOUT: Duration = Duration::from_secs(60);
/// A sandbox has its own of these, or sees the machine's already.
const SYSTEM_PROGRAMS: [&str; 4] = ["/usr/bin", "/usr/sbin", "/bin", "/sbin"];

fn outside_agents(settings: &Settings) -> impl Iterator<Item = &AgentSpec> {
    settings.agents.iter().filter(|agent| !agent.is_own())
}

/// Finds the settings that an outside agent cannot work with.
pub fn check_agents(settings: &Settings) -> Result<()> {
    for agent @ AgentSpec { name, .. } in outside_agents(settings) {
        let complaint = if settings.sandbox.chosen_backend() == Backend::None {
            format!("the agent {name} would run unconfined, beside your logins. Use the overlay or docker sandbox.")
        } else if settings.strategy == "mcts" {
            "mcts pauses an attempt after each step, which only Offshoot's own agent can do. \
             Use the strategy auto, sample or replay."
                .into()
        } else if !settings.coders.iter().any(|model| agent.speaks_to(&model.name)) {
            let apis = Vec::from_iter(agent.apis.iter().map(|api| api.name())).join(" or ");
            let wanted = if apis.is_empty() { "on a server".into() } else { format!("that the {apis} API serves") };
            format!("the agent {name} needs a model {wanted}. Add one with -m, or set that provider's key.")
        } else {
            continue;
        };
        return Err(Error::Usage(complaint));
    }
    Ok(())
}

/// Gives each program that this machine has by its real path, so that an upgrade does not change it within the run.
pub fn find_programs(mut settings: Settings) -> Settings {
    let backend = settings.sandbox.chosen_backend();
    for agent in &mut settings.agents {
        agent.program = agent.program.take().map(|name| on_this_machine(&name, backend).unwrap_or(name));
    }
    settings
}

/// The sandbox's options, with the agents' programs in sight.
pub fn show_programs(settings: &Settings) -> Options {
    let mut options = settings.sandbox.clone();
    for agent in outside_agents(settings) {
        if let Some(program) = found(agent) {
            // This brings in the interpreter that it was installed for.
            options.commands.push(program.to_string_lossy().into_owned());
            options.expose.push(installation(program).to_owned());
        }
        if agent.program.is_none() {
            options.commands.push(agent.start.clone());
            // A program, or an interpreter and its script.
            let named =
                words(&agent.start).take(2).map(|word| match word.strip_prefix("~/").zip(std::env::home_dir()) {
                    Some((rest, home)) => home.join(rest),
                    None => word.into(),
                });
            options.expose.extend(named.filter(|path| path.is_absolute() && path.is_file() && !is_systems(path)));
        }
    }
    options
}

/// Fails unless a sandbox has every agent's program.
pub fn check_programs(Services { settings, workspace, .. }: &Services) -> Result<()> {
    let mut sandbox = None;
    for agent in outside_agents(settings).filter(|agent| found(agent).is_none()) {
        let is_plain = |word: &String| word.chars().all(|it| it.is_alphanumeric() || "/._-+".contains(it));
        let first_word = || shlex::Shlex::new(&agent.start).next();
        let Some(program) = agent.program.clone().or_else(first_word).filter(is_plain) else { continue };
        let forked = sandbox.take().map_or_else(|| workspace.fork(&Checkpoint::default()), Ok)?;
        if sandbox.insert(forked).run(&format!("command -v {program}"), LOOKUP_TIMEOUT)?.exit != Exit::Code(0) {
            let advice = match settings.sandbox.chosen_backend() {
                _ if program.contains('/') && !program.starts_with('/') => {
                    "cannot be run. Give its path from the repository's root, where it starts, and make it executable"
                }
                Backend::Docker => "is not in the image. Install it there, or with --setup",
                _ => "is not on PATH, or cannot be run. Install it, or add its directory to PATH",
            };
            return Err(Error::Usage(format!("the agent's program `{program}` {advice}.")));
        }
    }
    Ok(())
}

/// A command's words, after the variables that it sets.
fn words(command: &str) -> impl Iterator<Item = String> {
    shlex::Shlex::new(command).skip_while(|word| word.contains('='))
}

fn found(agent: &AgentSpec) -> Option<&Path> {
    agent.program.as_ref().map(Path::new).filter(|path| path.is_absolute() && path.is_file())
}

/// The program's real path. A container takes only a compiled one, since it lacks this machine's interpreters.
fn on_this_machine(name: &str, backend: Backend) -> Option<String> {
    let search_path = std::env::var_os("PATH")?;
    let can_run =
        |path: &PathBuf| fs::metadata(path).is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o111 != 0);
    let mut candidates = std::env::split_paths(&search_path).map(|directory| directory.join(name));
    let program = candidates.find(|path| path.is_absolute() && can_run(path))?.canonicalize().ok()?;
    let mut start = [0; 4];
    let is_compiled =
        File::open(&program).and_then(|mut file| file.read_exact(&mut start)).is_ok() && start == *b"\x7fELF";
    program.to_str().filter(|_| is_compiled || backend != Backend::Docker).map(str::to_owned)
}

/// The package or environment around a program, or else the program alone.
fn installation(program: &Path) -> &Path {
    let is_package = |directory: &&Path| {
        let mut files = fs::read_dir(directory).into_iter().flatten().flatten().map(|file| file.file_name());
        files.any(|name| name == "pyvenv.cfg" || name.to_string_lossy().ends_with("package.json"))
    };
    let is_home = |directory: &Path| std::env::home_dir().is_some_and(|home| home.starts_with(directory));
    let above_bin = program.parent().filter(|parent| parent.ends_with("bin")).and_then(Path::parent);
    above_bin.filter(|directory| !is_home(directory)).filter(is_package).unwrap_or(program)
}

fn is_systems(path: &Path) -> bool {
    SYSTEM_PROGRAMS.iter().any(|directory| path.starts_with(directory))
}
