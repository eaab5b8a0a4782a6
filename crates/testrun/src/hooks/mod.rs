//! Scripts that make a runner write one line of JSON for each test, by their file names.

/// Those that Python and Ruby load by themselves, in a command that `hooked` starts.
pub const PRELOADED: &[(&str, &str)] = &[
    ("sitecustomize.py", include_str!("sitecustomize.py")),
    ("offshoot_watch.py", include_str!("offshoot_watch.py")),
    ("offshoot_report.py", include_str!("offshoot_report.py")),
    ("offshoot_pytest.py", include_str!("offshoot_pytest.py")),
    ("offshoot_unittest.py", include_str!("offshoot_unittest.py")),
    ("offshoot_sympy.py", include_str!("offshoot_sympy.py")),
    ("offshoot_ruby.rb", include_str!("offshoot_ruby.rb")),
    ("hooked", include_str!("hooked.sh")),
];

pub const NODE: &[(&str, &str)] = &[("node_reporter.mjs", include_str!("node_reporter.mjs"))];
