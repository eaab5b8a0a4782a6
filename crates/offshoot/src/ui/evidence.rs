//! The summary's lines on what the tests did: the proof, how many ran, and what none of them judged.

use offshoot_engine::outcome::{CandidateOutcome, Outcome};
use offshoot_history::{ReproductionRun, SuiteCounts, text};

use super::fields::Fields;
use super::line::{DIM, DOUBT, GOOD, Line};
use super::words;

const LONGEST_COMMAND: usize = 200;

pub fn add(fields: &mut Fields, outcome: &Outcome, winner: &CandidateOutcome, longest_list: usize) {
    if let Some(proof) = outcome.verified_by.as_ref().filter(|_| outcome.failure.is_none()) {
        fields.text(GOOD, "By", text::headline(proof, LONGEST_COMMAND));
    }
    let is_whole = winner.suites.iter().all(|suite| suite.not_run_because.is_none() && suite.ran_on_patch > 0);
    fields.paragraphs(if is_whole { GOOD } else { DOUBT }, "Tests", winner.suites.iter().map(counts));
    fields.paragraphs(DOUBT, "Untested", winner.untested.iter().map(Line::plain));
    if !winner.flaky.is_empty() {
        let names = Line::plain(words::some_of(&winner.flaky, longest_list));
        fields.paragraphs(DOUBT, "Flaky", [names.and(DIM, " (results vary on the base too)")]);
    }
    let proves_nothing = winner.reproduction.iter().filter(|run| !run.shows_fix);
    fields.paragraphs(DOUBT, "No proof", proves_nothing.map(why_it_proves_nothing));
}

fn counts(suite: &SuiteCounts) -> Line {
    let mut said = format!("{} ran, of {} passing on the base", suite.ran_on_patch, suite.passed_on_base);
    if suite.failed_on_base > 0 {
        said += &format!(" and {} failing there", suite.failed_on_base);
    }
    if suite.skipped_on_base > 0 {
        said += &format!(", with {} skipped", suite.skipped_on_base);
    }
    if let Some(because) = &suite.not_run_because {
        said += &format!(": {because}");
    }
    Line::plain(said).and(DIM, format!(" ({})", text::headline(&suite.command, LONGEST_COMMAND)))
}

fn why_it_proves_nothing(run: &ReproductionRun) -> Line {
    let why = match (run.base.status, run.patched.status) {
        (Some(0), _) => "passes without the patch too",
        (_, Some(0)) => "was not shown to run the changed code",
        _ => "fails with the patch too",
    };
    Line::plain(format!("its author's check `{}` {why}", text::headline(&run.command, LONGEST_COMMAND)))
}
