//! Scratch git repositories.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

/// Runs git in `directory`, free of the user's configuration, and returns what it printed.
pub fn git(directory: &Path, arguments: &[&str]) -> String {
    let output = Command::new("git")
        .current_dir(directory)
        .envs([("GIT_CONFIG_GLOBAL", "/dev/null"), ("GIT_CONFIG_NOSYSTEM", "1")])
        .args(["-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "maintenance.auto=false"])
        .args(arguments)
        .output()
        .expect("git is installed");
    assert!(output.status.success(), "git {arguments:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into_owned()
}

/// A repository in a temporary directory, removed when dropped.
pub struct Repo {
    root: PathBuf,
    scratch: TempDir,
}

impl Repo {
    /// An empty repository in a folder called `name`.
    pub fn named(name: &str) -> Self {
        let scratch = TempDir::new().expect("a temporary directory");
        let root = scratch.path().canonicalize().expect("the directory exists").join(name);
        git(scratch.path(), &["init", "-q", "-b", "main", name]);
        Self { root, scratch }
    }

    /// A repository with these files in its one commit.
    pub fn with_files<T: AsRef<[u8]>>(files: &[(&str, T)]) -> Self {
        let repo = Self::named("project");
        repo.commit_files(files);
        repo
    }

    /// The small Python project described in [`buggy`].
    pub fn buggy() -> Self {
        Self::with_files(buggy::FILES)
    }

    /// The root of the checkout.
    pub fn path(&self) -> &Path {
        &self.root
    }

    /// A path next to the repository, outside it.
    pub fn beside(&self, name: &str) -> PathBuf {
        self.scratch.path().join(name)
    }

    /// Writes a file, and makes its directories.
    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) -> &Self {
        let path = self.root.join(path);
        fs::create_dir_all(path.parent().expect("a path inside the repository")).expect("the parents can be made");
        fs::write(path, content).expect("the file can be written");
        self
    }

    /// A file's text.
    pub fn read(&self, path: &str) -> String {
        String::from_utf8(self.read_bytes(path)).expect("the file is UTF-8")
    }

    /// A file's bytes.
    pub fn read_bytes(&self, path: &str) -> Vec<u8> {
        fs::read(self.root.join(path)).unwrap_or_else(|error| panic!("cannot read {path}: {error}"))
    }

    /// Runs git in the checkout, and gives what it printed.
    pub fn git(&self, arguments: &[&str]) -> String {
        git(&self.root, arguments)
    }

    /// Commits everything that is not ignored.
    pub fn commit(&self) -> &Self {
        self.git(&["add", "-A"]);
        self.git(&["commit", "-q", "--allow-empty", "-m", "Change files"]);
        self
    }

    /// Writes the files and commits them.
    pub fn commit_files<T: AsRef<[u8]>>(&self, files: &[(&str, T)]) -> &Self {
        for (path, content) in files {
            self.write(path, content);
        }
        self.commit()
    }

    /// Applies a patch to the working tree with `git apply`.
    pub fn apply(&self, patch: impl AsRef<[u8]>) -> &Self {
        let file = self.beside("applied.patch");
        fs::write(&file, patch).expect("the patch can be written");
        self.git(&["apply", &file.to_string_lossy()]);
        self
    }

    /// The patch that replaces `old` with `new` in one tracked file. The working tree is left as it was.
    pub fn patch_replacing(&self, path: &str, old: &str, new: &str) -> String {
        let original = self.read(path);
        assert!(original.contains(old), "{path} does not contain {old:?}");
        let patch = self.write(path, original.replacen(old, new, 1)).git(&["diff", "--", path]);
        self.write(path, original);
        patch
    }
}

/// A Python project whose `mean` rounds down. Its unittest tests pass, since none of them covers the bug.
pub mod buggy {
    use crate::Reply;

    /// The bug, as a user reports it.
    pub const ISSUE: &str = "mean([1, 2]) returns 1, but it should return 1.5";
    /// The file with the bug.
    pub const FILE: &str = "stats.py";
    /// The faulty expression in [`FILE`].
    pub const BUG: &str = "sum(values) // len(values)";
    /// The expression that fixes it.
    pub const FIX: &str = "sum(values) / len(values)";
    /// As right as [`FIX`], with another syntax tree.
    pub const OTHER_FIX: &str = "float(sum(values)) / len(values)";
    /// Passes the tests and fixes nothing.
    pub const NON_FIX: &str = "int(sum(values) / len(values))";
    /// Satisfies the issue's example and breaks `test_mean_of_three`.
    pub const REGRESSION: &str = "sum(values) / 2";
    /// Runs the project's tests.
    pub const TEST_COMMAND: &str = "python3 -m unittest";
    /// Fails until the bug is fixed.
    pub const REPRODUCTION: &str = "python3 -c 'import stats; assert stats.mean([1, 2]) == 1.5'";

    /// The project, as paths and their content.
    pub const FILES: &[(&str, &str)] = &[
        (".gitignore", "__pycache__/\n.env\n"),
        (FILE, include_str!("../fixtures/buggy/stats.py")),
        ("tests/__init__.py", ""),
        ("tests/test_stats.py", include_str!("../fixtures/buggy/test_stats.py")),
    ];

    /// The edit that puts `expression` in the place of [`BUG`].
    pub fn edit(expression: &str) -> Reply {
        Reply::str_replace(FILE, BUG, expression)
    }

    /// An attempt that reads the file, makes that edit and finishes.
    pub fn attempt(expression: &str) -> Vec<Reply> {
        vec![Reply::bash(format!("cat {FILE}")), edit(expression), Reply::task_done()]
    }
}
