//! Takes an attempt as it stands, and starts the agent's program on it: which command, what it is told, and its variables.

use std::path::Path;

use offshoot_history::AgentSpec;
use offshoot_model::Api;
use offshoot_sandbox::{Sandbox, UNSAVED_DIRECTORY};

use super::steps::{AGENT_HOME, Steps};
use super::user_files;
use crate::coder::{Assignment, task_values};
use crate::error::{Error, Result};
use crate::prompt::prompt;

const MESSAGE_FILE: &str = "/var/tmp/agent-message";
const GO_ON: &str = "Go on with the task.";
const FILES_ARE_KEPT: &str = "Work on this has begun, and its changes are in the repository: see `git status`.";

/// Gives the placeholder that the program has for a key.
pub fn launch(assignment: &Assignment, agent: &AgentSpec, steps: &mut Steps) -> Result<String> {
    let Assignment { services, start, model, .. } = assignment;
    let taken = steps.outlines().len();
    let resumes = agent.resumes && taken > 0;
    let message = if resumes {
        let is_unsaid = start.from.is_some_and(|from| from.kept == taken);
        services.journal.mask(start.note.as_deref().filter(|_| is_unsaid).unwrap_or(GO_ON).to_owned())
    } else {
        whole_task(assignment, agent, taken > 0)?
    };
    let sandbox = &mut steps.toolbox.sandbox;
    write(sandbox, MESSAGE_FILE.as_ref(), message.as_bytes())?;
    let mut script = format!("mkdir -p {AGENT_HOME} {UNSAVED_DIRECTORY}\n");
    for file in agent.user_files.iter().filter(|_| taken == 0).flat_map(|it| user_files::read(it, &services.journal)) {
        let path = Path::new(AGENT_HOME).join(&file.path);
        write(sandbox, &path, &file.bytes)?;
        script.extend(file.is_executable.then(|| format!("chmod +x {}\n", quote(&path.to_string_lossy()))));
    }

    let (origin, key) = (format!("http://127.0.0.1:{}", sandbox.listen()?), placeholder());
    let (api, spec) = (model.api().unwrap_or(Api::OpenAi), model.spec());
    let own = [
        ("AGENT_PROGRAM", agent.program.clone().unwrap_or_default()),
        ("AGENT_HOME", AGENT_HOME.to_owned()),
        ("AGENT_CACHE", UNSAVED_DIRECTORY.to_owned()),
        ("AGENT_URL", origin.clone()),
        ("AGENT_API", api.name().to_owned()),
        ("AGENT_MODEL", spec.name.split_once('/').unwrap_or_default().1.to_owned()),
        ("AGENT_RESUMES", if resumes { "1" } else { "" }.to_owned()),
        ("AGENT_EFFORT", spec.effort.clone().unwrap_or_default()),
    ];
    for (name, value) in own.into_iter().chain(api.variables(&origin, &key)) {
        script += &format!("export {name}={}\n", quote(&value));
    }
    // With --network a proxy may be set, which could not reach the port.
    script += "export NO_PROXY=\"127.0.0.1,${NO_PROXY:-$no_proxy}\"; export no_proxy=\"$NO_PROXY\"\n";
    sandbox.launch(&format!("{script}exec <{MESSAGE_FILE}\n{}", agent.start))?;
    steps.note = Some(message);
    Ok(key)
}

fn whole_task(assignment: &Assignment, agent: &AgentSpec, has_begun: bool) -> Result<String> {
    let Assignment { services, start, .. } = assignment;
    // Agents read the repository's instructions themselves.
    let task = services.prompts.render(prompt!("issue"), task_values(assignment, None))?;
    let mut parts = vec![services.prompts.render(prompt!("outside"), serde_json::json!({}))?, task];
    if has_begun {
        services.journal.notice(format!(
            "The agent {} cannot resume a conversation, so it starts afresh on the files of the step that it goes on from.",
            agent.name
        ))?;
        parts.push(FILES_ARE_KEPT.into());
    }
    parts.extend(start.note.clone());
    Ok(services.journal.mask(parts.join("\n\n")))
}

fn placeholder() -> String {
    format!("placeholder-{}", std::iter::repeat_with(fastrand::alphanumeric).take(24).collect::<String>())
}

fn write(sandbox: &mut Sandbox, path: &Path, bytes: &[u8]) -> Result<()> {
    sandbox.write(path, bytes)?.map_err(|cause| {
        Error::Usage(format!("cannot write {} in the sandbox: {cause}. Agents need a /var/tmp.", path.display()))
    })
}

fn quote(word: &str) -> String {
    shlex::try_quote(word).unwrap_or_default().into_owned()
}
