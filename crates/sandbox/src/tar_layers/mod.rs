//! Checkpoints for backends that have no overlay of their own: the paths that changed, archived at each step.
//!
//! In the sandbox, [`receive_layers`] unpacks a checkpoint and a [`Recorder`] packs what changes after it. The main
//! process keeps the layers in a [`LayerStore`], and never unpacks one.

mod layer;
mod recorder;
mod store;
mod watcher;

pub(crate) use recorder::{Recorder, receive_layers};
pub(crate) use store::LayerStore;
