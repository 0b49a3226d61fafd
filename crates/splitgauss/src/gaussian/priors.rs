//! What the builders of models need: Gaussians that skip the checks, and parts that share another's matrices.

use std::sync::Arc;

use super::builder::Centre;
use super::precision::Precision;
use super::reuse::Reuse;
use super::system::{Description, System};
use super::{Gaussian, NullSpace, Options, Root};
use crate::Result;
use crate::runtime::Watch;
use crate::sparse::{Csr, Symmetric};

impl Gaussian {
    /// The centred Gaussian of a `matrix` that is exactly symmetric, and semidefinite with the null space that the rows
    /// `flat` span, by construction.
    pub(crate) fn trusted(
        matrix: Csr,
        flat: Option<Csr>,
        root: Option<Arc<dyn Root>>,
        options: &Options,
    ) -> Result<Self> {
        options.check()?;
        let system = options.runtime.run(|watch| {
            let (size, matrix) = (matrix.rows(), Symmetric::trusted(matrix));
            // The diagonal bounds every entry. Where it is zero or out of range, the full checks find out why.
            let is_in_range = |all: bool, &entry: &f64| all & (f64::MIN_POSITIVE..=f64::MAX).contains(&entry);
            let (precision, null) = if matrix.diagonal().iter().fold(true, is_in_range) {
                let sparse = Some(Arc::new(matrix));
                (Precision { size, sparse, low_rank: None, matrix_free: Vec::new() }, flat.map(Arc::new))
            } else {
                let precision = Precision::new(Csr::clone(&matrix).into(), None, flat.is_some())?;
                let null = flat.map(|rows| NullSpace::Columns(rows.transpose()).resolve(&precision, watch));
                (precision, null.transpose()?.flatten())
            };
            let description = Description {
                precision,
                null,
                root,
                constraints: None,
                rooted: None,
                spectrum: None,
                preconditioner: None,
            };
            System::new(description, watch)
        })?;
        super::scheme::check_custom(options, system.is_plain())?;
        Ok(Self::assemble(Arc::new(system), Centre::Zero, options.clone(), Reuse::Nothing))
    }

    /// A Gaussian that has not been set up, about `mean`, which is finite and of the right length.
    pub(crate) fn with_mean(self, mean: Option<Vec<f64>>) -> Self {
        Self { centre: mean.map_or(Centre::Zero, |mean| Centre::Mean(Arc::new(mean))), ..self }
    }

    /// The same covariance about zero, with other settings and no set-up.
    pub(crate) fn centred(&self, options: &Options) -> Self {
        Self::assemble(self.system.clone(), Centre::Zero, options.clone(), Reuse::Nothing)
    }

    /// The centred Gaussian of the sparse part alone, with no dense observations or constraints, unless there is a
    /// matrix-free part. It keeps a root, its own or its prior's, that may still serve.
    pub(crate) fn sparse_part(&self, watch: &Watch) -> Result<Option<Self>> {
        let own = &self.system.description;
        if own.precision.sparse.is_none() || self.system.is_matrix_free() {
            return Ok(None);
        }
        let (root, rooted) = (self.root().cloned(), self.observed_since_root().and(own.rooted.clone()));
        let is_whole = own.constraints.is_none() && own.precision.low_rank.is_none();
        if is_whole && (root.is_some(), rooted.is_some()) == (own.root.is_some(), own.rooted.is_some()) {
            return Ok(Some(self.centred(&self.options)));
        }
        let mut description = match rooted {
            Some(rooted) if rooted.observed.rows() == 0 => rooted.prior.clone(),
            rooted => Description { root, rooted, constraints: None, spectrum: None, ..own.clone() },
        };
        description.precision.low_rank = None;
        let system = Arc::new(System::new(description, watch)?);
        Ok(Some(Self::assemble(system, Centre::Zero, self.options.clone(), Reuse::Nothing)))
    }

    /// The transpose of [`Gaussian::given_null_space`].
    pub(crate) fn given_null_rows(&self) -> Option<&Csr> {
        self.system.description.null.as_deref()
    }
}
