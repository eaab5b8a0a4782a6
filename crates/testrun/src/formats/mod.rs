//! Report formats that several runners share. Each reader takes any text: what it cannot read has no result.

pub mod junit;
pub mod lines;
