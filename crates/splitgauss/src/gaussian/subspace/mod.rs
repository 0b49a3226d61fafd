//! Null spaces and constraints as sparse rows, in memory that is linear in their entries.

mod crowded;
mod groups;
mod span;
mod touch;

pub(super) use groups::Groups;
pub(super) use span::Span;
pub(super) use touch::{Touch, UNTOUCHED};

use crate::sparse::Csr;

/// A sparse vector, by increasing index.
type List = Vec<(u32, f64)>;

fn from_lists(cols: usize, lists: &[List]) -> Csr {
    Csr::from_rows(
        lists.len(),
        cols,
        |row| lists[row].len(),
        || (),
        |(), row, out| lists[row].iter().for_each(|&(column, value)| out.push(column, value)),
    )
}

/// `a` · `first` + `b` · `second`.
fn combine(a: f64, first: &List, b: f64, second: &List) -> List {
    let scaled = |scale: f64, list: &List| list.iter().map(|&(at, value)| (at, scale * value)).collect::<List>();
    let mut all = [scaled(a, first), scaled(b, second)].concat();
    all.sort_by_key(|entry| entry.0);
    all.chunk_by(|x, y| x.0 == y.0).map(|same| (same[0].0, same.iter().map(|entry| entry.1).sum())).collect()
}
