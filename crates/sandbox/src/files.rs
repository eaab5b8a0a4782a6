//! Reads, writes, copies and removes files, without following links or blocking where that could do harm.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, Read, Seek, Write};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use offshoot_patch::MAX_FILE_BYTES;
use rustix::fs::SeekFrom;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::error::{Context, Result};
use crate::{Blob, clock};

/// What is at a path.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Found {
    /// Nothing, or nothing that git would store, such as a directory.
    Nothing,
    Blob(Blob),
    /// Larger than [`MAX_FILE_BYTES`].
    TooLarge,
}

impl Found {
    pub fn into_blob(self) -> Option<Blob> {
        match self {
            Self::Blob(blob) => Some(blob),
            Self::Nothing | Self::TooLarge => None,
        }
    }
}

pub(crate) fn short_hash(bytes: &[u8]) -> String {
    blake3::hash(bytes).to_hex()[..16].to_owned()
}

/// A hash of a name and some facts about its file, which is the same in every release.
pub(crate) fn stable_hash(name: &str, numbers: [u64; 4]) -> u64 {
    let hash =
        blake3::Hasher::new().update(numbers.map(u64::to_le_bytes).as_flattened()).update(name.as_bytes()).finalize();
    u64::from_le_bytes(hash.as_bytes().first_chunk().copied().unwrap_or_default())
}

/// A name that no other process will pick.
pub(crate) fn unique_name() -> String {
    use std::hash::BuildHasher;
    format!("{:016x}", std::hash::RandomState::new().hash_one((std::process::id(), std::time::SystemTime::now())))
}

/// Makes a directory that only the user can enter, and returns its real path.
pub(crate) fn private_directory(path: &Path) -> Result<PathBuf> {
    let create = || {
        DirBuilder::new().recursive(true).mode(0o700).create(path)?;
        // A shared directory hands its group down, and an overlay cannot copy a file of a group that is not mapped.
        std::os::unix::fs::chown(path, None, Some(rustix::process::getegid().as_raw()))?;
        fs::set_permissions(path, Permissions::from_mode(0o700))
    };
    if !path.is_dir() {
        create().at("create", path)?;
    }
    path.canonicalize().at("find", path)
}

/// Stores a record by rename, so that a reader sees all of it or none.
pub(crate) fn save(path: &Path, value: &impl Serialize) -> Result<()> {
    let write = || {
        let directory = path.parent().unwrap_or(path);
        fs::create_dir_all(directory)?;
        let mut file = tempfile::NamedTempFile::new_in(directory)?;
        file.write_all(&postcard::to_stdvec(value).map_err(io::Error::other)?)?;
        file.persist(path).map(drop).map_err(io::Error::from)
    };
    write().at("write", path)
}

/// A record that is missing or damaged is `None`.
pub(crate) fn load<T: DeserializeOwned>(path: &Path) -> Option<T> {
    postcard::from_bytes(&fs::read(path).ok()?).ok()
}

pub(crate) fn is_absent(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory)
}

/// Removes a file or a whole directory, even one that a command made unreadable. A missing path is no error.
pub fn remove_tree(path: &Path) -> io::Result<()> {
    let remove = || if path.symlink_metadata()?.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) };
    match remove() {
        Err(error) if is_absent(&error) => Ok(()),
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => unlock(path).and_then(|()| remove()),
        result => result,
    }
}

fn unlock(path: &Path) -> io::Result<()> {
    if path.symlink_metadata()?.is_dir() {
        fs::set_permissions(path, Permissions::from_mode(0o700))?;
        fs::read_dir(path)?.try_for_each(|entry| unlock(&entry?.path()))?;
    }
    Ok(())
}

/// Makes a new file with the content and time of `source`. The umask applies to `mode`.
pub(crate) fn copy_file(source: &File, target: &Path, metadata: &fs::Metadata, mode: u32) -> io::Result<File> {
    let copy = File::options().write(true).create_new(true).mode(mode).open(target)?;
    copy_content(source, &copy, metadata)?;
    rustix::fs::futimens(&copy, &clock::times(clock::modification_time(metadata)))?;
    Ok(copy)
}

/// Copies a file's content, sharing blocks where the file system can and keeping holes as holes.
pub(crate) fn copy_content(mut source: &File, mut target: &File, metadata: &fs::Metadata) -> io::Result<()> {
    if metadata.blocks() * 512 >= metadata.len() {
        // One call nearly always copies all of it, where `io::copy` would first ask about both files again.
        let copied = rustix::fs::copy_file_range(source, None, target, None, metadata.len() as usize).unwrap_or(0);
        let rest = metadata.len() - copied as u64;
        return if rest == 0 { Ok(()) } else { io::copy(&mut source.take(rest), &mut target).map(drop) };
    }
    let mut offset = 0;
    loop {
        let start = match rustix::fs::seek(source, SeekFrom::Data(offset)) {
            Err(rustix::io::Errno::NXIO) => return target.set_len(metadata.len()),
            start => start?,
        };
        offset = rustix::fs::seek(source, SeekFrom::Hole(start))?;
        source.seek(io::SeekFrom::Start(start))?;
        target.seek(io::SeekFrom::Start(start))?;
        io::copy(&mut source.take(offset - start), &mut target)?;
    }
}

