//! A few unknowns, such as an intercept, that tie thousands of constrained components together.
//!
//! Through such hubs every constraint meets every other, and their covariance is dense. With the hubs held at zero
//! the components are separate again. That *interior* lacks only a few directions P, which can be made orthonormal
//! and orthogonal to it in the inner product of A. A step is then the interior's step and an exact one along P:
//!
//! ```text
//! x' = step(x − PPᵀAx; b) + P (Pᵀb + √g z)
//! ```
//!
//! This is a cycle with V + PPᵀ for the interior's V, and with the same l.

use std::sync::Arc;

use super::action::Action;
use super::loaded::{Map, Projector, Rows, Sum};
use super::rounding;
use super::subspace::{Groups, Span};
use super::system::{Constraints, Description, System};
use crate::backend::{Block, Scratch};
use crate::runtime::{Watch, memory};
use crate::sparse::vector::{add, dot, orthogonalise, scale_of};
use crate::sparse::{Csr, Order};
use crate::splitting::{Cycle, Input, Operator, PassNoise};
use crate::{Error, Result};

/// Up to this many rows that interact cost less than the solves for P.
const FEW_ROWS: usize = 128;
/// An unknown with more neighbours than this many times the median, and than `FEW_ROWS`, may be a hub.
const CROWDED: usize = 8;
/// A solve ends when rᵀVr has fallen by this much, which leaves only rounding.
const SOLVED: f64 = 1e-28;
const MOST_ITERATIONS: usize = 100_000;

/// Hubs, and the system that is left when they are zero.
pub(super) struct Hubs {
    nodes: Vec<u32>,
    pub interior: System,
}

impl Hubs {
    /// The hubs of `system`, if its rows interact far less without them.
    pub fn of(system: &System, watch: &Watch) -> Result<Option<Self>> {
        let has_own_way = system.description.root.is_some() || system.is_matrix_free();
        let rows = system.rows.as_ref().filter(|rows| rows.rows() > FEW_ROWS && !has_own_way);
        let Some(rows) = rows else { return Ok(None) };
        let mut lengths = system.map_rows(|row| system.row_len(row));
        let most = FEW_ROWS.max(CROWDED * *lengths.select_nth_unstable(system.size() / 2).1);
        let is_hub = system.map_rows(|row| system.row_len(row) > most);
        let nodes: Vec<u32> = (0..system.size() as u32).filter(|&at| is_hub[at as usize]).collect();
        if nodes.is_empty() {
            return Ok(None);
        }
        let together = Groups::of(system).colour(rows).len();
        let loose = Groups::of(&system.filter(|i, j| !is_hub[i] && !is_hub[j]));
        let apart = loose.colour(&rows.filter(|_, j| !is_hub[j])).len();
        if together <= FEW_ROWS.max(4 * (apart + nodes.len())) {
            return Ok(None);
        }
        let (own, held) = (&system.description, Csr::selection(&nodes, system.size()));
        let rows = Csr::stack(own.constraints.as_ref().map(|given| &given.rows), Some(&held)).unwrap_or(held);
        let constraints = Some(Arc::new(Constraints { values: vec![0.0; rows.rows()], rows }));
        let interior = System::undivided(Description { constraints, ..own.clone() }, watch)?;
        // The interior is part of the subspace only if no flat direction moves a hub.
        let flat = |system: &System| system.flat().map_or(0, Span::dimension);
        let is_part = flat(&interior) == flat(system) && interior.dimension() < system.dimension();
        Ok(is_part.then_some(Self { nodes, interior }))
    }
}

/// The cycle of a system with hubs.
pub(super) struct Border {
    pub interior: Action,
    /// P, in the caller's numbering.
    pub directions: Vec<Vec<f64>>,
    /// What P adds to the interior's log-determinant.
    pub log_determinant: f64,
    /// The relative error that rounding may cause in the variances along P.
    pub rounding: f64,
    cycle: Arc<dyn Cycle>,
    operator: Arc<dyn Operator>,
    /// Pᵀ.
    basis: Rows,
    /// PᵀA.
    coordinates: Map,
}

impl Border {
    /// The action on `system`, from that on its `interior`.
    pub fn around(interior: Action, system: &System, order: &Order, scratch: &Scratch) -> Result<Action> {
        let (Some(hubs), Some(cycle)) = (&system.hubs, interior.cycle.clone()) else {
            unreachable!("a border joins hubs to a cycle");
        };
        let (backend, n) = (&**scratch.backend(), system.size());
        let [directions, images] = directions(system, hubs, &interior, order, scratch)?;
        let as_rows = |vectors: &[Vec<f64>]| Csr::from_dense(vectors.len(), n, &vectors.concat());
        let operator: Arc<dyn Operator> = Arc::new(Sum::new(backend, &system.precision, order)?);
        let energies = directions.iter().map(|direction| rounding::system_energy(system, direction));
        let least_energy = energies.fold(f64::INFINITY, f64::min);

        let (bare, gain) = (interior.bare.clone(), interior.gain.clone());
        let border = Arc::new(Self {
            log_determinant: -log_volume_beyond(&hubs.interior, &directions),
            rounding: f64::EPSILON / least_energy,
            basis: Rows::new(backend, &as_rows(&directions)?, order)?,
            coordinates: Map::new(backend, as_rows(&images)?.renumber(&Order::NATURAL, order))?,
            operator: operator.clone(),
            interior,
            directions,
            cycle,
        });
        let projector = Projector::off(system.removed(), backend, order)?;
        let (preconditioner, cycle) = (border.clone(), Some(border.clone() as _));
        Ok(Action { operator, preconditioner, cycle, bare, projector, gain, border: Some(border) })
    }
}

