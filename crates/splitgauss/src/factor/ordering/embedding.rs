//! Coordinates for the nodes of a graph, from their distances to a few far-flung landmarks.
//!
//! Each coordinate changes by at most 1 along an edge. So each of its level sets separates any
//! subgraph, and cuts can be compared without looking at the graph again.

use std::ops::Range;

use rayon::prelude::*;

use crate::Result;
use crate::factor::graph::{Graph, NONE, filled};
use crate::factor::schedule::both;
use crate::runtime::{Watch, memory};

/// The coordinates of a node.
pub const AXES: usize = 8;

/// Points are filled this many at a time, an axis after another.
const CHUNK_POINTS: usize = 1024;

/// A node's coordinates.
pub type Point = [i16; AXES];

/// The distances from one node to each node of a component.
pub struct Distances {
    pub of: Vec<u32>,
    /// The nodes, nearest first.
    pub sorted: Vec<u32>,
}

impl Distances {
    pub fn new(graph: &Graph, component: &Range<usize>, from: u32) -> Self {
        let (mut of, mut sorted) = (filled(component.len(), NONE), memory::zeroed(component.len()));
        sorted[0] = from;
        let (first, slots) = (component.start, &mut of[..]);
        graph.search(&mut sorted, move |node, distance| {
            let unknown = slots.get_mut((node as usize).wrapping_sub(first)).filter(|slot| **slot == NONE);
            unknown.map(|slot| *slot = distance).is_some()
        });
        Self { of, sorted }
    }

    /// The size of the level in which an average node lies.
    pub fn level_size(&self) -> f64 {
        let mut sizes = vec![0u32; self.of.iter().max().map_or(0, |&most| most as usize + 1)];
        self.of.iter().for_each(|&distance| sizes[distance as usize] += 1);
        sizes.iter().map(|&size| f64::from(size).powi(2)).sum::<f64>() / self.of.len() as f64
    }
}

/// The points of a component, given the distances from its last node and from its first.
///
/// Axes beyond the first `landmarks` are half the difference of two distances.
pub fn embed(
    graph: &Graph,
    component: &Range<usize>,
    ends: [Vec<u32>; 2],
    landmarks: usize,
    watch: &Watch,
) -> Result<Vec<Point>> {
    let n = component.len();
    let mut distances = Vec::from(ends);
    let mut nearest: Vec<u32> = distances[0].iter().zip(&distances[1]).map(|(&a, &b)| a.min(b)).collect();
    // Two searches run at once, so the second landmark is placed by lower bounds on distances from the first.
    while distances.len() < landmarks {
        watch.check()?;
        let first = remotest(&nearest);
        let mut apart = vec![0; n];
        for known in &distances {
            let origin = known[first];
            apart.iter_mut().zip(known).for_each(|(apart, distance)| *apart = distance.abs_diff(origin).max(*apart));
        }
        apart.iter_mut().zip(&nearest).for_each(|(apart, &nearest)| *apart = nearest.min(*apart));
        let search = |from: usize| Distances::new(graph, component, (component.start + from) as u32).of;
        for found in both(n, [first, remotest(&apart)], search) {
            nearest.iter_mut().zip(&found).for_each(|(nearest, &distance)| *nearest = distance.min(*nearest));
            distances.push(found);
        }
    }
    let mut points: Vec<Point> = memory::zeroed(n);
    let fill = |(chunk, points): (usize, &mut [Point])| {
        for axis in 0..AXES {
            let from = |landmark: usize| &distances[landmark][chunk * CHUNK_POINTS..];
            // Clamping merges the farthest levels, and leaves every other a separator.
            let narrow = |value: i32| value.clamp(i16::MIN.into(), i16::MAX.into()) as i16;
            if axis < landmarks {
                points
                    .iter_mut()
                    .zip(from(axis))
                    .for_each(|(point, &a)| point[axis] = narrow(a as i32 + i32::from(i16::MIN)));
            } else {
                let pairs = from(0).iter().zip(from(axis - landmarks + 2));
                points
                    .iter_mut()
                    .zip(pairs)
                    .for_each(|(point, (&a, &b))| point[axis] = narrow((a as i32 - b as i32) >> 1));
            }
        }
    };
    points.par_chunks_mut(CHUNK_POINTS).enumerate().with_min_len(8).for_each(fill);
    Ok(points)
}

/// The last node at the greatest distance. Within a level, a search reaches the rim of a graph last.
fn remotest(distances: &[u32]) -> usize {
    let most = distances.iter().fold(0, |most, &distance| distance.max(most));
    distances.iter().rposition(|&distance| distance == most).unwrap_or(0)
}
