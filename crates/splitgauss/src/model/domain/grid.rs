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

    /// The kind of each node: a number in base 3, whose digits tell whether it is first, inner or last on each axis.
    fn kinds(&self) -> Vec<u8> {
        self.shape.iter().fold(vec![0], |outer, &side| {
            let mut kinds = Vec::with_capacity(outer.len() * side);
            for kind in outer {
                kinds.push(3 * kind);
                kinds.resize(kinds.len() + side - 2, 3 * kind + 1);
                kinds.push(3 * kind + 2);
            }
            kinds
        })
    }

    /// For each kind of node, its row's values and how far their columns lie from the diagonal. The matrix is the sum
    /// of the terms, each a coefficient times the Kronecker product of one matrix for each axis.
    fn stencils(&self, terms: &[(f64, [AxisMatrix; 3])]) -> Vec<Vec<(isize, f64)>> {
        // A neighbour's offset is a number in base 3 too.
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
        let (n, rows) = (self.size(), self.stencils(terms));
        memory::ensure_fits(n as f64 * (17.0 + 12.0 * rows[rows.len() / 2].len() as f64), "a matrix on the grid")?;
        let kinds = self.kinds();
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
            let mass = self.kinds().iter().map(|&kind| masses[usize::from(kind)][0].1).collect();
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
