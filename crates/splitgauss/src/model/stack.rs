//! Independent Gaussians, end to end.

use std::sync::Arc;

use super::check_size;
use super::prior::{HostCovariance, OnHost, Part, Prior, loaded};
use crate::Result;
use crate::backend::Scratch;
use crate::error::require;
use crate::gaussian::{Gaussian, LoadedRoot, Options, Root};
use crate::noise::Noise;
use crate::runtime::{Watch, memory};
use crate::sparse::{Csr, Order};

/// The joint Gaussian of independent `parts`, whose unknowns follow each other. Each keeps its mean, its null space,
/// its observations and its constraints.
pub fn stack(parts: &[&Gaussian], options: &Options) -> Result<Gaussian> {
    let mut mean = Vec::new();
    for part in parts {
        match (part.given_mean(), part.shift()) {
            (Some(known), _) => mean.extend(known),
            (None, Some(_)) => mean.extend(part.mean()?),
            (None, None) => mean.resize(mean.len() + part.size(), 0.0),
        }
    }
    let (prior, dense, constraints) = options.runtime.run(|_| {
        let prior = Prior::stack(parts.iter().map(|part| Prior::of_sparse_part(part)).collect::<Result<_>>()?)?;
        let dense = placed(parts, |part| part.precision().low_rank()).map(|rows| (rows.apply(&mean), rows));
        Ok((prior, dense, placed(parts, |part| part.constraints().map(|given| given.0))))
    })?;
    let is_centred = mean.iter().all(|&value| value == 0.0);
    let mut joint = prior.builder(options).mean((!is_centred).then_some(mean)).build_lazily()?;
    // Data that equal what the mean predicts leave it where it is.
    if let Some((predicted, rows)) = dense {
        joint = joint.observe(rows, &predicted, &[1.0])?;
    }
    let values: Vec<f64> =
        parts.iter().filter_map(|part| part.constraints()).flat_map(|given| given.1).copied().collect();
    constraints.map_or(Ok(joint.clone()), |rows| joint.constrain(rows, &values))
}

/// The `rows` that any of `parts` have, each on its own part's unknowns.
fn placed(parts: &[&Gaussian], rows: fn(&Gaussian) -> Option<&Csr>) -> Option<Csr> {
    let (mut n, mut columns) = (0, Vec::new());
    for part in parts {
        columns.extend(rows(part).map(|rows| (n, rows.transpose())));
        n += part.size();
    }
    let blocks: Vec<_> = columns.iter().map(|(first, matrix)| (*first, matrix)).collect();
    (!blocks.is_empty()).then(|| join(&blocks, n).transpose())
}

impl Prior {
    /// The block-diagonal prior of independent `parts`. Call it inside a runtime's job.
    pub fn stack(parts: Vec<Self>) -> Result<Self> {
        require!(!parts.is_empty(), "there is nothing to stack");
        let (mut n, mut blocks, mut flat) = (0, Vec::new(), Vec::new());
        for part in &parts {
            blocks.push((n, &part.precision));
            flat.extend(part.null_space.as_ref().map(|columns| (n, columns)));
            n += part.size();
        }
        check_size("the stack", n as f64, 0.0)?;
        let (precision, null_space) = (join(&blocks, n), (!flat.is_empty()).then(|| join(&flat, n)));
        let has_root = parts.iter().any(|part| part.root.is_some());
        Ok(Self { precision, null_space, root: has_root.then(|| Arc::new(StackRoot(parts)) as _) })
    }
}

/// Matrices side by side in one of `rows` rows, each from its own first row down. First rows must not decrease, nor
/// last rows.
pub(super) fn join(blocks: &[(usize, &Csr)], rows: usize) -> Csr {
    let mut first_columns = vec![0];
    blocks.iter().for_each(|block| first_columns.push(first_columns[first_columns.len() - 1] + block.1.cols()));
    let crossing = |row: usize| {
        blocks.partition_point(|block| block.0 + block.1.rows() <= row)..blocks.partition_point(|block| block.0 <= row)
    };
    Csr::from_rows(
        rows,
        first_columns[blocks.len()],
        |row| crossing(row).map(|k| blocks[k].1.row_len(row - blocks[k].0)).sum(),
        || (),
        |(), row, out| {
            for k in crossing(row) {
                let entries = blocks[k].1.entries(row - blocks[k].0);
                entries.for_each(|(column, value)| out.push((first_columns[k] + column) as u32, value));
            }
        },
    )
}

/// Draws each part in its own way.
struct StackRoot(Vec<Prior>);

impl Root for StackRoot {
    fn load(&self, options: &Options, watch: &Watch) -> Result<Option<LoadedRoot>> {
        let parts: Vec<Part> = self.0.iter().map(|part| Part::new(part, options, watch)).collect::<Result<_>>()?;
        let error = parts.iter().map(|part| part.report.covariance_error).fold(0.0, f64::max);
        let method = parts.iter().max_by_key(|part| part.size()).map_or(options.method, |part| part.report.method);
        loaded(OnHost(Stacked(parts)), Order::NATURAL, method, error, options)
    }

    fn variances(&self, options: &Options, watch: &Watch) -> Result<Option<Vec<f64>>> {
        let each: Option<Vec<_>> = self.0.iter().map(|part| part.variances(options, watch)).collect::<Result<_>>()?;
        Ok(each.map(|each| each.concat()))
    }

    fn log_determinant(&self, options: &Options, watch: &Watch) -> Result<Option<f64>> {
        self.0.iter().map(|part| Ok(part.log_determinant(options, watch)?.map(|found| found.0))).sum()
    }
}

struct Stacked(Vec<Part>);

impl Stacked {
    /// Replaces each part's share of the vectors by what `job` makes of it.
    fn for_each_part(&self, vectors: &mut [f64], job: impl Fn(usize, &mut [f64]) -> Result<()>) -> Result<()> {
        let (n, mut first) = (self.0.iter().map(Part::size).sum(), 0);
        for (index, size) in self.0.iter().map(Part::size).enumerate() {
            let mut shares = memory::reserved(vectors.len() / n * size);
            vectors.chunks(n).for_each(|vector| shares.extend(&vector[first..][..size]));
            job(index, &mut shares)?;
            for (vector, share) in vectors.chunks_mut(n).zip(shares.chunks(size)) {
                vector[first..][..size].copy_from_slice(share);
            }
            first += size;
        }
        Ok(())
    }
}

impl HostCovariance for Stacked {
    fn draw(&self, noise: Noise, width: usize, vectors: &mut [f64], scratch: &Scratch) -> Result<()> {
        self.for_each_part(vectors, |index, shares| {
            self.0[index].draw(noise.child(index as u64), width, shares, scratch)
        })
    }

    fn multiply(&self, vectors: &mut [f64], scratch: &Scratch) -> Result<()> {
        self.for_each_part(vectors, |index, shares| self.0[index].multiply(shares, scratch))
    }
}
