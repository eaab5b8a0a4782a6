use crate::candidate::Candidate;
use crate::footprint::{AGREEMENT, Footprint};
use crate::select::tests::{candidate, change, edit};

fn agreement(a: &Candidate, b: &Candidate) -> f64 {
    Footprint::of(a).agreement(&Footprint::of(b))
}

fn text_only(candidate: &Candidate) -> Candidate {
    Candidate { changes: Vec::new(), ..candidate.clone() }
}

fn agreement_of(a: &[(&str, &str)], b: &[(&str, &str)]) -> f64 {
    let (a, b) = (candidate(vec![edit(a)]), candidate(vec![edit(b)]));
    assert_eq!(agreement(&a, &b), agreement(&text_only(&a), &text_only(&b)));
    agreement(&a, &b)
}

#[test]
fn patches_agree_by_what_they_write_and_not_only_where() {
    let divide = [("// len(values)", "/ max(len(values), 1)")];
    assert_eq!(agreement_of(&divide, &[("// len(values)", "/ max( len(values), 1 )  # Not by zero.")]), 1.0);
    assert!(agreement_of(&divide, &[("// len(values)", "/ max(1.0, len(values))")]) >= AGREEMENT);
    assert_eq!(agreement_of(&[("// len", "+ len")], &[("// len", "* len")]), 0.0);
    assert_eq!(agreement_of(&[("// len", "/ len")], &[("// 2", "/ 2")]), 0.0);
    assert_eq!(agreement(&Candidate::default(), &Candidate::default()), 0.0);
}

#[test]
fn indentation_is_code_only_where_it_has_meaning() {
    let changes_code = |change| Footprint::of(&candidate(vec![change])).digest().is_some();
    assert!(changes_code(change("a.py", Some("if a:\n    b()\n    c()\n"), "if a:\n    b()\nc()\n")));
    assert!(!changes_code(change("a.py", Some("b(1, 2)\n"), "b(1,\r\n  2)\n")));
    assert!(!changes_code(change("a.c", Some("  b();\n"), "/* One\n two */ b(); // Three\n")));
    assert!(changes_code(change("a.c", Some("b(\"//x\");\n"), "b(\"//y\");\n")));
}

#[test]
fn a_new_file_is_part_of_the_fix_unless_it_looks_like_scratch_and_nothing_names_it() {
    let fix = |added_line: &str, new_files: &[(&str, &str)]| {
        let mut changes: Vec<_> = new_files.iter().map(|(path, text)| change(path, None, text)).collect();
        changes.extend((!added_line.is_empty()).then(|| change("main.py", Some(""), added_line)));
        let candidate = candidate(changes);
        Footprint::of(&candidate).changes(&candidate).map(|change| change.path.clone()).collect::<Vec<_>>()
    };
    assert_eq!(
        fix("import util\n", &[("a.py", "1\n"), ("b.py", "1\n"), ("util.py", "import b\n")]),
        ["b.py", "util.py", "main.py"]
    );
    assert_eq!(
        fix("1\n", &[("app/migrations/0002.py", "1\n"), ("app/debug_it.py", "1\n")]),
        ["app/migrations/0002.py", "main.py"]
    );
    assert_eq!(fix("1\n", &[("util.go", "1\n"), ("main.py.orig", "1\n")]), ["util.go", "main.py"]);
    assert_eq!(fix("", &[("util.py", "1\n"), ("reproduce.py", "1\n")]), ["util.py"]);
}

#[test]
fn mangled_patches_never_panic_and_scores_stay_in_range() {
    let sound = candidate(vec![edit(&[("// len", "/ len"), ("It rounds", "# It")]), change("a.c", None, "/* é\n")]);
    let mut random = fastrand::Rng::with_seed(11);
    for _ in 0..2000 {
        let mut text: Vec<char> = sound.patch.as_ref().unwrap().chars().collect();
        for _ in 0..random.usize(1..5) {
            let at = random.usize(..text.len());
            text[at] = random.choice("+-@ \n\r\"\\#/*09é".chars().collect::<Vec<_>>()).unwrap();
        }
        let mangled = Candidate { patch: Some(text.into_iter().collect()), ..Candidate::default() };
        assert!((0.0..=1.0).contains(&agreement(&sound, &mangled)));
    }
}
