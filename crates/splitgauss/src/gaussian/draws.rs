//! Independent draws: each is a run of its own from the mean, on the noise of its number.

use std::sync::Mutex;

use rayon::prelude::*;

use super::builder::check_vectors;
use super::route::Analysis;
use super::{Gaussian, Prepared};
use crate::backend::{Block, Scratch};
use crate::error::require;
use crate::noise::{Noise, Stream};
use crate::runtime::{Watch, memory};
use crate::sparse::Order;
use crate::splitting::Scheme;
use crate::{Error, Result};

/// Batches run at once, each with scratch of its own, while their blocks hold no more elements than this in all.
/// Larger ones have tiles enough to share.
const CONCURRENT_ELEMENTS: usize = 1 << 23;

impl Gaussian {
    /// Draws 0 to `count` − 1 of a stream, laid end to end.
    pub fn sample(&self, count: usize, stream: impl Into<Stream>) -> Result<Vec<f64>> {
        let mut draws = self.room_for(count)?;
        self.sample_into(&mut draws, stream, 0)?;
        Ok(draws)
    }

    /// Zeros for `count` draws, or an error if they do not fit in memory.
    pub fn room_for(&self, count: usize) -> Result<Vec<f64>> {
        memory::ensure_fits(8.0 * count as f64 * self.size() as f64, &format!("holding {count} draws"))?;
        Ok(memory::zeroed(count * self.size()))
    }

    /// Fills `out` with the draws of a stream from number `start` on.
    pub fn sample_into(&self, out: &mut [f64], stream: impl Into<Stream>, start: u64) -> Result<()> {
        let (n, stream) = (self.size(), stream.into());
        require!(out.len().is_multiple_of(n), "the output holds {} numbers, and each draw has {n}", out.len());
        check_range(start, (out.len() / n) as u64)?;
        self.run(|prepared, watch| {
            watch.begin("drawing", (out.len() / n) as u64);
            Batches::new(self, prepared, watch).fill(None, out, stream, start)
        })
    }

    /// Hands `count` draws from number `start` on to `sink`, a few at a time and in order, holding no more.
    pub fn sample_each<E: From<Error> + Send>(
        &self,
        count: u64,
        stream: impl Into<Stream>,
        start: u64,
        mut sink: impl FnMut(&[f64]) -> Result<(), E> + Send,
    ) -> Result<(), E> {
        let (n, stream) = (self.size(), stream.into());
        check_range(start, count)?;
        self.run(|prepared, watch| {
            watch.begin("drawing", count);
            let mut batches = Batches::new(self, prepared, watch);
            let held =
                ((CONCURRENT_ELEMENTS / 4 / n).max(1) * batches.scratches.len()).next_multiple_of(batches.columns);
            let mut buffer = self.room_for(count.min(held as u64) as usize)?;
            for first in (0..count).step_by(held) {
                let draws = &mut buffer[..(count - first).min(held as u64) as usize * n];
                batches.fill(None, draws, stream, start + first)?;
                if let Err(error) = sink(draws) {
                    return Ok(Err(error));
                }
            }
            Ok(Ok(()))
        })?
    }

    /// As [`Gaussian::sample_each`], with the draws left on the device and the mean not yet added.
    /// `sink` is given a block, the number of its columns that are wanted, and the order of its rows.
    pub fn sample_blocks(
        &self,
        count: u64,
        stream: impl Into<Stream>,
        start: u64,
        mut sink: impl FnMut(&Block, usize, &Order) -> Result<()> + Send,
    ) -> Result<()> {
        let stream = stream.into();
        check_range(start, count)?;
        self.run(|prepared, watch| {
            watch.begin("drawing", count);
            let (batches, engine) = (Batches::new(self, prepared, watch), &prepared.engine);
            batches.spans(count).try_for_each(|(first, columns)| {
                let mut block = batches.scratches[0].holding(self.size(), columns)?;
                engine.draw(None, Noise::new(stream, start + first), &mut block, &batches.scratches[0])?;
                watch.advance(columns as u64);
                sink(&block, columns, &engine.route.order)
            })
        })
    }

