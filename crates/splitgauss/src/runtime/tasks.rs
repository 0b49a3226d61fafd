//! Parallel loops behind `dyn`, so that rayon is compiled once and a job of one task never reaches it.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, PoisonError};

use crate::Result;

/// Runs `task` for each number in `range`, on as many threads as are free.
pub fn for_each(range: Range<usize>, task: &(dyn Fn(usize) + Sync)) {
    match range.len() {
        0 => {}
        1 => task(range.start),
        count => {
            let middle = range.start + count / 2;
            rayon::join(|| for_each(range.start..middle, task), || for_each(middle..range.end, task));
        }
    }
}

/// As [`for_each`] on `0..count`, returning the error of the first task that fails.
pub fn try_each(count: usize, task: impl Fn(usize) -> Result<()> + Sync) -> Result<()> {
    let (first_failed, outcome) = (AtomicUsize::new(usize::MAX), Mutex::new(Ok(())));
    for_each(0..count, &|at| {
        if at < first_failed.load(Ordering::Relaxed)
            && let Err(error) = task(at)
        {
            let mut outcome = outcome.lock().unwrap_or_else(PoisonError::into_inner);
            if at < first_failed.fetch_min(at, Ordering::Relaxed) {
                *outcome = Err(error);
            }
        }
    });
    outcome.into_inner().unwrap_or_else(PoisonError::into_inner)
}

/// Runs `worker` once on each thread that `tasks` tasks could keep busy. Workers share out the tasks themselves.
pub fn team(tasks: usize, worker: &(dyn Fn() + Sync)) {
    for_each(0..if tasks > 1 { tasks.min(rayon::current_num_threads()) } else { tasks }, &|_| worker());
}

/// The results of `task` for each item, in order. Each thread makes one `scratch` and lends it to its tasks.
pub fn map_with<I: Send, S, R: Send>(
    items: Vec<I>,
    scratch: impl Fn() -> S + Sync,
    task: impl Fn(&mut S, I) -> R + Sync,
) -> Vec<R> {
    let count = items.len();
    if count <= 1 {
        return items.into_iter().map(|item| task(&mut scratch(), item)).collect();
    }
    let results = Mutex::new((0..count).map(|_| None).collect::<Vec<_>>());
    let queue = Mutex::new(items.into_iter().enumerate());
    let next = || queue.lock().unwrap_or_else(PoisonError::into_inner).next();
    team(count, &|| {
        let mut own = None;
        while let Some((at, item)) = next() {
            let result = task(own.get_or_insert_with(&scratch), item);
            results.lock().unwrap_or_else(PoisonError::into_inner)[at] = Some(result);
        }
    });
    results.into_inner().unwrap_or_else(PoisonError::into_inner).into_iter().flatten().collect()
}

/// The results of `task` for each item, in order.
pub fn map<I: Send, R: Send>(items: Vec<I>, task: impl Fn(I) -> R + Sync) -> Vec<R> {
    map_with(items, || (), |(), item| task(item))
}

/// Runs `task` on each run of `length` values, which it is given with the index of the first.
pub fn for_each_chunk<T: Send>(values: &mut [T], length: usize, task: &(dyn Fn(usize, &mut [T]) + Sync)) {
    fn split<T: Send>(first: usize, values: &mut [T], length: usize, task: &(dyn Fn(usize, &mut [T]) + Sync)) {
        if values.len() <= length {
            return task(first, values);
        }
        let middle = values.len().div_ceil(length) / 2 * length;
        let (left, right) = values.split_at_mut(middle);
        rayon::join(|| split(first, left, length, task), || split(first + middle, right, length, task));
    }
    if !values.is_empty() {
        split(0, values, length, task);
    }
}
