//! A run between two iterations after warm-up, with all that it needs to go on to the same bits.
//!
//! As bytes it is a magic line, then little-endian words: the version, the fields in order with a length
//! before each array, and a checksum.

use std::ops::Range;
use std::sync::Arc;

use super::chains::Pace;
use super::{Sampler, Step, Target};
use crate::backend::Expansion;
use crate::error::require;
use crate::noise::Stream;
use crate::sparse::Csr;
use crate::sparse::vector::dot;
use crate::{Error, Method, Result};

const MAGIC: &[u8; 24] = b"splitgauss checkpoint\n\0\0";
const VERSION: u64 = 1;
const METHODS: [Method; 5] = [Method::Cholesky, Method::Multigrid, Method::Ssor, Method::Langevin, Method::Splitting];

/// The state of some chains of a run. [`Sampler::resume`] continues them.
#[derive(Clone, Debug, PartialEq)]
pub struct Checkpoint {
    pub(super) stream: Stream,
    /// Of the target and the settings.
    pub(super) fingerprint: u64,
    pub(super) warmup: usize,
    pub(super) pace: Pace,
    pub(super) reference: Option<Reference>,
    /// The ways between modes.
    pub(super) leaps: Vec<Vec<f64>>,
    pub(super) kept: Vec<usize>,
    /// The number of the first chain.
    pub(super) first: usize,
    pub(super) chains: Vec<Chain>,
}

/// What makes the Gaussian that warm-up fitted.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Reference {
    pub expansions: Arc<[Expansion]>,
    pub expected_draws: u64,
    pub method: Method,
}

/// One chain. Its vectors are centred, and in the caller's numbering.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Chain {
    /// Its iterations, warm-up included.
    pub done: u64,
    /// The potential at its position, by which a likelihood that cannot be compared is recognised.
    pub potential: f64,
    /// Its position, and then whatever else its kernel remembers.
    pub state: Vec<f64>,
    /// Each unknown's mean, and then its sum of squared deviations. Empty before the first draw.
    pub tallies: Vec<f64>,
    pub draws: Vec<f64>,
    /// For each draw that has begun.
    pub accepted: Vec<f64>,
    pub diverging: Vec<bool>,
}

impl Checkpoint {
    /// The stream that the run was given.
    pub fn stream(&self) -> Stream {
        self.stream
    }

    /// The numbers of its chains.
    pub fn chains(&self) -> Range<usize> {
        self.first..self.first + self.chains.len()
    }

    /// These chains alone. Resumed, they make the draws that they would make beside the others, up to rounding.
    pub fn select(&self, chains: Range<usize>) -> Result<Self> {
        let own = self.chains();
        require!(
            own.start <= chains.start && chains.start < chains.end && chains.end <= own.end,
            "the checkpoint holds chains {own:?}, not {chains:?}"
        );
        let (reference, kept) = (self.reference.clone(), self.kept.clone());
        let selected = self.chains[chains.start - self.first..chains.end - self.first].to_vec();
        Ok(Self { reference, leaps: self.leaps.clone(), kept, first: chains.start, chains: selected, ..*self })
    }

    /// Its stored form, which every later release reads.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut out = Writer(MAGIC.to_vec());
        let Pace { step: Step { size, count }, varies } = self.pace;
        out.words([VERSION].into_iter().chain(self.stream.to_words()).chain([self.fingerprint, size.to_bits()]));
        out.words([count, varies.into(), self.warmup, self.first, self.chains.len()].map(|count| count as u64));
        out.array(self.kept.iter().map(|&unknown| unknown as u64));
        let terms = self.reference.iter().flat_map(|reference| &*reference.expansions);
        out.reals(&terms.flat_map(|term| [term.centre, term.slope, term.curvature]).collect::<Vec<_>>());
        if let Some(Reference { expected_draws, method, .. }) = &self.reference {
            out.words([*expected_draws, METHODS.iter().take_while(|other| *other != method).count() as u64]);
        }
        out.words([self.leaps.len() as u64]);
        self.leaps.iter().for_each(|way| out.reals(way));
        for chain in &self.chains {
            out.words([chain.done, chain.potential.to_bits()]);
            [&chain.state, &chain.tallies, &chain.draws, &chain.accepted]
                .into_iter()
                .for_each(|array| out.reals(array));
            out.array(chain.diverging.iter().map(|&diverged| diverged.into()));
        }
        out.words([checksum(&out.0)]);
        out.0
    }

    /// Reads the stored form.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        require!(bytes.starts_with(MAGIC), "this is not a checkpoint of splitgauss");
        let mut words = Reader(bytes[MAGIC.len()..].as_chunks().0);
        let [version] = words.words()?;
        require!(version <= VERSION, "this checkpoint was written in format {version} by a later splitgauss");
        let (body, sum) = bytes.split_last_chunk().ok_or_else(damaged)?;
        if checksum(body) != u64::from_le_bytes(*sum) {
            return Err(damaged());
        }
        let [key, tag, fingerprint, size] = words.words()?;
        let [count, varies, warmup, first, chains] = words.words()?.map(|word| word as usize);
        let kept = words.array(|unknown| unknown as usize)?;
        let terms = words.array(f64::from_bits)?;
        let mut reference = None;
        if !terms.is_empty() {
            let [expected_draws, method] = words.words()?;
            let term = |&[centre, slope, curvature]: &[f64; 3]| Expansion { centre, slope, curvature };
            let (expansions, method) = (terms.as_chunks().0.iter().map(term).collect(), METHODS.get(method as usize));
            reference = Some(Reference { expansions, expected_draws, method: *method.ok_or_else(damaged)? });
        }
        let [leaps] = words.words()?;
        let leaps = (0..leaps).map(|_| words.array(f64::from_bits)).collect::<Result<_>>()?;
        let chains = (0..chains).map(|_| words.chain()).collect::<Result<Vec<_>>>()?;
        let pace = Pace { step: Step { size: f64::from_bits(size), count }, varies: varies > 0 };
        if chains.is_empty() || count == 0 || chains.iter().any(|chain| chain.done < warmup as u64) {
            return Err(damaged());
        }
        let stream = Stream::from_words([key, tag]);
        Ok(Self { stream, fingerprint, warmup, pace, reference, leaps, kept, first, chains })
    }
}

