//! What every backend must do alike. `.ci/test-images.sh` makes the images for `docker`.

mod commands;
mod containers;
mod files;
mod forks;
mod layers;
mod patches;
mod secrets;
mod uncommitted;

use std::time::Duration;

use offshoot_sandbox::{Backend, Checkpoint, Exit, Options, Sandbox, SandboxError, Workspace};
use offshoot_testkit::Repo;

const PATIENCE: Duration = Duration::from_secs(120);

/// A small repository, and a state directory beside it.
struct Fixture {
    repo: Repo,
    options: Options,
}

impl Fixture {
    fn new(backend: Backend) -> Fixture {
        let files =
            [(".gitignore", "*.log\n"), ("top", "top\n"), ("0/0", "zero\n"), ("0/1/2", "two\n"), ("1/1", "one\n")];
        let image = (backend == Backend::Docker).then(|| "offshoot-test/env-path".into());
        Fixture {
            repo: Repo::with_files(&files),
            options: Options { backend: Some(backend), image, ..Options::default() },
        }
    }

    fn try_open(&self) -> Result<Workspace, SandboxError> {
        let home = self.repo.beside("state");
        Workspace::open(self.repo.path(), &home, &home.join("run"), &self.options)
    }

    fn open(&self) -> Workspace {
        self.try_open().unwrap()
    }
}

impl Drop for Fixture {
    fn drop(&mut self) {
        // Overlayfs leaves directories that an ordinary removal cannot enter.
        let _ = offshoot_sandbox::remove_tree(&self.repo.beside("state"));
    }
}

fn fresh(workspace: &Workspace) -> Sandbox {
    workspace.fork(&Checkpoint::default()).unwrap()
}

/// Ends `sandbox` and forks what it was: `none` has room for one at a time.
fn refork(workspace: &Workspace, mut sandbox: Sandbox) -> Sandbox {
    let checkpoint = sandbox.checkpoint().unwrap();
    drop(sandbox);
    workspace.fork(&checkpoint).unwrap()
}

/// What a command that must succeed printed, trimmed.
#[track_caller]
fn run(sandbox: &mut Sandbox, command: &str) -> String {
    let output = sandbox.run(command, PATIENCE).unwrap();
    let text = String::from_utf8_lossy(&output.text).trim().to_owned();
    assert_eq!(output.exit, Exit::Code(0), "{command}\n{text}");
    text
}

fn changed_paths(sandbox: &mut Sandbox) -> Vec<String> {
    sandbox.changes().unwrap().files.into_iter().map(|change| change.path).collect()
}

macro_rules! on {
    ($module:ident, $backend:ident, $attributes:tt, [$($file:ident::$case:ident),* $(,)?]) => {
        mod $module {
            $(on!(@case $backend, $attributes, $file, $case);)*
        }
    };
    (@case $backend:ident, [$($attribute:meta),*], $file:ident, $case:ident) => {
        #[test]
        $(#[$attribute])*
        fn $case() {
            super::$file::$case(super::Fixture::new(super::Backend::$backend));
        }
    };
}

macro_rules! conformance {
    (every_backend: [$($every:tt)*], isolating_backends: [$($isolating:tt)*]) => {
        on!(overlay, Overlay, [], [$($every)* $($isolating)*]);
        on!(none, None, [], [$($every)*]);
        on!(needs_docker_backend, Docker, [ignore = "needs Docker"], [$($every)* $($isolating)*]);
    };
}

conformance! {
    every_backend: [
        commands::each_has_a_fresh_shell_at_the_root_and_no_input,
        commands::another_thread_can_end_one_sandbox_or_all,
        commands::a_timeout_keeps_the_output_and_kills_the_whole_tree,
        commands::background_processes_last_for_the_attempt_and_start_again_in_a_fork,
        files::changes_are_exact_whatever_is_done_to_git,
        files::tools_and_commands_see_the_same_files,
        files::the_base_is_pinned_and_the_checkout_is_left_as_it_was,
        secrets::none_is_in_reach_and_the_rest_is_as_it_was,
        secrets::none_is_in_reach_in_a_directory_too_large_to_copy,
        secrets::a_value_comes_back_wherever_its_mask_lands,
        patches::needed_files_are_in_and_scratch_is_out,
        uncommitted::writing_over_it_loses_it_and_a_rewrite_does_not,
        uncommitted::no_git_command_loses_it,
        forks::checkpoints_are_independent_and_outlive_the_workspace,
        forks::setup_runs_once_below_every_sandbox_and_is_no_change,
        forks::a_fork_equals_its_parent_after_any_file_operations,
    ],
    isolating_backends: [
        commands::there_is_no_network_and_no_way_to_the_host,
        forks::changes_outside_the_repository_are_forked_and_never_shared,
    ]
}
