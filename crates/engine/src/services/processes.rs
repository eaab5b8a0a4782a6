//! Takes the user's commands, and gives processes on the host that end when this one does, however it does.

use std::io::{self, Read};
use std::os::unix::process::CommandExt;
use std::process::{Child, ChildStdin, ChildStdout, Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::{env, thread};

/// Waits for the end of its input, which only this process holds open, then ends its own process group. A signal on
/// the parent's death would reach only a launcher such as `npx`, and not the server that it started.
const WATCHER: &str = "trap '' TERM HUP INT; read -r _; kill -s TERM 0; sleep 0.5; kill -s KILL 0";
const KEPT_BYTES: usize = 2000;

pub struct Processes {
    /// Leads the group that the others join.
    watcher: Child,
    started: Vec<Child>,
}

pub struct Pipes {
    pub input: ChildStdin,
    pub output: ChildStdout,
    /// The end of what the process wrote to stderr, once it has closed it.
    pub stderr_tail: Receiver<String>,
}

impl Processes {
    pub fn new() -> io::Result<Processes> {
        let watcher =
            shell_without_keys(WATCHER).process_group(0).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
        Ok(Processes { watcher, started: Vec::new() })
    }

    pub fn start(&mut self, mut shell: Command) -> io::Result<Pipes> {
        shell.process_group(self.watcher.id().cast_signed()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = shell.spawn()?;
        let pipes = (child.stdin.take(), child.stdout.take(), child.stderr.take());
        self.started.push(child);
        let (Some(input), Some(output), Some(stderr)) = pipes else { unreachable!("all three are piped") };
        Ok(Pipes { input, output, stderr_tail: tail_of(stderr)? })
    }

    /// How the latest process ended, if it has.
    pub fn status(&mut self) -> io::Result<Option<ExitStatus>> {
        self.started.last_mut().map_or(Ok(None), Child::try_wait)
    }
}

impl Drop for Processes {
    fn drop(&mut self) {
        // Waiting closes the watcher's input.
        _ = self.watcher.wait();
        for child in &mut self.started {
            // One that left the group is still our child.
            _ = child.kill();
            _ = child.wait();
        }
    }
}

/// A shell with the user's environment and directory.
pub fn shell(script: &str) -> Command {
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", script]).stdin(Stdio::piped());
    shell
}

/// A shell in the user's home, without the providers' keys.
pub fn shell_without_keys(script: &str) -> Command {
    // Not the repository, whose files `python -m` or `npx` would run in place of the server.
    let directory = env::home_dir().filter(|home| home.is_dir()).unwrap_or_else(|| "/".into());
    let mut shell = shell(script);
    shell.current_dir(directory);
    for key in offshoot_model::keys_present() {
        shell.env_remove(key);
    }
    shell
}

/// The end of what `source` holds, once it is closed.
pub fn tail_of(source: impl Read + Send + 'static) -> io::Result<Receiver<String>> {
    let (sender, receiver) = mpsc::channel();
    thread::Builder::new().spawn(move || sender.send(tail(source)))?;
    Ok(receiver)
}

fn tail(mut source: impl Read) -> String {
    let (mut kept, mut chunk) = (Vec::new(), [0; 8192]);
    while let Ok(length @ 1..) = source.read(&mut chunk) {
        kept.extend_from_slice(&chunk[..length]);
        kept.drain(..kept.len().saturating_sub(KEPT_BYTES));
    }
    String::from_utf8_lossy(&kept).trim().to_owned()
}
