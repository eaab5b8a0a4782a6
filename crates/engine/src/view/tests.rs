use offshoot_patch::{Blob, Change};
use offshoot_syntax::{CodeGraph, FileEdit};

use super::functions;

#[test]
fn a_diff_of_whole_functions_applies_and_holds_each_edited_function() {
    let directory = tempfile::tempdir().unwrap();
    let graph = CodeGraph::open(directory.path(), &directory.path().join("cache"));
    let mut random = fastrand::Rng::with_seed(3);
    for _ in 0..300 {
        let line = |number| match random.u8(..6) {
            0 => format!("def f{number}():\n    pass\n"),
            _ if number == 0 => "if True:\n    pass\n".into(),
            _ => format!("    x = {number}\n"),
        };
        let before: Vec<_> = (0..60).map(line).collect();
        let mut after = before.clone();
        for _ in 0..random.usize(1..4) {
            let at = random.usize(1..after.len());
            after.splice(at..at + random.usize(..2), (0..random.usize(..3)).map(|new| format!("    new = {new}\n")));
        }
        let blob = |lines: &[String]| Some(Blob { bytes: lines.concat().into_bytes(), mode: Blob::FILE });
        let change = Change { path: "a.py".into(), before: blob(&before), after: blob(&after) };
        let edits = [FileEdit::from(&change)];
        let code = graph.view(&edits);
        let outline = code.outline("a.py").unwrap().definitions;
        let reach = [3, 100][random.usize(..2)];
        let files = functions::WholeFile::new(&change, &code).diff(reach);
        let text: String = files.iter().map(ToString::to_string).collect();
        let applied = offshoot_patch::changes(text.as_bytes(), |_| Ok(change.before.clone())).unwrap_or_default();
        assert_eq!(applied.first().map_or(&change.before, |applied| &applied.after), &change.after, "{text}");
        for hunk in files.iter().flat_map(|file| &file.hunks).filter(|_| reach == 100) {
            let added = functions::numbered(hunk).filter(|(_, line)| line.text.starts_with(b"    new"));
            let holding =
                |line| outline.iter().find(|it| it.kind.is_callable() && (it.start_line..=it.end_line).contains(&line));
            for function in added.filter_map(|(number, _)| holding(number)) {
                assert!(hunk.new.start < function.start_line && function.end_line <= hunk.new.end, "{text}");
            }
        }
    }
}
