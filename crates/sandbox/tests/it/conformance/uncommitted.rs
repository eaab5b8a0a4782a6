//! Random git commands, in attempts on random dirty checkouts.

use std::collections::BTreeMap;
use std::fs;

use offshoot_sandbox::{Backend, Sandbox};
use offshoot_testkit::{Repo, git};

use super::{Fixture, PATIENCE, fresh};

const FILES: [&str; 6] = ["a.txt", "b c.txt", "d/e.crlf", "d/f.rot", "g.id", "sub/h.txt"];
const PLAIN: [&str; 12] = [
    "git checkout -- F",
    "git restore F",
    "git restore --staged --worktree .",
    "git checkout .",
    "git stash",
    "git stash -u",
    "git reset --hard",
    "git clean -fd",
    "git clean -ffd",
    "git switch -fC other",
    "git checkout -f HEAD",
    "git submodule update -f",
];
const FROM_HISTORY: [&str; 9] = [
    "git checkout v1 -- F",
    "git restore --source=HEAD~1 F",
    "git reset --hard v1",
    "git reset --hard HEAD~1",
    "git switch -f old",
    "git reset HEAD~1; git stash -u",
    "git reset v1; git clean -fd",
    "git revert -n HEAD",
    "git commit -am mine; git checkout -f v1",
];

/// A checkout with history, conversions and a submodule.
fn committed(fixture: &Fixture, random: &mut fastrand::Rng) {
    let (repo, library) = (&fixture.repo, Repo::with_files(&[("h.txt", text("h", 0))]));
    repo.git(&["config", "core.autocrlf", ["false", "true", "input"][random.usize(..3)]]);
    for side in ["clean", "smudge"] {
        repo.git(&["config", &format!("filter.rot.{side}"), "tr a-zA-Z n-za-mN-ZA-M"]);
    }
    let rules = ["*.crlf text eol=crlf\n", "*.rot filter=rot\n", "*.id ident\n", "* text=auto\n"];
    repo.write(".gitattributes", rules.into_iter().filter(|_| random.bool()).collect::<String>());
    repo.git(&["-c", "protocol.file.allow=always", "submodule", "add", "-q", library.path().to_str().unwrap(), "sub"]);
    for version in 0..2 {
        FILES[..5].iter().for_each(|name| _ = repo.write(name, text(name, version)));
        repo.commit().git(&if version == 0 { ["tag", "v1", "HEAD"] } else { ["branch", "old", "v1"] });
    }
    FILES[..5].iter().for_each(|name| fs::remove_file(repo.path().join(name)).unwrap());
    repo.git(&["checkout", "."]);
    repo.write("a.txt", "stashed\n").git(&["stash"]);
    random.bool().then(|| repo.git(&["pack-refs", "--all"]));
}

fn text(name: &str, version: u8) -> String {
    (0..12).map(|line| format!("{name} line {line} {}\n", if line % 5 == 2 { version } else { 9 })).collect::<String>()
        + "$Id$\n"
}

/// Each piece of the user's work has the word MINE in it, but for removed lines, which are returned by file.
fn make_dirty(repo: &Repo, random: &mut fastrand::Rng) -> BTreeMap<String, String> {
    let mut removed = BTreeMap::new();
    for name in FILES {
        let (text, at) = (repo.read(name), random.usize(4..12));
        let mut lines: Vec<String> = text.split_inclusive('\n').map(String::from).collect();
        match random.u8(..6) {
            0 => lines[at] = format!("MINE {}", lines[at]),
            1 => lines.insert(at, format!("MINE, new in {name}\n")),
            2 => {
                _ = removed.insert(
                    name.to_owned(),
                    lines.remove(at).split(' ').rev().nth(1).map(|it| format!("line {it} ")).unwrap(),
                )
            }
            _ => continue,
        }
        repo.write(name, lines.concat());
        let (directory, file) = name.strip_prefix("sub/").map_or(("", name), |file| ("sub", file));
        match random.u8(..5) {
            0 => _ = git(&repo.path().join(directory), &["add", file]),
            1 => _ = git(&repo.path().join(directory), &["update-index", "--assume-unchanged", file]),
            _ => {}
        }
    }
    for name in ["new.txt", "d/new/file.txt", "sub/new.txt"].into_iter().filter(|_| random.bool()) {
        repo.write(name, format!("MINE, all of {name}\r\n"));
    }
    removed
}

