//! Candidates, pools and test reports, as people and their tools save them.

use offshoot_testkit::Repo;
use offshoot_testkit::buggy::{FIX, REGRESSION};
use serde_json::json;

use crate::select::{patch, save, select};
use crate::support::offshoot;

#[test]
fn candidates_in_any_layout_give_the_same_choice_and_no_character_is_lost_silently() {
    let repo = Repo::buggy();
    let patches = [REGRESSION, REGRESSION, &format!("{FIX}  # café")].map(|expression| patch(&repo, expression));
    let task = json!({"instance_id": "a", "patches": patches, "regressions": [["t"], ["t"], []]});
    let (line, other) = (task.to_string(), json!({"instance_id": "b", "patches": []}));
    let run = |bytes: Vec<u8>| {
        offshoot(&repo).run(&["select", &save(&repo, "my tasks.JSON", bytes), "--no-test", "--instance", "a"])
    };
    let files: [Vec<u8>; 4] = [
        format!("{:#}", json!([other, task])).into(),
        format!("\u{feff}{other}\r\n\r\n\u{feff}{line}").into(),
        format!("\u{feff}{line}\r\n").encode_utf16().flat_map(u16::to_be_bytes).collect(),
        line.replace("regressions", "Regressions ").into(),
    ];
    for bytes in files {
        assert_eq!(run(bytes).success().stdout, patches[2]);
    }
    let latin = format!("{other}\n{line}").chars().map(|character| character as u8).collect();
    run(latin).exits(2).says("on line 2").says("not UTF-8");
}

#[test]
fn a_junit_report_is_found_and_read_in_any_encoding_and_its_times_are_no_part_of_a_name() {
    let script = r#"import os, stats, sys, time
failure = "" if stats.mean([1, 2, 3]) == 2 else "<failure>1 & 2</failure>"
xml = f"<testsuite>\r\n<testcase name='среднее' time='{time.time()}'>{failure}</testcase><testcase name='b'/></testsuite>"
os.makedirs(sys.argv[2], exist_ok=True)
open(sys.argv[2] + "/my report.XML", "w", encoding=sys.argv[1]).write(xml)"#;
    let repo = Repo::buggy();
    repo.commit_files(&[("check.py", script)]);
    let patches = [REGRESSION, FIX].map(|expression| patch(&repo, expression));
    for arguments in ["utf-8-sig .", "utf-16 '/tmp/test reports'"] {
        let test = format!("python3 check.py {arguments}");
        let result = select(&repo, &patches, &["--test", &test, "--json"]).success().json();
        assert_eq!([0, 1].map(|index| &result["candidates"][index]["regressions"]), [&json!(["среднее"]), &json!([])]);
    }
}

#[test]
fn output_with_no_result_for_each_test_is_judged_by_its_status_and_the_user_is_told() {
    let repo = Repo::buggy();
    for (command, verified) in [("python3 -c 'import stats; stats.mean([1])'", "regressions"), ("true", "none")] {
        let command = format!("echo '..F. 4 tests'; {command}");
        let outcome = select(&repo, &[patch(&repo, FIX)], &["--test", &command, "--json"]).success();
        assert_eq!(outcome.says("only its exit status counts").json()["verified"], verified);
    }
}
