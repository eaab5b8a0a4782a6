//! The traits that a backend implements: it starts a command server on a saved file system, and saves that again.

mod tar_instance;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use serde::de::DeserializeOwned;
pub(crate) use tar_instance::TarInstance;

use crate::base::Base;
use crate::command_server::{Background, Client, Request};
use crate::error::Result;
use crate::options::{Options, Purpose};
use crate::output::Output;
use crate::tar_layers::LayerStore;

/// A directory that the overlay and containers leave out of checkpoints, for large files that change at every step.
pub const UNSAVED_DIRECTORY: &str = "/var/tmp/offshoot-unsaved";
const RERUN_TIMEOUT: Duration = Duration::from_secs(60);

/// A backend's name for a saved file system. `None` is the base.
pub(crate) type State = Option<String>;

/// What every backend is opened with.
#[derive(Clone)]
pub(crate) struct RunFiles {
    pub base: Arc<Base>,
    /// The state directory.
    pub home: PathBuf,
    /// Where this crate keeps the run's files.
    pub directory: PathBuf,
    pub options: Options,
}

impl RunFiles {
    pub fn layer_store(&self) -> LayerStore {
        LayerStore::new(&self.directory, self.options.limits.disk_bytes)
    }
}

/// A backend, opened on one run. Opening must be cheap: some runs never start an instance.
pub(crate) trait Driver: Send + Sync {
    fn start(&self, from: &State, purpose: Purpose) -> Result<Box<dyn Instance>>;

    /// Whether everything that `state` is made of still exists.
    fn is_intact(&self, state: &str) -> bool;

    fn max_instances(&self) -> Option<usize> {
        None
    }

    fn notices(&self) -> Vec<String> {
        Vec::new()
    }
}

/// One running sandbox. Dropping it kills its processes.
pub(crate) trait Instance: Send {
    fn server(&mut self) -> &mut Client;

    /// Sends a request to the command server, and gives its answer undecoded.
    fn exchange(&mut self, request: &Request) -> Result<Vec<u8>> {
        self.server().exchange(request)
    }

    /// Adds advice on errors that only this backend causes.
    fn annotate(&self, _output: &mut Output) {}

    /// Runs a command of the checkpoint's again, for the sake of the processes that it leaves.
    fn rerun(&mut self, earlier: &Background) -> Result<()> {
        self.exchange(&run_again(earlier)).map(drop)
    }

    /// Saves the file system. Returns the previous state if nothing changed.
    fn checkpoint(&mut self) -> Result<State>;

    /// Paths, relative to the root, that may have changed since the last call, or at first since the base.
    ///
    /// Lists each file or link that was written and each path that was removed or replaced. A directory stands for
    /// everything that used to be under it. Listing too much costs only time.
    fn touched(&mut self) -> Result<Vec<String>>;
}

impl dyn Instance {
    pub fn call<T: DeserializeOwned>(&mut self, request: &Request) -> Result<T> {
        Client::decode(&self.exchange(request)?)
    }
}

pub(crate) fn run_again(earlier: &Background) -> Request {
    Request::Run { command: earlier.command.clone(), timeout: RERUN_TIMEOUT, max_output: 0 }
}
