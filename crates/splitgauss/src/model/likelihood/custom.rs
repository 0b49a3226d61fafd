//! A likelihood given by the user's own function.

use super::Likelihood;
use crate::Result;
use crate::backend::{Block, Scalars, Scratch};
use crate::error::require;
use crate::runtime::memory;
use crate::sparse::Order;

type Batch = dyn Fn(&[f64], Option<&mut [f64]>, &mut [f64]) -> Result<()> + Send + Sync;
type Curvature = dyn Fn(&[f64]) -> Result<Vec<f64>> + Send + Sync;

/// The user's own log-likelihood. It is only ever called at finite η, and an error from it ends the job.
pub struct Custom {
    batch: Box<Batch>,
    curvature: Option<Box<Curvature>>,
    is_checked: bool,
}

impl Custom {
    /// `f` returns ℓ(η), and fills in ∇ℓ where a kernel asks for it.
    pub fn new(f: impl Fn(&[f64], Option<&mut [f64]>) -> Result<f64> + Send + Sync + 'static) -> Self {
        Self::batched(move |etas, gradients, values| {
            let size = etas.len() / values.len();
            let mut gradients = gradients.map(|gradients| gradients.chunks_mut(size));
            for (eta, value) in etas.chunks(size).zip(values) {
                *value = f(eta, gradients.as_mut().and_then(Iterator::next))?;
            }
            Ok(())
        })
    }

    /// `f` takes several η laid end to end, and fills in their gradients (if asked) and their values.
    pub fn batched(f: impl Fn(&[f64], Option<&mut [f64]>, &mut [f64]) -> Result<()> + Send + Sync + 'static) -> Self {
        Self { batch: Box::new(f), curvature: None, is_checked: true }
    }

    /// Adds a function that returns each −∂²ℓ/∂ηᵢ².
    #[must_use]
    pub fn with_curvature(self, curvature: impl Fn(&[f64]) -> Result<Vec<f64>> + Send + Sync + 'static) -> Self {
        Self { curvature: Some(Box::new(curvature)), ..self }
    }

    /// Trusts the gradient, which is otherwise compared with finite differences before a search for the mode.
    #[must_use]
    pub fn unchecked(self) -> Self {
        Self { is_checked: false, ..self }
    }
}

impl Likelihood for Custom {
    fn size(&self) -> Option<usize> {
        None
    }

    fn evaluate(
        &self,
        eta: &Block,
        columns: usize,
        gradient: Option<&mut Block>,
        scratch: &Scratch,
    ) -> Result<Scalars> {
        scratch.watch().check()?;
        let (size, squared) = (eta.rows(), eta.dot(eta));
        let live: Vec<usize> = (0..columns).filter(|&column| squared[column].is_finite()).collect();
        let mut etas = memory::zeroed(columns * size);
        eta.download(0, &mut etas, &Order::NATURAL, None);
        for (to, &from) in live.iter().enumerate().filter(|(to, from)| to != *from) {
            etas.copy_within(from * size..(from + 1) * size, to * size);
        }
        let mut gradients = gradient.as_ref().map(|_| memory::zeroed(live.len() * size));
        let (mut values, mut result) = (vec![0.0; live.len()], Scalars::from(f64::NAN));
        if !live.is_empty() {
            (self.batch)(&etas[..live.len() * size], gradients.as_deref_mut(), &mut values)?;
        }
        live.iter().zip(values).for_each(|(&column, value)| result[column] = value);
        if let Some((block, gradients)) = gradient.zip(gradients) {
            if live.len() < block.width() {
                block.copy_from(None);
            }
            let mut rest = &gradients[..];
            for run in live.chunk_by(|a, b| a + 1 == *b) {
                block.upload(run[0], rest.split_off(..run.len() * size).unwrap_or_default(), &Order::NATURAL, None);
            }
        }
        Ok(result)
    }

    fn at(&self, eta: &[f64], gradient: &mut [f64]) -> Result<f64> {
        let mut value = [0.0];
        (self.batch)(eta, Some(gradient), &mut value).map(|()| value[0])
    }

    fn wants_check(&self) -> bool {
        self.is_checked
    }

    fn curvature(&self, eta: &[f64]) -> Result<Option<Vec<f64>>> {
        let curvature = self.curvature.as_ref().map(|curvature| curvature(eta)).transpose()?;
        let length = curvature.as_ref().map_or(eta.len(), Vec::len);
        require!(length == eta.len(), "the curvature has length {length}, and eta has {}", eta.len());
        Ok(curvature)
    }
}
