use super::points::{Bounds, Vector, dot};
use super::{Anisotropy, Domain, Elements, Points};
use crate::Result;
use crate::error::require;
use crate::model::{check_positive, check_size};
use crate::runtime::{Runtime, memory};
use crate::sparse::{Csr, Order, RowWriter};

/// A point within this share of a cell of a line of nodes is on it.
const SLACK: f64 = 1e-9;

/// A node's row in a matrix along one axis: its entries for the node before, itself and the node after.
type Stencil = [f64; 3];
/// Rows for the first node, an inner one and the last, at a spacing of 1.
type AxisMatrix = [Stencil; 3];

const LUMPED_MASS: AxisMatrix = [[0.0, 0.5, 0.0], [0.0, 1.0, 0.0], [0.0, 0.5, 0.0]];
const MASS: AxisMatrix = [[0.0, 1.0 / 3.0, 1.0 / 6.0], [1.0 / 6.0, 2.0 / 3.0, 1.0 / 6.0], [1.0 / 6.0, 1.0 / 3.0, 0.0]];
const STIFFNESS: AxisMatrix = [[0.0, 1.0, -1.0], [-1.0, 2.0, -1.0], [-1.0, 1.0, 0.0]];
/// ∫φᵢφⱼ′, and its transpose.
const SLOPE: AxisMatrix = [[0.0, -0.5, 0.5], [-0.5, 0.0, 0.5], [-0.5, 0.5, 0.0]];
const SLOPE_TRANSPOSED: AxisMatrix = [[0.0, -0.5, -0.5], [0.5, 0.0, -0.5], [0.5, 0.5, 0.0]];

/// Evenly spaced nodes in one to three dimensions, numbered with the last axis fastest.
///
/// Node (i, j, k) is at `origin + spacing · (i, j, k)`. Elements are multilinear and integrated at their corners,
/// which gives the usual three-, five- and seven-point Laplacians.
#[derive(Clone, Debug, PartialEq)]
pub struct Grid {
    shape: Vec<usize>,
    spacing: Vec<f64>,
    origin: Vec<f64>,
}

impl Grid {
    /// A grid with `shape` nodes. `spacing` and `origin` hold one number for all axes, or one for each.
    pub fn new(shape: &[usize], spacing: &[f64], origin: &[f64]) -> Result<Self> {
        require!((1..=3).contains(&shape.len()), "a grid has 1 to 3 axes, not {}", shape.len());
        require!(shape.iter().all(|&side| side >= 2), "a grid needs 2 nodes or more on each axis, not {shape:?}");
        check_size("the grid", shape.iter().map(|&side| side as f64).product(), 0.0)?;
        let (spacing, origin) = (checked_spacing(spacing, shape.len())?, for_each_axis("origin", origin, shape.len())?);
        require!(origin.iter().all(|x| x.is_finite()), "origin must be finite, not {origin:?}");
        Ok(Self { shape: shape.to_vec(), spacing, origin })
    }

    /// The least grid that holds `points` with `margin` to spare, and has nodes at their lowest coordinates.
    pub fn around(points: Points, spacing: &[f64], margin: f64) -> Result<Self> {
        let (bounds, spacing) = (points.bounds_to_surround(margin)?, checked_spacing(spacing, points.axes())?);
        let cells = |length: f64, axis: usize| (length / spacing[axis] - SLACK / 2.0).ceil().max(0.0);
        let side = |axis: usize| {
            let before = cells(margin, axis);
            let after = cells(bounds.high[axis] - bounds.low[axis] + margin, axis);
            ((before + after + 1.0).max(2.0) as usize, bounds.low[axis] - before * spacing[axis])
        };
        let (shape, origin): (Vec<_>, Vec<_>) = (0..points.axes()).map(side).unzip();
        Self::new(&shape, &spacing, &origin)
    }

    /// The number of nodes on each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The distance between nodes on each axis.
    pub fn spacing(&self) -> &[f64] {
        &self.spacing
    }

    /// The place of the first node.
    pub fn origin(&self) -> &[f64] {
        &self.origin
    }

    fn place(&self, node: usize) -> Vector {
        let (mut place, mut rest) = ([0.0; 3], node);
        for axis in (0..self.axes()).rev() {
            place[axis] = self.origin[axis] + self.spacing[axis] * (rest % self.shape[axis]) as f64;
            rest /= self.shape[axis];
        }
        place
    }

