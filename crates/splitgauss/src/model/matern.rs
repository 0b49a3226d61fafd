//! Matérn fields as solutions of (κ² − ∇²)^(α/2) x = noise (Lindgren, Rue and Lindström 2011).
//!
//! With the lumped mass C, the stiffness G and K = C + G/κ², the precision is c K (C⁻¹K)^(α−1).

use std::f64::consts::PI;
use std::sync::Arc;

use super::prior::Prior;
use super::root::loaded;
use super::rough::Lattice;
use super::{Anisotropy, Domain, Elements, check_positive, precision_of};
use crate::Result;
use crate::backend::{Block, Scratch};
use crate::error::require;
use crate::gaussian::{Gaussian, LoadedRoot, Options, Root};
use crate::iterate::Chebyshev;
use crate::noise::Noise;
use crate::runtime::{Runtime, Watch, memory};
use crate::sparse::Csr;
use crate::splitting::{Cycle, Input, Preconditioner};

/// The Matérn field with smoothness ν = `alpha` − d/2, deviation `sd`, and `range` = √(8ν)/κ. See [`Matern`].
///
/// With `alpha` = 1 in two or three dimensions, ν ≤ 0 and the field exists only at the nodes. Then `range` = 2/κ, as
/// for ν = ½, and `sd` is the deviation at a node of typical size, far from the boundary.
pub fn matern(
    domain: &dyn Domain,
    range: f64,
    sd: f64,
    alpha: usize,
    anisotropy: &Anisotropy,
    options: &Options,
) -> Result<Gaussian> {
    check_positive("range", range).and(precision_of(sd))?;
    let family = Matern::new(domain, alpha, anisotropy, &options.runtime)?;
    options.runtime.run(move |_| family.prior(range, sd)?.gaussian(options))
}

/// Matérn fields of one smoothness on one domain. A precision is a sum of matrices that are made once, here.
pub struct Matern {
    dimension: usize,
    elements: Arc<Elements>,
    /// G (C⁻¹G)ᵏ for k from 1 to α − 1, with rows in the order of the tour. The pattern of each holds those before it.
    powers: Vec<Csr>,
    /// What gives the field its variance, where ν ≤ 0 and the continuum gives it none.
    lattice: Option<Lattice>,
}

impl Matern {
    /// Checks that `alpha` is from 1 to 3, and assembles the matrices.
    pub fn new(domain: &dyn Domain, alpha: usize, anisotropy: &Anisotropy, runtime: &Runtime) -> Result<Self> {
        let dimension = domain.dimension();
        require!((1..=3).contains(&alpha), "alpha must be 1, 2 or 3, not {alpha}");
        let elements = Arc::new(domain.elements(anisotropy, runtime)?);
        let powers = runtime.run(|watch| {
            // Away from its boundary a grid's rows are all alike, so a small one gives them all.
            match domain.as_grid().map(|grid| (grid, grid.miniature(alpha))) {
                Some((grid, small)) if small.size() < grid.size() => {
                    let found = powers(&small.elements(anisotropy, runtime)?, alpha, dimension, watch)?;
                    found.iter().map(|power| grid.enlarge(&small, power)).collect()
                }
                _ => powers(&elements, alpha, dimension, watch),
            }
        })?;
        let lattice = (2 * alpha <= dimension).then(|| Lattice::like(&elements, dimension));
        Ok(Self { dimension, elements, powers, lattice })
    }

    /// The smoothness ν.
    pub fn smoothness(&self) -> f64 {
        self.alpha() as f64 - self.dimension as f64 / 2.0
    }

