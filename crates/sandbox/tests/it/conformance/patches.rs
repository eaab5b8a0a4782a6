//! A patch applied to the base gives the attempt's tree, whoever applies it.

use std::path::Path;
use std::process::Command;

use fastrand::Rng;
use offshoot_sandbox::{Backend, patch};

use super::{Fixture, PATIENCE, fresh, refork, run};

/// As bash reads them.
const NAMES: &[&str] = &["0", "1", "top", "'a b'", "é\\\"q", r"$'tab\t\351'", "'end '", "b"];
/// As `printf` reads them.
const PIECES: &[&str] =
    &[r"line\n", r"line\n", r"other\n", r"\n", r"crlf\r\n", r"\r", "open", r"\055- a/b\n", r"++ b/c\n", r"\\ No\n"];
const NOT_TEXT: &[&str] = &[r"caf\351\n", r"\0"];

/// What git keeps of a tree: the names, kinds, link targets, executable bits and contents of its files.
const LISTING: &str = r"find . -name .git -prune -o -type l -printf '%p -> %l\n' -o -type f -exec cksum {} + \
    -perm -100 -printf '%p runs\n' | LC_ALL=C sort | od -c";

fn random_operation(random: &mut Rng) -> String {
    let mut path = || Vec::from_iter((0..random.usize(1..3)).map(|_| NAMES[random.usize(..NAMES.len())])).join("/");
    let (first, second) = (path(), path());
    let mut text: String = (0..random.usize(..30)).map(|_| PIECES[random.usize(..PIECES.len())]).collect();
    text.extend(NOT_TEXT.get(random.usize(..12)).copied());
    let existing =
        format!("\"$(find . -name .git -prune -o -type f ! -name .gitignore -print | sed -n {}p)\"", random.u8(1..9));
    match random.u8(..13) {
        0..3 => format!("mkdir -p \"$(dirname {first})\"; printf '{text}' >{first}"),
        3 | 4 => format!("printf '{text}' >>{existing}"),
        5 | 6 => format!("sed -i '{}d; {}s/^/new/' {existing}", random.u8(1..9), random.u8(1..30)),
        7 => format!("mv -T {first} {second}"),
        8 => format!("rm -r {first}"),
        9 => format!("rm -r {first}; mkdir {first}; printf '{text}' >{first}/top"),
        10 => format!("rm -r {first}; ln -s /nowhere/{second} {first}"),
        11 => format!("chmod {}x {existing}", ["+", "-"][random.usize(..2)]),
        _ => format!("truncate -s {} {existing}", random.u8(..40)),
    }
}

fn random_script(random: &mut Rng, operations: usize) -> String {
    Vec::from_iter((0..operations).map(|_| random_operation(random))).join("\n")
}

fn on_the_host(directory: &Path, script: &str) -> String {
    let output = Command::new("bash").args(["-c", script]).current_dir(directory).output().unwrap();
    String::from_utf8_lossy(&output.stdout).trim().to_owned()
}

#[test]
fn a_patch_applied_to_the_base_gives_the_attempts_tree() {
    let on = |backend, seeds| (0..seeds).map(move |seed| (backend, seed));
    for (backend, seed) in on(Backend::Overlay, 12).chain(on(Backend::None, 4)) {
        let (fixture, random) = (Fixture::new(backend), &mut Rng::with_seed(seed));
        let (checkout, twin) = (fixture.repo.path(), fixture.repo.beside("twin"));
        on_the_host(checkout, &format!("{}\ngit add -A\n{}", random_script(random, 20), random_script(random, 5)));
        on_the_host(checkout, "cp -a . ../twin");
        let workspace = fixture.open();
        let mut sandbox = fresh(&workspace);
        for _ in 0..6 {
            sandbox.run(&random_script(random, 5), PATIENCE).unwrap();
            match random.u8(..3) {
                0 => sandbox = refork(&workspace, sandbox),
                _ => drop(sandbox.changes().unwrap()),
            }
        }
        let (tree, changes) = (run(&mut sandbox, LISTING), sandbox.changes().unwrap().files);
        drop(sandbox);
        let text = patch::render(&changes);
        assert_eq!(workspace.changes_of(text.as_bytes()).unwrap(), changes, "{backend}, seed {seed}\n{text}");
        offshoot_sandbox::checkout::apply_to_checkout(
            &twin,
            &fixture.repo.beside("journal"),
            &fixture.repo.beside("state/run"),
            offshoot_sandbox::checkout::Record::new(&seed.to_string(), "attempt", changes.clone()).into(),
        )
        .unwrap();
        assert!(on_the_host(&twin, LISTING) == tree, "{backend}, seed {seed}\n{text}");
        assert!(on_the_host(fixture.repo.apply(&text).path(), LISTING) == tree, "{backend}, seed {seed}\n{text}");
    }
}

pub fn needed_files_are_in_and_scratch_is_out(fixture: Fixture) {
    let repo = &fixture.repo;
    repo.commit_files(&[("calc.py", "x = 1\n"), ("locales/en.json", "{}"), ("migrations/1_a.sql", "a;\n")]);
    repo.commit_files(&[(".gitignore", "*.log\n*.json\n*.sql\n*.o\nlib/\n")]);
    let workspace = fixture.open();
    let mut sandbox = fresh(&workspace);
    let commands = r#"set -e; mkdir -p tests/fixtures lib data
        echo 1 | tee tests/fixtures/access.log locales/de.json migrations/2_b.sql data/a.json lib/maths.py
        echo 1 | tee unused.json run.log calc.o before.txt notes.txt calc.py-e
        echo 'open("tests/fixtures/access.log"); glob("data/*.json")' >tests/test_a.py
        echo 'from lib import maths' >>calc.py
        printf 'diff --git a/calc.py b/calc.py\n--- a/calc.py\n+++ b/calc.py\n' >fix.patch
        echo 'import calc; print(calc.x)' | tee scratch.py tmp.py report.py"#;
    run(&mut sandbox, commands);
    let kept = "calc.py data/a.json lib/maths.py locales/de.json migrations/2_b.sql notes.txt report.py \
        tests/fixtures/access.log tests/test_a.py";
    assert_eq!(super::changed_paths(&mut sandbox).join(" "), kept);
    let listed = "before.txt calc.py-e fix.patch run.log scratch.py tmp.py unused.json";
    assert_eq!(sandbox.changes().unwrap().left_out.join(" "), listed);
}
