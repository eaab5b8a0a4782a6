//! The `docker` backend, for Podman too: one container a sandbox, with one process of ours that stays in it.

mod activation;
mod bundle;
mod engine;
mod inside;
mod launcher;

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

pub use engine::{describe_engine, has_image, remove_image};
use inside::Plan;
pub(crate) use inside::subprocess_main;
use launcher::{Launcher, Mount};

use crate::backend::{Driver, Instance, RunFiles, State, TarInstance};
use crate::environment::{self, Environment};
use crate::error::{Context, Result};
use crate::options::Purpose;
use crate::{Options, SandboxError, files, names};

pub(crate) struct Docker {
    launcher: Launcher,
    run: RunFiles,
    /// Whether the image has the base's files already, so that only `.git` is replaced.
    image_has_files: bool,
    user_mounts: Vec<Mount>,
}

impl Docker {
    pub fn open(run: RunFiles, image_has_files: bool) -> Result<Self> {
        let user_mounts = user_mounts(&run)?;
        Ok(Self { launcher: Launcher::open(&run.directory, &run.options)?, run, image_has_files, user_mounts })
    }
}

/// What the container sees of the host besides our own files.
fn user_mounts(RunFiles { base, home, options, .. }: &RunFiles) -> Result<Vec<Mount>> {
    let repository = base.repository();
    // Copying a huge directory into each container would take too long. A cache starts empty, and can be written.
    let live = base.live_directories().filter(|_| !options.in_image);
    let live = live.map(|path| (repository.join(&path), repository.join(path)));
    let mut mounts: Vec<Mount> = live.filter(|(source, _)| !source.join("CACHEDIR.TAG").exists()).collect();
    let is_mounted = |path: &PathBuf| mounts.iter().any(|(_, target)| repository.join(path).starts_with(target));
    let stand_ins: Vec<_> =
        base.stand_ins().filter(|path| is_mounted(path) && repository.join(path).is_file()).collect();
    mounts.extend(stand_ins.iter().map(|path| (base.tree().join(path), repository.join(path))));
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
    fn start(&self, from: &State, purpose: Purpose) -> Result<Box<dyn Instance>> {
        let RunFiles { base, directory, options, .. } = &self.run;
        let (mut mounts, environment_record) = (self.user_mounts.clone(), directory.join("environment"));
        // The setup command may add to the profile, so what it sees is not kept.
        let known = files::load::<Environment>(&environment_record).filter(|_| purpose == Purpose::Attempt);
        let is_first_attempt = known.is_none() && purpose == Purpose::Attempt;
        // The image has its own copies of these, which the base's replace.
        let secret_files = base.secret_files().filter(|_| options.in_image);
        let plan = Some(Plan {
            root: base.repository().to_owned(),
            copied: [if self.image_has_files { ".git" } else { "" }]
                .into_iter()
                .chain(secret_files)
                .map(names::to_path)
                .collect(),
            kept: base.live_directories().collect(),
            mounted: mounts.iter().map(|(_, target)| target.clone()).collect(),
            user: self.launcher.image.user.clone(),
            max_file_bytes: options.limits.disk_bytes,
            environment: known,
        });
        mounts.push((base.tree().to_owned(), inside::BASE.into()));
        mounts.extend(base.object_stores());
        let (server, mut container) = self.launcher.start(&mounts, options.network || purpose == Purpose::Setup)?;
        let mut instance = TarInstance { server, store: self.run.layer_store(), state: from.clone(), _cleanup: () };
        let mut variables: Environment = instance.restore(&plan).map_err(|error| {
            instance.server.close();
            container.explain(error)
        })?;
        if is_first_attempt {
            files::save(&environment_record, &variables)?;
        }
        variables.extend(environment::for_commands(options, purpose));
        instance.server.configure(base.repository(), variables, &options.limits)?;
        Ok(Box::new(instance))
    }

    fn is_intact(&self, state: &str) -> bool {
        self.run.layer_store().is_intact(state)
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
    let (mut server, mut container) = launcher.start(&[], false)?;
    server.call::<()>(&None::<Plan>).map_err(|error| {
        server.close();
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
