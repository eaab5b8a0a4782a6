//! The `docker` backend, for Podman too: one container a sandbox, with one process of ours that stays in it.

mod activation;
mod bundle;
mod engine;
mod inside;
mod launcher;

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use engine::{describe_engine, has_image, remove_image};
pub(crate) use inside::keep;
use inside::{Orders, Plan};
use launcher::{Launcher, Mount};

use crate::archive::{ArchivedInstance, Shelf};
use crate::backend::{Driver, Instance, Purpose, State};
use crate::base::Base;
use crate::environment::{self, Environment};
use crate::error::{Context, Result};
use crate::{Options, SandboxError, files};

pub(crate) struct Docker {
    launcher: Launcher,
    base: Arc<Base>,
    options: Options,
    shelf: Shelf,
    /// Whether the image has the base's files already, so that only `.git` is replaced.
    image_has_files: bool,
    environment_record: PathBuf,
    user_mounts: Vec<Mount>,
}

impl Docker {
    pub fn open(
        base: Arc<Base>,
        image_has_files: bool,
        home: &Path,
        directory: &Path,
        options: &Options,
    ) -> Result<Self> {
        Ok(Self {
            user_mounts: user_mounts(&base, home, options)?,
            launcher: Launcher::open(directory, options)?,
            image_has_files,
            shelf: Shelf::new(directory, options.limits.disk_bytes),
            environment_record: directory.join("environment"),
            options: options.clone(),
            base,
        })
    }
}

/// What the container sees of the host besides our own files.
fn user_mounts(base: &Base, home: &Path, options: &Options) -> Result<Vec<Mount>> {
    let repository = base.repository();
    // Copying a huge directory into each container would take too long. A cache starts empty, and can be written.
    let live = base.live_directories().filter(|_| !options.in_image);
    let live = live.map(|path| (repository.join(&path), repository.join(path)));
    let mut mounts: Vec<Mount> = live.filter(|(source, _)| !source.join("CACHEDIR.TAG").exists()).collect();
    for path in &options.expose {
        let missing = |error| SandboxError::config(format!("cannot expose {}: {error}", path.display()));
        let (source, target) = (path.canonicalize().map_err(missing)?, std::path::absolute(path).map_err(missing)?);
        if source.starts_with(repository) {
            continue;
        }
        // A bind mount shows all that is under it.
        let mut private = options.hidden.iter().map(PathBuf::as_path).chain([repository, home]);
        if let Some(private) = private.find(|private| private.starts_with(&source)) {
            return Err(SandboxError::config(format!(
                "cannot expose {} to a container: it holds {}, which attempts must not see; expose a narrower path",
                path.display(),
                private.display()
            )));
        }
        mounts.push((source, target));
    }
    Ok(mounts)
}

impl Driver for Docker {
    fn root(&self) -> &Path {
        self.base.repository()
    }

    fn start(&self, from: &State, purpose: Purpose) -> Result<Box<dyn Instance>> {
        let mut mounts = self.user_mounts.clone();
        // The setup command may add to the profile, so what it sees is not kept.
        let known = files::load::<Environment>(&self.environment_record).filter(|_| purpose == Purpose::Attempt);
        let is_first_attempt = known.is_none() && purpose == Purpose::Attempt;
        let orders: Orders = Some(Plan {
            root: self.root().to_owned(),
            copied: if self.image_has_files { ".git".into() } else { PathBuf::new() },
            kept: self.base.live_directories().collect(),
            mounted: mounts.iter().map(|(_, target)| target.clone()).collect(),
            user: self.launcher.image.user.clone(),
            max_file_bytes: self.options.limits.disk_bytes,
            environment: known,
        });
        mounts.push((self.base.tree().to_owned(), inside::BASE.into()));
        mounts.extend(self.base.object_stores());
        let (shell, mut container) = self.launcher.start(&mounts, self.options.network || purpose == Purpose::Setup)?;
        let mut instance = ArchivedInstance::new(shell, &self.shelf, from, ());
        let mut variables: Environment = instance.restore(&orders).map_err(|error| {
            instance.shell.close();
            container.explain(error)
        })?;
        if is_first_attempt {
            files::save(&self.environment_record, &variables)?;
        }
        variables.extend(environment::for_commands(&self.options, purpose));
        instance.shell.configure(self.root(), variables, &self.options.limits)?;
        Ok(Box::new(instance))
    }

    fn is_intact(&self, state: &str) -> bool {
        self.shelf.is_intact(state)
    }

    fn notices(&self) -> Vec<String> {
        let host = std::env::consts::ARCH;
        let notice =
            |platform| format!("the image is for {platform} and this machine is {host}: it is emulated, and slow");
        self.launcher.image.foreign_platform().map(notice).into_iter().collect()
    }
}

/// Copies the repository out of the image to `target`, and returns its path in the image.
pub(crate) fn copy_repository(directory: &Path, options: &Options, target: &Path) -> Result<PathBuf> {
    let launcher = Launcher::open(directory, options)?;
    let usual = [PathBuf::from("/testbed"), PathBuf::from(&launcher.image.workdir)];
    let candidates = options.workdir.as_ref().map_or(usual.as_slice(), std::slice::from_ref);
    // A running container, because a stopped one would be left behind if we were killed.
    let (mut shell, mut container) = launcher.start(&[], false)?;
    shell.call::<()>(&Orders::None).map_err(|error| {
        shell.close();
        container.explain(error)
    })?;
    let mut first_complaint = None;
    for root in candidates.iter().filter(|root| root.parent().is_some()) {
        let source = format!("{}:{}/.", container.name, root.display());
        match launcher.engine.output(&[OsStr::new("cp"), source.as_ref(), target.as_os_str()]) {
            Ok(_) => return Ok(root.clone()),
            Err(complaint) => first_complaint.get_or_insert(complaint),
        };
        files::remove_tree(target).at("remove", target)?;
    }
    Err(SandboxError::failure(format!(
        "cannot copy the repository out of the image: {}; if it is elsewhere, give the instance a `workdir`",
        first_complaint.unwrap_or_else(|| "it cannot be at /".into())
    )))
}
