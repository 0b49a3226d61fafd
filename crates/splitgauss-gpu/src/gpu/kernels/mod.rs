//! The kernels, which CubeCL compiles for the device at first use.
//!
//! A row of a block is shared among *lanes*: neighbouring threads, each with `N` neighbouring columns. Whatever
//! costs only a uniform branch is an argument, and not a variant, since each variant takes a moment to compile.

pub mod elementwise;
pub mod functions;
pub mod noise;
pub mod pointwise;
pub mod sparse;
pub mod transpose;

/// The threads of a cube.
pub const UNITS: usize = 256;
