//! Products and sweeps.
//!
//! These wait on memory, so a thread asks for `batch` entries' rows at once. Where there are too few rows to
//! fill the device, several *parts* share the entries of each, and meet in shared memory.

use cubecl::prelude::*;

use super::UNITS;
use super::noise::{Source, noise};

/// The entries of some rows.
#[derive(CubeLaunch, CubeType)]
pub struct Entries {
    pub columns: Array<u32>,
    pub values: Array<f64>,
}

/// How a launch shares out `count` rows.
#[derive(CubeLaunch, CubeType)]
pub struct Teams {
    pub count: usize,
    pub lanes: usize,
    /// The logarithm of the lanes that one cube has. With few, it has many rows, whose neighbours it reads only once.
    pub lane_shift: usize,
    /// The logarithm of the number of parts.
    pub shift: usize,
    #[cube(comptime)]
    pub has_parts: bool,
    #[cube(comptime)]
    pub batch: usize,
}

/// What one thread does.
#[derive(CubeType, Clone, Copy)]
struct Seat {
    row: usize,
    lane: usize,
    part: usize,
    is_taken: bool,
}

#[cube]
impl Teams {
    fn seat(&self) -> Seat {
        let unit = UNIT_POS as usize;
        let (team, group) = (unit >> self.lane_shift, (CUBE_POS_Z * CUBE_COUNT_Y + CUBE_POS_Y) as usize);
        let row = group * (UNITS >> (self.lane_shift + self.shift)) + (team >> self.shift);
        let lane = ((CUBE_POS_X as usize) << self.lane_shift) + unit - (team << self.lane_shift);
        let (part, is_taken) = (team & ((1usize << self.shift) - 1), row < self.count && lane < self.lanes);
        Seat { row: row.min(self.count - 1), lane, part, is_taken }
    }
}

/// This thread's part of entries `start..end` times `x`.
#[cube]
fn gather<N: Size>(
    entries: &Entries,
    start: usize,
    end: usize,
    x: &Array<Vector<f64, N>>,
    teams: &Teams,
    seat: Seat,
) -> Vector<f64, N> {
    let mut sum = Vector::<f64, N>::new(0.0f64);
    let mut next = start;
    let mut stride = 1usize;
    if comptime!(teams.has_parts) {
        next += seat.part;
        stride = 1usize << teams.shift;
    }
    while next < end {
        #[unroll]
        for _ in 0..teams.batch {
            // Past the end the last entry is read again, since a branch would make each load wait for the one before.
            let at = next.min(end - 1);
            let weight = select(next < end, entries.values[at], 0.0f64);
            sum += Vector::new(weight) * x[entries.columns[at] as usize * teams.lanes + seat.lane];
            next += stride;
        }
    }
    sum
}

/// The sum over a row's parts, for the first of them. Every thread of the cube must call this.
#[cube]
fn total<N: Size>(own: Vector<f64, N>, teams: &Teams, seat: Seat) -> Vector<f64, N> {
    let mut sum = own;
    if comptime!(teams.has_parts) {
        let mut shares = SharedMemory::<Vector<f64, N>>::new(UNITS);
        shares[UNIT_POS as usize] = own;
        sync_cube();
        if seat.is_taken && seat.part == 0 {
            for part in 1..1usize << teams.shift {
                sum += shares[UNIT_POS as usize + (part << teams.lane_shift)];
            }
        }
    }
    sum
}

/// y ← M x, or y + M x where `is_added` is 1. Where `has_list` is 1, it takes the rows of `list` in turn.
#[cube(launch_unchecked)]
pub fn product<N: Size>(
    teams: &Teams,
    has_list: u32,
    list: &Array<u32>,
    starts: &Array<u32>,
    entries: &Entries,
    x: &Array<Vector<f64, N>>,
    is_added: u32,
    y: &mut Array<Vector<f64, N>>,
) {
    let seat = teams.seat();
    let mut row = seat.row;
    if has_list == 1 {
        row = list[row] as usize;
    }
    let (at, start, end) = (row * teams.lanes + seat.lane, starts[row] as usize, starts[row + 1] as usize);
    let is_writer = seat.is_taken && seat.part == 0;
    let mut sum = Vector::<f64, N>::new(0.0f64);
    if is_writer && is_added == 1 {
        sum = y[at];
    }
    let mut own = Vector::<f64, N>::new(0.0f64);
    if seat.is_taken {
        own = gather(entries, start, end, x, teams, seat);
    }
    sum += total(own, teams, seat);
    if is_writer {
        y[at] = sum;
    }
}

/// A sweep starts at zero,
pub const FROM_ZERO: u32 = 0;
/// at `old`,
pub const FROM_OLD: u32 = 1;
/// or at what `x` holds.
pub const IN_PLACE: u32 = 2;

