//! Pictures.

use std::path::Path;

use super::pending::Pending;
use super::value_count;
use crate::Result;
use crate::error::{malformed, require};

/// Writes a picture given as red, green and blue bytes for each pixel, row by row from the top.
pub fn write_png(path: &Path, width: usize, height: usize, rgb: &[u8]) -> Result<()> {
    let name = path.display();
    let (Ok(columns @ 1..), Ok(rows @ 1..)) = (u32::try_from(width), u32::try_from(height)) else {
        return Err(malformed!("{name}: a picture cannot be {width} x {height} pixels"));
    };
    let bytes = rgb.len();
    require!(value_count(&[height, width, 3])? == bytes, "{name}: {bytes} bytes do not make {width} x {height} pixels");
    let file = Pending::create(path)?.write(|out| {
        let mut encoder = png::Encoder::new(out, columns, rows);
        encoder.set_color(png::ColorType::Rgb);
        let mut writer = encoder.write_header()?;
        writer.write_image_data(rgb)?;
        Ok(writer.finish()?)
    })?;
    file.commit()
}
