//! Makes one tree equal to another, writing only what differs.

use std::collections::BTreeSet;
use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, BufRead, BufReader};
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown, symlink};
use std::path::{Path, PathBuf};

use crate::clock::{change_time, modification_time};
use crate::error::{Context, Result};
use crate::files;

/// Paths given to its functions and kept in `written` are relative to the two trees.
pub(crate) struct Mirror<'a> {
    source: &'a Path,
    target: &'a Path,
    pub skips: &'a dyn Fn(&Path) -> bool,
    /// Files that are never written in place, so that a hard link is as good as a copy.
    pub links: &'a dyn Fn(&Path) -> bool,
    /// A target file that changed since then is read, even if its size and time are the source's.
    pub suspect_since: i128,
    /// So are these.
    pub suspects: &'a dyn Fn(&Path) -> bool,
    /// Where to keep a copy of whatever is replaced or removed.
    pub rescue: Option<&'a Path>,
    pub written: Vec<PathBuf>,
}

impl<'a> Mirror<'a> {
    pub fn new(source: &'a Path, target: &'a Path) -> Self {
        let (skips, links) = (&|_: &Path| false, &|_: &Path| false);
        Self {
            source,
            target,
            skips,
            links,
            suspect_since: i128::MAX,
            suspects: skips,
            rescue: None,
            written: Vec::new(),
        }
    }

    /// Mirrors `path` and everything under it. The empty path is the whole tree.
    pub fn copy(&mut self, path: &Path) -> Result<()> {
        if (self.skips)(path) {
            return Ok(());
        }
        let (source, target) = (self.source.join(path), self.target.join(path));
        let wanted = metadata(&source).at("read", &source)?.filter(is_ordinary);
        let found = metadata(&target).at("read", &target)?;
        match (wanted, found) {
            (Some(wanted), found) if wanted.is_dir() => self.copy_directory(path, &wanted, found),
            (Some(wanted), Some(found)) if self.is_same(path, &wanted, &found) => Ok(()),
            (Some(wanted), _) => {
                self.displace(path)?;
                self.written.push(path.to_owned());
                self.copy_file(path, &wanted).at("write", &target)
            }
            // A socket or a pipe cannot be copied, so one that was there before is left alone.
            (None, Some(found)) if is_ordinary(&found) || change_time(&found) >= self.suspect_since => {
                self.displace(path)
            }
            (None, _) => Ok(()),
        }
    }

    fn copy_directory(&mut self, path: &Path, wanted: &Metadata, found: Option<Metadata>) -> Result<()> {
        let target = self.target.join(path);
        let set_mode = |mode| fs::set_permissions(&target, Permissions::from_mode(mode)).at("write", &target);
        let mode = found.filter(Metadata::is_dir).map(|found| found.mode());
        match mode {
            None => {
                self.displace(path)?;
                fs::create_dir_all(&target).at("create", &target)?;
                self.written.push(path.to_owned());
            }
            Some(mode) if mode & 0o700 != 0o700 => set_mode(mode | 0o700)?,
            Some(_) => {}
        }
        let mut names = BTreeSet::new();
        for directory in [&self.source.join(path), &target] {
            for entry in fs::read_dir(directory).at("list", directory)? {
                names.insert(entry.at("list", directory)?.file_name());
            }
        }
        names.into_iter().try_for_each(|name| self.copy(&path.join(name)))?;
        if mode.map(|mode| mode | 0o700) == Some(wanted.mode()) { Ok(()) } else { set_mode(wanted.mode()) }
    }

    fn is_same(&self, path: &Path, wanted: &Metadata, found: &Metadata) -> bool {
        let (source, target) = (self.source.join(path), self.target.join(path));
        if (wanted.mode(), wanted.len()) != (found.mode(), found.len()) {
            return false;
        }
        if wanted.is_symlink() {
            return fs::read_link(source).ok() == fs::read_link(target).ok();
        }
        (wanted.dev(), wanted.ino()) == (found.dev(), found.ino())
            || modification_time(wanted) == modification_time(found)
                && change_time(found) < self.suspect_since
                && !(self.suspects)(path)
            || have_same_content(&source, &target).unwrap_or(false)
    }

    fn copy_file(&self, path: &Path, wanted: &Metadata) -> io::Result<()> {
        let (source, target) = (self.source.join(path), self.target.join(path));
        if wanted.is_symlink() {
            return symlink(fs::read_link(source)?, target);
        }
        if (self.links)(path) && fs::hard_link(&source, &target).is_ok() {
            return Ok(());
        }
        let copy = files::copy_file(&File::open(source)?, &target, wanted, 0o600)?;
        // Root, working in another user's checkout, must not leave files there that the user cannot write.
        let _ = fchown(&copy, Some(wanted.uid()), Some(wanted.gid()));
        copy.set_permissions(wanted.permissions())
    }

    fn displace(&self, path: &Path) -> Result<()> {
        let target = self.target.join(path);
        if let Some(rescue) = self.rescue.filter(|_| target.symlink_metadata().is_ok()) {
            files::private_directory(&rescue.join(path.parent().unwrap_or(path)))?;
            Mirror::new(self.target, rescue).copy(path)?;
        }
        files::remove_tree(&target).at("remove", &target)
    }
}

fn metadata(path: &Path) -> io::Result<Option<Metadata>> {
    match path.symlink_metadata() {
        Err(error) if files::is_absent(&error) => Ok(None),
        metadata => metadata.map(Some),
    }
}

fn is_ordinary(metadata: &Metadata) -> bool {
    metadata.is_dir() || metadata.is_file() || metadata.is_symlink()
}

/// For two files of the same length.
fn have_same_content(first: &Path, second: &Path) -> io::Result<bool> {
    let (mut first, mut second) = (BufReader::new(File::open(first)?), BufReader::new(File::open(second)?));
    loop {
        let (left, right) = (first.fill_buf()?, second.fill_buf()?);
        let length = left.len().min(right.len());
        if length == 0 || left[..length] != right[..length] {
            return Ok(length == 0);
        }
        first.consume(length);
        second.consume(length);
    }
}
