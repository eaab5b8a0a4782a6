//! What an attempt finds: the checkout in all its forms, what `--setup` made, and what was running before a branch.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::sync::Arc;

use offshoot_testkit::buggy::{self, FILE, FIX, ISSUE};
use offshoot_testkit::{Offshoot, Reply, Repo, Server, git, script};

use crate::support::{BINARY, ONCE, files_under, offshoot, play, play_with};

/// Files that add up to this size. They are names of one file of 20 MB, so they take next to no space.
pub fn add_ballast(directory: &Path, megabytes: usize) {
    fs::write(directory.join("ballast"), vec![1; 20 << 20]).unwrap();
    for number in 1..megabytes / 20 {
        fs::hard_link(directory.join("ballast"), directory.join(format!("ballast{number}"))).unwrap();
    }
}

#[test]
fn a_repository_past_the_limit_is_refused_before_anything_is_copied_or_paid_for() {
    let (repo, server) = (Repo::buggy(), Server::scripted([]));
    add_ballast(repo.path(), 52_000);
    let offshoot = offshoot(&repo);
    offshoot.solve(&server, ISSUE, ONCE).exits(2).says("more than 50 GB").says("git ignores");
    assert!(server.request_count() == 0 && offshoot_sandbox::disk_usage(&offshoot.home()) < 1 << 20);
}

#[test]
fn git_works_in_a_linked_worktree_and_the_main_checkout_is_out_of_reach() {
    let repo = Repo::buggy();
    let linked = repo.beside("linked");
    repo.git(&["worktree", "add", "-q", "-b", "topic", linked.to_str().unwrap()]);
    fs::write(linked.join("staged.txt"), "staged\n").unwrap();
    git(&linked, &["add", "staged.txt"]);
    let before = files_under(&repo.beside(""));
    let steps = [
        Reply::bash("git status -sb; git log --format=%s; ls ../project"),
        buggy::edit(FIX),
        Reply::bash("git stash -q && git stash pop -q && git commit -qam x && git branch -f main && echo worked"),
    ];
    let offshoot = Offshoot::new(BINARY, &linked);
    let played = play_with(&offshoot, steps, &[]);
    played.saw(0, "## topic\nThe user's uncommitted work\nChange files").saw(0, "No such file").saw(2, "worked");
    assert!(before == files_under(&repo.beside("")));
    offshoot.run(&["apply"]).success();
    assert!(fs::read_to_string(linked.join(FILE)).unwrap().contains(FIX) && !repo.read(FILE).contains(FIX));
}

#[test]
fn git_works_in_a_submodule_from_above_and_as_the_repository_itself() {
    let (repo, library) = (Repo::buggy(), Repo::with_files(&[("lib.py", "x = 1\n")]));
    repo.git(&["-c", "protocol.file.allow=always", "submodule", "add", "-q", library.path().to_str().unwrap(), "sub"]);
    let before = files_under(repo.commit().path());
    let command =
        "echo \"[$(git status --short)]\"; echo x = 2 >sub/lib.py; git -C sub commit -qam x; git status --short";
    assert!(play(&repo, [Reply::bash(command)]).saw(0, "[]\n M sub").patch().contains("b/sub/lib.py"));
    let inside = Offshoot::new(BINARY, repo.path().join("sub"));
    let played = play_with(&inside, [Reply::bash("echo x = 2 >lib.py; git status --short")], &[]);
    assert!(played.saw(0, " M lib.py").patch().contains("b/lib.py"));
    assert!(before == files_under(repo.path()));
}

#[test]
fn a_repository_with_no_commit_a_shallow_clone_and_one_reached_by_a_link_all_work() {
    let (unborn, origin) = (Repo::named("new"), Repo::buggy());
    unborn.write(FILE, origin.commit().read(FILE));
    git(&origin.beside(""), &["clone", "-q", "--depth=1", &format!("file://{}", origin.path().display()), "shallow"]);
    symlink(origin.path(), origin.beside("link")).unwrap();
    for directory in [unborn.path().to_owned(), origin.beside("shallow"), origin.beside("link")] {
        let steps = [buggy::edit(FIX), Reply::bash("git add -A && git commit -qm mine && git log --format=%s")];
        let played = play_with(&offshoot(&origin), steps, &["-C", directory.to_str().unwrap()]);
        assert!(played.saw(1, "mine").patch().contains(FIX) && !played.results[1].contains("exit code"));
    }
}

#[test]
fn a_huge_sparse_file_costs_no_space() {
    let repo = Repo::buggy();
    fs::File::create(repo.path().join("huge")).unwrap().set_len(10 << 30).unwrap();
    let offshoot = offshoot(&repo);
    let steps = [Reply::bash("echo more >>huge"), Reply::bash("echo more >>huge; stat -c %s huge"), buggy::edit(FIX)];
    let played = play_with(&offshoot, steps, &[]);
    assert_eq!(played.saw(1, "10737418250").patch().matches("diff --git").count(), 1);
    assert!(offshoot_sandbox::disk_usage(&offshoot.home()) < 50 << 20);
}

