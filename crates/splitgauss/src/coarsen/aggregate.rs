//! Greedy aggregation (Vaněk, Mandel and Brezina 1996): a root and its strong neighbours become one coarse unknown.

use super::links::Links;

const NONE: u32 = u32::MAX;

pub(super) struct Aggregates {
    of_row: Vec<u32>,
    pub roots: Vec<u32>,
}

impl Aggregates {
    pub fn new(links: &Links) -> Self {
        let matrix = links.matrix;
        let (mut of_row, mut roots) = (vec![NONE; matrix.size()], Vec::new());
        for row in 0..matrix.size() {
            if of_row[row] == NONE && links.takes_part(row) {
                let mut neighbours = links.mutual(row);
                if neighbours.next().is_some_and(|first| of_row[first] == NONE) && neighbours.all(|j| of_row[j] == NONE)
                {
                    links.mutual(row).chain([row]).for_each(|member| of_row[member] = roots.len() as u32);
                    roots.push(row as u32);
                }
            }
        }
        let mut of_row = matrix.map_rows(|row| {
            if of_row[row] != NONE || !links.takes_part(row) {
                return of_row[row];
            }
            let placed = links.leaned_on(row).filter(|link| of_row[link.0] != NONE);
            placed.reduce(|best, link| if link.1 > best.1 { link } else { best }).map_or(NONE, |link| of_row[link.0])
        });
        for row in 0..matrix.size() {
            // A dense row stays an unknown of its own on every level.
            if of_row[row] == NONE && (links.takes_part(row) || matrix.is_dense_row(row)) {
                for member in links.leaned_on(row).map(|link| link.0).chain([row]) {
                    of_row[member] = of_row[member].min(roots.len() as u32);
                }
                roots.push(row as u32);
            }
        }
        Self { of_row, roots }
    }

    /// The aggregate of a row, unless sweeps alone deal with it.
    #[inline(always)]
    pub fn of(&self, row: usize) -> Option<usize> {
        (self.of_row[row] != NONE).then_some(self.of_row[row] as usize)
    }
}
