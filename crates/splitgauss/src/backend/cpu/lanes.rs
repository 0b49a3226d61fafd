//! One row of a block as a value, and kernels written once for every width and instruction set.

use std::marker::PhantomData;
use std::ops::Range;

use crate::backend::Scalars;
use crate::runtime::simd::{InstructionSet, Kernel, mul_add, prefetch};
use crate::sparse::Csr;

/// A loop over rows of `W` columns. Whatever it calls in that loop must be `#[inline(always)]`.
pub(super) trait RowKernel: Sized {
    type Output;

    fn run<const W: usize, const FMA: bool>(self) -> Self::Output;

    #[inline]
    fn dispatch(self, simd: InstructionSet, width: usize) -> Self::Output {
        match width {
            1 => simd.run(AtWidth::<_, 1>(self)),
            4 => simd.run(AtWidth::<_, 4>(self)),
            8 => simd.run(AtWidth::<_, 8>(self)),
            16 => simd.run(AtWidth::<_, 16>(self)),
            _ => unreachable!("no block is {width} columns wide"),
        }
    }
}

struct AtWidth<K, const W: usize>(K);

impl<K: RowKernel, const W: usize> Kernel for AtWidth<K, W> {
    type Output = K::Output;

    #[inline(always)]
    fn run<const FMA: bool>(self) -> K::Output {
        self.0.run::<W, FMA>()
    }
}

/// One row of a block, in vector registers.
#[derive(Clone, Copy)]
pub(super) struct Lanes<const W: usize, const FMA: bool>(pub [f64; W]);

impl<const W: usize, const FMA: bool> Lanes<W, FMA> {
    pub const ZERO: Self = Self([0.0; W]);

    #[inline(always)]
    pub fn of(scalars: &Scalars) -> Self {
        Self::read(&scalars.0, 0)
    }

    #[inline(always)]
    pub fn read(values: &[f64], row: usize) -> Self {
        Self(values.as_chunks().0[row])
    }

    #[inline(always)]
    pub fn write(self, values: &mut [f64], row: usize) {
        values.as_chunks_mut().0[row] = self.0;
    }

    /// self + `a` · `x`, lane by lane.
    #[inline(always)]
    pub fn plus_product(mut self, a: Self, x: Self) -> Self {
        for lane in 0..W {
            self.0[lane] = mul_add::<FMA>(a.0[lane], x.0[lane], self.0[lane]);
        }
        self
    }

    /// self + `a` · `x`.
    #[inline(always)]
    pub fn plus_scaled(self, a: f64, x: Self) -> Self {
        self.plus_product(Self([a; W]), x)
    }

    #[inline(always)]
    pub fn plus(mut self, other: Self) -> Self {
        for lane in 0..W {
            self.0[lane] += other.0[lane];
        }
        self
    }

    #[inline(always)]
    pub fn times(mut self, other: Self) -> Self {
        for lane in 0..W {
            self.0[lane] *= other.0[lane];
        }
        self
    }

    #[inline(always)]
    pub fn scaled(self, a: f64) -> Self {
        self.times(Self([a; W]))
    }

    /// self + (row `row` of `matrix`) · `x`, taking the entries last to first if `REVERSED`.
    ///
    /// A sweep takes last the entry that it has only just written, so that the rest need not wait for it.
    ///
    /// # Safety
    /// `row` is a row of `matrix`, and those of `x` that it touches may be loaded.
    #[inline(always)]
    pub unsafe fn plus_row<const REVERSED: bool>(self, matrix: Entries, row: usize, x: Rows) -> Self {
        // SAFETY: the caller's promise.
        unsafe {
            let range = matrix.range(row);
            let (mut sum, mut left) = (self, range.end - range.start);
            macro_rules! add {
                ($sum:ident, $left:expr) => {{
                    let (column, value) =
                        matrix.entry(if REVERSED { range.start + $left - 1 } else { range.end - $left });
                    $sum = $sum.plus_scaled(value, x.load(column));
                }};
            }
            matrix.prefetch::<REVERSED>(range.start);
            if left > 4 {
                // One sum would wait on itself.
                let mut other = Self::ZERO;
                while left > 4 {
                    matrix.prefetch::<REVERSED>(range.start + left);
                    add!(other, left);
                    add!(sum, left - 1);
                    add!(other, left - 2);
                    add!(sum, left - 3);
                    left -= 4;
                }
                sum = sum.plus(other);
            }
            // Short rows are the rule, and a loop over them costs more than their arithmetic.
            for k in [4, 3, 2, 1] {
                if left >= k {
                    add!(sum, k);
                }
            }
            sum
        }
    }
}