    /// This grid with its middle cut out, where nodes are further than `reach` from either end of an axis.
    pub(in crate::model) fn miniature(&self, reach: usize) -> Self {
        Self { shape: self.shape.iter().map(|&side| side.min(2 * reach + 1)).collect(), ..self.clone() }
    }

    /// A matrix on a [`Grid::miniature`], with its middle rows repeated to fit this grid.
    pub(in crate::model) fn enlarge(&self, miniature: &Self, matrix: &Csr) -> Result<Csr> {
        let here = |node: usize| {
            let step = |(rest, number, stride): (usize, usize, usize), (small, side): (&usize, &usize)| {
                (rest / small, number + rest % small * stride, stride * side)
            };
            miniature.shape.iter().zip(&self.shape).rev().fold((node, 0, 1), step).1 as isize
        };
        let stencil = |row| matrix.entries(row).map(|(column, value)| (here(column) - here(row), value)).collect();
        self.repeat(&miniature.shape, &(0..matrix.rows()).map(stencil).collect::<Vec<_>>())
    }

    /// The kind of each node: the number of the node that is as near to the ends in a smaller grid of these `sides`.
    fn kinds(&self, sides: &[usize]) -> Vec<u16> {
        self.shape.iter().zip(sides).fold(vec![0], |outer, (&side, &small)| {
            let (mut kinds, reach) = (Vec::with_capacity(outer.len() * side), small / 2);
            for first in outer.iter().map(|kind| kind * small as u16) {
                kinds.extend(first..first + reach as u16);
                kinds.resize(kinds.len() + side - 2 * reach, first + reach as u16);
                kinds.extend(first + (small - reach) as u16..first + small as u16);
            }
            kinds
        })
    }

    /// For first, inner and last nodes on each axis, a row's values and how far their columns lie from the diagonal. The matrix is the sum
    /// of the terms, each a coefficient times the Kronecker product of one matrix for each axis.
    fn stencils(&self, terms: &[(f64, [AxisMatrix; 3])]) -> Vec<Vec<(isize, f64)>> {
        // Both a node's kind and a neighbour's offset are numbers in base 3.
        let (axes, kinds) = (self.axes(), 3usize.pow(self.axes() as u32));
        let digit = |number: usize, axis: usize| number / 3usize.pow((axes - 1 - axis) as u32) % 3;
        let entry = |kind: usize, offset: usize| {
            let factor =
                |matrices: &[AxisMatrix; 3], axis: usize| matrices[axis][digit(kind, axis)][digit(offset, axis)];
            let term = |(scale, matrices): &(f64, _)| scale * (0..axes).map(|a| factor(matrices, a)).product::<f64>();
            let jump = (0..axes).fold(0, |jump, a| jump * self.shape[a] as isize + digit(offset, a) as isize - 1);
            (jump, terms.iter().map(term).sum::<f64>())
        };
        let row = |kind| (0..kinds).map(|offset| entry(kind, offset)).filter(|entry| entry.1 != 0.0).collect();
        (0..kinds).map(row).collect()
    }

    /// The matrix that [`Grid::stencils`] describes.
    fn assemble(&self, terms: &[(f64, [AxisMatrix; 3])]) -> Result<Csr> {
        let is_finite = terms.iter().all(|term| term.0.is_finite());
        require!(is_finite, "the grid's spacing, or an anisotropy, puts its matrices out of a double's range");
        self.repeat(&[3; 3], &self.stencils(terms))
    }

    /// The matrix in which each node has the row of its kind.
    fn repeat(&self, sides: &[usize], rows: &[Vec<(isize, f64)>]) -> Result<Csr> {
        let (n, longest) = (self.size(), rows.iter().map(Vec::len).max().unwrap_or(0));
        memory::ensure_fits(n as f64 * (18.0 + 12.0 * longest as f64), "a matrix on the grid")?;
        let kinds = self.kinds(sides);
        let row = |node: usize| &rows[usize::from(kinds[node])];
        let fill = |_: &mut (), node: usize, out: &mut RowWriter| {
            out.push_all(row(node).iter().map(|&(jump, value)| ((node as isize + jump) as u32, value)));
        };
        Ok(Csr::from_rows(n, n, |node| row(node).len(), || (), fill))
    }

