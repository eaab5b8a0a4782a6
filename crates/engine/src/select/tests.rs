use offshoot_history::{Author, Checks, Matrix, Row, Stage, TestOutcome, Verdict, Verified};
use offshoot_sandbox::{Blob, Change, patch};

use super::*;
use crate::candidate::Candidate;

pub(crate) const BASE: &str = r#"def mean(values):
    """The mean.

    It rounds down.
    """
    return sum(values) // len(values)


def spread(values):
    low = min(values)
    high = max(values)
    return (high - low) // 2
"#;

pub(crate) fn change(path: &str, before: Option<&str>, after: &str) -> Change {
    let blob = |text: &str| Blob { bytes: text.into(), mode: 0o100644 };
    Change { path: path.into(), before: before.map(blob), after: Some(blob(after)) }
}

pub(crate) fn edit(replacements: &[(&str, &str)]) -> Change {
    let after = replacements.iter().fold(BASE.to_owned(), |text, (old, new)| text.replacen(old, new, 1));
    assert_ne!(after, BASE);
    change("lib/stats.py", Some(BASE), &after)
}

pub(crate) fn candidate(changes: Vec<Change>) -> Candidate {
    Candidate { patch: Some(patch::render(&changes)), changes, ..Candidate::default() }
}

const MEAN: (&str, &str) = ("sum(values) //", "sum(values) /");
const MEAN_OTHERWISE: (&str, &str) = ("sum(values) //", "float(sum(values)) /");
const SPREAD: (&str, &str) = ("low) //", "low) /");
const ELSEWHERE: (&str, &str) = ("min(values)", "sorted(values)[0]");

fn pool(patches: impl IntoIterator<Item = Vec<Change>>) -> Vec<Candidate> {
    let numbered = |(family, changes)| Candidate { family, label: format!("patch {family}"), ..candidate(changes) };
    patches.into_iter().enumerate().map(numbered).collect()
}

fn edits(patches: &[&[(&str, &str)]]) -> Vec<Candidate> {
    pool(patches.iter().map(|replacements| vec![edit(replacements)]))
}

fn by_evidence(candidates: &[Candidate]) -> Verdict {
    choose_offline("evidence", candidates)
}

#[test]
fn the_patch_that_does_what_the_others_each_do_in_part_wins() {
    let verdict = by_evidence(&edits(&[&[MEAN], &[SPREAD], &[MEAN, SPREAD], &[MEAN_OTHERWISE]]));
    assert_eq!((verdict.winner, verdict.decided_by), (Some(2), Some(Stage::Overlap)));
}

#[test]
fn doing_more_does_not_beat_two_thirds_of_the_votes() {
    let verdict = by_evidence(&edits(&[&[MEAN, ELSEWHERE], &[MEAN], &[MEAN]]));
    assert_eq!((verdict.winner, verdict.decided_by), (Some(1), Some(Stage::Clusters)));
}

#[test]
fn attempts_that_inherited_an_edit_share_a_vote_except_under_vote() {
    let mut candidates = edits(&[&[SPREAD], &[SPREAD], &[SPREAD], &[MEAN], &[MEAN]]);
    candidates[..3].iter_mut().for_each(|candidate| candidate.family = 0);
    assert_eq!(by_evidence(&candidates).winner, Some(3));
    assert_eq!(choose_offline("vote", &candidates).winner, Some(0));
}

#[test]
fn comments_tests_documentation_and_scratch_neither_split_a_cluster_nor_win() {
    let extras = || {
        vec![
            change("README.md", Some("Old.\n"), "New.\n"),
            change("check.py", None, "import stats (\n"),
            change("lib/stats.py.bak", None, BASE),
            change("tests/test_stats.py", None, "assert True\n"),
        ]
    };
    let commented = edit(&[MEAN, ("    low =", "    # Ends.\n    low  =")]);
    let comment_only = || vec![edit(&[("    low =", "    # Ends.\n    low =")])];
    let candidates = pool([
        [vec![commented], extras()].concat(),
        [vec![edit(&[SPREAD])], extras()].concat(),
        vec![edit(&[MEAN])],
        comment_only(),
        comment_only(),
        comment_only(),
    ]);
    for selector in ["vote", "evidence"] {
        let verdict = choose_offline(selector, &candidates);
        assert_eq!(verdict.assessments.iter().map(|each| each.cluster).collect::<Vec<_>>(), [0, 1, 0, 2, 2, 2]);
        assert_eq!(verdict.winner, Some(2), "the member without scratch files");
    }
}

#[test]
fn patches_that_differ_only_in_ways_that_a_text_comparison_misses_stay_apart() {
    let python = |path, after| vec![change(path, Some("if a:\n    b()\nc()\n"), after)];
    let candidates = pool([
        python("a.py", "if a:\n    b()\n    d('x y')\nc()\n"),
        python("a.py", "if a:\n    b()\nd('x y')\nc()\n"),
        python("a.py", "if a:\n    b()\nd('xy')\nc()\n"),
        python("a.py", "if a:\n    b()\nc()\nd('x y')\n"),
        python("b.py", "if a:\n    b()\nc()\nd('x y')\n"),
        vec![change("a.c", Some("#define A 0\n"), "#define A 1\n")],
        vec![change("a.c", Some("#define A 0\n"), "#define A 2\n")],
    ]);
    let verdict = choose_offline("vote", &candidates);
    assert!(verdict.assessments.iter().map(|each| each.cluster).eq(0..candidates.len()));
}

#[test]
fn a_change_to_documentation_alone_is_chosen_when_nothing_changes_code() {
    let verdict = by_evidence(&pool([vec![], vec![change("README.md", Some("Teh.\n"), "The.\n")]]));
    assert_eq!((verdict.winner, verdict.failure), (Some(1), None));
    assert!(verdict.reason.contains("changes no code"), "{}", verdict.reason);
}

