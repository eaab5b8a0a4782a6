//! Each real runner on a toy project, with the command detected.

use std::path::Path;

use offshoot_history::TestOutcome::{Fail, Pass};

use super::cross_runs::row;
use super::*;

pub fn toy(directories: &[&str]) -> Repo {
    let repo = Repo::named("a project");
    for directory in directories {
        let top = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cli/fixtures/projects").join(directory);
        for file in walkdir::WalkDir::new(&top).into_iter().flatten().filter(|entry| entry.file_type().is_file()) {
            let path = file.path().strip_prefix(&top).expect("it is below the top").to_string_lossy();
            repo.write(path.trim_end_matches(".in"), std::fs::read(file.path()).expect("the fixture can be read"));
        }
    }
    repo.commit();
    repo
}

/// One patch breaks `regression`. Of two that break nothing, one makes double(9) 0 and brings a test for that.
fn check(repo: &Repo, source: &str, regression: &str, new_test: Edit, arguments: &[&str]) {
    let double = |expression| (source, "n * 2", expression);
    let patches: [&[Edit]; 3] = [&[double("n * n")], &[double("n + n")], &[double("n % 9 * 2"), new_test]];
    // Debian's Mocha finds its libraries by this variable when Node is from elsewhere.
    let offshoot = offshoot(repo).env("NODE_PATH", std::env::var_os("NODE_PATH").unwrap_or_default());
    let chosen = select_with(&offshoot, repo, &patches, arguments);
    assert_eq!(chosen.checks(0).regressions.last().map(String::as_str), Some(regression), "{}", chosen.outcome.stderr);
    assert!(chosen.checks(0).failure_output.contains('9'), "{}", chosen.checks(0).failure_output);
    assert!(chosen.checks(1).passed() && chosen.checks(1).ran, "{:?}", chosen.checks(1));
    assert_eq!(row(&chosen, "ine"), [Fail, Fail, Pass]);
    assert_eq!(repo.git(&["status", "--porcelain", "--ignored"]), "");
}

#[test]
fn cargo_with_inline_tests() {
    let test = ("src/lib.rs", "    #[test]\n", "    #[test] fn nine() { assert_eq!(double(9), 0); }\n    #[test]\n");
    check(&toy(&["cargo"]), "src/lib.rs", "calc (src/lib.rs)::tests::three", test, &[]);
}

#[test]
#[ignore = "needs pytest and pytest-xdist"]
fn needs_toolchains_pytest() {
    let test = ("tests/test_calc.py", "", "\ndef test_nine():\n    assert double(9) == 0\n");
    let regression = "tests/test_calc.py::test_double[a c-3-6]";
    for arguments in
        [&[][..], &["--test", "PYTHONPATH=. pytest -n 2 tests"], &["--test", "sh -c 'python3 -m pytest -q'"]]
    {
        check(&toy(&["pytest"]), "calc.py", regression, test, arguments);
    }
}

#[test]
#[ignore = "needs Django"]
fn needs_toolchains_django() {
    let test = ("shop/tests.py", "", "\n    def test_nine(self):\n        assert double(9) == 0\n");
    check(&toy(&["django"]), "shop/calc.py", "shop.tests.DoubleTests.test_three", test, &[]);
}

#[test]
#[ignore = "needs Go"]
fn needs_toolchains_go() {
    let test = ("calc_test.go", "", "\nfunc TestNine(t *testing.T) { if Double(9) != 0 { t.Fail() } }\n");
    check(&toy(&["go"]), "calc.go", "calc::TestDouble/of_three", test, &[]);
}

#[test]
#[ignore = "needs jest"]
fn needs_toolchains_jest() {
    let test = ("calc.test.js", "", "test('nine', () => expect(double(9)).toBe(0));\n");
    check(&toy(&["jest"]), "calc.js", "calc.test.js::double > of three", test, &[]);
}

#[test]
#[ignore = "needs Node 20"]
fn needs_toolchains_node() {
    let test = ("test/calc.test.js", "", "it('nine', () => equal(double(9), 0));\n");
    check(&toy(&["node"]), "calc.js", "test/calc.test.js::double > of three", test, &[]);
}

#[test]
#[ignore = "needs RSpec"]
fn needs_toolchains_rspec() {
    let test = ("spec/calc_spec.rb", "  xit", "  it(\"nine\") { expect(twice(9)).to eq 0 }\n  xit");
    for arguments in [&[][..], &["--test", "rspec --fail-fast --format documentation spec"]] {
        check(&toy(&["rspec"]), "lib/calc.rb", "spec/calc_spec.rb::twice of three", test, arguments);
    }
}

#[test]
#[ignore = "needs rake, minitest and test-unit"]
fn needs_toolchains_rake() {
    let test = ("test/calc_test.rb", "  def", "  def test_nine() = assert_equal(0, twice(9))\n  def");
    for (framework, arguments) in [("minitest", &[][..]), ("test-unit", &[]), ("minitest", &["--test", "rake"])] {
        check(&toy(&["rake", framework]), "lib/calc.rb", "CalcTest > test_three", test, arguments);
    }
}

