//! Log-likelihood terms on rows of interleaved columns.
//!
//! A strip of rows has its data spread to one number an element. One flat loop for each family then serves every width.

use std::ops::Range;

use super::HostBlock;
use super::elementary::{exp, ln_1p};
use super::lanes::{Lanes, RowKernel, Rows};
use super::storage::pairwise;
use crate::backend::{Block, Datum, Expansion, Family, Parameters, Pointwise, PointwiseSpec, Scalars};
use crate::runtime::simd::{InstructionSet, Kernel};

/// Elements whose working arrays all stay in the first-level cache.
const STRIP: usize = 128;
/// Elements that one task takes.
const TASK: usize = 1 << 14;

/// Where the terms of a log-likelihood go, each in the layout of η. What is absent is not written.
#[derive(Default)]
pub struct Derivatives<'a> {
    /// ℓ.
    pub value: Option<&'a mut [f64]>,
    /// ℓ′.
    pub slope: Option<&'a mut [f64]>,
    /// −ℓ″, which is negative at an outlier of `StudentT`.
    pub curvature: Option<&'a mut [f64]>,
}

/// Each column's Σ ℓ(`eta`), on this thread. `eta` has a row for each of `data`, and 1, 4, 8 or 16
/// interleaved columns, one for each of `parameters`.
pub fn log_likelihood(
    simd: InstructionSet,
    (family, parameters): (Family, &[Parameters]),
    data: &[Datum],
    eta: &[f64],
    out: Derivatives,
) -> Scalars {
    assert_eq!(eta.len(), data.len() * parameters.len(), "eta has the wrong shape");
    Terms { simd, family, parameters, data, expansions: None, input: eta, out }.dispatch(simd, parameters.len())
}

impl Pointwise for PointwiseSpec {
    fn evaluate(&self, d: &Block, gradient: Option<&mut Block>) -> Scalars {
        let (n, width, simd) = (self.data.len(), d.width(), d.storage::<HostBlock>().simd());
        let (d, parameters) = (HostBlock::shaped(d, n, width), &[self.parameters; 16][..width]);
        let gradient = gradient.map(|gradient| Rows::writing(HostBlock::shaped_mut(gradient, n, width)));
        pairwise(0..n, TASK / width, &|rows: Range<usize>| {
            let elements = rows.start * width..rows.end * width;
            // SAFETY: the gradient has these rows, and no other task has them.
            let slope = gradient.map(|gradient| unsafe { gradient.elements(elements.clone()) });
            let (data, expansions) = (&self.data[rows.clone()], Some(&self.expansions[rows]));
            let (input, out) = (&d[elements], Derivatives { slope, ..Derivatives::default() });
            Terms { simd, family: self.family, parameters, data, expansions, input, out }.dispatch(simd, width)
        })
    }
}

/// With `expansions`, the input is d, and the sum and the slope are those of φ.
struct Terms<'a> {
    simd: InstructionSet,
    family: Family,
    parameters: &'a [Parameters],
    data: &'a [Datum],
    expansions: Option<&'a [Expansion]>,
    input: &'a [f64],
    out: Derivatives<'a>,
}

impl RowKernel for Terms<'_> {
    type Output = Scalars;

    #[inline(always)]
    fn run<const W: usize, const FMA: bool>(mut self) -> Scalars {
        let mut strip = Strip::new(self.family, self.parameters);
        let (mut sum, all) = (Lanes::<W, FMA>::ZERO, |value| Lanes::<W, FMA>([value; W]));
        for (first, data) in (0..).step_by(STRIP / W).zip(self.data.chunks(STRIP / W)) {
            let (elements, count) = (first * W..(first + data.len()) * W, data.len() * W);
            let (input, expansions) = (&self.input[elements.clone()], self.expansions.map(|all| &all[first..]));
            for (row, datum) in data.iter().enumerate() {
                all(datum.y).write(&mut strip.y, row);
                all(datum.size).write(&mut strip.size, row);
                let centre = expansions.map_or(0.0, |expansions| expansions[row].centre);
                all(centre).plus(Lanes::read(input, row)).write(&mut strip.eta, row);
            }
            strip.evaluate(self.simd, self.family, count);
            let mut part = Lanes::ZERO;
            for (row, datum) in data.iter().enumerate() {
                let mut value = all(datum.constant).plus(Lanes::read(&strip.value, row));
                if let Some(expansions) = expansions {
                    let (Expansion { slope, curvature, .. }, d) = (expansions[row], Lanes::read(input, row));
                    value = value.scaled(-1.0).plus_product(all(slope).plus_scaled(-0.5 * curvature, d), d);
                    let own = all(slope).plus_scaled(-curvature, d);
                    own.plus_scaled(-1.0, Lanes::read(&strip.slope, row)).write(&mut strip.slope, row);
                }
                value.write(&mut strip.value, row);
                part = part.plus(value);
            }
            sum = sum.plus(part);
            let Derivatives { value, slope, curvature } = &mut self.out;
            for (out, found) in [(value, &strip.value), (slope, &strip.slope), (curvature, &strip.curvature)] {
                if let Some(out) = out {
                    out[elements.clone()].copy_from_slice(&found[..count]);
                }
            }
        }
        Scalars::from_fn(|column| sum.0[column % W])
    }
}

