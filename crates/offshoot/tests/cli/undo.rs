//! `undo`, and that no mix of it with `apply` and `refine` loses an edit of the user's.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use fastrand::Rng;
use offshoot_testkit::{Offshoot, Repo, Server};

use crate::refine::obey;
use crate::select::save;
use crate::support::{ONCE, files_under, offshoot};

fn working_files(repo: &Repo) -> BTreeMap<PathBuf, Vec<u8>> {
    let mut files = files_under(repo.path());
    files.retain(|path, _| !path.starts_with(repo.path().join(".git")));
    files
}

#[test]
fn every_kind_of_change_is_taken_back_and_later_edits_stay() {
    let names = ["deleted", "old/name", "mode", "binary"];
    let repo = Repo::with_files(&names.map(|name| (name, format!("{name}\0"))));
    repo.commit_files(&[("crlf.txt", "1\r\n2\r\n3\r\n4\r\n")]);
    let commands = r"`sed -i s/1/one/ crlf.txt; rm deleted; mkdir new; mv old/name new; chmod +x mode; printf '\0\1' >binary; ln -s mode link`";
    let offshoot = offshoot(&repo);
    offshoot.solve(&Server::model(obey), commands, &[ONCE, &["--no-test", "--apply"]].concat()).success();
    repo.write("crlf.txt", repo.read("crlf.txt") + "mine\r\n");
    offshoot.run(&["undo"]).success().says("from 7 files");
    assert_eq!(repo.git(&["status", "--porcelain", "--ignored"]), " M crlf.txt\n");
    assert_eq!(repo.read("crlf.txt"), "1\r\n2\r\n3\r\n4\r\nmine\r\n");
    assert!(!repo.path().join("new").exists());
    offshoot.run(&["undo"]).exits(1).says("nothing to undo");
    offshoot.run(&["apply"]).success().says("Applied to 7 files");
}

#[test]
fn runs_are_undone_latest_first_or_by_name_and_an_overlap_changes_nothing() {
    let repo = Repo::with_files(&[("a.py", "a = 1\n"), ("b.py", "b = 1\n"), ("c.py", "c = 1\n")]);
    let offshoot = offshoot(&repo);
    let runs = ["a.py", "b.py", "c.py"].map(|file| {
        let patch = save(&repo, "given.patch", repo.patch_replacing(file, "1", "2"));
        offshoot.run(&["select", &patch, "--no-test", "--apply", "--json"]).success().json()["run"].clone()
    });
    let before = working_files(repo.write("c.py", "c = 3\n"));
    offshoot.run(&["undo"]).exits(1).says("later edits to c.py overlap");
    assert_eq!(working_files(&repo), before);
    offshoot.run(&["undo", runs[0].as_str().unwrap()]).success();
    assert_eq!([repo.read("a.py"), repo.read("b.py")], ["a = 1\n", "b = 2\n"]);
    repo.git(&["checkout", "c.py"]);
    offshoot.run(&["undo"]).success().says("no longer has");
    assert_eq!(repo.commit().read("b.py"), "b = 2\n");
    offshoot.run(&["undo"]).success();
    assert_eq!(repo.read("b.py"), "b = 1\n");
}

#[test]
fn a_patch_that_was_stashed_during_one_undo_is_taken_back_by_the_next() {
    let repo = Repo::with_files(&[("a.py", "a = 1\n")]);
    let (offshoot, patch) = (offshoot(&repo), save(&repo, "given.patch", repo.patch_replacing("a.py", "1", "2")));
    offshoot.run(&["select", &patch, "--no-test", "--apply"]).success();
    repo.git(&["stash"]);
    offshoot.run(&["undo"]).success().says("no longer has");
    repo.git(&["stash", "pop"]);
    offshoot.run(&["undo"]).success();
    assert_eq!(repo.read("a.py"), "a = 1\n");
    offshoot.run(&["undo"]).exits(1).says("nothing to undo");
}

const FILES: [&str; 3] = ["a.txt", "b.txt", "c.txt"];
const LINES: usize = 24;

/// A user who edits the checkout at random between commands, and remembers what they did.
struct User {
    repo: Repo,
    offshoot: Offshoot,
    random: Rng,
    written: Vec<(PathBuf, String)>,
    removed: Vec<(PathBuf, String)>,
    attempts: usize,
    /// All that happened, for a failure's message and to show that each case came up.
    log: String,
}

impl User {
    /// A request whose command makes a line or two that start with "patch".
    fn request(&mut self) -> String {
        let (file, line, mark) = (FILES[self.random.usize(..3)], self.random.usize(1..LINES), self.random.u32(..));
        match self.random.u8(..6) {
            0 => format!("Add a file. `echo patch{mark} > {mark}.txt`"),
            1 => format!("Correct it. `sed -i 's/^patch.*/patch{mark}/' *.txt; echo patch{mark} >> {file}`"),
            2 => format!("Insert. `sed -i '{line}i patch{mark}' {file}`"),
            _ => format!("Replace. `sed -i '{line}c patch{mark}' {file}`"),
        }
    }

