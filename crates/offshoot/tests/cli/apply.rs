//! `apply`: to the checkout or to a new branch, the winner or a runner-up, and never by halves.

use std::fs::{self, File};
use std::thread;
use std::time::Instant;

use offshoot_testkit::buggy::{self, BUG, FILE, FIX, ISSUE, OTHER_FIX, REGRESSION};
use offshoot_testkit::{Offshoot, Reply, Repo, Server, git, wait_until};
use serde_json::json;

use crate::support::{ONCE, crash_moments, files_under, offshoot};

/// A finished run whose one attempt took these steps.
fn solved(repo: &Repo, steps: impl Into<Vec<Reply>>) -> Offshoot {
    let offshoot = offshoot(repo).env("GIT_CONFIG_GLOBAL", "/dev/null").env("GIT_CONFIG_NOSYSTEM", "1");
    offshoot.solve(&Server::scripted(steps), ISSUE, &[ONCE, &["--no-test"]].concat()).success();
    offshoot
}

fn branches(repo: &Repo) -> String {
    repo.git(&["branch", "--format=%(refname:short)"])
}

#[test]
fn a_branch_gets_the_patch_and_a_message_while_all_else_stays_as_it_was() {
    let repo = Repo::buggy();
    let original = repo.read(FILE);
    repo.git(&["config", "user.name", "The User"]);
    repo.git(&["config", "user.email", "user@example.invalid"]);
    repo.write("staged.txt", "staged\n").git(&["add", "staged.txt"]);
    repo.write(FILE, format!("{original}\n\nMINE = 1\n")).write("untracked.txt", "mine\n");
    let others = "mkdir 'a b'; echo 'x = 1' > 'a b/é.py'; chmod +x 'a b/é.py'; ln -s stats.py l; rm tests/__init__.py";
    let done = Reply::call("task_done", json!({"summary": "Divide exactly.\x1b[2J"}));
    let offshoot = solved(&repo, [Reply::bash(others), buggy::edit(FIX), done]);

    let before = files_under(repo.path());
    offshoot.run(&["apply", "--branch", "fix/mean"]).success().says("git switch fix/mean").says("uncommitted work");
    let after = files_under(repo.path());
    assert!(before.iter().all(|(path, bytes)| after.get(path) == Some(bytes)));
    assert!(after.keys().all(|path| before.contains_key(path) || path.starts_with(repo.path().join(".git"))));

    assert_eq!(repo.git(&["show", "fix/mean:stats.py"]), original.replace(BUG, FIX));
    let changed = repo.git(&["-c", "core.quotePath=false", "diff", "--summary", "--no-renames", "HEAD", "fix/mean"]);
    assert_eq!(changed, " create mode 100755 a b/é.py\n create mode 120000 l\n delete mode 100644 tests/__init__.py\n");
    assert_eq!(repo.git(&["rev-parse", "fix/mean^"]), repo.git(&["rev-parse", "HEAD"]));
    let message = repo.git(&["log", "-1", "--format=%an%n%B", "fix/mean"]);
    assert!(message.starts_with(&format!("The User\nFix: {ISSUE}\n\nDivide exactly.␛[2J\n")), "{message}");
    assert!(message.contains("Unverified") && message.contains("Offshoot-Run: "), "{message}");
}

#[test]
fn a_patch_that_builds_on_uncommitted_work_makes_no_branch_until_that_is_committed() {
    let repo = Repo::buggy();
    repo.write(FILE, repo.read(FILE).replace(BUG, &format!("{BUG}  # mine"))).write("new.py", "x = 1\n");
    let offshoot = solved(&repo, [buggy::edit(FIX), Reply::str_replace("new.py", "1", "2")]);
    offshoot.run(&["apply", "--branch", "fix"]).exits(1).says("new.py, stats.py").says("commit that work");
    assert_eq!(branches(&repo), "main\n");
    repo.commit();
    offshoot.run(&["apply", "--branch", "fix"]).success();
    assert!(repo.git(&["show", "fix:stats.py"]).contains(&format!("{FIX}  # mine")));
}

#[test]
fn a_branch_is_never_overwritten_misnamed_or_empty() {
    let repo = Repo::buggy();
    let offshoot = solved(&repo, [buggy::edit(FIX)]);
    let head = repo.git(&["rev-parse", "main"]);
    offshoot.run(&["apply", "--branch", "main"]).exits(2).says("already exists");
    for name in ["a b", "-D", "HEAD", "", "a..b", "main/below"] {
        offshoot.run(&["apply", &format!("--branch={name}")]).exits(2).says("no branch was made");
    }
    assert_eq!(repo.git(&["rev-parse", "main"]), head);
    offshoot.run(&["apply"]).success();
    repo.commit();
    offshoot.run(&["apply", "--branch", "fix"]).exits(1).says("already has");
    assert_eq!(branches(&repo), "main\n");
}

