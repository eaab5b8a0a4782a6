//! `offshoot mcp`, as a client meets it.

use std::fs;
use std::os::unix::fs::symlink;
use std::process::Command;
use std::sync::{Arc, OnceLock};

use offshoot_testkit::buggy::{self, BUG, FILE, FIX, ISSUE, NON_FIX, REGRESSION, REPRODUCTION};
use offshoot_testkit::{McpClient, Reply, Repo, Server, Usage, git, script, wait_until};
use serde_json::json;

use crate::support::{ONCE, offshoot};

const SECRET: &str = "for-the-user-alone-7351";

/// A model that fixes the bug, but not before the gate is set.
fn gated() -> (Server, Arc<OnceLock<()>>) {
    let gate = Arc::new(OnceLock::new());
    let seen = Arc::clone(&gate);
    let model = Server::model(move |prompt| {
        seen.wait();
        script(&buggy::attempt(FIX), prompt)
    });
    (model, gate)
}

fn kill(target: &str) {
    assert!(Command::new("bash").args(["-c", &format!("kill -9 -- {target}")]).status().unwrap().success());
}

#[test]
fn a_run_is_started_at_once_then_polled_and_applied() {
    let (repo, (model, gate)) = (Repo::buggy(), gated());
    let offshoot = offshoot(&repo);
    let mut client = McpClient::with_model(&offshoot, &model, &[]);
    let tools = client.request("tools/list", json!({}));
    let names: Vec<_> = tools["result"]["tools"].as_array().unwrap().iter().map(|tool| &tool["name"]).collect();
    assert_eq!(names, ["solve", "select", "status", "apply"]);

    let run = client.call("solve", json!({"issue": ISSUE, "accept": REPRODUCTION})).unwrap()["run"].clone();
    assert_eq!(client.call("status", json!({"run": run, "wait": 0})).unwrap()["state"], "running");
    client.is_refused("apply", json!({"run": run}), "not chosen a patch yet");
    gate.set(()).unwrap();
    let status = client.end_of(&run);
    assert_eq!((&status["state"], &status["verified"]), (&json!("solved"), &json!("accept")), "{status:#}");
    assert!(status["patch"].as_str().unwrap().contains(FIX) && repo.read(FILE).contains(BUG));

    client.is_refused("apply", json!({"run": run, "branch": "--push"}), "not a name that git allows");
    client.call("apply", json!({"run": run, "branch": "fix"})).unwrap();
    assert!(repo.git(&["show", "fix"]).contains(FIX) && repo.read(FILE).contains(BUG));
    client.call("apply", json!({"run": run})).unwrap();
    assert!(repo.read(FILE).contains(FIX));
    client.hang_up();
}

#[test]
fn a_run_outlives_its_server_and_one_that_is_killed_can_be_resumed() {
    let (repo, (model, gate)) = (Repo::buggy(), gated());
    let (offshoot, flags) = (offshoot(&repo), [ONCE, &["--no-test", "--price", "1,1", "--budget", "4"]].concat());
    let mut first = McpClient::with_model(&offshoot, &model, &flags);
    let [kept, killed] = [(); 2].map(|()| first.call("solve", json!({"issue": ISSUE, "budget": 2})).unwrap());
    wait_until("both have called the model", || model.request_count() == 2);
    kill(&killed["process"].to_string());
    let status = first.end_of(&killed["run"]);
    assert_eq!((&status["state"], &status["budget_left_usd"]), (&json!("interrupted"), &json!(0.0)));
    kill(&format!("-{}", first.id()));
    gate.set(()).unwrap();
    assert_eq!(McpClient::with_model(&offshoot, &model, &flags).end_of(&kept["run"])["state"], "solved");
    assert!(offshoot.run(&["resume", killed["run"].as_str().unwrap()]).success().stdout.contains(FIX));
}

#[test]
fn no_number_of_calls_spends_more_than_the_users_budget() {
    // Each call takes half a million tokens. Those cost a dollar, or a twentieth of the default for an unknown price.
    for (flags, calls) in [(&["--price", "2,2", "--budget", "6"][..], 4..=6), (&[], 18..=23)] {
        let repo = Repo::buggy();
        let model = Server::model(|it| Reply::bash(format!("echo {}", it.index)).costing(Usage::new(500_000, 0)));
        let offshoot = offshoot(&repo);
        repo.write("offshoot.toml", "budget = 1000\n");
        let mut client =
            McpClient::with_model(&offshoot, &model, &[ONCE, &["--no-test", "--max-steps", "3"], flags].concat());
        let mut refusals = 0;
        for _ in 0..9 {
            let asked = json!({"issue": ISSUE, "budget": 1e9, "attempts": 50});
            match client.call("solve", asked.clone()) {
                Ok(started) => drop(client.end_of(&started["run"])),
                Err(refusal) => refusals += usize::from(refusal.contains("Only the user can allow more")),
            }
        }
        assert!(calls.contains(&model.request_count()) && refusals > 0, "{} {refusals}", model.request_count());
    }
}

