//! Blocks on a device, and the primitives that treat every row alike.

use std::sync::Arc;

use cubecl::prelude::{ArrayArg, Runtime};
use rayon::prelude::*;
use splitgauss::Result;
use splitgauss::backend::{Block, MOST_COLUMNS, Scalars, Storage, Term};
use splitgauss::noise::Noise;
use splitgauss::runtime::simd::InstructionSet;
use splitgauss::sparse::Order;

use super::device::{Buffer, Device, OrRaise, check_length, cube, cubes, threads};
use super::kernels::UNITS;
use super::kernels::elementwise::{self as kernel, ABSENT, CoefficientLaunch, TableLaunch, UNIFORM, VARIED};
use super::kernels::noise::{Origin, SourceLaunch};
use super::kernels::transpose::{self, TILE, WindowLaunch};

/// The most cubes that share a sum. It does not depend on the device, so neither does the order of the sum.
const SUMMING_CUBES: usize = 1024;
/// Elements that one of the host's threads copies.
const TASK: usize = 1 << 16;

/// A block on a device, row after row.
pub struct DeviceBlock<R: Runtime> {
    buffer: Buffer<R>,
    rows: usize,
    width: usize,
}

impl<R: Runtime> DeviceBlock<R> {
    /// A block with any contents.
    pub fn new(device: &Arc<Device<R>>, rows: usize, width: usize) -> Result<Self> {
        let buffer = device.empty(rows * width)?;
        check_length(rows * width).map(|()| Self { buffer, rows, width })
    }

    pub fn device(&self) -> &Arc<Device<R>> {
        &self.buffer.device
    }

    pub fn array(&self) -> ArrayArg<R> {
        self.buffer.array()
    }

    /// The elements, which a kernel is about to take for this shape.
    pub fn shaped(&self, rows: usize, width: usize) -> ArrayArg<R> {
        assert_eq!((self.rows, self.width), (rows, width), "the block has the wrong shape");
        self.array()
    }

    /// The elements of a block of the same shape as this.
    pub fn alike(&self, other: &Block) -> ArrayArg<R> {
        other.storage::<Self>().shaped(self.rows, self.width)
    }

    /// The columns that one thread takes, and the threads that share a row.
    pub fn lanes(&self) -> (usize, usize) {
        let size = self.width.min(4);
        (size, self.width / size)
    }

    pub fn elements(&self) -> usize {
        self.rows * self.width
    }

    /// `noise` for a kernel that writes this block.
    pub fn source(&self, noise: Noise) -> Source<R> {
        let Some(counter) = noise.counter().or(noise.is_off().then(Default::default)) else {
            let mut values = vec![0.0; self.elements()];
            noise.fill(InstructionSet::best(), 0, self.width, &mut values);
            return Source {
                counter: Default::default(),
                width: self.width,
                given: Some(self.device().upload(&values).or_raise()),
            };
        };
        Source { counter, width: self.width, given: None }
    }

    /// Each column's sum of what `launch` writes, a row for each of the cubes that it is told to start.
    pub fn sum_columns(&self, launch: impl FnOnce(usize, ArrayArg<R>)) -> Scalars {
        assert!(self.width <= MOST_COLUMNS, "a wide block takes no sums");
        let count = self.elements().div_ceil(8 * UNITS).clamp(1, SUMMING_CUBES);
        let (shares, mut sums) = (self.device().empty(count * self.width).or_raise(), Scalars::default());
        launch(count, shares.array());
        let mut add =
            |first, values: &[f64]| (first..).zip(values).for_each(|(at, value)| sums[at % self.width] += value);
        shares.read(count * self.width, &mut add).or_raise();
        sums
    }

    /// self ← Σ `scales` · (self, then `blocks`), without those whose scale is absent.
    fn combine_two(&mut self, scales: [Option<Scalars>; 3], blocks: [Option<&Block>; 2]) {
        // Two columns are the most that a thread loads at once.
        let (device, width, size) = (self.device(), self.width, self.width.min(2));
        let lanes = width / size;
        let is_varied = |scale: &Scalars| scale.0.iter().take(width).any(|value| value.to_bits() != scale[0].to_bits());
        let table = scales.iter().flatten().any(is_varied).then(|| {
            assert!(width <= MOST_COLUMNS, "a wide block takes one coefficient for all its columns");
            device.upload(&scales.map(|scale| scale.unwrap_or_default().0[..width].to_vec()).concat()).or_raise()
        });
        let [keep, a, b] = scales.map(|scale| match scale {
            None => CoefficientLaunch::new(ABSENT, 0.0),
            Some(scale) => CoefficientLaunch::new(if is_varied(&scale) { VARIED } else { UNIFORM }, scale[0]),
        });
        let [x, y] = blocks.map(|block| device.or_unused(block.map(|block| self.alike(block))));
        let (count, table) = (self.rows * lanes, device.or_unused(table.as_ref().map(Buffer::array)));
        // SAFETY: every block that is read has this one's shape, and the table has three of its rows.
        unsafe {
            let (client, table) = (device.client(), TableLaunch::new(table, lanes));
            let (grid, out) = (threads(count), self.array());
            kernel::combine::launch_unchecked(client, grid, cube(), size, count, table, keep, a, b, x, y, out);
        }
    }

