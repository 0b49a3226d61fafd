//! The centred problem that an engine solves: N(0, A⁻¹) on the subspace that constraints and flat directions leave.

use std::ops::Deref;
use std::sync::{Arc, OnceLock};

use super::Method;
use super::border::Hubs;
use super::kriging::Rooted;
use super::null_space::{NullRows, span_of, untouched_by_rows};
use super::precision::Precision;
use super::root::Root;
use super::slack;
use super::subspace::{Span, Touch};

use crate::noise::probe;
use crate::runtime::Watch;
use crate::sparse::vector::largest;
use crate::sparse::{Csr, Symmetric};
use crate::{Error, Result};

/// Constraints that are implied by others must agree with them to this share of their terms.
const CONSISTENT: f64 = 1e-9;

/// Kx = e.
pub(super) struct Constraints {
    pub rows: Csr,
    pub values: Vec<f64>,
}

impl Constraints {
    /// The first row that `x` misses by more than this `share` of the row's terms, and what it equals there.
    pub fn first_unmet(&self, x: &[f64], share: f64) -> Option<(usize, f64)> {
        let floor = 1e-3 * largest(x);
        self.rows.apply_extended(x).into_iter().enumerate().find(|&(row, found)| {
            let terms: f64 = self.rows.entries(row).map(|(at, entry)| entry.abs() * (x[at].abs() + floor)).sum();
            !((found - self.values[row]).abs() <= share * terms)
        })
    }
}

/// A Gaussian as it was described, but for its centre and its settings.
#[derive(Clone)]
pub(super) struct Description {
    pub precision: Precision,
    /// The null space of the precision without its low-rank part.
    pub null: NullRows,
    pub constraints: Option<Arc<Constraints>>,
    pub root: Option<Arc<dyn Root>>,
    /// The prior that this came from, if that had a root.
    pub rooted: Option<Arc<Rooted>>,
    pub spectrum: Option<(f64, f64)>,
    pub preconditioner: Option<Arc<Symmetric>>,
}

impl Description {
    /// The null space of the whole precision.
    pub fn whole_null(&self, watch: &Watch) -> Result<NullRows> {
        self.precision
            .low_rank()
            .map_or(Ok(self.null.clone()), |rows| untouched_by_rows(rows, &self.null, &self.precision, watch))
    }
}

/// It dereferences to the matrix that is swept or factored.
pub(super) struct System {
    pub description: Description,
    /// The precision with fixed unknowns cut loose, which changes nothing on the subspace.
    pub precision: Precision,
    /// Its sparse part, made definite by [`slack::definite`] if there is a null space. See [`System::matrix`].
    matrix: OnceLock<Arc<Symmetric>>,
    /// Which unknowns a constraint of one entry fixes. Empty if there are none.
    is_fixed: Vec<bool>,
    /// The null space of the sparse part.
    pub null: Option<Span>,
    pub constraints: Option<Span>,
    /// The constraints, and then the low-rank rows.
    pub rows: Option<Csr>,
    /// How those meet the null space, if there are both.
    pub touch: Option<Touch>,
    /// The part of the null space that they leave flat, if there are both.
    left_flat: Option<Span>,
    /// The constraints together with the flat directions, if there are both.
    both: Option<Span>,
    /// The shortest x that meets the constraints, unless that is zero.
    pub origin: Option<Vec<f64>>,
    /// A few unknowns that tie otherwise separate conditions together, if there are such. The matrix is then theirs.
    pub hubs: Option<Box<Hubs>>,
}

impl Deref for System {
    type Target = Symmetric;

    fn deref(&self) -> &Symmetric {
        self.matrix()
    }
}

impl System {
    pub fn new(description: Description, watch: &Watch) -> Result<Self> {
        let mut system = Self::undivided(description, watch)?;
        system.hubs = Hubs::of(&system, watch)?.map(Box::new);

        Ok(system)
    }

    /// The number of unknowns.
    pub fn size(&self) -> usize {
        self.precision.size
    }

    /// The matrix that is swept or factored. It is made at first use, since a prior that is only observed needs none.
    pub fn matrix(&self) -> &Arc<Symmetric> {
        let Self { matrix, precision, .. } = self.interior();
        matrix.get_or_init(|| slack::definite(precision.sparse().expect("any other matrix is made at once")))
    }

