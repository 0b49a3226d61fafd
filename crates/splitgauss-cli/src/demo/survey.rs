//! The demo's model: a Matérn field Kx = white noise on a cube, observed down vertical boreholes.

use splitgauss::noise::Noise;
use splitgauss::runtime::simd::InstructionSet;
use splitgauss::{Csr, Gaussian, Options, Result, Stream};

const BOREHOLES: u64 = 120;
/// The correlation range, as a share of the cube's edge.
const RANGE: f64 = 0.3;
const NOISE_SD: f64 = 0.2;

pub struct Survey {
    pub truth: Vec<f64>,
    pub posterior: Gaussian,
    pub observations: usize,
}

impl Survey {
    pub fn simulate(side: usize, stream: Stream, options: Options) -> Result<Self> {
        let (n, runtime) = (side.pow(3), options.runtime.clone());
        let normals = |child| {
            let mut values = vec![0.0; n];
            Noise::new(stream.child(child), 0).fill(InstructionSet::best(), 0, 1, &mut values);
            values
        };
        let root = runtime.run(|_| Ok(whitening_operator(side)))?;
        let field = Gaussian::builder(root.clone()).options(options.clone()).expected_draws(0).shift(normals(0));
        let truth = field.build()?.mean()?.to_vec();

        let (mut weights, places) = (vec![0.0; n], stream.child(1));
        for borehole in 0..BOREHOLES.min(side as u64 * 2) {
            // Squaring crowds the boreholes to one side, which leaves the other uncertain.
            let (x, y) = (places.uniform(2 * borehole).powi(2), places.uniform(2 * borehole + 1));
            let top = (y * side as f64) as usize * side + (x * side as f64) as usize;
            (top..n).step_by(side * side).for_each(|cell| weights[cell] = NOISE_SD.powi(-2));
        }
        let readings = truth.iter().zip(normals(2)).map(|(value, noise)| value + NOISE_SD * noise);
        let shift: Vec<f64> = readings.zip(&weights).map(|(reading, weight)| reading * weight).collect();
        let precision = runtime.run(|_| Ok(root.multiply(&root).add(1.0, &Csr::from_diagonal(&weights), 1.0)))?;
        let posterior = Gaussian::builder(precision).options(options).shift(shift).build_lazily()?;
        Ok(Self { truth, posterior, observations: weights.iter().filter(|&&weight| weight > 0.0).count() })
    }
}

/// K = (κ² − Δ)/√(8πκ), which gives unit variance away from the faces.
fn whitening_operator(side: usize) -> Csr {
    let (n, kappa) = (side.pow(3), 2.0 / (RANGE * side as f64));
    let scale = (8.0 * std::f64::consts::PI * kappa).sqrt().recip();
    Csr::from_rows(
        n,
        n,
        |_| 13,
        || (),
        |(), cell, row| {
            row.push(cell as u32, scale * kappa * kappa);
            for stride in [1, side, side * side] {
                let place = cell / stride % side;
                let neighbours = [(place > 0).then(|| cell - stride), (place + 1 < side).then(|| cell + stride)];
                for neighbour in neighbours.into_iter().flatten() {
                    row.push(neighbour as u32, -scale);
                    row.push(cell as u32, scale);
                }
            }
            row.tidy();
        },
    )
}
