//! A batch's `settings.json`: it takes the settings of this command, and keeps them or refuses another method's.

use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use offshoot_history::{Settings, Tests, Tree, text};
use offshoot_sandbox::Options;
use serde_json::Value;

use crate::directory::{self, Directory, StoredTask};
use crate::instance;
use crate::record::{Record, model_name};

fn file(directory: &Directory) -> PathBuf {
    directory.path().join("settings.json")
}

/// What the directory's tasks were run with.
///
/// The first release wrote no file, and had other defaults. So where settings are `wanted` for more work, only the
/// choices that name the method are taken from its runs.
pub fn recorded(directory: &Directory, wanted: Option<&Settings>) -> Option<Settings> {
    directory::read_json(&file(directory)).or_else(|| {
        let (id, tree) = first_with_work(directory)?;
        let Settings { strategy, selector, coders, attempts, seed, .. } = Settings::clone(&tree.settings);
        let seed = seed ^ instance::seed_of(&id);
        let rest = wanted.unwrap_or(&tree.settings).clone();
        Some(Settings { strategy, selector, coders, attempts, seed, issue: String::new(), ..rest })
    })
}

/// Makes `settings` the directory's, unless work was done there by another method or with more attempts.
pub fn record(directory: &Directory, settings: &Settings) -> Result<()> {
    if let Some(recorded) = recorded(directory, Some(settings)) {
        let fits = check_fit(directory, &recorded, settings);
        // Until something is spent, a mistaken flag can be corrected.
        if fits.is_err() && (directory.saved_records()?.any(|it| it.finished) || first_with_work(directory).is_some()) {
            return fits;
        }
    }
    if !file(directory).exists() {
        note_allowed_attempts(directory)?;
    }
    directory::write_json(&file(directory), settings)
}

fn check_fit(directory: &Directory, recorded: &Settings, settings: &Settings) -> Result<()> {
    let (directory, then, now) = (directory.path().display(), model_name(recorded), model_name(settings));
    ensure!(then == now, "{directory} holds a batch that is solved by {then}, not by {now}. Choose another -o");
    if let Some((name, then, now)) = first_difference("", &method(recorded)?, &method(settings)?) {
        bail!(
            "{directory} holds a batch whose `{name}` is {then}, not {now}. Choose another -o, or give the same flags"
        );
    }
    let (then, now) = (recorded.attempts, settings.attempts);
    ensure!(
        now >= then,
        "{directory} holds a batch with -n {then}, which can only be raised. Give that, or choose another -o"
    );
    let branches_outside_agents = settings.strategy != "sample" && settings.agents.iter().any(|it| !it.is_own());
    ensure!(
        now == then || !branches_outside_agents,
        "-n cannot be raised: {directory} no longer has the sessions that an outside agent's branches need. \
         Choose another -o"
    );
    Ok(())
}

/// The settings that must be the same for all tasks, which is every one that is not set aside here: what a task may
/// spend, where it runs, and the commands that belong to its project.
fn method(settings: &Settings) -> Result<Value> {
    let (mut settings, plain) = (settings.clone(), Settings::default());
    for spec in settings.coders.iter_mut().chain(settings.role_models.values_mut()) {
        (spec.base_url, spec.price, spec.max_output_tokens) = (None, None, None);
    }
    Ok(serde_json::to_value(Settings {
        attempts: plain.attempts,
        jobs: plain.jobs,
        budget_usd: None,
        budget_tokens: None,
        repository: plain.repository,
        sandbox: Options { network: settings.sandbox.network, ..plain.sandbox },
        command_timeout_seconds: plain.command_timeout_seconds,
        test_timeout_seconds: plain.test_timeout_seconds,
        tests: if settings.tests == Tests::Off { Tests::Off } else { Tests::Detect },
        accept: None,
        build: None,
        service: None,
        check: None,
        ..settings
    })?)
}

/// The name of the first value that differs, and its two forms.
fn first_difference(name: &str, then: &Value, now: &Value) -> Option<(String, String, String)> {
    let within = |part: &str| format!("{name}.{part}").trim_start_matches('.').to_owned();
    match (then, now) {
        _ if then == now => None,
        (Value::Object(old), Value::Object(new)) => {
            old.keys().chain(new.keys()).find_map(|key| first_difference(&within(key), &then[key], &now[key]))
        }
        (Value::Array(old), Value::Array(new)) if old.len() == new.len() => {
            old.iter().zip(new).find_map(|(then, now)| first_difference(name, then, now))
        }
        _ => Some((name.to_owned(), text::headline(&then.to_string(), 120), text::headline(&now.to_string(), 120))),
    }
}

fn first_with_work(directory: &Directory) -> Option<(String, Tree)> {
    let with_tree = |task: StoredTask| Some((task.id, task.run?.database().ok()?.tree().ok()?));
    directory.tasks().ok()?.into_iter().filter_map(with_tree).find(|(_, tree)| tree.holds_work())
}

/// Adds to the first release's results what tells whether a larger `-n` gives them more to do.
fn note_allowed_attempts(directory: &Directory) -> Result<()> {
    for StoredTask { record, run, .. } in directory.tasks()? {
        let tree = run.and_then(|run| run.database().ok()?.tree().ok());
        if let Some((record, tree)) = record.filter(|record| record.allowed.is_none()).zip(tree) {
            directory.save_record(&Record { allowed: Some(tree.settings.attempts), ..record })?;
        }
    }
    Ok(())
}
