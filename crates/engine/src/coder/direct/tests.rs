use std::collections::BTreeMap;
use std::ops::Range;

use offshoot_syntax::CodeGraph;

use super::excerpt::{Shown, sole_suspect};
use super::reply::blocks;
use super::rewrite::{Rejection, rewrite};
use crate::error::Result;

/// Applies `reply` to files that were shown whole.
fn apply_all(files: &[(&str, &str)], reply: &str) -> Result<BTreeMap<String, String>, Rejection> {
    let directory = tempfile::tempdir().unwrap();
    let graph = CodeGraph::open(directory.path(), directory.path());
    let show = |&(path, text): &(&str, &str)| {
        let mut file = Shown::new(&graph, path, Some(text.into()));
        file.excerpts.push(Range { start: 0, end: file.code.lines.len() });
        file
    };
    let files: Vec<_> = files.iter().map(show).collect();
    let contents = rewrite(&graph, &files, &blocks(reply))?;
    Ok(contents.into_iter().map(|(path, bytes)| (path.to_owned(), String::from_utf8(bytes).unwrap())).collect())
}

fn apply(path: &str, file: &str, code: &str) -> Result<String, Rejection> {
    apply_all(&[(path, file)], &format!("Fixed:\n```\n{code}\n```\nThat is all.")).map(|files| files[path].clone())
}

#[test]
fn one_function_is_replaced_in_every_language() {
    let method = "int f() {\n    return 1;\n}";
    let class = "class A {\n  // One.\n  @F\n\n  int g() {\n    return 7;\n  }\n};\n";
    let cases = [
        ("a.py", "class A:\n  @cached\n  @F\n\n  def g(self):\n    return 7\n", "def f(self):\n    return 1"),
        ("a.js", "class A {\n  @F\n  g() {\n    return 7;\n  }\n}\n", "f() {\n    return 1;\n}"),
        ("a.ts", "export class A {\n  @F\n  g() { return 7; }\n}\n", "private f(): number {\n    return 1;\n}"),
        ("a.tsx", "@F\nexport const g = () => <b>7</b>;\n", "export const f = () => <i>1</i>;"),
        ("a.rs", "struct A;\nimpl A {\n  /// One.\n  @F\n  fn g() {}\n}\n", "fn f(&self) -> u8 {\n    1\n}"),
        ("a.go", "package a\n\n@F\n\nfunc (b B) f() int { return 7 }\n", "func (a A) f() int {\n\treturn 1\n}"),
        ("a.java", class, method),
        ("a.cs", class, method),
        ("a.cpp", class, method),
        ("a.c", "#include <a.h>\n@F\nint g() { return 7; }\n", method),
        ("a.rb", "module M\n  @F\n  def g\n    7\n  end\nend\n", "def f\n  1\nend"),
        ("a.php", "<?php\nclass A {\n  @F\n  function g() {}\n}\n", "public function f() {\n    return 1;\n}"),
    ];
    for (path, frame, function) in cases {
        let indent = if frame.contains(" @F") { "\n  " } else { "\n" };
        let with = |function: &str| frame.replace("@F", &function.replace('\n', indent));
        let fixed = function.replace('1', "2");
        assert_eq!(apply(path, &with(function), &fixed), Ok(with(&fixed)), "{path}: the function");
        assert_eq!(apply(path, &with(function), &with(&fixed)), Ok(with(&fixed)), "{path}: the file");
        assert_eq!(apply(path, &with(function), function), Err(Rejection::Unchanged), "{path}");
    }
}

const FILE: &str = "\"\"\"Sums.\"\"\"\nimport os\n\n\ndef f(xs):\n    return 1\n\n\ndef g():\n    return 7\n";

#[test]
fn what_the_reply_drops_is_kept_and_its_examples_are_dropped() {
    let fixed = FILE.replace('1', "2");
    let example = "\n\nxs = [1]\nprint(f(xs))\n\ndef test_f():\n    assert f([])";
    assert_eq!(apply("a.py", FILE, &format!("def f(xs):\n    return 2{example}")).unwrap(), fixed);
    assert_eq!(apply("a.py", FILE, &format!("{fixed}\nprint(f([]))")).unwrap(), fixed);
    assert_eq!(apply("a.py", FILE, "def f(xs):\n    return 2\ndef g():\n    return 7").unwrap(), fixed);

    let class = "class A:\n    x = 0\n    def f(self):\n        return 1\n    def g(self):\n        return 7\n";
    let partial = "class A:\n    # ...\n    def f(self):\n        return 2";
    assert_eq!(apply("a.py", class, partial).unwrap(), class.replace('1', "2"));
}

