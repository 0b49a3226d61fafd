//! The smallest vertex separator in a band around a given one, by maximum flow (Dinic, 1970).

use crate::factor::graph::{Graph, NONE};

/// Where a node lies from a cut. It also indexes the three sizes of a cut.
pub type Side = u8;
pub const BEFORE: Side = 0;
pub const SEPARATOR: Side = 1;
pub const AFTER: Side = 2;

/// How large a separator is for the balance that it gives; infinite if it hardly splits at all.
#[inline(always)]
pub fn badness([before, separator, after]: [u32; 3]) -> f32 {
    if before.min(after) <= (before + separator + after) / 10 {
        return f32::INFINITY;
    }
    (separator as f32 + 0.5) / (before as f32 * after as f32)
}

/// Marks a path's first node, in place of the node before it.
const SOURCE: u32 = NONE - 1;

/// A node of the band. Flow passes through it from its entrance to its exit, one unit at most.
#[derive(Clone, Copy)]
struct Member {
    node: u32,
    /// How many steps it lies from the given separator.
    layer: u32,
    /// The member that sends it flow, [`SOURCE`], or [`NONE`].
    feeder: u32,
    /// Whether the latest search reached its exit.
    is_exited: bool,
    touches_source: bool,
    touches_sink: bool,
}

/// A band of a graph, and the memory to search it.
#[derive(Default)]
pub struct Band {
    members: Vec<Member>,
    starts: Vec<usize>,
    links: Vec<u32>,
    /// The steps from the source to each entrance, or [`NONE`].
    distances: Vec<u32>,
    queue: Vec<u32>,
    /// The search's path: for each step the member entered, the member left, and the next link to try.
    path: Vec<(u32, usize, usize)>,
}

impl Band {
    /// Gathers the nodes within `depth` steps of `separator`.
    ///
    /// Other separators bound the band. `local` is all zeros, and is left so.
    pub fn gather(
        &mut self,
        graph: &Graph,
        separator: impl Iterator<Item = u32>,
        depth: u32,
        side: impl Fn(u32) -> Side,
        local: &mut [u32],
    ) {
        let Self { members, starts, links, .. } = self;
        let admit = |members: &mut Vec<Member>, local: &mut [u32], node: u32, layer: u32| {
            members.push(Member {
                node,
                layer,
                feeder: NONE,
                is_exited: false,
                touches_source: false,
                touches_sink: false,
            });
            local[node as usize] = members.len() as u32;
        };
        members.clear();
        links.clear();
        starts.clear();
        starts.push(0);
        separator.for_each(|node| admit(members, local, node, 0));
        let mut at = 0;
        while let Some(&Member { node, layer, .. }) = members.get(at) {
            for &neighbour in graph.neighbours(node) {
                if local[neighbour as usize] == 0 {
                    let side = side(neighbour);
                    if side == SEPARATOR {
                        continue;
                    }
                    if layer == depth {
                        members[at].touches_source |= side == BEFORE;
                        members[at].touches_sink |= side == AFTER;
                        continue;
                    }
                    admit(members, local, neighbour, layer + 1);
                }
                links.push(local[neighbour as usize] - 1);
            }
            starts.push(links.len());
            at += 1;
        }
        members.iter().for_each(|member| local[member.node as usize] = 0);
    }

    /// Each node of the band, and where it lies from a smallest separator.
    pub fn cut(&mut self) -> impl Iterator<Item = (u32, Side)> {
        while self.measure() {
            for start in 0..self.members.len() {
                if self.distances[start] == 0 {
                    self.augment(start as u32);
                }
            }
        }
        self.members.iter().zip(&self.distances).map(|(member, &distance)| match (distance != NONE, member.is_exited) {
            (_, true) => (member.node, BEFORE),
            (true, false) => (member.node, SEPARATOR),
            (false, false) => (member.node, AFTER),
        })
    }

    /// Finds how far from the source each entrance is along links with room, and whether the sink is in reach.
    fn measure(&mut self) -> bool {
        let Self { members, starts, links, distances, queue, .. } = self;
        members.iter_mut().for_each(|member| member.is_exited = false);
        distances.clear();
        distances.extend(members.iter().map(|member| if member.touches_source { 0 } else { NONE }));
        queue.clear();
        queue.extend((0..members.len() as u32).filter(|&member| distances[member as usize] == 0));
        let (mut at, mut reaches_sink) = (0, false);
        while let Some(&entrance) = queue.get(at) {
            at += 1;
            let Some(exit) = exit_from(members, entrance) else { continue };
            members[exit].is_exited = true;
            reaches_sink |= members[exit].touches_sink;
            let distance = distances[entrance as usize] + 1;
            for &next in &links[starts[exit]..starts[exit + 1]] {
                if distances[next as usize] == NONE {
                    distances[next as usize] = distance;
                    queue.push(next);
                }
            }
        }
        reaches_sink
    }

    /// Adds a path from `start` along which the distance rises, if there is one through entrances not yet tried.
    fn augment(&mut self, start: u32) {
        let Self { members, starts, links, distances, path, .. } = self;
        path.clear();
        let mut entrance = start;
        loop {
            distances[entrance as usize] = NONE;
            if let Some(exit) = exit_from(members, entrance) {
                path.push((entrance, exit, starts[exit]));
                if members[exit].touches_sink {
                    break;
                }
            }
            entrance = loop {
                let distance = path.len() as u32;
                let Some((_, exit, next)) = path.last_mut() else { return };
                let untried = &links[*next..starts[*exit + 1]];
                if let Some(skip) = untried.iter().position(|&member| distances[member as usize] == distance) {
                    *next += skip + 1;
                    break untried[skip];
                }
                path.pop();
            };
        }
        let mut feeder = SOURCE;
        for &(entrance, exit, _) in path.iter() {
            // A member links to itself, and following that link undoes the flow through it.
            members[entrance as usize].feeder = if feeder == entrance { NONE } else { feeder };
            feeder = exit as u32;
        }
    }
}

/// The exit that an entrance leads to: its own, or its feeder's by undoing the flow between them.
#[inline(always)]
fn exit_from(members: &[Member], entrance: u32) -> Option<usize> {
    match members[entrance as usize].feeder {
        SOURCE => None,
        NONE => Some(entrance as usize),
        feeder => Some(feeder as usize),
    }
}
