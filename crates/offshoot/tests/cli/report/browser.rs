//! The report as a reader meets it, in real Chromium.

use std::fs;
use std::sync::atomic::{AtomicUsize, Ordering};

use offshoot_testkit::buggy::{self, FIX, ISSUE, NON_FIX, OTHER_FIX, REGRESSION, REPRODUCTION};
use offshoot_testkit::{Browser, HttpReply, Offshoot, Reply, Repo, Server, Usage, script};
use serde_json::json;

use super::{batch, report};
use crate::selectors::number_of;
use crate::support::{ONCE, offshoot};

fn open(offshoot: &Offshoot, arguments: &[&str]) -> Browser {
    let mut browser = Browser::start().unwrap();
    browser.open(&report(offshoot, arguments));
    browser
}

#[track_caller]
fn shows(browser: &mut Browser, selector: &str, text: &str) {
    let found = browser.texts(selector);
    assert!(found.iter().any(|each| each.contains(text)), "no {selector} has {text:?}: {found:#?}");
}

#[track_caller]
fn is_clean(mut browser: Browser) {
    assert_eq!(browser.problems(), Vec::<String>::new());
}

/// Three attempts of three steps: a regression, the fix with a reproduction, and a harmless non-fix.
fn three_attempts(offshoot: &Offshoot) -> Server {
    let edits = AtomicUsize::new(0);
    let server = Server::model(move |prompt| {
        let reply = match prompt.depth() {
            0 => Reply::bash("cat stats.py").thinking("The division floors."),
            1 => buggy::edit([REGRESSION, FIX, NON_FIX, OTHER_FIX][edits.fetch_add(1, Ordering::Relaxed)]),
            _ => Reply::call("task_done", json!({"reproduction": {"command": REPRODUCTION, "files": []}})),
        };
        reply.costing(Usage::new(1000, 0))
    });
    let flags = ["--strategy", "sample", "--selector", "evidence", "-n", "3", "-j", "1", "--price", "100,0"];
    offshoot.solve(&server, ISSUE, &flags).success();
    server
}

#[test]
#[ignore = "needs Chromium"]
fn needs_browser_the_result_candidates_tests_and_costs_are_shown() {
    let repo = Repo::buggy();
    let offshoot = offshoot(&repo);
    three_attempts(&offshoot);
    let mut browser = open(&offshoot, &[]);
    shows(&mut browser, "#result h3", "Attempt 2 was chosen");
    shows(&mut browser, "#result .line.added", FIX);
    assert_eq!(browser.texts("#result .line.added mark"), ["/"]);
    assert_eq!(browser.texts(".tree .mark").len(), 9);

    shows(&mut browser, ".pane:first-child .line.added", FIX);
    browser.evaluate("document.querySelector('.pane:last-child select').focus()");
    browser.press("a");
    shows(&mut browser, ".pane:last-child .line.added", REGRESSION);
    shows(&mut browser, ".pane:last-child .notice", "test_mean_of_three");

    // The base, then each attempt. The first was out before the reproduction was run.
    shows(&mut browser, "#tests tbody tr", "test_mean_of_threethe project✓✗✓✓");
    shows(&mut browser, "#tests tbody tr", "attempt 2✗·✓✗");
    shows(&mut browser, "#cost tbody tr", "Attempt 33K0%0$0.30");
    shows(&mut browser, "#cost tbody tr", "Coder9K0%0$0.90");
    is_clean(browser);
}

