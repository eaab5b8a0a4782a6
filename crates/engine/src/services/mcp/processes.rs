//! The servers' processes, which end when this one does, however it does.

use std::io::{self, Read};
use std::os::unix::process::CommandExt;
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::{env, thread};

/// Waits for the end of its input, which only this process holds open, then ends its own process group. A signal on
/// the parent's death would reach only a launcher such as `npx`, and not the server that it started.
const WATCHER: &str = "trap '' TERM HUP INT; read -r _; kill -s TERM 0; sleep 0.5; kill -s KILL 0";
const KEPT_STDERR_BYTES: usize = 2000;

pub struct Processes {
    /// Leads the group that the servers join.
    watcher: Child,
    servers: Vec<Child>,
}

pub struct Pipes {
    pub input: ChildStdin,
    pub output: ChildStdout,
    /// The end of what the server wrote to stderr, once it has closed it.
    pub stderr_tail: Receiver<String>,
}

impl Processes {
    pub fn new() -> io::Result<Processes> {
        let watcher = shell(WATCHER).process_group(0).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
        Ok(Processes { watcher, servers: Vec::new() })
    }

    pub fn start(&mut self, command: &str) -> io::Result<Pipes> {
        let mut server = shell(command);
        server.process_group(self.watcher.id().cast_signed()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut server = server.spawn()?;
        let pipes = (server.stdin.take(), server.stdout.take(), server.stderr.take());
        self.servers.push(server);
        let (Some(input), Some(output), Some(stderr)) = pipes else { unreachable!("all three are piped") };
        let (sender, stderr_tail) = mpsc::channel();
        thread::Builder::new().spawn(move || sender.send(tail(stderr)))?;
        Ok(Pipes { input, output, stderr_tail })
    }
}

impl Drop for Processes {
    fn drop(&mut self) {
        // Waiting closes the watcher's input.
        _ = self.watcher.wait();
        for server in &mut self.servers {
            // One that left the group is still our child.
            _ = server.kill();
            _ = server.wait();
        }
    }
}

/// A shell with the user's environment, less the providers' keys.
fn shell(script: &str) -> Command {
    // Not the repository, whose files `python -m` or `npx` would run in place of the server.
    let directory = env::home_dir().filter(|home| home.is_dir()).unwrap_or_else(|| "/".into());
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", script]).current_dir(directory).stdin(Stdio::piped());
    for key in offshoot_model::keys_present() {
        shell.env_remove(key);
    }
    shell
}

fn tail(mut source: impl Read) -> String {
    let (mut kept, mut chunk) = (Vec::new(), [0; 8192]);
    while let Ok(length @ 1..) = source.read(&mut chunk) {
        kept.extend_from_slice(&chunk[..length]);
        kept.drain(..kept.len().saturating_sub(KEPT_STDERR_BYTES));
    }
    String::from_utf8_lossy(&kept).trim().to_owned()
}
