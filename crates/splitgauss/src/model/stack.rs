//! Independent Gaussians, end to end.

use std::sync::Arc;

use super::check_size;
use super::prior::Prior;
use super::root::{HostCovariance, OnHost, Part, loaded};
use crate::backend::Scratch;
use crate::error::require;
use crate::gaussian::{Gaussian, LoadedRoot, Options, Root};
use crate::noise::Noise;
use crate::runtime::{Watch, memory};
use crate::sparse::{Csr, Order, RowWriter};
use crate::{Error, Result};

/// The joint Gaussian of independent `parts`, whose unknowns follow each other. Each keeps its mean, its null space,
/// its observations and its constraints.
pub fn stack(parts: &[&Gaussian], options: &Options) -> Result<Gaussian> {
    require!(!parts.is_empty(), "there is nothing to stack");
    check_size("the stack", parts.iter().map(|part| part.size() as f64).sum(), 0.0)?;
    // This sets up the parts that have been observed, which settles whether their priors' roots still serve.
    let mean = mean(parts)?;
    let (mut joint, dense, constraints) = options.runtime.run(|watch| {
        let sparse: Vec<_> = parts.iter().map(|part| part.sparse_part(watch)).collect::<Result<_>>()?;
        let sparse: Vec<_> = sparse
            .into_iter()
            .collect::<Option<_>>()
            .ok_or_else(|| Error::Input("stack needs each part's entries, not an operator".into()))?;
        let precision = placed(parts, |part| part.precision().sparse().map(|matrix| &***matrix));
        let has_root = sparse.iter().any(|part| part.root().is_some() || part.observed_since_root().is_some());
        let prior = Prior {
            precision: precision.expect("every part has entries"),
            flat: placed(parts, Gaussian::given_null_rows),
            root: has_root.then(|| Arc::new(StackRoot(sparse)) as _),
        };
        // Data that equal what the mean predicts leave it where it is.
        let dense = placed(parts, |part| part.precision().low_rank())
            .map(|rows| (mean.as_ref().map_or_else(|| vec![0.0; rows.rows()], |mean| rows.apply(mean)), rows));
        let joint = prior.trusted(options)?.with_mean(mean);
        Ok((joint, dense, placed(parts, |part| part.constraints().map(|given| given.0))))
    })?;
    if let Some((predicted, rows)) = dense {
        joint = joint.observe(rows, &predicted, &[1.0])?;
    }
    let Some(rows) = constraints else { return Ok(joint) };
    let values = parts.iter().filter_map(|part| part.constraints()).flat_map(|given| given.1);
    joint.constrain(rows, &values.copied().collect::<Vec<_>>())
}

/// The means of `parts`, end to end, unless all are zero.
fn mean(parts: &[&Gaussian]) -> Result<Option<Vec<f64>>> {
    if parts.iter().all(|part| part.given_mean().or(part.shift()).is_none()) {
        return Ok(None);
    }
    let mut mean = Vec::new();
    for part in parts {
        match (part.given_mean(), part.shift()) {
            (Some(known), _) => mean.extend(known),
            (None, Some(_)) => mean.extend(part.mean()?),
            (None, None) => mean.resize(mean.len() + part.size(), 0.0),
        }
    }
    Ok(mean.iter().any(|&value| value != 0.0).then_some(mean))
}

/// The `rows` that any of `parts` have, each on its own part's unknowns.
fn placed(parts: &[&Gaussian], rows: fn(&Gaussian) -> Option<&Csr>) -> Option<Csr> {
    // Each block's first row, first column and entries.
    let (mut blocks, mut height, mut width) = (Vec::new(), 0, 0);
    for part in parts {
        if let Some(rows) = rows(part) {
            blocks.push((height, width as u32, rows));
            height += rows.rows();
        }
        width += part.size();
    }
    let source = |row: usize| {
        let (first_row, first_column, rows) = blocks[blocks.partition_point(|block| block.0 <= row) - 1];
        (first_column, rows.row(row - first_row))
    };
    let fill = |_: &mut (), row: usize, out: &mut RowWriter| {
        let (first_column, (columns, values)) = source(row);
        out.push_all(columns.iter().map(|column| first_column + column).zip(values.iter().copied()));
    };
    (!blocks.is_empty()).then(|| Csr::from_rows(height, width, |row| source(row).1.0.len(), || (), fill))
}

/// Draws each part in its own way.
struct StackRoot(Vec<Gaussian>);

impl Root for StackRoot {
    fn load(&self, options: &Options, watch: &Watch) -> Result<Option<LoadedRoot>> {
        let parts: Vec<Part> = self.0.iter().map(|part| Part::new(part, options, watch)).collect::<Result<_>>()?;
        let error = parts.iter().map(|part| part.report.covariance_error).fold(0.0, f64::max);
        let method = parts.iter().max_by_key(|part| part.size()).map_or(options.method, |part| part.report.method);
        loaded(OnHost(Stacked(parts)), Order::NATURAL, method, error, options)
    }

    fn variances(&self, options: &Options, watch: &Watch) -> Result<Option<Vec<f64>>> {
        let each: Option<Vec<_>> =
            self.0.iter().map(|part| Part::variances(part, options, watch)).collect::<Result<_>>()?;
        Ok(each.map(|each| each.concat()))
    }

    fn log_determinant(&self, options: &Options, watch: &Watch) -> Result<Option<f64>> {
        self.0.iter().map(|part| Part::log_determinant(part, options, watch)).sum()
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
