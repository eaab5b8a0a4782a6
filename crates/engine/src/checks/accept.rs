//! The user's acceptance command.

use offshoot_sandbox::{Change, Exit};

use super::executor::{TestExecutor, key};
use crate::error::Result;

const OUTPUT_BYTES: usize = 4000;

/// Runs the command on the patch's code under the base's tests, and returns its output if it fails.
///
/// A test that the patch adds is kept only if the command names it. The result is not shared within a syntax cluster,
/// since the command may be a formatter or a linter.
pub fn failure(executor: TestExecutor, command: &str, changes: &[Change]) -> Result<Option<String>> {
    let splitter = &executor.setup.splitter;
    let named = offshoot_syntax::shell_words(command);
    let is_asked_for = |change: &&Change| {
        let path = &change.path;
        change.before.is_none()
            && splitter.is_test(path)
            && !offshoot_syntax::paths::is_test_configuration(path)
            && named.contains(path)
    };
    let new_tests: Vec<Change> = changes.iter().filter(is_asked_for).cloned().collect();
    let tree = splitter.combine(&splitter.code(changes), &new_tests);
    executor.checker.memos.get_or_compute(&key("accept", &(command, offshoot_syntax::bytes_key(&tree))), || {
        let output = executor.sandbox(&tree)?.run_bounded(command, executor.limits().command, OUTPUT_BYTES)?;
        let text = String::from_utf8_lossy(&output.text);
        Ok(match output.exit {
            Exit::Code(0) => None,
            Exit::Code(status) => Some(format!("`{command}` exits with status {status}:\n{text}\n")),
            Exit::TimedOut => Some(format!("`{command}` ran out of time:\n{text}\n")),
        })
    })
}
