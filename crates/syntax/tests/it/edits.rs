use offshoot_syntax::{FileEdit, fingerprint, judge_edits, parses};

fn breaks_syntax(edit: &FileEdit) -> bool {
    judge_edits(&[*edit])[0].breaks_syntax
}

fn edit<'a>(path: &'a str, before: &'a str, after: &'a str) -> FileEdit<'a> {
    FileEdit { path, before: Some(before.as_bytes()), after: Some(after.as_bytes()) }
}

#[test]
fn comments_and_layout_change_nothing() {
    for (path, before, after) in [
        ("a.py", "def f(a,b):\n    return a+b\n", "# hi\ndef f(a,\n  b):\n\n  # why\n  return a + \\\n b  # sum\r\n"),
        ("a.py", "x = ('a' 'b')\n", "x = ('a'  # c\n     'b')\n"),
        ("a.py", "", "# nothing\n"),
        ("a.js", "function f(){return 1;}", "/** doc */\nfunction f() {\n  return 1; // one\n}\n"),
        ("a.ts", "let a:string='x';", "let a: string = 'x'; /* c */"),
        ("a.tsx", "let a=<b c='d'/>;", "let a = <b  c='d' />; // c"),
        ("a.rs", "fn f(){g(1)}", "/// Doc.\nfn f() {\n    g(/* n */ 1)\n}\n"),
        ("a.go", "package a\nfunc f(){\ng()\n}\n", "// Doc.\npackage a\n\nfunc f() {\n\n\tg() // c\n}\n"),
        ("A.java", "class A{int f(){return 1;}}", "/** d */ class A {\n int f() { return 1; } // c\n}"),
        ("a.c", "#define A 1\nint f(){return A;}", "#define  A  1\n\n/* c */ int f() {\n return A;\n}"),
        ("a.c", "#include <a.h>\nint a;", "#include <a.h>\t\n\nint a;"),
        ("a.cpp", "class A{int f();};", "class A { // c\n  int f();\n};"),
        ("a.cs", "class A{int F()=>1;}", "/// d\nclass A {\n  int F() => 1;\n}"),
        ("a.rb", "def f(a)\n a+1\nend\n", "# c\ndef f( a )\n\n    a + 1 # d\nend\n"),
        ("a.php", "<?php function f(){return 1;}", "<?php\n# c\nfunction f() {\n  return 1; // d\n}\n"),
    ] {
        assert_eq!(parses(path, after.as_bytes()), Some(true), "{after}");
        assert_eq!(fingerprint(&edit(path, before, after)), None, "{after}");
        assert_eq!(fingerprint(&edit(path, "\n", before)), fingerprint(&edit(path, "\n", after)), "{after}");
    }
}

#[test]
fn everything_else_is_a_change() {
    for (path, before, after) in [
        ("a.py", "if a:\n    b()\n    c()\n", "if a:\n    b()\nc()\n"),
        ("a.py", "x = 'a b'\n", "x = 'a  b'\n"),
        ("a.py", "x = '\\n \\n'\n", "x = '\\n  \\n'\n"),
        ("a.py", "x = f'{a} {b}'\n", "x = f'{a}{b}'\n"),
        ("a.py", "x = '# a'\n", "x = '# b'\n"),
        ("a.py", "a()\nb()\n", "b()\na()\n"),
        ("a.py", "#!/bin/python2\na()\n", "#!/bin/python3\na()\n"),
        ("a.py", "# coding: utf-8\na()\n", "# coding: latin-1\na()\n"),
        ("a.c", "#define A 1\n", "#define A 2\n"),
        ("a.c", "#define A(x) x\n", "#define A (x) x\n"),
        ("a.c", "#include <a.h>\n", "#include <b.h>\n"),
        ("a.c", "char c = ' ';", "char c = '\t';"),
        ("a.rs", "#[derive(Clone)] struct A;", "#[derive(Debug)] struct A;"),
        ("a.rs", "const A: &str = r\" a\";", "const A: &str = r\"a\";"),
        ("a.go", "//go:build linux\n\npackage a\n", "//go:build darwin\n\npackage a\n"),
        ("a.go", "package a\n// int a;\n// int c;\nimport \"C\"\n", "package a\n// int b;\n// int c;\nimport \"C\"\n"),
        ("a.js", "function f() { return 1 }", "function f() { return\n1 }"),
        ("a.js", "x = `${a} ${b}`", "x = `${a}${b}`"),
        ("a.jsx", "x = <p>{a} {b}</p>", "x = <p>{a}{b}</p>"),
        ("a.ts", "// @ts-ignore\nf()", "f()"),
        ("a.rb", "# frozen_string_literal: true\na\n", "a\n"),
        ("a.rb", "x = <<A\n a\nA\n", "x = <<A\n  a\nA\n"),
        ("a.php", "<?php $a = \"$b $c\";", "<?php $a = \"$b  $c\";"),
        ("a.cs", "var a = $\"{b} {c}\";", "var a = $\"{b}  {c}\";"),
        ("a.yaml", "a:\n  b: 1\n", "a:\nb: 1\n"),
    ] {
        assert!(fingerprint(&edit(path, before, after)).is_some(), "{after}");
        assert!(!breaks_syntax(&edit(path, before, after)), "{after}");
    }
}