    fn edit(&mut self) {
        let (path, bytes) = self.random.choice(working_files(&self.repo)).unwrap();
        let mut lines: Vec<_> = String::from_utf8(bytes).unwrap().lines().map(str::to_owned).collect();
        let patched = lines.iter().position(|line| line.starts_with("patch")).filter(|_| self.random.u8(..3) == 0);
        let (at, mine) = (patched.unwrap_or(self.random.usize(..lines.len())), format!("mine{}", self.random.u32(..)));
        self.log += &format!("edit {} at {at}: {mine}\n", path.display());
        if lines[at].starts_with("mine") || self.random.bool() {
            lines.insert(at, mine.clone());
        } else {
            let old = std::mem::replace(&mut lines[at], mine.clone());
            self.removed.extend(old.starts_with("line").then(|| (path.clone(), old)));
        }
        fs::write(&path, lines.join("\n") + "\n").unwrap();
        self.written.push((path, mine));
    }

    /// Gives what the command said, if it succeeded.
    fn run(&mut self, arguments: &[&str]) -> Option<String> {
        let (before, outcome) = (working_files(&self.repo), self.offshoot.run(arguments));
        self.log += &format!("{arguments:?}\n{}", outcome.stderr);
        let (after, log) = (working_files(&self.repo), &self.log);
        assert!(outcome.code == Some(0) || outcome.code == Some(1) && after == before, "{log}");
        let has = |(path, line): &(PathBuf, String)| {
            after.get(path).is_some_and(|text| String::from_utf8_lossy(text).lines().any(|it| it == line))
        };
        assert!(self.written.iter().all(has) && !self.removed.iter().any(has), "{log}");
        (outcome.code == Some(0)).then_some(outcome.stderr)
    }

    fn act(&mut self) {
        match self.random.u8(..12) {
            0..3 => self.edit(),
            3 => _ = self.repo.commit(),
            4..6 => _ = self.run(&["undo"]),
            6..9 => {
                let (request, is_applied) = (self.request(), self.random.u8(..4) > 0);
                self.run(&["refine", &request, if is_applied { "--apply" } else { "--json" }]);
                self.attempts += 1;
            }
            _ => {
                let (before, number) = (working_files(&self.repo), self.random.usize(1..=self.attempts).to_string());
                let apply = ["apply", "--attempt", &number];
                let said = self.run(&apply).unwrap_or_default();
                if said.contains("Applied to") && !said.contains("in place of") {
                    let after = working_files(&self.repo);
                    assert!(self.run(&["undo"]).is_some() && working_files(&self.repo) == before, "{}", self.log);
                    assert!(self.run(&apply).is_some() && working_files(&self.repo) == after, "{}", self.log);
                }
            }
        }
    }
}

/// `OFFSHOOT_SEEDS` asks for a longer campaign.
#[test]
fn no_mix_of_apply_refine_undo_and_runner_ups_loses_an_edit() {
    let (server, mut logs) = (Server::model(obey), String::new());
    for seed in 0..std::env::var("OFFSHOOT_SEEDS").map_or(3, |count| count.parse().unwrap()) {
        let text: String = (0..LINES).map(|number| format!("line{number}\n")).collect();
        let repo = Repo::with_files(&FILES.map(|file| (file, &text)));
        let (offshoot, random, log) = (offshoot(&repo), Rng::with_seed(seed), format!("seed {seed}\n"));
        let mut user = User { repo, offshoot, random, written: Vec::new(), removed: Vec::new(), attempts: 2, log };
        let [first, second] = [user.request(), user.request()];
        let issue = format!("Change {}. {first}", FILES.join(", "));
        user.offshoot.solve(&server, &issue, &[ONCE, &["--no-test", "--apply"]].concat()).success();
        user.run(&["retry", "--from", "1:1", "--hint", &second]);
        (0..24).for_each(|_| user.act());
        while user.run(&["undo"]).is_some() {}
        let is_patched = |text: &Vec<u8>| String::from_utf8_lossy(text).contains("patch");
        let is_stuck = user.log.lines().last().unwrap().contains("overlap");
        assert!(is_stuck || !working_files(&user.repo).values().any(is_patched), "{}", user.log);
        logs += &user.log;
    }
    for case in ["on top of", "in place of", "Took back", "overlap the patch", "conflicts with later changes"] {
        assert!(logs.contains(case), "no seed led to {case:?}");
    }
}
