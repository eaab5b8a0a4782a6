//! `offshoot code`, and the `code_graph` tool in a run.

use offshoot_testkit::{Offshoot, Reply, Repo, Server};
use serde_json::json;

use crate::support::{BINARY, offshoot};

fn shop() -> Repo {
    Repo::with_files(&[
        (
            "shop/cart.py",
            "class Cart:\n    def total(self):\n        return round_price(1)\n\nclass Gift(Cart): pass\n",
        ),
        ("shop/money.py", "def round_price(amount):\n    return amount  # \x1b[2J\n"),
        ("tests/test_cart.py", "def test_total():\n    assert Cart().total() == round_price(1)\n"),
    ])
}

#[test]
fn each_query_answers_in_text_and_json() {
    let repo = shop();
    let offshoot = offshoot(&repo);
    let text = |arguments: &[&str]| offshoot.run(&[&["code"], arguments].concat()).success().stdout;
    assert_eq!(
        text(&["def", "Cart.total"]),
        "shop/cart.py:2-3 method Cart.total\n     2\t    def total(self):\n     3\t        return round_price(1)\n\n"
    );
    assert_eq!(text(&["refs", "Cart", "--subclasses"]), "shop/cart.py:5 subclass Gift: class Gift(Cart): pass\n");
    assert!(text(&["refs", "round_price", "--callers"]).starts_with("shop/cart.py:3 call in Cart.total"));
    for path in ["cart.py", "shop/cart.py", repo.path().join("shop/cart.py").to_str().unwrap()] {
        assert!(text(&["outline", path, "-C", "shop"]).contains("    2-3 def total(self):"), "{path}");
    }
    assert!(text(&["search", "rounding", "prices"]).starts_with("shop/money.py:1-2 round_price"));
    assert!(!text(&["def", "round_price"]).contains('\x1b'));
    assert!(text(&["index"]).contains("3 files"));

    let found = offshoot.run(&["code", "refs", "round_price", "--json", "--limit", "1"]).success().json();
    assert_eq!((&found["references"][0]["within"], &found["more"]), (&json!("Cart.total"), &json!(true)));
    let found = offshoot.run_with_input(&["code", "search", "-f", "-", "--json"], "Prices\r\nrounded").success().json();
    assert_eq!(found["chunks"][0]["path"], "shop/money.py");
    assert_eq!(repo.git(&["status", "--porcelain", "--ignored"]), "");
}

#[test]
fn every_edit_is_seen_at_once() {
    let repo = shop();
    let offshoot = offshoot(&repo);
    for name in ["first", "again", "third"] {
        offshoot.run(&["code", "def", name]).exits(1);
        repo.write("shop/money.py", format!("def {name}(): pass\n"));
        assert!(offshoot.run(&["code", "def", name]).success().stdout.starts_with("shop/money.py:1-1"));
    }
}

#[test]
fn a_miss_suggests_names_and_bad_input_is_a_usage_error() {
    let repo = shop();
    let offshoot = offshoot(&repo);
    assert!(offshoot.run(&["code", "def", "roundPrice"]).exits(1).stdout.contains("function round_price"));
    offshoot.run(&["code", "def", " "]).exits(2).says("empty");
    offshoot.run(&["code", "outline", "nowhere.py"]).exits(2).says("nowhere.py");
    offshoot.run(&["code", "def", "Cart", "-C", "nowhere"]).exits(2).says("nowhere");
}

#[test]
fn a_plain_directory_works_too() {
    let repo = shop();
    std::fs::remove_dir_all(repo.path().join(".git")).unwrap();
    let found = Offshoot::new(BINARY, repo.path()).run(&["code", "def", "Gift"]).success().stdout;
    assert!(found.contains("class Gift"), "{found}");
}

#[test]
fn the_tool_sees_shell_edits_of_the_same_turn_and_only_its_own() {
    let ask = |command, query: &str| Reply::call("code_graph", json!({ "command": command, "query": query }));
    let repo = shop();
    let server = Server::scripted([
        ask("search_function", "round_price"),
        Reply::bash("sed -i s/round_price/to_cents/ shop/*.py").and(ask("search_function", "to_cents")),
        ask("references", "round_price"),
        ask("search_class", "Gift"),
        ask("outline", repo.path().join("shop/money.py").to_str().unwrap()),
        ask("search", "cents"),
        ask("outline", "../outside.py"),
    ]);
    let arguments = ["-n", "2", "-j", "1", "--strategy", "sample", "--selector", "vote", "--no-test"];
    offshoot(&repo).solve(&server, "Rename the rounding", &arguments).success();

    let expected = [
        "shop/money.py:1-2 function round_price",
        "",
        "shop/money.py:1-2 function to_cents",
        "tests/test_cart.py:2 call in test_total",
        "shop/cart.py:5-5 class Gift",
        "shop/money.py\n  1-2 def to_cents(amount):",
        "shop/money.py:1-2 to_cents",
    ];
    let results = server.results();
    for (result, start) in results.iter().zip(expected) {
        assert!(result.starts_with(start), "{result}");
    }
    assert!(results[7].contains("not a regular file in the repository"), "{}", results[7]);
    let first_answers = server.prompts().into_iter().filter(|prompt| prompt.depth() == 1);
    assert_eq!(first_answers.filter(|prompt| prompt.mentions(expected[0])).count(), 2);
}
