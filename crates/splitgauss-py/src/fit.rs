//! The objects of `splitgauss.terms` and `splitgauss.priors` as the library's, their fit, and predictions from it.

use numpy::{IntoPyArray, PyReadonlyArray1};
use pyo3::prelude::*;
use pyo3::types::PyDict;
use splitgauss::fit::{self, Effect, Fitter, Hyper, Hyperprior, Kind, Predictor, Response, Scale, Term};
use splitgauss::model::Anisotropy;
use splitgauss::runtime::{Runtime, Watch};
use splitgauss::{Csr, Result, Stream};

use crate::arrays::{Doubles, Matrix, Vector, to_scipy};
use crate::domains::Domain;
use crate::errors::{InputError, exception, released, released_sized};
use crate::gaussian::Options;
use crate::observer::runtime;
use crate::posterior::Likelihood;
use crate::splittings::Description;

/// A number, a prior's name and numbers, or the word "default".
#[derive(FromPyObject)]
enum Given {
    Number(f64),
    Prior(String, Vec<f64>),
    Default(#[expect(dead_code, reason = "the Python half has checked the word")] String),
}

impl Given {
    fn hyper(self) -> PyResult<Hyper> {
        Ok(match self {
            Self::Number(value) => value.into(),
            Self::Prior(name, numbers) => Hyperprior::named(&name, &numbers).map_err(exception)?.into(),
            Self::Default(_) => Hyper::Default,
        })
    }
}

#[pyfunction]
fn check_prior(prior: (String, Vec<f64>)) -> PyResult<()> {
    Hyperprior::named(&prior.0, &prior.1).and_then(Hyperprior::check).map_err(exception)
}

fn effect(object: &Bound<PyAny>, runtime: &Runtime) -> PyResult<Effect> {
    let fields = Description::of(object, "terms", "Term")?;
    let hyper = |name: &str| fields.get::<Given>(name)?.map_or(Ok(Hyper::Default), Given::hyper);
    let scale = || -> PyResult<Scale> {
        Ok(if fields.get::<Given>("tau")?.is_some() { Scale::Tau(hyper("tau")?) } else { Scale::Sd(hyper("sd")?) })
    };
    let graph = || fields.need::<Bound<PyAny>>("graph")?.extract::<Matrix>()?.to_csr(runtime);
    let part = |name: &str| effect(&fields.need(name)?, runtime).map(Box::new);
    Ok(match fields.need::<String>("kind")?.as_str() {
        "Fixed" => Effect::Fixed { sd: fields.get("sd")? },
        "Ridge" => Effect::Ridge { scale: scale()? },
        "IID" => Effect::Iid { n: fields.need("n")?, scale: scale()? },
        "RandomWalk" => {
            let (n, order, cyclic) = (fields.need("n")?, fields.need("order")?, fields.need("cyclic")?);
            Effect::RandomWalk { n, order, cyclic, centred: fields.get("centred")?, scale: scale()? }
        }
        "AR1" => Effect::Ar1 { n: fields.need("n")?, rho: hyper("rho")?, scale: scale()? },
        "CAR" => Effect::Car { graph: graph()?, alpha: hyper("alpha")?, scale: scale()? },
        "ICAR" => Effect::Icar { graph: graph()?, scaled: fields.need("scaled")?, scale: scale()? },
        "BYM2" => Effect::Bym2 { graph: graph()?, mixing: hyper("mixing")?, scale: scale()? },
        "Matern" => {
            let stretch = fields.get::<(usize, Vec<f64>)>("anisotropy")?;
            let anisotropy = stretch.map_or(Ok(Anisotropy::NONE), |(axes, matrix)| Anisotropy::new(axes, &matrix));
            Effect::Matern {
                domain: fields.need::<Py<Domain>>("domain")?.get().shared(),
                alpha: fields.need("alpha")?,
                anisotropy: anisotropy.map_err(exception)?,
                range: hyper("range")?,
                scale: scale()?,
            }
        }
        "SpaceTime" => Effect::SpaceTime { time: part("time")?, space: part("space")? },
        kind => return Err(InputError::new_err(format!("{kind} is no term"))),
    })
}

#[pyfunction]
fn design_by_index<'py>(py: Python<'py>, index: PyReadonlyArray1<i64>, nodes: usize) -> PyResult<Bound<'py, PyAny>> {
    let index = index.as_slice()?;
    let design = || runtime(None, None).run(|_| fit::design_by_index(index, nodes));
    to_scipy(py, &released_sized(py, Some(index.len()), design)?)
}

#[pyfunction]
fn design_product<'py>(py: Python<'py>, time: Matrix, space: Matrix) -> PyResult<Bound<'py, PyAny>> {
    let runtime = runtime(None, None);
    let (time, space) = (time.to_csr(&runtime)?, space.to_csr(&runtime)?);
    to_scipy(py, &released(py, || runtime.run(|_| fit::design_product(&time, &space)))?)
}

/// The keywords of `splitgauss.fit`, and the likelihood's unknown parameters.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Run<'py> {
    draws: usize,
    chains: usize,
    warmup: Option<usize>,
    thin: Option<usize>,
    offset: Doubles<'py>,
    memory: f64,
    scale: Option<Given>,
    dof: Option<Given>,
}