    /// The system that is swept or factored: this one, with any hubs held at zero.
    pub fn interior(&self) -> &Self {
        self.hubs.as_ref().map_or(self, |hubs| &hubs.interior)
    }

    /// The system with no search for hubs.
    pub fn undivided(description: Description, watch: &Watch) -> Result<Self> {
        let (mut precision, mut null) = (description.precision.clone(), description.null.clone());
        check_zero_rows(&precision, &null, watch)?;
        let (mut is_fixed, mut constraints, mut origin) = (Vec::new(), None, None);
        if let Some(given) = &description.constraints {
            // A root knows the whole precision, and no other.
            let (fixed, rows, values) = match description.root {
                Some(_) => (Vec::new(), given.rows.clone(), given.values.clone()),
                None => separate_fixed(given),
            };
            // A fixed unknown becomes a component of its own, so any number of them cost one solve.
            if !fixed.is_empty() {
                is_fixed = vec![false; precision.size];
                fixed.iter().for_each(|&at| is_fixed[at as usize] = true);
                null = untouched_by_rows(&Csr::selection(&fixed, precision.size), &null, &precision, watch)?;
                null = null.map(|rows| Arc::new(rows.filter(|_, j| !is_fixed[j])));
                precision.sparse = precision.sparse.map(|matrix| cut_loose(&matrix, &is_fixed));
                precision.low_rank = precision.low_rank.map(|rows| Arc::new(rows.filter(|_, j| !is_fixed[j])));
            }
            constraints = Span::with_values(&rows, values, watch)?;
            let point = constraints.as_ref().map_or_else(|| vec![0.0; precision.size], Span::origin);
            if let Some((row, found)) = given.first_unmet(&point, CONSISTENT) {
                return Err(Error::Input(format!(
                    "the constraints contradict each other: the others make row {row} equal {found}, and its value \
                     is {}, counting from 0",
                    given.values[row]
                )));
            }
            origin = Some(point).filter(|point| largest(point) > 0.0);
        }
        let null = span_of(null.as_deref(), watch)?;
        let rows = Csr::stack(constraints.as_ref().map(|span| &span.rows), precision.low_rank());
        let touch = |(rows, null): (&Csr, &Span)| Touch::new(rows, &null.rows, precision.sparse_diagonal(), watch);
        let touch = rows.as_ref().zip(null.as_ref()).map(touch).transpose()?;
        let flat_rows = touch.as_ref().zip(null.as_ref()).map(|(touch, null)| touch.untouched.multiply(&null.rows));
        let left_flat = span_of(flat_rows.as_ref(), watch)?;
        let both =
            constraints.as_ref().zip(left_flat.as_ref()).and_then(|(a, b)| Csr::stack(Some(&a.rows), Some(&b.rows)));
        let (both, matrix) = (span_of(both.as_ref(), watch)?, swept(&precision, null.is_some()));
        Ok(Self {
            description,
            precision,
            matrix,
            is_fixed,
            null,
            constraints,
            rows,
            touch,
            left_flat,
            both,
            origin,
            hubs: None,
        })
    }

    /// Whether this is just N(0, A⁻¹) for one sparse matrix.
    pub fn is_plain(&self) -> bool {
        self.null.is_none() && self.rows.is_none() && !self.is_matrix_free()
    }

    pub fn is_matrix_free(&self) -> bool {
        !self.precision.matrix_free.is_empty()
    }

    /// The directions that nothing determines.
    pub fn flat(&self) -> Option<&Span> {
        if self.touch.is_some() { self.left_flat.as_ref() } else { self.null.as_ref() }
    }

    /// All the directions in which centred draws are zero.
    pub fn removed(&self) -> Option<&Span> {
        self.both.as_ref().or(self.constraints.as_ref()).or(self.flat())
    }

    /// The dimension of the subspace.
    pub fn dimension(&self) -> usize {
        self.size() - self.removed().map_or(0, Span::dimension)
    }

    /// `rows` without their entries for fixed unknowns, which have no variance.
    pub fn on_free_unknowns(&self, rows: &Csr) -> Csr {
        rows.filter(|_, j| self.is_fixed.get(j) != Some(&true))
    }

    /// The caller's preconditioner, with fixed unknowns cut loose.
    pub fn preconditioner(&self) -> Option<Arc<Symmetric>> {
        let given = self.description.preconditioner.as_ref()?;
        Some(if self.is_fixed.is_empty() { given.clone() } else { cut_loose(given, &self.is_fixed) })
    }

