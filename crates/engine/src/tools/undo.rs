//! The editor's history. It is kept in the steps, so a branch can undo an edit that it inherited.

use std::sync::Arc;

use offshoot_history::{Step, Undo, UndoChange};

#[derive(Default)]
pub(super) struct UndoStack(Vec<Undo>);

impl UndoStack {
    pub fn after(steps: &[Arc<Step>]) -> UndoStack {
        let mut stack = UndoStack::default();
        steps.iter().flat_map(|step| &step.undo).for_each(|change| stack.apply(change));
        stack
    }

    pub fn latest(&self, path: &str) -> Option<&Undo> {
        self.0.iter().rfind(|undo| undo.path == path)
    }

    pub fn record(&mut self, change: UndoChange, step: &mut Step) {
        self.apply(&change);
        step.undo.push(change);
    }

    fn apply(&mut self, change: &UndoChange) {
        match change {
            UndoChange::Edited(undo) => self.0.push(undo.clone()),
            UndoChange::Undone { path } => {
                if let Some(latest) = self.0.iter().rposition(|undo| undo.path == *path) {
                    self.0.remove(latest);
                }
            }
        }
    }
}
