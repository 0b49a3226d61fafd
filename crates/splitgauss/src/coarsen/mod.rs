//! Algebraic multigrid set-up, on the host: smooth vector → links → aggregates → interpolation → PᵀAP.
//!
//! P is free: a poor one costs speed only. The coarse matrix is not: it must be exactly PᵀAP.
//! No column of P may reach into two components, since conditioning sends rows on both through one cycle.

mod aggregate;
mod energy;
mod galerkin;
mod hierarchy;
mod intercept;
mod interpolate;
mod lines;
mod links;
mod profile;
mod recipe;
mod relax;

pub use hierarchy::{Coarsening, Hierarchy, Transfers};
pub use lines::LineLayout;
pub use profile::Profile;