    /// The matrix that `method` splits.
    pub fn matrix_for(&self, method: Method, watch: &Watch) -> Result<Arc<Symmetric>> {
        if method == Method::Cholesky { Ok(self.pinned(watch)?.0) } else { Ok(self.matrix().clone()) }
    }

    /// The matrix to factor, and what its pins add to the log-determinant.
    ///
    /// One diagonal entry is doubled for each null vector. That changes a draw only along the null space.
    pub fn pinned(&self, watch: &Watch) -> Result<(Arc<Symmetric>, f64)> {
        if let Some(hubs) = &self.hubs {
            return hubs.interior.pinned(watch);
        }
        let Some(null) = &self.null else {
            return Ok((self.matrix().clone(), 0.0));
        };
        let pins = Touch::new(&Csr::identity(self.size()), &null.rows, &[], watch)?;
        let matrix = self.precision.sparse().unwrap_or_else(|| self.matrix());
        let (mut weights, mut added) = (vec![0.0; self.size()], 2.0 * pins.log_determinant);
        for at in pins.pivots.iter().map(|&at| at as usize) {
            weights[at] = if matrix.diagonal()[at] > 0.0 { matrix.diagonal()[at] } else { 1.0 };
            added += weights[at].ln();
        }
        Ok((matrix.plus_diagonal(&weights), added))
    }
}

/// The unknowns that constraints of one entry fix, and equivalent equations in which no other row has them.
fn separate_fixed(given: &Constraints) -> (Vec<u32>, Csr, Vec<f64>) {
    let (rows, n) = (&given.rows, given.rows.cols());
    let mut known = vec![None; n];
    for row in 0..rows.rows() {
        if let (&[at], &[entry]) = rows.row(row) {
            known[at as usize].get_or_insert((row, given.values[row] / entry));
        }
    }
    let is_substituted = |row: usize, at: usize| known[at].is_some_and(|(source, _)| source != row);
    let values = rows.map_rows(|row| {
        let substituted = rows.entries(row).filter(|entry| is_substituted(row, entry.0));
        given.values[row] - substituted.map(|(at, entry)| entry * known[at].map_or(0.0, |known| known.1)).sum::<f64>()
    });
    let fixed = (0..n as u32).filter(|&at| known[at as usize].is_some()).collect();
    (fixed, rows.filter(|row, at| !is_substituted(row, at)), values)
}

/// The matrix with no links to fixed unknowns, and with a positive diagonal for them.
fn cut_loose(matrix: &Symmetric, is_fixed: &[bool]) -> Arc<Symmetric> {
    let ones = matrix.map_rows(|row| f64::from(u8::from(is_fixed[row] && matrix.diagonal()[row] == 0.0)));
    matrix.filter(|i, j| i == j || !(is_fixed[i] || is_fixed[j])).plus_diagonal(&ones)
}

/// The matrix that is swept, unless that is only the sparse part with some slack.
fn swept(precision: &Precision, is_singular: bool) -> OnceLock<Arc<Symmetric>> {
    match precision.sparse() {
        Some(matrix) if matrix.diagonal().contains(&0.0) => slack::definite_despite_zeros(matrix).into(),
        Some(_) if is_singular => OnceLock::new(),
        Some(matrix) => matrix.clone().into(),
        None => Arc::new(Symmetric::trusted(Csr::identity(precision.size))).into(),
    }
}

/// Refuses a zero on the diagonal unless the null space holds that unknown's own direction.
fn check_zero_rows(precision: &Precision, null: &NullRows, watch: &Watch) -> Result<()> {
    let diagonal = precision.sparse_diagonal();
    if !(diagonal.contains(&0.0) && precision.matrix_free.is_empty()) {
        return Ok(());
    }
    let mut outside = probe(precision.size, 0);
    if let Some(span) = span_of(null.as_deref(), watch)? {
        span.project(&mut outside);
    }
    match (0..precision.size).find(|&at| diagonal[at] == 0.0 && outside[at].abs() > CONSISTENT) {
        None => Ok(()),
        Some(at) => Err(Error::NotPositiveDefinite(format!(
            "diagonal entry ({at}, {at}) of the precision is 0, counting from 0, and null_space does not hold that \
             unknown's own direction"
        ))),
    }
}
