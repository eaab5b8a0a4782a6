//! A recorded run as the shape of an attempt: its steps, where its first edit comes, and what each step is billed.

use std::collections::HashMap;
use std::path::Path;
use std::sync::LazyLock;

use anyhow::{Context, Result};
use offshoot_history::text;
use regex::Regex;
use serde::Deserialize;

use crate::{input, pools};

/// Prices as multiples of an uncached input token. These are Anthropic's.
const CACHE_READ: f64 = 0.1;
const CACHE_WRITE: f64 = 1.25;
const OUTPUT: f64 = 5.0;

static WRITES: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new(r#"sed +-\w*i|perl +-\w*i|\.write|git apply|\bpatch\b|\btee\b|\b(mv|cp) |>>? *[\w./]+\.\w"#).ok()
});

#[derive(Deserialize)]
pub struct Recording {
    instance_id: String,
    pub steps: Vec<RecordedStep>,
    patch: Option<String>,
}

#[derive(Default, Deserialize)]
pub struct RecordedStep {
    pub text: Option<String>,
    pub reasoning: Option<String>,
    pub command: Option<String>,
    /// The whole prompt, cached or not.
    input_tokens: Option<u64>,
    output_tokens: Option<u64>,
}

/// The recordings in a JSON Lines file, by task.
pub fn read(path: &Path) -> Result<HashMap<String, Recording>> {
    let bytes = input::read_bytes(path, pools::LARGEST_FILE)?;
    let text = text::decode(&bytes);
    let recordings = serde_json::Deserializer::from_str(&text).into_iter::<Recording>();
    let recordings: Vec<_> =
        recordings.collect::<Result<_, _>>().with_context(|| format!("{} is not recorded runs", path.display()))?;
    let usable = recordings.into_iter().filter(|recording| !recording.steps.is_empty());
    Ok(usable.map(|recording| (recording.instance_id.clone(), recording)).collect())
}

impl Recording {
    /// One step that costs nothing, for a simulation that only counts attempts.
    pub fn without_costs() -> Recording {
        Recording { instance_id: String::new(), steps: vec![RecordedStep::default()], patch: None }
    }

    /// The first step that writes something and names a file that the run's patch changes.
    ///
    /// Writing a script that will make the edit counts, so this errs early, and branches seem to save less.
    pub fn first_edit(&self) -> usize {
        let diffs = self.patch.iter().flat_map(|patch| offshoot_patch::parse(patch.as_bytes()).unwrap_or_default());
        let edited = diffs.filter_map(|diff| Some(diff.old?.path));
        let edited: Vec<_> = edited.filter(|path| !offshoot_syntax::is_test_path(path)).collect();
        let is_edit = |command: &String| {
            edited.iter().any(|path| command.contains(path)) && WRITES.as_ref().is_some_and(|it| it.is_match(command))
        };
        self.steps.iter().position(|step| step.command.as_ref().is_some_and(is_edit)).unwrap_or(0)
    }

    /// The bill for the steps from `first` on, when each prompt also holds `note_tokens`.
    ///
    /// Within an attempt each prompt is cached for the next. Nothing is taken to be cached between attempts, so a
    /// branch pays to write its whole prefix.
    pub fn cost_from(&self, first: usize, note_tokens: u64) -> f64 {
        let (mut cached, mut cost) = (0, 0.0);
        for step in &self.steps[first..] {
            let prompt = step.input_tokens.map_or(cached, |tokens| tokens + note_tokens);
            let (read, output) = (cached.min(prompt), step.output_tokens.unwrap_or_default());
            cost += read as f64 * CACHE_READ + (prompt - read) as f64 * CACHE_WRITE + output as f64 * OUTPUT;
            cached = prompt;
        }
        cost
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_branch_pays_for_its_prefix_once_and_for_its_note_throughout() {
        let step = |command, input| json!({ "command": command, "input_tokens": input, "output_tokens": 10 });
        let steps = [step("cat a.py 2>/dev/null", 100), step("sed -i s/x/y/ a.py", 300), step("pytest", 400)];
        let recording =
            json!({ "instance_id": "task", "steps": steps, "patch": "--- a/a.py\n+++ b/a.py\n@@ -1 +1 @@\n-x\n+y\n" });
        let recording: Recording = serde_json::from_value(recording).unwrap();
        assert_eq!(recording.first_edit(), 1);
        assert_eq!(recording.cost_from(0, 0), 125.0 + (10.0 + 250.0) + (30.0 + 125.0) + 150.0);
        assert_eq!(recording.cost_from(1, 100), 500.0 + (40.0 + 125.0) + 100.0);
    }
}
