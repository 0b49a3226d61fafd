//! The matrix as a graph.

use super::Csr;

impl Csr {
    /// Whether a row is far longer than is usual here, as an intercept's is.
    #[inline]
    pub fn is_dense_row(&self, row: usize) -> bool {
        let length = self.row_len(row);
        let (rows, entries) = (self.rows(), self.nnz());
        // A small coarse level has no room for a row to be twenty times the usual, so there a nearly full one counts.
        length > 20
            && ((length > 100 && length * rows > 20 * entries)
                || (10 * length >= 9 * rows && length * rows > 3 * entries))
    }

    /// Gives each node of a symmetric pattern, in turn, the lowest colour that no neighbour has.
    pub fn colours(&self) -> Vec<u32> {
        super::tiling::greedy_colours(self.rows(), &(0..self.rows() as u32).collect::<Vec<_>>(), |node| {
            self.row(node).0
        })
    }

    /// The connected component of each node of a symmetric pattern, numbered by first node, and their count.
    pub fn components(&self) -> (Vec<u32>, usize) {
        let (mut labels, mut count, mut pending) = (vec![u32::MAX; self.rows()], 0, Vec::new());
        for start in 0..self.rows() {
            if labels[start] != u32::MAX {
                continue;
            }
            labels[start] = count;
            pending.push(start);
            while let Some(node) = pending.pop() {
                for &next in self.row(node).0 {
                    if std::mem::replace(&mut labels[next as usize], count) == u32::MAX {
                        pending.push(next as usize);
                    }
                }
            }
            count += 1;
        }
        (labels, count as usize)
    }
}
