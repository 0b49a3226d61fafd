//! INLA's `.graph` and GeoDa's `.gal`. The first byte picks the name.
#![no_main]

use libfuzzer_sys::{Corpus, fuzz_target};

fuzz_target!(|data: &[u8]| -> Corpus {
    let [choice, rest @ ..] = data else { return Corpus::Reject };
    splitgauss_fuzz::graph(if choice % 2 == 0 { "input.graph" } else { "input.gal" }, rest)
});
