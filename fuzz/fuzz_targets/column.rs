//! One column of text, as spreadsheets save it.
#![no_main]

use libfuzzer_sys::{Corpus, fuzz_target};

fuzz_target!(|data: &[u8]| -> Corpus { splitgauss_fuzz::vector(data) });
