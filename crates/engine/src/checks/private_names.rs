//! Recognises a test that fails only because it uses a name that its author made up.

use std::sync::LazyLock;

use offshoot_sandbox::Change;
use offshoot_syntax::Family;
use offshoot_syntax::words::{has_word, identifiers, pattern, text_of};
use regex::Regex;

/// How compilers and interpreters say that a name does not exist. Each alternative captures the name.
static MISSING: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"(?x)
        (?: cannot\ import\ name | no\ attribute | not\ have\ the\ attribute | No\ module\ named | NameError:\ \w*\ ?name
          | unexpected\ keyword\ argument | unrecognized\ arguments: | can't\ open\ file | Cannot\ find\ module
          | export\ named | no\ exported\ member | Property | Cannot\ find\ name | undefined\ (?:reference\ to|method)
          | cannot\ find\ [\w\ ,]+? | no\ [\w\ ,]+?\ named | no\ field | unresolved\ imports? )\ ['"`]?([\w./:@-]+)
        | ([\w.]+)\)?\ (?: is\ not\ (?:a\ function|a\ constructor|defined) | undefined\ \( )
        | (?: undefined: | unknown\ field | symbol:\s+\w+ )\ ([\w.]+)
        "#,
    )
});

/// Whether the failure names something that the author's code introduces, and that neither the subject's code nor
/// the issue has. A name that the issue asks for is fair to test.
pub fn blames_a_private_name(failure: &str, author: &[Change], subject: &[Change], issue: &str) -> bool {
    let missing = MISSING.captures_iter(failure).filter_map(|found| found.iter().skip(1).flatten().next());
    let mut names = missing.filter_map(|name| identifiers(without_extension(name.as_str())).last());
    names.any(|name| introduces(author, name) && !introduces(subject, name) && !has_word(issue, name))
}

fn without_extension(name: &str) -> &str {
    let is_file = matches!(Family::of(name), Some(Family::Python | Family::JavaScript));
    name.rsplit_once('.').filter(|_| is_file).map_or(name, |(stem, _)| stem)
}

fn introduces(changes: &[Change], name: &str) -> bool {
    let count = |text: &str| identifiers(text).filter(|word| *word == name).count();
    changes.iter().any(|change| {
        change.before.is_none() && count(&change.path) > 0
            || count(&text_of(change.after.as_ref())) > count(&text_of(change.before.as_ref()))
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::split::tests::change;

    #[test]
    fn a_missing_name_is_excused_only_if_the_author_alone_has_it() {
        let author = [change("a.py", "def old(): pass", "def old(): pass\ndef helper(): pass")];
        for failure in [
            "ImportError: cannot import name 'helper' from 'a'",
            "AttributeError: module 'a' has no attribute 'helper'",
            "NameError: name 'helper' is not defined",
            "TypeError: old() got an unexpected keyword argument 'helper'",
            "error[E0425]: cannot find function `helper` in this scope",
            "error[E0599]: no method named `helper` found for struct `A`",
            "error[E0432]: unresolved import `a::helper`",
            "./a_test.go:6:5: undefined: helper",
            "./a_test.go:6:5: a.helper undefined (type A has no field or method helper)",
            "TypeError: (0 , _a.helper) is not a function",
            "  symbol:   method helper(int)",
        ] {
            assert!(blames_a_private_name(failure, &author, &[], ""), "{failure}");
            assert!(!blames_a_private_name(failure, &author, &author, ""), "{failure}");
            assert!(!blames_a_private_name(failure, &author, &[], "Add helper()."), "{failure}");
        }
        assert!(!blames_a_private_name("assert helper() == 2", &author, &[], ""));
        assert!(!blames_a_private_name("'NoneType' object has no attribute 'old'", &author, &[], ""));
        let new_module = [change("pkg/extra.py", "", "x = 1")];
        assert!(blames_a_private_name("No module named 'pkg.extra'", &new_module, &[], ""));
    }
}
