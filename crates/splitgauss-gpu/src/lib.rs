//! The GPU back end of splitgauss.

use std::sync::Arc;

use splitgauss::backend::Backend;
use splitgauss::backend::cpu::Cpu;
use splitgauss::{Error, Result};

/// The back end that users call `name`.
pub fn open(name: &str) -> Result<Arc<dyn Backend>> {
    match name {
        "cpu" => Ok(Cpu::best()),
        _ => Err(Error::Device(format!("this build has no device {name:?}, only \"cpu\""))),
    }
}