#[test]
fn a_branch_stores_line_endings_as_git_would() {
    let repo = Repo::with_files(&[("kept.txt", "a\r\nb\r\n")]);
    repo.git(&["config", "core.autocrlf", "true"]);
    repo.commit_files(&[("converted.txt", "a\r\nb\r\n")]);
    let offshoot = solved(&repo, [Reply::bash(r"sed -i s/b/c/ *.txt; printf 'n\r\n' > new.txt")]);
    offshoot.run(&["apply", "--branch", "fix"]).success();
    let stored = ["kept", "converted", "new"].map(|name| repo.git(&["cat-file", "blob", &format!("fix:{name}.txt")]));
    assert_eq!(stored, ["a\r\nc\r\n", "a\nc\n", "n\n"]);
}

#[test]
fn a_runner_up_can_be_taken_and_its_faults_are_named() {
    let repo = Repo::buggy();
    let offshoot = offshoot(&repo);
    for (index, expression) in [FIX, FIX, OTHER_FIX, REGRESSION].iter().enumerate() {
        fs::write(repo.beside(&format!("{index}.patch")), repo.patch_replacing(FILE, BUG, expression)).unwrap();
    }
    offshoot.run(&["select", "../0.patch", "../1.patch", "../2.patch", "../3.patch"]).success();
    offshoot.run(&["apply", "--candidate", "4", "--branch", "bad"]).success().says("test_mean_of_three");
    assert!(repo.git(&["log", "-1", "--format=%B", "bad"]).contains("It fails a check"));
    offshoot.run(&["apply", "--attempt", "5"]).exits(2).says("no attempt 5");
    offshoot.run(&["apply", "--attempt", "3"]).success();
    assert!(repo.read(FILE).contains(OTHER_FIX));
}

#[test]
fn a_named_directory_gets_the_patch_in_place_of_the_runs_own() {
    let repo = Repo::buggy();
    let offshoot = solved(&repo, [buggy::edit(FIX)]);
    let run = offshoot.run(&["show", "--json"]).json()["run"].as_str().unwrap().to_owned();
    repo.git(&["worktree", "add", "-q", "../other"]);
    offshoot.run(&["apply", &run, "-C", "../other"]).success();
    assert_eq!(git(&repo.beside("other"), &["status", "--porcelain"]), " M stats.py\n");
    assert!(repo.read(FILE).contains(BUG));

    fs::rename(repo.path().join(".git"), repo.beside(".git")).unwrap();
    offshoot.run(&["apply", &run]).exits(2).says("no longer at");
}

#[test]
fn a_conflict_under_solve_apply_prints_no_patch() {
    let repo = Repo::buggy();
    let (file, mine) = (repo.path().join(FILE), repo.read(FILE).replace(BUG, "0"));
    let edited = mine.clone();
    let server = Server::model(move |prompt| {
        fs::write(&file, &edited).unwrap();
        offshoot_testkit::script(&[buggy::edit(FIX)], prompt)
    });
    let outcome = offshoot(&repo).solve(&server, ISSUE, &[ONCE, &["--no-test", "--apply"]].concat());
    assert_eq!(outcome.exits(1).says("conflicts with later changes to stats.py").stdout, "");
    assert_eq!(repo.read(FILE), mine);
}