    /// The run that [`Gaussian::sample`] makes, started from each of the vectors laid end to end in `x`
    /// in place of the mean. It leaves the Gaussian exactly invariant, given a fresh `stream` each time.
    pub fn step(&self, x: &[f64], stream: impl Into<Stream>) -> Result<Vec<f64>> {
        check_vectors("x", x, self.size())?;
        let (mut out, stream) = (self.room_for(x.len() / self.size())?, stream.into());
        self.run(|prepared, watch| Batches::new(self, prepared, watch).fill(Some(x), &mut out, stream, 0))?;
        Ok(out)
    }

    /// Whether its work may run a caller's functions, which need not be safe to call twice at once.
    pub(crate) fn calls_back(&self) -> bool {
        self.system.is_matrix_free() || matches!(self.options.scheme(), Some(Scheme::Custom(_)))
    }
}

pub(super) fn check_range(start: u64, count: u64) -> Result<()> {
    require!(start.checked_add(count).is_some(), "{count} draws from number {start} on would pass 2^64");
    Ok(())
}

pub(super) struct Batches<'a> {
    prepared: &'a Prepared,
    columns: usize,
    /// Whether a block's spare columns would cost a caller's products.
    is_padding_dear: bool,
    pub scratches: Vec<Scratch<'a>>,
}

impl<'a> Batches<'a> {
    pub fn new(gaussian: &'a Gaussian, prepared: &'a Prepared, watch: &'a Watch) -> Self {
        Self::with_rows(gaussian, prepared, watch, gaussian.size())
    }

    /// For a job whose tallest block has this many `rows`.
    pub fn with_rows(gaussian: &'a Gaussian, prepared: &'a Prepared, watch: &'a Watch, rows: usize) -> Self {
        let (engine, options) = (&prepared.engine, &gaussian.options);
        // These draws treat all columns alike, as a wide block needs.
        let is_uniform = matches!(engine.route.analysis, Some(Analysis::Multigrid(..) | Analysis::Ssor(_)));
        let wide = options.backend.wide_columns(rows).filter(|_| is_uniform);
        let columns = wide.unwrap_or_else(|| engine.columns(options));
        let at_once = (CONCURRENT_ELEMENTS / (columns * gaussian.size())).clamp(1, rayon::current_num_threads());
        let is_padding_dear = gaussian.calls_back();
        let at_once = if is_padding_dear { 1 } else { at_once };
        let scratches = (0..at_once).map(|_| Scratch::new(&gaussian.options.backend, watch)).collect();
        Self { prepared, columns, is_padding_dear, scratches }
    }

    /// The first draw and the number of draws of each batch. They depend on `count` alone, so threads change no bit.
    pub fn spans(&self, count: u64) -> impl Iterator<Item = (u64, usize)> + Send + use<> {
        let (columns, is_padding_dear) = (self.columns as u64, self.is_padding_dear);
        let whole = if is_padding_dear { count - count % columns } else { count };
        let blocks = (0..whole).step_by(self.columns).map(move |first| (first, columns.min(count - first) as usize));
        blocks.chain((whole..count).map(|first| (first, 1)))
    }

    fn fill(&mut self, from: Option<&[f64]>, mut out: &mut [f64], stream: Stream, start: u64) -> Result<()> {
        let (prepared, n) = (self.prepared, self.prepared.engine.size());
        let workers = self.scratches.len().min(out.len().div_ceil(self.columns * n));
        let spans = self.spans((out.len() / n) as u64);
        let queue = Mutex::new(spans.filter_map(|(first, count)| Some((first, out.split_off_mut(..count * n)?))));
        let next = || queue.lock().ok().and_then(|mut queue| queue.next());
        self.scratches[..workers].par_iter_mut().with_max_len(1).try_for_each(|scratch| {
            std::iter::from_fn(next).try_for_each(|(first, out)| {
                let from = from.map(|from| &from[first as usize * n..][..out.len()]);
                prepared.run_batch(from, out, Noise::new(stream, start + first), scratch)
            })
        })
    }
}

impl Prepared {
    fn run_batch(&self, from: Option<&[f64]>, out: &mut [f64], noise: Noise, scratch: &Scratch) -> Result<()> {
        let (n, route, mean) = (self.engine.size(), &self.engine.route, Some(&self.mean[..]));
        let start = from.map(|from| scratch.upload(n, from, &route.order, mean)).transpose()?;
        let mut block = scratch.holding(n, out.len() / n)?;
        self.engine.draw(start, noise, &mut block, scratch)?;
        block.download(0, out, &route.order, mean);
        scratch.watch().advance((out.len() / n) as u64);
        Ok(())
    }
}
