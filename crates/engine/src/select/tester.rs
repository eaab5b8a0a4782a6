//! The tester agent: it picks the existing tests that bear on the issue, may waive those that the issue contradicts,
//! and writes tests meant to split the finalists.

use offshoot_history::{
    Actor, Checks, Event, Reproduction, ReproductionFile, Role, TestPlan, TesterWaiver, Waiver, text,
};
use offshoot_model::ToolSpec;
use offshoot_sandbox::{Sandbox, patch};
use serde::Deserialize;
use serde_json::json;

use crate::agent::Helper;
use crate::candidate::Candidate;
use crate::checks::Checker;
use crate::error::{Error, Result};
use crate::hash::hash;
use crate::prompt::prompt;
use crate::services::Services;

const MAX_STEPS: usize = 40;
const MAX_CHOSEN_FILES: usize = 20;
const MAX_TEST_SETS: usize = 8;
const PATCH_BYTES_SHOWN: usize = 12_000;
const BROKEN_TESTS_SHOWN: usize = 30;

#[derive(Deserialize)]
struct Answer {
    #[serde(default)]
    existing_tests: Vec<String>,
    #[serde(default)]
    waivers: Vec<TesterWaiver>,
    #[serde(default)]
    new_tests: Vec<NewTests>,
}

#[derive(Deserialize)]
struct NewTests {
    files: Vec<String>,
    command: Option<String>,
}

/// Asks the tester, unless it has given a plan already. One that gave none, as for want of budget, is asked again.
pub fn consult(services: &Services, checker: &Checker, finalists: &[&Candidate]) -> Result<TestPlan> {
    let journal = &services.journal;
    let known = journal.tree().test_plan.as_deref().cloned();
    if let Some(plan) = known {
        return Ok(plan);
    }
    let Some(plan) = ask(services, checker, finalists)? else {
        return journal
            .notice("The tester ended without a plan, so it adds no evidence.")
            .map(|()| TestPlan::default());
    };
    for TesterWaiver { test, reason } in &plan.waivers {
        journal.notice(format!("The tester waived {test}: {}", text::headline(reason, 300)))?;
    }
    journal.record(Event::TestsPlanned(plan.clone().into())).map(|()| plan)
}

fn ask(services: &Services, checker: &Checker, finalists: &[&Candidate]) -> Result<Option<TestPlan>> {
    let model = services
        .models
        .of_role(Role::Tester)
        .ok_or_else(|| Error::Usage("the tester needs a model. Name one with -m.".into()))?;
    // Neither the order of the patches nor their authors' tests may tell the tester what to expect.
    let mut finalists = finalists.to_vec();
    finalists.sort_by_cached_key(|candidate| hash(&candidate.patch));
    // Trae's tester sees the issue alone. The patches' failures then only complete the names in its waivers.
    let sees_patches = !services.settings.follows_paper("agents");
    let shown = finalists.iter().filter(|_| sees_patches);
    let patches: Vec<String> = shown.map(|one| patch::render(&checker.code_of(&one.changes))).collect();
    let checks: Vec<Checks> = finalists.iter().map(|one| checker.check(one)).collect::<Result<_>>()?;
    let path = |index: usize| format!("/tmp/patches/{}.diff", index + 1);
    let describe = |(index, (patch, checks)): (usize, (&String, &Checks))| {
        json!({
            "path": path(index),
            "text": &patch[..patch.floor_char_boundary(PATCH_BYTES_SHOWN)],
            "breaks": broken(checks).collect::<Vec<_>>(),
            "output": checks.failure_output,
        })
    };
    let values = json!({
        "root": services.workspace.root().to_string_lossy(),
        "test_command": checker.test_command(),
        "issue": services.settings.issue,
        "patches": patches.iter().zip(&checks).enumerate().map(describe).collect::<Vec<_>>(),
    });
    let helper = Helper {
        actor: Actor::helper(Role::Tester, "tester"),
        model,
        system: services
            .prompts
            .render(if sees_patches { prompt!("tester") } else { prompt!("tester_subset") }, &values)?,
        task: services.prompts.render(prompt!("tester_task"), &values)?,
        finish: finishing_tool(),
        max_steps: MAX_STEPS.min(services.settings.max_steps),
    };
    let consulted = helper.consult::<Answer>(services, |sandbox| {
        for (index, patch) in patches.iter().enumerate() {
            // The tester still has the patch in its task if this fails.
            let _ = sandbox.write(path(index).as_ref(), patch.as_bytes())?;
        }
        Ok(())
    })?;
    let Some(answer) = consulted.answer else { return Ok(None) };
    let plan = plan_of(checker, answer, &checks, &mut services.workspace.fork(&consulted.checkpoint)?)?;
    Ok(Some(if sees_patches { plan } else { TestPlan { judged: Default::default(), tests: Vec::new(), ..plan } }))
}

