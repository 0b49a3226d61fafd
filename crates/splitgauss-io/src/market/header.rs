//! The banner and the size line.

use crate::error::{excerpt, malformed, require};
use crate::text::{self, Lines};
use crate::{Result, limits};

/// Bytes that a stored entry takes at the peak of assembly, as a triplet and in the finished matrix.
const MEMORY_AN_ENTRY: usize = 30;

/// What a line of the body holds.
#[derive(Clone, Copy, PartialEq)]
pub struct Layout {
    /// How many indices come first: 2, 1 for a coordinate vector, or 0 for an array.
    pub indices: usize,
    /// Whether a value follows. In a pattern every value is 1.
    pub valued: bool,
}

/// Which entries the file leaves out.
#[derive(Clone, Copy, PartialEq)]
pub enum Symmetry {
    General,
    Symmetric,
    Skew,
}

/// All that comes before the entries.
pub struct Header {
    pub layout: Layout,
    pub symmetry: Symmetry,
    /// Rows and columns. A `vector` has one column.
    pub shape: (usize, usize),
    /// How many entries are stored.
    pub entries: usize,
}

/// Whether a text opens as Matrix Market. Some writers indent the banner or give it one `%`.
pub fn starts_with_banner(text: &[u8]) -> bool {
    let name = text::words(text).next().and_then(|word| word.strip_prefix(b"%"));
    name.is_some_and(|name| name.strip_prefix(b"%").unwrap_or(name).eq_ignore_ascii_case(b"matrixmarket"))
}

impl Header {
    /// Reads up to the size line of a text that [`starts_with_banner`].
    pub fn read(lines: &mut Lines) -> Result<Self> {
        let mut banner = None;
        while let Some((number, line)) = lines.next(0)? {
            let line = line.trim_ascii();
            match banner {
                _ if line.is_empty() => {}
                None => banner = Some(Banner::parse(line).map_err(|error| error.on_line(number))?),
                Some(_) if line.starts_with(b"%") => {}
                Some(banner) => {
                    let header = banner.with_sizes(line);
                    let checked = header.and_then(|header| header.check(lines.capacity()).map(|()| header));
                    return checked.map_err(|error| error.on_line(number));
                }
            }
        }
        Err(malformed!("line {}: the file ends before the line that gives its size", lines.line_number()))
    }

    /// The most entries that there are once those left out have been put in.
    pub fn expanded_entries(&self) -> usize {
        if self.symmetry == Symmetry::General { self.entries } else { self.entries.saturating_mul(2) }
    }

    fn check(&self, capacity: u64) -> Result<()> {
        let (rows, cols) = self.shape;
        let general = self.symmetry == Symmetry::General;
        require!(general || rows == cols, "a symmetric matrix is square, not {rows} x {cols}");
        limits::check_shape(self.shape, self.entries)?;
        // An entry takes at least a digit and a line end.
        limits::check_claim(self.entries, capacity.div_ceil(2), MEMORY_AN_ENTRY * if general { 1 } else { 2 })?;
        require!(
            i32::try_from(rows.max(cols)).is_ok(),
            "a {rows} x {cols} matrix is past the limit of {} rows or columns",
            i32::MAX
        );
        Ok(())
    }
}

#[derive(Clone, Copy)]
struct Banner {
    dimensions: usize,
    layout: Layout,
    symmetry: Symmetry,
}

impl Banner {
    fn parse(line: &[u8]) -> Result<Self> {
        let line = line.to_ascii_lowercase();
        let words: Vec<_> = text::words(&line).skip(1).take(5).collect();
        let &[object, format, field, symmetry] = &words[..] else {
            return Err(malformed!(
                "the banner needs four words after its name, as in `matrix coordinate real general`"
            ));
        };
        let unknown = |word, known| Err(malformed!("the banner has {} in place of {known}", excerpt(word)));
        let dimensions = match object {
            b"matrix" => 2,
            b"vector" => 1,
            _ => return unknown(object, "matrix or vector"),
        };
        let indices = match format {
            b"coordinate" => dimensions,
            b"array" => 0,
            _ => return unknown(format, "coordinate or array"),
        };
        let valued = match field {
            b"real" | b"double" | b"integer" | b"unsigned-integer" => true,
            b"pattern" if indices > 0 => false,
            b"pattern" => return Err(malformed!("an array cannot be a pattern")),
            b"complex" => return Err(malformed!("the values are complex, and only real values are supported")),
            _ => return unknown(field, "real, integer or pattern"),
        };
        let symmetry = match symmetry {
            b"general" => Symmetry::General,
            b"symmetric" | b"hermitian" => Symmetry::Symmetric,
            b"skew-symmetric" => Symmetry::Skew,
            _ => return unknown(symmetry, "general, symmetric or skew-symmetric"),
        };
        Ok(Self { dimensions, layout: Layout { indices, valued }, symmetry })
    }

    fn with_sizes(self, line: &[u8]) -> Result<Header> {
        let Self { dimensions, layout, symmetry } = self;
        let sparse = layout.indices > 0;
        let sizes: Option<Vec<_>> = super::fields(line).take(4).map(text::whole).collect();
        let Some(sizes) = sizes.filter(|sizes| sizes.len() == dimensions + usize::from(sparse)) else {
            let shape = if dimensions == 2 { "rows columns" } else { "length" };
            let count = if sparse { " entries" } else { "" };
            return Err(malformed!("found {} in place of the size line, `{shape}{count}`", excerpt(line)));
        };
        let (rows, cols) = (sizes[0], if dimensions == 2 { sizes[1] } else { 1 });
        let entries = match symmetry {
            _ if sparse => sizes[dimensions],
            Symmetry::General => rows.saturating_mul(cols),
            Symmetry::Symmetric => rows.saturating_mul(rows.saturating_add(1)) / 2,
            Symmetry::Skew => rows.saturating_mul(rows.saturating_sub(1)) / 2,
        };
        Ok(Header { layout, symmetry, shape: (rows, cols), entries })
    }
}