#[test]
#[ignore = "needs pytest, Go, Node 20, RSpec, rake, minitest and test-unit"]
fn needs_toolchains_a_skip_for_want_of_a_server_is_named() {
    let check = |project: &[&str], source: &str, file: &str, tests: &str| {
        let repo = toy(project);
        repo.write(file, tests.replace("WHY", "\"Redis is not running\""));
        repo.commit();
        let chosen = select(&repo, &[&[(source, "n * 2", "n + n")]], &[]);
        let checks = chosen.checks(0);
        assert!(!checks.ran && checks.untested.concat().contains("cannot reach its server"), "{project:?}: {checks:?}");
    };
    for tests in
        ["import pytest\npytest.skip(WHY, allow_module_level=True)", "import pytest\ndef test_a(): pytest.skip(WHY)"]
    {
        check(&["pytest"], "calc.py", "tests/test_store.py", tests);
    }
    let go = "package calc\nimport \"testing\"\nfunc TestStore(t *testing.T) { t.Skip(WHY) }\n";
    check(&["go"], "calc.go", "store_test.go", go);
    check(&["node"], "calc.js", "test/store.test.js", "require('node:test')('stores', (t) => t.skip(WHY));");
    check(&["rspec"], "lib/calc.rb", "spec/store_spec.rb", "RSpec.describe('store') { it('stores') { skip WHY } }");
    let minitest = "require 'minitest/autorun'\nclass S < Minitest::Test\ndef test_a() = skip(WHY)\nend";
    check(&["rake", "minitest"], "lib/calc.rb", "test/store_test.rb", minitest);
    let test_unit = "require 'test/unit'\nclass S < Test::Unit::TestCase\ndef test_a() = omit(WHY)\nend";
    check(&["rake", "test-unit"], "lib/calc.rb", "test/store_test.rb", test_unit);
}

/// The test in the middle never ends on the base, and the patch breaks only the one after it.
fn check_hidden(repo: &Repo, source: &str, arguments: &[&str], said: &str) {
    let chosen = select(repo, &[&[(source, "n * 2", "n % 9 * 2")]], arguments);
    let counts = &chosen.checks(0).suites[0];
    assert!(counts.ran_on_patch == 1 && counts.not_run_because.iter().any(|it| it.contains(said)), "{counts:?}");
    assert!(chosen.outcome.json()["notices"].to_string().contains("the others may be broken"));
    assert!(["breaks no test", "broke no existing"].iter().all(|claim| !chosen.outcome.stderr.contains(claim)));
}

#[test]
#[ignore = "needs rake and test-unit"]
fn needs_toolchains_tests_after_a_hang_on_the_base_are_reported_as_not_run() {
    let tests = "require 'test/unit'\nrequire 'calc'\nclass T < Test::Unit::TestCase\n\
        def test_a() = assert_equal(6, twice(3))\ndef test_b() = sleep\ndef test_c() = assert_equal(18, twice(9))\nend\n";
    let repo = toy(&["rake"]);
    repo.write("test/calc_test.rb", tests);
    repo.commit();
    check_hidden(&repo, "lib/calc.rb", &["--test", "rake", "--test-timeout", "4"], "later tests never start");
}

#[test]
#[ignore = "needs Go"]
fn needs_toolchains_go_tests_after_a_timeout_or_a_panic_on_the_base_are_reported_as_not_run() {
    for ending in ["time.Sleep(time.Hour)", "panic(time.Hour)"] {
        let tests = format!(
            "package calc\nimport (\"testing\"; \"time\")\nfunc TestA(t *testing.T) {{ if Double(3) != 6 {{ t.Fail() }} }}\n\
             func TestB(t *testing.T) {{ {ending} }}\nfunc TestC(t *testing.T) {{ if Double(9) != 18 {{ t.Fail() }} }}\n"
        );
        let repo = toy(&["go"]);
        repo.write("calc_test.go", tests);
        repo.commit();
        check_hidden(&repo, "calc.go", &["--test", "go test -timeout 500ms ./..."], "dies on the base in calc::TestB");
    }
}

#[test]
#[ignore = "needs cargo-nextest"]
fn needs_toolchains_nextest() {
    let test = ("src/lib.rs", "    #[test]\n", "    #[test] fn nine() { assert_eq!(double(9), 0); }\n    #[test]\n");
    check(&toy(&["cargo"]), "src/lib.rs", "calc::tests::three", test, &["--test", "cargo nextest run"]);
}

#[test]
#[ignore = "needs Mocha"]
fn needs_toolchains_mocha() {
    let test = ("test/calc.js", "", "it('nine', () => equal(double(9), 0));\n");
    check(&toy(&["mocha"]), "calc.js", "test/calc.js::double > of three", test, &[]);
}

#[test]
#[ignore = "needs PHPUnit"]
fn needs_toolchains_phpunit() {
    let test =
        ("tests/CalcTest.php", "    public", "    function testNine() { $this->assertSame(0, twice(9)); }\n    public");
    let repo = toy(&["phpunit"]);
    let patches: [&[Edit]; 2] = [&[("calc.php", "* 2", "* $n")], &[("calc.php", "* 2", "% 9 * 2"), test]];
    let chosen = select(&repo, &patches, &[]);
    assert_eq!(chosen.checks(0).regressions, ["CalcTest::testThree"]);
    assert_eq!((row(&chosen, "testNine"), chosen.checks(1).ran), (vec![Fail, Pass], true));
}

