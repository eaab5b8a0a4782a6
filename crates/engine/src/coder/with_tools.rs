//! The usual coder: our own agent, with a shell, an editor and the code graph.

use std::path::Path;
use std::sync::Arc;

use offshoot_history::{Event, OpeningPrompt, text};

use super::{Assignment, Coder, Finish, task_values};
use crate::agent::Agent;
use crate::error::Result;
use crate::prompt::prompt;
use crate::services::Services;
use crate::tools;

const LONGEST_AGENTS_MD: usize = 32 << 10;

pub struct ToolCoder;

impl Coder for ToolCoder {
    fn work(&self, assignment: &Assignment) -> Result<Finish> {
        let stored = assignment.services.journal.tree().opening_prompt.clone();
        let opening = stored.map_or_else(|| write_opening_prompt(assignment), Ok)?;
        assignment.with_agent(opening, Agent::work)
    }
}

fn write_opening_prompt(assignment: &Assignment) -> Result<Arc<OpeningPrompt>> {
    let (services, values) = (assignment.services, task_values(assignment, agents_md(assignment.services)));
    let opening = Arc::new(OpeningPrompt {
        system: services.prompts.render(prompt!("coder"), &values)?,
        task: services.prompts.render(prompt!("issue"), &values)?,
        tools: tools::specs(services, offshoot_history::Role::Coder, tools::task_done::spec()),
    });
    services.journal.record(Event::Briefed(Arc::clone(&opening)))?;
    Ok(opening)
}

/// The instructions at the root, and in each directory down to the package that the user ran from.
fn agents_md(Services { settings, workspace, .. }: &Services) -> Option<String> {
    let mut directories: Vec<_> = Path::new(&settings.directory).ancestors().collect();
    directories.reverse();
    let read = |directory: &Path| {
        // A file that cannot be read, such as a link out of the repository, is no reason to refuse the issue.
        let read = |name| workspace.read_base(directory.join(name).to_str()?).ok().flatten();
        let bytes = ["AGENTS.md", "agents.md", "Agents.md", "CLAUDE.md", "claude.md", "Claude.md", ".claude/CLAUDE.md"]
            .into_iter()
            .find_map(read)?;
        Some(text::clip(text::decode(&bytes).replace("\r\n", "\n").trim(), LONGEST_AGENTS_MD).into_owned())
    };
    directories
        .into_iter()
        .filter(|_| settings.read_agents_md)
        .filter_map(read)
        .reduce(|outer, inner| outer + "\n\n" + &inner)
}
