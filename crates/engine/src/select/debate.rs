//! SWE-Search's selectors: the value model's best, and a debate among its best five.

use offshoot_model::{Model, Schema};
use rayon::prelude::*;
use serde_json::json;

use super::ballot::{Paper, Pick, pick_schema};
use super::field::{Field, Filter};
use super::models::decided;
use super::verdict::{Ballot, Choice, Stage, Verdict};
use super::{Selection, Standing};
use crate::agent::Question;
use crate::prompt::prompt;
use crate::text::count;
use crate::tree::{Actor, Role, Value};
use crate::{Result, value};

const MOST_IN_DEBATE: usize = 5;

/// A distinct patch, with what the value model made of it.
struct Valued {
    index: usize,
    score: f64,
    explanation: String,
}

impl<'a> Selection<'a> {
    pub(super) fn by_value(&self) -> Result<Verdict> {
        let (standing, ranked) = self.ranked_by_value()?;
        Ok(match ranked.first() {
            None => standing.into_verdict(),
            Some(best) => by_value_alone(standing.field, best, ""),
        })
    }

    pub(super) fn by_debate(&self) -> Result<Verdict> {
        let (standing, mut ranked) = self.ranked_by_value()?;
        if ranked.is_empty() {
            return Ok(standing.into_verdict());
        }
        ranked.truncate(MOST_IN_DEBATE);
        let mut field = standing.field;
        let finalists: Vec<_> = ranked.iter().map(|valued| valued.index).collect();
        // Debaters quote each other's patch numbers, so all see one shuffled order.
        let paper = Paper::new(self.run, &field, "debate", &finalists);
        let mut debate = Debate { selection: self, model: self.model()?, paper, ranked: &ranked, ballots: Vec::new() };
        let finding = debate.hold()?;
        field.verdict.ballots = debate.ballots;
        Ok(match finding {
            Some((winner, how)) => {
                let reason = format!("{how} {}", field.label(winner));
                decided(field, winner, reason)
            }
            None => by_value_alone(field, &ranked[0], "the debate gave no usable answer, and "),
        })
    }

    /// The distinct patches that pass the checks, the best valued first. One alone needs no value, and gives none.
    fn ranked_by_value(&self) -> Result<(Standing<'a>, Vec<Valued>)> {
        let mut standing = Standing::by_overlap(self.checked(Filter::Fewest)?);
        let finalists = standing.finalists();
        if finalists.len() == 1 {
            return Ok((standing, Vec::new()));
        }
        self.model()?;
        let value = |&index: &usize| self.value_of(&standing.field, index);
        let mut ranked: Vec<_> = self.workers.install(|| finalists.par_iter().map(value).collect::<Result<_>>())?;
        ranked.sort_by(|a, b| b.score.total_cmp(&a.score));
        let scores: Vec<_> =
            ranked.iter().map(|it| format!("{} {:.0}", standing.field.label(it.index), it.score)).collect();
        standing.field.record(Stage::Models, format!("values: {}", scores.join(", ")));
        Ok((standing, ranked))
    }

    fn value_of(&self, field: &Field, index: usize) -> Result<Valued> {
        let candidate = &field.candidates[index];
        let from_search = candidate.attempt.and_then(|attempt| {
            let tree = self.run.tree();
            let tip = tree.valued.tip(attempt);
            let is_valued = tree.valued.nodes[tip].depth == tree.attempts[attempt].steps.len();
            let value = tree.valued.nodes[tip].value.clone().filter(|_| is_valued)?;
            // The paper ranks by the mean along the path, which also rewards easy reads.
            Some(if self.run.settings.mcts.paper {
                Value { reward: Some(tree.valued.path_mean(tip)), ..value }
            } else {
                value
            })
        });
        let value = from_search.map_or_else(|| value::review_patch(self.run, candidate, field.checks(index)), Ok)?;
        Ok(Valued { index, score: value.reward.unwrap_or_default(), explanation: value.explanation })
    }
}

