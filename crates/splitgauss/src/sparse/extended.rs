//! Products in twice the working precision, for judging what rounding does in the working one.

use super::Csr;

impl Csr {
    /// The product with `x`, right to rounding however much cancels (Ogita, Rump and Oishi's Dot2).
    pub fn apply_extended(&self, x: &[f64]) -> Vec<f64> {
        self.map_rows(|row| {
            let (mut sum, mut lost) = (0.0, 0.0);
            for (column, value) in self.entries(row) {
                let product = value * x[column];
                let next = sum + product;
                let added = next - sum;
                lost += value.mul_add(x[column], -product) + ((sum - (next - added)) + (product - added));
                sum = next;
            }
            sum + lost
        })
    }
}
