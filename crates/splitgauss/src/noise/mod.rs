//! Counter-based normals: each is a function of its address, so no thread or batch can change it.
//!
//! An address is a [`Stream`] (the seed, and a path through iterations, levels and passes), a draw
//! number and a row.

mod normal;
mod philox;
mod seed;
mod units;

pub use seed::Seed;
pub use units::UnitNoise;

use crate::runtime::memory;
use crate::runtime::simd::InstructionSet;
use philox::philox;

/// Rows come in fours, so a group's number never has this bit: it marks counters used for other things.
const NOT_A_ROW: u32 = 1 << 31;

/// A family of random numbers, independent of every other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Stream {
    key: [u32; 2],
    tag: u32,
}

impl Stream {
    /// The stream with this key, which should be random bits. Small numbers go through [`Seed`].
    pub fn from_key(key: u64) -> Self {
        Self { key: [key as u32, (key >> 32) as u32], tag: 0 }
    }

    /// What a stored form holds of it.
    pub(crate) fn to_words(self) -> [u64; 2] {
        [u64::from(self.key[1]) << 32 | u64::from(self.key[0]), self.tag.into()]
    }

    /// The reverse of [`Stream::to_words`].
    pub(crate) fn from_words([key, tag]: [u64; 2]) -> Self {
        Self { tag: tag as u32, ..Self::from_key(key) }
    }

    /// The sub-stream with this number.
    pub fn child(self, index: u64) -> Self {
        let [a, b, tag, _] = philox([NOT_A_ROW, index as u32, (index >> 32) as u32, self.tag], self.key);
        Self { key: [a, b], tag }
    }

    /// A uniform number in (0, 1) for one draw or chain.
    pub fn uniform(self, draw: u64) -> f64 {
        let [a, b, ..] = philox([NOT_A_ROW + 1, draw as u32, (draw >> 32) as u32, self.tag], self.key);
        normal::open_unit::<52>(u64::from(a) << 32 | u64::from(b))
    }
}

/// The numbers behind a [`Noise`]. Philox4x32-10 with this key turns (a row or a group of rows, the two halves of a
/// draw number, the tag) into its bits.
#[derive(Clone, Copy, Debug, Default)]
pub struct Counter {
    /// The key.
    pub key: [u32; 2],
    /// The last word of every counter.
    pub tag: u32,
    /// The draw of a block's first column.
    pub first_draw: u64,
    /// What each standard normal is multiplied by.
    pub deviation: f64,
}

/// Standard normals that depend only on `number`, so that a set-up which uses them depends on its input alone.
pub(crate) fn probe(length: usize, number: u64) -> Vec<f64> {
    let mut normals = memory::zeroed(length);
    Noise::new(Stream::from_key(0x6f70_6572_6174_6f72), number).fill(InstructionSet::best(), 0, 1, &mut normals);
    normals
}

#[derive(Clone, Copy, Debug)]
enum Source<'a> {
    Counter,
    Units(&'a UnitNoise),
}

/// The noise that turns a solver into a sampler. Column c of a block gets that of draw `first_draw + c`.
///
/// A routine that needs noise twice must hand each use its own [`Noise::child`].
#[derive(Clone, Copy, Debug)]
pub struct Noise<'a> {
    source: Source<'a>,
    stream: Stream,
    first_draw: u64,
    deviation: f64,
}

impl<'a> Noise<'a> {
    /// No noise: the solver.
    pub const OFF: Self =
        Self { source: Source::Counter, stream: Stream { key: [0; 2], tag: 0 }, first_draw: 0, deviation: 0.0 };

    /// Standard normals for the draws from `first_draw` on.
    pub fn new(stream: impl Into<Stream>, first_draw: u64) -> Self {
        Self { source: Source::Counter, stream: stream.into(), first_draw, deviation: 1.0 }
    }

    /// Unit vectors in place of normals, for exact tests.
    pub fn units(units: &'a UnitNoise, first_draw: u64) -> Self {
        Self { source: Source::Units(units), ..Self::new(Stream::from_key(0), first_draw) }
    }

    /// Noise that is independent of this and of its other children.
    pub fn child(self, index: u64) -> Self {
        if self.is_off() { self } else { Self { stream: self.stream.child(index), ..self } }
    }

    /// The same noise with its variance multiplied by `factor`.
    pub fn scaled(self, factor: f64) -> Self {
        debug_assert!(factor >= 0.0, "a variance of {factor}");
        Self { deviation: self.deviation * factor.sqrt(), ..self }
    }

    /// Whether every value is zero.
    pub fn is_off(&self) -> bool {
        self.deviation == 0.0
    }

    /// What a device needs to make this noise itself. Unit vectors have no such thing, and come from [`Noise::fill`].
    pub fn counter(&self) -> Option<Counter> {
        let (Stream { key, tag }, first_draw, deviation) = (self.stream, self.first_draw, self.deviation);
        matches!(self.source, Source::Counter).then_some(Counter { key, tag, first_draw, deviation })
    }

    /// Writes the noise of consecutive rows, `width` draws to a row. `width` is 1, 4, 8 or 16.
    pub fn fill(&self, simd: InstructionSet, first_row: usize, width: usize, out: &mut [f64]) {
        match self.source {
            _ if self.is_off() => out.fill(0.0),
            Source::Counter => simd.run(normal::Fill { noise: self, first_row, width, out }),
            Source::Units(units) => units.fill(self, first_row, width, out),
        }
    }
}