pub(super) fn damaged() -> Error {
    Error::Input("the checkpoint is damaged or cut short".into())
}

struct Writer(Vec<u8>);

impl Writer {
    fn words(&mut self, words: impl IntoIterator<Item = u64>) {
        words.into_iter().for_each(|word| self.0.extend(word.to_le_bytes()));
    }

    fn array(&mut self, words: impl ExactSizeIterator<Item = u64>) {
        self.words([words.len() as u64].into_iter().chain(words));
    }

    fn reals(&mut self, values: &[f64]) {
        self.array(values.iter().map(|value| value.to_bits()));
    }
}

struct Reader<'a>(&'a [[u8; 8]]);

impl Reader<'_> {
    fn words<const N: usize>(&mut self) -> Result<[u64; N]> {
        let words = self.0.split_off(..N).ok_or_else(damaged)?;
        Ok(std::array::from_fn(|at| u64::from_le_bytes(words[at])))
    }

    fn array<T>(&mut self, convert: impl Fn(u64) -> T) -> Result<Vec<T>> {
        let [length] = self.words()?;
        let words = self.0.split_off(..length as usize).ok_or_else(damaged)?;
        Ok(words.iter().map(|&word| convert(u64::from_le_bytes(word))).collect())
    }

    fn chain(&mut self) -> Result<Chain> {
        let [done, potential] = self.words()?;
        let mut reals = || self.array(f64::from_bits);
        let (state, tallies, draws, accepted) = (reals()?, reals()?, reals()?, reals()?);
        let diverging = self.array(|word| word > 0)?;
        Ok(Chain { done, potential: f64::from_bits(potential), state, tallies, draws, accepted, diverging })
    }
}

/// A hash that no release of the compiler changes.
struct Digest(u64);

impl Digest {
    fn add(&mut self, words: impl IntoIterator<Item = u64>) {
        for word in words.into_iter().chain([u64::MAX]) {
            let product = (self.0 ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15);
            self.0 = product ^ product >> 29;
        }
    }

    fn add_reals(&mut self, values: &[f64]) {
        self.add(values.iter().map(|value| value.to_bits()));
    }

    fn add_matrix(&mut self, matrix: &Csr) {
        self.add(matrix.triplets().flat_map(|(i, j, value)| [(i as u64) << 32 | j as u64, value.to_bits()]));
    }
}

fn checksum(bytes: &[u8]) -> u64 {
    let mut digest = Digest(bytes.len() as u64);
    digest.add(bytes.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word)));
    digest.0
}

/// Tells apart targets, and the settings that warm-up has built in.
pub(super) fn fingerprint(sampler: &Sampler, target: Target) -> Result<u64> {
    let gaussian = target.posterior().map_or(target.reference(), |posterior| posterior.prior());
    let (mut digest, kernel) = (Digest(gaussian.size() as u64), sampler.kernel.as_ref());
    digest.add([sampler.thin as u64, sampler.target_accept.map_or(0, f64::to_bits)]);
    if let Some(kernel) = kernel {
        let names = (kernel.proposal, kernel.preconditioner.as_ref().map(ToString::to_string).unwrap_or_default());
        digest.add(format!("{} {}", names.0, names.1).bytes().map(u64::from));
        digest.add_reals(
            &[kernel.step_size, kernel.n_steps.map(|count| count as f64), kernel.jitter].map(|set| set.unwrap_or(-1.0)),
        );
    }
    let (precision, constraints) = (gaussian.precision(), gaussian.constraints());
    let sparse = precision.sparse().map(|matrix| -> &Csr { matrix });
    let design = target.posterior().map(|posterior| posterior.design());
    if !precision.matrix_free().is_empty() {
        // An operator is known by one product, to fewer digits than its own rounding could change.
        let probe: Vec<f64> = (0..gaussian.size()).map(|at| Stream::from_key(0).uniform(at as u64)).collect();
        digest.add([(dot(&probe, &precision.apply(&probe)?) as f32).to_bits().into()]);
    }
    [sparse, precision.low_rank(), gaussian.null_space()?.as_ref(), constraints.map(|given| given.0), design]
        .into_iter()
        .flatten()
        .for_each(|matrix| digest.add_matrix(matrix));
    let offset = target.posterior().map(|posterior| posterior.offset());
    for vector in [gaussian.shift(), gaussian.given_mean(), constraints.map(|given| given.1), offset] {
        digest.add_reals(vector.unwrap_or_default());
    }
    if let Some(observations) = target.posterior().and_then(|posterior| posterior.likelihood().observations()) {
        let parameters = observations.parameters();
        digest.add([observations.family() as u64, parameters.scale.to_bits(), parameters.dof.to_bits()]);
        digest.add_reals(observations.y());
        digest.add(observations.data().iter().map(|datum| datum.size.to_bits()));
    }
    Ok(digest.0)
}