    /// The node at or before `x` on one axis, and the weight of the next.
    fn bracket(&self, axis: usize, x: f64, rounding: f64) -> Option<(usize, f64)> {
        let steps = (x - self.origin[axis]) / self.spacing[axis];
        let is_on_node = (steps - steps.round()).abs() <= SLACK + rounding / self.spacing[axis];
        let steps = if is_on_node { steps.round() } else { steps };
        (0.0..=(self.shape[axis] - 1) as f64).contains(&steps).then_some((steps as usize, steps.fract()))
    }
}

fn for_each_axis(name: &str, values: &[f64], axes: usize) -> Result<Vec<f64>> {
    require!([1, axes].contains(&values.len()), "{name} has {} numbers, and the grid has {axes} axes", values.len());
    Ok(values.iter().cycle().take(axes).copied().collect())
}

fn checked_spacing(spacing: &[f64], axes: usize) -> Result<Vec<f64>> {
    spacing.iter().try_for_each(|&step| check_positive("spacing", step))?;
    for_each_axis("spacing", spacing, axes)
}

impl Domain for Grid {
    fn size(&self) -> usize {
        self.shape.iter().product()
    }

    fn dimension(&self) -> usize {
        self.shape.len()
    }

    fn axes(&self) -> usize {
        self.shape.len()
    }

    fn as_grid(&self) -> Option<&Grid> {
        Some(self)
    }

    fn coordinates(&self) -> Result<Vec<f64>> {
        memory::ensure_fits(8.0 * (self.size() * self.axes()) as f64, "listing the grid's nodes")?;
        Ok((0..self.size()).flat_map(|node| self.place(node).into_iter().take(self.axes())).collect())
    }

    fn elements(&self, anisotropy: &Anisotropy, runtime: &Runtime) -> Result<Elements> {
        anisotropy.check_axes(self.axes())?;
        let (lower, axes) = (anisotropy.lower(), self.axes());
        let volume: f64 = (0..axes).map(|axis| self.spacing[axis] / lower[axis][axis]).product();
        let term = |a: usize, b: usize| {
            let mut matrices = [LUMPED_MASS; 3];
            (matrices[a], matrices[b]) = if a == b { (STIFFNESS, STIFFNESS) } else { (SLOPE_TRANSPOSED, SLOPE) };
            (volume * dot(lower[a], lower[b]) / (self.spacing[a] * self.spacing[b]), matrices)
        };
        // Mirror terms are summed first and side by side, so that where they cancel they leave no entry.
        let mixed = (0..axes).flat_map(|a| (0..a).flat_map(move |b| [(a, b), (b, a)]));
        let terms: Vec<_> = mixed.chain((0..axes).map(|a| (a, a))).map(|(a, b)| term(a, b)).collect();
        runtime.run(|_| {
            let (stiffness, masses) = (self.assemble(&terms)?, self.stencils(&[(volume, [LUMPED_MASS; 3])]));
            require!(masses.iter().all(|row| row.len() == 1), "the cells of the grid are too small for a double");
            let mass = self.kinds(&[3; 3]).iter().map(|&kind| masses[usize::from(kind)][0].1).collect();
            Ok(Elements { mass, stiffness, tour: Order::NATURAL })
        })
    }

    fn consistent_mass(&self, runtime: &Runtime) -> Result<Csr> {
        runtime.run(|_| self.assemble(&[(self.spacing.iter().product(), [MASS; 3])]))
    }

    fn projector(&self, points: Points, runtime: &Runtime) -> Result<Csr> {
        points.check_axes(self.axes(), "grid")?;
        let (axes, bounds) = (self.axes(), Bounds::of([self.place(0), self.place(self.size() - 1)]));
        let rounding = bounds.rounding();
        runtime.run(|_| {
            Csr::try_from_rows(
                points.count(),
                self.size(),
                |_| 1 << axes,
                || (),
                |(), index, out| {
                    let (point, mut brackets) = (points.get(index), [(0, 0.0); 3]);
                    for axis in 0..axes {
                        let bracket = self.bracket(axis, point[axis], rounding);
                        brackets[axis] = bracket.ok_or_else(|| points.outside(index, "grid", bounds))?;
                    }
                    for corner in 0..1usize << axes {
                        let (node, weight) = (0..axes).fold((0, 1.0), |(node, weight), axis| {
                            let ((before, share), step) = (brackets[axis], corner >> (axes - 1 - axis) & 1);
                            (node * self.shape[axis] + before + step, weight * [1.0 - share, share][step])
                        });
                        if weight > 0.0 {
                            out.push(node as u32, weight);
                        }
                    }
                    Ok(())
                },
            )
        })
    }
}
