//! The patch is what the attempt changed in the tree as found, whatever it did to git.

use std::sync::Barrier;

use offshoot_testkit::buggy::{self, FILE, FIX};
use offshoot_testkit::{Reply, Repo, Server, script};

use crate::support::{ONCE, Played, offshoot, play, play_with, unique_sleep};

const COMMIT: &str = "git -c user.name=a -c user.email=a@b commit -q";

/// Applies the patch, and returns git's short status.
fn status_after(repo: &Repo, played: &Played) -> String {
    repo.apply(played.patch()).git(&["status", "--porcelain", "--untracked-files=all"])
}

#[test]
fn new_removed_renamed_and_executable_files_are_included() {
    let repo = Repo::with_files(&[("gone", "1\n"), ("old", "2\n"), ("run", "3\n")]);
    let commands =
        "rm gone; mv old new; chmod +x run; mkdir 'a b'; echo x=1 > 'a b/é\"q.py'; touch empty.py; ln -s run l";
    let played = play(&repo, [Reply::bash(commands)]);
    let expected = " D gone\n D old\n M run\n?? \"a b/\\303\\251\\\"q.py\"\n?? empty.py\n?? l\n?? new\n";
    assert_eq!(status_after(&repo, &played), expected);
}

#[test]
fn what_the_attempt_does_to_git_does_not_matter() {
    for command in [&format!("{COMMIT} -am x"), "git checkout -qb other; git add -A", "rm -rf .git"] {
        let repo = Repo::buggy();
        let played = play(&repo, [buggy::edit(FIX), Reply::bash(format!("{command} && echo worked"))]);
        assert_eq!(status_after(&repo, played.saw(1, "worked")), " M stats.py\n", "{command}");
    }
}

#[test]
fn uncommitted_work_is_part_of_the_base() {
    let repo = Repo::buggy();
    repo.write(FILE, repo.read(FILE) + "# mine\n").write("build/lib/old.py", "x = 1\n").write(".gitignore", "*.pyc\n");
    let played = play(&repo, [Reply::bash("cat stats.py build/lib/old.py"), buggy::edit(FIX)]);
    played.saw(0, "# mine\nx = 1");
    assert_eq!(played.patch().matches("diff --git").count(), 1, "{}", played.patch());
    assert!(repo.apply(played.patch()).read(FILE).ends_with("# mine\n"));
}

#[test]
fn build_products_and_huge_files_are_left_out_and_listed() {
    let repo = Repo::with_files(&buggy::FILES[1..]);
    let litter =
        "cp /bin/true program; truncate -s 10G huge; python3 -m compileall -q stats.py; echo x > /tmp/scratch.py";
    let played = play(&repo, [Reply::bash(litter), buggy::edit(FIX)]);
    assert_eq!(status_after(&repo, &played), " M stats.py\n");
    let left_out = played.candidate["left_out"].to_string();
    assert!(left_out.contains("program") && left_out.contains("huge"), "{left_out}");
}

#[test]
fn a_tracked_binary_and_a_large_change_arrive_whole() {
    let repo = Repo::with_files(&[("logo.png", &b"\x89PNG\0\x01"[..]), ("table.txt", b"0\n")]);
    let played = play(&repo, [Reply::bash(r"printf '\211PNG\0\2' > logo.png; seq 700000 > table.txt")]);
    assert_eq!(repo.apply(played.patch()).read_bytes("logo.png"), b"\x89PNG\0\x02");
    assert_eq!(repo.read("table.txt").lines().count(), 700_000);
}

#[test]
fn an_edit_that_is_taken_back_leaves_no_patch() {
    let played = play(&Repo::buggy(), [buggy::edit(FIX), Reply::bash("git checkout stats.py")]);
    assert_eq!(played.patch(), "");
}

#[test]
fn ignored_files_are_there_and_filters_do_not_run() {
    let repo = Repo::with_files(&[(".gitignore", "local.cfg\n"), ("data.bin", "working bytes\n")]);
    repo.write("local.cfg", "ignored settings\n").write(".gitattributes", "*.bin filter=lfs\n").commit();
    for (key, value) in [("required", "true"), ("clean", "no-such-lfs"), ("smudge", "no-such-lfs")] {
        repo.git(&["config", &format!("filter.lfs.{key}"), value]);
    }
    let played = play(&repo, [Reply::bash("cat local.cfg data.bin; echo more | tee -a local.cfg >> data.bin")]);
    played.saw(0, "ignored settings\nworking bytes");
    assert!(played.patch().ends_with(" working bytes\n+more\n") && !played.patch().contains("local.cfg"));
}