#[test]
fn a_syntax_error_loses_to_any_sound_patch_and_fails_when_it_is_all_there_is() {
    let broken = ("len(values)", "len(values");
    assert_eq!(by_evidence(&edits(&[&[broken], &[broken], &[SPREAD]])).winner, Some(2));
    assert_eq!(by_evidence(&edits(&[&[broken]])).failure.unwrap(), "leaves a syntax error in lib/stats.py");
}

#[test]
fn the_order_of_candidates_never_changes_the_choice() {
    let mut random = fastrand::Rng::with_seed(5);
    let parts = [MEAN, MEAN_OTHERWISE, SPREAD, ELSEWHERE, ("max(values)", "max(values)  # Top.")];
    for _ in 0..150 {
        let mut candidates = pool((0..random.usize(1..8)).map(|_| {
            let amount = random.usize(1..4);
            vec![edit(&random.choose_multiple(parts, amount))]
        }));
        if random.bool() {
            candidates.iter_mut().for_each(|candidate| candidate.changes.clear());
        }
        for selector in ["vote", "evidence"] {
            let chosen = |candidates: &[Candidate]| {
                candidates[choose_offline(selector, candidates).winner.unwrap()].patch.clone()
            };
            let first = chosen(&candidates);
            random.shuffle(&mut candidates);
            assert_eq!(chosen(&candidates), first);
        }
    }
}

/// Each test is its author, and a `+`, `-` or `?` for each candidate. All fail on the base.
fn with_tests(candidates: &[Candidate], tests: &[(usize, &str)]) -> Verdict {
    let RankedSet { mut set, mut ranking } = RankedSet::by_overlap(CandidateSet::new(candidates, false));
    let row = |(author, marks): &(usize, &str)| {
        let outcome = |index: &usize| match marks.as_bytes()[*index] {
            b'+' => TestOutcome::Pass,
            b'-' => TestOutcome::Fail,
            _ => TestOutcome::NoEvidence,
        };
        Row {
            name: (*marks).into(),
            author: Author::Candidate(set.remaining.iter().position(|index| index == author).unwrap()),
            base: TestOutcome::Fail,
            cannot_verify: false,
            failures: Vec::new(),
            outcomes: set.remaining.iter().map(outcome).collect(),
        }
    };
    let matrix = Matrix { rows: tests.iter().map(row).collect() };
    ranking.weigh_tests(&mut set, matrix);
    RankedSet { set, ranking }.into_verdict()
}

#[test]
fn a_test_that_the_majority_fails_overturns_it() {
    let verdict = with_tests(&edits(&[&[MEAN], &[MEAN], &[MEAN], &[MEAN_OTHERWISE]]), &[(3, "---+")]);
    assert_eq!((verdict.winner, verdict.decided_by), (Some(3), Some(Stage::Tests)));
    assert_eq!(verdict.verified, Verified::Reproduction);
}

#[test]
fn one_authors_many_tests_do_not_veto_the_others() {
    let candidates = edits(&[&[MEAN], &[MEAN], &[MEAN], &[SPREAD]]);
    let odd = (3, "---+");
    let [once, often] = [1, 9].map(|times| with_tests(&candidates, &[vec![(0, "+++-")], vec![odd; times]].concat()));
    assert_eq!((often.winner, often.assessments[3].score), (Some(0), once.assessments[3].score));
    assert_eq!(with_tests(&candidates, &[(3, "???+")]).winner, Some(0));
}

#[test]
fn when_all_regress_the_fewest_are_kept_and_the_winner_is_flagged() {
    let candidates = edits(&[&[MEAN], &[MEAN], &[SPREAD]]);
    let chosen = |filter| {
        let mut set = CandidateSet::new(&candidates, false);
        let broken = |index: &usize| vec!["test_a".to_owned(); if *index == 2 { 1 } else { 2 }];
        let checks = |index| Checks { regressions: broken(index), ..Checks::default() };
        set.apply_checks(set.remaining.iter().map(checks).collect(), filter);
        by_vote(set)
    };
    let verdict = chosen(RegressionFilter::Fewest);
    assert_eq!((verdict.winner, verdict.failure.as_deref()), (Some(2), Some("breaks test_a")));
    assert_eq!(chosen(RegressionFilter::CleanOrAll).winner, Some(0));
}

#[test]
fn once_the_time_is_used_up_a_patch_that_passed_its_tests_goes_before_an_untested_leader() {
    let candidates = edits(&[&[MEAN], &[MEAN], &[SPREAD]]);
    let winner = |is_out_of_time, tested| {
        let mut set = CandidateSet { is_out_of_time, ..CandidateSet::new(&candidates, false) };
        let checks = |&index: &usize| Checks { ran: Some(index) == tested, out_of_time: true, ..Checks::default() };
        set.apply_checks(set.remaining.iter().map(checks).collect(), RegressionFilter::Fewest);
        by_vote(set).winner
    };
    assert_eq!([winner(false, Some(2)), winner(true, Some(2)), winner(true, None)], [Some(0), Some(2), Some(0)]);
}

#[test]
fn an_attempt_that_followed_a_hint_beats_those_that_never_saw_it() {
    let mut candidates = edits(&[&[MEAN], &[MEAN], &[SPREAD]]);
    candidates[2].hinted = true;
    let mut set = CandidateSet::new(&candidates, false);
    set.apply_checks(vec![Checks::default(); 3], RegressionFilter::Fewest);
    let verdict = by_vote(set);
    assert_eq!((verdict.winner, verdict.decided_by), (Some(2), Some(Stage::Hint)));
}
