//! Checkpoints for backends that have no overlay of their own: the paths that changed, archived at each step.
//!
//! A helper starts by making its tree ready and receiving the layers to begin from. It then serves commands as any
//! helper does, with a [`Recorder`] beside it. The main process only stores layers; it never unpacks one.

mod instance;
mod layer;
mod mirror;
mod recorder;
mod shelf;
mod tracker;

pub(crate) use instance::ArchivedInstance;
pub(crate) use mirror::Mirror;
pub(crate) use recorder::{Recorder, receive_layers};
pub(crate) use shelf::Shelf;
