//! The geometry of one segment, triangle or tetrahedron, which may lie in a space of more dimensions.

use super::points::{Bounds, Vector, add_scaled, cross, dot, minus, norm};

/// A cell no higher than this share of its width is flat.
const FLAT: f64 = 1e-10;

/// Barycentric coordinates. Those past the last corner are zero.
pub(super) type Weights = [f64; 4];

#[derive(Clone, Copy)]
pub(super) struct Simplex {
    pub dimension: usize,
    pub origin: Vector,
    /// From the first corner to each of the others.
    pub edges: [Vector; 3],
}

impl Simplex {
    /// The gradient of each corner's barycentric coordinate, and the length, area or volume.
    #[inline(always)]
    pub fn gradients(&self) -> ([Vector; 4], f64) {
        let [a, b, c] = self.edges;
        let (duals, divisor, measure) = match self.dimension {
            1 => ([a, [0.0; 3], [0.0; 3]], dot(a, a), norm(a)),
            2 => {
                let normal = cross(a, b);
                ([cross(b, normal), cross(normal, a), [0.0; 3]], dot(normal, normal), norm(normal) / 2.0)
            }
            _ => {
                let determinant = dot(a, cross(b, c));
                ([cross(b, c), cross(c, a), cross(a, b)], determinant, determinant.abs() / 6.0)
            }
        };
        let scale = divisor.recip();
        let [u, v, w] = duals.map(|dual| dual.map(|x| x * scale));
        ([minus(minus(minus([0.0; 3], u), v), w), u, v, w], measure)
    }

    #[inline]
    pub fn bounds(&self) -> Bounds {
        let [a, b, c] = self.edges.map(|edge| add_scaled(self.origin, 1.0, edge));
        Bounds::of([self.origin, a, b, c])
    }

    /// Whether the corners lie in a space of lower dimension, as far as rounding lets one tell.
    pub fn is_flat(&self) -> bool {
        let bounds = self.bounds();
        let least_height = (FLAT * bounds.diameter()).max(bounds.rounding());
        // A corner's height is one over the length of its gradient, which is NaN in a cell of no size.
        !self.gradients().0.iter().all(|&gradient| dot(gradient, gradient) * least_height * least_height < 1.0)
    }

    /// The barycentric coordinates of the foot of `point` in the cell's own line, plane or space.
    #[inline(always)]
    pub fn weights(&self, point: Vector) -> Weights {
        let lag = minus(point, self.origin);
        let [_, u, v, w] = self.gradients().0.map(|gradient| dot(gradient, lag));
        [1.0 - u - v - w, u, v, w]
    }

    /// The distance from `point` to the place with these weights.
    pub fn distance(&self, point: Vector, weights: Weights) -> f64 {
        norm((0..3).fold(minus(point, self.origin), |lag, k| add_scaled(lag, -weights[k + 1], self.edges[k])))
    }

    /// The place on the edges of a segment or triangle that is nearest to `point`.
    pub fn nearest_on_edges(&self, point: Vector) -> Weights {
        let (corners, lag) = ([[0.0; 3], self.edges[0], self.edges[1]], minus(point, self.origin));
        let on_edge = |&(from, to): &(usize, usize)| {
            let (edge, mut weights) = (minus(corners[to], corners[from]), [0.0; 4]);
            weights[to] = (dot(minus(lag, corners[from]), edge) / dot(edge, edge)).clamp(0.0, 1.0);
            weights[from] = 1.0 - weights[to];
            weights
        };
        let edges = &[(0, 1), (0, 2), (1, 2)][..2 * self.dimension - 1];
        let nearer = |a: &Weights, b: &Weights| self.distance(point, *a).total_cmp(&self.distance(point, *b));
        edges.iter().map(on_edge).min_by(nearer).expect("a cell has an edge")
    }
}