#[test]
fn submodules_are_filled_and_edits_in_them_are_included() {
    let (repo, library) = (Repo::buggy(), Repo::with_files(&[("lib.py", "x = 1\n")]));
    repo.git(&["-c", "protocol.file.allow=always", "submodule", "add", "-q", library.path().to_str().unwrap(), "sub"]);
    let played = play(repo.commit(), [Reply::str_replace("sub/lib.py", "1", "2")]);
    assert_eq!(repo.apply(played.patch()).read("sub/lib.py"), "x = 2\n");
}

#[test]
fn new_files_go_by_the_attempts_ignore_rules_and_the_users_private_files_by_the_users() {
    let repo = Repo::with_files(&[(".gitignore", "*.log\nlocal.cfg\n")]);
    repo.write("local.cfg", "private\n");
    let steps = ["echo x | tee fixture.log output.tmp >>local.cfg", "echo '*.tmp' >.gitignore"].map(Reply::bash);
    let played = play(&repo, steps);
    let files: Vec<_> = played.patch().lines().filter(|line| line.starts_with("+++")).collect();
    assert_eq!(files, ["+++ b/.gitignore", "+++ b/fixture.log"]);
}

#[test]
fn a_scratch_script_and_a_large_patch_are_pointed_out() {
    let repo = Repo::buggy();
    repo.write("table.txt", (0..400_000).map(|line| format!("{line}\n")).collect::<String>()).commit();
    // Every other line changes and the rest are shuffled, which is the slowest case for a diff.
    let rewrite = "sed '1~2s/$/ changed/' table.txt | shuf -o table.txt --random-source=<(yes)";
    let server = Server::scripted([buggy::edit(FIX), Reply::bash(format!("echo 1 >reproduce.py; {rewrite}"))]);
    let outcome = offshoot(&repo).solve(&server, buggy::ISSUE, &[ONCE, &["--no-test"]].concat()).success();
    let patch = outcome.says("reproduce.py (scratch, ignored").says("generated files").stdout;
    assert_eq!(repo.apply(patch).read("table.txt").matches("changed").count(), 200_000);
}

#[test]
fn the_model_is_offered_a_place_for_scratch_and_json_names_what_it_left_elsewhere() {
    let server = Server::scripted([buggy::edit(FIX), Reply::bash("echo 1 | tee /tmp/check.py >reproduce.py")]);
    let arguments = [ONCE, &["--no-test", "--json"]].concat();
    let result = offshoot(&Repo::buggy()).solve(&server, buggy::ISSUE, &arguments).success().json();
    assert!(server.prompts()[0].mentions("scratch files in /tmp"));
    assert_eq!(result["candidates"][0]["left_out"], serde_json::json!(["reproduce.py"]));
    assert!(!result["patch"].as_str().unwrap().contains("check.py"));
    assert!(!result["patch"].as_str().unwrap().contains("reproduce.py"));
}

#[test]
fn attempts_at_the_same_time_share_no_stash_no_files_and_no_processes() {
    let (repo, sleep, arrived) = (Repo::buggy(), unique_sleep(), Barrier::new(8));
    let server = Server::model(move |prompt| {
        if prompt.depth() == 1 {
            arrived.wait();
        }
        let own = prompt.index;
        let stash = format!("echo {own} | tee /tmp/own >>{FILE}; git stash -q; {sleep} & echo $! >/tmp/pid");
        let others = "$(git stash list | wc -l) $(cat /proc/[0-9]*/comm 2>/dev/null | grep -c sleep)";
        let check = format!("echo {others}; kill -9 -1; git stash pop -q; tail -1 {FILE} | cmp - /tmp/own");
        script(&[Reply::bash(stash), Reply::bash(check)], prompt)
    });
    let arguments = ["--strategy", "sample", "--selector", "vote", "-n", "8", "-j", "8", "--no-test"];
    offshoot(&repo).solve(&server, buggy::ISSUE, &arguments).success();
    let last: Vec<_> =
        server.prompts().iter().filter_map(|prompt| Some(prompt.results().get(1)?.to_string())).collect();
    assert_eq!(last, ["1 1\n"; 8]);
}

fn patched_paths(played: &Played) -> Vec<&str> {
    played.patch().lines().filter_map(|line| line.strip_prefix("diff --git a/")?.split(' ').next()).collect()
}

