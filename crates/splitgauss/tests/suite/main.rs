//! The library's tests, in one binary to save link time.

mod allocation;
mod benches;
mod conditioned;
mod cycles;
mod exact;
mod gaussian;
mod matrices;
mod models;
mod noise;
mod posteriors;
mod proposals;
mod repeated;
mod sparse;
mod splittings;
