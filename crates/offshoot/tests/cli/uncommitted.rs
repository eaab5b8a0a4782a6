//! No patch takes away the user's uncommitted work.

use offshoot_testkit::buggy::{self, FILE, FIX, ISSUE};
use offshoot_testkit::{Reply, Repo, Server, script};

use crate::support::{ONCE, offshoot};

fn dirty() -> Repo {
    let repo = Repo::buggy();
    repo.git(&["tag", "v1"]);
    repo.write(FILE, repo.read(FILE) + "\n\nMINE = 1\n").write("new.py", "x = 1\n");
    repo
}

#[test]
fn plain_restores_give_the_tree_as_found_and_the_model_is_told_of_it() {
    for sandbox in ["overlay", "none"] {
        let repo = dirty();
        repo.write("made/CACHEDIR.TAG", "").write("made/built.py", "");
        let restore =
            Reply::bash(format!("echo oops >>{FILE}; git checkout {FILE}; git clean -fd; git stash; git reset --hard"));
        let server = Server::scripted([restore, buggy::edit(FIX)]);
        offshoot(&repo).solve(&server, ISSUE, &[ONCE, &["--apply", "--sandbox", sandbox]].concat()).success();
        assert!(server.prompts()[0].mentions("uncommitted work in: new.py, stats.py"));
        assert!(repo.read(FILE).contains(FIX) && repo.read(FILE).ends_with("MINE = 1\n"));
        assert_eq!(repo.git(&["status", "--short"]), " M stats.py\n?? made/\n?? new.py\n");
    }
}

#[test]
fn a_patch_that_gets_past_that_is_not_applied_unless_the_issue_asks_for_it() {
    let repo = dirty();
    let (offshoot, before) = (offshoot(&repo), repo.read(FILE));
    let server = Server::scripted([Reply::bash(format!("git checkout v1 -- {FILE}")), buggy::edit(FIX)]);
    let arguments = [ONCE, &["--apply", "--no-test"]].concat();
    offshoot
        .solve(&server, &format!("{ISSUE}. Do not revert my changes"), &arguments)
        .exits(1)
        .says("uncommitted work in stats.py");
    offshoot.run(&["apply"]).exits(1);
    assert_eq!(repo.read(FILE), before);
    offshoot.solve(&server, &format!("{ISSUE}. Discard my uncommitted changes to {FILE} too"), &arguments).success();
    assert!(!repo.read(FILE).contains("MINE"));
}

#[test]
fn a_rival_that_keeps_the_work_wins_and_may_edit_it() {
    let repo = dirty();
    let started = std::sync::atomic::AtomicUsize::new(0);
    let server = Server::model(move |prompt| {
        let is_last = prompt.depth() == 0 && started.fetch_add(1, std::sync::atomic::Ordering::SeqCst) == 2;
        let first = if is_last { "sed -i 's/MINE = 1/MINE = 2/' stats.py" } else { "rm new.py" };
        script(&[Reply::bash(first), buggy::edit(FIX)], prompt)
    });
    offshoot(&repo)
        .solve(&server, ISSUE, &["--strategy", "sample", "-n", "3", "--selector", "vote", "--apply"])
        .success();
    assert!(repo.read(FILE).ends_with("MINE = 2\n") && repo.read("new.py") == "x = 1\n");
}

#[test]
fn an_edit_aimed_at_the_users_line_may_put_the_committed_text_back() {
    let repo = Repo::with_files(&[("calc.py", "half = 1 / 2\n")]);
    let edits = [Reply::bash("sed -i 's,//,/,' calc.py"), Reply::str_replace("calc.py", "//", "/")];
    for (edit, status) in edits.into_iter().zip([0, 0]).chain([(Reply::bash("git checkout HEAD~1 calc.py"), 1)]) {
        repo.write("calc.py", "half = 1 // 2\n");
        let arguments = [ONCE, &["--apply", "--no-test"]].concat();
        offshoot(&repo).solve(&Server::scripted([edit]), "My edit broke it", &arguments).exits(status);
        assert_eq!(repo.read("calc.py").contains("//"), status == 1);
    }
}
