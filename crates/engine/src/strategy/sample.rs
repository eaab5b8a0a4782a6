//! Trae's generation: every attempt from the root, models in rotation.

use offshoot_history::{Settings, Tree};

use super::{Decision, Strategy, attempts_left, from_root, wave_of};

struct Sample;

inventory::submit!(&Sample as &dyn Strategy);

impl Strategy for Sample {
    fn name(&self) -> &'static str {
        "sample"
    }

    fn default_selector(&self) -> &'static str {
        "agents"
    }

    fn set_paper_values(&self, settings: &mut Settings) {
        (settings.attempts, settings.max_steps) = (3, 200);
    }

    fn next(&self, tree: &Tree) -> Decision {
        let mut starts = Vec::new();
        for _ in 0..attempts_left(tree) {
            starts.push(from_root(tree, &starts));
        }
        wave_of(starts)
    }
}
