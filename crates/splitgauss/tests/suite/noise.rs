//! Statistical tests of the normals. Each bound is five standard errors, so a sound generator fails a
//! given check with probability 6e-7, and one that is off by eight standard errors passes it with 1e-3.

use splitgauss::noise::Noise;
use splitgauss::runtime::simd::InstructionSet;
use splitgauss::{Seed, Stream};

fn normals(stream: Stream, draw: u64, count: usize) -> Vec<f64> {
    let mut values = vec![0.0; count];
    Noise::new(stream, draw).fill(InstructionSet::best(), 0, 1, &mut values);
    values
}

fn assert_mean(terms: impl ExactSizeIterator<Item = f64>, mean: f64, variance: f64, what: &str) {
    let count = terms.len() as f64;
    let score = (terms.sum::<f64>() / count - mean) / (variance / count).sqrt();
    assert!(score.abs() < 5.0, "{what} is off by {score:.1} standard errors");
}

#[test]
fn moments_and_tails_are_those_of_a_normal() {
    let z = normals(Seed(1).into(), 0, 20_000_000);
    let moments = [1.0, 0.0, 1.0, 0.0, 3.0, 0.0, 15.0, 0.0, 105.0, 0.0, 945.0, 0.0, 10395.0_f64];
    for k in 1..=6 {
        assert_mean(z.iter().map(|z| z.powi(k as i32)), moments[k], moments[2 * k] - moments[k].powi(2), "a moment");
    }
    let tails = [
        (0.0, 0.5),
        (0.5, 0.308_537_54),
        (1.0, 0.158_655_25),
        (2.0, 0.022_750_132),
        (3.0, 1.349_898e-3),
        (4.0, 3.167_124e-5),
        (4.5, 3.397_673e-6),
    ];
    for (cut, share) in tails {
        for sign in [-1.0, 1.0] {
            assert_mean(z.iter().map(|z| f64::from(sign * z > cut)), share, share * (1.0 - share), "a tail");
        }
    }
}

#[test]
fn seeds_children_draws_and_rows_are_independent() {
    let (count, stream) = (1_000_000, Stream::from(Seed(5)));
    let base = normals(stream, 0, count + 2);
    let all = [
        base[..count].to_vec(),
        base[1..=count].to_vec(),
        base[2..].to_vec(),
        normals(stream, 1, count),
        normals(stream, 1 << 32, count),
        normals(Seed(6).into(), 0, count),
        normals(Stream::from_key(0), 0, count),
        normals(Stream::from_key(1), 0, count),
        normals(stream.child(0), 0, count),
        normals(stream.child(1), 0, count),
        normals(stream.child(0).child(1), 0, count),
        normals(stream.child(1).child(0), 0, count),
    ];
    for (a, b) in (0..all.len()).flat_map(|i| (0..i).map(move |j| (i, j))).map(|(i, j)| (&all[i], &all[j])) {
        assert_mean(a.iter().zip(b).map(|(a, b)| a * b), 0.0, 1.0, "a correlation");
        assert_mean(a.iter().zip(b).map(|(a, b)| (a * a - 1.0) * (b * b - 1.0)), 0.0, 4.0, "a correlation of squares");
    }
}

#[test]
fn uniforms_fill_the_unit_interval_evenly() {
    let stream = Stream::from(Seed(9));
    for cut in [0.001, 0.3, 0.5, 0.99] {
        assert_mean(
            (0..400_000u32).map(|k| f64::from(stream.uniform(k.into()) < cut)),
            cut,
            cut * (1.0 - cut),
            "a share",
        );
    }
}
