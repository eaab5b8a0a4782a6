//! The environment in which the image's toolchain is active.
//!
//! Some images activate it in `.bashrc` or a profile, which `bash -c` skips. Others set `PATH` with `ENV`, which a
//! login shell resets. So the start-up files are run once, and their `PATH` is merged with the image's.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{Read, Seek};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use rustix::fs::MemfdFlags;
use rustix::process::{Pid, Signal};

use crate::command_server;
use crate::environment::Environment;

/// The marker sets the variables apart from whatever the start-up files print.
const PROBE: &str = r#"[ -n "$BASH" ] && [ -z "$CONDA_PREFIX$VIRTUAL_ENV" ] && [ -f ~/.bashrc ] && . ~/.bashrc
printf '\0--\0'; exec cat /proc/self/environ"#;
const MARKER: &[u8] = b"--";
const TIMEOUT: Duration = Duration::from_secs(60);
const OF_THE_PROBE: [&str; 7] = ["_", "PWD", "OLDPWD", "SHLVL", "PS1", "HISTFILE", "BASH_ENV"];
const SYSTEM_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// `home` is that of the image's user, if that is not root, as whom the container started.
pub(super) fn environment(root: &Path, home: Option<&str>) -> Environment {
    let variables = std::env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value)));
    let mut image: Environment = variables.filter(|(name, _)| name != command_server::ROLE_VARIABLE).collect();
    if let Some(home) = home.filter(|_| image.get("HOME").is_none_or(|set| set == "/root" || set == "/")) {
        image.insert("HOME".into(), home.into());
    }
    let image_path = image.entry("PATH".into()).or_insert_with(|| SYSTEM_PATH.into()).clone();
    let Some(mut activated) = ["bash", "sh"].into_iter().find_map(|shell| probe(shell, root, &image)) else {
        return image;
    };
    activated.retain(|name, _| !OF_THE_PROBE.contains(&name.as_str()));
    let path = merge_paths(&image_path, activated.get("PATH").unwrap_or(&image_path));
    image.extend(activated);
    image.insert("PATH".into(), path);
    image
}

fn probe(shell: &str, root: &Path, image: &Environment) -> Option<Environment> {
    // Not a pipe, which a daemon started by the profile would hold open.
    let mut printed = File::from(rustix::fs::memfd_create("environment", MemfdFlags::CLOEXEC).ok()?);
    let mut command = Command::new(shell);
    command.args(["-l", "-i", "-c", PROBE]).current_dir(root).env_clear().envs(image).env("HISTFILE", "/dev/null");
    command.process_group(0).stdin(Stdio::null()).stdout(printed.try_clone().ok()?).stderr(Stdio::null());
    let (mut child, start) = (command.spawn().ok()?, Instant::now());
    while child.try_wait().ok()?.is_none() {
        if start.elapsed() > TIMEOUT {
            rustix::process::kill_process_group(Pid::from_child(&child), Signal::KILL).ok()?;
        }
        std::thread::sleep(Duration::from_millis(5));
    }
    let mut bytes = Vec::new();
    printed.rewind().and_then(|()| printed.read_to_end(&mut bytes)).ok()?;
    let variables = bytes.split(|&byte| byte == 0).skip_while(|part| *part != MARKER).filter_map(|variable| {
        let (name, value) = variable.split_at(variable.iter().position(|&byte| byte == b'=')?);
        Some((String::from_utf8(name.to_vec()).ok()?, OsStr::from_bytes(&value[1..]).to_owned()))
    });
    Some(variables.collect::<Environment>()).filter(|found| !found.is_empty())
}

/// What the start-up files put before the system's directories, then the image's path, then the rest of theirs.
fn merge_paths(image: &OsStr, activated: &OsStr) -> OsString {
    let is_system = |directory: &PathBuf| SYSTEM_PATH.split(':').any(|system| directory == Path::new(system));
    let first = std::env::split_paths(activated).take_while(|directory| !is_system(directory));
    let mut merged: Vec<PathBuf> = Vec::new();
    for directory in first.chain(std::env::split_paths(image)).chain(std::env::split_paths(activated)) {
        if !merged.contains(&directory) {
            merged.push(directory);
        }
    }
    std::env::join_paths(merged).unwrap_or_else(|_| image.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn neither_the_profile_nor_the_image_loses_its_toolchain() {
        let merge = |image: &str, activated: &str| merge_paths(image.as_ref(), activated.as_ref());
        assert_eq!(merge("/conda/bin:/bin", "/env/bin:/conda/bin:/bin"), "/env/bin:/conda/bin:/bin");
        assert_eq!(merge("/go/bin:/bin", "/usr/bin:/bin:/games"), "/go/bin:/bin:/usr/bin:/games");
    }
}