/// P and AP.
fn directions(
    system: &System,
    hubs: &Hubs,
    interior: &Action,
    order: &Order,
    scratch: &Scratch,
) -> Result<[Vec<Vec<f64>>; 2]> {
    let (n, count) = (system.size(), system.dimension() - hubs.interior.dimension());
    memory::ensure_fits(72.0 * n as f64 * hubs.nodes.len() as f64, "the effects that all components share")?;
    scratch.watch().begin("conditioning", count as u64);
    let unit = |&node: &u32| {
        let mut x = memory::zeroed(n);
        x[node as usize] = 1.0;
        system.removed().inspect(|removed| removed.project(&mut x));
        x
    };
    // Constraints among the hubs leave fewer directions than hubs.
    let mut candidates: Vec<Vec<f64>> = hubs.nodes.iter().map(unit).collect();
    let (mut directions, mut images) = (Vec::<Vec<f64>>::new(), Vec::<Vec<f64>>::new());
    for _ in 0..count {
        let lengths: Vec<f64> = candidates.iter().map(|x| dot(x, x)).collect();
        let longest = (0..lengths.len()).max_by(|&a, &b| lengths[a].total_cmp(&lengths[b])).unwrap_or(0);
        let mut x = candidates.swap_remove(longest);
        candidates.iter_mut().for_each(|other| {
            let overlap = dot(other, &x) / lengths[longest];
            add(other, -overlap, &x);
        });
        // Little of x may be left, so a second pass removes the rounding of the first.
        for _ in 0..2 {
            orthogonalise(&mut x, &directions, &images);
            let inside = solve(interior, &system.precision.apply(&x)?, order, scratch)?;
            add(&mut x, -1.0, &inside);
            system.removed().inspect(|removed| removed.project(&mut x));
        }
        let mut image = system.precision.apply(&x)?;
        let energy = dot(&x, &image);
        rounding::check_definite(rounding::system_energy(system, &x))?;
        x.iter_mut().chain(&mut image).for_each(|value| *value /= energy.sqrt());
        directions.push(x);
        images.push(image);
        scratch.watch().advance(1);
    }
    Ok([directions, images])
}

/// The interior's covariance times `rhs`.
fn solve(interior: &Action, rhs: &[f64], order: &Order, scratch: &Scratch) -> Result<Vec<f64>> {
    let scale = scale_of(rhs);
    let scaled: Vec<f64> = rhs.iter().map(|value| value / scale).collect();
    let mut cg = interior.start(scratch.upload(rhs.len(), &scaled, order, None)?, scratch)?;
    while cg.iterations == 0 || cg.rz[0] > SOLVED * cg.energy[0] {
        if cg.iterations == MOST_ITERATIONS {
            let cause = format!("a solve for an effect that all components share took over {MOST_ITERATIONS} steps");
            return Err(Error::Convergence(cause));
        }
        interior.advance(&mut cg, scratch)?;
    }
    Ok(cg.solution().column(0, order).iter().map(|value| value * scale).collect())
}

/// The log-determinant of the Gram matrix of what `directions` have outside the subspace of `interior`.
fn log_volume_beyond(interior: &System, directions: &[Vec<f64>]) -> f64 {
    let (mut basis, mut sum) = (Vec::<Vec<f64>>::new(), 0.0);
    for direction in directions {
        let (mut inside, mut x) = (direction.clone(), direction.clone());
        interior.removed().inspect(|removed| removed.project(&mut inside));
        add(&mut x, -1.0, &inside);
        (0..2).for_each(|_| orthogonalise(&mut x, &basis, &basis));
        let square = dot(&x, &x);
        sum += square.ln();
        basis.push(x.iter().map(|value| value / square.sqrt()).collect());
    }
    sum
}

impl Cycle for Border {
    fn operator(&self) -> &dyn Operator {
        &*self.operator
    }

    fn cycle(&self, input: Input, noise: PassNoise, out: &mut Block, scratch: &Scratch) -> Result<()> {
        let inside = |x: &Block| {
            let mut inside = scratch.like(x)?;
            inside.copy_from(Some(x));
            self.basis.back.add_to(&mut inside, -1.0, &*self.coordinates.times(x, scratch)?, scratch).map(|()| inside)
        };
        let start = input.x.map(inside).transpose()?;
        let own = PassNoise { forward: noise.forward, backward: noise.backward.child(0) };
        self.cycle.cycle(Input { x: start.as_deref(), rhs: input.rhs }, own, out, scratch)?;
        let mut along = scratch.block(self.directions.len(), out.width())?;
        along.copy_from(input.rhs.map(|rhs| self.basis.across.times(rhs, scratch)).transpose()?.as_deref());
        if !noise.backward.is_off() {
            along.add_noise(Some(1.0), noise.backward.child(1));
        }
        self.basis.back.add_to(out, 1.0, &along, scratch)
    }
}
