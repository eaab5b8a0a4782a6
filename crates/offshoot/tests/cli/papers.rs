//! `--paper` for each strategy and selector, and the flags that vary a method.

use std::collections::BTreeSet;

use offshoot_history::store::Store;
use offshoot_testkit::buggy::{self, FIX, ISSUE, NON_FIX, OTHER_FIX, REGRESSION, REPRODUCTION};
use offshoot_testkit::{Outcome, Prompt, Reply, Repo, Server, script};
use serde_json::{Value, json};

use crate::select::{patch, repo_that_expects_the_bug, select, words};
use crate::selectors::{TEST, VERIFY, VOTE, number_of, select_arguments};
use crate::strategies::{chose, coder, each};
use crate::support::{ONCE, offshoot};
use crate::tree_search::{self, FEEDBACK, asks_for, search};

fn offered(server: &Server, tool: &str) -> Vec<Prompt> {
    server.prompts().into_iter().filter(|prompt| prompt.has_tool(tool)).collect()
}

fn select_by(repo: &Repo, server: &Server, expressions: &[&str], flags: &[&str]) -> Outcome {
    offshoot(repo).run(&words(&select_arguments(repo, server, expressions, flags)))
}

fn valued_at(value: i64) -> Reply {
    Reply::json(json!({"explanation": "Looked.", "feedback": "Try another way.", "value": value}))
}

#[test]
fn tree_search_reaches_a_patch_behind_eight_reads_and_values_each_step_with_all_before_it() {
    let repo = Repo::buggy();
    for number in 0..8 {
        repo.write(&format!("part{number}.py"), format!("PART = {number}00\n"));
    }
    repo.commit();
    let server = Server::model(|prompt| match prompt.depth() {
        _ if asks_for(prompt, "value") => valued_at([40, 80, -10, 65][prompt.index / 2 % 4]),
        // No two reads are the same call, so siblings are not all duplicates.
        depth @ 0..8 => Reply::bash(format!("cat part$(({depth})).py # {}", prompt.index)),
        8 => buggy::edit(FIX),
        _ => Reply::task_done(),
    });
    let flags = ["--strategy", "mcts", "--paper", "--iterations", "20", "--no-test", "--json"];
    assert!(chose(&offshoot(&repo).solve(&server, ISSUE, &flags).success().json(), FIX));
    let prompts = server.prompts();
    assert_eq!(prompts.iter().filter(|prompt| prompt.has_tool("task_done")).count(), 20);
    let of_edit = prompts.iter().find(|prompt| prompt.mentions("is of kind: edit")).unwrap();
    assert!((0..8).all(|number| of_edit.mentions(&format!("PART = {number}00"))));
}

#[test]
fn the_debate_has_patches_that_break_a_test_and_is_not_told_so() {
    let server = Server::model(|prompt| match asks_for(prompt, "value") {
        true => valued_at(50),
        false => Reply::json(json!({"explanation": "Short.", "choice": number_of(prompt, REGRESSION)})),
    });
    let (repo, pool) = (Repo::buggy(), [FIX, REGRESSION]);
    assert_eq!(select_by(&repo, &server, &pool, &["--selector", "debate"]).success().json()["winner"], 0);
    let outcome = select_by(&repo, &server, &pool, &["--selector", "debate", "--paper"]);
    assert_eq!(outcome.exits(1).says("test_mean_of_three").json()["winner"], 1);
    let turns: Vec<_> = server.prompts().into_iter().filter(|prompt| asks_for(prompt, "choice")).collect();
    assert_eq!(turns.len(), 16);
    assert!(turns.iter().all(|turn| !turn.mentions("It fails these")));
}

/// A tester that hands in `plan`, and voters who pick the first of `favourites` that they are shown.
fn trae(plan: Value, favourites: &'static [&'static str]) -> Server {
    Server::model(move |prompt| match favourites.iter().find_map(|favourite| number_of(prompt, favourite)) {
        _ if prompt.has_tool(TEST) => {
            script(&[Reply::bash("ls /tmp/patches"), Reply::call(TEST, plan.clone())], prompt)
        }
        _ if prompt.has_tool(VERIFY) => Reply::call(VERIFY, json!({"correct": false})),
        choice => Reply::call(VOTE, json!({"choice": choice})),
    })
}

