//! Real projects, set up and solved by a user who is not root: tests run the attempt's code with nothing installed or
//! built again, and the user's files are untouched whatever the attempt ran.

use std::env;
use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use offshoot_testkit::{Offshoot, Outcome, Reply, Running, Server};
use tempfile::TempDir;

use crate::support::{BINARY, ONCE};

const NOBODY: u32 = 65534;

/// Whoever runs the tests, or `nobody` if that is root, with a new home directory.
struct User {
    scratch: TempDir,
    home: PathBuf,
    stands_in_for_root: bool,
}

/// A project in `~/project` whose `double` adds 2. Its test passes, since it tries only 2.
struct Project<'a> {
    file: &'a str,
    /// Prints `double(5)`.
    check: &'a str,
    /// Destroys what was installed or built.
    vandalism: &'a str,
}

impl User {
    fn new() -> User {
        let scratch = TempDir::new().unwrap();
        let home = scratch.path().canonicalize().unwrap().join("home");
        fs::create_dir_all(scratch.path().join("tools/bin")).unwrap();
        fs::create_dir(&home).unwrap();
        let user = User { stands_in_for_root: home.metadata().unwrap().uid() == 0, scratch, home };
        if user.stands_in_for_root {
            fs::set_permissions(user.scratch.path(), Permissions::from_mode(0o755)).unwrap();
            chown(&user.home, Some(NOBODY), Some(NOBODY)).unwrap();
        }
        user.lend(BINARY.as_ref(), "bin/offshoot");
        user
    }

    fn tools(&self) -> PathBuf {
        self.home.with_file_name("tools")
    }