#[test]
#[ignore = "needs Chromium"]
fn needs_browser_the_keyboard_reaches_any_step_and_its_retry_line_works() {
    let repo = Repo::buggy();
    let offshoot = offshoot(&repo);
    let _server = three_attempts(&offshoot);
    let mut browser = open(&offshoot, &[]);
    let tab_to = |browser: &mut Browser, selector: &str| {
        let is_focused = format!("document.activeElement.matches({selector:?})");
        let reached = (0..40).any(|_| {
            browser.press("Tab");
            browser.evaluate(&is_focused) == true
        });
        assert!(reached, "Tab does not reach {selector}");
    };
    tab_to(&mut browser, ".tree");
    for (key, step) in [("ArrowLeft", "2, step 1"), ("ArrowDown", "3, step 1"), ("End", "3, step 3")] {
        browser.press(key);
        shows(&mut browser, ".step h3", step);
    }
    tab_to(&mut browser, ".steps");
    browser.press("Home");
    shows(&mut browser, ".step", "The division floors.");
    shows(&mut browser, ".step .shell", "cat stats.py");
    shows(&mut browser, ".step .output", "def spread");
    browser.press("ArrowDown");
    shows(&mut browser, ".step .line.added", NON_FIX);

    browser.call("Browser.grantPermissions", json!({"permissions": ["clipboardReadWrite", "clipboardSanitizedWrite"]}));
    tab_to(&mut browser, ".step .copy");
    browser.press("Enter");
    let line = browser.evaluate("navigator.clipboard.readText()");
    let words: Vec<_> = line.as_str().unwrap().split(' ').skip(1).chain(["--json"]).collect();
    let retried = offshoot.run(&words).success().json();
    assert_eq!(retried["candidates"][3]["branched_from"], json!({"attempt": 3, "step": 2}));

    browser.go_to("about:blank");
    browser.go_to(&format!("file://{}#4:1", report(&offshoot, &[]).display()));
    shows(&mut browser, ".step .title", "inherited from attempt 3");
    for key in ["/", "f", "l", "o", "a", "t", "Enter"] {
        browser.press(key);
    }
    shows(&mut browser, ".step .line.added", OTHER_FIX);
    browser.click(".tree .mark.edit");
    shows(&mut browser, ".step h3", "Attempt 1, step 2");
    is_clean(browser);
}

#[test]
#[ignore = "needs Chromium"]
fn needs_browser_a_tree_search_shows_values_uct_terms_and_the_debate() {
    let server = Server::model(|prompt| {
        if prompt.schema.is_none() {
            let edit = buggy::edit(if prompt.mentions("Keep the fraction.") { FIX } else { NON_FIX });
            return script(&[Reply::bash("cat stats.py"), edit], prompt);
        }
        let review = json!({"explanation": "It was examined.", "feedback": "Keep the fraction.", "value": 64});
        let choice = number_of(prompt, FIX).map(|number| json!({"explanation": "Traced it.", "choice": number}));
        Reply::json(choice.filter(|_| prompt.raw.contains("\"choice\":{")).unwrap_or(review))
    });
    let repo = Repo::buggy();
    let offshoot = offshoot(&repo);
    let result = offshoot.solve(&server, ISSUE, &["--strategy", "mcts", "--no-test", "--json"]).success().json();
    let winner = result["candidates"][result["winner"].as_u64().unwrap() as usize]["label"].as_str().unwrap();
    let mut browser = open(&offshoot, &[]);
    shows(&mut browser, ".tree .value", "64");
    for text in ["It was examined.", "Keep the fraction.", "Exploration", "Expansion 1"] {
        shows(&mut browser, ".step", text);
    }
    let terms = browser.texts(".step tbody tr:first-child .number");
    let terms: Vec<f64> = terms.iter().map(|term| term.parse().unwrap()).collect();
    assert!(terms[0] == 64.0 && (terms[0] + terms[1] + terms[2] - terms[3] - terms[4]).abs() < 0.3, "{terms:?}");
    shows(&mut browser, ".ballot", &format!("Debater 5{winner}Traced it."));
    is_clean(browser);
}

