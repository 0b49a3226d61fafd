//! A vertex separator for any graph, by coarsening, cutting and refining (after Karypis and Kumar, 1998).
//!
//! It costs tens of passes over the graph, and is used where no level set makes a good cut.

use std::collections::BinaryHeap;

use super::separator::{AFTER, BEFORE, SEPARATOR, Side, badness};
use crate::Result;
use crate::factor::graph::{Graph, NONE};
use crate::runtime::{Watch, memory};

/// Coarsening stops at this many nodes.
const COARSEST: usize = 100;
/// Separators grown on the coarsest graph, of which the best is kept.
const SEEDS: usize = 8;
/// A pass of refinement gives up after this many moves that bring no gain.
const PATIENCE: usize = 300;
const MOST_PASSES: usize = 12;

/// The side of each node of `graph`.
pub fn separate(graph: Graph, watch: &Watch) -> Result<Vec<Side>> {
    let finest = Level { weights: vec![1; graph.size()], strengths: Vec::new(), graph };
    Ok(finest.separate(watch)?.sides)
}

/// A graph whose nodes and edges each stand for several of the finest graph's.
struct Level<'a> {
    graph: Graph<'a>,
    weights: Vec<u32>,
    /// The weight of each edge, or nothing where all are 1.
    strengths: Vec<f32>,
}

