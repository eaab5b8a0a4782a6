//! What `auto` spends, and how it ends.

use offshoot_testkit::buggy::{self, BUG, FILE, FIX, ISSUE, NON_FIX, REGRESSION, REPRODUCTION};
use offshoot_testkit::{Prompt, Reply, Repo, Role, Server, script};
use serde_json::{Value, json};

use super::{FAULT, fair_review, is_comparison, reviews, solve};
use crate::strategies::{chose, coder, each};
use crate::support::offshoot;

/// Makes the next of these edits in each fresh attempt. Sent faults, it turns `NON_FIX` or `REGRESSION` into `repair`.
fn model(edits: &[&'static str], repair: Option<&'static str>, faults: &'static [&'static str]) -> Server {
    let coder = coder(edits, Reply::task_done());
    Server::model(move |prompt| match repair {
        _ if prompt.is_review() => fair_review(prompt, faults),
        _ if is_comparison(prompt) => Reply::json(json!({"explanation": "Neither is right.", "choice": 1})),
        Some(repair) if prompt.depth() == 4 => {
            let wrong =
                if prompt.mentions("test_mean_of_three") && prompt.mentions("now fail") { REGRESSION } else { NON_FIX };
            Reply::str_replace(FILE, wrong, repair)
        }
        _ => coder(prompt),
    })
}

fn confidences(result: &Value) -> Vec<Value> {
    each(result, "review").iter().map(|review| review["confidence"].clone()).collect()
}

#[test]
fn an_easy_issue_costs_one_attempt_and_one_review() {
    let server = model(&[FIX], None, &[]);
    let result = solve(&Repo::buggy(), &server, &[]).success().says("confidence 95 of 100").json();
    assert_eq!((server.request_count(), reviews(&server).len()), (5, 1));
    assert_eq!(result["stopped"], "confident");
    let review = json!({"explanation": "Read it.", "faults": [], "waived": [], "confidence": 95});
    assert_eq!(each(&result, "review"), [review]);
}

#[test]
fn faults_go_back_to_the_same_conversation_with_its_patch_in_place() {
    let server = model(&[NON_FIX], Some(FIX), &[FAULT]);
    let result = solve(&Repo::buggy(), &server, &[]).success().json();
    assert!(chose(&result, FIX));
    assert_eq!(confidences(&result), [20, 95]);
    assert_eq!(each(&result, "branched_from")[1], json!({"attempt": 1, "step": 5}));
    let messages = |prompt: &Prompt| prompt.body["messages"].as_array().unwrap().clone();
    let prompts = server.prompts();
    assert!(messages(&prompts[5]).starts_with(&messages(&prompts[3])), "the cached prefix is resent as it was");
    assert!(prompts[5].texts(Role::User).next_back().unwrap().contains(FAULT));
}

#[test]
fn a_broken_test_goes_back_too_however_confident_the_reviewer_is() {
    let coder = model(&[REGRESSION], Some(FIX), &[]);
    assert!(chose(&solve(&Repo::buggy(), &coder, &[]).success().json(), FIX));
    let credulous = Server::scripted(buggy::attempt(REGRESSION));
    let result = solve(&Repo::buggy(), &credulous, &["-n", "2"]).exits(1).json();
    assert_eq!(confidences(&result), [90, 90]);
    assert!(result["failure"].as_str().unwrap().contains("test_mean_of_three"));
}

#[test]
fn after_one_repair_comes_a_fresh_attempt_by_the_next_model() {
    let server = model(&[NON_FIX, FIX], None, &[FAULT]);
    let result = solve(&Repo::buggy(), &server, &["-m", "chat/second"]).success().json();
    assert_eq!(each(&result, "model"), ["chat/scripted", "chat/scripted", "chat/second"]);
    assert_eq!((confidences(&result), reviews(&server).len()), (vec![json!(20), json!(20), json!(95)], 2));
    let fresh: Vec<_> = server.prompts().into_iter().filter(|prompt| prompt.model == "second").collect();
    assert!(fresh.len() == 4 && !fresh.iter().any(|prompt| prompt.mentions(FAULT) || prompt.mentions(NON_FIX)));
}

#[test]
fn agreeing_on_a_doubted_patch_fails_the_run_and_applies_nothing() {
    let (repo, server) = (Repo::buggy(), model(&[NON_FIX], None, &[FAULT]));
    let outcome = solve(&repo, &server, &["--apply", "-n", "4"]).exits(1).says("fails its review").says(FAULT);
    let result = outcome.json();
    assert_eq!((each(&result, "patch").len(), &result["stopped"]), (4, &json!("attempts")));
    assert!(result["failure"].as_str().unwrap().contains("20") && chose(&result, NON_FIX));
    assert!(repo.read(FILE).contains(BUG));
}