#[test]
#[ignore = "needs Chromium"]
fn needs_browser_hostile_text_stays_text_and_the_policy_would_stop_it_anyway() {
    let canary = Server::start(|_| HttpReply::json(200, &json!({})));
    let markup = format!("<img class=planted src={} onerror=window.ran=1>", canary.base_url());
    let hostile = format!("</title></script>\">{markup}<script>window.ran=1</script><!--");
    let file = "<img class=planted src=x onerror=window.ran=1>.py";
    let steps = [
        Reply::create(file, &format!("# {hostile}\n")).saying(&hostile).thinking(&hostile),
        Reply::bash("cat ./*.py; printf '\\033[2J\\342\\200\\256gpj'"),
        Reply::call(&markup, json!({&hostile: {"onclick": "window.ran=1"}, "__proto__": 1})),
        Reply::raw_call("bash", &hostile),
        buggy::edit(FIX),
        Reply::call("task_done", json!({"summary": hostile})),
    ];
    let repo = Repo::buggy();
    let offshoot = offshoot(&repo);
    offshoot.solve(&Server::scripted(steps), &format!("{hostile}\n\n{hostile}"), ONCE).success();
    let mut browser = open(&offshoot, &[]);
    shows(&mut browser, "#result .name", file);
    for step in 1..=6 {
        browser.click(&format!("#step-{step}"));
        browser.evaluate("document.querySelectorAll('details').forEach((details) => (details.open = true))");
        browser.press("Shift");
        shows(&mut browser, ".step", &markup);
        assert_eq!(browser.texts(".planted").len(), 0);
    }
    browser.click("#step-2");
    shows(&mut browser, ".step .output", "␛[2J⟨U+202E⟩gpj");
    assert_eq!(browser.problems(), Vec::<String>::new());

    // As if escaping had failed.
    let broken = repo.beside("broken.html");
    let html = fs::read_to_string(report(&offshoot, &[])).unwrap();
    fs::write(&broken, html.replace("<body>", &format!("<body>{markup}<script>window.ran=1</script>"))).unwrap();
    browser.open(&broken);
    assert_eq!(browser.texts(".planted").len(), 1);
    assert_eq!((browser.evaluate("window.ran ?? 0"), canary.request_count()), (json!(0), 0));
}

#[test]
#[ignore = "needs Chromium"]
fn needs_browser_runs_with_no_attempts_no_patch_or_no_end_have_pages() {
    let repo = Repo::buggy();
    let offshoot = offshoot(&repo);
    fs::write(repo.beside("good.diff"), repo.patch_replacing(buggy::FILE, buggy::BUG, FIX)).unwrap();
    fs::write(repo.beside("bad.diff"), "no patch at all\n").unwrap();
    offshoot.run(&["select", "../bad.diff", "../good.diff", "--selector", "vote", "--no-test"]).success();
    let mut browser = open(&offshoot, &[]);
    shows(&mut browser, "#result h3", "good.diff was chosen");
    shows(&mut browser, "#candidates tr", "bad.diff");

    let cases = [(Reply::task_done(), 1, "There is no patch"), (Reply::error(401, "bad key"), 3, "offshoot resume")];
    for (reply, status, text) in cases {
        offshoot.solve(&Server::scripted([reply]), ISSUE, &[ONCE, &["--no-test"]].concat()).exits(status);
        browser.open(&report(&offshoot, &[]));
        shows(&mut browser, "#result", text);
    }

    let background = "getComputedStyle(document.body).backgroundColor";
    let light = browser.evaluate(background);
    let dark = json!({"features": [{"name": "prefers-color-scheme", "value": "dark"}]});
    browser.call("Emulation.setEmulatedMedia", dark);
    assert_ne!(browser.evaluate(background), light);
    browser.click(".theme");
    assert_eq!(browser.evaluate(background), light);
    is_clean(browser);
}

#[test]
#[ignore = "needs Chromium"]
fn needs_browser_a_batchs_index_filters_and_links_to_each_task() {
    let repo = Repo::buggy();
    let offshoot = offshoot(&repo);
    let output = batch(&repo, &offshoot);
    let mut browser = open(&offshoot, &[output.to_str().unwrap(), "-o", "../site/all #1.html"]);
    shows(&mut browser, "tbody tr", "idleDo <b>nothing</b>");
    browser.click("input");
    for key in ["m", "e", "a", "n"] {
        browser.press(key);
    }
    assert_eq!(browser.texts("tr:not([hidden]) a"), ["fixed"]);
    for (link, selector, text) in [("tbody a", "#result .line.added", FIX), ("nav a", "h1", "out")] {
        let address = browser.evaluate(&format!("document.querySelector({link:?}).href"));
        browser.go_to(address.as_str().unwrap());
        shows(&mut browser, selector, text);
    }
    is_clean(browser);
}
