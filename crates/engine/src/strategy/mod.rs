//! Rules for where the next attempts start: a strategy takes the tree, and gives a wave of moves or a reason to stop.
//!
//! To add one, write a file that implements [`Strategy`] and submits it as `sample.rs` does, and add its `mod` line.

pub(crate) mod auto;
#[cfg(test)]
mod fixtures;
pub(crate) mod hindsight;
pub mod mcts;
mod replay;
mod sample;

use offshoot_history::{BranchPoint, Move, Settings, Start, StopReason, Tree};

use crate::checks::Checker;
use crate::error::{Error, Result};
use crate::services::Services;

/// A rule for which step to extend next.
pub trait Strategy: Sync {
    /// As `--strategy` takes it, and as runs store it.
    fn name(&self) -> &'static str;

    /// The name of the selector that goes with it, unless the user names another.
    fn default_selector(&self) -> &'static str;

    /// Puts in the numbers of its paper, where they are not the defaults. The user's flags come after.
    fn set_paper_values(&self, _settings: &mut Settings) {}

    /// Runs the tests or calls the models whose results [`Strategy::next`] needs, and records them as events.
    /// It is called before each decision, and again after a crash.
    fn prepare(&self, _services: &Services, _checker: &Checker) -> Result<()> {
        Ok(())
    }

    /// What to do next, once every attempt has ended or paused.
    ///
    /// It must depend on the tree alone, so that a resumed run decides alike and `eval` can run it on recorded data.
    fn next(&self, tree: &Tree) -> Decision;
}

inventory::collect!(&'static dyn Strategy);

/// Every strategy's name, in alphabetical order.
pub fn names() -> Vec<&'static str> {
    let mut names: Vec<_> = inventory::iter::<&dyn Strategy>().map(|strategy| strategy.name()).collect();
    names.sort_unstable();
    names
}

/// The strategy of that name.
pub fn named(name: &str) -> Result<&'static dyn Strategy> {
    let found = inventory::iter::<&dyn Strategy>().find(|strategy| strategy.name() == name).copied();
    found.ok_or_else(|| Error::Usage(format!("there is no strategy `{name}`. Use one of: {}.", names().join(", "))))
}

/// What a strategy wants next.
#[derive(Clone, Debug, PartialEq)]
pub enum Decision {
    /// Moves that may run together. The strategy is asked again when all have ended.
    Wave(Vec<Move>),
    /// No more attempts: a patch is chosen now.
    Stop(StopReason),
}

/// The wave that makes these attempts, or the end if there are none.
fn wave_of(starts: Vec<Start>) -> Decision {
    if starts.is_empty() {
        return Decision::Stop(StopReason::Attempts);
    }
    Decision::Wave(starts.into_iter().map(Move::from).collect())
}

fn attempts_left(tree: &Tree) -> usize {
    tree.settings.attempts.saturating_sub(tree.attempts.len())
}

/// An attempt from the root, with the next agent and model in rotation after those in the tree and in `planned`.
pub(crate) fn from_root(tree: &Tree, planned: &[Start]) -> Start {
    let starts = tree.attempts.iter().map(|attempt| &attempt.start).chain(planned);
    let roots = starts.filter(|start| start.from.is_none()).count();
    let Settings { agents, coders, .. } = &*tree.settings;
    let (round, agent) = (roots / agents.len().max(1), agents.get(roots % agents.len().max(1)));
    let coders: Vec<_> = coders.iter().filter(|model| agent.is_none_or(|it| it.speaks_to(&model.name))).collect();
    // Agents that could share a model begin with different ones.
    let model = coders.get((round + roots % agents.len().max(1)) % coders.len().max(1)).map(|spec| spec.name.clone());
    let agent = agent.filter(|agent| !agent.is_own()).map(|agent| agent.name.clone());
    Start { model: model.unwrap_or_default(), agent, ..Start::default() }
}

/// A branch keeps its parent's agent and model, because conversations, reasoning blocks and caches belong to one.
pub(crate) fn branch(tree: &Tree, from: BranchPoint) -> Start {
    let Start { model, agent, .. } = tree.attempts[from.attempt].start.clone();
    Start { from: Some(from), model, agent, ..Start::default() }
}

fn last_branch_repeated(tree: &Tree) -> bool {
    let Some(last) = tree.attempts.iter().rposition(|attempt| attempt.start.from.is_some()) else { return false };
    let patch = tree.attempts[last].patch();
    patch.is_some() && tree.attempts[..last].iter().any(|earlier| earlier.patch() == patch)
}