/// A matrix's arrays, by value so that a kernel keeps them in registers.
#[derive(Clone, Copy)]
pub(super) struct Entries<'a> {
    pub starts: &'a [usize],
    pub columns: &'a [u32],
    pub values: &'a [f64],
}

impl<'a> Entries<'a> {
    #[inline(always)]
    pub fn of(matrix: &'a Csr) -> Self {
        Self { starts: matrix.starts(), columns: matrix.columns(), values: matrix.values() }
    }

    /// Asks for the entries some way past `at`. A pass has more streams than the processor follows by itself.
    #[inline(always)]
    pub fn prefetch<const REVERSED: bool>(self, at: usize) {
        const AHEAD: usize = 192;
        let at = if REVERSED { at.wrapping_sub(AHEAD) } else { at + AHEAD };
        prefetch::<true>(self.values.as_ptr().wrapping_add(at));
        prefetch::<true>(self.columns.as_ptr().wrapping_add(at));
    }

    /// Asks for the rows of `x` that this row's successors on its line will need. Each neighbouring line
    /// is a stream of its own, and gives a row about three entries.
    ///
    /// # Safety
    /// The matrix has this row.
    #[inline(always)]
    pub unsafe fn prefetch_along_lines<const W: usize, const REVERSED: bool>(self, row: usize, x: Rows) {
        if W == 1 {
            return;
        }
        let ahead = (64 / W as isize).min(8);
        // SAFETY: the caller's promise.
        for &column in self.columns[unsafe { self.range(row) }].iter().step_by(3) {
            let place = x.0.wrapping_offset((column as isize + if REVERSED { -ahead } else { ahead }) * W as isize);
            (0..W.div_ceil(8)).for_each(|line| prefetch::<true>(place.wrapping_add(8 * line)));
        }
    }

    /// # Safety
    /// The matrix has this row.
    #[inline(always)]
    pub unsafe fn range(self, row: usize) -> Range<usize> {
        // SAFETY: the caller's promise.
        unsafe { *self.starts.get_unchecked(row)..*self.starts.get_unchecked(row + 1) }
    }

    /// # Safety
    /// `at` is in the range of some row.
    #[inline(always)]
    pub unsafe fn entry(self, at: usize) -> (usize, f64) {
        // SAFETY: a `Csr` keeps its ranges within its entries.
        unsafe { (*self.columns.get_unchecked(at) as usize, *self.values.get_unchecked(at)) }
    }
}

/// A block's elements, shared by threads that agree not to write a row that another is using.
#[derive(Clone, Copy)]
pub(super) struct Rows<'a>(*mut f64, PhantomData<&'a [f64]>);

// SAFETY: every access is `unsafe`, and its caller rules out races.
unsafe impl Send for Rows<'_> {}
// SAFETY: as for `Send`.
unsafe impl Sync for Rows<'_> {}

impl<'a> Rows<'a> {
    /// Rows that are only loaded.
    pub fn reading(values: &'a [f64]) -> Self {
        Self(values.as_ptr().cast_mut(), PhantomData)
    }

    pub fn writing(values: &'a mut [f64]) -> Self {
        Self(values.as_mut_ptr(), PhantomData)
    }

    /// # Safety
    /// The block is `W` wide and has this row, which no other thread is writing.
    #[inline(always)]
    pub unsafe fn load<const W: usize, const FMA: bool>(self, row: usize) -> Lanes<W, FMA> {
        // SAFETY: the caller's promise.
        Lanes(unsafe { self.0.cast::<[f64; W]>().add(row).read() })
    }

    /// # Safety
    /// These rows came from [`Rows::writing`], are `W` wide and include `row`, which no other thread is using.
    #[inline(always)]
    pub unsafe fn store<const W: usize, const FMA: bool>(self, row: usize, value: Lanes<W, FMA>) {
        // SAFETY: the caller's promise.
        unsafe { self.0.cast::<[f64; W]>().add(row).write(value.0) }
    }

    /// # Safety
    /// As for [`Rows::store`], for each of these elements and for as long as the slice lives.
    #[inline(always)]
    pub unsafe fn elements(self, range: Range<usize>) -> &'a mut [f64] {
        // SAFETY: the caller's promise.
        unsafe { std::slice::from_raw_parts_mut(self.0.add(range.start), range.len()) }
    }
}
