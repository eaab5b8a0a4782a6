//! What a scripted model answers, and the server that runs the script.

use serde_json::{Value, json};

use crate::{Call, HttpReply, Prompt, Server};

/// Token counts that do not overlap, except that `reasoning` is part of `output`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Usage {
    /// Uncached input.
    pub input: u64,
    /// Input that was read from the cache.
    pub cache_read: u64,
    /// Written with the five-minute lifetime.
    pub cache_write: u64,
    /// Written with the one-hour lifetime.
    pub cache_write_hour: u64,
    /// All output.
    pub output: u64,
    /// The part of the output that was reasoning.
    pub reasoning: u64,
}

impl Usage {
    /// Usage with no cache.
    pub fn new(input: u64, output: u64) -> Self {
        Self { input, output, ..Self::default() }
    }

    /// The size of the prompt, cached or not.
    pub fn total_input(&self) -> u64 {
        self.input + self.cache_read + self.cache_write + self.cache_write_hour
    }
}

/// One assistant turn. The default is an empty one.
#[derive(Clone, Debug, Default)]
pub struct Reply {
    /// What the model says.
    pub text: String,
    /// What it thinks first.
    pub reasoning: String,
    /// The tools that it calls.
    pub calls: Vec<Call>,
    /// Without it, four bytes count as a token.
    pub usage: Option<Usage>,
    /// Stopped by the output limit.
    pub cut_off: bool,
    /// Sent instead of the turn.
    pub http: Option<HttpReply>,
}

impl Reply {
    /// A turn that only speaks.
    pub fn text(text: impl Into<String>) -> Self {
        Self::default().saying(text)
    }

    /// The answer to a request with a schema.
    pub fn json(answer: Value) -> Self {
        Self::text(answer.to_string())
    }

    /// A call of any tool.
    pub fn call(name: &str, arguments: Value) -> Self {
        Self::raw_call(name, &arguments.to_string())
    }

    /// A call whose arguments need not be JSON.
    pub fn raw_call(name: &str, arguments: &str) -> Self {
        Self { calls: vec![Call { name: name.to_owned(), arguments: arguments.to_owned() }], ..Self::default() }
    }

    /// Runs a command.
    pub fn bash(command: impl AsRef<str>) -> Self {
        Self::call("bash", json!({"command": command.as_ref()}))
    }

    /// Runs a command with a time limit.
    pub fn bash_within(command: &str, seconds: u64) -> Self {
        Self::call("bash", json!({"command": command, "timeout": seconds}))
    }

    /// A call of the editor.
    pub fn editor(arguments: Value) -> Self {
        Self::call("str_replace_editor", arguments)
    }

    /// Reads a file.
    pub fn view(path: &str) -> Self {
        Self::editor(json!({"command": "view", "path": path}))
    }

    /// Writes a file.
    pub fn create(path: &str, text: &str) -> Self {
        Self::editor(json!({"command": "create", "path": path, "file_text": text}))
    }

    /// Replaces text in a file.
    pub fn str_replace(path: &str, old: &str, new: &str) -> Self {
        Self::editor(json!({"command": "str_replace", "path": path, "old_str": old, "new_str": new}))
    }

    /// Inserts text after a line.
    pub fn insert(path: &str, line: usize, text: &str) -> Self {
        Self::editor(json!({"command": "insert", "path": path, "insert_line": line, "new_str": text}))
    }

    /// Ends the attempt.
    pub fn task_done() -> Self {
        Self::call("task_done", json!({}))
    }

    /// Sends `reply` in place of a turn.
    pub fn http(reply: HttpReply) -> Self {
        Self { http: Some(reply), ..Self::default() }
    }

    /// A reviewer's answer that waives no test.
    pub fn review(confidence: u8, faults: &[&str]) -> Self {
        Self::json(json!({"explanation": "Read it.", "faults": faults, "waived": [], "confidence": confidence}))
    }

    /// An error status with a body in the shape that all four dialects share.
    pub fn error(status: u16, message: &str) -> Self {
        Self::http(HttpReply::json(status, &json!({"error": {"message": message}})))
    }

    /// Adds the calls of `other` to this turn.
    pub fn and(mut self, other: Self) -> Self {
        self.calls.extend(other.calls);
        self
    }

    /// Sets the turn's text.
    pub fn saying(self, text: impl Into<String>) -> Self {
        Self { text: text.into(), ..self }
    }

    /// Sets its reasoning.
    pub fn thinking(self, reasoning: impl Into<String>) -> Self {
        Self { reasoning: reasoning.into(), ..self }
    }

    /// Sets the usage that is reported.
    pub fn costing(self, usage: Usage) -> Self {
        Self { usage: Some(usage), ..self }
    }

    /// Marks it as stopped by the output limit.
    pub fn cut_off(self) -> Self {
        Self { cut_off: true, ..self }
    }

    /// The usage that the server reports for this reply to `prompt`.
    pub fn usage_for(&self, prompt: &Prompt) -> Usage {
        let arguments: usize = self.calls.iter().map(|call| call.arguments.len()).sum();
        let written = self.text.len() + self.reasoning.len() + arguments;
        self.usage.unwrap_or(Usage {
            reasoning: tokens(self.reasoning.len()),
            ..Usage::new(tokens(prompt.raw.len()), tokens(written))
        })
    }
}

pub(crate) fn tokens(bytes: usize) -> u64 {
    bytes.div_ceil(4) as u64
}

/// The step at the prompt's depth, and `task_done` past the last. Going by depth serves branches and resumed runs too.
///
/// As a reviewer, it is confident of every patch.
pub fn script(steps: &[Reply], prompt: &Prompt) -> Reply {
    if prompt.is_review() {
        return Reply::review(90, &[]);
    }
    steps.get(prompt.depth()).cloned().unwrap_or_else(Reply::task_done)
}

impl Server {
    /// A model that speaks the dialect of the path it is asked on.
    pub fn model(answer: impl Fn(&Prompt) -> Reply + Send + Sync + 'static) -> Self {
        Self::start(move |request| match Prompt::parse(request) {
            Some(prompt) => answer(&prompt).render(&prompt),
            None => HttpReply::json(404, &json!({"error": {"message": "not a model request"}})),
        })
    }

    /// A model that plays the same [`script`] in every attempt.
    pub fn scripted(steps: impl Into<Vec<Reply>>) -> Self {
        let steps = steps.into();
        Self::model(move |prompt| script(&steps, prompt))
    }

    /// Every model request so far, in order of arrival.
    pub fn prompts(&self) -> Vec<Prompt> {
        self.requests().iter().filter_map(Prompt::parse).collect()
    }

    /// The tool results in the longest conversation so far.
    pub fn results(&self) -> Vec<String> {
        let longest = self.prompts().into_iter().max_by_key(Prompt::depth).expect("the model was asked something");
        longest.results().into_iter().map(str::to_owned).collect()
    }
}
