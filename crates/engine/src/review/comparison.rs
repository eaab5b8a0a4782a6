//! Takes patches that no review was sure of, and gives the one that a model prefers when it reads them side by side.

use offshoot_history::{Actor, Review, Role};
use offshoot_model::Schema;
use serde::Deserialize;
use serde_json::json;

use super::{LONGEST_PATCH, Reviewer};
use crate::error::Result;
use crate::prompt::prompt;
use crate::services::{Question, object_schema};
use crate::view::{Judged, PatchView, related_code, show_shared_hunks_once, some_of};

/// What a comparison answers.
#[derive(Deserialize)]
pub(crate) struct Preference {
    #[serde(default)]
    pub explanation: String,
    /// A patch's number from 1, or 0 if reading cannot tell them apart.
    pub choice: usize,
}

impl Reviewer<'_> {
    /// One call on the patches, in this order. `None` if the answer cannot be read or afforded.
    pub fn compare(&self, patches: &[(Judged, Option<&Review>)]) -> Result<Option<Preference>> {
        let (services, count) = (self.services, patches.len());
        let view = |(patch, _): &(Judged, _)| PatchView::of(*patch, services.graph, 2 * LONGEST_PATCH / count);
        let mut views: Vec<_> = patches.iter().map(view).collect();
        let related = related_code(services, patches[0].0.candidate, &views[0])?;
        show_shared_hunks_once(&mut views);
        let shown = patches.iter().zip(&views).map(|((patch, review), view)| {
            json!({
                "text": view.text(),
                "other_files": view.other_files,
                "breaks": some_of(&patch.checks.lost_tests()),
                "faults": review.map_or(Vec::new(), |review| some_of(&review.faults)),
            })
        });
        let values = json!({ "issue": self.issue(), "patches": shown.collect::<Vec<_>>(), "related": related });
        let choice = format!("The number of the best patch, from 1 to {count}, or 0 if only running code could tell.");
        let schema = object_schema(json!({
            "explanation": { "type": "string", "description": "Where they differ, and which is right there." },
            "choice": { "type": "integer", "minimum": 0, "maximum": count, "description": choice },
        }));
        let question = Question {
            actor: Actor::helper(Role::Reviewer, "comparison"),
            model: self.model,
            system: &services.prompts.render(prompt!("selector"), json!({}))?,
            parts: &[&services.prompts.render(prompt!("comparison"), values)?],
            schema: Schema { name: "patch_choice".into(), schema },
        };
        question.ask(services.models)
    }
}
