//! The instruction set, chosen at run time.
//!
//! A kernel is plain Rust over small arrays. [`InstructionSet::run`] compiles it once for each set,
//! which works only if everything in its hot loop is `#[inline(always)]`.

/// A loop to be compiled for each instruction set.
pub trait Kernel {
    /// What the loop returns.
    type Output;

    /// Runs the loop. `FMA` says whether a fused multiply-add is one instruction: see [`mul_add`].
    fn run<const FMA: bool>(self) -> Self::Output;
}

/// `a * b + c`, fused where that is fast.
#[inline(always)]
pub fn mul_add<const FMA: bool>(a: f64, b: f64, c: f64) -> f64 {
    if FMA { a.mul_add(b, c) } else { a * b + c }
}

/// Asks for the cache line at `address`, which need not be valid: into the first-level cache if `SOON`, else the second.
#[inline(always)]
#[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
pub fn prefetch<const SOON: bool>(address: *const impl Sized) {
    // SAFETY: a prefetch never faults, and every x86-64 processor has it.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _MM_HINT_T1, _mm_prefetch};
        if SOON { _mm_prefetch::<_MM_HINT_T0>(address.cast()) } else { _mm_prefetch::<_MM_HINT_T1>(address.cast()) }
    }
}

/// Runs a loop with the best vector instructions. Mark the closure `#[inline(always)]`.
#[inline]
pub fn vectorised<T>(job: impl FnOnce() -> T) -> T {
    struct Job<F>(F);
    impl<T, F: FnOnce() -> T> Kernel for Job<F> {
        type Output = T;

        #[inline(always)]
        fn run<const FMA: bool>(self) -> T {
            self.0()
        }
    }
    InstructionSet::best().run(Job(job))
}

/// Vector instructions that this machine is known to have.
#[derive(Clone, Copy, Debug)]
pub enum InstructionSet {
    /// What every processor of the target architecture has: SSE2 or NEON.
    Baseline,
    /// AVX2 with FMA.
    #[cfg(target_arch = "x86_64")]
    Avx2(pulp::x86::V3),
    /// AVX-512.
    #[cfg(target_arch = "x86_64")]
    Avx512(pulp::x86::V4),
}

impl InstructionSet {
    /// Every set that this machine has, narrowest first.
    pub fn available() -> impl Iterator<Item = Self> {
        #[cfg(target_arch = "x86_64")]
        let wider = [pulp::x86::V3::try_new().map(Self::Avx2), pulp::x86::V4::try_new().map(Self::Avx512)];
        #[cfg(not(target_arch = "x86_64"))]
        let wider: [Option<Self>; 0] = [];
        std::iter::once(Self::Baseline).chain(wider.into_iter().flatten())
    }

    /// The widest set that this machine has.
    pub fn best() -> Self {
        Self::available().last().unwrap_or(Self::Baseline)
    }

    /// Runs `kernel` as compiled for this set.
    #[inline]
    pub fn run<K: Kernel>(self, kernel: K) -> K::Output {
        match self {
            Self::Baseline => kernel.run::<{ cfg!(target_arch = "aarch64") }>(),
            #[cfg(target_arch = "x86_64")]
            Self::Avx2(simd) => simd.vectorize(Fused(kernel)),
            #[cfg(target_arch = "x86_64")]
            Self::Avx512(simd) => simd.vectorize(Fused(kernel)),
        }
    }
}

#[cfg(target_arch = "x86_64")]
struct Fused<K>(K);

#[cfg(target_arch = "x86_64")]
impl<K: Kernel> pulp::NullaryFnOnce for Fused<K> {
    type Output = K::Output;

    #[inline(always)]
    fn call(self) -> K::Output {
        self.0.run::<true>()
    }
}