#[test]
fn a_patch_that_turns_the_acceptance_command_green_is_not_failed_on_confidence() {
    let coder = coder(&[FIX], Reply::task_done());
    let server =
        Server::model(move |prompt| if prompt.is_review() { Reply::review(10, &[FAULT]) } else { coder(prompt) });
    let result = solve(&Repo::buggy(), &server, &["--accept", REPRODUCTION, "-n", "1"]).success().says(FAULT).json();
    assert_eq!((&result["verified"], &result["failure"]), (&json!("accept"), &Value::Null));
}

#[test]
fn without_a_usable_review_agreement_stops_the_run() {
    let coder = coder(&[FIX], Reply::task_done());
    let server =
        Server::model(move |prompt| if prompt.is_review() { Reply::text("Looks good!") } else { coder(prompt) });
    let result = solve(&Repo::buggy(), &server, &["--no-test"]).success().says("no model has judged this patch").json();
    assert_eq!((each(&result, "review"), &result["stopped"]), (vec![Value::Null; 2], &json!("agreement")));
    assert_eq!(reviews(&server).len(), 1);
}

#[test]
fn the_reviewer_can_be_another_model_and_is_not_asked_under_a_selector_with_none() {
    let server = model(&[FIX], None, &[]);
    solve(&Repo::buggy(), &server, &["--role-model", "reviewer=chat/strong", "--no-test"]).success();
    assert_eq!(reviews(&server).iter().map(|prompt| &prompt.model).collect::<Vec<_>>(), ["strong"]);
    solve(&Repo::buggy(), &server, &["--selector", "evidence", "--no-test"]).success();
    assert_eq!(reviews(&server).len(), 1);
}

#[test]
fn attempts_that_find_nothing_to_change_end_the_run_with_their_reason() {
    let reason = "The manual says that mean rounds down.";
    for (declared, expected, words) in [
        (Value::Null, "no_change_needed", "no change is needed"),
        (json!("cannot_reproduce"), "cannot_reproduce", "cannot reproduce"),
    ] {
        let done = Reply::call("task_done", json!({"summary": reason, "outcome": declared}));
        let server = Server::model(move |prompt| script(&[Reply::bash("cat stats.py"), done.clone()], prompt));
        let repo = Repo::buggy();
        let offshoot = offshoot(&repo);
        let result = offshoot.solve(&server, ISSUE, &["--json"]).exits(1).says(words).says(reason).json();
        assert_eq!((&result["no_change"], each(&result, "patch").len()), (&json!(expected), 2));
        assert!(offshoot.run(&["show"]).stdout.contains(reason));
    }
}

#[test]
fn an_attempt_that_copies_a_patch_from_its_note_is_not_independent_of_it() {
    let server = Server::model(coder(&[FIX, "max(values) - 0.5", "max(values) - 0.5"], Reply::task_done()));
    let outcome = solve(&Repo::buggy(), &server, &["--selector", "evidence", "--no-test", "-j", "1", "-n", "3"]);
    let result = outcome.success().json();
    assert!(server.prompts().last().unwrap().mentions(FIX), "the third attempt was shown the others");
    assert_eq!(result["stopped"], "attempts");
    let scores = each(&result, "score");
    assert!(scores[2].as_f64() < Some(1.0), "the copy made a majority: {scores:?}");
}

#[test]
fn a_note_says_what_a_patch_passed_and_whose_test_it_failed_and_how() {
    let done = |command: &str| Reply::call("task_done", json!({"reproduction": {"command": command}}));
    let fussy = "python3 -c 'import stats; assert str(stats.mean([2, 4])) == \"3.00\", \"wanted two \" + \"decimals\"'";
    let wide = "type('M', (float,), {'__str__': lambda self: '%.2f' % self})(sum(values) / len(values))";
    let coder = coder(&[FIX, wide], Reply::task_done());
    let server = Server::model(move |prompt| match prompt.depth() {
        3 if prompt.messages.iter().flat_map(|it| &it.calls).any(|call| call.arguments.contains("__str__")) => {
            done(fussy)
        }
        3 => done(REPRODUCTION),
        _ => coder(prompt),
    });
    solve(&Repo::buggy(), &server, &["--selector", "evidence", "-j", "1", "-n", "3"]).success();
    let last = server.prompts().pop().unwrap();
    let note = last.texts(Role::User).find(|text| text.starts_with("Other attempts")).unwrap();
    for words in ["passes the project's existing tests", "another attempt wrote", "wanted two decimals"] {
        assert!(note.contains(words), "{words}: {note}");
    }
}

#[test]
fn a_repair_with_an_unreadable_review_is_still_doubted() {
    let coder = coder(&[NON_FIX], Reply::task_done());
    let server = Server::model(move |prompt| match prompt.depth() {
        _ if prompt.is_review() && !prompt.mentions("+import os") => Reply::review(20, &[FAULT]),
        _ if prompt.schema.is_some() => Reply::text("Hmm."),
        4 => Reply::insert(FILE, 0, "import os\n"),
        _ => coder(prompt),
    });
    let result =
        solve(&Repo::buggy(), &server, &["-n", "2", "--no-test", "--selector", "review"]).exits(1).says(FAULT).json();
    assert_eq!(confidences(&result), [json!(20), Value::Null]);
}