/// The fields of a `splitgauss.Fit`, with its arrays flat.
#[pyfunction(name = "fit")]
fn run_fit<'py>(
    py: Python<'py>,
    likelihood: &Likelihood,
    terms: Vec<(String, Bound<PyAny>, Option<Matrix>)>,
    run: Run,
    options: &Options,
    key: u64,
) -> PyResult<Bound<'py, PyDict>> {
    let term = |(name, object, design): (String, Bound<PyAny>, Option<Matrix>)| {
        let design = design.map(|design| design.to_csr(&options.0.runtime)).transpose()?;
        let labels = Description::of(&object, "terms", "Term")?.get("labels")?.unwrap_or_default();
        Ok(Term { name, effect: effect(&object, &options.0.runtime)?, design, labels })
    };
    let terms = terms.into_iter().map(term).collect::<PyResult<Vec<_>>>()?;
    let Run { draws, chains, warmup, thin, offset, memory, scale, dof } = run;
    let (scale, dof) = (scale.map(Given::hyper).transpose()?, dof.map(Given::hyper).transpose()?);
    let response = match likelihood.0.observations().cloned() {
        Some(observations) => Response::BuiltIn { observations, scale, dof },
        None => Response::Custom(likelihood.0.clone()),
    };
    let (offset, options) = (offset.as_slice()?.to_vec(), options.0.clone());
    let fitter = Fitter { draws, chains, warmup, thin, offset, memory, options };
    let fit = released(py, || fitter.run(response, &terms, Stream::from_key(key)))?;

    let fields = PyDict::new(py);
    fields.set_item("warnings", fit.warnings())?;
    fields.set_item("table", fit.to_string())?;
    fields.set_item("method", fit.method)?;
    fields.set_item("warmup", fit.warmup)?;
    fields.set_item("thin", fit.thin)?;
    fields.set_item("priors", fit.assumptions.iter().map(|one| (&one.name, &one.prior)).collect::<Vec<_>>())?;
    fields.set_item("accepted", fit.accepted.into_pyarray(py))?;
    fields.set_item("field_accepted", fit.field_accepted.into_pyarray(py))?;
    let series = fit.series.into_iter().map(|one| {
        let width = matches!(one.kind, Kind::Coefficients | Kind::Field).then_some(one.width);
        (one.name, one.draws.into_pyarray(py), width, one.kind == Kind::Implied, one.stride)
    });
    fields.set_item("series", series.collect::<Vec<_>>()).map(|()| fields)
}

fn with_predictor<T: Send>(
    parts: &[(Matrix, Doubles)],
    offset: &Doubles,
    job: impl FnOnce(Predictor, &Watch) -> Result<T> + Send,
) -> PyResult<T> {
    let (runtime, py, offset) = (runtime(None, None), offset.py(), offset.as_slice()?);
    let designs = parts.iter().map(|part| part.0.to_csr(&runtime)).collect::<PyResult<Vec<Csr>>>()?;
    let parts =
        designs.iter().zip(parts).map(|(design, part)| Ok((design, part.1.as_slice()?))).collect::<PyResult<_>>()?;
    released(py, || runtime.run(|watch| job(Predictor::new(parts, offset)?, watch)))
}

/// The draws of a sum of designs times draws.
#[pyfunction]
fn predictor<'py>(py: Python<'py>, parts: Vec<(Matrix, Doubles)>, offset: Doubles) -> PyResult<Vector<'py>> {
    Ok(with_predictor(&parts, &offset, |predictor, watch| predictor.values(watch))?.into_pyarray(py))
}

/// Their means, deviations and errors of those, then a row for each level and for each probability.
#[pyfunction]
fn predict<'py>(
    py: Python<'py>,
    parts: Vec<(Matrix, Doubles)>,
    offset: Doubles,
    levels: Vec<f64>,
    probabilities: Vec<f64>,
) -> PyResult<Vec<Vector<'py>>> {
    let found = with_predictor(&parts, &offset, |predictor, watch| predictor.summary(&levels, &probabilities, watch))?;
    let rows = [found.mean, found.sd, found.sd_error].into_iter().chain(found.exceedance).chain(found.quantiles);
    Ok(rows.map(|row| row.into_pyarray(py)).collect())
}

/// Each observation's log density in each of those draws.
#[pyfunction]
fn log_likelihood<'py>(
    py: Python<'py>,
    parts: Vec<(Matrix, Doubles)>,
    offset: Doubles,
    likelihood: &Likelihood,
    scales: Doubles,
    dofs: Doubles,
) -> PyResult<Vector<'py>> {
    let (seen, scales, dofs) = (likelihood.observations()?, scales.as_slice()?, dofs.as_slice()?);
    let values =
        with_predictor(&parts, &offset, |predictor, watch| predictor.log_likelihood(seen, scales, dofs, watch));
    Ok(values?.into_pyarray(py))
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(check_prior, module)?)?;
    module.add_function(wrap_pyfunction!(design_by_index, module)?)?;
    module.add_function(wrap_pyfunction!(design_product, module)?)?;
    module.add_function(wrap_pyfunction!(run_fit, module)?)?;
    module.add_function(wrap_pyfunction!(predictor, module)?)?;
    module.add_function(wrap_pyfunction!(predict, module)?)?;
    module.add_function(wrap_pyfunction!(log_likelihood, module)?)
}
