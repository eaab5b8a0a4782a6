//! Runs the `offshoot` binary with its own state directory and none of the caller's keys.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, thread};

use serde_json::Value;
use tempfile::{NamedTempFile, TempDir};

use crate::Server;

/// What toolchains need in order to be found.
const INHERITED: &[&str] = &["PATH", "HOME", "TMPDIR", "CARGO_HOME", "RUSTUP_HOME", "PYENV_ROOT", "JAVA_HOME"];

/// The binary, with an environment and a state directory of its own.
pub struct Offshoot {
    binary: PathBuf,
    directory: PathBuf,
    environment: Vec<(OsString, OsString)>,
    scratch: TempDir,
}

impl Offshoot {
    /// Runs `binary` in `directory`.
    pub fn new(binary: impl AsRef<Path>, directory: impl AsRef<Path>) -> Self {
        Self::with_state_in(binary, directory, &env::temp_dir())
    }

    /// The same, with the state directory somewhere under `parent`.
    pub fn with_state_in(binary: impl AsRef<Path>, directory: impl AsRef<Path>, parent: &Path) -> Self {
        let scratch = TempDir::new_in(parent).expect("a temporary directory");
        let environment = INHERITED.iter().filter_map(|name| Some((name.into(), env::var_os(name)?))).collect();
        let (home, config) = (scratch.path().join("state"), scratch.path().join("config"));
        Self { binary: binary.as_ref().into(), directory: directory.as_ref().into(), environment, scratch }
            .env("OFFSHOOT_HOME", home)
            .env("XDG_CONFIG_HOME", config)
    }

    /// Sets a variable for every later command.
    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.environment.push((name.into(), value.as_ref().into()));
        self
    }

    /// Puts `directory` first on `PATH`.
    pub fn path_first(self, directory: &Path) -> Self {
        let rest = env::var_os("PATH").unwrap_or_default();
        let path = env::join_paths([directory.to_owned()].into_iter().chain(env::split_paths(&rest)));
        self.env("PATH", path.expect("the directory has no colon in its name"))
    }

    /// Writes the user's configuration file.
    pub fn configured(self, content: impl AsRef<[u8]>) -> Self {
        let directory = self.scratch.path().join("config/offshoot");
        fs::create_dir_all(&directory).expect("the directory can be made");
        fs::write(directory.join("config.toml"), content).expect("the file can be written");
        self
    }

    /// `OFFSHOOT_HOME`
    pub fn home(&self) -> PathBuf {
        self.scratch.path().join("state")
    }

    /// A command to adjust before it is started.
    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(&self.binary);
        command.args(arguments).current_dir(&self.directory).stdin(Stdio::null());
        command.env_clear().envs(self.environment.iter().cloned());
        command
    }

    /// `solve ISSUE` with `server` as the model `chat/scripted`, then `arguments`.
    pub fn solve_command(&self, server: &Server, issue: &str, arguments: &[&str]) -> Command {
        let mut command = self.command(&["solve", issue, "-m", "chat/scripted", "--base-url", &server.base_url()]);
        command.args(arguments);
        command
    }

    /// Runs the binary to its end.
    pub fn run(&self, arguments: &[&str]) -> Outcome {
        self.spawn(arguments).wait()
    }

    /// The same, with this on standard input.
    pub fn run_with_input(&self, arguments: &[&str], input: impl AsRef<[u8]>) -> Outcome {
        let file = NamedTempFile::new().expect("a temporary file");
        fs::write(&file, input).expect("the input can be written");
        Running::start(self.command(arguments).stdin(File::open(&file).expect("the input can be read"))).wait()
    }

    /// Runs [`Offshoot::solve_command`] to its end.
    pub fn solve(&self, server: &Server, issue: &str, arguments: &[&str]) -> Outcome {
        Running::start(&mut self.solve_command(server, issue, arguments)).wait()
    }

    /// Starts the binary without waiting for it.
    pub fn spawn(&self, arguments: &[&str]) -> Running {
        Running::start(&mut self.command(arguments))
    }
}

impl Drop for Offshoot {
    fn drop(&mut self) {
        // Overlayfs leaves directories with mode 000, which only root could remove as they are.
        let _ = Command::new("chmod").args(["-R", "u+rwX"]).arg(self.scratch.path()).output();
    }
}

/// A process that is killed when dropped. Its output goes to files, so that it never blocks on a full pipe.
pub struct Running {
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

impl Running {
    /// Starts any command.
    pub fn start(command: &mut Command) -> Self {
        let [stdout, stderr] = [(); 2].map(|()| NamedTempFile::new().expect("a temporary file"));
        let handle = |file: &NamedTempFile| file.reopen().expect("the file can be opened");
        // Tests that a script starts in the background inherit an ignored interrupt, which the product respects.
        // SAFETY: `signal` may be called between fork and exec.
        #[expect(unsafe_code, reason = "the standard library cannot reset a signal")]
        unsafe {
            command.pre_exec(|| {
                libc::signal(libc::SIGINT, libc::SIG_DFL);
                Ok(())
            });
        }
        let child = command.stdout(handle(&stdout)).stderr(handle(&stderr)).spawn().expect("the program starts");
        Self { child, stdout, stderr }
    }

    /// The process's id.
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Whether it has ended.
    pub fn has_exited(&mut self) -> bool {
        self.child.try_wait().expect("the child can be waited for").is_some()
    }

    /// Sends a signal by name, such as `INT`.
    pub fn signal(&self, name: &str) {
        let status = Command::new("bash").args(["-c", &format!("kill -s {name} {}", self.id())]).status();
        assert!(status.is_ok_and(|status| status.success()), "cannot send {name}");
    }

    /// `kill -9`
    pub fn kill(mut self) -> Outcome {
        self.child.kill().expect("the child can be killed");
        self.wait()
    }

    /// Waits for its end.
    pub fn wait(mut self) -> Outcome {
        let code = self.child.wait().expect("the child can be waited for").code();
        let read = |file| String::from_utf8_lossy(&fs::read(file).expect("the output can be read")).into_owned();
        Outcome { code, stdout: read(&self.stdout), stderr: read(&self.stderr) }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// How a process ended.
#[derive(Clone, Debug)]
pub struct Outcome {
    /// `None` if a signal ended it.
    pub code: Option<i32>,
    /// What it printed as its result.
    pub stdout: String,
    /// What it said besides.
    pub stderr: String,
}

impl Outcome {
    /// Asserts the exit status.
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "\nstdout:\n{}\nstderr:\n{}", self.stdout, self.stderr);
        self
    }

    /// Asserts status 0.
    #[track_caller]
    pub fn success(self) -> Self {
        self.exits(0)
    }

    /// Asserts that stderr contains `text`.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "stderr lacks {text:?}:\n{}", self.stderr);
        self
    }

    /// Standard output as JSON.
    #[track_caller]
    pub fn json(&self) -> Value {
        match serde_json::from_str(&self.stdout) {
            Ok(value) => value,
            Err(error) => panic!("stdout is not one JSON value ({error}):\n{}\nstderr:\n{}", self.stdout, self.stderr),
        }
    }
}

/// Waits for `condition`, and panics with `what` after two minutes.
#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(120);
    while !condition() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        thread::sleep(Duration::from_millis(10));
    }
}
