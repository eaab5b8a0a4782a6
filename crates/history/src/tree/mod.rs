//! The state of a run, as the fold of its events.

mod attempt;
mod earlier;
mod valued;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

pub use attempt::Attempt;
use offshoot_model::Usage;
use offshoot_sandbox::Checkpoint;
pub use valued::{Node, ValuedTree};

use crate::actor::{Actor, Role};
use crate::checks::{AttemptCrossRun, Checks};
use crate::event::{Ending, Event, GivenPatch};
use crate::moves::{Move, StopReason};
use crate::path;
use crate::review::Review;
use crate::settings::Settings;
use crate::step::{OpeningPrompt, StepOutline};
use crate::test_plan::TestPlan;
use crate::verdict::Verdict;

/// The state of a run. It holds each step in outline, so its size does not grow with the models' output.
#[derive(Clone, Default)]
pub struct Tree {
    /// The latest.
    pub settings: Arc<Settings>,
    /// Patches from outside.
    pub given: Vec<GivenPatch>,
    /// `None` until an agent with tools has begun.
    pub opening_prompt: Option<Arc<OpeningPrompt>>,
    /// In order of starting.
    pub attempts: Vec<Attempt>,
    /// The conversations of the tester and the selector agents.
    pub helpers: BTreeMap<Actor, HelperConversation>,
    /// Only the root, unless the strategy is tree search.
    pub valued: ValuedTree,
    /// The latest, under the strategy `auto`.
    pub cross_run: AttemptCrossRun,
    /// Every review, under the key that patches with the same change share.
    pub reviews: BTreeMap<String, Review>,
    /// A model selector found the patches of this many first attempts wrong.
    pub doubted: usize,
    /// Moves of the current wave that have not begun.
    pub waiting: VecDeque<Move>,
    /// How many waves have been planned.
    pub waves: usize,
    /// The user has taken over from the strategy.
    pub retried: bool,
    /// Everything billed.
    pub usage_by_role: BTreeMap<Role, Usage>,
    /// `None` until the tester has handed one in.
    pub test_plan: Option<Arc<TestPlan>>,
    /// What counts against the budget so far.
    pub spent: Spent,
    /// What the user was told, in order.
    pub notices: Vec<String>,
    /// Why the search ended, if it has.
    pub stop: Option<StopReason>,
    /// `None` until the run is finished.
    pub verdict: Option<Arc<Verdict>>,
}

/// What a run has used of its limits.
#[derive(Clone, Copy, Default)]
pub struct Spent {
    /// The charges that have a price.
    pub usd: f64,
    /// What replies that broke off may have been billed.
    pub estimated_usd: f64,
    /// The tokens of the charges that have no price.
    pub unpriced_tokens: u64,
}

/// The conversation of a tester or selector agent.
#[derive(Clone)]
pub struct HelperConversation {
    /// How it opened.
    pub opening_prompt: Arc<OpeningPrompt>,
    /// The sandbox that it started in.
    pub from: Checkpoint,
    /// Its steps so far.
    pub steps: Vec<Arc<StepOutline>>,
}

/// An event names something that the events before it did not make.
#[derive(Debug, thiserror::Error)]
#[error("an event refers to a step that does not exist")]
pub struct Dangling;

impl Tree {
    /// Applies an event that is in no store, as in a simulation.
    pub fn apply(&mut self, event: &Event) -> Result<(), Dangling> {
        self.apply_stored(event, 0)
    }

    /// Applies the event that is stored under `number`.
    pub fn apply_stored(&mut self, event: &Event, number: i64) -> Result<(), Dangling> {
        self.fold(event, number).ok_or(Dangling)
    }

