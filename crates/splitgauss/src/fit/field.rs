//! A term's prior at unit scale: its precision for each value of the hyperparameters, and its constraints.

use std::borrow::Cow;
use std::cmp::Reverse;

use super::parameters::Value;
use super::priors::Distance;
use crate::error::require;
use crate::gaussian::{Options, SummarySpec};
use crate::model::{Ar1, Graph, Matern, Prior, Walk};
use crate::runtime::Watch;
use crate::{Csr, Result, Seed};

/// A constraint costs a solve for each factor, so only this many components get one, and only those past this size.
/// The rest sum to zero by construction.
const MOST_CONSTRAINED: usize = 4;
const SMALL_COMPONENT: usize = 32;
/// The largest condition number that the construction may give a walk.
const MOST_CONDITION: f64 = 1e11;

enum Shape {
    Constant(Csr),
    Ar1(Ar1, Value),
    Car(Graph, Value),
    Matern(Matern, Value),
    /// Time, space, and a factor.
    Product(Box<Field>, Box<Field>, f64),
}

/// A Gaussian on some unknowns, of which a term's values are a linear map.
pub(super) struct Field {
    shape: Shape,
    pub size: usize,
    /// That map, unless it is the identity.
    pub basis: Option<Csr>,
    /// Sets of unknowns that sum to zero. The precision is flat along a constant on each.
    pub zero_sums: Vec<Vec<u32>>,
    /// The other directions along which it is flat, and which the data must determine.
    pub flat: Vec<Vec<f64>>,
}

impl Field {
    fn plain(shape: Shape, size: usize) -> Self {
        Self { shape, size, basis: None, zero_sums: Vec::new(), flat: Vec::new() }
    }

    pub fn diagonal(precisions: &[f64]) -> Self {
        Self::plain(Shape::Constant(Csr::from_diagonal(precisions)), precisions.len())
    }

    pub fn ar1(n: usize, rho: Value) -> Result<Self> {
        Self::plain(Shape::Ar1(Ar1::new(n)?, rho), n).settled()
    }

    pub fn car(graph: Graph, alpha: Value) -> Result<Self> {
        let size = graph.size();
        Self::plain(Shape::Car(graph, alpha), size).settled()
    }

    pub fn matern(family: Matern, size: usize, range: Value) -> Result<Self> {
        Self::plain(Shape::Matern(family, range), size).settled()
    }

    /// Assembles the precision once if nothing unknown changes it.
    fn settled(self) -> Result<Self> {
        if !self.unknowns().is_empty() {
            return Ok(self);
        }
        Ok(Self { shape: Shape::Constant(self.precision(&[])?.into_owned()), ..self })
    }

    pub fn walk(walk: Walk, centred: bool) -> Result<Self> {
        let Prior { precision, flat, .. } = walk.prior(1.0)?;
        let n = precision.rows();
        let dense = |rows: &Csr, k| (0..n).map(|node| rows.get(k, node)).collect();
        let flat = flat.iter().flat_map(|rows| (usize::from(centred)..rows.rows()).map(|k| dense(rows, k)));
        let zero_sums = centred.then(|| (0..n as u32).collect()).into_iter().collect();
        Ok(Self { zero_sums, flat: flat.collect(), ..Self::plain(Shape::Constant(precision), n) })
    }

    /// The walk with no part along any flat direction: its values are differences of the unknowns.
    pub fn proper_walk(walk: Walk, order: usize) -> Result<Self> {
        let precision = walk.prior(1.0)?.precision;
        let n = precision.rows();
        let longest = 3.0 * MOST_CONDITION.powf(0.5 / (order + n - walk.rank()) as f64);
        require!(
            n as f64 <= longest,
            "a walk of order {order} in a space-time term loses its digits past {longest:.0} steps; use AR1"
        );
        let mut basis = Csr::identity(n);
        for rows in (walk.rank() + 1..=n).rev() {
            basis = basis.multiply(&flows(rows, (1..rows).map(|row| (row, row - 1)), [])?);
        }
        Ok(Self::on_basis(&precision, basis))
    }

    fn on_basis(precision: &Csr, basis: Csr) -> Self {
        let (reduced, size) = (basis.transpose().multiply(&precision.multiply(&basis)), basis.cols());
        Self { basis: Some(basis), ..Self::plain(Shape::Constant(reduced), size) }
    }

