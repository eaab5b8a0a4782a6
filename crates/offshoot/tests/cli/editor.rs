//! The editor changes the bytes that it was asked to, and no others, all the way into the user's file.

use std::os::unix::fs::symlink;

use offshoot_testkit::{Reply, Repo};
use serde_json::json;

use crate::support::play;

/// The file `f` after the steps' patch has gone through `git apply`.
fn edited(before: &[u8], steps: impl Into<Vec<Reply>>) -> String {
    let repo = Repo::with_files(&[("f", before)]);
    let played = play(&repo, steps);
    assert!(!played.patch().is_empty(), "{:?}", played.results);
    repo.apply(played.patch()).read_bytes("f").escape_ascii().to_string()
}

#[test]
fn bytes_outside_the_match_stay_as_they_were() {
    let cases: &[(&[u8], &str, &str, &[u8])] = &[
        (b"\xef\xbb\xbfa\r\nb\r\n", "a\nb", "a\nx\nb", b"\xef\xbb\xbfa\r\nx\r\nb\r\n"),
        (b"a\r\nb\r\n", "a", "a\nx", b"a\r\nx\r\nb\r\n"),
        (b"a\r\nb\nc\r\n", "b", "B", b"a\r\nB\nc\r\n"),
        (b"all:\n\tcc x.c\n", "all", "build", b"build:\n\tcc x.c\n"),
        (b"caf\xe9\nx=1\n", "x=1", "x=2", b"caf\xe9\nx=2\n"),
        (b"a\nb", "a", "$0 \\1", b"$0 \\1\nb"),
    ];
    for (before, old, new, after) in cases {
        assert_eq!(edited(before, [Reply::str_replace("f", old, new)]), after.escape_ascii().to_string());
    }
}

#[test]
fn an_ambiguous_absent_or_empty_match_writes_nothing() {
    let repo = Repo::with_files(&[("f", format!("{}}}\n}}\n}}\naaa\n", "\n".repeat(40)))]);
    let played = play(&repo, ["}", "absent", "", "aa"].map(|old| Reply::str_replace("f", old, "x")));
    played.saw(0, "41, 42, 43").saw(1, "not in the file").saw(2, "empty").saw(3, "44, 44");
    assert_eq!(played.patch(), "");
}

#[test]
fn an_edit_that_would_do_harm_or_nothing_is_refused_with_its_cause() {
    let repo =
        Repo::with_files(&[("f", &b"all:\n\tcc x.c \n"[..]), ("latin", b"caf\xe9\n"), ("wide", b"\xff\xfea\0\n\0")]);
    let steps = [
        Reply::str_replace("f", "    cc x.c\n", "x"),
        Reply::str_replace("f", "all", "all"),
        Reply::editor(json!({"command": "str_replace", "path": "f", "old_str": "all", "file_text": "build"})),
        Reply::create("latin", "caf\u{fffd}\nmore\n"),
        Reply::insert("latin", 1, "thé"),
        Reply::insert("wide", 1, "b"),
        Reply::view("wide"),
    ];
    let played = play(&repo, steps);
    played.saw(0, "line 2 differs in white space").saw(1, "nothing would change").saw(2, "needs `new_str`");
    assert_eq!(played.saw(3, "not UTF-8").saw(4, "not UTF-8").saw(5, "UTF-16").saw(6, "1\ta\n").patch(), "");
}

#[test]
fn arguments_are_taken_as_models_write_them() {
    let steps = [
        json!({"command": "insert", "path": "f", "insert_line": "1", "new_str": "x", "view_range": []}),
        json!({"command": "str_replace", "path": "f", "old_str": "a", "new_string": "A", "insert_line": ""}),
        json!({"command": "str_replace", "path": "f", "old_str": "b\n"}),
    ];
    assert_eq!(edited(b"a\nb\n", steps.map(Reply::editor)), r"A\nx\n");
    let steps = [
        Reply::editor(json!({"command": "view", "path": "f", "view_range": "[2.0, 2]"})),
        Reply::call("functions.bash<|channel|>commentary", json!({"command": "sleep 99", "timeout": "0.1"})),
        Reply::call("bash", json!({"command": "true", "timeout": "soon"})),
    ];
    let played = play(&Repo::with_files(&[("f", "a\nb\n")]), steps);
    assert_eq!(played.saw(1, "after 0.1 s").saw(2, "timeout: invalid type").results[0], "     2\tb\n");
}

#[test]
fn insert_goes_after_the_given_line() {
    for (line, after) in [(0, r"x\na\nb\n"), (1, r"a\nx\nb\n"), (2, r"a\nb\nx\n")] {
        assert_eq!(edited(b"a\nb\n", [Reply::insert("f", 3, "too far"), Reply::insert("f", line, "x")]), after);
    }
}

