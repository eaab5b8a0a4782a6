//! Tests of the engine through its public interface.

// Lets the helpers, like the tests themselves, unwrap.
#![cfg(test)]

mod stored_runs;