    /// Unless it `may_constrain`, every component sums to zero by construction.
    pub fn icar(graph: &Graph, factors: Option<&[f64]>, may_constrain: bool) -> Result<Self> {
        let precision = graph.icar(1.0, factors)?.precision;
        let n = precision.rows();
        // Breadth first, each component is a list of nodes with their parents in a spanning tree.
        let (mut trees, mut is_listed) = (Vec::new(), vec![false; n]);
        for root in 0..n {
            if std::mem::replace(&mut is_listed[root], true) {
                continue;
            }
            let (mut tree, mut next) = (vec![(root, root)], 0);
            while let Some(&(node, _)) = tree.get(next) {
                let fresh = precision.entries(node).filter(|entry| !std::mem::replace(&mut is_listed[entry.0], true));
                tree.extend(fresh.map(|(other, _)| (other, node)));
                next += 1;
            }
            trees.push(tree);
        }
        trees.sort_by_key(|tree| Reverse(tree.len()));
        let most = if may_constrain { MOST_CONSTRAINED } else { 0 };
        let count = trees.iter().take(most).take_while(|tree| tree.len() > SMALL_COMPONENT).count();
        let (constrained, rest) = trees.split_at(count);
        let lone = rest.iter().filter(|tree| tree.len() == 1);
        let mut kept: Vec<usize> = constrained.iter().chain(lone).flatten().map(|link| link.0).collect();
        kept.sort_unstable();
        let unknown = |link: &(usize, usize)| kept.partition_point(|&node| node < link.0) as u32;
        let zero_sums = constrained.iter().map(|tree| tree.iter().map(unknown).collect()).collect();
        if kept.len() == n {
            return Ok(Self { zero_sums, ..Self::plain(Shape::Constant(precision), n) });
        }
        let basis = flows(n, rest.iter().flat_map(|tree| &tree[1..]).copied(), kept)?;
        Ok(Self { zero_sums, ..Self::on_basis(&precision, basis) })
    }

    /// `factor` times the Kronecker product of precisions. `time` has neither constraints nor flat directions.
    pub fn product(time: Self, space: Self, factor: f64) -> Result<Self> {
        let (times, places) = (time.size, space.size);
        let basis = match (&time.basis, &space.basis) {
            (None, None) => None,
            _ => Some(kronecker(time.map(), space.map())?),
        };
        let at_time =
            |t: usize| space.zero_sums.iter().map(move |set| set.iter().map(|s| (t * places) as u32 + s).collect());
        let zero_sums = (0..times).flat_map(at_time).collect();
        Self { basis, zero_sums, ..Self::plain(Shape::Product(time.into(), space.into(), factor), times * places) }
            .settled()
    }

    /// The map from the unknowns to the values.
    pub fn map(&self) -> Csr {
        self.basis.clone().unwrap_or_else(|| Csr::identity(self.size))
    }

    /// The power to which a scale of the precision raises its determinant, under the constraints.
    pub fn rank(&self) -> usize {
        self.size - self.zero_sums.len() - self.flat.len()
    }

    /// The hyperparameters that change the precision.
    pub fn unknowns(&self) -> Vec<usize> {
        match &self.shape {
            Shape::Constant(_) => Vec::new(),
            Shape::Ar1(_, value) | Shape::Car(_, value) | Shape::Matern(_, value) => {
                value.unknown().into_iter().collect()
            }
            Shape::Product(time, space, _) => [time.unknowns(), space.unknowns()].concat(),
        }
    }