#[repr(align(64))]
struct Strip {
    y: [f64; STRIP],
    size: [f64; STRIP],
    eta: [f64; STRIP],
    /// 1/scale and dof, or for the negative binomial log scale and scale.
    first: [f64; STRIP],
    second: [f64; STRIP],
    value: [f64; STRIP],
    slope: [f64; STRIP],
    curvature: [f64; STRIP],
}

impl Strip {
    fn new(family: Family, parameters: &[Parameters]) -> Self {
        let [y, size, eta, mut first, mut second, value, slope, curvature] = [[0.0; STRIP]; 8];
        if !matches!(family, Family::Poisson | Family::Binomial) {
            for (column, &Parameters { scale, dof }) in parameters.iter().enumerate() {
                let pair = if family == Family::NegativeBinomial { (scale.ln(), scale) } else { (scale.recip(), dof) };
                (column..STRIP).step_by(parameters.len()).for_each(|at| (first[at], second[at]) = pair);
            }
        }
        Self { y, size, eta, first, second, value, slope, curvature }
    }

    /// Kept out of line, so that it is compiled once for all widths.
    #[inline(never)]
    fn evaluate(&mut self, simd: InstructionSet, family: Family, count: usize) {
        simd.run(OfFamily(self, family, count));
    }
}

struct OfFamily<'a>(&'a mut Strip, Family, usize);

impl Kernel for OfFamily<'_> {
    type Output = ();

    #[inline(always)]
    fn run<const FMA: bool>(self) {
        let Self(strip, family, count) = self;
        macro_rules! each {
            (|$y:ident, $size:ident, $eta:ident, $first:pat_param, $second:pat_param| $term:expr) => {
                for at in 0..count.min(STRIP) {
                    let ($y, $size, $eta) = (strip.y[at], strip.size[at], strip.eta[at]);
                    let ($first, $second) = (strip.first[at], strip.second[at]);
                    (strip.value[at], strip.slope[at], strip.curvature[at]) = $term;
                }
            };
        }
        match family {
            Family::Normal => each!(|y, size, eta, inverse, _| {
                let (weight, z) = (size * inverse, (y - eta) * size * inverse);
                (-0.5 * z * z, z * weight, weight * weight)
            }),
            Family::Poisson => each!(|y, size, eta, _, _| {
                let rate = size * exp::<FMA>(eta);
                (y * eta - rate, y - rate, rate)
            }),
            Family::Binomial => each!(|y, size, eta, _, _| logistic::<FMA>(y, size - y, eta)),
            Family::NegativeBinomial => {
                each!(|y, size, eta, log, dispersion| logistic::<FMA>(y, dispersion, eta + size - log))
            }
            Family::StudentT => each!(|y, size, eta, inverse, dof| {
                let (weight, z) = (size * inverse, (y - eta) * size * inverse);
                let share = 1.0 / (dof + z * z);
                let pull = (dof + 1.0) * share * weight;
                (-0.5 * (dof + 1.0) * ln_1p::<FMA>(z * z / dof), pull * z, pull * weight * (dof - z * z) * share)
            }),
        }
    }
}

/// The term of so many successes and failures at log odds `t`, in a form in which nothing large cancels.
#[inline(always)]
fn logistic<const FMA: bool>(successes: f64, failures: f64, t: f64) -> (f64, f64, f64) {
    let (odds, trials) = (exp::<FMA>(-t.abs()), successes + failures);
    let likelier = 1.0 / (1.0 + odds);
    let rarer = trials * odds * likelier;
    let (against, slope) = if t > 0.0 { (failures, rarer - failures) } else { (successes, successes - rarer) };
    (-against * t.abs() - trials * ln_1p::<FMA>(odds), slope, rarer * likelier)
}
