//! Environments and builds as their tools make them: what passes offline for the user passes in the sandbox.

use std::path::{Path, PathBuf};
use std::process::Command;

use super::runners::{check_regression, toy};
use super::*;

const THREE: &str = "test_double[a c-3-6]";

/// A home directory of the user's own, beside the repository.
fn home(repo: &Repo) -> PathBuf {
    std::fs::create_dir_all(repo.beside("home")).unwrap();
    repo.beside("home")
}

/// Runs what the user would have run beforehand.
fn as_user(repo: &Repo, script: &str) {
    let mut command = Command::new("bash");
    command.args(["-ec", script]).current_dir(repo.path()).env("HOME", home(repo)).env_remove("VIRTUAL_ENV");
    // Where this is set, `mise trust` records nothing.
    let output = command.env_remove("CI").output().unwrap();
    assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
}

/// A script that lets the environment in `directory` use the packages of the Python on `PATH`, with no download.
fn borrowing_packages(directory: &str) -> String {
    format!(
        "python3 -c 'import site; print(site.getsitepackages()[0])' > \"$(echo {directory}/lib/python3*/site-packages)/outer.pth\""
    )
}

fn pytest_project(files: &[(&str, &str)]) -> Repo {
    let repo = toy(&["pytest"]);
    files.iter().for_each(|(path, text)| _ = repo.write(path, text));
    repo.write(".gitignore", ".venv\n.tox\n__pycache__\n.pytest_cache\n").commit();
    repo
}

fn check(repo: &Repo, arguments: &[&str]) {
    check_regression(&offshoot(repo).env("HOME", home(repo)), repo, "calc.py", THREE, arguments);
}

#[test]
#[ignore = "needs uv"]
fn needs_toolchains_uv_with_an_empty_cache_and_the_users_own_index() {
    let repo =
        pytest_project(&[("pyproject.toml", "[project]\nname = 'calc'\nversion = '1'\ndependencies = ['pytest']\n")]);
    as_user(&repo, &format!("python3 -m venv --without-pip .venv; {}", borrowing_packages(".venv")));
    as_user(
        &repo,
        "mkdir -p ~/.config/uv; printf '[[index]]\\nurl = \"https://index.example/simple\"' > ~/.config/uv/uv.toml",
    );
    check(&repo, &["--test", "uv run python -m pytest"]);
}

#[test]
#[ignore = "needs Poetry"]
fn needs_toolchains_poetry_with_its_environment_outside_the_project() {
    let repo = pytest_project(&[("pyproject.toml", "[tool.poetry]\npackage-mode = false\n")]);
    as_user(&repo, &format!("poetry env use python3; {}", borrowing_packages("$(poetry env info -p)")));
    check(&repo, &[]);
    assert!(offshoot(&repo).env("HOME", home(&repo)).run(&["doctor"]).stdout.contains("poetry run python -m pytest"));
}

#[test]
#[ignore = "needs tox"]
fn needs_toolchains_tox_runs_offline_or_stops_before_any_call() {
    let settings = "[tox]\nno_package = true\nenv_list = py\n[testenv]\ncommands = python -m pytest\n";
    let repo = pytest_project(&[("tox.ini", settings)]);
    as_user(&repo, &format!("tox --notest; {}", borrowing_packages(".tox/py")));
    check(&repo, &["--test", "tox"]);
    check(&repo, &[]);
    let repo = pytest_project(&[("tox.ini", &format!("{settings}deps = pytest\n"))]);
    select(&repo, &[&[("calc.py", "n * 2", "n + n")]], &["--test", "tox"]).outcome.exits(2).says("cannot run");
}

#[test]
#[ignore = "needs mise"]
fn needs_toolchains_mise_with_a_trusted_file() {
    let repo = pytest_project(&[("mise.toml", "[env]\nPYTHONPATH = '{{config_root}}'\n")]);
    as_user(&repo, "mise trust");
    check(&repo, &["--test", "mise exec -- python3 -m pytest"]);
}

#[test]
#[ignore = "needs setuptools and a C compiler"]
fn needs_toolchains_a_c_extension_is_built_again() {
    let repo = toy(&["extension"]);
    repo.write(".gitignore", "*.so\nbuild\n").commit();
    as_user(&repo, "python3 setup.py -q build_ext --inplace");
    check_regression(&offshoot(&repo), &repo, "calc.c", "test_three", &[]);
}

#[test]
#[ignore = "needs Node 20 and pytest"]
fn needs_toolchains_javascript_in_a_python_repository_runs_its_build_and_its_own_suite() {
    let package = r#"{"scripts": {"build": "mkdir -p dist && cp src/calc.js dist", "test": "node --test"}}"#;
    let test = "require('node:test')('three', () => require('assert').equal(require('../dist/calc').double(3), 6));";
    for top in ["web", ""] {
        let repo = toy(&["pytest"]);
        let path = |name: &str| Path::new(top).join(name).to_string_lossy().into_owned();
        repo.write(&path("package.json"), package).write(&path("test/calc.test.js"), test);
        repo.write(&path("src/calc.js"), "exports.double = (n) => n * 2;\n").write("a.py", "").write("b.py", "");
        repo.write(".gitignore", "dist\n").commit();
        as_user(&repo, &format!("cd './{top}' && npm run build"));
        check_regression(&offshoot(&repo), &repo, &path("src/calc.js"), "three", &[]);
    }
}

#[test]
#[ignore = "needs micromamba, and a conda environment with pytest in OFFSHOOT_TEST_CONDA"]
fn needs_toolchains_conda_by_its_launcher_or_activated() {
    let (repo, prefix) = (pytest_project(&[]), PathBuf::from(std::env::var_os("OFFSHOOT_TEST_CONDA").unwrap()));
    check(&repo, &["--test", &format!("micromamba run -p {} python -m pytest", prefix.display())]);
    let activated = offshoot(&repo).path_first(&prefix.join("bin")).env("CONDA_PREFIX", &prefix);
    check_regression(&activated, &repo, "calc.py", THREE, &[]);
}

#[test]
#[ignore = "needs pnpm"]
fn needs_toolchains_pnpm_with_a_linked_package_of_its_workspace() {
    let test = "require('node:test')('three', () => require('assert').equal(require('calc').double(3), 6));";
    let repo = Repo::with_files(&[
        (".gitignore", "node_modules\npnpm-lock.yaml\n"),
        ("package.json", r#"{"scripts": {"test": "pnpm -r test"}}"#),
        ("pnpm-workspace.yaml", "packages: [app, calc]\n"),
        ("calc/package.json", r#"{"name": "calc", "version": "1.0.0"}"#),
        ("calc/index.js", "exports.double = (n) => n * 2;\n"),
        ("app/package.json", r#"{"scripts": {"test": "node --test"}, "dependencies": {"calc": "workspace:*"}}"#),
        ("app/test/calc.test.js", test),
    ]);
    as_user(&repo, "pnpm install --offline");
    let offshoot = offshoot(&repo).env("HOME", home(&repo));
    check_regression(&offshoot, &repo, "calc/index.js", "(the test command)", &[]);
    check_regression(&offshoot, &repo, "calc/index.js", "three", &["--test", "cd app && pnpm test"]);
}
