//! SWE-Search's selector: a debate among the five patches that the value model scores highest.

use offshoot_history::text::count;
use offshoot_history::{Actor, Ballot, Choice, Role, Verdict};
use offshoot_model::{Model, Schema};
use serde_json::json;

use super::value::{Valued, by_value_alone};
use super::{ModelUse, Selector};
use crate::error::Result;
use crate::prompt::prompt;
use crate::select::{
    Chooser,
    agents::decided,
    ballot::{Pick, SYSTEM, VoterView, pick_schema},
};
use crate::services::Question;

struct ByDebate;

inventory::submit!(&ByDebate as &dyn Selector);

impl Selector for ByDebate {
    fn name(&self) -> &'static str {
        "debate"
    }

    fn model_use(&self) -> ModelUse {
        ModelUse::Required
    }

    fn choose(&self, chooser: &Chooser) -> Result<Verdict> {
        let (ranked_set, mut ranked) = chooser.ranked_by_value()?;
        if ranked.is_empty() {
            return Ok(ranked_set.into_verdict());
        }
        ranked.truncate(MOST_IN_DEBATE);
        let mut set = ranked_set.set;
        let finalists: Vec<_> = ranked.iter().map(|valued| valued.index).collect();
        // Debaters quote each other's patch numbers, so all see one shuffled order.
        let view = VoterView::new(chooser.services, &set, "debate", &finalists);
        let mut debate = Debate { chooser, model: chooser.model()?, view, ranked: &ranked, ballots: Vec::new() };
        let result = debate.hold()?;
        set.verdict.ballots = debate.ballots;
        Ok(match result {
            Some((winner, how)) => {
                let reason = format!("{how} {}", set.label(winner));
                decided(set, winner, reason)
            }
            None => by_value_alone(set, &ranked[0], "the debate gave no usable answer, and "),
        })
    }
}

const MOST_IN_DEBATE: usize = 5;

struct Debate<'a> {
    chooser: &'a Chooser<'a>,
    model: &'a Model,
    view: VoterView<'a>,
    ranked: &'a [Valued],
    ballots: Vec<Ballot>,
}

impl Debate<'_> {
    /// The winner and how it was named, unless the judge's answer is broken.
    fn hold(&mut self) -> Result<Option<(usize, String)>> {
        let settings = &self.chooser.services.settings.mcts;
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
                let debaters = Vec::from_iter(0..settings.debaters);
                answers =
                    self.chooser.services.workers.map(&debaters, |&debater| speak(debater, &answers).map(Some))?;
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
        let services = self.chooser.services;
        let number = |index: usize| self.view.shown.iter().position(|&shown| shown == index).map(|place| place + 1);
        let said = answers.iter().enumerate().filter_map(|(speaker, ballot)| match ballot {
            Some(Ballot { choice: Choice::Candidate(index), reason, .. }) => {
                Some(json!({ "debater": speaker + 1, "patch": number(*index), "reasoning": reason }))
            }
            _ => None,
        });
        // Scores anchor a debate, so only the paper's method shows them.
        let scores = self.ranked.iter().filter(|_| services.settings.mcts.paper);
        let scores =
            scores.map(|it| json!({ "patch": number(it.index), "score": it.score.round(), "why": it.explanation }));
        let values = json!({ "debater": debater, "answers": Vec::from_iter(said), "scores": Vec::from_iter(scores) });
        let question = Question {
            actor: Actor::helper(Role::Selector, &name),
            model: self.model,
            system: &services.prompts.render(SYSTEM, json!({}))?,
            parts: &[&self.view.render(prompt!("debate"))?, &services.prompts.render(prompt!("debate_turn"), values)?],
            schema: Schema { name: "patch_choice".into(), schema: pick_schema(1, self.view.shown.len()) },
        };
        let pick = question
            .ask::<Pick>(&services.models)?
            .ok_or_else(|| "gave no readable answer, or could not be afforded".into());
        Ok(Ballot { voter: name, ..self.view.ballot(pick) })
    }
}
