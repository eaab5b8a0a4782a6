//! What a run stores. It calls no model and runs no command.
//!
//! A run is an append-only list of [`Event`]s, kept in the [`store`]. Applying them in order gives the [`Tree`]: the
//! [`Settings`], each [`Attempt`] with its steps and [`Checks`], and at last the [`Verdict`].
//!
//! The serde names of these types are the store's format. A new field needs a default, so that older runs still open.

#![deny(missing_docs)]

mod actor;
mod checks;
mod event;
mod moves;
pub mod path;
mod review;
mod settings;
mod step;
pub mod store;
mod test_plan;
pub mod text;
pub mod tool_calls;
mod tree;
mod verdict;

pub use actor::{Actor, Role};
pub use checks::{
    AttemptCrossRun, Author, Checks, CommandRun, Matrix, Reproduction, ReproductionFile, ReproductionRun, Row,
    SuiteCounts, TestOutcome,
};
pub use event::{Ending, Event, GivenPatch, Value};
pub use moves::{BranchPoint, Expansion, Move, Start, StopReason, Uct};
pub use review::{Review, Waiver};
pub use settings::{
    AgentSpec, CoderKind, MAX_ATTEMPTS, MAX_ISSUE_BYTES, MctsSettings, SavedResult, Settings, Tests, UserFiles,
};
pub use settings::{HostCommands, ReplaySettings, StepWeighting};
pub use step::{EditedFile, OpeningPrompt, Splice, Step, StepOutline, Undo, UndoChange};
pub use test_plan::{TestPlan, TesterWaiver};
pub use tree::{Attempt, Dangling, HelperConversation, Node, Spent, Tree, ValuedTree};
pub use verdict::{
    Assessment, Ballot, Choice, Coverage, CrossRun, Dropped, NoChange, Stage, StageRecord, Verdict, Verified,
};