#[test]
fn an_ignored_new_file_is_in_the_patch_if_the_fix_needs_it() {
    let repo = Repo::with_files(&[
        (".gitignore", "lib/\nbuild/\n*.json\n*.log\n"),
        ("shop/cart.py", "x = 1\n"),
        ("src/app.ts", "1\n"),
    ]);
    let commands = r#"mkdir -p shop/lib build/lib/shop lib; touch shop/lib/__init__.py
        echo 'from shop.lib.maths import half; LOG = "run.log"' >>shop/cart.py
        echo 'from . import exact; open("rates.json")' >shop/lib/maths.py; echo 'y = 2' >shop/lib/exact.py
        echo {} | tee shop/rates.json unused.json run.log; echo 'z = 3' >shop/lib/unused.py
        cp shop/cart.py build/lib/shop; echo '// lib app' | tee -a src/app.ts >lib/app.js"#;
    let played = play(&repo, [Reply::bash(commands)]);
    let needed = [
        "shop/cart.py",
        "shop/lib/__init__.py",
        "shop/lib/exact.py",
        "shop/lib/maths.py",
        "shop/rates.json",
        "src/app.ts",
    ];
    assert_eq!(patched_paths(&played), needed);
    assert_eq!(played.candidate["left_out"], serde_json::json!(["run.log", "shop/lib/unused.py", "unused.json"]));

    repo.commit_files(&[("shop/cart.py", "from shop.lib import maths\n")]);
    let played = play(&repo, [Reply::bash("mkdir shop/lib; echo 'x = 1' >shop/lib/maths.py")]);
    assert_eq!(patched_paths(&played), ["shop/lib/maths.py"]);
}

#[test]
fn scratch_is_left_out_on_positive_evidence_only() {
    let scratch =
        ["debug.py", "out.log", "reproduce_issue.py", "stats.py.bak", "stats.py~", "stats_old.py", "test_output.txt"];
    let kept = [
        "debug_hook.py",
        "empty.log",
        "helpers.py",
        "pkg/debug.py",
        "tests/expected.out",
        "tests/test_repro.py",
        "tmp_dirs.py",
    ];
    let commands = format!(
        "mkdir pkg; echo 'print(1)' | tee {} {}; : >empty.log; echo 'def f(): pass' >tmp_dirs.py; echo 'import debug_hook' >>{FILE}",
        scratch.join(" "),
        kept.join(" ")
    );
    let played = play(&Repo::buggy(), [Reply::bash(commands)]);
    assert_eq!(Vec::from_iter(patched_paths(&played).into_iter().filter(|path| *path != FILE)), kept);
    assert_eq!(played.candidate["left_out"], serde_json::json!(scratch));
}

#[test]
fn the_setup_commands_edits_stay_out_of_a_file_that_the_attempt_edits_too() {
    let repo = Repo::with_files(&[("a.txt", "1\n2\n3\n"), ("b.txt", "1\n2\n")]);
    let setup = "sed -i 's/1/one/; $a setup' a.txt b.txt; echo setup >made.txt";
    let steps =
        [Reply::bash("sed -i 's/2/two/; s/3/three/' a.txt; git checkout b.txt; echo more | tee -a b.txt made.txt")];
    let played = play_with(&offshoot(&repo), steps, &["--setup", setup]);
    repo.apply(played.patch());
    assert_eq!([repo.read("a.txt"), repo.read("b.txt")], ["1\ntwo\nthree\n", "1\n2\nmore\n"]);
    assert_eq!(played.candidate["left_out"], serde_json::json!(["made.txt"]));
}

#[test]
fn a_patch_that_is_already_applied_does_not_move_into_similar_code() {
    let body = "    a = 1\n    b = 2\n    c = 3\n    return wrong\n    d = 4\n    e = 5\n    f = 6\n";
    for opening in ["", "    x = 0\n    y = 0\n"] {
        let text = format!(
            "import os\n\n\ndef first():\n{opening}{}\n\ndef second():\n{opening}{0}",
            &body[if opening.is_empty() { 20 } else { 0 }..]
        );
        let repo = Repo::with_files(&[("m.py", &text)]);
        let patch = repo.write("m.py", text.replacen("wrong", "right", 1)).git(&["diff"]);
        std::fs::write(repo.commit().beside("fix.patch"), patch).unwrap();
        let outcome = offshoot(&repo).run(&["select", "../fix.patch", "--no-test"]);
        assert!(outcome.stdout.is_empty() && outcome.stderr.contains("already applied"), "{}", outcome.stderr);
    }
}
