//! The message of the commit that `apply --branch` makes.

use offshoot_engine::outcome::{CandidateOutcome, Outcome};
use offshoot_history::{Tree, text};

use super::{summary, terminal, words};
use crate::forge;

/// The width that git's tools expect of a message.
const MESSAGE_WIDTH: usize = 72;
pub const RUN_TRAILER: &str = "Offshoot-Run:";

/// The issue, what the patch's author said of it, and how far it was checked.
///
/// Unless the commit `is_as_checked`, the run's checks say nothing of it. `hide` takes secrets out of a text.
pub fn of(
    outcome: &Outcome,
    tree: &Tree,
    candidate: &CandidateOutcome,
    is_winner: bool,
    fault: Option<String>,
    is_as_checked: bool,
    hide: impl Fn(&str) -> String,
) -> String {
    let subject = match words::title(&tree.settings.issue) {
        title if title.is_empty() => format!("Apply {}", candidate.label),
        title if title.to_lowercase().starts_with("fix") => title,
        title => format!("Fix: {title}"),
    };
    let checked = match fault {
        Some(fault) => format!("It fails a check: {fault}."),
        None if !is_as_checked => "Unverified: the patch was made on other files than this commit has.".to_owned(),
        None if is_winner => {
            let (_, label, how) = summary::verification(outcome.verified);
            format!("Chosen because {}. {label}: {how}.", outcome.reason.trim_end_matches('.'))
        }
        None => format!("This is {}, taken in place of the one that Offshoot chose.", candidate.label),
    };
    let naming = |what: &str, tests: &[String]| (!tests.is_empty()).then(|| format!("{what}: {}.", tests.join(", ")));
    let disputed = [&candidate.contested[..], &candidate.waived[..]].concat();
    let disputed = naming("It changes what these tests expected", &disputed);
    let removed = naming("It deletes or skips these tests", &candidate.removed);
    let short_subject = text::headline(&hide(&subject), MESSAGE_WIDTH - 1);
    let whole_subject = (short_subject != hide(&subject)).then_some(subject);
    let said = candidate.summary.as_deref().map(|said| text::clip(said.trim(), 4000).into_owned());
    let options =
        textwrap::Options::new(MESSAGE_WIDTH).break_words(false).word_splitter(textwrap::WordSplitter::NoHyphenation);
    let body =
        [whole_subject, said, Some(checked), disputed, removed].into_iter().flatten().filter(|part| !part.is_empty());
    let body: String = body.map(|part| textwrap::fill(&hide(&part), &options) + "\n\n").collect();
    let source = forge::source_of(&tree.settings.issue).map(|address| format!("Issue: {}\n", hide(address)));
    let message = format!("{short_subject}\n\n{body}{}{RUN_TRAILER} {}\n", source.unwrap_or_default(), outcome.run);
    // `git log` sends a message to the terminal as it is.
    terminal::defuse(&message).into_owned()
}
