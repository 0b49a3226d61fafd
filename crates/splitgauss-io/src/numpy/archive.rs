//! An `.npz` file: a zip archive of `.npy` arrays.

use std::io::{BufReader, Read};

use zip::ZipArchive;

use super::Array;
use crate::error::malformed;
use crate::limits::MOST_EXPANSION;
use crate::source::Watched;
use crate::{Error, Result};

/// An open archive.
pub struct Archive<'a> {
    zip: ZipArchive<BufReader<Watched<'a>>>,
    file_bytes: u64,
}

impl<'a> Archive<'a> {
    /// Reads the directory of an archive.
    pub fn open(file: Watched<'a>, file_bytes: u64) -> Result<Self> {
        let zip = ZipArchive::new(BufReader::new(file))
            .map_err(|cause| malformed!("the archive is truncated or damaged: {cause}"))?;
        Ok(Self { zip, file_bytes })
    }

    /// Whether there is an array of this name.
    pub fn contains(&self, name: &str) -> bool {
        self.zip.index_for_name(&format!("{name}.npy")).is_some()
    }

    /// Hands the array of this name to `read`, and names it in any error.
    pub fn read<T>(&mut self, name: &str, read: impl FnOnce(Array<&mut dyn Read>) -> Result<T>) -> Result<T> {
        let member = self.zip.by_name(&format!("{name}.npy")).map_err(Error::unreadable);
        let outcome = member.and_then(|mut member| {
            // The directory's sizes are claims too.
            let capacity = member.size().min(self.file_bytes.saturating_mul(MOST_EXPANSION));
            read(Array::open(&mut member as &mut dyn Read, capacity)?)
        });
        outcome.map_err(|error| error.at(format_args!("array `{name}`")))
    }
}