    fn fold(&mut self, event: &Event, number: i64) -> Option<()> {
        match event {
            Event::Configured(settings) => self.settings = Arc::clone(settings),
            Event::Given(patches) => self.given.clone_from(patches),
            Event::Briefed(brief) => self.opening_prompt = Some(Arc::clone(brief)),
            Event::Planned(moves) => {
                self.retried = false;
                self.plan(moves);
            }
            Event::Retried(moves) => {
                self.retried = true;
                self.plan(moves);
            }
            Event::Began => self.begin()?,
            Event::Consulted { actor, brief, from } => {
                let conversation =
                    HelperConversation { opening_prompt: Arc::clone(brief), from: from.clone(), steps: Vec::new() };
                self.helpers.insert(actor.clone(), conversation);
            }
            Event::Stepped { actor, step } => self.steps_mut(actor)?.push(Arc::new(step.outline(number))),
            Event::Rewound { actor, kept } => self.steps_mut(actor)?.truncate(*kept),
            Event::Ended { attempt, ending, left_out } => {
                let attempt = self.attempts.get_mut(*attempt)?;
                attempt.ending = Some(ending.clone());
                attempt.left_out.clone_from(left_out);
            }
            Event::Checked { attempt, checks } => {
                let attempt = self.attempts.get_mut(*attempt)?;
                (attempt.checks, attempt.is_reviewed) = (Some(Checks::clone(checks)), false);
            }
            Event::Reviewed { attempt, key, review } => {
                self.reviews.extend(review.clone().map(|review| (key.clone(), review)));
                if let Some(index) = attempt {
                    let attempt = self.attempts.get_mut(*index)?;
                    attempt.checks.iter_mut().for_each(|checks| checks.apply_review(review.as_ref()));
                    (attempt.review, attempt.is_reviewed) = (review.clone(), true);
                }
            }
            Event::Valued { attempt, value } => {
                self.valued.add_step(*attempt, value.clone())?;
                if value.reward.is_none() {
                    self.attempts[*attempt].ending = Some(Ending::Duplicate);
                }
            }
            Event::Compared(comparison) => self.cross_run = comparison.clone(),
            Event::Doubted => (self.doubted, self.stop) = (self.attempts.len(), None),
            Event::Charged { actor, usage } => {
                *self.usage_by_role.entry(actor.role()).or_default() += *usage;
                match usage.cost_usd {
                    Some(usd) => self.spent.usd += usd,
                    None => self.spent.unpriced_tokens += usage.prompt_tokens() + usage.output_tokens,
                }
                if let Actor::Attempt(index) = actor {
                    self.attempts.get_mut(*index)?.usage += *usage;
                }
            }
            Event::TestsPlanned(plan) => self.test_plan = Some(Arc::clone(plan)),
            Event::Estimated { usd } => self.spent.estimated_usd += usd,
            Event::Noticed(notice) => self.notices.push(notice.clone()),
            Event::Stopped(reason) => {
                self.waiting.clear();
                self.stop = Some(*reason);
            }
            Event::Chosen(verdict) => self.verdict = Some(Arc::clone(verdict)),
            Event::Doing { .. } => {}
        }
        Some(())
    }

    fn plan(&mut self, moves: &[Move]) {
        self.waiting = moves.iter().cloned().collect();
        self.waves += 1;
        self.stop = None;
        self.verdict = None;
    }

    fn begin(&mut self) -> Option<()> {
        let index = match self.waiting.pop_front()? {
            Move::Start { start, expansion } => {
                let steps = match start.from {
                    Some(from) => self.attempts.get(from.attempt)?.steps.get(..from.kept)?.to_vec(),
                    None => Vec::new(),
                };
                self.valued.add_attempt(start.from);
                let settings = Arc::clone(&self.settings);
                self.attempts.push(Attempt { start, settings, steps, expansion, ..Attempt::default() });
                self.attempts.len() - 1
            }
            Move::Continue { attempt: index, expansion } => {
                let attempt = self.attempts.get_mut(index)?;
                (attempt.expansion, attempt.ending) = (Some(expansion), None);
                index
            }
        };
        if let Some(expansion) = self.attempts[index].expansion {
            self.valued.note_selection(index, expansion.score);
        }
        Some(())
    }

