//! Small trees for the tests of strategies.

use std::sync::Arc;

use offshoot_history::{Actor, Checks, EditedFile, Ending, Event, Settings, Start, Step, Tree};
use offshoot_model::Turn;
use offshoot_sandbox::Checkpoint;

pub fn tree_for(strategy: &str, attempts: usize) -> Tree {
    Tree {
        settings: Arc::new(Settings { strategy: strategy.into(), attempts, ..Settings::default() }),
        ..Tree::default()
    }
}

pub fn read(path: &str) -> Step {
    Step { explored: vec![path.into()], ..Step::new(Turn::synthetic("", Vec::new()), Checkpoint::default()) }
}

pub fn edit(path: &str, diff: &str) -> Step {
    Step { edits: vec![EditedFile { path: path.into(), diff: Some(diff.into()), is_new: false }], ..read(path) }
}

pub fn regressing() -> Checks {
    Checks { ran: true, regressions: vec!["test_old".into()], ..Checks::default() }
}

/// Adds an attempt that takes `steps` and is done.
pub fn finish(tree: &mut Tree, start: Start, steps: Vec<Step>) {
    let attempt = tree.attempts.len();
    let stepped = steps.into_iter().map(|step| Event::Stepped { actor: Actor::Attempt(attempt), step: Arc::new(step) });
    let ended = Event::Ended { attempt, ending: Ending::Done, left_out: Vec::new() };
    for event in [Event::Planned(vec![start.into()]), Event::Began].into_iter().chain(stepped).chain([ended]) {
        tree.apply(&event).unwrap();
    }
}
