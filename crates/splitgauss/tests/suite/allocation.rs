//! Once its scratch is warm, a step allocates nothing.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use splitgauss::Seed;
use splitgauss::backend::Scratch;
use splitgauss::backend::cpu::Cpu;
use splitgauss::coarsen::{Coarsening, Hierarchy};
use splitgauss::iterate::Chebyshev;
use splitgauss::noise::Noise;
use splitgauss::runtime::Runtime;
use splitgauss::splitting::Multigrid;

use crate::matrices::{checked, lattice};

thread_local! {
    static ALLOCATIONS: Cell<usize> = const { Cell::new(0) };
}

struct Counting;

// SAFETY: every call is passed on to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[test]
fn a_warm_multigrid_run_allocates_nothing() {
    let (matrix, backend) = (checked(lattice(&[30, 30, 30], 0.01, 1)), Cpu::best());
    // A pool of its own, so that the one worker does all of this test's work and no other's.
    let pool = rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap();
    let hierarchy =
        Runtime::default().run(|watch| Hierarchy::new(matrix.clone(), Coarsening::default(), watch)).unwrap();
    let cycle = Multigrid::new(&*backend, &hierarchy).unwrap();
    let counts = pool.install(|| {
        let watch = Default::default();
        let scratch = Scratch::new(&backend, &watch);
        let mut out = scratch.block(matrix.size(), 8).unwrap();
        [0, 8, 16].map(|first| {
            let before = ALLOCATIONS.get();
            let run = Chebyshev { lower: 0.4, cycles: 4 };
            run.draw(&cycle, None, Noise::new(Seed(1), first), &mut out, &scratch).unwrap();
            ALLOCATIONS.get() - before
        })
    });
    assert!(counts[0] > 0 && counts[2] == 0, "{counts:?}");
}