const TRAE: &[&str] = &["--selector", "agents", "--paper"];

#[test]
fn traes_tester_sees_the_issue_alone_and_its_one_subset_is_the_filter() {
    let repo = Repo::buggy();
    let floats = "import stats, unittest\nclass T(unittest.TestCase):\n  def test_type(self):\n    assert type(stats.mean([2])) is int\n";
    repo.commit_files(&[("tests/test_types.py", floats)]);
    let server = trae(json!({"existing_tests": ["tests/test_stats.py"]}), &[REGRESSION, FIX]);
    // The fix breaks only a test outside the subset, so it stays in. The user is still told.
    let outcome = select_by(&repo, &server, &[NON_FIX, REGRESSION, FIX], TRAE);
    assert_eq!(outcome.exits(1).says("test_type").json()["winner"], 2);
    let tester = offered(&server, TEST).pop().unwrap();
    assert!(tester.mentions(ISSUE) && tester.last_result().contains("No such file"));
    assert!([FIX, NON_FIX, REGRESSION, "test_type"].iter().all(|text| !tester.mentions(text)));
    let voters = offered(&server, VOTE);
    assert_eq!((voters.len(), offered(&server, VERIFY).len()), (2, 0));
    assert_eq!(voters[0].tools, ["bash", "str_replace_editor", VOTE]);
    assert!(number_of(&voters[0], NON_FIX).is_some() && number_of(&voters[0], REGRESSION).is_none());
    assert!(!voters[0].mentions("choose 0") && !voters[0].mentions("test_type"));
}

#[test]
fn traes_subset_leaves_out_what_the_tester_waives() {
    let waivers = json!([{"test": "test_rounding", "reason": "The issue asks for 1.5."}]);
    let server = trae(json!({"existing_tests": ["tests/test_stats.py"], "waivers": waivers}), &[FIX, NON_FIX]);
    let outcome = select_by(&repo_that_expects_the_bug(), &server, &[NON_FIX, FIX], TRAE);
    assert_eq!(outcome.success().json()["winner"], 1);
}

#[test]
fn the_number_of_voters_is_the_flags_or_else_the_papers() {
    let (repo, pool) = (Repo::buggy(), [FIX, NON_FIX, OTHER_FIX, FIX, FIX, FIX, FIX]);
    // They agree, so no more are asked than make a majority.
    for (flags, asked) in [(&["--voters", "1"][..], 1), (&["--paper"], 4), (&["--paper", "--voters", "5"], 3)] {
        let server = trae(json!({}), &[OTHER_FIX]);
        let outcome = select_by(&repo, &server, &pool, &[&["--selector", "agents", "--no-test"], flags].concat());
        assert_eq!(outcome.success().json()["winner"], 2);
        assert_eq!(offered(&server, VOTE).len(), asked, "{flags:?}");
    }
}

#[test]
fn traes_tie_is_drawn_by_lot_with_no_second_round() {
    let server =
        Server::model(|prompt| Reply::call(VOTE, json!({"choice": number_of(prompt, [FIX, NON_FIX][prompt.index])})));
    let flags = [TRAE, &["--no-test", "--voters", "2"]].concat();
    let outcome = select_by(&Repo::buggy(), &server, &[OTHER_FIX, FIX, NON_FIX], &flags);
    assert_ne!(outcome.success().says("drawn from the 2").json()["winner"], 0);
}

#[test]
fn the_papers_vote_gives_a_tie_to_the_earliest() {
    let repo = Repo::buggy();
    for pool in [[FIX, NON_FIX], [NON_FIX, FIX]] {
        let flags = ["--selector", "vote", "--paper", "--no-test", "--json"];
        assert_eq!(select(&repo, &pool.map(|it| patch(&repo, it)), &flags).success().json()["winner"], 0);
    }
}

/// The attempt that each one branched from, counted from 1, or 0 for the root.
fn parents(edit: &'static str, flags: &[&str]) -> Vec<u64> {
    let server = Server::model(coder(&[edit], Reply::task_done()));
    let flags = [&["--strategy", "replay", "--seed", "1", "--json"], flags].concat();
    let result = offshoot(&Repo::buggy()).solve(&server, ISSUE, &flags).json();
    each(&result, "branched_from").iter().map(|from| from["attempt"].as_u64().unwrap_or(0)).collect()
}