    /// The prior, symmetric to rounding and on the same pattern for every `range` and `sd`. Call it inside a runtime's job.
    pub fn prior(&self, range: f64, sd: f64) -> Result<Prior> {
        let (length_squared, scale) = self.coefficients(range, sd)?;
        let (alpha, Elements { mass, stiffness, tour }) = (self.alpha(), &*self.elements);
        let coefficient =
            |k: usize| (0..=k).fold(scale, |c, j| c * length_squared * (alpha - j) as f64 / (j + 1) as f64);
        let coefficients: Vec<f64> = (0..alpha).map(coefficient).collect();
        let term = |k: usize, row| if k == 0 { stiffness.row(row) } else { self.powers[k - 1].row(tour.position(row)) };
        let precision = Csr::from_rows(
            mass.len(),
            mass.len(),
            |row| term(alpha - 1, row).0.len(),
            Vec::new,
            |sums: &mut Vec<f64>, row, out| {
                let widest = term(alpha - 1, row).0;
                sums.clear();
                sums.extend(widest.iter().map(|&column| if column as usize == row { scale * mass[row] } else { 0.0 }));
                for (k, coefficient) in coefficients.iter().enumerate() {
                    let ((columns, values), mut at) = (term(k, row), 0);
                    for (column, value) in columns.iter().zip(values) {
                        while widest[at] != *column {
                            at += 1;
                        }
                        sums[at] += coefficient * value;
                    }
                }
                out.extend((widest, sums));
            },
        );
        let stiffest = precision.values().iter().fold(0.0, |most, &value| if value > most { value } else { most });
        require!(stiffest.is_normal(), "range {range:e} and sd {sd:e} put the precision out of a double's range");
        let representation = (4.0 * f64::EPSILON * sd).powi(2) * stiffest;
        let root = MaternRoot { elements: self.elements.clone(), alpha, length_squared, scale, representation };
        Ok(Prior { precision, flat: None, root: (alpha > 1).then(|| Arc::new(root) as _) })
    }

    /// K, whose pattern is that of G. It is far cheaper to factor than the precision. Call it inside a runtime's job.
    pub fn operator(&self, range: f64) -> Result<Csr> {
        Ok(operator(&self.elements, self.coefficients(range, 1.0)?.0))
    }

    /// The logarithm of the precision's determinant, from that of [`Matern::operator`].
    pub fn log_determinant(&self, range: f64, sd: f64, of_operator: f64) -> Result<f64> {
        Ok(log_determinant(&self.elements.mass, self.alpha(), self.coefficients(range, sd)?.1, of_operator))
    }

    fn alpha(&self) -> usize {
        self.powers.len() + 1
    }

    /// 1/κ², and the c that gives the field on an unbounded domain its deviation.
    fn coefficients(&self, range: f64, sd: f64) -> Result<(f64, f64)> {
        check_positive("range", range)?;
        let length_squared = range * range / (8.0 * self.smoothness().max(0.5));
        if let Some(lattice) = &self.lattice {
            return Ok((length_squared, precision_of(sd)? * lattice.variance(length_squared)));
        }
        let volume = (4.0 * PI * length_squared).sqrt().powi(self.dimension as i32);
        Ok((length_squared, precision_of(sd)? * gamma(self.smoothness()) / gamma(self.alpha() as f64) / volume))
    }
}

fn powers(elements: &Elements, alpha: usize, dimension: usize, watch: &Watch) -> Result<Vec<Csr>> {
    let Elements { mass, stiffness, tour } = elements;
    // A row of the widest power covers a ball of α times the radius.
    let growth = (alpha as f64).powi(dimension as i32);
    memory::ensure_fits(12.0 * growth * stiffness.nnz() as f64, "the Matérn precision")?;
    watch.begin("assembling", 0);
    let (n, mut powers) = (mass.len(), Vec::new());
    if alpha >= 2 {
        // Mirror entries sum the same products in the same order, so they have the same bits.
        powers.push(Csr::from_sums(
            n,
            n,
            || (),
            |(), stop, sum| {
                for (middle, left) in stiffness.entries(tour.old(stop)) {
                    let scale = mass[middle].recip();
                    stiffness.entries(middle).for_each(|(column, right)| sum.add(column, left * right * scale));
                }
            },
        ));
    }
    watch.check()?;
    if alpha == 3 {
        let mut right = stiffness.clone();
        right.scale_rows(&mass.iter().map(|m| m.recip()).collect::<Vec<_>>());
        powers.push(powers[0].multiply(&right));
    }
    Ok(powers)
}

fn operator(elements: &Elements, length_squared: f64) -> Csr {
    Csr::from_diagonal(&elements.mass).add(1.0, &elements.stiffness, length_squared)
}

fn log_determinant(mass: &[f64], alpha: usize, scale: f64, of_operator: f64) -> f64 {
    let of_mass: f64 = mass.iter().map(|m| m.ln()).sum();
    mass.len() as f64 * scale.ln() + alpha as f64 * of_operator - (alpha - 1) as f64 * of_mass
}

/// Γ(x), for a positive multiple of one half.
fn gamma(x: f64) -> f64 {
    match x {
        0.5 => PI.sqrt(),
        1.0 => 1.0,
        _ => (x - 1.0) * gamma(x - 1.0),
    }
}

