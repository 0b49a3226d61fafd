//! Square fields side by side, each with a title and a colour bar.

use std::path::Path;

use colorous::Gradient;
use font8x8::legacy::BASIC_LEGACY;

const PANEL: usize = 400;
const GAP: usize = 20;
/// The side of a letter, and the height of a colour bar.
const LETTER: usize = 16;
const TOP: usize = GAP + LETTER + GAP / 2;
const BAR_TOP: usize = TOP + PANEL + GAP / 2;
const HEIGHT: usize = BAR_TOP + 2 * LETTER + GAP;

/// The values at the two ends of a gradient.
#[derive(Clone, Copy)]
pub struct Scale {
    gradient: Gradient,
    low: f64,
    high: f64,
}

impl Scale {
    pub fn signed(values: &[f64]) -> Self {
        let high = Self::from_zero(values).high;
        Self { gradient: colorous::PURPLE_GREEN, low: -high, high }
    }

    pub fn from_zero(values: &[f64]) -> Self {
        let high = values.iter().fold(0.0, |high, value| value.abs().max(high));
        Self { gradient: colorous::INFERNO, low: 0.0, high }
    }
}

pub struct Panel<'a> {
    pub title: &'a str,
    pub values: &'a [f64],
    pub scale: Scale,
}

pub fn write(path: &Path, side: usize, panels: &[Panel]) -> splitgauss_io::Result<()> {
    let width = GAP + panels.len() * (PANEL + GAP);
    let mut canvas = Canvas { width, pixels: vec![[255; 3]; width * HEIGHT] };
    for (left, Panel { title, values, scale }) in (GAP..).step_by(PANEL + GAP).zip(panels) {
        let colour = |share: f64| Some(scale.gradient.eval_continuous(share).into_array());
        canvas.text(left, GAP, title);
        canvas.paint(left, TOP, (PANEL, PANEL), |x, y| {
            colour((values[y * side / PANEL * side + x * side / PANEL] - scale.low) / (scale.high - scale.low))
        });
        canvas.paint(left, BAR_TOP, (PANEL, LETTER / 2), |x, _| colour(x as f64 / PANEL as f64));
        let high = format!("{:.1}", scale.high);
        canvas.text(left, BAR_TOP + LETTER, &format!("{:.1}", scale.low));
        canvas.text(left + PANEL - high.len() * LETTER, BAR_TOP + LETTER, &high);
    }
    splitgauss_io::write_png(path, width, HEIGHT, canvas.pixels.as_flattened())
}

struct Canvas {
    width: usize,
    pixels: Vec<[u8; 3]>,
}

impl Canvas {
    fn paint(
        &mut self,
        left: usize,
        top: usize,
        size: (usize, usize),
        colour: impl Fn(usize, usize) -> Option<[u8; 3]>,
    ) {
        for (y, x) in (0..size.1).flat_map(|y| (0..size.0).map(move |x| (y, x))) {
            let pixel = &mut self.pixels[(top + y) * self.width + left + x];
            *pixel = colour(x, y).unwrap_or(*pixel);
        }
    }

    fn text(&mut self, left: usize, top: usize, text: &str) {
        self.paint(left, top, (text.len() * LETTER, LETTER), |x, y| {
            let glyph = BASIC_LEGACY[usize::from(text.as_bytes()[x / LETTER])];
            (glyph[y * 8 / LETTER] >> (x % LETTER * 8 / LETTER) & 1 == 1).then_some([40; 3])
        });
    }
}