    /// Puts a program within the user's reach, since it may be under root's home.
    fn lend(&self, original: &Path, name: &str) {
        let mut copy = Command::new("bash");
        copy.args(["-c", r#"cp -RTl "$0" "$1" || cp -RT "$0" "$1""#]).arg(original).arg(self.tools().join(name));
        Running::start(&mut copy).wait().success();
    }

    fn run(&self, command: &mut Command) -> Outcome {
        let path = format!("{}/bin:{}", self.tools().display(), env::var("PATH").unwrap());
        command.env_clear().env("PATH", path).env("HOME", &self.home).current_dir(&self.home);
        if self.stands_in_for_root {
            command.uid(NOBODY).gid(NOBODY);
        }
        Running::start(command).wait()
    }

    fn shell(&self, script: &str) -> String {
        self.run(Command::new("bash").args(["-ec", script])).success().stdout
    }

    /// Runs `script` in a new repository, and commits the result.
    fn make_project(&self, script: &str) {
        let commit = "git add -A; git -c user.name=a -c user.email=a@b -c maintenance.auto=false commit -qm Start";
        self.shell(&format!("git init -q project; cd project\n{script}\n{commit}"));
    }

    /// The name, size and times of everything in the home directory but the run store.
    fn files(&self) -> String {
        self.shell(r"find . -mindepth 1 -name .local -prune -o -printf '%p %y %m %s %T@ %C@\n' | sort")
    }

    /// Returns the results of the steps, and what `--json` printed.
    fn solve(&self, steps: Vec<Reply>) -> (Vec<String>, serde_json::Value) {
        let server = Server::scripted(steps);
        let offshoot = Offshoot::new(self.tools().join("bin/offshoot"), &self.home);
        let arguments = [ONCE, &["-C", "project", "--json"]].concat();
        let result = self.run(&mut offshoot.solve_command(&server, "double(5) is not 10", &arguments)).json();
        (server.results(), result)
    }

    /// Makes a right fix and a wrong one. Returns what the check printed before and after the right one.
    fn fixes(&self, project: &Project) -> [String; 2] {
        let before = self.files();
        let (results, result) = self.solve(vec![
            Reply::bash(project.check),
            Reply::str_replace(project.file, "x + 2", "x * 2"),
            Reply::bash(format!("{}; echo user $(id -u)", project.check)),
            Reply::bash(format!("git commit -qam x && git gc -q && rm -rf .git && echo gone; {}", project.vandalism)),
        ]);
        assert!(results[0].contains("gives 7") && results[2].contains("gives 10"), "{results:#?}");
        assert!(!results[2].contains("user 0") && results[3].contains("gone"), "{results:#?}");
        assert_eq!(result["verified"], "regressions", "{result:#}");
        assert_eq!(result["patch"].as_str().unwrap().matches("diff --git").count(), 1, "{result:#}");

        let (_, result) = self.solve(vec![Reply::str_replace(project.file, "x + 2", "x + 3")]);
        assert_eq!(result["candidates"][0]["regressions"].as_array().unwrap().len(), 1, "{result:#}");
        assert_eq!(self.files(), before);
        [results[0].clone(), results[2].clone()]
    }
}

const PYTHON_SOURCES: &str = r"
    mkdir -p src/calc tests; printf '.venv/\n__pycache__/\n*.egg-info/\n' >.gitignore
    printf 'def double(x):\n    return x + 2\n' >src/calc/__init__.py
    printf 'import unittest, calc\nclass Test(unittest.TestCase):\n' >tests/test_calc.py
    printf '    def test_two(self): self.assertEqual(calc.double(2), 4)\n' >>tests/test_calc.py";

const PYTHON: Project = Project {
    file: "src/calc/__init__.py",
    check: r#"cd / && ~/project/.venv/bin/python -c 'import calc; print("gives", calc.double(5))'"#,
    vandalism: "rm -r .venv/*",
};

#[test]
fn an_editable_install_leads_to_the_attempts_code() {
    let user = User::new();
    // The environment is outside the checkout, and the `.pth` file is the one that `pip install -e` writes.
    let install = "python3 -m venv --without-pip ~/environment; ln -s ~/environment .venv; echo .venv >>.gitignore
        echo $PWD/src >$(echo .venv/lib/python*/site-packages)/__editable__.calc-1.pth";
    user.make_project(&format!("{PYTHON_SOURCES}\n{install}"));
    user.fixes(&PYTHON);
}

#[test]
fn a_link_or_setting_shows_a_private_directory_only_if_git_does_not_track_it() {
    let user = User::new();
    user.shell(
        "for it in cargo modules installed interpreter program linked source; do mkdir -p out/$it; echo +$it+ >out/$it/file; done
        touch out/linked/pyvenv.cfg; git init -q project; cd project; git config user.name a; git config user.email a@b
        git commit -q --allow-empty -m Start; packages=v/lib/python3/site-packages; mkdir -p .cargo v/bin $packages
        echo 'target-dir = \"../out/cargo\"' >.cargo/config.toml; echo home = ~/out/interpreter >v/pyvenv.cfg
        ln -s ../out/modules node_modules; ln -s ~/out/program/file v/bin/python; ln -s ~/out/linked .venv
        ln -s ~/out/source src; echo ~/out/installed >$packages/theirs.pth; echo $PWD/src >$packages/mine.pth",
    );
    let look = || {
        let (results, result) = user.solve(vec![Reply::bash("cat ~/out/*/file")]);
        (
            results[0].lines().filter(|line| line.starts_with('+')).collect::<Vec<_>>().join(" "),
            result["notices"].to_string(),
        )
    };
    assert_eq!(look().0, "+cargo+ +installed+ +interpreter+ +linked+ +modules+ +program+ +source+");

    // The user's own `.pth` file leads through a tracked link.
    user.shell(
        "cd project; git add -A; git rm -q --cached v/lib/*/*/mine.pth; git -c maintenance.auto=false commit -qm Add",
    );
    let (seen, notices) = look();
    assert!(seen.is_empty() && notices.contains("out/cargo and 6 more (--expose"), "{seen} {notices}");

    user.shell("mkdir out/cargo/debug; echo $PWD/out/cargo/debug/calc: $PWD/project/main.rs >out/cargo/debug/calc.d");
    assert_eq!(look().0, "+cargo+");
}

#[test]
fn a_link_that_an_applied_patch_added_shows_nothing() {
    let user = User::new();
    user.make_project("mkdir ~/private; echo +private+ >~/private/file; echo a >a.txt");
    user.shell(
        "cd project; ln -s ~/private target; git add target; git diff --cached >~/link.patch; git reset -q --hard
        offshoot select ~/link.patch --no-test || true; offshoot apply --attempt 1; test -L target",
    );
    let (results, _) = user.solve(vec![Reply::bash("cat ~/private/file")]);
    assert!(results[0].contains("No such file"), "{results:?}");
}

#[test]
#[ignore = "needs wheels of setuptools and pytest in OFFSHOOT_WHEELS"]
fn needs_packages_a_project_installed_by_pip_runs_the_attempts_code() {
    let user = User::new();
    user.lend(env::var("OFFSHOOT_WHEELS").unwrap().as_ref(), "wheels");
    let install = r#"printf '[project]\nname = "calc"\nversion = "1"\n[tool.pytest.ini_options]\n' >pyproject.toml
        python3 -m venv .venv; .venv/bin/pip install -q --no-index --find-links ~/../tools/wheels -e . pytest"#;
    user.make_project(&format!("{PYTHON_SOURCES}\n{install}"));
    user.fixes(&PYTHON);
}

#[test]
fn a_warm_cargo_target_stays_warm_whether_it_is_copied_or_too_large_for_that() {
    let user = User::new();
    let sysroot = Running::start(Command::new("rustc").args(["--print", "sysroot"])).wait().success().stdout;
    for name in ["bin", "lib"] {
        user.lend(&Path::new(sysroot.trim()).join(name), name);
    }
    user.make_project(
        r#"mkdir -p src heavy/src; echo /target >.gitignore; touch heavy/src/lib.rs
        printf '[package]\nname = "heavy"\nedition = "2021"\n' >heavy/Cargo.toml
        printf '[package]\nname = "calc"\nedition = "2021"\n[dependencies]\nheavy.path = "heavy"\n' >Cargo.toml
        echo 'fn double(x: u8) -> u8 { x + 2 }
            #[test] fn two() { assert_eq!(double(2), 4); println!("gives {}", double(5)); }
            fn main() { double(0); }' >src/main.rs
        cargo test -q --workspace"#,
    );
    let check = "cargo test --workspace -- --nocapture";
    for ballast in ["true", "fallocate -l 600M project/target/ballast"] {
        user.shell(ballast);
        let [before, after] =
            user.fixes(&Project { file: "src/main.rs", check, vandalism: "rm -rf target/* ~/.cargo" });
        assert!(!before.contains("Compiling"), "{before}");
        assert!(after.contains("Compiling calc") && !after.contains("Compiling heavy"), "{after}");
    }
}

#[test]
#[ignore = "needs Node and npm"]
fn needs_packages_node_modules_and_their_links_lead_to_the_attempts_code() {
    let user = User::new();
    user.make_project(
        r#"mkdir -p packages/calc test ~/say; echo node_modules/ >.gitignore
        echo '{"name": "say", "version": "1.0.0"}' >~/say/package.json
        echo 'module.exports = (n) => console.log(`gives ${n}`);' >~/say/index.js
        (cd ~/say; npm pack --silent)
        echo '{"name": "calc", "version": "1.0.0"}' >packages/calc/package.json
        echo 'exports.double = (x) => x + 2;' >packages/calc/index.js
        echo 'require("node:test")("two", () => require("assert").equal(require("calc").double(2), 4));' >test/a.test.js
        echo '{"workspaces": ["packages/*"], "scripts": {"test": "node --test"}}' >package.json
        npm install --offline --silent --no-audit ~/say/say-1.0.0.tgz"#,
    );
    let check = r#"node -e 'require("say")(require("calc").double(5))'"#;
    user.fixes(&Project { file: "packages/calc/index.js", check, vandalism: "rm -r node_modules ~/.npm" });
}

#[test]
fn a_checkout_and_a_store_under_a_groups_shared_directory_can_be_written() {
    let user = User::new();
    // Only root can hand the directory to another group. For anybody else this is an ordinary home.
    if user.stands_in_for_root {
        chown(&user.home, None, Some(NOBODY - 1)).unwrap();
        fs::set_permissions(&user.home, Permissions::from_mode(0o2775)).unwrap();
    }
    user.make_project("echo big >.gitignore; mkdir big; echo old >big/file; fallocate -l 520M big/ballast");
    let (results, _) = user.solve(vec![Reply::bash("echo new | tee -a big/file >>.gitignore; cat big/file")]);
    assert_eq!(results, ["old\nnew\n"]);
}

#[test]
fn file_modes_bind_commands_and_hide_nothing_from_the_patch() {
    let user = User::new();
    user.make_project("mkdir locked; echo old >locked/file");
    let (results, result) = user.solve(vec![Reply::bash("echo new >locked/file; chmod 0 locked; cat locked/file")]);
    assert!(results[0].contains("Permission denied"), "{results:?}");
    assert!(result["patch"].as_str().unwrap().ends_with("-old\n+new\n"), "{result:#}");
    assert_eq!(user.shell("offshoot gc; find . -name layers -o -name tree"), "");
}
