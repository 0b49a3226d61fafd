//! Matrix Market. The first byte picks the reader, and the rest follows the banner's first word.
#![no_main]

use libfuzzer_sys::{Corpus, fuzz_target};

fuzz_target!(|data: &[u8]| -> Corpus {
    let [choice, rest @ ..] = data else { return Corpus::Reject };
    splitgauss_fuzz::any(*choice, &[b"%%MatrixMarket", rest].concat())
});
