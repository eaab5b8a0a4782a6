//! minitest and test-unit, as `rake test` starts them. A hook in either reports the tests.

use offshoot_syntax::Family;
use offshoot_syntax::paths::{file_name, is_test_file};
use regex::regex;

use crate::project::Project;
use crate::runner::{Invocation, Profile, Runner};
use crate::runners::rspec::bundler;

struct Rake;

inventory::submit!(&Rake as &dyn Runner);

impl Runner for Rake {
    fn profile(&self) -> Profile {
        Profile {
            precedence: 0,
            is_test_file: |path| is_test_file(path) && !path.ends_with("_spec.rb") && !path.ends_with("_helper.rb"),
            hooks: crate::hooks::PRELOADED,
            ..Profile::new("rake", Family::Ruby)
        }
    }

    fn detect(&self, project: &Project) -> Option<String> {
        let has_tests = project.paths().any(|path| path.starts_with("test/") && path.ends_with(".rb"));
        (project.has("Rakefile") && has_tests).then(|| format!("{}rake test", bundler(project)))
    }

    /// The task may run anything, so the tests must show which framework they are for.
    fn recognise(&self, program: &str, arguments: &[&str], project: &Project) -> Option<usize> {
        let framework = regex!(r#"require\W+(?:minitest|test[/-]unit|rails/test_help)"#);
        let uses_it = |path: &str| path.ends_with(".rb") && framework.is_match(&project.text(path));
        let mut tests = project.paths().filter(|path| offshoot_syntax::is_test_path(path));
        (file_name(program) == "rake" && arguments.first() == Some(&"test") && tests.any(uses_it)).then_some(1)
    }

    fn targets(&self, invocation: &Invocation) -> Option<Vec<String>> {
        let top = format!("{}/", invocation.call.top);
        let files = invocation.each_file(|path| path.strip_prefix(&top).unwrap_or(path).to_owned());
        Some(vec![if let [file] = &files[..] {
            format!("TEST={file}")
        } else {
            format!("TEST={{{}}}", files.join(","))
        }])
    }
}