#[test]
fn the_file_and_its_existence_count() {
    assert_ne!(fingerprint(&edit("a.py", "", "x = 1")), fingerprint(&edit("b.py", "", "x = 1")));
    let created = fingerprint(&FileEdit { path: "__init__.py", before: None, after: Some(b"") });
    let deleted = fingerprint(&FileEdit { path: "__init__.py", before: Some(b""), after: None });
    assert!(created.is_some() && deleted.is_some() && created != deleted);
}

#[test]
fn only_new_errors_break_syntax() {
    for after in ["def f(:\n", "def f():\nx = 1\n", "a = 1\n  b = 2\n", "if a:\n    b\n  c\n", "x = 'a\n"] {
        assert!(breaks_syntax(&edit("a.py", "a = 1\n", after)), "{after}");
    }
    assert!(breaks_syntax(&edit("a.rs", "fn f() {}", "fn f() {")));
    assert!(!breaks_syntax(&edit("a.py", "a = 1\nb = $\n", "a = 2\nb = $\n")));
    assert!(!breaks_syntax(&edit("a.txt", "", "(((")));
    assert_eq!(parses("a.txt", b""), None);
}

#[test]
fn reusing_the_original_tree_never_changes_a_verdict() {
    let method = |n| {
        format!("    def f{n}(self, a):\n        if a > {n}:\n            a = g(a, 'x', [1, 2, 3])\n        return a\n")
    };
    let before = format!("class A:\n{}", (0..20).map(method).collect::<String>());
    let mut random = fastrand::Rng::with_seed(1);
    let mut mutate = |_| {
        let mut lines: Vec<String> = before.lines().map(str::to_owned).collect();
        for _ in 0..random.usize(1..3) {
            let at = random.usize(..lines.len());
            match random.u8(..5) {
                0 => drop(lines.remove(at)),
                1 => lines[at].insert_str(0, "    "),
                2 => lines[at] = lines[at].replacen("    ", "", 1),
                3 => lines[at] = lines[at].replace('a', "b"),
                _ => lines.insert(at, "        z = 1".to_owned()),
            }
        }
        lines.join("\n")
    };
    let afters: Vec<String> = (0..150).map(&mut mutate).collect();
    let edits: Vec<_> = afters.iter().map(|after| edit("a.py", &before, after)).collect();
    for (after, effect) in afters.iter().zip(judge_edits(&edits)) {
        let afresh = judge_edits(&[edit("a.py", "", after)])[0];
        assert_eq!(effect.breaks_syntax, afresh.breaks_syntax, "{after}");
        assert_eq!(effect.fingerprint.or(fingerprint(&edit("a.py", "", &before))), afresh.fingerprint, "{after}");
    }
}

#[test]
fn text_that_overflows_a_grammars_scanner_is_survived() {
    let nested: String = (0..520).map(|depth| format!("{:depth$}if x:\n", "")).collect();
    assert!(breaks_syntax(&edit("a.py", "", &format!("{nested}{:520}y = 'a'\n", ""))));
    let methods = "def f; end\n".repeat(40);
    assert!(breaks_syntax(&edit("a.rb", "", &format!("x = <<'A\n{methods}puts 'a'\n"))));
    for first in ["B", "BB", "BBB", "BBBB", "BBBBB", &"B".repeat(300)] {
        assert!(breaks_syntax(&edit("a.rb", "", &format!("f(<<{first}, {}\n", "<<A, ".repeat(300)))));
    }
    // Valid code that only looks like that.
    let shift = format!("x = '<<'\n{methods}");
    assert_eq!(parses("a.rb", shift.as_bytes()), Some(true));
    assert!(fingerprint(&edit("a.rb", &shift, &shift.replace("<<", ">>"))).is_some());
    assert_eq!(parses("a.py", format!("x = [\n{:400}1]\n", "").as_bytes()), Some(true));
}