#[test]
fn setup_runs_once_with_network_and_its_files_are_below_every_attempt() {
    let (repo, service) = (Repo::buggy(), Server::scripted([]));
    let reach = format!(": 3<>/dev/tcp/{}", service.url().replace("http://", "").replace(':', "/"));
    let setup = format!("{reach} && echo made | tee -a generated /tmp/tool >>~/tool");
    let check = format!("echo $(cat generated /tmp/tool ~/tool); ({reach}) 2>/dev/null || echo offline");
    let server = Server::scripted([Reply::bash(check), buggy::edit(FIX)]);
    let arguments = ["--strategy", "sample", "-n", "2", "--selector", "vote", "--setup", &setup];
    let patch = offshoot(&repo).solve(&server, ISSUE, &arguments).success().stdout;
    for prompt in server.prompts().iter().filter(|prompt| prompt.depth() == 1) {
        assert_eq!(prompt.results(), ["made made made\noffline\n"]);
    }
    assert!(!patch.contains("generated") && !repo.path().join("generated").exists());
    let paid = server.request_count();
    offshoot(&repo).solve(&server, ISSUE, &["--setup", "echo no luck; exit 9"]).exits(2).says("no luck");
    assert_eq!(server.request_count(), paid);
}

#[test]
fn writes_to_an_exposed_directory_stay_in_the_attempt() {
    let repo = Repo::buggy();
    fs::create_dir(repo.beside("data")).unwrap();
    fs::write(repo.beside("data/file"), "mine\n").unwrap();
    let played =
        play_with(&offshoot(&repo), [Reply::bash("echo x >>../data/file; cat ../data/file")], &["--expose", "../data"]);
    played.saw(0, "mine\nx");
    assert_eq!(fs::read_to_string(repo.beside("data/file")).unwrap(), "mine\n");
}

#[test]
fn the_user_may_go_on_working_and_is_told_if_an_attempt_could_have_seen_it() {
    let repo = Arc::new(Repo::with_files(&[(".gitignore", "small/\nlarge/\n"), ("file", "old\n")]));
    repo.write("small/file", "old\n").write("large/file", "old\n").write("large/deep/.env", "canary\n");
    add_ballast(&repo.path().join("large"), 600);
    let user = Arc::clone(&repo);
    let server = Server::model(move |prompt| {
        user.write("file", "new\n").write("small/file", "new\n").write("large/later", "");
        script(&[Reply::bash("cat file small/file large/deep/.env; echo x >large/file; echo more >>file")], prompt)
    });
    let outcome = offshoot(&repo).solve(&server, ISSUE, ONCE).success().says("large/ changed during the run");
    assert_eq!((server.results(), repo.read("large/file")), (vec!["old\nold\n".into()], "old\n".into()));
    assert!(outcome.stdout.ends_with(" old\n+more\n") && !outcome.stderr.contains("small/ changed"));
}

/// What `check` prints at the end of an attempt that ran `commands`, and then in a branch from just before it.
fn before_and_after_branching(commands: &[&str], check: &str) -> [String; 2] {
    let repo = Repo::buggy();
    let steps = [buggy::edit(FIX)].into_iter().chain(commands.iter().chain([&check]).map(Reply::bash));
    let (offshoot, server) = (offshoot(&repo), Server::scripted(Vec::from_iter(steps)));
    offshoot.solve(&server, ISSUE, &[ONCE, &["--no-test"]].concat()).success();
    let first = server.results().pop().unwrap();
    offshoot.run(&["retry", "--from", &format!("1:{}", commands.len() + 2)]).success();
    [first, server.prompts().last().unwrap().results().last().unwrap().to_string()]
}

#[test]
fn a_branch_has_its_parents_processes_under_the_same_ids_and_its_parents_files() {
    let commands = [
        "for n in 1 2 3; do /bin/true; done",
        "echo once | tee -a /tmp/log >>notes; echo 1 | tee /tmp/state /tmp/gone >.env; sleep 600 & echo $! >/tmp/pid",
        "echo 2 | tee /tmp/state >.env; rm /tmp/gone",
        "sleep 601 & echo $! >/tmp/stopped",
        "kill -9 $(cat /tmp/stopped); while kill -0 $(cat /tmp/stopped); do sleep 0.01; done",
    ];
    let check = "ls /tmp/gone; cat /tmp/log notes /tmp/state .env /tmp/pid /proc/$(cat /tmp/pid)/comm
        cat /proc/[0-9]*/comm 2>/dev/null | grep -c sleep";
    let [parent, branch] = before_and_after_branching(&commands, check);
    assert!(parent.contains("once\nonce\n2\n2\n") && parent.ends_with("sleep\n1\n"), "{parent}");
    assert_eq!(branch, parent);
}

#[test]
fn servers_answer_in_a_branch_at_the_address_that_they_announce() {
    let serve = "rm -f /tmp/port; python3 -c '
import socket, time
servers = socket.create_server((\"127.0.0.1\", 0)), socket.create_server(\"/tmp/socket\", family=socket.AF_UNIX)
open(\"/tmp/port\", \"w\").write(str(servers[0].getsockname()[1]))
time.sleep(600)' & until test -s /tmp/port; do sleep 0.02; done";
    let check = "test -S /tmp/socket && : 3<>/dev/tcp/127.0.0.1/$(cat /tmp/port) && echo answers";
    assert_eq!(before_and_after_branching(&[serve], check), ["answers\n"; 2]);
}

#[test]
fn the_model_is_told_of_a_process_that_could_not_be_started_again() {
    let [parent, branch] = before_and_after_branching(&["mkdir /tmp/once && { sleep 600 & }"], "echo next");
    assert!(parent == "next\n" && branch.contains("no longer running"), "{branch}");
}
