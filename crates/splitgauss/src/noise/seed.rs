use super::{Noise, Stream};

/// A seed, which gives the same draws from Rust, Python and the command line.
///
/// Python takes a stream's key from a NumPy generator, so the key of a seed is the first output of
/// `numpy.random.default_rng(seed)`: O'Neill's seed sequence, feeding PCG64.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Seed(pub u64);

impl From<Seed> for Stream {
    fn from(seed: Seed) -> Self {
        Self::from_key(first_pcg64_output(spread(seed.0)))
    }
}

impl Noise<'_> {
    /// For noise that another generator makes: a seed for one column, and what to multiply its result by.
    pub fn seed(&self, column: usize) -> (u64, f64) {
        let [low, high] = self.stream.child(self.first_draw.wrapping_add(column as u64)).key;
        (u64::from(high) << 32 | u64::from(low), self.deviation)
    }
}

/// A multiplicative hash whose multiplier moves on with each use.
fn hasher(mut constant: u32, step: u32) -> impl FnMut(u32) -> u32 {
    move |word| {
        let masked = word ^ constant;
        constant = constant.wrapping_mul(step);
        let product = masked.wrapping_mul(constant);
        product ^ product >> 16
    }
}

/// The initial state and the increment of the generator.
fn spread(seed: u64) -> [u128; 2] {
    let mut hash = hasher(0x43b0_d7e5, 0x931e_8875);
    let mut pool = [seed as u32, (seed >> 32) as u32, 0, 0].map(&mut hash);
    for from in 0..4 {
        for to in (0..4).filter(|&to| to != from) {
            let mixed = pool[to].wrapping_mul(0xca01_f9dd).wrapping_sub(hash(pool[from]).wrapping_mul(0x4973_f715));
            pool[to] = mixed ^ mixed >> 16;
        }
    }
    let mut hash = hasher(0x8b51_f9dd, 0x58f3_8ded);
    [(); 2].map(|()| {
        let [a, b, c, d] = pool.map(&mut hash).map(u128::from);
        b << 96 | a << 64 | d << 32 | c
    })
}

fn first_pcg64_output([start, sequence]: [u128; 2]) -> u64 {
    let increment = sequence << 1 | 1;
    let step = |state: u128| state.wrapping_mul(0x2360_ed05_1fc6_5da4_4385_df64_9fcc_f645).wrapping_add(increment);
    let state = step(step(increment.wrapping_add(start)));
    ((state >> 64) as u64 ^ state as u64).rotate_right((state >> 122) as u32)
}