/// Of two patches to `source`, the first breaks `regression`, and tests reach the second.
#[track_caller]
pub fn check_regression(offshoot: &Offshoot, repo: &Repo, source: &str, regression: &str, arguments: &[&str]) {
    let chosen =
        select_with(offshoot, repo, &[&[(source, "n * 2", "n * n")], &[(source, "n * 2", "n + n")]], arguments);
    assert!(chosen.verdict.winner == Some(1), "{arguments:?}: {}", chosen.outcome.stderr);
    assert!(chosen.checks(0).regressions.iter().any(|name| name.ends_with(regression)), "{:?}", chosen.checks(0));
    assert!(chosen.checks(1).passed() && chosen.checks(1).ran, "{arguments:?}: {:?}", chosen.checks(1));
}

#[test]
#[ignore = "needs CMake"]
fn needs_toolchains_ctest() {
    let repo = toy(&["ctest"]);
    check_regression(&offshoot(&repo), &repo, "calc.c", "three", &[]);
}

#[test]
#[ignore = "needs CMake"]
fn needs_toolchains_a_build_file_that_lists_a_new_test_breaks_nothing() {
    let registers = ("CMakeLists.txt", "tests/check.c", "tests/check.c tests/more.c");
    let (adds, weakens) = (("tests/more.c", "", "int more;\n"), ("tests/check.c", "!= atoi(words[2])", "< 0"));
    let (right, wrong) = (("calc.c", "n * 2", "n + n"), ("calc.c", "n * 2", "n * n"));
    let chosen = select(&toy(&["ctest"]), &[&[right, registers, adds], &[wrong, registers, adds, weakens]], &[]);
    assert!(chosen.checks(0).passed() && chosen.checks(0).ran, "{}", chosen.outcome.stderr);
    assert_eq!(chosen.checks(1).regressions, ["three"]);
}

#[test]
#[ignore = "needs pytest and its plugins"]
fn needs_toolchains_pytest_with_fresh_ids_subtests_and_plugins() {
    let tests = "import uuid, pytest\nfrom calc import double\n\
        @pytest.mark.parametrize('key', [str(uuid.uuid4())])\ndef test_fresh(key): assert double(3) == 6\n\
        def test_parts(subtests):\n  for n, m in [(1, 5), (3, 6)]:\n    with subtests.test(n=n): assert double(n) == m\n";
    let repo = Repo::with_files(&[("calc.py", "def double(n):\n    return n * 2\n"), ("test_calc.py", tests)]);
    for (command, regression) in [
        ("python3 -m pytest", "test_parts ⟩ {'n': '3'}"),
        ("python3 -m pytest --reruns 1 --cov calc -k fresh", "test_fresh[varying name 1]"),
    ] {
        check_regression(&offshoot(&repo), &repo, "calc.py", regression, &["--test", command]);
    }
}

/// Each run starts several JVMs, so this makes only those that show tests to be read and narrowed.
fn check_java(build: &str, arguments: &[&str]) {
    let nine = "@Test public void nine() { assertEquals(0, Calc.twice(9)); }\n@Ignore ";
    let patch = [
        ("src/main/java/calc/Calc.java", "n * 2", "n % 9 * 2"),
        ("src/test/java/calc/CalcTest.java", "@Ignore ", nine),
    ];
    let repo = toy(&["java", build]);
    let offshoot = offshoot(&repo).env("JAVA_TOOL_OPTIONS", "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC");
    let chosen = select_with(&offshoot, &repo, &[&patch], &[&["--env", "JAVA_TOOL_OPTIONS"], arguments].concat());
    assert!(chosen.checks(0).passed() && chosen.checks(0).ran, "{}", chosen.outcome.stderr);
    assert_eq!(row(&chosen, "calc.CalcTest::nine"), [Fail, Pass]);
}

#[test]
#[ignore = "needs Debian's Maven plugins and JUnit"]
fn needs_toolchains_jvm_maven() {
    check_java("maven", &[]);
}

#[test]
#[ignore = "needs Debian's Gradle and JUnit"]
fn needs_toolchains_jvm_gradle() {
    check_java("gradle", &["--test", "gradle check"]);
}

#[test]
#[ignore = "needs pytest"]
fn needs_toolchains_a_rewritten_doctest_judges_nothing() {
    let source = "def double(n):\n    '''\n    >>> double(3)\n    6\n    '''\n    return n * 2\n";
    let patch = [("calc.py", "n * 2", "n * n"), ("calc.py", "6", "9")];
    let command = ["--test", "python3 -m pytest --doctest-modules"];
    let chosen = select(&Repo::with_files(&[("calc.py", source)]), &[&patch], &command);
    assert!(!chosen.checks(0).ran && chosen.checks(0).untested.concat().contains("doctests"), "{:?}", chosen.checks(0));
}
