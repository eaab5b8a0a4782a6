//! The events that a run is made of.

use crate::actor::Actor;
use crate::checks::{AttemptCrossRun, Checks};
use crate::moves::{Move, StopReason};
use crate::review::Review;
use crate::settings::Settings;
use crate::step::{OpeningPrompt, Step};
use crate::test_plan::TestPlan;
use crate::verdict::Verdict;
use schemars::JsonSchema;
use std::fmt;
use std::sync::Arc;

use offshoot_model::Usage;
use offshoot_sandbox::Checkpoint;
use serde::{Deserialize, Serialize};

/// Something that happened in a run. The stored events are the run: everything else is derived from them.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs, reason = "the variants' fields are named for what they hold")]
pub enum Event {
    /// The first event, and again whenever the user changes the settings.
    Configured(Arc<Settings>),
    /// Patches from outside, to choose among.
    Given(Vec<GivenPatch>),
    /// How every coding agent's conversation opens.
    Briefed(Arc<OpeningPrompt>),
    /// The strategy's next wave. An empty one hands a finished run back to the strategy.
    Planned(Vec<Move>),
    /// The user asked for these, after which the run chooses again.
    Retried(Vec<Move>),
    /// The first waiting move was taken up.
    Began,
    /// A tester or selector agent starts work.
    Consulted { actor: Actor, brief: Arc<OpeningPrompt>, from: Checkpoint },
    /// An attempt or a helper took a step.
    Stepped { actor: Actor, step: Arc<Step> },
    /// A crash of the machine lost the files of the later steps.
    Rewound { actor: Actor, kept: usize },
    /// An attempt ended or paused.
    Ended { attempt: usize, ending: Ending, left_out: Vec<String> },
    /// The tests were run on an attempt's patch.
    Checked { attempt: usize, checks: Box<Checks> },
    /// The reviewer was asked about an attempt's patch or a given one, and its waivers hold from here on. Patches with
    /// one key share a review. There is none if the answer could not be read or afforded.
    Reviewed { attempt: Option<usize>, key: String, review: Option<Review> },
    /// Of the attempt's first step that had no value.
    Valued { attempt: usize, value: Value },
    /// The attempts' own tests were run on one another.
    Compared(AttemptCrossRun),
    /// The selector found every patch so far wrong, and the search goes on.
    Doubted,
    /// Recorded as soon as a reply is billed, so that no crash or malformed reply escapes the budget.
    Charged { actor: Actor, usage: Usage },
    /// The tester handed in its plan, which every later check honours.
    TestsPlanned(Arc<TestPlan>),
    /// A reply broke off before it stated its usage, and may have been billed this much. It counts against the budget.
    Estimated { usd: f64 },
    /// Something that the user should know.
    Noticed(String),
    /// No more attempts will be made.
    Stopped(StopReason),
    /// The run is finished.
    Chosen(Arc<Verdict>),
    /// What is being done right now. It is for display, and is not stored.
    Doing { actor: Option<Actor>, action: String },
}

/// A patch that was handed to `select`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct GivenPatch {
    /// What it is called in the summary.
    pub label: String,
    /// A unified diff.
    pub patch: String,
    /// Why it cannot be used, if that was known on reading it.
    pub fault: Option<String>,
    /// Tests that its source reports it to break.
    #[serde(default)]
    pub regressions: Vec<String>,
}

/// What the value agent made of a step.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Value {
    /// From -100 to 100. `None` for a duplicate, which is neither scored nor expanded.
    pub reward: Option<f64>,
    /// Why the step earns its reward.
    pub explanation: String,
    /// Advice for another branch from the same parent.
    pub feedback: String,
    /// As opposed to by rule.
    pub by_model: bool,
}

/// Why an attempt stopped. Every ending keeps the patch so far.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    /// The model said that it was done.
    Done,
    /// Tree search may take it further.
    Paused,
    /// Tree search found that it repeats another path.
    Duplicate,
    /// It took `--max-steps` steps.
    StepLimit,
    /// The budget did not cover another call.
    Budget,
    /// The conversation cannot be made to fit the model's context.
    ContextFull,
    /// It kept making one call with one result.
    Looping,
    /// It kept replying with no tool call.
    NoToolCalls,
    /// It kept making calls that could not be carried out.
    MalformedCalls,
    /// The direct coder had nothing to show the model.
    NoCodeFound,
    /// The direct coder rejected every reply.
    NoUsableCode,
    /// The provider refused a request, or the sandbox was lost.
    Failed(String),
}

impl fmt::Display for Ending {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Ending::Done => "done",
            Ending::Paused => "paused",
            Ending::Duplicate => "repeats another path",
            Ending::StepLimit => "reached the step limit",
            Ending::Budget => "ran out of budget",
            Ending::ContextFull => "does not fit the model's context",
            Ending::Looping => "kept repeating itself",
            Ending::NoToolCalls => "kept replying with no tool call",
            Ending::MalformedCalls => "kept making malformed tool calls",
            Ending::NoCodeFound => "found no code that fits; name the file or function in the issue",
            Ending::NoUsableCode => "kept replying with no usable change",
            Ending::Failed(cause) => return write!(formatter, "failed: {cause}"),
        })
    }
}
