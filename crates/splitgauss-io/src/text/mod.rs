//! What the text formats share: lines, words and numbers.

mod lines;
mod number;

pub use lines::{Lines, line_end, split_line};
pub use number::{leading_digits, leading_real, real, whole};

/// The pieces of a line that blanks separate.
pub fn words(line: &[u8]) -> impl Iterator<Item = &[u8]> {
    line.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty())
}