    fn window(&self, first_column: usize, columns: usize, order: &Order) -> WindowLaunch<R> {
        assert!(first_column + columns <= self.width, "the vectors do not fit");
        assert!(order.positions().is_none_or(|all| all.len() == self.rows), "the order has the wrong length");
        let positions = self.device().or_unused(self.device().positions(order).or_raise());
        WindowLaunch::new(self.rows, self.width, first_column, columns, order.is_natural().into(), positions)
    }

    /// Lays some columns, plus any `centre`, end to end in `out` from place `first` on.
    pub fn collect(
        &self,
        columns: std::ops::Range<usize>,
        order: &Order,
        centre: Option<&Buffer<R>>,
        (out, first): (&Buffer<R>, usize),
    ) {
        assert!(first + columns.len() * self.rows <= out.capacity(), "the vectors do not fit");
        assert!(centre.is_none_or(|centre| centre.capacity() >= self.rows), "the centre is too short");
        let (device, offset) = (self.device(), first % TILE);
        let grid = cubes(self.rows.div_ceil(TILE) * columns.len().div_ceil(TILE));
        let (window, has_centre) = (self.window(columns.start, columns.len(), order), centre.is_some().into());
        let (centre, out) = (device.or_unused(centre.map(Buffer::array)), out.array_from(first - offset));
        // SAFETY: the window, the centre and the room in `out` have been checked.
        unsafe {
            let (client, block) = (device.client(), self.array());
            transpose::collect::launch_unchecked(client, grid, cube(), window, block, has_centre, centre, offset, out);
        }
    }

    /// The number of vectors of this block's rows that `length` doubles make.
    fn vectors_in(&self, length: usize) -> usize {
        assert!(length.is_multiple_of(self.rows), "the vectors have the wrong length");
        length / self.rows.max(1)
    }
}

/// Noise on a device.
pub struct Source<R: Runtime> {
    counter: splitgauss::noise::Counter,
    width: usize,
    given: Option<Buffer<R>>,
}

impl<R: Runtime> Source<R> {
    pub fn argument(&self, device: &Device<R>) -> SourceLaunch<R> {
        let splitgauss::noise::Counter { key, tag, first_draw, deviation } = self.counter;
        let given = device.or_unused(self.given.as_ref().map(Buffer::array));
        let origin = match self.given {
            Some(_) => Origin::Given,
            None if deviation == 0.0 => Origin::Off,
            None => Origin::Counters(if self.width == 1 { 0 } else { (first_draw % 4) as usize }),
        };
        SourceLaunch::new(origin, given, key[0], key[1], tag, first_draw, deviation)
    }
}

impl<R: Runtime> Storage for DeviceBlock<R> {
    fn rows(&self) -> usize {
        self.rows
    }

    fn width(&self) -> usize {
        self.width
    }

    fn try_set_width(&mut self, width: usize) -> bool {
        let fits = self.rows * width <= self.buffer.capacity() && check_length(self.rows * width).is_ok();
        if fits {
            self.width = width;
        }
        fits
    }

    fn combine(&mut self, mut keep: Option<Scalars>, terms: &[Term]) {
        for first in (0..terms.len().max(1)).step_by(2) {
            let [a, b] = [first, first + 1].map(|at| terms.get(at));
            self.combine_two([keep, a.map(|a| a.0), b.map(|b| b.0)], [a, b].map(|term| term.map(|term| term.1)));
            keep = Some(1.0.into());
        }
    }

    fn weighted_dot(&self, other: &Block, weights: Option<&Block>) -> Scalars {
        let (device, is_weighted) = (self.device(), weights.is_some().into());
        let weights = device.or_unused(weights.map(|weights| weights.storage::<Self>().shaped(self.rows, 1)));
        let (client, count, x, y) = (device.client(), self.elements(), self.array(), self.alike(other));
        // SAFETY: the shapes have been checked, and `sums` has a row for each cube.
        self.sum_columns(|grid, sums| unsafe {
            kernel::dot::launch_unchecked(
                client,
                cubes(grid),
                cube(),
                count,
                self.width,
                x,
                y,
                is_weighted,
                weights,
                sums,
            );
        })
    }

