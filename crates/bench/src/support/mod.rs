//! What the benchmarks share: their inputs, checkouts, measuring and printing.

mod checkout;
mod context;
mod measure;
mod report;
mod results;

pub use checkout::Checkout;
pub use context::{Context, Missing, is_runnable};
pub use measure::{Measured, Resources, measure, median, milliseconds, timed};
pub use report::Report;
pub use results::Results;
