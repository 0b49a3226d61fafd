//! INLA's `.graph` and GeoDa's `.gal`. Both give the number of nodes, then each node's id, count and neighbours.
//!
//! They differ in where lines break, in GeoDa's longer header `0 n layer key`, and in that its ids may be any words.

use std::collections::HashMap;

use splitgauss::sparse::Csr;

use crate::error::{excerpt, malformed, require};
use crate::text::{self, Lines};
use crate::{Result, limits};

/// Bytes that a node takes in the lists, the table of ids and the matrices.
const MEMORY_A_NODE: usize = 100;
/// Ids from here on stand for words; no number read from text is as large.
const FIRST_WORD: u64 = 1 << 63;

/// Reads lists of neighbours. `any_ids` allows ids other than 0 to n - 1 or 1 to n, as GeoDa's longer header does.
pub fn read_lists(mut lines: Lines, any_ids: bool) -> Result<Csr> {
    let mut lists = Lists { any_ids, capacity: lines.capacity(), ..Lists::default() };
    while let Some((number, line)) = lines.next(lists.nodes.len() + lists.neighbours.len())? {
        lists.take_line(number, line).map_err(|error| error.on_line(number))?;
    }
    let (line, finished) = (lines.line_number(), lists.nodes.len());
    match lists.next {
        Next::Size => return Err(malformed!("the file is empty")),
        Next::Id => {
            require!(finished == lists.size, "line {line}: the file ends after {finished} of its {} nodes", lists.size)
        }
        _ => return Err(malformed!("line {line}: the file ends inside the list of node {}", lists.last_name())),
    }
    super::adjacency(lists.into_matrix()?)
}

/// What the next word means.
#[derive(Clone, Copy, Default, PartialEq)]
enum Next {
    #[default]
    Size,
    Id,
    Count,
    /// A neighbour, one of this many still to come.
    Neighbour(usize),
}

struct Node {
    id: u64,
    line: usize,
    first_neighbour: usize,
}

#[derive(Default)]
struct Lists {
    any_ids: bool,
    capacity: u64,
    /// Whether nodes start on the header's line. If not, each starts a line, which exposes a wrong count.
    run_on: bool,
    size: usize,
    next: Next,
    nodes: Vec<Node>,
    neighbours: Vec<u64>,
    word_ids: HashMap<Vec<u8>, u64>,
}

impl Lists {
    fn take_line(&mut self, number: usize, line: &[u8]) -> Result<()> {
        let mut words = text::words(line).take_while(|word| !word.starts_with(b"#")).enumerate().peekable();
        while let Some((position, word)) = words.next() {
            let count = |word, what| text::whole(word).ok_or_else(|| malformed!("{} is not {what}", excerpt(word)));
            let after = |left| if left == 0 { Next::Id } else { Next::Neighbour(left) };
            self.next = match self.next {
                Next::Size => {
                    self.size = count(word, "the number of nodes, which starts a .graph or .gal file")?;
                    if let Some((_, size)) = words.next_if(|_| self.size == 0) {
                        (self.size, self.any_ids) = (count(size, "the number of nodes")?, true);
                        words.by_ref().for_each(drop);
                    }
                    self.run_on = words.peek().is_some();
                    limits::check_claim(self.size, self.capacity, MEMORY_A_NODE)?;
                    Next::Id
                }
                Next::Id => {
                    require!(
                        position == 0 || self.run_on,
                        "the neighbours of node {} do not match its count",
                        self.last_name()
                    );
                    require!(self.nodes.len() < self.size, "there are more nodes than the {} in the header", self.size);
                    let id = self.id(word)?;
                    self.nodes.push(Node { id, line: number, first_neighbour: self.neighbours.len() });
                    Next::Count
                }
                Next::Count => {
                    let neighbours = count(word, "a count of neighbours")?;
                    limits::check_listed(self.neighbours.len().saturating_add(neighbours))?;
                    after(neighbours)
                }
                Next::Neighbour(left) => {
                    let id = self.id(word)?;

                    self.neighbours.push(id);
                    after(left - 1)
                }
            };
        }
        Ok(())
    }

    fn id(&mut self, word: &[u8]) -> Result<u64> {
        let number = text::whole(word);
        require!(
            self.any_ids || number.is_some_and(|number| number <= self.size),
            "{} is not the id of one of {} nodes, counted from 0 or 1",
            excerpt(word),
            self.size
        );
        if let Some(id) = number.map(|number| number as u64).or_else(|| self.word_ids.get(word).copied()) {
            return Ok(id);
        }
        let id = FIRST_WORD + self.word_ids.len() as u64;
        self.word_ids.insert(word.to_vec(), id);
        Ok(id)
    }

    fn name(&self, id: u64) -> String {
        self.word_ids.iter().find(|&(_, &known)| known == id).map_or_else(|| id.to_string(), |(word, _)| excerpt(word))
    }

    fn last_name(&self) -> String {
        self.nodes.last().map(|node| self.name(node.id)).unwrap_or_default()
    }

    /// A 1 for each neighbour that each node lists.
    fn into_matrix(self) -> Result<Csr> {
        let (size, ids) = (self.size, || self.nodes.iter().map(|node| node.id));
        let base = [0, 1].into_iter().find(|&base| ids().all(|id| (base..base + size as u64).contains(&id)));
        require!(base.is_some() || self.any_ids, "the ids include both 0 and {size}; count from 0 or from 1");
        let mut file_order = HashMap::new();
        if base.is_none() {
            file_order.extend(ids().zip(0..));
        }
        let index = |id: u64| match base {
            Some(base) => id.checked_sub(base).filter(|&index| index < size as u64).map(|index| index as usize),
            None => file_order.get(&id).copied(),
        };
        let (mut listed, mut rows, mut columns) = (vec![false; size], Vec::new(), Vec::new());
        let ends = self.nodes.iter().skip(1).map(|node| node.first_neighbour).chain([self.neighbours.len()]);
        for (&Node { id, line, first_neighbour }, end) in self.nodes.iter().zip(ends) {
            let row = index(id).filter(|&row| !listed[row]);
            let row = row.ok_or_else(|| malformed!("line {line}: node {} is listed twice", self.name(id)))?;
            listed[row] = true;
            for &neighbour in &self.neighbours[first_neighbour..end] {
                columns.push(index(neighbour).ok_or_else(|| {
                    let (node, neighbour) = (self.name(id), self.name(neighbour));
                    malformed!("line {line}: node {node} has neighbour {neighbour}, which is not a node of the file")
                })?);
                rows.push(row);
            }
        }
        let mut matrix = Csr::from_triplets((size, size), &rows, &columns, &vec![1.0; rows.len()])?;
        // A neighbour that is listed twice counts once.
        matrix.values_mut().fill(1.0);
        Ok(matrix)
    }
}
