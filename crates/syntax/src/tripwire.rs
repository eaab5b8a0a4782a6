//! Makes changed code fail as soon as it runs, which shows whether any test reaches it.
//!
//! The result still compiles, since a compiler's error would show only that the file is read.

use std::collections::HashSet;

use crate::edit::FileEdit;
use crate::functions::{Function, find};
use crate::language::{Family, Language};

/// What a tripwire says. Its source spells it in two parts, so that no compiler or linter that quotes the line says it.
pub const TRIPWIRE: &str = "offshoot-tripwire";

/// The edited file with a tripwire in each changed function or, if the change is outside all, in the file as a whole.
///
/// `None` if the file is deleted, or is compiled and has no function.
pub fn with_tripwires(edit: &FileEdit) -> Option<Vec<u8>> {
    let (before, after) = (edit.before.unwrap_or_default(), edit.after?);
    let Some(language) = Language::of(edit.path).filter(|it| it.family.is_code()) else {
        return Some(format!("<{TRIPWIRE} [\n").into_bytes());
    };
    let all = find(edit.path, after, true);
    let old = find(edit.path, before, true);
    let old: HashSet<_> = old.iter().map(|function| &before[function.span.clone()]).collect();
    let changed: Vec<_> = all.iter().filter(|function| !old.contains(&after[function.span.clone()])).collect();
    // A function differs too when only one inside it does, and may be a wrapper around the whole file.
    let is_innermost = |at: &usize| changed.get(at + 1).is_none_or(|next| next.span.start >= changed[*at].span.end);
    let mut targets: Vec<_> = (0..changed.len()).filter(is_innermost).map(|at| changed[at]).collect();
    if targets.is_empty() && language.family.is_compiled() {
        targets = all.iter().collect();
    }
    let mut insertions: Vec<_> = targets.iter().flat_map(|function| in_function(language, function, after)).collect();
    if insertions.is_empty() {
        insertions.push(in_file(language, after)?);
    }
    insertions.sort_by_key(|(at, _)| std::cmp::Reverse(*at));
    let mut wired = after.to_vec();
    insertions.into_iter().for_each(|(at, text)| drop(wired.splice(at..at, text.into_bytes())));
    Some(wired)
}

/// The conditions are there because compilers refuse code that they can see to be unreachable.
fn statement(family: Family) -> Option<&'static str> {
    Some(match family {
        Family::Python => r#"raise RuntimeError("offshoot" + "-tripwire")"#,
        Family::Ruby => r#"raise("offshoot" + "-tripwire")"#,
        Family::JavaScript => r#"if (Date.now()) throw new Error("offshoot" + "-tripwire");"#,
        Family::Rust => r#"if true { panic!(concat!("offshoot", "-tripwire")) };"#,
        Family::Go => r#"if true { panic("offshoot" + "-tripwire") };"#,
        Family::Jvm => r#"if (true) throw new Error("offshoot" + "-tripwire");"#,
        Family::DotNet => {
            r#"if (System.Environment.TickCount != 0) throw new System.Exception("offshoot" + "-tripwire");"#
        }
        Family::C => r#"__builtin_puts("offshoot" "-tripwire"); __builtin_exit(97); {"#,
        Family::Php => r#"throw new \Error("offshoot" . "-tripwire");"#,
        Family::Perl => r#"BEGIN { die "offshoot" . "-tripwire" }"#,
        Family::Shell => r#"echo offshoot"-tripwire" >&2; exit 97"#,
        Family::Swift | Family::Data | Family::Prose => return None,
    })
}

/// Texts to insert, each with its offset.
fn in_function(language: &Language, function: &Function, source: &[u8]) -> Vec<(usize, String)> {
    let (Some(statement), at, body) = (statement(language.family), function.entry, &function.body) else {
        return Vec::new();
    };
    let line = source[..at].rsplit(|&byte| byte == b'\n').next().unwrap_or_default();
    let has_braces = source.get(body.start) == Some(&b'{');
    match language.family {
        Family::Python if line.trim_ascii().is_empty() => {
            vec![(at, format!("{statement}\n{}", String::from_utf8_lossy(line)))]
        }
        Family::Ruby if line.trim_ascii().ends_with(b"=") => vec![(at, format!("{statement} || "))],
        Family::Python | Family::Ruby => vec![(at, format!("{statement}; "))],
        Family::JavaScript if !has_braces => {
            vec![(at, format!("{{ {statement} return (")), (body.end, "); }".into())]
        }
        // Old C wants declarations first in their block, so the body gets a block of its own.
        Family::C if has_braces => vec![(at, statement.into()), (body.end, "}".into())],
        _ if has_braces => vec![(at, statement.into())],
        _ => Vec::new(),
    }
}

fn in_file(language: &Language, source: &[u8]) -> Option<(usize, String)> {
    let at = match language.family {
        family if family.is_compiled() => return None,
        Family::Shell | Family::Perl if source.starts_with(b"#!") => source.iter().position(|&byte| byte == b'\n')?,
        Family::Shell | Family::Perl => 0,
        Family::Php if source.trim_ascii_end().ends_with(b"?>") => source.trim_ascii_end().len() - 2,
        _ => source.len(),
    };
    Some((at, format!("\n{}\n", statement(language.family)?)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn wired(path: &str, source: &str) -> String {
        let after = source.replace('1', "2");
        let edit = FileEdit { path, before: Some(source.as_bytes()), after: Some(after.as_bytes()) };
        String::from_utf8(with_tripwires(&edit).unwrap()).unwrap()
    }

    #[test]
    fn only_the_changed_function_fails_and_the_file_still_parses() {
        for (path, source) in [
            ("a.py", "def f():\n    'Doc.'\n    if x:\n        return 1\ndef g(): return 7\n"),
            ("a.py", "class A:\n    def f(self): return 1\n    def g(self): return 7\n"),
            ("a.js", "(function () { const f = (x) => x + 1; function g() { return 7 } })()"),
            ("a.ts", "class A { f(): number { return 1 } g() { return 7 } }"),
            ("a.rs", "impl A { fn f() -> i8 { -1 } fn g() -> i8 { 7 } }"),
            ("a.go", "package a\nfunc f() int { return 1 }\nfunc g() int { return 7 }\n"),
            ("A.java", "class A { A() { super(); x = 1; } int g() { return 7; } }"),
            ("a.c", "int *f(void) { int x = 1; return x; }\nint g(void) { return 7; }\n"),
            ("a.cs", "class A { int F() { return 1; } int G() { return 7; } }"),
            ("a.rb", "def f\n  return 1\nend\ndef g = 7\n"),
            ("a.php", "<?php function f() { return 1; } function g() { return 7; }"),
        ] {
            let wired = wired(path, source);
            assert_eq!(crate::parses(path, wired.as_bytes()), Some(true), "{wired}");
            assert_eq!(wired.matches("-tripwire").count(), 1, "{wired}");
            assert!(wired.find("-tripwire") < wired.rfind('2') && !wired.contains(TRIPWIRE), "{wired}");
        }
    }

    #[test]
    fn a_change_outside_functions_makes_the_whole_file_fail() {
        assert!(wired("a.py", "X = 1\ndef g(): return X\n").ends_with("-tripwire\")\n"));
        assert_eq!(wired("a.rs", "const X: u8 = 1; fn f() {} fn g() {}").matches("-tripwire").count(), 2);
    }
}
