//! What the square roots of all priors share.

use std::sync::Arc;

use crate::backend::{Block, Scratch};
use crate::factor::Factor;
use crate::gaussian::{Gaussian, LoadedRoot, Method, Options, Report, SummarySpec, check_root};
use crate::noise::Noise;
use crate::runtime::{Watch, memory};
use crate::sparse::Order;
use crate::splitting::Preconditioner;
use crate::{Result, Seed};

/// A part's exact variances are worth the cost of this many of its draws.
const DRAWS_SAVED: u64 = 1000;

/// A covariance C that works on vectors laid end to end, where a block's primitives would not do.
pub(super) trait HostCovariance: Send + Sync + 'static {
    /// Fills `vectors` with N(0, C), as the columns of a block of `width` would be.
    fn draw(&self, noise: Noise, width: usize, vectors: &mut [f64], scratch: &Scratch) -> Result<()>;

    /// Multiplies each of `vectors` by C.
    fn multiply(&self, vectors: &mut [f64], scratch: &Scratch) -> Result<()>;
}

pub(super) struct OnHost<C>(pub C);

impl<C: HostCovariance> Preconditioner for OnHost<C> {
    fn precondition(&self, r: &Block, out: &mut Block, scratch: &Scratch) -> Result<()> {
        let mut vectors = memory::zeroed(r.rows() * r.width());
        r.download(0, &mut vectors, &Order::NATURAL, None);
        self.0.multiply(&mut vectors, scratch)?;
        out.upload(0, &vectors, &Order::NATURAL, None);
        Ok(())
    }

    fn draw(&self, noise: Noise, out: &mut Block, scratch: &Scratch) -> Result<()> {
        let mut vectors = memory::zeroed(out.rows() * out.width());
        self.0.draw(noise, out.width(), &mut vectors, scratch)?;
        out.upload(0, &vectors, &Order::NATURAL, None);
        Ok(())
    }
}

/// A Gaussian that is set up, as the covariance of its centred draws.
pub(super) struct Part {
    gaussian: Gaussian,
    order: Order,
    pub report: Report,
}

impl Part {
    /// Sets up a copy of `part`, which has neither constraints nor dense observations, with these `options`.
    pub fn new(part: &Gaussian, options: &Options, watch: &Watch) -> Result<Self> {
        let gaussian = part.centred(options);
        gaussian.prepare_within(watch)?;
        Ok(Self { order: gaussian.parts()?.order, report: gaussian.report()?, gaussian })
    }

    /// The variances of `part`, if they can be had exactly at a fair cost.
    pub fn variances(part: &Gaussian, options: &Options, watch: &Watch) -> Result<Option<Vec<f64>>> {
        if let Some(root) = part.root()
            && let Some(variances) = root.variances(options, watch)?
        {
            return Ok(Some(variances));
        }
        Self::new(part, options, watch)?.gaussian.exact_variances(&SummarySpec::new(DRAWS_SAVED, Seed(0)))
    }

    /// The logarithm of the product of the non-zero eigenvalues of its precision, if that can be had exactly.
    pub fn log_determinant(part: &Gaussian, options: &Options, watch: &Watch) -> Result<Option<f64>> {
        let estimate = Self::new(part, options, watch)?.gaussian.logdet()?;
        Ok((estimate.error == 0.0).then_some(estimate.value))
    }

    pub fn size(&self) -> usize {
        self.gaussian.size()
    }

    pub fn factor(&self) -> Result<Option<&Arc<Factor>>> {
        self.gaussian.factor()
    }
}

impl HostCovariance for Part {
    fn draw(&self, noise: Noise, width: usize, vectors: &mut [f64], scratch: &Scratch) -> Result<()> {
        let mut block = scratch.block(self.size(), width)?;
        self.gaussian.draw_centred(noise, &mut block, scratch)?;
        block.download(0, vectors, &self.order, None);
        Ok(())
    }

    fn multiply(&self, vectors: &mut [f64], scratch: &Scratch) -> Result<()> {
        in_blocks(vectors, self.size(), &self.order, scratch, |block| {
            let mut rhs = scratch.like(block)?;
            rhs.copy_from(Some(block));
            self.gaussian.solve_block(&rhs, block, scratch)
        })
    }
}

/// Changes any number of vectors of `rows` entries through `job`, which is given them a block at a time, in `order`.
pub(super) fn in_blocks(
    vectors: &mut [f64],
    rows: usize,
    order: &Order,
    scratch: &Scratch,
    job: impl Fn(&mut Block) -> Result<()>,
) -> Result<()> {
    vectors.chunks_mut(rows * scratch.backend().width_for(usize::MAX)).try_for_each(|vectors| {
        let mut block = scratch.upload(rows, vectors, order, None)?;
        job(&mut block)?;
        block.download(0, vectors, order, None);
        scratch.watch().check()
    })
}

/// A root that is ready to draw, unless its `error` is over the tolerance.
pub(super) fn loaded(
    covariance: impl Preconditioner + 'static,
    order: Order,
    method: Method,
    error: f64,
    options: &Options,
) -> Result<Option<LoadedRoot>> {
    check_root(error, options.tol, "in the square root of so smooth a field changes variances")?;
    Ok(Some(LoadedRoot { order, covariance: Arc::new(covariance), method, error }))
}
