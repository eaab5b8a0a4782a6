//! The `docker` backend, for Podman too: one container a sandbox, with one process of ours that stays in it.

mod activation;
mod bundle;
mod copy_out;
mod engine;
mod inside;
mod launcher;

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};

use copy_out::{CopyOut, Located};
pub use engine::{describe_engine, has_image, remove_image};
pub(crate) use inside::subprocess_main;
use inside::{Job, Plan};
pub(crate) use launcher::Launcher;
use launcher::{Mount, Spare};

use crate::ancestors::{Failure, Packing};
use crate::backend::{Driver, Instance, RunFiles, State, TarInstance};
use crate::command_server::{Client, Request};
use crate::environment::{self, Environment};
use crate::error::{Context, Result};
use crate::options::Purpose;
use crate::{Options, SandboxError, base, files, names};

/// In a run's directory: the objects of an image's repository that containers may see.
const ANCESTORS: &str = "ancestors";

pub(crate) struct Docker {
    launcher: Launcher,
    run: RunFiles,
    /// Whether the image has the base's files already, so that only `.git` is replaced.
    image_has_files: bool,
    user_mounts: Vec<Mount>,
    packing: Packing,
}

impl Docker {
    /// `launcher` is given if the repository is the image's.
    pub fn open(run: RunFiles, launcher: Option<Launcher>, image_has_files: bool) -> Result<Self> {
        let user_mounts = user_mounts(&run)?;
        let packing = match launcher.as_ref().zip(run.base.object_stores().next()) {
            Some((launcher, (objects, _))) => {
                let shares_kernel = launcher.spare.lock().is_some();
                Packing::start(run.base.tree(), &objects, &run.directory.join(ANCESTORS), shares_kernel)?
            }
            None => Packing::default(),
        };
        let launcher = launcher.map_or_else(|| Launcher::open(&run.directory, &run.options), Ok)?;
        Ok(Self { launcher, run, image_has_files, user_mounts, packing })
    }
}

/// The base of an image's repository. Its own objects include the later ones, so they are never mounted.
fn image_base_mounts(tree: &Path, directory: &Path) -> Vec<Mount> {
    vec![(tree.to_owned(), inside::BASE.into()), (directory.join(ANCESTORS), base::borrowed_store(0))]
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
        let plan = Job::Serve(Plan {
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
        if options.in_image {
            mounts.extend(image_base_mounts(base.tree(), directory));
        } else {
            mounts.push((base.tree().to_owned(), inside::BASE.into()));
            mounts.extend(base.object_stores());
        }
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
        Ok(Box::new(ContainerInstance { instance, packing_failure: self.packing.failure.clone() }))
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

struct ContainerInstance {
    instance: TarInstance<()>,
    packing_failure: Failure,
}

impl Instance for ContainerInstance {
    fn server(&mut self) -> &mut Client {
        self.instance.server()
    }

    /// What a command says in a repository that has lost its objects must not be taken for its result.
    fn exchange(&mut self, request: &Request) -> Result<Vec<u8>> {
        let answer = self.instance.exchange(request);
        self.packing_failure.get().cloned().map_or(answer, Err)
    }

    fn checkpoint(&mut self) -> Result<State> {
        self.instance.checkpoint()
    }

    fn touched(&mut self) -> Result<Vec<String>> {
        self.instance.touched()
    }
}

/// Copies the repository out of the image to `target`, and returns its path in the image.
///
/// The container has by then read much of the image, so it is kept for the first sandbox. It has that one's mounts,
/// which are still empty.
pub(crate) fn copy_repository(
    launcher: &Launcher,
    directory: &Path,
    options: &Options,
    target: &Path,
) -> Result<PathBuf> {
    let usual = || vec![PathBuf::from("/testbed"), PathBuf::from(&launcher.image.workdir)];
    let job = Job::CopyOut(CopyOut {
        candidates: options.workdir.clone().map_or_else(usual, |workdir| vec![workdir]),
        may_be_nested: options.workdir.is_none() && options.commit.is_some(),
        kernel: copy_out::kernel_id(),
    });
    // A container of an earlier process may still be writing to its own.
    let outgoing = directory.join(format!("outgoing-{}", files::unique_name()));
    let mounts = image_base_mounts(&base::tree_of_image(target, directory), directory);
    let all_mounts = [mounts.clone(), vec![(outgoing.clone(), copy_out::OUTGOING.into())]].concat();
    all_mounts.iter().try_for_each(|(source, _)| fs::create_dir_all(source).at("create", source))?;
    // A running container, because a stopped one would be left behind if we were killed.
    let (mut server, mut container) = launcher.start(&all_mounts, options.network)?;
    let Located { root, is_copied } = server.call(&job).map_err(|error| {
        server.close();
        container.explain(error)
    })?;
    if is_copied {
        fs::rename(outgoing.join(copy_out::COPY), target).at("create", target)?;
    } else {
        let source = format!("{}:{}/.", container.name, root.display());
        launcher.engine.output(&[OsStr::new("cp"), source.as_ref(), target.as_os_str()]).map_err(|complaint| {
            SandboxError::failure(format!("cannot copy the repository out of the image: {complaint}"))
        })?;
    }
    files::remove_tree(&outgoing).at("remove", &outgoing)?;
    *launcher.spare.lock() =
        is_copied.then(|| Spare { mounts, network: options.network, started: (server, container) });
    Ok(root)
}
