//! The real strategy code on a made-up run: each new edit is the next patch of a pool. Nothing here sees a label.

use std::sync::Arc;

use anyhow::Result;
use offshoot_engine::candidate::Candidate;
use offshoot_engine::select::ParsedPool;
use offshoot_engine::strategy;
use offshoot_engine::strategy::Decision;
use offshoot_history::{EditedFile, Ending, Event, Review, Settings, Step, StepOutline, Tree};
use offshoot_model::Turn;
use offshoot_sandbox::Checkpoint;

use super::recording::{RecordedStep, Recording};

const BYTES_PER_TOKEN: usize = 3;

pub struct Simulation<'a> {
    pub pool: ParsedPool,
    recording: &'a Recording,
    /// The recording's steps, with no edit.
    steps: Vec<Arc<StepOutline>>,
    first_edit: usize,
}

/// The attempts of one made-up run.
pub struct Search {
    /// Each attempt's patch, as an index into the pool, and its family.
    pub drawn: Vec<(usize, usize)>,
    pub cost: f64,
}

impl<'a> Simulation<'a> {
    pub fn new(pool: Vec<Candidate>, recording: &'a Recording) -> Simulation<'a> {
        let steps = recording.steps.iter().map(|step| Arc::new(step_of(step).outline(0))).collect();
        Simulation { pool: ParsedPool::new(pool), recording, steps, first_edit: recording.first_edit() }
    }

    /// One run, whose seed also decides the order in which the pool's patches are drawn.
    ///
    /// `reviews` has an entry for each patch of the pool, or is empty if the settings ask for no review.
    pub fn search(&self, settings: Settings, reviews: &[Option<Review>]) -> Result<Search> {
        let mut undrawn: Vec<_> = (0..self.pool.candidates.len()).collect();
        offshoot_engine::hash::generator(settings.seed, "order of the pool").shuffle(&mut undrawn);
        let strategy = strategy::named(&settings.strategy)?;
        let attempts = settings.attempts.min(self.pool.candidates.len());
        let mut tree = Tree { settings: Arc::new(Settings { attempts, ..settings }), ..Tree::default() };
        let (mut drawn, mut cost) = (Vec::new(), 0.0);
        while let Decision::Wave(moves) = strategy.next(&tree) {
            tree.apply(&Event::Planned(moves))?;
            while !tree.waiting.is_empty() {
                tree.apply(&Event::Began)?;
                let start = &tree.attempts[drawn.len()].start;
                let kept = start.from.map_or(0, |from| from.kept);
                cost += self
                    .recording
                    .cost_from(kept, (start.note.as_ref().map_or(0, String::len) / BYTES_PER_TOKEN) as u64);
                // A branch from after the edit ends with its parent's patch.
                let inherited = start.from.filter(|from| from.kept > self.first_edit).map(|from| drawn[from.attempt]);
                let patch = inherited.unwrap_or(undrawn[drawn.len()]);
                self.finish_attempt(&mut tree, kept, patch)?;
                // A pool cannot say what a repair would give. With no checks recorded, the strategy plans none.
                tree.attempts[drawn.len()].review = reviews.get(patch).cloned().flatten();
                drawn.push(patch);
            }
        }
        let drawn = drawn.into_iter().enumerate().map(|(attempt, patch)| (patch, tree.family(attempt))).collect();
        Ok(Search { drawn, cost })
    }

    fn finish_attempt(&self, tree: &mut Tree, kept: usize, patch: usize) -> Result<()> {
        let attempt = tree.attempts.len() - 1;
        for (index, step) in self.steps.iter().enumerate().skip(kept) {
            let mut step = Arc::clone(step);
            if index == self.first_edit {
                let edit =
                    EditedFile { path: "fix".into(), diff: self.pool.candidates[patch].patch.clone(), is_new: false };
                Arc::make_mut(&mut step).edits.push(edit);
            }
            tree.attempts[attempt].steps.push(step);
        }
        Ok(tree.apply(&Event::Ended { attempt, ending: Ending::Done, left_out: Vec::new() })?)
    }
}

fn step_of(recorded: &RecordedStep) -> Step {
    let text = recorded.text.as_deref().unwrap_or_default();
    let turn = Turn { reasoning: recorded.reasoning.clone().unwrap_or_default(), ..Turn::synthetic(text, Vec::new()) };
    let mut explored = offshoot_syntax::shell_words(recorded.command.as_deref().unwrap_or_default());
    // With no checkout to ask, a path with a directory and an extension stands for a file of the repository.
    explored.retain(|word| word.rsplit_once('/').is_some_and(|(_, name)| name.contains('.')));
    Step { explored, ..Step::new(turn, Checkpoint::default()) }
}
