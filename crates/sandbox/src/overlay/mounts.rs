//! Builds a sandbox's file system from the run's layout and a checkpoint's layers.

use std::ffi::CString;
use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use rustix::mount::{MountFlags, MountPropagationFlags, UnmountFlags};

use super::confine::refused;
use super::layout::{Mount, REPOSITORY, Source};
use super::supervisor::Plan;
use super::{layers, skeleton, squash};
use crate::error::{Context, Result};
use crate::{SandboxError, files};

/// A deeper stack is squashed. The names of this many layers fit in the page that mount options are limited to.
const MAX_DEPTH: usize = 64;

pub(super) fn upper(live: &Path) -> PathBuf {
    live.join("upper")
}

/// The directory that lies below all of a mount's layers, if it is an overlay.
fn bottom(plan: &Plan, number: usize) -> Option<PathBuf> {
    match &plan.mounts[number].source {
        Source::Pinned(tree) => Some(tree.clone()),
        Source::Layered if plan.mounts[number].target.is_dir() => Some(plan.mounts[number].target.clone()),
        // The user may have removed the directory since the run began.
        Source::Private | Source::Layered => Some(skeleton::path_of(&plan.directory, number)),
        _ => None,
    }
}

/// Makes the upper and work directories. Returns each mount's layers, newest first, relative to `layers`.
pub(super) fn prepare(plan: &Plan, layers: &Path, live: &Path) -> Result<Vec<Vec<String>>> {
    let mut stacks = layers::stacks(layers, &plan.from, plan.mounts.len())?;
    fs::create_dir_all(upper(live)).at("create", live)?;
    for (number, stack) in stacks.iter_mut().enumerate() {
        let Some(bottom) = bottom(plan, number) else { continue };
        if stack.len() > MAX_DEPTH {
            let squashed = live.join(format!("squashed{number}"));
            let sources: Vec<_> = stack.iter().map(|layer| layers.join(layer)).collect();
            squash::squash(&sources, Some(&bottom), &squashed).doing("squash the sandbox's layers")?;
            *stack = vec![from_layers(live, &format!("squashed{number}"))];
        }
        let top = stack.first().map_or(bottom, |layer| layers.join(layer));
        let upper = upper(live).join(number.to_string());
        let create = || {
            fs::create_dir(live.join(number.to_string()))?;
            fs::create_dir(&upper)?;
            fs::set_permissions(&upper, top.metadata()?.permissions())
        };
        create().at("create", &upper)?;
    }
    Ok(stacks)
}

/// A path in `live` as seen from the layers' directory. Unlike an absolute one, it is short and needs no escaping.
fn from_layers(live: &Path, path: &str) -> String {
    format!("../live/{}/{path}", live.file_name().unwrap_or_default().display())
}

/// Mounts everything, and makes the result this process's root.
pub(super) fn build_root(plan: &Plan, stacks: &[Vec<String>], live: &Path) -> Result<()> {
    rustix::mount::mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)
        .map_err(|error| refused("make its mounts private", error))?;
    std::env::set_current_dir(layers::directory(&plan.directory)).at("enter", &plan.directory)?;
    let root = skeleton::mount_point(&plan.directory);
    let mut order: Vec<usize> = (0..plan.mounts.len()).collect();
    order.sort_by_key(|number| plan.mounts[*number].target.components().count());
    for number in order {
        let Mount { target, source } = &plan.mounts[number];
        let place = root.join(target.strip_prefix("/").unwrap_or(target));
        let mounted = match (source, bottom(plan, number)) {
            (_, Some(bottom)) => match overlay(&place, &stacks[number], &bottom, live, number) {
                // It has a mount inside it, or holds our own directories, or is on a file system that will not do.
                Err(_) if *source == Source::Layered && stacks[number].is_empty() => bind_read_only(target, &place),
                Err(error) if number <= REPOSITORY => return Err(unsuitable(&plan.directory, error)),
                result => result,
            },
            (Source::Bound(origin), _) => bind_read_only(origin, &place),
            (Source::StandIn, _) => bind_read_only(&skeleton::path_of(&plan.directory, number), &place),
            _ => bind_read_only(target, &place),
        };
        match mounted {
            // What has gone from the host since the run began can be neither shown nor leaked.
            Err(error) if files::is_absent(&error) && stacks[number].is_empty() => {}
            result => result.at("mount", target)?,
        }
    }
    mount_kernel_views(&root).map_err(|error| refused("mount /proc and /dev/pts", error))?;
    let pivot = || {
        rustix::process::chdir(&root)?;
        rustix::process::pivot_root(".", ".")?;
        rustix::mount::unmount(".", UnmountFlags::DETACH)?;
        rustix::process::chdir("/")
    };
    pivot().map_err(|error| refused("change its root", error))
}

