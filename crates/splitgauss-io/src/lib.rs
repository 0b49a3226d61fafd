//! File formats of splitgauss.