fn run_some(sandbox: &mut Sandbox, commands: &[&str], random: &mut fastrand::Rng) -> String {
    let mut one = || {
        let (command, file) = (commands[random.usize(..commands.len())], FILES[random.usize(..5)]);
        let inside = if random.u8(..5) == 0 { "cd sub; " } else { "" };
        format!("({inside}{}); ", command.replace(" F", &format!(" '{file}'")))
    };
    let script = [one(), one(), one()].concat();
    sandbox.run(&script, PATIENCE).unwrap();
    script
}

/// `OFFSHOOT_SEEDS` asks for a longer campaign.
pub fn no_git_command_loses_it(fixture: Fixture) {
    let backend = fixture.options.chosen_backend();
    let seeds = std::env::var("OFFSHOOT_SEEDS")
        .map_or(if backend == Backend::Docker { 2 } else { 8 }, |it| it.parse().unwrap());
    for seed in 0..seeds {
        let (fixture, mut random) = (Fixture::new(backend), fastrand::Rng::with_seed(seed));
        committed(&fixture, &mut random);
        let removed = make_dirty(&fixture.repo, &mut random);
        let (status, workspace) = (fixture.repo.git(&["status", "--short", "--branch"]), fixture.open());

        let mut sandbox = fresh(&workspace);
        super::run(&mut sandbox, "echo oops | tee -a *.txt *.id d/*.* sub/*.txt >stray");
        let script = run_some(&mut sandbox, &PLAIN, &mut random);
        super::run(&mut sandbox, "git checkout .; git clean -fd; git -C sub checkout .");
        super::run(&mut sandbox, "! git log --all -p | grep stashed");
        assert_eq!(sandbox.changes().unwrap().files, [], "seed {seed}: {script}");

        for _ in 0..3 {
            drop(sandbox);
            sandbox = fresh(&workspace);
            let script = run_some(&mut sandbox, &[&PLAIN[..], &FROM_HISTORY].concat(), &mut random);
            super::run(&mut sandbox, "sed -i '1s/^/fixed /' a.txt; true");
            let changes = sandbox.changes().unwrap().files;
            let lost = workspace.lost_work(&changes);
            for change in &changes {
                let [before, after] = [&change.before, &change.after]
                    .map(|it| it.as_ref().map(|blob| String::from_utf8_lossy(&blob.bytes)).unwrap_or_default());
                let is_back = removed.get(&change.path).is_some_and(|line| after.contains(line));
                let loses = is_back || before.contains("MINE") && !after.contains("MINE");
                assert!(!loses || lost.contains(&change.path), "seed {seed}: {script}\n{before}\n{after}");
                let is_only_the_fix = after.strip_prefix("fixed ") == Some(&before);
                assert!(!is_only_the_fix || !lost.contains(&change.path), "seed {seed}: {script}");
            }
        }
        drop(sandbox);
        assert_eq!(fixture.repo.git(&["status", "--short", "--branch"]), status, "seed {seed}");
    }
}

pub fn writing_over_it_loses_it_and_a_rewrite_does_not(fixture: Fixture) {
    let repo = &fixture.repo;
    repo.write("NOTES.md", "- call the supplier\n- order parts\n").write("page.html", "<p>Some old words</p>\n");
    repo.write("test_a.py", "from calc import mean\ndef test_mine():\n    assert mean([4, 4]) == 4\n");
    repo.write("calc.py", "def mean(x):\n    total = 0\n    for it in x:\n        total += it\n    return total\n");
    repo.write("tool/a.py", "a = 1\n");
    for arguments in ["init -q", "add .", "-c user.name=a -c user.email=a@b commit -qm a"] {
        git(&repo.path().join("tool"), &Vec::from_iter(arguments.split(' ')));
    }
    let workspace = fixture.open().for_issue("rollback() should discard uncommitted changes. page.html is wrong");
    for (command, lost) in [
        ("echo Fixed. >NOTES.md", "NOTES.md"),
        (": >calc.py", "calc.py"),
        (r"printf 'from calc import mean\ndef test_b():\n    assert mean([1, 2]) == 1.5\n' >test_a.py", "test_a.py"),
        ("git clean -ffdx", "tool/a.py"),
        (r"printf 'def mean(values):\n    return statistics.fmean(values)\n' >calc.py", ""),
        ("echo '<h1>Quite new</h1>' >page.html; mv NOTES.md PLAN.md; echo 'a = 2' >tool/a.py", ""),
        ("sed -i s/mine/equal/ test_a.py; echo '- done' >>NOTES.md", ""),
    ] {
        let mut sandbox = fresh(&workspace);
        super::run(&mut sandbox, command);
        assert_eq!(workspace.lost_work(&sandbox.changes().unwrap().files).join(" "), lost, "{command}");
    }
}
