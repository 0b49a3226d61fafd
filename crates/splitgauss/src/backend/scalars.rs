use std::ops::{Add, Div, Index, IndexMut, Mul, Neg, Sub};

/// The widest block whose columns can have coefficients of their own.
pub const MOST_COLUMNS: usize = 16;

/// One number for each column of a block. Those past the block's width are ignored.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Scalars(pub [f64; MOST_COLUMNS]);

impl Scalars {
    /// The value of `of` at each column.
    pub fn from_fn(of: impl FnMut(usize) -> f64) -> Self {
        Self(std::array::from_fn(of))
    }
}

impl From<f64> for Scalars {
    fn from(value: f64) -> Self {
        Self([value; MOST_COLUMNS])
    }
}

impl Index<usize> for Scalars {
    type Output = f64;

    fn index(&self, column: usize) -> &f64 {
        &self.0[column]
    }
}

impl IndexMut<usize> for Scalars {
    fn index_mut(&mut self, column: usize) -> &mut f64 {
        &mut self.0[column]
    }
}

impl Neg for Scalars {
    type Output = Self;

    fn neg(self) -> Self {
        Self::from_fn(|column| -self[column])
    }
}

macro_rules! by_column {
    ($($operation:ident $method:ident),*) => {$(
        impl<T: Into<Scalars>> $operation<T> for Scalars {
            type Output = Self;

            fn $method(self, other: T) -> Self {
                let other = other.into();
                Self::from_fn(|column| self[column].$method(other[column]))
            }
        }
    )*};
}
by_column!(Add add, Sub sub, Mul mul, Div div);
