//! A file that takes its name only once it is complete.

use std::fs::{self, File};
use std::io::{self, BufWriter};
use std::path::{Path, PathBuf};

use tempfile::TempPath;

use crate::{Error, Result};

const BUFFER_BYTES: usize = 1 << 18;

/// Fails as writing to `path` would for want of a folder or of permission. It leaves no file, and changes none.
pub fn check_writable(path: &Path) -> Result<()> {
    Pending::create(path).map(drop)
}

/// An output under a temporary name. Dropping it removes the temporary file.
pub struct Pending {
    // Closed before the path is removed, as Windows requires.
    file: BufWriter<File>,
    temporary: TempPath,
    /// The name as the caller gave it.
    path: PathBuf,
    /// The file to replace, which is where `path` leads if it is a link.
    target: PathBuf,
}

impl Pending {
    /// Creates the temporary file beside `path`.
    pub fn create(path: &Path) -> Result<Self> {
        Self::open(path).map_err(|cause| Error::unwritable(path, cause))
    }

    /// Lets `write` add to the file. An error takes the file with it, so that nothing torn can be committed.
    pub fn write(mut self, write: impl FnOnce(&mut BufWriter<File>) -> io::Result<()>) -> Result<Self> {
        write(&mut self.file).map_err(|cause| Error::unwritable(&self.path, cause))?;
        Ok(self)
    }

    /// Gives the file its name.
    pub fn commit(self) -> Result<()> {
        let Self { file, temporary, path, target } = self;
        // A network file system reports a full disk only on syncing, and a crash must not find the name before the data.
        let closed = file.into_inner().map_err(io::IntoInnerError::into_error).and_then(|file| file.sync_data());
        closed.and_then(|()| Ok(temporary.persist(target)?)).map_err(|cause| Error::unwritable(&path, cause))
    }

    fn open(path: &Path) -> io::Result<Self> {
        let target = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
        let existing = match fs::metadata(&target) {
            Ok(metadata) if !metadata.is_file() => return Err(io::Error::other("it is a folder or a device")),
            Ok(metadata) if metadata.permissions().readonly() => return Err(io::Error::other("it is read-only")),
            Ok(metadata) => Some(metadata.permissions()),
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => None,
            Err(cause) => return Err(cause),
        };
        let names_a_folder = path.to_string_lossy().ends_with(std::path::is_separator);
        let folder = target.parent().filter(|folder| folder.is_dir() && !names_a_folder);
        let folder = folder.ok_or_else(|| io::Error::other("its folder does not exist"))?;
        // An ordinary `create_new` obeys the umask, where the library's own call would make the file private.
        let created = tempfile::Builder::new()
            .prefix(".splitgauss-")
            .suffix(".part")
            .make_in(folder, |name| File::create_new(name));
        let (file, temporary) = created?.into_parts();
        if let Some(permissions) = existing {
            // Some file systems have no permissions to set, and that is no reason to refuse the output.
            file.set_permissions(permissions).ok();
        }
        Ok(Self { file: BufWriter::with_capacity(BUFFER_BYTES, file), temporary, path: path.to_owned(), target })
    }
}
