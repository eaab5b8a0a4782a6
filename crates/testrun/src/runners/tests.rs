//! The samples are what real runners wrote for the toy projects of the command line's tests, less host details.

use super::*;
use crate::formats::{junit, lines};
use crate::report::{Results, Status};

type Reader = fn(&str, &mut Results);

const SAMPLES: &[(Reader, &str, &[&str])] = &[
    (
        cargo::read,
        include_str!("samples/cargo.txt"),
        &[
            "Passed calc (doc)::src/lib.rs - double",
            "Failed calc (src/lib.rs)::tests::already_red",
            "Skipped calc (src/lib.rs)::tests::later",
            "Passed calc (src/lib.rs)::tests::noisy",
            "Passed calc (src/lib.rs)::tests::panics",
            "Passed calc (src/lib.rs)::tests::three",
        ],
    ),
    (
        |text, results| drop(go::read(text, results)),
        include_str!("samples/go.jsonl"),
        &[
            "Failed calc::TestAlreadyRed",
            "Passed calc::TestDouble",
            "Passed calc::TestDouble/of_three",
            "Skipped calc::TestLater",
        ],
    ),
    (
        |text, results| jest::read(text, "/tmp/toy/jest", results),
        include_str!("samples/jest.json"),
        &[
            "Failed calc.test.js::double > already red",
            "Skipped calc.test.js::double > later",
            "Passed calc.test.js::double > of three",
        ],
    ),
    (junit::read, include_str!("samples/maven.xml"), JAVA),
    (junit::read, include_str!("samples/gradle.xml"), JAVA),
    (
        junit::read,
        include_str!("samples/pytest.xml"),
        &[
            "Failed tests.test_calc::test_already_red",
            "Passed tests.test_calc::test_double[a b-2-4]",
            "Passed tests.test_calc::test_double[a c-3-6]",
            "Skipped tests.test_calc::test_later",
        ],
    ),
    (
        lines::read,
        r#"{"id": "a", "outcome": "started"}
           {"id": "a", "outcome": "passed"}
           {"id": "a", "outcome": "failed", "message": "a namesake"}
           {"id": "b", "outcome": "started"}
           {"id": "b", "outco"#,
        &["Passed a", "Failed a #2", "Failed b"],
    ),
];
const JAVA: &[&str] =
    &["Failed calc.CalcTest::alreadyRed", "Skipped calc.CalcTest::later", "Passed calc.CalcTest::three"];

fn read(reader: Reader, text: &str) -> Results {
    let mut results = Results::default();
    reader(text, &mut results);
    results
}

fn listing(reader: Reader, text: &str) -> Vec<String> {
    read(reader, text).tests.iter().map(|(name, test)| format!("{:?} {name}", test.outcome)).collect()
}

#[test]
fn real_output_is_read_test_by_test_with_its_messages() {
    for &(reader, text, expected) in SAMPLES {
        assert_eq!(listing(reader, text), expected);
        let tests = read(reader, text).tests;
        let mut that_ran = tests.values().filter(|test| test.outcome != Status::Skipped);
        assert!(that_ran.all(|test| test.message.is_empty() == (test.outcome == Status::Passed)), "{tests:?}");
    }
}

#[test]
fn a_skipped_test_keeps_its_reason() {
    let tests = read(junit::read, include_str!("samples/pytest.xml")).tests;
    let skipped = tests.values().find(|test| test.outcome == Status::Skipped).unwrap();
    assert!(skipped.message.starts_with("unconditional skip"), "{skipped:?}");
}

#[test]
fn junit_text_is_unescaped() {
    let xml = "<testcase name='a &lt; b'><error>no attribute &apos;x&#39;</error></testcase>";
    assert_eq!(read(junit::read, xml).tests["a < b"].message.trim(), "no attribute 'x'");
}

#[test]
fn unescaped_output_in_a_junit_report_hides_no_test() {
    let xml = "<testsuite><testcase name='a & b'><failure>x && y in <module></failure></testcase>\
               <testcase name='c'><system-out></b></system-out></testcase><testcase name='d'/></testsuite>";
    assert_eq!(listing(junit::read, xml), ["Failed a & b", "Passed c", "Passed d"]);
}

#[test]
fn a_doc_test_keeps_its_name_when_its_line_moves() {
    let (reader, text, expected) = SAMPLES[0];
    assert_eq!(listing(reader, &text.replace("(line 1)", "(line 40)")), expected);
}

#[test]
fn a_report_cut_anywhere_never_passes_a_test_that_did_not_pass() {
    for &(reader, text, expected) in SAMPLES {
        for end in (0..text.len()).step_by(3).filter(|&end| text.is_char_boundary(end)) {
            for line in listing(reader, &text[..end]).iter().filter(|line| line.starts_with("Passed")) {
                assert!(expected.contains(&line.as_str()), "{line} after {end} bytes");
            }
        }
    }
}

#[test]
fn mangled_reports_are_read_without_inventing_tests() {
    let mut random = fastrand::Rng::with_seed(7);
    for round in 0..1500 {
        let (_, sample, _) = SAMPLES[random.usize(..SAMPLES.len())];
        let mut bytes = sample.as_bytes().to_vec();
        for _ in 0..random.usize(1..6) {
            let (at, from) = (random.usize(..bytes.len()), random.usize(..sample.len()));
            let end = (at + random.usize(..20)).min(bytes.len());
            let piece = sample.bytes().skip(from).take(random.usize(..40)).chain([random.u8(..)]);
            bytes.splice(at..end, piece);
        }
        let text = String::from_utf8_lossy(&bytes);
        let found: usize = SAMPLES.iter().map(|&(reader, ..)| read(reader, &text).tests.len()).max().unwrap();
        assert!(found <= 11, "round {round}: {found} tests in {text}");
    }
}
