//! What a repository's own file may set. Whoever wrote it is not the one who pays, or whose machine this is.

use offshoot_engine::select::{self, ModelUse};
use offshoot_sandbox::Backend;

use super::keys::Key;
use super::{Origin, Setting};
use crate::ui::terminal;

/// The commands among these run in the sandbox, like the repository's own tests.
const FREE: [&str; 9] =
    ["test", "no-test", "accept", "check", "build", "service", "test-timeout", "command-timeout", "seed"];
const ONLY_DOWNWARDS: [&str; 4] = ["attempts", "jobs", "max-steps", "budget"];
const SELECTOR: &str = "selector";

/// Any key that is not listed is refused, so a new flag is safe until someone decides otherwise.
pub fn refusal_of_key(key: Key) -> Option<&'static str> {
    let name = key.name();
    let is_allowed = FREE.contains(&name) || ONLY_DOWNWARDS.contains(&name) || name == SELECTOR;
    (!is_allowed).then_some("may not set it")
}

/// `users` is what holds without the repository's file.
pub fn refusal_of_value(setting: &Setting, users: &[Setting]) -> Option<&'static str> {
    let key = setting.key;
    if ONLY_DOWNWARDS.contains(&key.name()) {
        let ceiling = users.iter().find(|own| own.key == key).map(|own| own.value.clone()).or_else(|| key.default());
        let number =
            |text: &str| if text.eq_ignore_ascii_case("none") { Some(f64::INFINITY) } else { text.parse().ok() };
        let (asked, ceiling) = (number(&setting.value), number(&ceiling?));
        return asked.zip(ceiling).is_none_or(|(asked, ceiling)| asked > ceiling).then_some("may only lower it");
    }
    if key.name() == SELECTOR && setting.value.eq_ignore_ascii_case(select::COMMAND) {
        return Some("may not start a program outside the sandbox");
    }
    let costs = key.name() == SELECTOR
        && select::named(&setting.value.to_lowercase()).is_ok_and(|it| it.model_use() != ModelUse::Never);
    costs.then_some("may choose only a selector that calls no model")
}

pub fn is_the_projects_command(setting: &Setting) -> bool {
    setting.is_the_projects() && ["test", "accept", "check", "build", "service"].contains(&setting.key.name())
}

pub fn keep_commands_off_the_host(settings: &mut Vec<Setting>) {
    if settings.iter().any(|it| it.key.name() == "sandbox" && it.value.parse().ok() == Some(Backend::None)) {
        for command in settings.extract_if(.., |setting| is_the_projects_command(setting)) {
            warn(&command.origin, command.key, "may not name a command to be run with no sandbox");
        }
    }
}

/// A configured selector is used in every repository. Run there, `python3 pick.py` could be the repository's own file.
pub fn away_from_the_repository(key: Key, value: &str) -> String {
    let is_a_program = key.name() == "selector-command" && !value.trim().is_empty();
    if is_a_program { format!("cd ~ || exit; {value}") } else { value.to_owned() }
}

pub fn warn(origin: &Origin, key: Key, refusal: &str) {
    let name = key.name();
    terminal::warn(&format!(
        "{origin}: `{name}` is ignored, because a repository's file {refusal}. \
         If you want it, use --{name} or your own configuration."
    ));
}
