//! Makes the files that a layout needs and the host does not provide: mount points, links and stand-ins.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use super::layout::{Mount, REDACTED, Source, holder};
use crate::{files, secrets};

const DIRECTORIES: &str = "proc dev/pts run var/log var/cache var/lib mnt srv home";
const SHARED_DIRECTORIES: &str = "tmp var/tmp dev/shm run/lock";
const LINKS: &[(&str, &str)] = &[
    ("dev/fd", "/proc/self/fd"),
    ("dev/stdin", "/proc/self/fd/0"),
    ("dev/stdout", "/proc/self/fd/1"),
    ("dev/stderr", "/proc/self/fd/2"),
    ("dev/ptmx", "pts/ptmx"),
    ("var/run", "../run"),
];

/// The lowest layer or the stand-in of the mount with this number.
pub(super) fn path_of(directory: &Path, number: usize) -> PathBuf {
    directory.join("skeleton").join(number.to_string())
}

pub(super) fn mount_point(directory: &Path) -> PathBuf {
    directory.join("skeleton/root")
}

/// Where `path` has to be made for a sandbox to see it, if nothing from the host provides it.
fn place(directory: &Path, mounts: &[Mount], path: &Path) -> Option<PathBuf> {
    let number = holder(mounts, path.parent()?);
    let Mount { target, source } = &mounts[number];
    (*source == Source::Private).then_some(path_of(directory, number).join(path.strip_prefix(target).ok()?))
}

/// `links` are those of the host that lead to what is mounted.
pub(super) fn build(
    directory: &Path,
    mounts: &[Mount],
    links: &BTreeMap<PathBuf, PathBuf>,
    user_home: &Path,
) -> io::Result<()> {
    files::remove_tree(&directory.join("skeleton"))?;
    fs::create_dir_all(mount_point(directory))?;
    let root = path_of(directory, 0);
    for name in DIRECTORIES.split_whitespace().chain(SHARED_DIRECTORIES.split_whitespace()) {
        fs::create_dir_all(root.join(name))?;
    }
    for name in SHARED_DIRECTORIES.split_whitespace() {
        fs::set_permissions(root.join(name), Permissions::from_mode(0o1777))?;
    }
    place(directory, mounts, user_home).map_or(Ok(()), fs::create_dir_all)?;
    for (number, Mount { target, source }) in mounts.iter().enumerate() {
        let is_file = target.exists() && !target.is_dir();
        let create = |path: &Path, text: String| match path.parent().filter(|_| is_file) {
            Some(parent) => fs::create_dir_all(parent).and_then(|()| fs::write(path, text)),
            None => fs::create_dir_all(path),
        };
        if matches!(source, Source::Private | Source::Layered | Source::StandIn) {
            create(&path_of(directory, number), stand_in_text(target))?;
        }
        place(directory, mounts, target).map_or(Ok(()), |point| create(&point, String::new()))?;
    }
    let found = links.iter().filter_map(|(link, to)| Some((place(directory, mounts, link)?, to.as_path())));
    for (link, destination) in LINKS.iter().map(|(link, to)| (root.join(link), Path::new(to))).chain(found) {
        // An empty standard directory gives way, as where /home is a link to /var/home.
        let _ = fs::remove_dir(&link);
        link.parent().map_or(Ok(()), fs::create_dir_all)?;
        if link.symlink_metadata().is_err() {
            symlink(destination, link)?;
        }
    }
    Ok(())
}

fn stand_in_text(path: &Path) -> String {
    let is_redacted = REDACTED.split_whitespace().any(|name| path.ends_with(name));
    let text = is_redacted.then(|| fs::read_to_string(path).ok()).flatten();
    text.map(|text| secrets::redacted(path, &text)).unwrap_or_default()
}
