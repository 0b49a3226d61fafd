//! The settings of a fit, and its choice of sampler.

use std::sync::Arc;

use super::assembly::assemble;
use super::model::Model;
use super::record::Run;
use super::{Fit, Response, Term, alternating, factored};
use crate::error::require;
use crate::factor::{self, Cost, OneByOne, SideBySide, Symbolic};
use crate::gaussian::{Method, Options};
use crate::mcmc::check_length;
use crate::noise::Stream;
use crate::runtime::{Watch, memory};
use crate::sparse::Symmetric;
use crate::{Error, Result};

/// Past this many operations for each entry of the precision, a factor takes longer than a few hundred iterations
/// without one, which is about what it saves.
const MOST_FLOPS_PER_ENTRY: f64 = 5e5;

/// The settings of a fit.
#[derive(Clone)]
pub struct Fitter {
    /// The draws of each chain.
    pub draws: usize,
    /// The number of chains.
    pub chains: usize,
    /// Iterations before the first draw. By default 150, and more for many hyperparameters or a poor start.
    pub warmup: Option<usize>,
    /// Iterations for each draw. By default 1, and up to 10 for a small model whose hyperparameters mix slowly.
    pub thin: Option<usize>,
    /// What is added to the predictor: one number, or one for each observation.
    pub offset: Vec<f64>,
    /// The bytes that the draws of large terms may take. Past that, they keep evenly spaced draws.
    pub memory: f64,
    /// The threads, and the method: [`Method::Cholesky`] insists on a factor, and any but that and
    /// [`Method::Auto`] does without.
    pub options: Options,
}

impl Default for Fitter {
    fn default() -> Self {
        Self {
            draws: 1000,
            chains: 4,
            warmup: None,
            thin: None,
            offset: vec![0.0],
            memory: 2e9,
            options: Options::default(),
        }
    }
}

impl Fitter {
    /// Samples the terms and all unknown hyperparameters, given the response.
    pub fn run(&self, response: impl Into<Response>, terms: &[Term], stream: impl Into<Stream>) -> Result<Fit> {
        let (&Self { draws, chains, warmup, thin, memory, .. }, response, stream) =
            (self, response.into(), stream.into());
        check_length(draws, chains, thin.unwrap_or(10), warmup)?;
        require!(memory > 0.0, "memory must be a positive number of bytes, not {memory}");
        let run = Run { draws, chains, warmup, thin, memory };
        self.options.runtime.run(|watch| {
            let model = assemble(&response, terms, &self.offset, &self.options, watch)?;
            match self.analyse(&model, watch)? {
                Some(analysed) if SideBySide::suits(analysed.1.cost()) => {
                    factored::sample::<SideBySide>(&model, analysed, run, stream, watch)
                }
                Some(analysed) => factored::sample::<OneByOne>(&model, analysed, run, stream, watch),
                None => alternating::sample(&model, run, &self.options, stream, watch),
            }
        })
    }

    /// The pattern of the posterior precision and its analysis, if the fit is to factor it.
    fn analyse(&self, model: &Model, watch: &Watch) -> Result<Option<(Symmetric, Arc<Symbolic>)>> {
        let method = self.options.method;
        let shape = model.blocks.iter().flat_map(|block| block.field.unknowns()).next();
        let refusal = shape.map(|index| {
            format!(
                "{} changes the determinant of its term, so it can be sampled exactly only with a Cholesky factor. \
                 Give it as a number, or use a coarser domain; deviations, precisions and mixing weights need no factor",
                model.parameters.unknown[index].name
            )
        });
        if !matches!(method, Method::Auto | Method::Cholesky) {
            return refusal
                .map_or(Ok(None), |refusal| Err(Error::Input(format!("method is \"{method}\", but {refusal}"))));
        }
        let prior = model.prior_precision(&model.parameters.values(&model.parameters.start()))?;
        let pattern = Symmetric::trusted(prior.add(1.0, &model.design.gram(), 1.0));
        // Each chain holds a factor and two vectors for each constraint, and each that is moving holds them twice.
        let vectors = 8.0 * model.size() as f64 * (10 + 2 * model.zero_sums().count()) as f64;
        let copies = (self.chains + self.chains.min(rayon::current_num_threads())) as f64;
        let fits = |cost: Cost| memory::ensure_fits(copies * (cost.bytes + vectors), "a factor for each chain");
        let is_needed = method == Method::Cholesky || refusal.is_some();
        let estimate = factor::estimate(&pattern);
        if !is_needed && estimate.flops > MOST_FLOPS_PER_ENTRY * pattern.nnz() as f64 {
            return Ok(None);
        }
        // The estimate is rough, so it refuses only what is far too large.
        let symbolic =
            fits(Cost { bytes: 0.3 * estimate.bytes, ..estimate }).and_then(|()| Symbolic::thorough(&pattern, watch));
        match symbolic.and_then(|symbolic| fits(symbolic.cost()).map(|()| symbolic)) {
            Err(Error::Memory(_)) if !is_needed => Ok(None),
            Err(Error::Memory(message)) if refusal.is_some() => {
                Err(Error::Input(format!("{message}. {}", refusal.unwrap_or_default())))
            }
            symbolic => Ok(Some((pattern, Arc::new(symbolic?)))),
        }
    }
}