    /// The steps of an attempt or a helper.
    pub fn steps(&self, actor: &Actor) -> &[Arc<StepOutline>] {
        match actor {
            Actor::Attempt(index) => self.attempts.get(*index).map_or(&[], |attempt| &attempt.steps),
            Actor::Helper { .. } => self.helpers.get(actor).map_or(&[], |helper| &helper.steps),
        }
    }

    fn steps_mut(&mut self, actor: &Actor) -> Option<&mut Vec<Arc<StepOutline>>> {
        match actor {
            Actor::Attempt(index) => Some(&mut self.attempts.get_mut(*index)?.steps),
            Actor::Helper { .. } => Some(&mut self.helpers.get_mut(actor)?.steps),
        }
    }

    /// Everything billed, in every role.
    pub fn usage(&self) -> Usage {
        self.usage_by_role.values().copied().sum()
    }

    /// Whether the strategy was satisfied, and so left attempts unmade.
    pub fn stopped_early(&self) -> bool {
        use StopReason::{Accepted, Agreement, Confident, NoChange};
        matches!(self.stop, Some(Accepted | Agreement | Confident | NoChange))
    }

    /// Whether a call was billed or a step taken, so that starting again would lose something.
    pub fn holds_work(&self) -> bool {
        !self.usage_by_role.is_empty()
            || self.spent.estimated_usd > 0.0
            || self.attempts.iter().any(|attempt| !attempt.steps.is_empty())
    }

    /// The attempt that took the step at `index` of `attempt`'s path: itself, or the ancestor it inherited it from.
    pub fn author(&self, mut attempt: usize, index: usize) -> usize {
        while let Some(from) = self.attempts[attempt].start.from.filter(|from| index < from.kept) {
            attempt = from.attempt;
        }
        attempt
    }

    /// The attempt that made this one's first edit. Attempts with the same family are not independent.
    pub fn family(&self, attempt: usize) -> usize {
        path::first_edit(&self.attempts[attempt].steps).map_or(attempt, |index| self.author(attempt, index))
    }

    /// Whether the two attempts share no edit, and neither was shown the other's patch.
    pub fn are_independent(&self, one: usize, other: usize) -> bool {
        let saw = |reader: usize, author: usize| {
            self.attempts[reader].start.shown.iter().any(|&shown| self.family(shown) == self.family(author))
        };
        self.family(one) != self.family(other) && !saw(one, other) && !saw(other, one)
    }

    /// The attempt that took up the user's latest follow-up. Only it and later ones can win.
    pub fn follow_up(&self) -> Option<usize> {
        self.attempts.iter().rposition(|attempt| attempt.start.is_follow_up)
    }

    /// Whether the attempt was made before the latest follow-up.
    pub fn is_outdated(&self, attempt: usize) -> bool {
        self.follow_up().is_some_and(|follow_up| attempt < follow_up)
    }

    /// The patch that was in place when the user gave the latest follow-up.
    pub fn patch_before_follow_up(&self) -> Option<String> {
        match self.follow_up().and_then(|index| self.attempts[index].start.from) {
            Some(from) => self.attempts[from.attempt].patch(),
            None => self.settings.starting_patch.clone(),
        }
    }

    /// The attempts whose patches this one builds on through follow-ups, the nearest first.
    pub fn refined_by(&self, mut attempt: usize) -> Vec<usize> {
        let (mut refined, mut kept) = (Vec::new(), usize::MAX);
        while let Some(from) = self.attempts[attempt].start.from {
            refined.extend((self.attempts[attempt].start.is_follow_up && kept >= from.kept).then_some(from.attempt));
            (attempt, kept) = (from.attempt, kept.min(from.kept));
        }
        refined
    }

    /// The attempt that this one goes on from the very end of, to correct its patch.
    pub fn repaired_by(&self, attempt: usize) -> Option<usize> {
        let from = self.attempts[attempt].start.from?;
        let parent = &self.attempts[from.attempt];
        (parent.is_finished() && from.kept == parent.steps.len()).then_some(from.attempt)
    }
}
