//! Tells a test command that cannot run from one that runs and fails, which may be the very bug to fix.

use regex::regex;

use crate::project::Project;
use crate::report::{Report, Status};
use crate::suite::Suite;

const INSTALL: &str = "Install it, or pass --setup with the command that does, or --expose with where it is";
const FETCH: &str = "Run the tests once yourself so that the dependencies are downloaded, or pass --setup or --network";

impl Suite {
    /// The cause and the remedy, if the run on the base shows that the environment is at fault.
    pub fn why_it_cannot_run(&self, report: &Report, project: &Project, issue: &str) -> Option<String> {
        let exit = report.exit.filter(|&exit| exit != 0 && report.named(Status::Passed).next().is_none())?;
        let text = report.explain("");
        let last_line =
            report.output.lines().rfind(|line| !line.trim().is_empty()).unwrap_or("it printed nothing").trim();
        if exit == 126 || exit == 127 {
            return Some(format!("{last_line}. {INSTALL}"));
        }
        let missing_module = regex!(r"No module named '(\w+)|Cannot find (?:module|package) '([\w@][^']*)'");
        let mut modules = missing_module.captures_iter(&text).filter_map(|found| found.get(1).or(found.get(2)));
        // A module of the project's own, or one that the issue speaks of, may be missing because of the bug.
        let is_dependency = |name: &str| {
            let is_it = |part: &str| part.strip_suffix(".py").unwrap_or(part) == name;
            !issue.contains(name) && !project.paths().any(|path| path.split('/').any(is_it))
        };
        if let Some(module) = modules.find(|name| is_dependency(name.as_str())) {
            return Some(format!("the module `{}` is not installed. {INSTALL}", module.as_str()));
        }
        let missing_tool = regex!(
            r"(?m)^.*(?:python[\d.]*: No module named|: can't open file|No rule to make target|No targets specified|Missing script|no such command|JAVA_HOME|are not trusted|is not a valid shim|Failed to spawn|Command not found).*$"
        );
        if let Some(line) = missing_tool.find(&report.output).filter(|_| report.tests.is_empty()) {
            return Some(format!("{}. {INSTALL}", line.as_str().trim()));
        }
        let no_download = regex!(
            r"(?mi)^.*(?:offline mode|--offline|failed to download|could not resolve|dial tcp|UnknownHostException|network (?:was|is) disabled|Network is unreachable|failure in name resolution|Could not find a version|Bundler::GemNotFound|missing go.sum).*$"
        );
        if let Some(line) = no_download.find(&report.output).filter(|_| report.tests.is_empty()) {
            return Some(format!("{}. {FETCH}", line.as_str().trim()));
        }
        let broken_code = regex!(
            r"could not compile|COMPILATION ERROR|Compilation fail|\[(?:build|setup) failed\]|Traceback \(most|:\d+: (?:fatal )?error:|error TS\d|SyntaxError|\d+ (?:passed|failed)|Parse error|\.rb:\d+:in .*\((?:Name|NoMethod|Argument|Type|Runtime)Error\)|while loading conftest"
        );
        let no_tests = regex!(r"(?i)no tests (?:ran|found)|Ran 0 tests|matched no packages|no packages to test");
        let misused = report.output.contains("file or directory not found");
        let explained = !report.tests.is_empty() || broken_code.is_match(&text) || no_tests.is_match(&text) && !misused;
        let is_malformed = exit == 2 && report.output.contains("bash: -c:");
        (self.runner().is_some() && !explained || is_malformed).then(|| {
            format!("it exits with status {exit} before any test starts:\n{}\nCheck the command", report.output.trim())
        })
    }
}
