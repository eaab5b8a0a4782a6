use std::collections::BTreeSet;

use offshoot_testkit::Repo;

use crate::project::Project;
use crate::runner::Invocation;
use crate::suite::Suite;

fn open(files: &[(&str, &str)]) -> (Repo, Project) {
    let repository = Repo::with_files(files);
    let project = Project::open("/repo".as_ref(), repository.path(), true);
    (repository, project)
}

#[test]
fn each_kind_of_project_gets_its_command() {
    let (case, function) = ("class A(TestCase):\n  def test_a(self): 1", "def test_a(): 1");
    type Files<'a> = &'a [(&'a str, &'a str)];
    let cases: &[(Files, Option<&str>)] = &[
        (&[("a.py", ""), ("README", "")], None),
        (&[("package.json", r#"{"scripts":{"test":"echo Error: no test specified"}}"#)], None),
        (&[("tests/test_a.py", function)], Some("python3 -m pytest")),
        (&[("test_a.py", function), (".venv/pyvenv.cfg", "")], Some(".venv/bin/python -m pytest")),
        (
            &[("test_a.py", case), ("venv/pyvenv.cfg", ""), ("venv/conftest.py", "")],
            Some("venv/bin/python -m unittest discover"),
        ),
        (&[("tests/test_a.py", case), ("src/a.py", "")], Some("PYTHONPATH=src python3 -m unittest discover -s tests")),
        (
            &[("my site/manage.py", "django"), ("my site/a/tests.py", case)],
            Some("cd 'my site' && python3 manage.py test"),
        ),
        (
            &[("tests/runtests.py", ""), ("django/__init__.py", "")],
            Some("PYTHONPATH=. python3 tests/runtests.py --parallel 1"),
        ),
        (&[("bin/test", ""), ("sympy/__init__.py", "")], Some("python3 bin/test --no-subprocess --no-colors --seed 1")),
        (&[("Cargo.toml", ""), ("a.rs", ""), ("b.rs", ""), ("test_a.py", function)], Some("cargo test --workspace")),
        (&[("go.mod", "")], Some("go test ./...")),
        (&[("package.json", "\u{feff}{\"scripts\":{\"test\":\"mocha\"}}")], Some("npm test")),
        (&[("a.test.js", "require('node:test')")], Some("node --test")),
        (&[("pom.xml", "")], Some("mvn test")),
        (&[("build.gradle.kts", ""), ("gradlew", "")], Some("./gradlew test")),
        (&[("Makefile", "all:\ncheck: all\n\t./a")], Some("make check")),
        (&[("makefile", "# To test: run it\r\ntest := 1\r\nlint check : all\r\n")], Some("make check")),
    ];
    for (files, expected) in cases {
        let (_repository, project) = open(files);
        assert_eq!(Suite::detect(&project, "", None).map(|suite| suite.command).as_deref(), *expected);
    }
}

#[test]
fn a_runner_is_found_inside_a_command_and_narrowed_in_place() {
    let (_repository, project) = open(&[
        ("package.json", r#"{"scripts":{"pretest":"tsc","test":"jest --bail"}}"#),
        ("a/Cargo.toml", "[package]\nname = 'alpha'"),
    ]);
    let cases = [
        (
            "PYTHONPATH=src uv run pytest -q | tail",
            "test_a.py",
            "PYTHONPATH=src sh S/hooked uv run pytest '--maxfail=0' -q | tail",
        ),
        (
            "cd web; ./manage.py test -v 2 shop >log",
            "web/a/tests.py",
            "cd web; sh S/hooked ./manage.py test --noinput -v 2 a.tests >log",
        ),
        ("cargo test -q --workspace -- x", "a/src/b.rs", "cargo test --no-fail-fast '--color=never' -p alpha -- x"),
        ("go test -tags x ./...", "a b/c_test.go", "go test -json '-count=1' -tags x '/repo/a b'"),
        (
            "CI=1 npm test -- -i",
            "a.test.js",
            "( export CI=1 PATH=\"$PWD/node_modules/.bin:$PATH\"; tsc && jest --ci '--bail=0' '--watchAll=false' --json \
             '--outputFile=S/jest.json' -i --runTestsByPath /repo/a.test.js )",
        ),
    ];
    for (command, file, expected) in cases {
        let suite = Suite::new(command, &project);
        assert!(suite.can_run(file), "{command}");
        let (call, files) = (suite.call.as_ref().unwrap(), &BTreeSet::from([file.to_owned()]));
        let line =
            Invocation { call, project: &project, files, scratch: "S", offline: false, build_only: false }.line();
        assert_eq!(line.split_whitespace().collect::<Vec<_>>().join(" "), expected);
    }
    for command in
        ["echo pytest", "python -m pip install pytest", "pytest && cargo test", "python -c pytest", "make test"]
    {
        assert!(Suite::new(command, &project).runner().is_none(), "{command}");
    }
    assert!(Suite::new("pytest -k fast tests/", &project).can_narrow());
    assert!(!Suite::new("pytest tests/unit", &project).can_narrow());
}

#[test]
fn any_command_can_be_rewritten() {
    let (_repository, project) = open(&[("package.json", r#"{"scripts":{"test":"node --test"}}"#)]);
    let words: Vec<&str> =
        "pytest cargo go test npm node --test jest gradle --tests -q -p --color --outputFile cd A=1 \
                            env python manage.py && | > ( ) ' é --test-reporter"
            .split_whitespace()
            .collect();
    let (mut random, files, mut rewritten) = (fastrand::Rng::with_seed(3), &BTreeSet::from(["a/é.py".to_owned()]), 0);
    for _ in 0..5000 {
        let command: Vec<&str> = (0..random.usize(..7)).map(|_| words[random.usize(..words.len())]).collect();
        if let Some(call) = &Suite::new(&command.join(" "), &project).call {
            let line =
                Invocation { call, project: &project, files, scratch: "S", offline: true, build_only: false }.line();
            assert!(line.contains(&call.words[call.arguments - 1].text), "{command:?} became {line}");
            rewritten += 1;
        }
    }
    assert!(rewritten > 100);
}
