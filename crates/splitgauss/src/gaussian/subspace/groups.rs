//! Groups of unknowns that a linear map does not mix. Rows that share no group can go through the map in
//! one vector, so that thousands of components cost one solve.

use crate::sparse::Csr;

pub(in crate::gaussian) struct Groups {
    /// The group of each unknown.
    pub labels: Vec<u32>,
    /// More than any label.
    pub count: usize,
}

impl Groups {
    /// The connected components of a symmetric pattern.
    pub fn of(matrix: &Csr) -> Self {
        let (labels, count) = matrix.components();
        Self { labels, count }
    }

    /// One group, for a map of which nothing is known.
    pub fn whole(n: usize) -> Self {
        Self { labels: vec![0; n], count: 1 }
    }

    /// Merges the groups that any one row of any of `matrices` meets.
    pub fn merged<'a>(mut self, matrices: impl IntoIterator<Item = &'a Csr>) -> Self {
        fn root(parents: &mut [u32], mut label: u32) -> u32 {
            while parents[label as usize] != label {
                parents[label as usize] = parents[parents[label as usize] as usize];
                label = parents[label as usize];
            }
            label
        }
        let mut parents: Vec<u32> = (0..self.count as u32).collect();
        for matrix in matrices.into_iter().filter(|_| self.count > 1) {
            for pair in (0..matrix.rows()).flat_map(|row| matrix.row(row).0.windows(2)) {
                let [a, b] = [0, 1].map(|k| root(&mut parents, self.labels[pair[k] as usize]));
                parents[a.max(b) as usize] = a.min(b);
            }
        }
        self.labels.iter_mut().for_each(|label| *label = root(&mut parents, *label));
        self
    }

    /// The groups that a row meets, with repeats.
    pub fn met_by<'a>(&'a self, rows: &'a Csr, row: u32) -> impl Iterator<Item = usize> + 'a {
        rows.row(row as usize).0.iter().map(|&column| self.labels[column as usize] as usize)
    }

    /// Sorts rows into colours, within which no two meet one group.
    pub fn colour(&self, rows: &Csr) -> Vec<Vec<u32>> {
        let mut by_length: Vec<u32> = (0..rows.rows() as u32).collect();
        by_length.sort_by_key(|&row| rows.row_len(row as usize));
        let (mut colours, mut next_free) = (Vec::<Vec<u32>>::new(), vec![0; self.count]);
        for row in by_length {
            let colour = self.met_by(rows, row).map(|group| next_free[group]).max().unwrap_or(0);
            self.met_by(rows, row).for_each(|group| next_free[group] = colour + 1);
            colours.resize(colours.len().max(colour + 1), Vec::new());
            colours[colour].push(row);
        }
        colours
    }

    /// For each colour of `rows`, the vector with a 1 for each of its rows.
    pub fn indicators(&self, rows: &Csr) -> impl Iterator<Item = Vec<f64>> + use<> {
        let count = rows.rows();
        self.colour(rows).into_iter().map(move |colour| {
            let mut indicator = vec![0.0; count];
            colour.iter().for_each(|&row| indicator[row as usize] = 1.0);
            indicator
        })
    }
}
