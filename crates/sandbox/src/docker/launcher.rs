//! Starts containers whose first process is the server.
//!
//! A container's stdin is a pipe from this process. However this process ends, the pipe closes, the server exits, the
//! kernel kills the rest of the container, and the engine removes it.

use std::fs::File;
use std::io::{Read, Seek};
use std::path::{Path, PathBuf};

use parking_lot::Mutex;

use super::bundle::{self, Bundle};
use super::copy_out::OUTGOING;
use super::engine::{Engine, Image};
use crate::command_server::{self, Client};
use crate::error::{Context, Result};
use crate::{ErrorKind, Limits, Options, SandboxError, files};

/// Enough for root in the container to install packages. None of them reaches outside it.
const CAPABILITIES: [&str; 6] = ["CHOWN", "DAC_OVERRIDE", "FOWNER", "KILL", "SETGID", "SETUID"];
/// The server stops a command at the limit itself, and says why. The engine's limit is the backstop behind that.
const SPARE_PROCESSES: u64 = 256;
const SPARE_MEMORY_BYTES: u64 = 64 << 20;

pub(crate) struct Launcher {
    pub(super) engine: Engine,
    pub(super) image: Image,
    directory: PathBuf,
    limits: Limits,
    bundle: Mutex<Option<Bundle>>,
    pub(super) spare: Mutex<Option<Spare>>,
}

/// A container that is running and has run no command, for the first sandbox that needs one just like it.
pub(super) struct Spare {
    pub mounts: Vec<Mount>,
    pub network: bool,
    pub started: (Client, Container),
}

pub(super) struct Container {
    pub name: String,
    complaints: File,
}

/// A host path, and where the container sees it: read-only, but for [`OUTGOING`].
pub(super) type Mount = (PathBuf, PathBuf);

impl Launcher {
    /// Finds the run's image: the same one each time that the run is opened.
    pub fn open(directory: &Path, options: &Options) -> Result<Launcher> {
        let name = options.image.as_deref().filter(|name| !name.trim().is_empty());
        let name = name.ok_or_else(|| SandboxError::config("the docker sandbox needs an image; give --image IMAGE"))?;
        let (engine, record) = (Engine::find()?, directory.join("image"));
        let image = match files::load::<Image>(&record) {
            None => engine.obtain(name)?,
            Some(image) => {
                remove_stopped(&engine, directory);
                if engine.inspect(&image.id)?.is_none() && engine.obtain(name)?.id != image.id {
                    let message = format!("{name} is no longer the image that this run began with; start a new run");
                    return Err(SandboxError::config(message));
                }
                image
            }
        };
        files::save(&record, &image)?;
        Ok(Launcher {
            engine,
            image,
            directory: directory.to_owned(),
            limits: options.limits,
            bundle: Mutex::default(),
            spare: Mutex::default(),
        })
    }

    pub(super) fn start(&self, mounts: &[Mount], network: bool) -> Result<(Client, Container)> {
        let spare = self.spare.lock().take();
        if let Some(spare) = spare.filter(|spare| spare.mounts == mounts && spare.network == network) {
            return Ok(spare.started);
        }
        let (helper_mount, entry) = {
            let mut made = self.bundle.lock();
            let bundle = made.take().map_or_else(|| Bundle::make(&self.directory), Ok)?;
            let bundle = made.insert(bundle);
            ((bundle.directory.clone(), bundle::INSIDE.into()), bundle.entry.clone())
        };
        let name = format!("offshoot-{}", files::unique_name());
        let complaints = tempfile::tempfile_in(&self.directory).at("write in", &self.directory)?;
        let mut command = self.engine.command();
        command
            .args(["run", "--interactive", "--rm", "--sig-proxy=false", "--log-driver=none", "--no-healthcheck"])
            .args(["--name", &name, "--label", &label(&self.directory), "--user=0:0", "--workdir=/", "--init=false"])
            .args(["--security-opt=no-new-privileges", "--security-opt=label=disable", "--cap-drop=ALL"])
            .args(CAPABILITIES.map(|capability| format!("--cap-add={capability}")))
            .args((!network).then_some("--network=none"))
            .args(self.image.foreign_platform().map(|platform| format!("--platform={platform}")))
            .args(self.limit_flags())
            .args(mounts.iter().chain([&helper_mount]).map(mount_flag))
            .arg(format!("--env={}={}", command_server::ROLE_VARIABLE, command_server::CONTAINER_ROLE))
            .args(["--entrypoint", &entry[0], &self.image.id])
            .args(&entry[1..])
            .stderr(complaints.try_clone().doing("start a container")?);
        Ok((Client::spawn(command)?, Container { name, complaints }))
    }

    fn limit_flags(&self) -> Vec<String> {
        let Limits { processes, memory_bytes, cpus, .. } = self.limits;
        let memory = memory_bytes.map(|bytes| bytes.saturating_add(SPARE_MEMORY_BYTES));
        let flags = [
            Some(format!("--pids-limit={}", processes.saturating_add(SPARE_PROCESSES))),
            memory.map(|bytes| format!("--memory={bytes}")),
            memory.map(|bytes| format!("--memory-swap={bytes}")),
            cpus.map(|cpus| format!("--cpus={cpus}")),
        ];
        flags.into_iter().flatten().collect()
    }
}

impl Container {
    /// Adds the engine's own words to an error from a container that never answered.
    pub fn explain(&mut self, error: SandboxError) -> SandboxError {
        if error.kind() != ErrorKind::Lost {
            return error;
        }
        let mut text = String::new();
        let _ = self.complaints.rewind().and_then(|()| (&self.complaints).take(4000).read_to_string(&mut text));
        SandboxError::failure(format!(
            "the container did not start: {}; the engine must run on this machine and be able to mount OFFSHOOT_HOME",
            text.trim()
        ))
    }
}

fn label(directory: &Path) -> String {
    format!("offshoot.run={}", directory.display())
}

/// Removes this run's containers that a crash of the whole machine, or of the engine's client, left stopped.
fn remove_stopped(engine: &Engine, directory: &Path) {
    let filter = format!("--filter=label={}", label(directory));
    let stopped =
        engine.output(&["ps", "--all", "--quiet", &filter, "--filter=status=created", "--filter=status=exited"]);
    for id in stopped.unwrap_or_default().lines() {
        // The engine may be removing it already.
        let _ = engine.output(&["rm", "--volumes", id]);
    }
}

/// The flag's value is a line of CSV.
fn mount_flag((source, target): &Mount) -> String {
    let field = |key: &str, path: &Path| format!("\"{key}={}\"", path.to_string_lossy().replace('"', "\"\""));
    let access = if target == Path::new(OUTGOING) { "" } else { "readonly," };
    format!("--mount=type=bind,{access}{},{}", field("source", source), field("target", target))
}
