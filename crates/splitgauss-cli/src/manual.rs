//! The manual's Rust samples, as doctests. They are here because this crate depends on all the others.

#[doc = include_str!("../../../README.md")]
struct Readme;

#[doc = include_str!("../../../docs/conditioning.md")]
struct Conditioning;

#[doc = include_str!("../../../docs/operators.md")]
struct Operators;

#[doc = include_str!("../../../docs/sampling.md")]
struct Sampling;

#[doc = include_str!("../../../docs/scale.md")]
struct Scale;
