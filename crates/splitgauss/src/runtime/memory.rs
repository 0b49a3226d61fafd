//! Large allocations, and the check that a job fits before it starts.

use bytemuck::Zeroable;
use sysinfo::{MemoryRefreshKind, System};

use crate::{Error, Result};

/// Jobs under this size are not worth the system calls of a check.
const ALWAYS_FITS: f64 = 256e6;

/// A vector of zeros whose pages are first touched by whoever fills them.
pub fn zeroed<T: Zeroable>(len: usize) -> Vec<T> {
    let mut vector = bytemuck::zeroed_vec(len);
    prefer_huge_pages(&mut vector);
    vector
}

/// An empty vector with room for `capacity` elements.
pub fn reserved<T>(capacity: usize) -> Vec<T> {
    let mut vector = Vec::with_capacity(capacity);
    prefer_huge_pages(&mut vector);
    vector
}

/// First touches of small pages cost more than the arithmetic done on them.
#[cfg(target_os = "linux")]
fn prefer_huge_pages<T>(vector: &mut Vec<T>) {
    const HUGE_PAGE: usize = 2 << 20;
    let (start, bytes) = (vector.as_mut_ptr().cast::<u8>(), vector.capacity() * size_of::<T>());
    if bytes >= 2 * HUGE_PAGE {
        let skip = start.align_offset(HUGE_PAGE);
        // SAFETY: the range lies inside the allocation, and the advice changes no contents.
        unsafe { libc::madvise(start.add(skip).cast(), (bytes - skip) / HUGE_PAGE * HUGE_PAGE, libc::MADV_HUGEPAGE) };
    }
}

#[cfg(not(target_os = "linux"))]
fn prefer_huge_pages<T>(_: &mut Vec<T>) {}

/// Hands freed memory back to the system, before an allocation of `bytes` that is too large to reuse it.
pub fn make_room(bytes: usize) {
    /// The GNU allocator keeps freed blocks of up to this size, and maps larger ones afresh.
    const KEPT: usize = 32 << 20;
    if bytes > KEPT {
        // SAFETY: this only releases memory that is already free.
        #[cfg(all(target_os = "linux", target_env = "gnu"))]
        unsafe {
            libc::malloc_trim(0);
        }
    }
}

/// Bytes that this process could still take, within any limit on its container.
fn available() -> f64 {
    let mut system = System::new();
    system.refresh_memory_specifics(MemoryRefreshKind::nothing().with_ram());
    let container = system.cgroup_limits().map_or(u64::MAX, |limits| limits.total_memory.saturating_sub(limits.rss));
    system.available_memory().min(container) as f64
}

/// Fails with [`Error::Memory`], naming `what` and its size, unless `bytes` more can be had.
pub fn ensure_fits(bytes: f64, what: &str) -> Result<()> {
    if bytes < ALWAYS_FITS {
        return Ok(());
    }
    let free = available();
    if bytes <= free {
        return Ok(());
    }
    Err(Error::Memory(format!("{what} needs {:.1} GB of memory, and {:.1} GB is available", bytes / 1e9, free / 1e9)))
}
