//! The `docker` or `podman` command: finding it, and getting images with it.

use std::ffi::{OsStr, OsString};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::time::Duration;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::{SandboxError, disk_space, program};

const PROGRAM_VARIABLE: &str = "OFFSHOOT_DOCKER";
/// Seconds before each new try of a pull that a registry turned away for now.
const PULL_PAUSES: [u64; 7] = [1, 4, 15, 30, 60, 120, 240];
/// A SWE-bench image unpacks to a few gigabytes, and a full disk would break the tasks that are running.
const FREE_BYTES_TO_PULL: u64 = 5 << 30;
/// What an image is most likely to be for, if it is not for this machine.
const USUAL_PLATFORM: &str = "--platform=linux/amd64";

/// Registries limit pulls by the client, so workers take turns, and all of them wait while one backs off.
static PULLING: Mutex<()> = Mutex::new(());

#[derive(Clone)]
pub(crate) struct Engine {
    program: OsString,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Image {
    /// Unlike a tag, this cannot come to mean another image during the run.
    pub id: String,
    pub architecture: String,
    pub user: String,
    pub workdir: String,
}

impl Image {
    /// Its platform, if this machine has to emulate that.
    pub fn foreign_platform(&self) -> Option<String> {
        let native: &[&str] = match std::env::consts::ARCH {
            "x86_64" => &["amd64", "386", ""],
            "aarch64" => &["arm64", ""],
            _ => return None,
        };
        (!native.contains(&self.architecture.as_str())).then(|| format!("linux/{}", self.architecture))
    }
}

impl Engine {
    pub fn find() -> Result<Engine> {
        let search_path = std::env::var_os("PATH").unwrap_or_default();
        let is_installed = |name: &&str| std::env::split_paths(&search_path).any(|path| path.join(name).is_file());
        let program = std::env::var_os(PROGRAM_VARIABLE).filter(|program| !program.is_empty());
        let program = program.or_else(|| ["docker", "podman"].into_iter().find(is_installed).map(OsString::from));
        program.map(|program| Engine { program }).ok_or_else(|| {
            SandboxError::config(format!(
                "an image needs `docker` or `podman` on the PATH; install one, or name it in {PROGRAM_VARIABLE}"
            ))
        })
    }

    /// In a process group of its own: it must survive whatever kills us, to remove its container.
    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.program);
        command.process_group(0).stdin(Stdio::null());
        command
    }

    /// What the command printed, or else its complaint.
    pub fn output(&self, arguments: &[impl AsRef<OsStr>]) -> Result<String, String> {
        program::text(self.command().args(arguments))
    }

    /// `None` if the engine does not have it.
    pub fn inspect(&self, name: &str) -> Result<Option<Image>> {
        let complaint = match self.output(&["image", "inspect", "--", name]) {
            Ok(json) => {
                let images: serde_json::Value = serde_json::from_str(&json).unwrap_or_default();
                let field = |pointer| images.pointer(pointer).and_then(|it| it.as_str()).unwrap_or("").to_owned();
                let (user, workdir) = (field("/0/Config/User"), field("/0/Config/WorkingDir"));
                return Ok(Some(Image { id: field("/0/Id"), architecture: field("/0/Architecture"), user, workdir }));
            }
            Err(complaint) => complaint,
        };
        if mentions(&complaint, &["no such image", "image not known", "failed to find image"]) {
            return Ok(None);
        }
        Err(SandboxError::config(format!(
            "cannot look up the image {name}: {complaint}; check the name, and that `{} info` works for this user",
            self.program.display()
        )))
    }

    /// Pulls the image if the engine does not have it.
    pub fn obtain(&self, name: &str) -> Result<Image> {
        if let Some(image) = self.inspect(name)? {
            return Ok(image);
        }
        let _turn = PULLING.lock();
        // Another worker may have pulled it while this one waited.
        if let Some(image) = self.inspect(name)? {
            return Ok(image);
        }
        self.check_room(name)?;
        self.pull(name)?;
        self.inspect(name)?.ok_or_else(|| SandboxError::failure(format!("the image {name} vanished after its pull")))
    }

    fn pull(&self, name: &str) -> Result<()> {
        // SWE-bench publishes for x86-64 alone, and says so in the name.
        let mut platform = name.contains(".x86_64.").then_some(USUAL_PLATFORM);
        let mut pauses = PULL_PAUSES.into_iter();
        while let Err(complaint) = self.output(&[&["pull", "--quiet"], platform.as_slice(), &["--", name]].concat()) {
            if platform.is_none() && mentions(&complaint, &["no matching manifest", "no image found in"]) {
                platform = Some(USUAL_PLATFORM);
                continue;
            }
            let is_passing = mentions(&complaint, &["toomanyrequests", "too many requests", "service unavailable"]);
            let Some(pause) = pauses.next().filter(|_| is_passing) else {
                let message = format!("the image {name} is not here and cannot be pulled: {complaint}");
                return Err(match is_passing {
                    true => SandboxError::failure(format!("{message}; log in to the registry, or try later")),
                    false => SandboxError::config(format!("{message}; check its name, or build or load it")),
                });
            };
            std::thread::sleep(Duration::from_secs(pause));
        }
        Ok(())
    }

    fn check_room(&self, name: &str) -> Result<()> {
        let formats = ["{{.DockerRootDir}}", "{{.Store.GraphRoot}}"];
        let store = formats.into_iter().find_map(|format| self.output(&["info", "--format", format]).ok());
        let store = store.unwrap_or_default();
        match disk_space::free_bytes(store.as_ref()) {
            free if free < FREE_BYTES_TO_PULL => Err(SandboxError::failure(format!(
                "only {} MB are free in {store}, too little to pull {name}; remove images (`batch --remove-images` does)",
                free >> 20
            ))),
            _ => Ok(()),
        }
    }
}

fn mentions(complaint: &str, phrases: &[&str]) -> bool {
    phrases.iter().any(|phrase| complaint.to_lowercase().contains(phrase))
}

/// The container engine's program and version, if it answers.
pub fn describe_engine() -> Result<String> {
    let engine = Engine::find()?;
    let program = engine.program.display();
    let version = engine.output(&["version", "--format", "{{.Server.Version}}"]);
    let unusable = |complaint| SandboxError::config(format!("`{program}` is not usable by this user: {complaint}"));
    version.map(|version| format!("{program} {version}")).map_err(unusable)
}

/// Whether the container engine has this image already.
pub fn has_image(name: &str) -> Result<bool> {
    Ok(Engine::find()?.inspect(name)?.is_some())
}

/// Removes an image, unless a container is using it.
pub fn remove_image(name: &str) -> Result<()> {
    let removed = Engine::find()?.output(&["image", "rm", "--", name]);
    removed.map(drop).map_err(|complaint| SandboxError::failure(format!("cannot remove {name}: {complaint}")))
}