/// What a sweep's launches have in common.
#[derive(CubeLaunch, CubeType)]
pub struct Pass<N: Size> {
    pub origin: u32,
    pub old: Array<Vector<f64, N>>,
    pub has_rhs: u32,
    pub rhs: Array<Vector<f64, N>>,
    pub omega: f64,
    pub noise: Source,
}

/// x ← (1 − ω) x + (ω/d)(b − Σ a x) + √(ω(2 − ω)/d) z, on rows that are not neighbours of each other.
///
/// A row's header holds its number and three places in `entries`, which bound those that a forward sweep has
/// already met and those that it has not. Its scales are ω/d and that root.
#[cube(launch_unchecked)]
pub fn sweep<N: Size>(
    teams: &Teams,
    first: usize,
    headers: &Array<Vector<u32, Const<4>>>,
    scales: &Array<Vector<f64, Const<2>>>,
    entries: &Entries,
    pass: &Pass<N>,
    x: &mut Array<Vector<f64, N>>,
) {
    let seat = teams.seat();
    let slot = first + seat.row;
    let (header, scale) = (headers[slot], scales[slot]);
    let (row, start, middle, end) = (header[0] as usize, header[1] as usize, header[2] as usize, header[3] as usize);
    let (at, is_writer) = (row * teams.lanes + seat.lane, seat.is_taken && seat.part == 0);
    let mut kept = Vector::<f64, N>::new(0.0f64);
    let mut b = Vector::<f64, N>::new(0.0f64);
    if is_writer {
        if pass.omega != 1.0 && pass.origin == IN_PLACE {
            kept = x[at];
        }
        if pass.omega != 1.0 && pass.origin == FROM_OLD {
            kept = pass.old[at];
        }
        if pass.has_rhs == 1 {
            b = pass.rhs[at];
        }
    }
    let mut own = Vector::<f64, N>::new(0.0f64);
    if seat.is_taken {
        own = gather(entries, start, select(pass.origin == IN_PLACE, end, middle), x, teams, seat);
        if pass.origin == FROM_OLD {
            own += gather(entries, middle, end, &pass.old, teams, seat);
        }
    }
    let sum = total(own, teams, seat);
    if is_writer {
        let mean = Vector::new(1.0 - pass.omega) * kept + Vector::new(scale[0]) * (b - sum);
        x[at] = mean + Vector::new(scale[1]) * noise::<N>(&pass.noise, row, seat.lane, teams.lanes);
    }
}

/// x ← (1 − ω) x + C⁻ᵀ(ω C⁻¹(b + t) + √(ω(2 − ω)) z) in place, on diagonal blocks CCᵀ that are not neighbours.
///
/// `work` holds t for their rows, one block after another. A block's header holds its first row in `x` and in `work`.
/// Row i of C is `factor[starts[i]..starts[i + 1]]`, and ends in the reciprocal of its diagonal entry.
#[cube(launch_unchecked)]
pub fn sweep_blocks<N: Size>(
    teams: &Teams,
    headers: &Array<Vector<u32, Const<2>>>,
    starts: &Array<u32>,
    factor: &Array<f64>,
    pass: &Pass<N>,
    work: &mut Array<Vector<f64, N>>,
    x: &mut Array<Vector<f64, N>>,
) {
    let seat = teams.seat();
    if seat.is_taken {
        let (header, following, lanes) = (headers[seat.row], headers[seat.row + 1], teams.lanes);
        let (first_row, first, end) = (header[0] as usize, header[1] as usize, following[1] as usize);
        for i in first..end {
            let (start, last) = (starts[i] as usize, starts[i + 1] as usize - 1);
            let mut sum = work[i * lanes + seat.lane];
            if pass.has_rhs == 1 {
                sum += pass.rhs[(first_row + i - first) * lanes + seat.lane];
            }
            for at in start..last {
                sum -= Vector::new(factor[at]) * work[(i + at - last) * lanes + seat.lane];
            }
            work[i * lanes + seat.lane] = sum * Vector::new(factor[last]);
        }
        let spread = Vector::new(f64::sqrt(2.0 / pass.omega - 1.0));
        for turn in first..end {
            let i = first + end - 1 - turn;
            let (row, start, last) = (first_row + i - first, starts[i] as usize, starts[i + 1] as usize - 1);
            let z = noise::<N>(&pass.noise, row, seat.lane, lanes);
            let value = (work[i * lanes + seat.lane] + spread * z) * Vector::new(factor[last]);
            for at in start..last {
                work[(i + at - last) * lanes + seat.lane] -= Vector::new(factor[at]) * value;
            }
            let at = row * lanes + seat.lane;
            x[at] = Vector::new(1.0 - pass.omega) * x[at] + Vector::new(pass.omega) * value;
        }
    }
}