    /// The precision, always on the same pattern.
    pub fn precision(&self, values: &[f64]) -> Result<Cow<'_, Csr>> {
        Ok(Cow::Owned(match &self.shape {
            Shape::Constant(precision) => return Ok(Cow::Borrowed(precision)),
            Shape::Ar1(series, rho) => series.prior(rho.at(values), 1.0)?.precision,
            Shape::Car(graph, alpha) => graph.car(alpha.at(values), 1.0)?.precision,
            Shape::Matern(family, range) => family.prior(range.at(values), 1.0)?.precision,
            Shape::Product(time, space, factor) => {
                let mut time = time.precision(values)?.into_owned();
                time.values_mut().iter_mut().for_each(|value| *value *= factor);
                kronecker(time, space.precision(values)?.into_owned())?
            }
        }))
    }

    /// The matrix whose determinant gives the precision's, if one must be factored for that.
    pub fn operator(&self, values: &[f64]) -> Result<Option<Csr>> {
        match &self.shape {
            Shape::Constant(_) | Shape::Ar1(..) => Ok(None),
            Shape::Car(..) => Ok(Some(self.precision(values)?.into_owned())),
            Shape::Matern(family, range) => family.operator(range.at(values)).map(Some),
            Shape::Product(_, space, _) => space.operator(values),
        }
    }

    /// The log-determinant of the precision up to a constant, from that of [`Field::operator`].
    pub fn log_determinant(&self, values: &[f64], of_operator: f64) -> Result<f64> {
        Ok(match &self.shape {
            Shape::Constant(_) => 0.0,
            Shape::Ar1(series, rho) => series.log_determinant(rho.at(values), 1.0),
            Shape::Car(..) => of_operator,
            Shape::Matern(family, range) => family.log_determinant(range.at(values), 1.0, of_operator)?,
            Shape::Product(time, space, _) => {
                space.rank() as f64 * time.log_determinant(values, 0.0)?
                    + time.rank() as f64 * space.log_determinant(values, of_operator)?
            }
        })
    }
}

/// Columns of `n` rows: first one for each `kept` node, then one for a flow along each link.
fn flows(n: usize, links: impl Iterator<Item = (usize, usize)>, kept: impl Into<Vec<usize>>) -> Result<Csr> {
    let mut entries: Vec<_> = kept.into().into_iter().zip(0..).map(|(node, column)| (node, column, 1.0)).collect();
    let mut columns = entries.len();
    for (to, from) in links {
        entries.extend([(to, columns, 1.0), (from, columns, -1.0)]);
        columns += 1;
    }
    Csr::from_entries((n, columns), entries)
}

fn kronecker(a: Csr, b: Csr) -> Result<Csr> {
    crate::model::kronecker_product(&a, &b)
}

/// The geometric mean of the deviations of a walk with unit steps.
pub(super) fn typical_deviation(walk: Walk, options: &Options, watch: &Watch) -> Result<f64> {
    let variances = walk.prior(1.0)?.root.map(|root| root.variances(options, watch)).transpose()?.flatten();
    let logarithms: Vec<f64> =
        variances.iter().flatten().map(|variance| variance.ln()).filter(|x| x.is_finite()).collect();
    Ok((0.5 * logarithms.iter().sum::<f64>() / logarithms.len().max(1) as f64).exp())
}

/// √(2 KL) from independent effects to BYM2's mixture, off the constant of each component.
pub(super) fn mixing_distance(graph: &Graph, factors: &[f64], options: &Options) -> Result<Distance> {
    const KNOTS: u32 = 60;
    let prior = graph.icar(1.0, Some(factors))?;
    let (structure, rank) = (prior.precision.clone(), graph.rank() as f64);
    let (intrinsic, identity) = (prior.gaussian(options)?, Csr::identity(structure.rows()));
    let trace: f64 = intrinsic.summary(SummarySpec::new(1000, Seed(0)))?.sd.iter().map(|sd| sd * sd).sum();
    let (of_structure, flat) = (intrinsic.logdet()?.value, structure.rows() as f64 - rank);
    let (mut points, mut last) = (vec![(0.0, 0.0)], None::<crate::Gaussian>);
    for knot in 1..=KNOTS {
        // Knots crowd at both ends, where the distance bends.
        let share = (std::f64::consts::FRAC_PI_2 * f64::from(knot) / f64::from(KNOTS)).sin().powi(2);
        let mixture = structure.add(1.0 - share, &identity, share);
        let builder = match &last {
            Some(last) => last.update().precision(mixture),
            None => crate::Gaussian::builder(mixture).options(options.clone()),
        };
        let logarithm = last.insert(builder.build()?).logdet()?.value - flat * share.ln() - of_structure;
        let distance = (share * (trace - rank) - logarithm).max(0.0).sqrt();
        // With no edges the two parts are the same, and the distance must still grow.
        points.push((share, distance.max(points[points.len() - 1].1) + 1e-9 * share));
    }
    Ok(Distance::Tabulated(points))
}
