//! Many sparse rows that share a few unknowns, as constraints that each hold an intercept do.
//!
//! Every pair of them overlaps, so their Gram matrix is dense. Plane rotations, paired as in a tournament, leave such
//! an unknown in one row. They keep the span and the Gram determinant, and make rows longer by a logarithm only.

use super::{List, combine};

/// An unknown is crowded if more rows than this hold it, and their pairs far outnumber all entries.
const FEW_ROWS: usize = 128;
const PAIRS_PER_ENTRY: usize = 32;
/// With more crowded unknowns than this, the rows are simply dense.
const MOST_CROWDED: usize = 16;

/// Those of `n` unknowns that are crowded, if there are a few.
pub(super) fn find(rows: &[List], n: usize) -> Option<Vec<u32>> {
    if rows.len() <= FEW_ROWS {
        return None;
    }
    let mut counts = vec![0_usize; n];
    rows.iter().flatten().for_each(|entry| counts[entry.0 as usize] += 1);
    let entries: usize = counts.iter().sum();
    let is_crowded = |count: usize| count > FEW_ROWS && count * count > PAIRS_PER_ENTRY * entries;
    let crowded: Vec<u32> = (0..n as u32).filter(|&at| is_crowded(counts[at as usize])).collect();
    (1..=MOST_CROWDED).contains(&crowded.len()).then_some(crowded)
}

/// Rotates the equations `rows` x = `values` until those unknowns are no longer `crowded`.
pub(super) fn thin(rows: &mut [List], values: &mut [f64], crowded: &[u32]) {
    let mut is_open = vec![true; rows.len()];
    for &unknown in crowded {
        let holders: Vec<usize> =
            (0..rows.len()).filter(|&row| is_open[row] && place(&rows[row], unknown).is_some()).collect();
        if !holders.is_empty() {
            is_open[play(&holders, unknown, rows, values)] = false;
        }
    }
}

fn place(row: &List, unknown: u32) -> Option<usize> {
    row.binary_search_by_key(&unknown, |entry| entry.0).ok()
}

/// Takes `unknown` out of all but one of `holders`, and returns that one.
fn play(holders: &[usize], unknown: u32, rows: &mut [List], values: &mut [f64]) -> usize {
    if let [only] = *holders {
        return only;
    }
    let (left, right) = holders.split_at(holders.len() / 2);
    let (winner, loser) = (play(left, unknown, rows, values), play(right, unknown, rows, values));
    let [a, b] = [winner, loser].map(|row| place(&rows[row], unknown).map_or(0.0, |at| rows[row][at].1));
    let (cos, sin) = (a / a.hypot(b), b / a.hypot(b));
    let (kept, mut rest) =
        (combine(cos, &rows[winner], sin, &rows[loser]), combine(-sin, &rows[winner], cos, &rows[loser]));
    rest.retain(|&(at, value)| at != unknown && value != 0.0);
    (rows[winner], rows[loser]) = (kept, rest);
    (values[winner], values[loser]) =
        (cos * values[winner] + sin * values[loser], cos * values[loser] - sin * values[winner]);
    winner
}
