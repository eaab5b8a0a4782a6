//! Runs in a container before any of the image's programs: finds the repository, and copies it to a directory of the
//! host's. That takes a fraction of the time of `docker cp`.

use std::fs::{self, DirBuilder, File, Metadata, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt, lchown, symlink};
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use rayon::{ThreadBuilder, ThreadPoolBuilder};
use rustix::fs::{AtFlags, CWD};
use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::{SandboxError, clock, files};

/// The one mount that can be written. The host deletes its source before any command runs, and a deleted directory
/// is empty for good.
pub(super) const OUTGOING: &str = "/.offshoot/outgoing";
/// The copy's name in it.
pub(super) const COPY: &str = "repository";
/// Each mostly waits for the image's file system.
const THREADS: usize = 4;

#[derive(Serialize, Deserialize)]
pub(super) struct CopyOut {
    /// Where the repository may be, likeliest first.
    pub candidates: Vec<PathBuf>,
    /// Whether to look one level down, if the directory has no `.git`.
    pub may_be_nested: bool,
    /// The host's [`kernel_id`].
    pub kernel: String,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Located {
    pub root: PathBuf,
    /// False if the container is in a virtual machine, or may not write the host's files.
    pub is_copied: bool,
}

/// Equal for two processes only if they share a kernel, and so agree on deleted directories and named pipes.
pub(super) fn kernel_id() -> String {
    fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default()
}

impl CopyOut {
    pub fn run(&self) -> Result<Located> {
        let root = self.find()?;
        let copy = || {
            let (outgoing, pool) = (Path::new(OUTGOING), ThreadPoolBuilder::new().num_threads(THREADS));
            let (owner, metadata) = (outgoing.metadata()?, root.metadata()?);
            let work = || copy(&root, &outgoing.join(COPY), &metadata, &owner);
            // These threads have ended when it returns, as the server needs.
            pool.build_scoped(ThreadBuilder::run, |pool| pool.install(work)).map_err(io::Error::other)?
        };
        let is_copied = !self.kernel.is_empty() && self.kernel == kernel_id() && copy().is_ok();
        Ok(Located { root, is_copied })
    }

    fn find(&self) -> Result<PathBuf> {
        let root = self.candidates.iter().find(|root| root.parent().is_some() && root.is_dir()).ok_or_else(|| {
            SandboxError::failure(format!(
                "cannot copy the repository out of the image: it is not at {}; give the instance a `workdir` other than /",
                self.candidates.first().map(|root| root.to_string_lossy()).unwrap_or_default()
            ))
        })?;
        let has_history = |directory: &PathBuf| directory.join(".git").is_dir();
        let nested = files::list(root).filter(|_| self.may_be_nested && !has_history(root)).filter(has_history);
        Ok(<[PathBuf; 1]>::try_from(nested.collect::<Vec<_>>()).map_or_else(|_| root.clone(), |[only]| only))
    }
}

/// The copy belongs to whoever `owner` does, who can read and remove it at every moment.
fn copy(source: &Path, target: &Path, metadata: &Metadata, owner: &Metadata) -> io::Result<()> {
    let own = || lchown(target, Some(owner.uid()), Some(owner.gid()));
    let mode = |least: u32| Permissions::from_mode(metadata.mode() & 0o777 | least);
    if metadata.is_file() {
        let file = files::copy_file(&File::open(source)?, target, metadata, 0o600)?;
        return own().and_then(|()| file.set_permissions(mode(0o400)));
    } else if metadata.is_symlink() {
        symlink(fs::read_link(source)?, target).and_then(|()| own())?;
    } else if metadata.is_dir() {
        DirBuilder::new().mode(0o700).create(target).and_then(|()| own())?;
        let entries = fs::read_dir(source)?.collect::<io::Result<Vec<_>>>()?;
        entries.par_iter().try_for_each(|it| copy(&it.path(), &target.join(it.file_name()), &it.metadata()?, owner))?;
        fs::set_permissions(target, mode(0o700))?;
    } else {
        return Ok(());
    }
    let times = clock::times(clock::modification_time(metadata));
    Ok(rustix::fs::utimensat(CWD, target, &times, AtFlags::SYMLINK_NOFOLLOW)?)
}
