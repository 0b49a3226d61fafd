//! Greedy aggregation into compact groups, each of which becomes one coarse unknown.
//!
//! A seed takes its free neighbours, and then the free nodes that fill the corners between them. Since
//! seeds come in an order that sweeps across the graph, a lattice falls into squares or cubes.

use super::links::Links;
use crate::sparse::{Symmetric, scattered};

const NONE: u32 = u32::MAX;
const MOST_FACTORS: usize = 200;
const SAMPLE: usize = 2048;
/// Where most first rings are cubes of this many, a small one is a remnant at a boundary. A second ring
/// would put all the aggregates behind it out of step.
const CUBE: usize = 8;

/// How aggregates grow.
#[derive(Clone, Copy)]
pub(super) struct Shape {
    /// Whether nodes with two links to a ring join it, and then those with three.
    pub fills_corners: bool,
    /// An aggregate with fewer members than this takes a second ring.
    pub wanted: usize,
    /// One that still has fewer than this is shared out among its neighbours.
    pub least: usize,
}

pub(super) struct Aggregates {
    of_row: Vec<u32>,
    pub count: usize,
}

/// One aggregate as it grows.
struct Growth {
    members: Vec<u32>,
    /// The free nodes next to it.
    border: Vec<u32>,
    /// Each border node's links to it.
    contacts: Vec<u8>,
    /// How many members have had their neighbours counted.
    counted: usize,
}

impl Growth {
    #[inline]
    fn take_those_with(&mut self, least_contacts: u8, links: &Links, of_row: &mut [u32], label: u32) {
        for &member in &self.members[self.counted..] {
            for neighbour in links.mutual(member as usize).filter(|&neighbour| of_row[neighbour] == NONE) {
                if self.contacts[neighbour] == 0 {
                    self.border.push(neighbour as u32);
                }
                self.contacts[neighbour] = self.contacts[neighbour].saturating_add(1);
            }
        }
        self.counted = self.members.len();
        for &node in &self.border {
            if self.contacts[node as usize] >= least_contacts && of_row[node as usize] == NONE {
                of_row[node as usize] = label;
                self.members.push(node);
            }
        }
    }
}

impl Aggregates {
    pub fn new(links: &Links, shape: Shape) -> Self {
        let (matrix, n) = (links.matrix, links.matrix.size());
        let (mut of_row, mut count) = (vec![NONE; n], 0);
        let mut growth = Growth { members: Vec::new(), border: Vec::new(), contacts: vec![0; n], counted: 0 };
        let Shape { fills_corners, wanted, least } = shape;
        let (rounds, mut cubes_lead) = (if fills_corners { 3 } else { 1 }, 0_i64);
        for seed in 0..n {
            if of_row[seed] != NONE || !links.takes_part(seed) {
                continue;
            }
            of_row[seed] = count;
            growth.members.push(seed as u32);
            for contacts in (1..=3).take(rounds) {
                growth.take_those_with(contacts, links, &mut of_row, count);
            }
            cubes_lead += if growth.members.len() == CUBE { 1 } else { -1 };
            if growth.members.len() < wanted && cubes_lead < 0 {
                for contacts in (1..=2).take(rounds) {
                    growth.take_those_with(contacts, links, &mut of_row, count);
                }
            }
            if growth.members.len() < least {
                growth.members.iter().for_each(|&member| of_row[member as usize] = NONE);
            } else {
                count += 1;
            }
            growth.border.drain(..).for_each(|node| growth.contacts[node as usize] = 0);
            growth.members.clear();
            growth.counted = 0;
        }
        for row in 0..n {
            // A dense row stays an unknown of its own on every level.
            if of_row[row] == NONE && (links.takes_part(row) || matrix.is_dense_row(row)) {
                let placed = links.leaned_on(row).filter(|link| of_row[link.0] != NONE);
                let nearest = placed.reduce(|best, link| if link.1 > best.1 { link } else { best });
                of_row[row] = nearest.map_or(count, |link| of_row[link.0]);
                count += u32::from(nearest.is_none());
            }
        }
        Self { of_row, count: count as usize }
    }

    /// One aggregate for each factor in each component of a crossed design, unless the matrix has no few factors.
    ///
    /// No two levels of a factor are neighbours, so the factors are the classes of a colouring. The
    /// slow modes raise one factor and lower another, and so lie in the span of these aggregates.
    pub fn of_factors(matrix: &Symmetric) -> Option<Self> {
        let colours = matrix.colours();
        if *colours.iter().max()? as usize >= MOST_FACTORS {
            return None;
        }
        let (labels, components) = matrix.components();
        let is_linked = |row: usize| matrix.row_len(row) > 1;
        // A greedy colouring skips no colour on any component, so no aggregate is empty.
        let mut firsts = vec![0_u32; components + 1];
        for row in (0..matrix.size()).filter(|&row| is_linked(row)) {
            let next = labels[row] as usize + 1;
            firsts[next] = firsts[next].max(colours[row] + 1);
        }
        for label in 0..components {
            firsts[label + 1] += firsts[label];
        }
        let aggregate = |row: usize| if is_linked(row) { firsts[labels[row] as usize] + colours[row] } else { NONE };
        Some(Self { of_row: matrix.map_rows(aggregate), count: firsts[components] as usize })
    }

    /// About what share of the strong links' weight runs from one aggregate to another.
    pub fn cut_share(&self, links: &Links) -> f64 {
        let (mut cut, mut total) = (0.0, 0.0);
        for row in scattered(self.of_row.len(), SAMPLE).filter(|&row| links.takes_part(row)) {
            let (leaving, all) = links.leaned_on(row).fold((0.0, 0.0), |(leaving, all), (other, weight)| {
                (leaving + weight * f64::from(self.of_row[other] != self.of_row[row]), all + weight)
            });
            (cut, total) = if all > 0.0 { (cut + leaving / all, total + 1.0) } else { (cut, total) };
        }
        cut / f64::max(total, 1.0)
    }

    /// The aggregate of a row, unless sweeps alone deal with it.
    #[inline(always)]
    pub fn of(&self, row: usize) -> Option<usize> {
        (self.of_row[row] != NONE).then_some(self.of_row[row] as usize)
    }
}
