//! What a job runs on: threads, memory, vector instructions, and whoever watches it.

mod lazy;
pub mod memory;
mod shared;
pub mod simd;
pub mod tasks;
mod threads;
mod watch;

pub use lazy::Lazy;
pub(crate) use lazy::get_or_make;
pub(crate) use shared::{Pool, Shared};
pub use threads::{Runtime, on_this_thread};
pub use watch::{Observer, Progress, Watch};
