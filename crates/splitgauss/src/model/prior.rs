//! An assembled prior, and what the square roots of all priors share.

use std::sync::Arc;

use crate::backend::{Block, Scratch};
use crate::factor::Factor;
use crate::gaussian::{
    Builder, Gaussian, LoadedRoot, Method, NullSpace, Options, Report, Root, SummarySpec, check_root,
};
use crate::noise::Noise;
use crate::runtime::{Watch, memory};
use crate::sparse::{Csr, Order};
use crate::splitting::Preconditioner;
use crate::{Error, Result, Seed};

/// A part's exact variances are worth the cost of this many of its draws.
const DRAWS_SAVED: u64 = 1000;

/// A centred prior, assembled but neither checked nor set up.
#[derive(Clone)]
pub struct Prior {
    /// The precision, with both halves.
    pub precision: Csr,
    /// Columns that span its null space, if it has one.
    pub null_space: Option<Csr>,
    /// A way to draw, and to find the log-determinant, that is cheaper or more accurate than the precision's own.
    pub root: Option<Arc<dyn Root>>,
}

impl Prior {
    /// The Gaussian, whose set-up comes at first use.
    pub fn gaussian(self, options: &Options) -> Result<Gaussian> {
        self.builder(options).build_lazily()
    }

    /// The Gaussian, set up as a part of a running job.
    pub(super) fn prepared(self, options: &Options, watch: &Watch) -> Result<Gaussian> {
        let gaussian = self.gaussian(options)?;
        gaussian.prepare_within(watch)?;
        Ok(gaussian)
    }

    /// The diagonal of the pseudo-inverse, if it can be had exactly at a fair cost.
    pub(super) fn variances(&self, options: &Options, watch: &Watch) -> Result<Option<Vec<f64>>> {
        if let Some(root) = &self.root
            && let Some(variances) = root.variances(options, watch)?
        {
            return Ok(Some(variances));
        }
        self.clone().prepared(options, watch)?.exact_variances(&SummarySpec::new(DRAWS_SAVED, Seed(0)))
    }

    /// The logarithm of the product of the non-zero eigenvalues, if it can be had exactly, and their number.
    pub(super) fn log_determinant(&self, options: &Options, watch: &Watch) -> Result<Option<(f64, usize)>> {
        let gaussian = self.clone().prepared(options, watch)?;
        let (estimate, rank) = (gaussian.logdet()?, gaussian.dimension());
        Ok((estimate.error == 0.0).then_some((estimate.value, rank)))
    }

    pub(super) fn builder(self, options: &Options) -> Builder {
        let mut builder = Gaussian::builder(self.precision).options(options.clone());
        if let Some(columns) = self.null_space {
            builder = builder.null_space(NullSpace::Columns(columns));
        }
        self.root.into_iter().fold(builder, Builder::root)
    }

    /// The prior that a Gaussian is, but for its mean and its constraints.
    pub(super) fn of(gaussian: &Gaussian) -> Result<Self> {
        let precision = gaussian.precision().entries().ok_or_else(|| {
            Error::Input(
                "kron needs each part's entries: not an operator, nor dense observations of a large part".into(),
            )
        })?;
        Ok(Self {
            precision: precision.into_owned(),
            null_space: gaussian.null_space(),
            root: gaussian.root().cloned(),
        })
    }

    /// As [`Prior::of`], leaving dense observations aside too.
    pub(super) fn of_sparse_part(gaussian: &Gaussian) -> Result<Self> {
        let whole = gaussian.precision();
        let sparse = whole.sparse().filter(|_| whole.matrix_free().is_empty());
        let sparse = sparse.ok_or_else(|| Error::Input("stack needs each part's entries, not an operator".into()))?;
        Ok(Self {
            precision: Csr::clone(sparse),
            null_space: gaussian.given_null_space(),
            root: gaussian.root().cloned(),
        })
    }

    pub(super) fn size(&self) -> usize {
        self.precision.rows()
    }
}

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
    pub fn new(prior: &Prior, options: &Options, watch: &Watch) -> Result<Self> {
        let gaussian = prior.clone().prepared(options, watch)?;
        Ok(Self { order: gaussian.parts()?.order, report: gaussian.report()?, gaussian })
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