#[test]
fn a_kill_leaves_all_of_the_patch_or_none() {
    let names: Vec<_> = (0..200).map(|number| format!("d{}/{number}.txt", number % 7)).collect();
    let repo = Repo::with_files(&names.iter().map(|name| (name.as_str(), "old\n1\n2\n3\n")).collect::<Vec<_>>());
    let offshoot = solved(&repo, [Reply::bash("sed -i s/old/new/ d*/*; rm -r d6; mkdir added; echo x > added/x.txt")]);
    let reset = || {
        repo.git(&["reset", "-q", "--hard"]);
        repo.git(&["clean", "-qfd"]);
        repo.write(&names[0], "old\n1\n2\n3\nmine\n");
    };
    let state = || repo.git(&["status", "--porcelain", "--ignored"]) + &repo.git(&["diff"]);
    reset();
    let (none, started) = (state(), Instant::now());
    offshoot.run(&["apply"]).success();
    let (duration, all) = (started.elapsed(), state());
    assert_eq!(repo.read(&names[0]), "new\n1\n2\n3\nmine\n");

    // The last kill is aimed at the short time in which files are renamed.
    let moments = crash_moments(duration).into_iter().map(Some).chain([None]);
    for moment in moments {
        reset();
        let running = offshoot.spawn(&["apply"]);
        match moment {
            Some(moment) => thread::sleep(moment),
            None => wait_until("the first change", || !repo.path().join(&names[6]).exists()),
        }
        running.kill();
        // The process that writes holds this lock until it has finished or given up.
        let turn = File::open(repo.path()).unwrap();
        turn.lock().unwrap();
        let found = state();
        drop(turn);
        assert!(found == all || found == none && moment.is_some(), "killed after {moment:?}:\n{found}");
        offshoot.run(&["apply"]).success();
        assert_eq!(state(), all);
    }
}

#[test]
fn a_runner_up_replaces_the_first_patch_and_keeps_later_edits_and_a_repeat_changes_nothing() {
    let repo = Repo::with_files(&[("a.txt", "1\n2\n3\n4\n5\n"), ("b.txt", "1\n")]);
    let offshoot = offshoot(&repo);
    fs::write(repo.beside("1.patch"), repo.patch_replacing("a.txt", "1\n", "1\nfirst\n")).unwrap();
    fs::write(repo.beside("2.patch"), repo.patch_replacing("b.txt", "1", "second")).unwrap();
    offshoot.run(&["select", "../1.patch", "../2.patch", "--no-test"]).success();
    let apply = |number| offshoot.run(&["apply", "--attempt", number]);
    apply("1").success().says("Applied to 1 file");
    repo.write("a.txt", repo.read("a.txt") + "mine\n");
    assert!(!apply("1").success().says("already applied").stderr.contains("Applied"));
    let said = apply("2").success().says("in place of").stderr;
    assert_eq!([repo.read("a.txt"), repo.read("b.txt")], ["1\n2\n3\n4\n5\nmine\n", "second\n"]);

    repo.git(&["apply", "-R", said.split("saved in ").nth(1).unwrap().trim()]);
    assert_eq!([repo.read("a.txt"), repo.read("b.txt")], ["1\nfirst\n2\n3\n4\n5\nmine\n", "1\n"]);
    apply("2").success().says("in place of");
    repo.write("b.txt", "second, and mine\n");
    apply("2").success().says("already applied");
    apply("1").exits(1).says("conflicts with later changes to b.txt");
    assert!(!repo.read("a.txt").contains("first"));
}

#[test]
fn after_a_refused_solve_the_earlier_run_must_be_named() {
    for refused in [&["solve", "Another bug", "--no-such-flag"][..], &["solve", "-f", "no-such-file"]] {
        let repo = Repo::buggy();
        let offshoot = solved(&repo, [buggy::edit(FIX)]);
        let run = offshoot.run(&["show", "--json"]).json()["run"].as_str().unwrap().to_owned();
        offshoot.run(refused).exits(2);
        offshoot.run(&["apply"]).exits(2).says(&format!("offshoot apply {run}")).says(ISSUE);
        assert!(repo.read(FILE).contains(BUG));
        offshoot.run(&["apply", &run]).success().says(&run).says(ISSUE);
    }
}

#[test]
fn a_commit_claims_only_what_was_checked_on_its_own_files_and_names_the_hooks_that_did_not_run() {
    let repo = Repo::buggy();
    let offshoot = offshoot(&repo);
    let message_after = |name: &str, between: &dyn Fn()| {
        offshoot.solve(&Server::scripted(buggy::attempt(FIX)), ISSUE, ONCE).success();
        between();
        offshoot.run(&["apply", "--branch", name]).success().says("no hook was run (pre-commit)");
        repo.git(&["log", "-1", "--format=%B", name])
    };
    repo.write(".git/hooks/pre-commit", "");
    assert!(message_after("clean", &|| ()).contains("Chosen because"));
    let moved = message_after("moved", &|| _ = repo.commit_files(&[("later.py", "x = 1\n")]));
    repo.write("helper.py", "x = 1\n");
    for message in [moved, message_after("dirty", &|| ())] {
        assert!(
            message.contains("Unverified") && !message.contains("Verified") && !message.contains("Chosen"),
            "{message}"
        );
    }
}
