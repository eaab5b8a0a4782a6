//! Takes many tasks and gives predictions, or takes labelled patches or a graded batch and gives scores ([`eval`]).
//!
//! Each task is an ordinary run. The output directory is the only state, so any process can take up any task.
#![deny(missing_docs)]

mod dataset;
mod directory;
pub mod eval;
mod export;
mod grades;
mod harness;
pub mod input;
mod instance;
mod load;
mod plan;
pub mod pools;
mod record;
mod results;
mod settings;
mod slurm;
mod stages;
mod summary;
mod task;
mod workers;

pub use directory::{Directory, StoredTask, run_of_task};
pub use export::{Exported, export};
pub use harness::Harness;
pub use instance::Instance;
pub use load::{Loaded, Malformed, load};
pub use plan::{Batch, Progress};
pub use record::{Failure, FailureKind, Record, reaches_network};
pub use results::Results;
pub use slurm::{Job, Slurm, work_on_shard};
pub use summary::Summary;
