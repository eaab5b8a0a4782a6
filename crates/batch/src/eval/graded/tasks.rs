//! Takes a batch's directory and the harness's reports, and gives what each finished task came to and cost.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use offshoot_engine::outcome::Savings;
use offshoot_history::store::StoredRun;
use offshoot_history::{Node, Role, Settings, StopReason, Tree, text};
use offshoot_model::Usage;

use crate::directory::{Directory, StoredTask};
use crate::eval::score::Labels;
use crate::grades::{Grade, Grades};
use crate::record::Record;
use crate::settings;
use crate::stages::Stage;

/// The finished tasks of a batch, whose chosen patches all have a grade.
pub struct GradedBatch {
    pub directory: Directory,
    pub settings: Settings,
    pub tasks: Vec<GradedTask>,
    /// The tasks that were begun, and are left out.
    pub unfinished: usize,
    /// The finished tasks that have not had all of a raised `-n`, whether or not they are left out.
    pub outgrown: usize,
}

pub struct GradedTask {
    pub record: Record,
    pub run: StoredRun,
    /// By the patch that the batch chose.
    pub is_resolved: bool,
    /// It used up a smaller `-n` than the batch has now.
    pub is_outgrown: bool,
    pub usage_by_role: BTreeMap<Role, Usage>,
    pub savings: Savings,
    /// There is at least one.
    pub stages: Vec<GradedStage>,
    /// What tree search had cost after each number of iterations, from 0.
    pub usage_by_iteration: Vec<Usage>,
    /// How many distinct patches have no grade. Their labels are false.
    pub ungraded: usize,
    /// How many the harness failed on.
    pub errors: usize,
}

/// A [`Stage`] without its tree.
pub struct GradedStage {
    pub attempts: usize,
    pub iterations: usize,
    /// Of the search so far, without selection.
    pub usage: Usage,
    pub labels: Labels,
}

impl GradedBatch {
    /// Reads the tasks whose id contains `only`, and that were allowed the largest of `sizes`, or else all of `-n`.
    pub fn load(directory: &Directory, only: &str, reports: &[PathBuf], sizes: &[usize]) -> Result<GradedBatch> {
        let (mut stored, path) = (directory.tasks()?, directory.path().display());
        let none_finished = || format!("{path} has no finished task whose id contains `{only}`. Run the batch first");
        let settings = settings::recorded(directory, None).with_context(none_finished)?;
        let grades = Grades::with_reports(directory, reports)?;
        let needed = sizes.iter().max().map_or(settings.attempts, |size| settings.attempts.min(*size));
        stored.retain(|task| task.id.contains(only));
        let (mut tasks, mut unfinished, mut outgrown, mut ungraded) = (Vec::new(), 0, 0, 0);
        for StoredTask { record, run, .. } in stored {
            let Some((record, run)) = record.filter(|record| record.finished).zip(run) else {
                unfinished += 1;
                continue;
            };
            let is_outgrown = record.ran_out_before(settings.attempts);
            outgrown += usize::from(is_outgrown);
            if record.ran_out_before(needed) {
                continue;
            }
            ungraded += usize::from(grades.of(&record.instance_id, &record.patch).is_none());
            let mut tree = run.database()?.tree()?;
            if tree.stopped_early() {
                // It was spared the attempts that were allowed later, too.
                let allowed = &mut std::sync::Arc::make_mut(&mut tree.settings).attempts;
                *allowed = settings.attempts.max(*allowed);
            }
            tasks.push(GradedTask::of(record, run, &tree, &grades, is_outgrown));
        }
        ensure!(
            !tasks.is_empty() || outgrown == 0,
            "no task of {path} has had {needed} attempts yet. Run the batch again, or give smaller --sizes"
        );
        ensure!(!tasks.is_empty(), none_finished());
        let tasks_in_all = text::count(tasks.len(), "task");
        ensure!(ungraded == 0, "in {ungraded} of {tasks_in_all}, the chosen patch has no grade. {}", advice(directory));
        Ok(GradedBatch { directory: directory.clone(), settings, tasks, unfinished, outgrown })
    }

