//! Arithmetic on vectors that hold one chain in each lane.

use crate::Csr;
use crate::factor::Pack;
use crate::noise::{Noise, Stream};
use crate::runtime::simd::InstructionSet;
use crate::runtime::simd::vectorised;

/// `x` ← `x` + `scale` · `other`.
pub(super) fn add_scaled<P: Pack>(x: &mut [P], scale: P, other: &[P]) {
    vectorised(
        #[inline(always)]
        || x.iter_mut().zip(other).for_each(|(x, &other)| *x += scale * other),
    );
}

/// Kicks a velocity by `push` times a force, and then turns it and the position through `angle`.
pub(super) fn kick_and_turn<P: Pack>(position: &mut [P], velocity: &mut [P], (push, force): (P, &[P]), angle: P) {
    let (cos, sin) = (angle.map(f64::cos), angle.map(f64::sin));
    vectorised(
        #[inline(always)]
        || {
            for ((position, velocity), &force) in position.iter_mut().zip(velocity).zip(force) {
                let kicked = *velocity + push * force;
                (*position, *velocity) = (cos * *position + sin * kicked, cos * kicked - sin * *position);
            }
        },
    );
}

/// `out` ← `offset` + `matrix` x.
pub(super) fn apply<P: Pack>(matrix: &Csr, x: &[P], out: &mut [P], offset: Option<&[f64]>) {
    let (columns, values) = (matrix.columns(), matrix.values());
    vectorised(
        #[inline(always)]
        || {
            for (row, (out, ends)) in out.iter_mut().zip(matrix.starts().windows(2)).enumerate() {
                let mut sum = P::from(offset.map_or(0.0, |offset| offset[row]));
                for (&column, &value) in columns[ends[0]..ends[1]].iter().zip(&values[ends[0]..ends[1]]) {
                    sum += x[column as usize] * value.into();
                }
                *out = sum;
            }
        },
    );
}

/// Standard normals for the chains from number `first` on.
pub(super) fn fill_normal<P: Pack>(out: &mut [P], stream: Stream, first: usize) {
    Noise::new(stream, first as u64).fill(InstructionSet::best(), 0, P::WIDTH, bytemuck::cast_slice_mut(out));
}