    fn scale_rows(&mut self, weights: &Block) {
        let (client, count) = (self.device().client(), self.elements());
        let weights = weights.storage::<Self>().shaped(self.rows, 1);
        // SAFETY: there is a weight for each row.
        unsafe {
            kernel::scale_rows::launch_unchecked(
                client,
                threads(count),
                cube(),
                count,
                self.width,
                weights,
                self.array(),
            );
        }
    }

    fn add_noise(&mut self, keep: Option<f64>, noise: Noise) {
        let (device, source, (size, lanes)) = (self.device(), self.source(noise), self.lanes());
        let keep = CoefficientLaunch::new(keep.map_or(ABSENT, |_| UNIFORM), keep.unwrap_or(0.0));
        let (client, count, source, out) = (device.client(), self.rows * lanes, source.argument(device), self.array());
        // SAFETY: any noise that is given has this block's shape.
        unsafe {
            kernel::add_noise::launch_unchecked(client, threads(count), cube(), size, count, lanes, keep, source, out)
        }
    }

    fn copy_columns(&mut self, other: &Block, mask: &[bool]) {
        assert!(self.width <= MOST_COLUMNS, "a wide block treats all its columns alike");
        let mask = (0..self.width).map(|column| u32::from(mask[column]) << column).sum();
        let (client, count, from, out) = (self.device().client(), self.elements(), self.alike(other), self.array());
        // SAFETY: the blocks have one shape.
        unsafe {
            kernel::copy_columns::launch_unchecked(client, threads(count), cube(), count, self.width, mask, from, out)
        }
    }

    fn tally(&self, number: f64, mean: &mut Block, squares: &mut Block) {
        let (client, count, values) = (self.device().client(), self.elements(), self.array());
        let (share, mean, squares) = (number.recip(), self.alike(mean), self.alike(squares));
        // SAFETY: the blocks have one shape.
        unsafe { kernel::tally::launch_unchecked(client, threads(count), cube(), count, share, values, mean, squares) }
    }

    fn upload(&mut self, first_column: usize, vectors: &[f64], order: &Order, centre: Option<&[f64]>) {
        if vectors.is_empty() {
            return;
        }
        let (device, window) = (self.device(), self.window(first_column, self.vectors_in(vectors.len()), order));
        let centred: Option<Vec<f64>> =
            centre.map(|centre| vectors.iter().zip(centre.iter().cycle()).map(|(x, centre)| x - centre).collect());
        let (grid, vectors) = (threads(vectors.len()), device.upload(centred.as_deref().unwrap_or(vectors)).or_raise());
        // SAFETY: the window lies in the block, and the vectors fill it.
        unsafe {
            transpose::scatter::launch_unchecked(device.client(), grid, cube(), window, vectors.array(), self.array())
        }
    }

    fn add_row_squares(&self, columns: usize, sums: &mut [f64]) {
        assert!(columns <= self.width && sums.len() == self.rows, "the sums do not fit");
        let (device, n) = (self.device(), self.rows);
        let squares = device.empty(n).or_raise();
        // SAFETY: the block has these columns, and there is room for each row's sum.
        unsafe {
            let (values, out) = (self.array(), squares.array());
            kernel::row_squares::launch_unchecked(
                device.client(),
                threads(n),
                cube(),
                n,
                self.width,
                columns,
                values,
                out,
            );
        }
        let mut add =
            |first, values: &[f64]| sums[first..].iter_mut().zip(values).for_each(|(sum, value)| *sum += value);
        squares.read(n, &mut add).or_raise();
    }

    fn download(&self, first_column: usize, vectors: &mut [f64], order: &Order, centre: Option<&[f64]>) {
        if vectors.is_empty() {
            return;
        }
        let (device, columns) = (self.device(), first_column..first_column + self.vectors_in(vectors.len()));
        let centre = centre.map(|centre| device.upload(centre).or_raise());
        let laid_out = device.empty(vectors.len()).or_raise();
        self.collect(columns, order, centre.as_ref(), (&laid_out, 0));
        read_into(&laid_out, vectors).or_raise();
    }
}

/// Fills `out` from the start of a buffer. One thread could neither keep up with the bus nor touch fresh pages in time.
pub fn read_into<R: Runtime>(buffer: &Buffer<R>, out: &mut [f64]) -> Result<()> {
    buffer.read(out.len(), &mut |first, values| {
        let tasks = out[first..][..values.len()].par_chunks_mut(TASK).zip(values.par_chunks(TASK));
        tasks.for_each(|(to, from)| to.copy_from_slice(from));
    })
}