    /// The directory's name.
    pub fn name(&self) -> String {
        self.directory.path().file_name().unwrap_or_default().to_string_lossy().into_owned()
    }
}

/// What to do about patches with no grade.
pub fn advice(directory: &Directory) -> String {
    format!(
        "Run the harness on each file that `offshoot export {} -o candidates` prints, with the file's name less \
         `.jsonl` as --run_id, and give --reports its `logs` directory. To count its errors as unresolved, give its summaries too",
        directory.path().display()
    )
}

impl GradedTask {
    fn of(record: Record, run: StoredRun, tree: &Tree, grades: &Grades, is_outgrown: bool) -> GradedTask {
        let (id, usage_by_iteration, mut known) = (&record.instance_id, usage_by_iteration(tree), HashMap::new());
        let mut label =
            |patch: String| *known.entry(patch).or_insert_with_key(|it| grades.of(id, it)) == Some(Grade::Resolved);
        let graded = |stage: Stage| GradedStage {
            attempts: stage.attempts,
            iterations: stage.iterations,
            usage: match stage.iterations {
                0 => stage.tree.attempts.iter().map(|attempt| attempt.usage).sum(),
                iterations => usage_by_iteration[iterations],
            },
            labels: Labels(stage.patches().into_iter().map(&mut label).collect()),
        };
        let stages = Stage::all_of(tree).into_iter().map(graded).collect();
        GradedTask {
            is_resolved: grades.of(id, &record.patch) == Some(Grade::Resolved),
            is_outgrown,
            usage_by_role: tree.usage_by_role.clone(),
            savings: Savings::of(tree),
            stages,
            usage_by_iteration,
            ungraded: known.values().filter(|grade| grade.is_none()).count(),
            errors: known.values().filter(|grade| **grade == Some(Grade::Error)).count(),
            record,
            run,
        }
    }

    /// The stage at which the run would have ended with this `-n`.
    pub fn stage_with_attempts(&self, attempts: usize) -> usize {
        self.stages.iter().position(|stage| stage.attempts >= attempts).unwrap_or(self.stages.len() - 1)
    }

    /// The last stage within this many iterations. There is none until a path is finished or the search ends.
    pub fn stage_within_iterations(&self, iterations: usize) -> Option<usize> {
        self.stages.iter().rposition(|stage| stage.iterations <= iterations)
    }

    pub fn is_cut_by_budget(&self) -> bool {
        self.record.stopped == Some(StopReason::Budget)
    }

    pub fn last_stage(&self) -> &GradedStage {
        &self.stages[self.stages.len() - 1]
    }
}

/// Each step counts at its own cost, and each value call at their mean. The last figure has all that was billed.
fn usage_by_iteration(tree: &Tree) -> Vec<Usage> {
    let billed = |role| tree.usage_by_role.get(&role).copied().unwrap_or_default();
    let has_call = |node: &Node| node.value.as_ref().is_some_and(|value| value.by_model);
    let (nodes, values) = (&tree.valued.nodes, billed(Role::Value));
    let calls = nodes.iter().filter(|node| has_call(node)).count().max(1) as u64;
    let call = Usage {
        input_tokens: values.prompt_tokens() / calls,
        output_tokens: values.output_tokens / calls,
        cost_usd: values.cost_usd.map(|cost| cost / calls as f64),
        ..Usage::default()
    };
    let mut totals = vec![Usage::default()];
    for node in &nodes[1..] {
        let step = tree.attempts[node.attempt].steps.get(node.depth - 1).map(|step| step.usage).unwrap_or_default();
        totals.push(totals[totals.len() - 1] + step + if has_call(node) { call } else { Usage::default() });
    }
    if let [_, .., last] = &mut totals[..] {
        *last = billed(Role::Coder) + values;
    }
    totals
}