/// Whether a directory on the way from `root` to `path` is really a link.
pub(crate) fn is_beyond_link(root: &Path, path: &Path) -> bool {
    path.ancestors().skip(1).any(|parent| !parent.as_os_str().is_empty() && root.join(parent).is_symlink())
}

/// What git would see at `path` under `root`.
pub(crate) fn inspect(root: &Path, path: &Path) -> io::Result<Found> {
    let full = root.join(path);
    let metadata = match full.symlink_metadata() {
        _ if is_beyond_link(root, path) => return Ok(Found::Nothing),
        Err(error) if is_absent(&error) => return Ok(Found::Nothing),
        metadata => metadata?,
    };
    if metadata.is_symlink() {
        return Ok(Found::Blob(Blob { bytes: fs::read_link(full)?.into_os_string().into_vec(), mode: Blob::LINK }));
    }
    if !metadata.is_file() {
        return Ok(Found::Nothing);
    }
    let mode = if metadata.mode() & 0o100 == 0 { Blob::FILE } else { Blob::EXECUTABLE };
    match read_regular(&full) {
        Ok(bytes) => Ok(Found::Blob(Blob { bytes, mode })),
        Err(error) if error.kind() == io::ErrorKind::FileTooLarge => Ok(Found::TooLarge),
        Err(error) if is_absent(&error) => Ok(Found::Nothing),
        Err(error) => Err(error),
    }
}

/// Opens without blocking, and refuses pipes and devices, which might never end.
fn open_regular(path: &Path, options: &mut fs::OpenOptions) -> io::Result<(File, u64)> {
    let file = options.custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY).open(path)?;
    match file.metadata()? {
        metadata if metadata.is_file() => Ok((file, metadata.len())),
        metadata if metadata.is_dir() => Err(rustix::io::Errno::ISDIR.into()),
        _ => Err(io::Error::other("not a regular file")),
    }
}

pub(crate) fn read_regular(path: &Path) -> io::Result<Vec<u8>> {
    let (file, size) = open_regular(path, File::options().read(true))?;
    if size > MAX_FILE_BYTES {
        return Err(rustix::io::Errno::FBIG.into());
    }
    let mut bytes = Vec::with_capacity(size as usize);
    file.take(MAX_FILE_BYTES).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Writes in place, so that links, the mode and the owner stay as they are.
pub(crate) fn write_regular(path: &Path, bytes: &[u8]) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    open_regular(path, File::options().write(true).create(true).truncate(true))?.0.write_all(bytes)
}

/// Makes `path` under `root` hold `blob`, replacing whatever is there or in the way. Follows no link.
pub(crate) fn put(root: &Path, path: &Path, blob: Option<&Blob>) -> io::Result<()> {
    let full = root.join(path);
    let Some(blob) = blob else {
        if !is_beyond_link(root, path) {
            remove_tree(&full)?;
            remove_empty_parents(root, path);
        }
        return Ok(());
    };
    let mut parent = root.to_owned();
    for part in path.parent().into_iter().flatten() {
        parent.push(part);
        if !parent.symlink_metadata().is_ok_and(|metadata| metadata.is_dir()) {
            remove_tree(&parent)?;
            fs::create_dir(&parent)?;
        }
    }
    remove_tree(&full)?;
    create_blob(&full, blob)
}

pub(crate) fn create_blob(path: &Path, blob: &Blob) -> io::Result<()> {
    if blob.is_link() {
        return std::os::unix::fs::symlink(std::ffi::OsStr::from_bytes(&blob.bytes), path);
    }
    let mode = if blob.mode == Blob::EXECUTABLE { 0o777 } else { 0o666 };
    File::options().write(true).create_new(true).mode(mode).open(path)?.write_all(&blob.bytes)
}

/// As git does after a deletion. An empty directory would still be importable as a Python package.
pub(crate) fn remove_empty_parents(root: &Path, path: &Path) {
    for parent in path.ancestors().skip(1).filter(|parent| !parent.as_os_str().is_empty()) {
        if fs::remove_dir(root.join(parent)).is_err() {
            break;
        }
    }
}

/// The paths in a directory, or none if it cannot be read.
pub(crate) fn list(directory: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(directory).into_iter().flatten().flatten().map(|entry| entry.path())
}

/// The absolute path with links resolved, except one at the very end.
pub(crate) fn real_location(path: &Path) -> Option<PathBuf> {
    let path = std::path::absolute(path).ok()?;
    match path.parent().zip(path.file_name()) {
        Some((parent, name)) => Some(parent.canonicalize().ok()?.join(name)),
        None => path.canonicalize().ok(),
    }
}

/// The real path that writing to `path` would reach, even if that does not exist yet.
pub(crate) fn destination(path: &Path) -> Option<PathBuf> {
    match path.canonicalize() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            let parent = destination(path.parent()?)?;
            match fs::read_link(path) {
                Ok(target) => destination(&parent.join(target)),
                Err(_) => Some(parent.join(path.file_name()?)),
            }
        }
        real => real.ok(),
    }
}
