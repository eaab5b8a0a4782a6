//! A layer is a tar stream: first the list of removed paths, then everything that was written.

use std::ffi::OsStr;
use std::fs::{self, File, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, lchown};
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD};
use tar::{Archive, Builder, EntryType, Header};

use super::watcher::Delta;
use crate::{clock, files};

/// Tar keeps whole seconds, and build tools compare finer times than that.
const TIME_KEY: &str = "OFFSHOOT.mtime";

pub fn pack(root: &Path, delta: &Delta, output: impl Write) -> io::Result<()> {
    let relative = |path: &'_ Path| path.strip_prefix(root).map(Path::to_owned).map_err(io::Error::other);
    let mut builder = Builder::new(output);
    builder.follow_symlinks(false);
    let mut removed = Vec::new();
    for path in &delta.removed {
        removed.extend(relative(path)?.as_os_str().as_bytes().iter().chain(b"\0"));
    }
    let mut header = Header::new_gnu();
    header.set_size(removed.len() as u64);
    builder.append_data(&mut header, "removed", removed.as_slice())?;
    for path in &delta.written {
        append(&mut builder, path, &relative(path)?)?;
    }
    builder.finish()
}

/// A background process may delete or resize a file meanwhile; the next layer then has it again.
fn append(builder: &mut Builder<impl Write>, path: &Path, name: &Path) -> io::Result<()> {
    let Ok(metadata) = fs::symlink_metadata(path) else { return Ok(()) };
    let mut header = Header::new_gnu();
    header.set_metadata(&metadata);
    if metadata.is_dir() {
        builder.append_data(&mut header, name, io::empty())
    } else if metadata.is_symlink() {
        fs::read_link(path).map_or(Ok(()), |target| builder.append_link(&mut header, name, target))
    } else if metadata.is_file()
        && let Ok(file) = File::open(path)
    {
        builder.append_pax_extensions([(TIME_KEY, clock::modification_time(&metadata).to_string().as_bytes())])?;
        builder.append_data(&mut header, name, file.chain(io::repeat(0)).take(metadata.len()))
    } else {
        // Sockets and pipes mean nothing without their processes.
        Ok(())
    }
}

/// Applies a layer under `root` and returns what it removed and wrote.
pub fn unpack(root: &Path, input: impl Read) -> io::Result<Delta> {
    let mut archive = Archive::new(input);
    archive.set_preserve_permissions(true);
    let mut entries = archive.entries()?;
    let mut removed = Vec::new();
    entries.next().ok_or(io::ErrorKind::UnexpectedEof)??.read_to_end(&mut removed)?;
    let removed = removed.split(|&byte| byte == 0).filter(|name| !name.is_empty());
    let mut delta =
        Delta { removed: removed.map(|name| root.join(OsStr::from_bytes(name))).collect(), ..Delta::default() };
    delta.removed.iter().try_for_each(|path| files::remove_tree(path))?;
    let mut directory_modes: Vec<(PathBuf, u32)> = Vec::new();
    for entry in entries {
        let mut entry = entry?;
        let path = root.join(entry.path()?);
        if entry.header().entry_type() == EntryType::Directory {
            fs::create_dir_all(&path)?;
            // Open until its files are in. One that belongs to another user cannot have had its mode changed.
            if fs::set_permissions(&path, Permissions::from_mode(0o700)).is_ok() {
                directory_modes.push((path.clone(), entry.header().mode()?));
            }
        } else {
            let mut extensions = entry.pax_extensions()?.into_iter().flatten().flatten();
            let time = extensions.find(|it| it.key() == Ok(TIME_KEY)).and_then(|it| it.value().ok()?.parse().ok());
            match files::remove_tree(&path) {
                // The engine mounts /etc/hosts and its like, so they can be written and not replaced.
                Err(error) if error.kind() == io::ErrorKind::ResourceBusy => {
                    io::copy(&mut entry, &mut File::create(&path)?).map(drop)?;
                }
                removed => removed.and_then(|()| entry.unpack(&path).map(drop))?,
            }
            if let Some(time) = time {
                rustix::fs::utimensat(CWD, &path, &clock::times(time), AtFlags::SYMLINK_NOFOLLOW)?;
            }
        }
        // Only root may give files away, and only root can have made files of another owner.
        let _ = lchown(&path, entry.header().uid()?.try_into().ok(), entry.header().gid()?.try_into().ok());
        delta.written.insert(path);
    }
    directory_modes
        .into_iter()
        .rev()
        .try_for_each(|(path, mode)| fs::set_permissions(path, Permissions::from_mode(mode)))?;
    Ok(delta)
}