#[test]
fn runs_in_progress_hold_their_share_of_the_budget_and_give_back_the_rest() {
    let (repo, (model, gate)) = (Repo::buggy(), gated());
    let offshoot = offshoot(&repo).configured("budget = 3\nprice = \"1,1\"\n");
    let mut client = McpClient::with_model(&offshoot, &model, &[ONCE, &["--no-test"]].concat());
    let offshoot = offshoot.configured("budget = 300\n");
    let runs = [json!(2), json!(2)].map(|usd| client.call("solve", json!({"issue": ISSUE, "budget": usd})).unwrap());
    client.is_refused("solve", json!({"issue": ISSUE, "budget": 0.5}), "held by runs in progress");
    client.is_refused("solve", json!({"issue": ISSUE, "budget": -5}), "above zero");
    gate.set(()).unwrap();
    let ends = runs.map(|started| client.end_of(&started["run"]));
    let spent: f64 = ends.iter().map(|end| end["cost_usd"].as_f64().unwrap()).sum();
    assert!(spent > 0.0 && (ends[1]["budget_left_usd"].as_f64().unwrap() + spent - 3.0).abs() < 1e-9);
    assert!(offshoot.run(&["show", ends[1]["run"].as_str().unwrap()]).stdout.contains("of $1.00"));
}

#[test]
fn an_issue_is_only_text_and_no_argument_is_a_setting() {
    let (repo, model) = (Repo::buggy(), Server::scripted([buggy::edit(FIX)]));
    let (offshoot, file) = (offshoot(&repo), repo.beside("private.md"));
    fs::write(&file, SECRET).unwrap();
    let mut client = McpClient::with_model(&offshoot, &model, &[ONCE, &["--no-test"]].concat());
    for issue in [format!("--file={}", file.display()), file.display().to_string(), "-".into()] {
        assert_eq!(client.finish("solve", json!({"issue": issue}))["state"], "solved");
        assert!(model.prompts().last().unwrap().mentions(&issue));
    }
    let calls = model.request_count();
    client.is_refused("solve", json!({"issue": format!("{}/o/r/issues/7", model.url())}), "not fetched");
    client.is_refused("solve", json!({"issue": " "}), "empty");
    for setting in ["network", "sandbox", "expose", "setup", "model", "dir"] {
        client.is_refused("solve", json!({"issue": ISSUE, setting: "none"}), "unknown field");
    }
    assert!(model.request_count() == calls && !model.prompts().iter().any(|prompt| prompt.mentions(SECRET)));
    assert!(client.request("tools/call", json!({"name": "retry"}))["error"].is_object());
}

#[test]
fn nothing_that_a_caller_says_or_writes_opens_the_sandbox() {
    let repo = Repo::buggy();
    let places = ["named", "configured", "cargo", "linked", "installed"].map(|name| repo.beside(name).join("bin"));
    for place in &places {
        fs::create_dir_all(place).unwrap();
        fs::write(place.join("file"), SECRET).unwrap();
    }
    let [named, configured, cargo, linked, installed] = places.clone().map(|place| place.display().to_string());
    repo.commit_files(&[(".gitignore", ".venv\nnode_modules\n")]);
    repo.write("offshoot.toml", format!("sandbox = 'none'\nexpose = '{configured}'\ncheck = 'true {configured}/file'"));
    repo.write(".cargo/config.toml", format!("[build]\ntarget-dir = \"{cargo}\"\n"));
    repo.write(".venv/pyvenv.cfg", "").write(".venv/lib/python3/site-packages/a.pth", installed);
    symlink(linked, repo.path().join("node_modules")).unwrap();
    let read = format!("cat {}", places.map(|place| place.join("file").display().to_string()).join(" "));
    let (model, offshoot) = (Server::scripted([Reply::bash(read), buggy::edit(FIX)]), offshoot(&repo));
    let (flags, mark) = ([ONCE, &["--no-test"]].concat(), repo.beside("mark"));
    let asked = json!({"issue": ISSUE, "accept": format!("touch {}; ls {named}/file; {REPRODUCTION}", mark.display())});

    assert_eq!(McpClient::with_model(&offshoot, &model, &flags).finish("solve", asked.clone())["state"], "solved");
    assert_eq!(model.results()[0].matches("No such file").count(), 5, "{}", model.results()[0]);
    let mut unconfined = McpClient::with_model(&offshoot, &model, &["--sandbox", "none"]);
    unconfined.is_refused("solve", asked, "no sandbox");
    assert!(!mark.exists());

    let mut exposing = McpClient::with_model(&offshoot, &model, &["--expose", "node_modules"]);
    let started = exposing.call("solve", json!({"issue": ISSUE})).unwrap();
    exposing.is_refused("status", json!({"run": started["run"]}), "leads out of it");
}

