//! What the user may choose about the sandbox. Stored with the run, so it holds names and never secret values.

use std::path::PathBuf;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::SandboxError;

/// The user's choices about the sandbox.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Options {
    /// `None` means `docker` if there is an image, else `overlay`.
    pub backend: Option<Backend>,
    /// The container image to run commands in.
    pub image: Option<String>,
    /// Whether attempts may use the machine's network.
    pub network: bool,
    /// Host paths that commands may see as well. Writes to them stay in the sandbox.
    pub expose: Vec<PathBuf>,
    /// Names of environment variables to pass on as well.
    pub env: Vec<String>,
    /// Runs once, with network, below every sandbox.
    pub setup: Option<String>,
    /// Commands that the user gave to be run later, such as the tests. Toolchains that they name are made visible.
    pub commands: Vec<String>,
    /// For benchmarks: the base is this commit rather than the checkout as it is, and nothing later can be found.
    pub commit: Option<String>,
    /// The address that `commit` is fetched from, if it is a branch that the image lacks.
    pub remote: Option<String>,
    /// The base has no history either, since that holds the answer.
    pub without_history: bool,
    /// Edits that the image has made to the files of `commit` are taken back.
    pub discard_edits: bool,
    /// The repository is the one in the image, not one on this machine. Nothing later than its base can be found.
    pub in_image: bool,
    /// Where that repository is. `None` means /testbed, or else the image's working directory.
    pub workdir: Option<PathBuf>,
    /// Real paths that commands must not see, wherever they are.
    pub hidden: Vec<PathBuf>,
    /// Someone other than the user may have written even the untracked files, so no link or setting makes a path visible.
    pub distrusts_checkout: bool,
    /// What one sandbox may use.
    pub limits: Limits,
}

impl Options {
    /// The backend that was named, or else the default.
    pub fn chosen_backend(&self) -> Backend {
        self.backend.unwrap_or(if self.image.is_some() { Backend::Docker } else { Backend::Overlay })
    }

    /// The values of the variables in `env` whose names say that they are credentials. Commands may use them, and
    /// nobody else should see them.
    pub fn secrets(&self) -> impl Iterator<Item = String> {
        self.env
            .iter()
            .filter(|name| crate::secrets::is_secret_setting(name))
            .filter_map(|name| std::env::var(name).ok())
    }
}

/// What one sandbox may use.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Limits {
    /// Processes and threads at one time. Lowered to a third of what the machine allows, where that is less.
    pub processes: u64,
    /// `None` means half of the machine's memory.
    pub memory_bytes: Option<u64>,
    /// Processors, in a container only. `None` means all of them.
    pub cpus: Option<f64>,
    /// Lowered to a third of the free space where that is less.
    pub disk_bytes: u64,
    /// Ignored directories are copied into the base, smallest first, up to this total. The rest stay live.
    pub pinned_ignored_bytes: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self { processes: 4096, memory_bytes: None, cpus: None, disk_bytes: 32 << 30, pinned_ignored_bytes: 512 << 20 }
    }
}

/// How attempts are kept apart from the machine and from one another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Backend {
    /// Linux namespaces and overlayfs.
    Overlay,
    /// A container for each sandbox.
    Docker,
    /// Not at all: commands run in the checkout, which is put back afterwards.
    None,
}

impl FromStr for Backend {
    type Err = SandboxError;

    fn from_str(name: &str) -> Result<Self, SandboxError> {
        [Self::Overlay, Self::Docker, Self::None]
            .into_iter()
            .find(|backend| backend.to_string().eq_ignore_ascii_case(name.trim()))
            .ok_or_else(|| SandboxError::config(format!("there is no sandbox {name:?}; use overlay, docker or none")))
    }
}

/// What a sandbox is started for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// Prepares what lies below every attempt. It has network.
    Setup,
    Attempt,
}