fn overlay(place: &Path, stack: &[String], bottom: &Path, live: &Path, number: usize) -> io::Result<()> {
    let bottom = File::options().read(true).custom_flags(libc::O_PATH).open(bottom)?;
    let lower: String = stack.iter().map(|layer| format!("{layer}:")).collect();
    // `volatile` skips syncing: an upper directory is never used again after a crash.
    let options = format!(
        "userxattr,volatile,lowerdir={lower}/proc/self/fd/{},upperdir={},workdir={}",
        bottom.as_raw_fd(),
        from_layers(live, &format!("upper/{number}")),
        from_layers(live, &number.to_string()),
    );
    let flags = MountFlags::NOSUID | MountFlags::NODEV;
    Ok(rustix::mount::mount("overlay", place, "overlay", flags, CString::new(options)?.as_c_str())?)
}

fn unsuitable(directory: &Path, cause: io::Error) -> SandboxError {
    match cause.kind() {
        io::ErrorKind::PermissionDenied => refused("mount an overlay", cause),
        io::ErrorKind::InvalidInput => SandboxError::config(format!(
            "the overlay sandbox cannot keep its layers in {}: {cause}. Point OFFSHOOT_HOME at a local file system \
             such as ext4, XFS or Btrfs (not NFS, nor a container's own overlay), or use `--sandbox docker`",
            directory.display()
        )),
        _ => SandboxError::failure(format!("cannot mount an overlay in {}: {cause}", directory.display())),
    }
}

#[allow(unsafe_code)]
fn bind_read_only(origin: &Path, place: &Path) -> io::Result<()> {
    /// `struct mount_attr`: what to set, what to clear, propagation, and a namespace.
    const READ_ONLY: [u64; 4] = [libc::MOUNT_ATTR_RDONLY | libc::MOUNT_ATTR_NOSUID, 0, 0, 0];
    rustix::mount::mount_bind_recursive(origin, place)?;
    let place = CString::new(place.as_os_str().as_bytes())?;
    let (attributes, size) = (READ_ONLY.as_ptr(), size_of_val(&READ_ONLY));
    // SAFETY: the call only reads the path and the attributes, and both outlive it.
    match unsafe {
        libc::syscall(libc::SYS_mount_setattr, libc::AT_FDCWD, place.as_ptr(), libc::AT_RECURSIVE, attributes, size)
    } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

fn mount_kernel_views(root: &Path) -> io::Result<()> {
    let flags = MountFlags::NOSUID | MountFlags::NOEXEC;
    rustix::mount::mount("devpts", root.join("dev/pts"), "devpts", flags, c"newinstance,ptmxmode=0666")?;
    rustix::mount::mount("proc", root.join("proc"), "proc", flags | MountFlags::NODEV, None)?;
    if !rustix::process::geteuid().is_root() {
        return Ok(());
    }
    // Root owns the kernel's settings, and needs no capability to write them.
    for path in files::list(&root.join("proc")).filter(|path| !path.ends_with("1")) {
        if path.symlink_metadata().is_ok_and(|entry| entry.is_dir() || (entry.is_file() && entry.mode() & 0o200 != 0)) {
            bind_read_only(&path, &path)?;
        }
    }
    Ok(())
}
