//! The container's first process: it puts the repository in place, becomes the image's user, and serves commands.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::lchown;
use std::path::{Path, PathBuf};
use std::process::Command;

use rustix::process::{DumpableBehavior, Gid, Resource, Rlimit, Uid};
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use super::activation;
use super::copy_out::{CopyOut, OUTGOING};
use crate::SandboxError;
use crate::backend::UNSAVED_DIRECTORY;
use crate::environment::Environment;
use crate::error::{Context, Result};
use crate::mirror::Mirror;
use crate::tar_layers::{self, Recorder};
use crate::{command_server, files, messages};

pub(super) const BASE: &str = "/.offshoot/base";
const UNRECORDED: [&str; 5] = ["/proc", "/sys", "/dev", "/.offshoot", UNSAVED_DIRECTORY];

/// What a new container is told. A run's first container is told both, in this order.
#[derive(Serialize, Deserialize)]
pub(super) enum Job {
    CopyOut(CopyOut),
    Serve(Plan),
}

#[derive(Serialize, Deserialize)]
pub(super) struct Plan {
    pub root: PathBuf,
    /// The parts of the repository that are taken from the base; the image has the rest.
    pub copied: Vec<PathBuf>,
    /// Paths under the root that the copy leaves alone.
    pub kept: Vec<PathBuf>,
    pub mounted: Vec<PathBuf>,
    /// The image's `USER`.
    pub user: String,
    pub max_file_bytes: u64,
    /// What an earlier container of this run found, so that the image's profile need not run again.
    pub environment: Option<Environment>,
}

pub(crate) fn subprocess_main() -> io::Result<()> {
    let (input, output) = messages::pipes()?;
    let plan = loop {
        match messages::receive(&input)? {
            Job::Serve(plan) => break plan,
            Job::CopyOut(job) => {
                let located = job.run();
                messages::send(&output, &located)?;
                located.iter().filter(|it| it.is_copied).for_each(|it| list_all_but(&it.root));
            }
        }
    };
    match enter(plan, &input) {
        Ok((recorder, environment)) => {
            messages::send(&output, &Result::<_>::Ok(environment))?;
            command_server::serve(Some(recorder))
        }
        Err(error) => messages::send(&output, &Result::<()>::Err(error)),
    }
}

/// The recorder will list every directory, which is slow only the first time. This does that while the host is busy.
fn list_all_but(root: &Path) {
    let is_recorded = |path: &Path| path != root && !UNRECORDED.map(Path::new).contains(&path);
    WalkDir::new("/").into_iter().filter_entry(|entry| is_recorded(entry.path())).for_each(drop);
}

fn enter(plan: Plan, input: &File) -> Result<(Recorder, Environment)> {
    if files::list(Path::new(OUTGOING)).next().is_some() {
        return Err(SandboxError::failure("the container can still see the repository's later history; try again"));
    }
    let read = |path| fs::read_to_string(path).unwrap_or_default();
    let user = User::find(&plan.user, &read("/etc/passwd"), &read("/etc/group"))?;
    let skips = |path: &Path| plan.kept.iter().any(|kept| kept == path);
    let mut mirror = Mirror::new(Path::new(BASE), &plan.root);
    mirror.skips = &skips;
    plan.copied.iter().try_for_each(|path| mirror.copy(path))?;
    // Git refuses a repository that belongs to someone else.
    for path in mirror.written.iter().map(PathBuf::as_path).chain(["", ".git"].map(Path::new)) {
        lchown(plan.root.join(path), Some(user.id), Some(user.group)).at("own", path)?;
    }
    let restored = tar_layers::receive_layers(input, Path::new("/"))?;
    // Not with `--ulimit`, for which Podman drops all the limits that the user has configured.
    let size = Some(plan.max_file_bytes.min(rustix::process::getrlimit(Resource::Fsize).current.unwrap_or(u64::MAX)));
    rustix::process::setrlimit(Resource::Fsize, Rlimit { current: size, maximum: size }).doing("limit file sizes")?;
    user.assume().doing("become the image's user")?;
    // Commands run as the same user, and could otherwise write into our pipes through /proc.
    rustix::process::set_dumpable_behavior(DumpableBehavior::NotDumpable).doing("protect the helper")?;
    let environment = match plan.environment {
        Some(known) => known,
        None => check_architecture().map(|()| activation::environment(&plan.root, user.home.as_deref()))?,
    };
    let skipped = UNRECORDED.into_iter().map(PathBuf::from).chain(plan.mounted).collect();
    Ok((Recorder::start(Path::new("/"), skipped, restored), environment))
}

/// This process is the host's own binary, so it starts even where none of the image's programs can.
fn check_architecture() -> Result<()> {
    match Command::new("/bin/sh").args(["-c", ":"]).output() {
        Err(error) if error.raw_os_error() == Some(libc::ENOEXEC) => Err(SandboxError::config(format!(
            "this machine cannot run the image's programs; use an image for {}, or install an emulator such as \
             qemu-user-static",
            std::env::consts::ARCH
        ))),
        _ => Ok(()),
    }
}

#[derive(Debug, PartialEq)]
struct User {
    id: u32,
    group: u32,
    home: Option<String>,
}

impl User {
    /// `name` is `USER[:GROUP]`, each a name or a number.
    fn find(name: &str, passwd: &str, groups: &str) -> Result<User> {
        fn entry<'a>(table: &'a str, key: &str) -> Vec<&'a str> {
            let mut rows = table.lines().map(|line| line.split(':').collect::<Vec<_>>());
            rows.find(|row| row[0] == key || row.get(2) == Some(&key)).unwrap_or_default()
        }
        let number = |text: Option<&&str>| text?.parse::<u32>().ok();
        let (user, group) = name.split_once(':').unwrap_or((name, ""));
        let user = if matches!(user, "" | "root") { "0" } else { user };
        let account = entry(passwd, user);
        let id = number(account.get(2)).or(number(Some(&user))).ok_or_else(|| {
            SandboxError::config(format!("the image's user {user} is not in its /etc/passwd; correct the image"))
        })?;
        let group = number(Some(&group)).or(number(entry(groups, group).get(2))).or(number(account.get(3)));
        let home = account.get(5).filter(|_| id != 0).map(|home| (*home).to_owned());
        Ok(User { id, group: group.unwrap_or(0), home })
    }

    /// The server has one thread, so changing that changes the process.
    fn assume(&self) -> rustix::io::Result<()> {
        if (self.id, self.group) == (0, 0) {
            return Ok(());
        }
        rustix::thread::set_thread_groups(&[])?;
        rustix::thread::set_thread_gid(Gid::from_raw(self.group))?;
        rustix::thread::set_thread_uid(Uid::from_raw(self.id))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn users_are_found_by_name_or_number() {
        let find = |name| User::find(name, "root:x:0:0::/root:\n\napp:x:7:8::/home/app:", "staff:x:50:\n");
        let app = |group| User { id: 7, group, home: Some("/home/app".into()) };
        assert_eq!(find("").unwrap(), User { id: 0, group: 0, home: None });
        assert_eq!([find("app"), find("7:staff"), find("app:9")].map(Result::unwrap), [app(8), app(50), app(9)]);
        assert_eq!(find("99").unwrap(), User { id: 99, group: 0, home: None });
        assert!(find("nobody").is_err());
    }
}
