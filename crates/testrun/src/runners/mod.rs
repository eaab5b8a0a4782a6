//! One file for each test runner. To add one, implement [`Runner`](crate::Runner), submit it as the others do, and add
//! its `mod` line.

mod cargo;
mod ctest;
mod django;
mod go;
mod gradle;
mod jest;
mod maven;
mod mocha;
mod nextest;
mod node;
mod phpunit;
mod pytest;
pub mod python;
mod rake;
mod rspec;
mod sympy;
#[cfg(test)]
mod tests;
mod unittest;
mod vitest;