fn by_value_alone(field: Field, best: &Valued, preamble: &str) -> Verdict {
    let reason = format!("{preamble}{} has the highest value ({:.0})", field.label(best.index), best.score);
    decided(field, best.index, reason)
}

struct Debate<'a> {
    selection: &'a Selection<'a>,
    model: &'a Model,
    paper: Paper<'a>,
    ranked: &'a [Valued],
    ballots: Vec<Ballot>,
}

impl Debate<'_> {
    /// The winner and how it was named, unless the judge's answer is broken.
    fn hold(&mut self) -> Result<Option<(usize, String)>> {
        let settings = &self.selection.run.settings.mcts;
        let mut answers: Vec<Option<Ballot>> = vec![None; settings.debaters];
        for round in 1..=settings.debate_rounds {
            let speak = |debater: usize, answers: &[Option<Ballot>]| {
                self.ask(format!("debater {} in round {round}", debater + 1), Some(debater + 1), answers)
            };
            if settings.paper {
                for debater in 0..settings.debaters {
                    answers[debater] = Some(speak(debater, if round == 1 { &[] } else { &answers })?);
                }
            } else {
                // Answering at once is quicker, and nobody can simply follow the speaker before.
                let all = (0..settings.debaters).into_par_iter().map(|debater| speak(debater, &answers).map(Some));
                answers = self.selection.workers.install(|| all.collect::<Result<_>>())?;
            }
            self.ballots.extend(answers.iter().flatten().cloned());
            let mut choices = answers.iter().flatten().map(|ballot| ballot.choice);
            match choices.next().filter(|first| !settings.paper && choices.all(|choice| choice == *first)) {
                Some(Choice::Candidate(winner)) => {
                    let debaters = count(settings.debaters, "debater");
                    return Ok(Some((winner, format!("in round {round}, all of {debaters} chose"))));
                }
                Some(Choice::Abstained | Choice::NoneOfThese) => return Ok(None),
                None => {}
            }
        }
        let ruling = self.ask("judge of the debate".into(), None, &answers)?;
        self.ballots.push(ruling.clone());
        let Choice::Candidate(winner) = ruling.choice else { return Ok(None) };
        Ok(Some((winner, format!("after {} of debate, the judge chose", count(settings.debate_rounds, "round")))))
    }

    /// Asks a debater, or with no number the judge.
    fn ask(&self, name: String, debater: Option<usize>, answers: &[Option<Ballot>]) -> Result<Ballot> {
        let run = self.selection.run;
        let number = |index: usize| self.paper.shown.iter().position(|&shown| shown == index).map(|place| place + 1);
        let said = answers.iter().enumerate().filter_map(|(speaker, ballot)| match ballot {
            Some(Ballot { choice: Choice::Candidate(index), reason, .. }) => {
                Some(json!({ "debater": speaker + 1, "patch": number(*index), "reasoning": reason }))
            }
            _ => None,
        });
        // Scores anchor a debate, so only the paper's method shows them.
        let scores = self.ranked.iter().filter(|_| run.settings.mcts.paper);
        let scores =
            scores.map(|it| json!({ "patch": number(it.index), "score": it.score.round(), "why": it.explanation }));
        let values = json!({ "debater": debater, "answers": Vec::from_iter(said), "scores": Vec::from_iter(scores) });
        let question = Question {
            actor: Actor::helper(Role::Selector, &name),
            model: self.model,
            system: &run.render(super::ballot::SYSTEM, json!({}))?,
            parts: &[&self.paper.render(prompt!("debate"))?, &run.render(prompt!("debate_turn"), values)?],
            schema: Schema { name: "patch_choice".into(), schema: pick_schema(1, self.paper.shown.len()) },
        };
        let pick = question.ask::<Pick>(run)?.ok_or_else(|| "gave no readable answer, or could not be afforded".into());
        Ok(Ballot { voter: name, ..self.paper.fill_in(pick) })
    }
}
