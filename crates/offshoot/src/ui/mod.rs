//! What people and programs see.

pub mod batch;
mod board;
pub mod commit_message;
pub mod details;
pub mod diff;
pub mod events;
mod evidence;
pub mod experiment;
mod fields;
pub mod line;
pub mod progress;
pub mod pull_request;
mod review;
pub mod scores;
pub mod summary;
pub mod terminal;
pub mod words;