#[test]
fn imports_and_helpers_come_with_the_function_that_needs_them() {
    let reply = "import math\nimport os\nN = 2\ndef f(xs):\n    return h()\ndef h():\n    return math.e * N";
    let helpers = "N = 2\n\ndef h():\n    return math.e * N\n\ndef f";
    let expected = FILE.replace("os\n", "os\nimport math\n").replace("def f", helpers).replace("1\n", "h()\n");
    assert_eq!(apply("a.py", FILE, reply).unwrap(), expected);
}

#[test]
fn overloads_and_namesakes_are_told_apart() {
    let java = "class A {\n  int f(int count) { return count; }\n  int f(String name) { return 1; }\n}\n";
    assert_eq!(apply("A.java", java, "int f(String name) { return 2; }").unwrap(), java.replace('1', "2"));

    let files = [("a.py", "def f(width):\n    return width\n"), ("pkg/b.py", "def f(name):\n    return 1\n")];
    let changed = |reply| apply_all(&files, reply).unwrap().into_keys().collect::<Vec<_>>();
    assert_eq!(changed("```\ndef f(name):\n    return 2\n```"), ["pkg/b.py"]);
    assert_eq!(changed("b.py\n```\ndef f(width):\n    return -width\n```"), ["pkg/b.py"]);
}

#[test]
fn a_quotation_of_the_fault_does_not_undo_the_fix() {
    let reply = "```\ndef f(xs):\n    return 2\n```\nIt was:\n```\ndef f(xs):\n    return 1\n```\n```\n$ run it!\n```";
    assert_eq!(apply_all(&[("a.py", FILE)], reply).unwrap()["a.py"], FILE.replace('1', "2"));
}

#[test]
fn a_function_is_the_sole_suspect_if_it_alone_is_named_and_uses_no_other() {
    let directory = tempfile::tempdir().unwrap();
    let graph = CodeGraph::open(directory.path(), directory.path());
    let code = "class A:\n    def f(self):\n        return 1\n    def g(self):\n        return self.f()\n";
    let files = [Shown { excerpts: vec![Range { start: 0, end: 5 }], ..Shown::new(&graph, "a.py", Some(code.into())) }];
    let suspect = |issue| sole_suspect(&files, issue).map(|(_, start)| start);
    assert_eq!(suspect("A().f() is wrong"), Some("    def f("));
    assert_eq!(["g is wrong", "f and g are", "all is wrong"].map(suspect), [None; 3]);
    assert_eq!(apply("a.py", code, "    def f(self):\n        return 2").unwrap(), code.replace('1', "2"));
}

#[test]
fn text_without_definitions_is_replaced_by_likeness() {
    let config = "[server]\r\nport = 80\r\nhost = example\r\n";
    assert_eq!(apply("a.ini", config, "[server]\nport = 81\nhost = example").unwrap(), config.replace("80", "81"));
    assert_eq!(apply("a.ini", config, "I cannot help."), Err(Rejection::Unplaced));
}

#[test]
fn useless_replies_are_rejected_by_kind() {
    assert_eq!(apply("a.py", FILE, "def f(xs):\n    # Fixed.\n    return 1"), Err(Rejection::Unchanged));
    assert_eq!(apply("a.py", FILE, "def f(xs:\n    return 2"), Err(Rejection::Syntax));
    assert_eq!(apply("a.py", FILE, "def other():\n    return 2"), Err(Rejection::Unplaced));
    assert_eq!(apply_all(&[("a.py", FILE)], ""), Err(Rejection::Unplaced));
}

#[test]
fn no_jumble_of_lines_breaks_the_file_or_loses_a_function() {
    let mut random = fastrand::Rng::with_seed(3);
    let lines: Vec<_> =
        FILE.lines().chain(["class A:", "    def f(self):", "        return é", "x = (", "```"]).collect();
    for _ in 0..300 {
        let reply: Vec<_> = (0..random.usize(..9)).map(|_| lines[random.usize(..lines.len())]).collect();
        if let Ok(file) = apply("a.py", FILE, &reply.join("\n")) {
            assert_eq!(offshoot_syntax::parses("a.py", file.as_bytes()), Some(true), "{file}");
            assert!(file.contains("def f(") && file.contains("def g("), "{reply:?}\n{file}");
        }
    }
}