/// Draws by solves with K, whose condition number is the αth root of the precision's.
struct MaternRoot {
    elements: Arc<Elements>,
    alpha: usize,
    length_squared: f64,
    scale: f64,
    /// The variance that rounding a draw to doubles adds to its roughest functional, relatively.
    representation: f64,
}

impl MaternRoot {
    /// N(0, K⁻¹), set up, with a share of the tolerance for each time that K occurs.
    fn inner(&self, options: &Options, watch: &Watch) -> Result<Gaussian> {
        let options = Options {
            tol: options.tol / (self.alpha + 1) as f64,
            // A solve takes about three times the cycles of a draw.
            expected_draws: options.expected_draws.saturating_mul(3),
            ..options.clone()
        };
        let inner = Gaussian::builder(operator(&self.elements, self.length_squared)).options(options).build_lazily()?;
        inner.prepare_within(watch).map(|()| inner)
    }
}

impl Root for MaternRoot {
    fn load(&self, options: &Options, watch: &Watch) -> Result<Option<LoadedRoot>> {
        let (inner, Elements { mass, stiffness, .. }) = (self.inner(options, watch)?, &*self.elements);
        let (parts, report) = (inner.parts()?, inner.report()?);
        let Some(cycle) = parts.cycle else { return Ok(None) };
        // A solve's error is small in K's norm. In the precision's it may be this much larger (by Gershgorin).
        let row_sum = |row: usize| stiffness.row(row).1.iter().map(|value| value.abs()).sum::<f64>() / mass[row];
        let condition = 1.0 + self.length_squared * (0..mass.len()).map(row_sum).fold(0.0, f64::max);
        let growth = 2.0 * condition.sqrt().powi(self.alpha as i32 - 1);
        let draw = Chebyshev { lower: report.spectrum.0, cycles: report.cycles };
        let solve = Chebyshev::within(draw.lower, (report.tol / 2.0 / growth).powi(2));
        let error = draw.truncation()
            + growth * solve.truncation().sqrt()
            + self.alpha as f64 * report.rounding
            + self.representation;
        let column = |weight: &dyn Fn(f64) -> f64| {
            let mut block = options.backend.block(mass.len(), 1)?;
            block.upload(0, &mass.iter().map(|&m| weight(m)).collect::<Vec<_>>(), &parts.order, None);
            Ok(block)
        };
        let (mass, root_mass): (Result<_>, Result<_>) = (column(&|m| m), column(&f64::sqrt));
        let (alpha, variance) = (self.alpha, self.scale.recip());
        let solves = Solves { cycle, draw, solve, mass: mass?, root_mass: root_mass?, alpha, variance };
        loaded(solves, parts.order, report.method, error, options)
    }

    fn log_determinant(&self, options: &Options, watch: &Watch) -> Result<Option<f64>> {
        let of_operator = self.inner(options, watch)?.factor()?.map(|factor| factor.log_determinant());
        Ok(of_operator.map(|value| log_determinant(&self.elements.mass, self.alpha, self.scale, value)))
    }
}

/// The covariance `variance` · (K⁻¹C)^(α−1) K⁻¹.
struct Solves {
    cycle: Arc<dyn Cycle>,
    draw: Chebyshev,
    solve: Chebyshev,
    mass: Block,
    root_mass: Block,
    alpha: usize,
    variance: f64,
}

impl Solves {
    fn solve(&self, rhs: &Block, out: &mut Block, scratch: &Scratch) -> Result<()> {
        self.solve.run(&*self.cycle, Input { x: None, rhs: Some(rhs) }, Noise::OFF, out, scratch)
    }
}

impl Preconditioner for Solves {
    fn precondition(&self, r: &Block, out: &mut Block, scratch: &Scratch) -> Result<()> {
        let mut rhs = scratch.like(r)?;
        rhs.assign(&[(self.variance.into(), r)]);
        for _ in 1..self.alpha {
            self.solve(&rhs, out, scratch)?;
            rhs.copy_from(Some(out));
            rhs.scale_rows(&self.mass);
        }
        self.solve(&rhs, out, scratch)
    }

    fn draw(&self, noise: Noise, out: &mut Block, scratch: &Scratch) -> Result<()> {
        let (mut rhs, noise) = (scratch.like(out)?, noise.scaled(self.variance));
        if self.alpha == 2 {
            rhs.add_noise(None, noise);
            rhs.scale_rows(&self.root_mass);
        } else {
            self.draw.draw(&*self.cycle, None, noise, &mut rhs, scratch)?;
            rhs.scale_rows(&self.mass);
        }
        self.solve(&rhs, out, scratch)
    }
}
