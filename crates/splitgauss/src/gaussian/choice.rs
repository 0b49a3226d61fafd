//! `Method::Auto`: try the route predicted to be cheapest, and leave it as soon as another looks better.

use std::sync::Arc;

use super::engine::{Attempt, Certified, Engine};
use super::route::{Analysis, Route};
use super::system::System;
use super::{Method, Options, cost};
use crate::coarsen::Profile;
use crate::factor::{self, Symbolic};
use crate::runtime::{Watch, memory};
use crate::sparse::Symmetric;
use crate::{Error, Result};

/// A route is left only for one that is predicted to be this much cheaper than finishing it.
const MARGIN: f64 = 1.15;
/// A factor that costs less than this is taken without looking further, since it is exact.
const TRIFLE: f64 = 2e6;
/// No matrix with so few unknowns has a factor that costs more than a trifle to make.
const FEW_UNKNOWNS: usize = 300;

struct Candidate {
    method: Method,
    cost: f64,
    symbolic: Option<Arc<Symbolic>>,
}

pub(super) fn choose(matrix: &System, shift: Option<&[f64]>, options: &Options, watch: &Watch) -> Result<Certified> {
    let mut candidates = candidates(matrix, options);
    let mut failures = Vec::new();
    loop {
        candidates.sort_by(|a, b| b.cost.total_cmp(&a.cost));
        let Some(mut candidate) = candidates.pop() else {
            return Err(most_telling(failures));
        };
        let budget = candidates.last().map_or(f64::INFINITY, |next| MARGIN * next.cost);
        match attempt(&mut candidate, budget, matrix, shift, options, watch) {
            Ok(Attempt::Ready(certified)) => return Ok(certified),
            Ok(Attempt::Dearer(cost)) => candidates.push(Candidate { cost, ..candidate }),
            Err(error @ (Error::Convergence(_) | Error::Memory(_))) => {
                // Where even a factor loses too much to rounding, cycles lose more.
                if candidate.method == Method::Cholesky && matches!(error, Error::Convergence(_)) {
                    return Err(error);
                }
                failures.push((candidate.method, error));
            }
            Err(error) => return Err(error),
        }
    }
}

fn candidates(matrix: &Symmetric, options: &Options) -> Vec<Candidate> {
    let candidate = |method, cost| Candidate { method, cost, symbolic: None };
    if !options.backend.is_host() {
        // Beside set-up on the host, cycles cost a GPU little, and multigrid has the fewest to certify.
        return vec![candidate(Method::Multigrid, 0.0), candidate(Method::Ssor, f64::MAX / 2.0)];
    }
    if matrix.size() <= FEW_UNKNOWNS {
        return vec![candidate(Method::Cholesky, 0.0)];
    }
    let (factor, profile) = rayon::join(|| factor::estimate(matrix), || Profile::of(matrix));
    let exact = cost::factoring_guess(matrix, &profile, &factor, options.expected_draws);
    // The estimate is rough, so a factor that seems too large remains the last resort.
    let fits = memory::ensure_fits(factor.bytes / 2.0, "").is_ok();
    let sweeping = |method| candidate(method, TRIFLE + cost::sweeping_guess(method, matrix, &profile, options));
    vec![
        candidate(Method::Cholesky, if fits { exact } else { f64::MAX / 2.0 }),
        sweeping(Method::Multigrid),
        sweeping(Method::Ssor),
    ]
}

fn attempt(
    candidate: &mut Candidate,
    budget: f64,
    matrix: &System,
    shift: Option<&[f64]>,
    options: &Options,
    watch: &Watch,
) -> Result<Attempt> {
    let route = if candidate.method == Method::Cholesky {
        watch.begin("ordering", 0);
        let symbolic = match candidate.symbolic.take() {
            Some(symbolic) => symbolic,
            None => Arc::new(Symbolic::new(matrix, watch)?),
        };
        let cost = cost::factoring(matrix, &symbolic.cost(), options.expected_draws);
        if cost > budget {
            candidate.symbolic = Some(symbolic);
            return Ok(Attempt::Dearer(cost));
        }
        Route::reusing(&Analysis::Cholesky(symbolic), matrix, options, watch)?
    } else {
        Route::new(candidate.method, matrix, options, watch)?
    };
    Engine::certify(route, matrix, shift, options, budget, watch)
}

/// One error for all the routes, of the kind that the first met.
fn most_telling(failures: Vec<(Method, Error)>) -> Error {
    let causes: Vec<_> = failures.iter().map(|(method, error)| format!("{method}: {error}")).collect();
    let message = format!("no method can do this job. {}", causes.join("; "));
    match failures.first() {
        Some((_, Error::Memory(_))) => Error::Memory(message),
        _ => Error::Convergence(message),
    }
}