/// The failing tests that the tester is shown.
fn broken(checks: &Checks) -> impl Iterator<Item = &String> {
    checks.contested.iter().chain(&checks.regressions).chain(&checks.removed).take(BROKEN_TESTS_SHOWN)
}

/// Keeps the parts of the answer that name something real. What then fails on the base counts against no patch.
fn plan_of(checker: &Checker, answer: Answer, checks: &[Checks], sandbox: &mut Sandbox) -> Result<TestPlan> {
    let chosen =
        answer.existing_tests.iter().filter_map(|test| checker.test_file(test)).take(MAX_CHOSEN_FILES).collect();

    let in_full = |TesterWaiver { test, reason }| TesterWaiver {
        test: Waiver::in_full(&test, checks.iter().flat_map(broken)).into(),
        reason,
    };
    // Waiving the exit status would waive every test behind it.
    let is_sound = |waiver: &TesterWaiver| waiver.test != crate::checks::COMMAND && !waiver.reason.trim().is_empty();
    let waivers = answer.waivers.into_iter().filter(is_sound).map(in_full).collect();

    let mut tests = Vec::new();
    for NewTests { files: paths, command } in answer.new_tests.into_iter().take(MAX_TEST_SETS) {
        let mut files = Vec::new();
        for path in paths {
            let text = sandbox.read(path.as_ref())?.ok().and_then(|bytes| String::from_utf8(bytes).ok());
            files.extend(text.map(|text| ReproductionFile { path, text }));
        }
        tests.push(Reproduction { command: command.unwrap_or_default(), files });
    }
    let judged = checks.iter().flat_map(broken).filter(|name| *name != crate::checks::COMMAND).cloned().collect();
    Ok(TestPlan { chosen, waivers, judged, tests })
}

fn finishing_tool() -> ToolSpec {
    let texts = |description: &str| json!({"type": "array", "items": {"type": "string"}, "description": description});
    let text = |description: &str| json!({"type": "string", "description": description});
    let list_of = |properties: serde_json::Value, required: &[&str]| json!({"type": "array", "items": {"type": "object", "properties": properties, "required": required}});
    let waiver = json!({"test": text("Its name as listed."), "reason": text("What in the issue contradicts it.")});
    let new_tests = json!({
        "files": texts("Every file that you wrote for these tests."),
        "command": text("Runs them from the root, and exits 0 if they pass. Leave it out to use the project's runner."),
    });
    ToolSpec {
        name: "submit_test_plan".into(),
        description: "Hands in your work and ends the task. Any list may be empty.".into(),
        parameters: json!({
            "type": "object",
            "properties": {
                "existing_tests": texts("Paths of the existing test files that bear on the issue."),
                "waivers": list_of(waiver, &["test", "reason"]),
                "new_tests": list_of(new_tests, &["files"]),
            },
            "required": ["existing_tests", "waivers", "new_tests"],
        }),
    }
}
