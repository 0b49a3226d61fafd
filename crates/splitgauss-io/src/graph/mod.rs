//! Neighbour graphs, as symmetric adjacency matrices.

mod lists;

use splitgauss::sparse::Csr;

use crate::Result;
use crate::error::require;
pub use lists::read_lists;

/// How far, relatively, rounding may part the weights of an edge's two directions.
const WEIGHT_TOLERANCE: f64 = 1e-10;

/// Drops the diagonal of a matrix of weights, and makes each edge go both ways.
pub fn adjacency(weights: &Csr) -> Result<Csr> {
    let (nodes, cols) = (weights.rows(), weights.cols());
    require!(nodes == cols, "the matrix of a graph is square, not {nodes} x {cols}");
    let reversed = weights.transpose();
    let room = |node| weights.row_len(node) + reversed.row_len(node);
    Csr::try_from_rows(
        nodes,
        nodes,
        room,
        || (),
        |(), node, out| {
            for (other, weight) in weights.entries(node).filter(|&(other, _)| other != node) {
                let (back, from, to) = (reversed.get(node, other), node + 1, other + 1);
                require!(
                    weight > 0.0 && weight.is_finite(),
                    "entry ({from}, {to}), counted from 1, is {weight}, but the weight of an edge is positive and finite"
                );
                let larger = weight.max(back);
                require!(
                    back == 0.0 || (weight - back).abs() <= WEIGHT_TOLERANCE * larger,
                    "entries ({from}, {to}) and ({to}, {from}), counted from 1, are {weight} and {back}, but an edge \
                     has one weight; save the weights without standardising their rows"
                );
                out.push(other as u32, larger);
            }
            for (other, weight) in reversed.entries(node).filter(|&(other, _)| weights.get(node, other) == 0.0) {
                out.push(other as u32, weight);
            }
            out.sort();
            Ok(())
        },
    )
}
