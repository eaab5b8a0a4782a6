//! A running sandbox whose checkpoints are tar layers. It sends them to its server, and stores the new ones.

use std::io;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Instance, State};
use crate::command_server::{Client, Request};
use crate::error::Result;
use crate::tar_layers::LayerStore;
use crate::{SandboxError, messages};

pub(crate) struct TarInstance<Cleanup> {
    pub server: Client,
    pub store: LayerStore,
    pub state: State,
    /// Dropped once the server has ended.
    pub _cleanup: Cleanup,
}

impl<Cleanup> TarInstance<Cleanup> {
    /// Sends a new server its plan and then the layers, and returns its answer.
    pub fn restore<T: DeserializeOwned>(&mut self, plan: &impl Serialize) -> Result<T> {
        let layers = self.store.layers(&self.state)?;
        let (input, output) = self.server.pipes()?;
        let sizes: Vec<u64> = layers.iter().map(|layer| layer.size).collect();
        let sent = messages::send(&mut *input, plan)
            .and_then(|()| messages::send(&mut *input, &sizes))
            .and_then(|()| layers.iter().try_for_each(|layer| layer.send(&mut *input)));
        match sent {
            // A broken pipe means that the server gave up, and may have said why.
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
                Err(SandboxError::failure(format!("cannot read a checkpoint: {error}")))
            }
            _ => messages::receive(output).unwrap_or_else(|_| Err(SandboxError::lost("the sandbox did not start"))),
        }
    }
}

impl<Cleanup: Send> Instance for TarInstance<Cleanup> {
    fn server(&mut self) -> &mut Client {
        &mut self.server
    }

    fn checkpoint(&mut self) -> Result<State> {
        if self.server.call(&Request::SendLayer)? {
            let stored = self.store.save(&self.state, self.server.pipes()?.1);
            // The rest of the layer is still in the pipe, and would be taken for the next answer.
            self.state = Some(stored.inspect_err(|_| self.server.close())?);
        }
        Ok(self.state.clone())
    }

    fn touched(&mut self) -> Result<Vec<String>> {
        self.server.call(&Request::Touched)
    }
}