#[test]
fn undo_takes_back_the_last_edit_only() {
    let undo = Reply::editor(json!({"command": "undo_edit", "path": "f"}));
    let steps = [Reply::str_replace("f", "a", "A"), Reply::str_replace("f", "b", "B"), undo];
    assert_eq!(edited(b"a\nb\n", steps), r"A\nb\n");
}

#[test]
fn an_edit_goes_through_a_link_but_never_out_to_the_host() {
    let repo = Repo::with_files(&[("real", "a\n")]);
    let outside = repo.beside("outside");
    std::fs::write(&outside, "a canary\n").unwrap();
    symlink("real", repo.path().join("link")).unwrap();
    symlink(&outside, repo.path().join("out")).unwrap();
    let steps = [Reply::str_replace("link", "a", "b"), Reply::view("out"), Reply::create("out", "overwritten")];
    let played = play(repo.commit(), steps);
    assert!(!played.results[1].contains("canary"));
    assert_eq!(std::fs::read_to_string(outside).unwrap(), "a canary\n");
    assert_eq!(repo.apply(played.patch()).git(&["status", "--porcelain"]), " M real\n");
}

#[test]
fn odd_targets_are_answered_and_do_not_hang_the_attempt() {
    let range = |range| Reply::editor(json!({"command": "view", "path": "stats.py", "view_range": range}));
    let steps = [
        Reply::bash("mkfifo /tmp/pipe; seq 500000 > /tmp/long"),
        Reply::view("/tmp/pipe"),
        Reply::view("/dev/zero"),
        Reply::view("/tmp/long"),
        Reply::view("tests"),
        Reply::view("absent.py"),
        Reply::create("/tmp/pipe", "x"),
        range([900, 2]),
        range([5, -1]),
    ];
    let played = play(&Repo::buggy(), steps);
    played.saw(4, "test_stats.py").saw(5, "absent.py").saw(8, "def spread");
    assert!(played.results.iter().all(|result| result.len() < 50_000));
    assert_eq!(played.candidate["ending"], "done");
}

#[test]
fn an_edit_that_no_patch_could_hold_is_refused_or_pointed_out() {
    let repo = Repo::with_files(&[(".gitignore", "node_modules/\n")]);
    repo.write("node_modules/a.js", "a\n");
    let steps = [
        Reply::bash("echo a >/tmp/real; ln -s /tmp/real file; ln -s /tmp directory; ln -s /tmp/absent dangling"),
        Reply::str_replace("file", "a", "b"),
        Reply::create("directory/deep/new", "b"),
        Reply::create("dangling", "b"),
        Reply::bash("cat /tmp/real; ls /tmp/deep /tmp/absent 2>/dev/null | wc -l"),
        Reply::str_replace("node_modules/a.js", "a", "b"),
        Reply::create("/dev/shm/a.py", "b"),
        Reply::create("~/a.py", "b"),
    ];
    let played = play(&repo, steps);
    played.saw(1, "leads out").saw(2, "leads out").saw(3, "leads out").saw(4, "a\n0").saw(5, "not be in the patch");
    played.saw(6, "outside the repository").saw(7, "no `~`");
}

#[test]
fn in_any_file_no_byte_changes_but_the_edited_ones() {
    let pieces: [&[u8]; 10] =
        [b"\t", b"\r\n", b"\n", b"\r", b"\xe9", b"\0", b" ", b"x", "é".as_bytes(), b"\xef\xbb\xbf"];
    let mut random = fastrand::Rng::with_seed(4);
    let mut noise = || (0..random.usize(..40)).flat_map(|_| pieces[random.usize(..10)]).copied().collect::<Vec<_>>();
    let files: Vec<_> = (0..200).map(|number| (format!("file {number}"), noise(), noise())).collect();
    let repo = Repo::named("project");
    let mut turn = Reply::default();
    for (name, head, tail) in &files {
        repo.write(name, [head, &b"OLD"[..], tail].concat());
        let undo = Reply::editor(json!({"command": "undo_edit", "path": name}));
        turn = turn.and(Reply::str_replace(name, "OLD", "NEW")).and(Reply::insert(name, 1, "extra")).and(undo);
    }
    repo.apply(play(&repo, [turn]).patch());
    for (name, head, tail) in &files {
        assert_eq!(repo.read_bytes(name), [head, &b"NEW"[..], tail].concat(), "{name}");
    }
}

#[test]
fn python_runs_the_new_code_after_edits_of_the_same_size_within_a_second() {
    let repo = Repo::with_files(&[("m.py", "x = 0\n")]);
    let edit = |x: u8| Reply::str_replace("m.py", &(x - 1).to_string(), &x.to_string());
    let played =
        play(&repo, Vec::from_iter((1..6).map(|x| edit(x).and(Reply::bash("python3 -c 'import m; print(m.x)'")))));
    assert_eq!(played.results.iter().skip(1).step_by(2).cloned().collect::<String>(), "1\n2\n3\n4\n5\n");
}
