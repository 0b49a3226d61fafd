//! Algebraic multigrid set-up, on the host: smooth vector → links → aggregates → interpolation → PᵀAP.
//!
//! P is free: a poor one costs speed only. The coarse matrix is not: it must be exactly PᵀAP.

mod aggregate;
mod energy;
mod galerkin;
mod hierarchy;
mod interpolate;
mod lines;
mod links;
mod profile;
mod recipe;
mod relax;

pub use hierarchy::{Coarsening, Hierarchy, Transfers};
pub use lines::LineLayout;
pub use profile::Profile;

pub(crate) fn knob(name: &str, default: f64) -> f64 {
    std::env::var(name).ok().and_then(|v| v.parse().ok()).unwrap_or(default)
}
pub(crate) fn tick(what: &str) {
    static LAST: std::sync::Mutex<Option<std::time::Instant>> = std::sync::Mutex::new(None);
    if std::env::var("TICK").is_ok() {
        let mut last = LAST.lock().unwrap();
        eprintln!("{:8.1} ms {what}", last.map_or(0.0, |t| t.elapsed().as_secs_f64() * 1e3));
        *last = Some(std::time::Instant::now());
        eprint!("[{}]", unsafe {
            let mut t = std::mem::zeroed::<libc::timespec>();
            libc::clock_gettime(libc::CLOCK_PROCESS_CPUTIME_ID, &mut t);
            t.tv_sec * 1000 + t.tv_nsec / 1000000
        });
    }
}
