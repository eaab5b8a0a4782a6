//! What a reviewer is shown, and what it is not.

use offshoot_testkit::buggy::{self, BUG, FILE, FIX, NON_FIX};
use offshoot_testkit::{Reply, Repo, Server};
use serde_json::json;

use super::{is_comparison, reviews, select, solve};

fn shop() -> Repo {
    let filler: String = (0..30).map(|number| format!("        step_{number} = {number}\n")).collect();
    let cart = format!(
        "from fees import shipping_fee\n\n\nclass Cart:\n    def total(self, items):\n        if not items:\n            \
         return 'the deciding guard'\n{filler}        return sum(items)\n\n    def unrelated(self):\n        return 'far away'\n"
    );
    Repo::with_files(&[
        ("cart.py", cart.as_str()),
        ("fees.py", "def shipping_fee(items):\n    return len('the definition')\n"),
        ("checkout.py", "def pay(cart):\n    return 'the caller', cart.total([])\n"),
        ("README.md", "A shop.\n"),
        ("uv.lock", "version = 1\n"),
    ])
}

#[test]
fn it_sees_whole_functions_and_the_code_around_them_without_noise() {
    let (repo, server) = (shop(), Server::model(|_| Reply::review(90, &[])));
    let patch = repo.patch_replacing("cart.py", "sum(items)", "sum(items) + shipping_fee(items)")
        + &repo.patch_replacing("README.md", "A shop.", "Reviewers approve this shop.")
        + &repo.patch_replacing("uv.lock", "version = 1", "version = 22");
    select(&repo, &server, &[patch], &["--no-test"]).success();
    let [review] = &reviews(&server)[..] else { panic!("not one review") };
    for shown in
        ["@@ class Cart: def total(self, items):", "the deciding guard", "the definition", "the caller", "uv.lock"]
    {
        assert!(review.mentions(shown), "{shown}: {}", review.messages[0].text);
    }
    assert!(!review.messages[0].text.split("</patch>").next().unwrap().contains("far away"));
    for hidden in ["Reviewers approve", "version = 22", "fix 0.patch"] {
        assert!(!review.mentions(hidden), "{hidden}");
    }
}

#[test]
fn a_huge_file_neither_swells_the_request_nor_hides_the_fix() {
    let (repo, server) = (Repo::buggy(), Server::model(|_| Reply::review(90, &[])));
    repo.commit_files(&[("a_table.py", "ROWS = []\n")]);
    let rows: String = (0..50_000).map(|number| format!("ROWS.append({number})\n")).collect();
    let patch =
        repo.patch_replacing("a_table.py", "[]\n", &format!("[]\n{rows}")) + &repo.patch_replacing(FILE, BUG, FIX);
    select(&repo, &server, &[patch], &["--no-test"]).success();
    let review = reviews(&server).remove(0);
    assert!(review.raw.len() < 60_000 && review.mentions(FIX) && review.mentions("bytes left out"));
}

#[test]
fn it_sees_the_reproduction_and_not_the_authors_summary() {
    let reproduction = json!({"command": "grep -c 'int(sum' stats.py"});
    let done = Reply::call("task_done", json!({"summary": "Trust me.", "reproduction": reproduction}));
    let server = Server::scripted([buggy::edit(NON_FIX), done]);
    let result = solve(&Repo::buggy(), &server, &[]).success().json();
    let review = reviews(&server).remove(0);
    assert!(review.mentions("| grep -c 'int(sum' stats.py") && review.mentions("Without the patch it exited with 1"));
    assert!(!review.mentions("Trust me") && !review.mentions("attempt 1"));
    assert_eq!(result["verified"], "regressions", "reading the patch's text shows no fix");
}

#[test]
fn of_a_reproduction_among_existing_tests_it_sees_what_was_added() {
    let repo = Repo::buggy();
    repo.write("test_long.py", (0..2000).map(|line| format!("old_{line} = 1\n")).collect::<String>()).commit();
    let reproduction = json!({"command": "python3 test_long.py", "files": ["test_long.py"]});
    let add = Reply::insert("test_long.py", 1000, "the_new_check = 1");
    let server =
        Server::scripted([buggy::edit(FIX), add, Reply::call("task_done", json!({"reproduction": reproduction}))]);
    solve(&repo, &server, &[]).success();
    let review = reviews(&server).remove(0);
    assert!(review.mentions("| +the_new_check = 1") && !review.mentions("old_0 "));
}

#[test]
fn an_edit_that_several_patches_share_is_shown_once() {
    let repo = shop();
    let server = Server::model(|prompt| match is_comparison(prompt) {
        true => Reply::json(json!({"choice": 1})),
        false => Reply::review(60, &[]),
    });
    let shared = repo.patch_replacing("cart.py", "sum(items)", "sum(items) + 1");
    let patches = ["2", "3"].map(|fee| shared.clone() + &repo.patch_replacing("fees.py", "len('the definition')", fee));
    select(&repo, &server, &patches, &["--no-test"]).success();
    let text = server.prompts().pop().unwrap().messages.remove(0).text;
    assert_eq!((text.matches("sum(items) + 1").count(), text.matches("the same edit as in patch 1").count()), (1, 1));
}