#[test]
fn replay_takes_the_papers_settings_and_a_flag_wins_over_each() {
    let stored = |flags: &[&str]| {
        let (repo, server) = (Repo::buggy(), Server::scripted([]));
        let offshoot = offshoot(&repo);
        offshoot.solve(&server, ISSUE, &[&["--strategy", "replay", "--paper", "--no-test"], flags].concat()).exits(1);
        let tree = Store::new(offshoot.home()).latest(repo.path()).unwrap().database().unwrap().tree().unwrap();
        assert_eq!(tree.waves, tree.attempts.len(), "trials run one after another");
        json!([tree.attempts.len(), tree.settings.max_steps, tree.settings.replay])
    };
    let replay = |explore: f64, archive: Option<usize>, filters: bool, weighting: &str| json!({"explore": explore, "explore_when_repeating": explore, "archive": archive, "filters_archive": filters, "weighting": weighting});
    assert_eq!(stored(&[]), json!([10, 250, replay(0.5, None, true, "both")]));
    let flags = "-n 2 --max-steps 9 --explore 0.25 --archive 10 --no-archive-filter --step-weighting uniform";
    assert_eq!(stored(&Vec::from_iter(flags.split(' '))), json!([2, 9, replay(0.25, Some(10), false, "uniform")]));
}

#[test]
fn replays_probability_archive_and_filter_decide_the_branches() {
    assert_eq!(parents(FIX, &["-n", "4", "--no-test", "--explore", "1"]), [0; 4]);
    assert_eq!(parents(FIX, &["-n", "5", "--no-test", "--paper", "--explore", "0", "--archive", "1"]), [0, 1, 2, 3, 4]);
    assert_eq!(parents(REGRESSION, &["-n", "2", "--explore", "0"]), [0, 0]);
    assert_eq!(parents(REGRESSION, &["-n", "2", "--explore", "0", "--no-archive-filter"]), [0, 1]);
}

#[test]
fn without_hindsight_a_branch_resends_its_parents_request() {
    let requests_at_the_edit = |server: &Server| {
        let at_the_edit = offered(server, "task_done").into_iter().filter(|prompt| prompt.depth() == 2);
        at_the_edit.map(|prompt| prompt.body["messages"].to_string()).collect::<Vec<_>>()
    };
    let by_search = Server::model(tree_search::model(NON_FIX, -40, |_| FIX));
    assert!(chose(&search(&by_search, &["--no-hindsight", "--no-test"]), NON_FIX));
    assert!(by_search.prompts().iter().all(|prompt| !prompt.mentions(FEEDBACK)));

    let by_auto = Server::model(coder(&[REGRESSION, FIX], Reply::task_done()));
    let flags = ["--accept", REPRODUCTION, "--selector", "evidence", "--no-hindsight"];
    offshoot(&Repo::buggy()).solve(&by_auto, ISSUE, &flags).success();
    for requests in [by_search, by_auto].iter().map(requests_at_the_edit) {
        assert!(requests.len() > 1 && BTreeSet::from_iter(&requests).len() == 1);
    }
}

#[test]
fn only_the_named_tools_are_offered_or_run() {
    let server = Server::scripted([buggy::edit(FIX), Reply::bash("sed -i s,//,/, stats.py")]);
    let repo = Repo::buggy();
    let offshoot = offshoot(&repo).configured("tools = ['code_graph', 'str_replace_editor']");
    let flags = [ONCE, &["--no-test", "--paper", "--tools", "code_graph,Bash"]].concat();
    offshoot.solve(&server, ISSUE, &flags).success();
    assert_eq!(server.prompts()[0].tools, ["bash", "code_graph", "task_done"]);
    assert!(server.results()[0].contains("There is no tool `str_replace_editor`"));
}

#[test]
fn a_value_that_makes_no_sense_is_refused_by_its_flags_name() {
    let (repo, server) = (Repo::buggy(), Server::scripted([]));
    for flag in ["--explore=1.5", "--explore=nan", "--explore=half", "--archive=0", "--voters=0", "--tools=grep"] {
        offshoot(&repo).solve(&server, ISSUE, &[flag]).exits(2).says(flag.split('=').next().unwrap());
    }
    assert_eq!(server.request_count(), 0);
}
