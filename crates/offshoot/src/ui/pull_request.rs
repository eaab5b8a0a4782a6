//! Takes a run's evidence for one patch, and gives the text of its pull request.
//!
//! Much of that evidence was written by a model, by the issue's author or by the repository. Here it stays text.

use std::sync::LazyLock;

use offshoot_engine::outcome::{CandidateOutcome, Outcome};
use offshoot_history::{Tree, Verified, text};
use regex::Regex;

use super::summary::{self, Occasion, Summary};

const WIDTH: usize = 100;
/// Where a summary's text begins, after the labels.
const INDENT: &str = "           ";
const LONGEST_LINE: usize = 4000;
/// GitHub takes 65,536 characters.
const MOST_BYTES: usize = 60_000;

/// What GitHub or GitLab acts on, even in a commit's message or a block of code, and what stands in for it.
#[expect(clippy::unwrap_used, reason = "the patterns are fixed, and the tests compile them")]
static COMMANDS: LazyLock<[(Regex, &str); 4]> = LazyLock::new(|| {
    let closes = r"\b((?:clos|fix|resolv|implement)\w*:?\s+(?:issues?\s+)?)(https?://|(?:gh|(?-i:[A-Z][A-Z\d_]+))-\d|\[(?:issue|work_item):)";
    [
        (r"(?-u:\B)@(\w)", "＠$1"),
        (r"#(\d)", "＃$1"),
        (closes, "$1– $2"),
        (r"\[((?:skip|no|ci|actions)[ _-](?:ci|skip|actions))\]", "($1)"),
    ]
    .map(|(pattern, stand_in)| (Regex::new(&format!("(?i){pattern}")).unwrap(), stand_in))
});

/// The same words, less their power to mention a person, close an issue or skip CI.
pub fn without_commands(text: &str) -> String {
    COMMANDS.iter().fold(text.to_owned(), |text, (command, stand_in)| command.replace_all(&text, *stand_in).into())
}

/// The outcome, had the user's own pick won. What was shown of the winner is not claimed for it.
pub fn with_winner(outcome: &Outcome, candidate: &CandidateOutcome, fault: Option<String>) -> Outcome {
    let is_it = |other: &CandidateOutcome| other.label == candidate.label && other.patch == candidate.patch;
    let others = outcome.candidates.iter().filter(|other| !is_it(other));
    Outcome {
        candidates: [candidate].into_iter().chain(others).cloned().collect(),
        winner: Some(0),
        patch: candidate.patch.clone(),
        verified: Verified::None,
        verified_by: None,
        failure: fault,
        reason: "it was named by hand, and is not the patch that Offshoot chose".into(),
        ..outcome.clone()
    }
}

/// Markdown. `issue` is a page of the same project, and `hide` takes secrets out of a text.
pub fn body(
    outcome: &Outcome,
    tree: &Tree,
    is_as_checked: bool,
    issue: Option<&str>,
    hide: impl Fn(&str) -> String,
) -> String {
    let (_, label, how) = summary::verification(outcome.verified);
    let verdict = match &outcome.failure {
        Some(_) => "**This patch fails a check.** The evidence below says which.".to_owned(),
        None if outcome.none_of_these => "**The models that judged this patch found it wrong.**".to_owned(),
        None if !is_as_checked => {
            "**Unverified:** the run checked the patch on other files than this branch has.".to_owned()
        }
        None => format!("**{label}:** {how}."),
    };
    let scope = if is_as_checked { "The evidence" } else { "The evidence, for those other files," };
    let issue = issue.map(|page| format!("For <{page}>.\n\n")).unwrap_or_default();
    let evidence = Summary { outcome, tree, occasion: Occasion::Quoted }.text();
    let evidence = code_block(&without_commands(&hide(&evidence)));
    format!("{verdict}\n\n{issue}{scope} from Offshoot's run `{}`:\n\n{evidence}", outcome.run)
}

/// No line can end the block. Each begins with a label or with spaces, so none is one of GitLab's quick actions.
fn code_block(summary: &str) -> String {
    let options = textwrap::Options::new(WIDTH).subsequent_indent(INDENT).break_words(false);
    let options = options.word_splitter(textwrap::WordSplitter::NoHyphenation);
    let options = options.word_separator(textwrap::WordSeparator::AsciiSpace);
    let mut block = String::new();
    for line in summary.replace("```", "'''").lines() {
        if block.len() + 4 * LONGEST_LINE > MOST_BYTES {
            block += "(The rest is left out.)\n";
            break;
        }
        let indent = &line[..line.len() - line.trim_start().len()];
        block += &textwrap::fill(&format!("{indent}{}", text::headline(line, LONGEST_LINE)), &options);
        block.push('\n');
    }
    format!("```text\n{block}```\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn commands_lose_their_power_and_other_text_is_left_alone() {
        let cases = [
            ("cc @all, (@org/team) é@you", "cc ＠all, (＠org/team) é＠you"),
            ("Fixes #1, closes o/r#2", "Fixes ＃1, closes o/r＃2"),
            ("RESOLVED:\nhttps://h/o/r/issues/3, fix GH-4", "RESOLVED:\n– https://h/o/r/issues/3, fix – GH-4"),
            ("[skip ci] [CI skip]", "(skip ci) (CI skip)"),
            ("Fix: utf-8 in fixes PROJ-1", "Fix: utf-8 in fixes – PROJ-1"),
            ("a@b.example, C#, x @ y, [1]", "a@b.example, C#, x @ y, [1]"),
        ];
        for (text, expected) in cases {
            assert_eq!(without_commands(text), expected);
        }
    }

    #[test]
    fn a_block_of_any_length_fits_and_cannot_be_left() {
        let block = code_block(&format!("    Review {}\n", "``` /merge 漢 ".repeat(2000)).repeat(100));
        assert!(block.chars().count() < 65_000 && block.matches("```").count() == 2);
        assert!(block.lines().all(|line| !line.starts_with('/')));
    }
}