impl Level<'_> {
    fn separate(&self, watch: &Watch) -> Result<Partition> {
        watch.check()?;
        let n = self.graph.size();
        let groups = if n > COARSEST { self.pair_up() } else { Vec::new() };
        if groups.is_empty() || groups.len() > n - n / 16 {
            let grown = (0..SEEDS).map(|seed| {
                let mut sides = vec![AFTER; n];
                sides[seed * n / SEEDS] = SEPARATOR;
                self.refined(sides)
            });
            return Ok(grown.min_by(|a, b| a.badness().total_cmp(&b.badness())).expect("there are seeds"));
        }
        let mut group_of = vec![0; n];
        (0..).zip(&groups).for_each(|(group, pair)| pair.iter().for_each(|&node| group_of[node as usize] = group));
        let coarse = self.contract(&groups, &group_of).separate(watch)?;
        Ok(self.refined(group_of.iter().map(|&group| coarse.sides[group as usize]).collect()))
    }

    #[inline(always)]
    fn edges(&self, node: u32) -> impl Iterator<Item = (usize, f32)> {
        let strength = |edge: usize| self.strengths.get(edge).copied().unwrap_or(1.0);
        let edges = self.graph.neighbours(node).iter().zip(self.graph.starts[node as usize]..);
        edges.map(move |(&other, edge)| (other as usize, strength(edge)))
    }

    /// Pairs each node with a strongly joined neighbour, or with itself where none is left.
    fn pair_up(&self) -> Vec<[u32; 2]> {
        let n = self.graph.size();
        let mut lightness: Vec<f32> = self.weights.iter().map(|&weight| 1.0 / weight as f32).collect();
        let mut pairs = Vec::with_capacity(n / 2 + n / 8);
        for node in 0..n as u32 {
            if std::mem::take(&mut lightness[node as usize]) > 0.0 {
                let (mut mate, mut best) = (node, 0.0);
                for (other, strength) in self.edges(node) {
                    if strength * lightness[other] > best {
                        (mate, best) = (other as u32, strength * lightness[other]);
                    }
                }
                lightness[mate as usize] = 0.0;
                pairs.push([node, mate]);
            }
        }
        pairs
    }

    fn contract(&self, groups: &[[u32; 2]], group_of: &[u32]) -> Level<'static> {
        let room = self.graph.targets.len() + 1;
        let (mut targets, mut strengths) = (memory::zeroed::<u32>(room), memory::zeroed::<f32>(room));
        let (mut starts, mut weights, mut sums) = (vec![0], Vec::with_capacity(groups.len()), vec![0.0; groups.len()]);
        for (group, pair) in groups.iter().enumerate() {
            let (members, mut end) = (&pair[..1 + usize::from(pair[0] != pair[1])], starts[group]);
            for &node in members {
                for (other, strength) in self.edges(node) {
                    let target = group_of[other];
                    targets[end] = target;
                    end += usize::from(sums[target as usize] == 0.0);
                    sums[target as usize] += strength;
                }
            }
            (starts[group]..end).for_each(|edge| strengths[edge] = std::mem::take(&mut sums[targets[edge] as usize]));
            starts.push(end);
            weights.push(members.iter().map(|&node| self.weights[node as usize]).sum());
        }
        targets.truncate(starts[groups.len()]);
        Level { graph: Graph { starts: starts.into(), targets: targets.into() }, weights, strengths }
    }

    fn refined(&self, sides: Vec<Side>) -> Partition {
        let mut totals = [0; 3];
        sides.iter().zip(&self.weights).for_each(|(&side, weight)| totals[usize::from(side)] += weight);
        let mut partition = Partition { sides, totals };
        let mut pulls = vec![0; self.graph.size()];
        let mut growing = if totals[usize::from(BEFORE)] <= totals[usize::from(AFTER)] { BEFORE } else { AFTER };
        for pass in 0..MOST_PASSES {
            if !self.grow(&mut partition, growing, &mut pulls) && pass > 0 {
                break;
            }
            growing = BEFORE + AFTER - growing;
        }
        partition
    }

    /// Moves separator nodes into the `growing` side, best first, and keeps the moves up to the best state seen.
    ///
    /// A node that moves pulls its neighbours on the other side into the separator; `pulls` holds their weight.
    fn grow(&self, partition: &mut Partition, growing: Side, pulls: &mut [u32]) -> bool {
        let (Self { graph, weights, .. }, shrinking) = (self, BEFORE + AFTER - growing);
        let pull = |sides: &[Side], node: u32| {
            let weight = |&other: &u32| weights[other as usize] * u32::from(sides[other as usize] == shrinking);
            graph.neighbours(node).iter().map(weight).sum()
        };
        let ranked = |pulls: &[u32], node: u32| (weights[node as usize] as i32 - pulls[node as usize] as i32, node);
        let mut queue = BinaryHeap::new();
        for node in (0..graph.size() as u32).filter(|&node| partition.sides[node as usize] == SEPARATOR) {
            pulls[node as usize] = pull(&partition.sides, node);
            queue.push(ranked(pulls, node));
        }
        let total: u32 = partition.totals.iter().sum();
        let (mut log, mut kept, mut least, mut idle) = (Vec::new(), 0, partition.badness(), 0);
        // Where a component has been swallowed whole, growth goes on in another.
        let mut unreached = 0..graph.size() as u32;
        while idle < PATIENCE && partition.totals[usize::from(shrinking)] > total / 8 {
            let mut node = queue.pop().map_or(NONE, |(_, node)| node);
            if node == NONE {
                let Some(next) = unreached.find(|&node| partition.sides[node as usize] == shrinking) else { break };
                node = next;
            } else if partition.sides[node as usize] != SEPARATOR {
                continue;
            }
            log.push((node, partition.place(node, growing, weights)));
            for &pulled in graph.neighbours(node) {
                if partition.sides[pulled as usize] == shrinking {
                    log.push((pulled, partition.place(pulled, SEPARATOR, weights)));
                    for &other in graph.neighbours(pulled) {
                        if partition.sides[other as usize] == SEPARATOR && other != pulled {
                            pulls[other as usize] -= weights[pulled as usize];
                            queue.push(ranked(pulls, other));
                        }
                    }
                    pulls[pulled as usize] = pull(&partition.sides, pulled);
                    queue.push(ranked(pulls, pulled));
                }
            }
            idle += usize::from(least.is_finite());
            if partition.badness() < least {
                (kept, least, idle) = (log.len(), partition.badness(), 0);
            }
        }
        for &(node, side) in log[kept..].iter().rev() {
            partition.place(node, side, weights);
        }
        kept > 0
    }
}

struct Partition {
    sides: Vec<Side>,
    /// The weight on each side.
    totals: [u32; 3],
}

impl Partition {
    fn badness(&self) -> f32 {
        badness(self.totals)
    }

    /// Puts a node on a side, and returns where it was.
    fn place(&mut self, node: u32, side: Side, weights: &[u32]) -> Side {
        let previous = std::mem::replace(&mut self.sides[node as usize], side);
        self.totals[usize::from(previous)] -= weights[node as usize];
        self.totals[usize::from(side)] += weights[node as usize];
        previous
    }
}
