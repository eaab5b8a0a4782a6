//! A model server that answers from files, so that any reader can play the reviewer and the answers can be kept.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use anyhow::Result;
use offshoot_testkit::{Prompt, Reply, Role, Usage};
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// Model-labelled: a model wrote every answer, having seen its request and nothing else.
const KEPT: &str = include_str!("../../data/reviews.jsonl");
/// Fewer than is usual for code, so that costs err high.
const BYTES_PER_TOKEN: usize = 3;

/// One answer, under a hash of the request that it answers.
#[derive(Clone, Serialize, Deserialize)]
struct Answer {
    request: String,
    task: String,
    /// Whether its author said that it remembers the project's real fix.
    recalled: bool,
    answer: Value,
}

/// Serves the answers that exist, and writes down the requests that have none.
pub struct Answers {
    kept: HashMap<String, Answer>,
    /// `TASK/HASH.md` is a request, and `TASK/HASH.json` its answer with one more field, `recalled`.
    directory: Option<PathBuf>,
    used: Mutex<BTreeMap<String, Answer>>,
    missing: Mutex<BTreeSet<String>>,
}

impl Answers {
    pub fn open(directory: Option<&Path>) -> Result<Answers> {
        let read = |line| serde_json::from_str(line).map(|answer: Answer| (answer.request.clone(), answer));
        let kept = KEPT.lines().map(read).collect::<Result<_, _>>()?;
        Ok(Answers {
            kept,
            directory: directory.map(Path::to_owned),
            used: Mutex::default(),
            missing: Mutex::default(),
        })
    }

    /// A request with no answer gets an unreadable one, so that one pass finds all that are missing.
    pub fn reply(&self, task: &str, prompt: &Prompt) -> Reply {
        let text = format!("{}\n\n{}\n", prompt.system, prompt.texts(Role::User).collect::<String>());
        let request = blake3::hash(text.as_bytes()).to_hex()[..16].to_owned();
        let Some(answer) = self.kept.get(&request).cloned().or_else(|| self.exchange(task, &request, &text)) else {
            self.missing.lock().expect("no panic").insert(request);
            return Reply::text("There is no answer yet.");
        };
        let reply = answer.answer.to_string();
        self.used.lock().expect("no panic").insert(request, answer);
        let usage = Usage::new((prompt.raw.len() / BYTES_PER_TOKEN) as u64, (reply.len() / BYTES_PER_TOKEN) as u64);
        Reply::text(reply).costing(usage)
    }

    fn exchange(&self, task: &str, request: &str, text: &str) -> Option<Answer> {
        let file = self.directory.as_ref()?.join(task).join(request);
        fs::create_dir_all(file.parent()?).and_then(|()| fs::write(file.with_extension("md"), text)).ok()?;
        let mut answer: Value = serde_json::from_slice(&fs::read(file.with_extension("json")).ok()?).ok()?;
        let recalled = answer.as_object_mut()?.shift_remove("recalled")?.as_bool()?;
        Some(Answer { request: request.to_owned(), task: task.to_owned(), recalled, answer })
    }

    /// The tasks whose real fix the author of any answer recalled.
    pub fn recalled_tasks(&self) -> BTreeSet<String> {
        self.used.lock().expect("no panic").values().filter(|it| it.recalled).map(|it| it.task.clone()).collect()
    }

    /// How many requests were answered, and how many were made. Writes the answers out in the form in which they are kept.
    pub fn close(&self) -> Result<(usize, usize)> {
        let used = self.used.lock().expect("no panic");
        let lines =
            used.values().map(|answer| Ok(serde_json::to_string(answer)? + "\n")).collect::<Result<String>>()?;
        self.directory.iter().try_for_each(|directory| fs::write(directory.join("reviews.jsonl"), &lines))?;
        Ok((used.len(), used.len() + self.missing.lock().expect("no panic").len()))
    }
}