#[test]
fn select_takes_diffs_files_branches_and_worktrees_and_needs_no_model() {
    let repo = Repo::buggy();
    let [good, idle, bad] = [FIX, NON_FIX, REGRESSION].map(|new| repo.patch_replacing(FILE, BUG, new));
    let worktree = repo.beside("worktree");
    repo.git(&["worktree", "add", "-q", "-b", "idle", worktree.to_str().unwrap()]);
    fs::write(worktree.join(FILE), repo.read(FILE).replace(BUG, NON_FIX)).unwrap();
    git(&worktree, &["commit", "-qam", "Try"]);
    fs::write(worktree.join(FILE), repo.read(FILE).replace(BUG, FIX)).unwrap();
    repo.write("bad.patch", &bad);
    let offshoot = offshoot(&repo);
    let mut client = McpClient::new(&offshoot, &["--test", buggy::TEST_COMMAND]);

    let patches = json!([idle, "bad.patch", "idle", "../worktree"]);
    let status = client.finish("select", json!({"patches": patches, "accept": REPRODUCTION}));
    assert!(status["summary"].as_str().unwrap().contains("Chosen ../worktree"), "{status:#}");

    let status = client.finish("select", json!({"patches": [bad]}));
    assert_eq!(status["state"], "fails_check");
    client.is_refused("apply", json!({"run": status["run"]}), "name it with `attempt`");
    client.call("apply", json!({"run": status["run"], "attempt": 1})).unwrap();
    assert!(repo.read(FILE).contains(REGRESSION));
    client.is_refused("select", json!({"patches": [good], "issue": ISSUE, "review": true}), "_API_KEY");
}

#[test]
fn select_calls_the_users_model_only_when_asked() {
    let (repo, model) = (Repo::buggy(), Server::scripted([]));
    let (offshoot, patches) = (offshoot(&repo), [FIX, NON_FIX].map(|new| repo.patch_replacing(FILE, BUG, new)));
    let mut client = McpClient::with_model(&offshoot, &model, &["--no-test"]);
    client.finish("select", json!({"patches": patches, "issue": ISSUE}));
    client.is_refused("select", json!({"patches": patches, "review": true}), "Give `issue`");
    assert_eq!(model.request_count(), 0);
    let status = client.finish("select", json!({"patches": patches, "issue": ISSUE, "review": true}));
    assert!(status["summary"].as_str().unwrap().contains("confidence 90"), "{status:#}");
}

#[test]
fn the_users_own_selector_chooses() {
    let repo = Repo::buggy();
    let (offshoot, patches) = (offshoot(&repo), [FIX, NON_FIX].map(|new| repo.patch_replacing(FILE, BUG, new)));
    let mut client = McpClient::new(&offshoot, &["--no-test", "--selector-command", "echo 1"]);
    let status = client.finish("select", json!({"patches": patches}));
    assert!(status["summary"].as_str().unwrap().contains("your selector chose"), "{status:#}");
}

#[test]
fn a_nested_git_directory_lends_nothing_of_another_repository() {
    let (repo, other) = (Repo::buggy(), Repo::with_files(&[("private", SECRET)]));
    repo.write("nested/.git", format!("gitdir: {}/.git\n", other.path().display()));
    repo.git(&["-c", "protocol.file.allow=always", "submodule", "-q", "add", "./", "module"]);
    let [nested, module] = ["git -C nested show HEAD:private", "git -C module show HEAD:stats.py"].map(Reply::bash);
    let (model, offshoot) = (Server::scripted([nested, module, buggy::edit(FIX)]), offshoot(&repo));
    McpClient::with_model(&offshoot, &model, &[ONCE, &["--no-test"]].concat()).finish("solve", json!({"issue": ISSUE}));
    let results = model.results();
    assert!(!results[0].contains(SECRET) && results[1].contains(BUG), "{results:?}");
}

#[test]
fn other_files_repositories_and_runs_are_out_of_reach() {
    let (repo, other) = (Repo::buggy(), Repo::buggy());
    let (offshoot, outside) = (offshoot(&repo), repo.beside("fix.patch"));
    fs::write(&outside, repo.patch_replacing(FILE, BUG, FIX)).unwrap();
    symlink(&outside, repo.path().join("link.patch")).unwrap();
    repo.git(&["clone", "-q", ".", "clone"]);
    repo.write(".env", format!("KEY={SECRET}\n"));
    let select = ["select", "-C", other.path().to_str().unwrap(), outside.to_str().unwrap(), "--no-test", "--json"];
    let run = offshoot.run(&select).success().json()["run"].clone();

    let mut client = McpClient::new(&offshoot, &["--no-test"]);
    for name in [outside.to_str().unwrap(), "../fix.patch", "link.patch", "clone", "-", "/dev/stdin"] {
        client.is_refused("select", json!({"patches": [name]}), "neither a file in this repository");
    }
    client.is_refused("select", json!({"patches": ["--output=written"]}), "no such branch");
    assert!(!client.finish("select", json!({"patches": [".env"]})).to_string().contains(SECRET));
    for tool in ["status", "apply"] {
        client.is_refused(tool, json!({"run": run}), "has no run");
    }
    assert!(other.read(FILE).contains(BUG));

    let mut lost = McpClient::new(&offshoot, &["-C", "/usr"]);
    lost.is_refused("status", json!({}), "not in a git repository");
}
