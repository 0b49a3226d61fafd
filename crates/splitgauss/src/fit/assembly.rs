//! From users' terms to a model, with its defaults filled in.

use super::covariates::{default_deviations, spans_a_constant};
use super::field::{Field, mixing_distance, typical_deviation};
use super::model::{Block, Model, Output, Strength};
use super::parameters::{Assumption, Meaning, Parameters, Value};
use super::response::{Data, PREFIX};
use super::{Effect, Hyper, Response, Scale, Term};
use crate::error::require;
use crate::gaussian::Options;
use crate::model::{Domain, Graph, Matern, Walk, check_design, offset_for};
use crate::runtime::{Watch, memory};
use crate::{Csr, Error, Result};

/// The most deviations of fixed effects that are listed one by one.
const MOST_LISTED: usize = 8;
/// The least memory that each value of a term takes to assemble.
const BYTES_PER_VALUE: f64 = 300.0;
/// A constraint at each time costs the cube of their number. Past so many, a wider factor with none is cheaper.
const MOST_CONSTRAINED_TIMES: usize = 16;

pub(super) fn assemble(
    response: &Response,
    terms: &[Term],
    offset: &[f64],
    options: &Options,
    watch: &Watch,
) -> Result<Model> {
    require!(!terms.is_empty(), "a fit needs at least one term");
    let designs = designs(response, terms)?;
    let rows = designs[0].rows();
    let offset = offset_for(rows, offset)?;
    let mut parameters = Parameters::default();
    let data = Data::new(response, &offset, &mut parameters)?;

    let is_fixed = |term: &Term| matches!(term.effect, Effect::Fixed { .. } | Effect::Ridge { .. });
    let covariates = terms.iter().zip(&designs).filter(|(term, _)| is_fixed(term)).map(|(_, design)| design).collect();
    let options = &Options { runtime: options.runtime.clone(), ..Options::default() };
    let mut maker = Maker { parameters, data: &data, covariates, has_level: false, options, watch };
    if terms.iter().any(|term| matches!(term.effect, Effect::RandomWalk { centred: None, .. })) {
        for (term, design) in terms.iter().zip(&designs) {
            maker.has_level |= matches!(term.effect, Effect::RandomWalk { centred: Some(false), .. })
                || is_fixed(term) && spans_a_constant(design, watch)?;
        }
    }
    let (mut blocks, mut size) = (Vec::new(), 0);
    for (term, design) in terms.iter().zip(&designs) {
        for (field, strength) in maker.parts(term, design).map_err(|error| within(&term.name, error))? {
            size += field.size;
            blocks.push(Block { name: term.name.clone(), first: size - field.size, field, strength });
        }
        watch.check()?;
    }
    require!(i32::try_from(size).is_ok(), "the model's {size} unknowns are past the limit of 2.1e9");

    let (mut outputs, mut whole) = (Vec::new(), Csr::from_entries((rows, size), [])?);
    for (term, design) in terms.iter().zip(&designs) {
        let (name, mut map) = (&term.name, Csr::from_entries((design.cols(), size), [])?);
        let mut structured = matches!(term.effect, Effect::Bym2 { .. }).then(|| map.clone());
        for block in blocks.iter().filter(|block| block.name == *name) {
            let unknowns: Vec<u32> = block.unknowns().map(|unknown| unknown as u32).collect();
            let part = block.field.map().multiply(&Csr::selection(&unknowns, size));
            map = map.add(1.0, &part, 1.0);
            if matches!(block.strength, Strength::Share { rest: false, .. }) {
                structured = Some(part);
            }
        }
        whole = whole.add(1.0, &design.multiply(&map), 1.0);
        outputs.push(Output { name: name.clone(), map, labels: term.labels.clone(), is_fixed: is_fixed(term) });
        let name = format!("{name}.structured");
        outputs.extend(structured.map(|map| Output { name, map, labels: term.labels.clone(), is_fixed: false }));
    }
    Ok(Model { parameters: maker.parameters, data, blocks, design: whole, offset, outputs })
}

fn within(name: &str, error: Error) -> Error {
    match error {
        Error::Input(message) if !message.contains(&format!("{name}.")) => {
            Error::Input(format!("term {name:?}: {message}"))
        }
        error => error,
    }
}

/// The number of values of an effect, unless its design decides that.
fn nodes(effect: &Effect) -> Option<usize> {
    match effect {
        Effect::Fixed { .. } | Effect::Ridge { .. } => None,
        Effect::Iid { n, .. } | Effect::RandomWalk { n, .. } | Effect::Ar1 { n, .. } => Some(*n),
        Effect::Car { graph, .. } | Effect::Icar { graph, .. } | Effect::Bym2 { graph, .. } => Some(graph.rows()),
        Effect::Matern { domain, .. } => Some(domain.size()),
        Effect::SpaceTime { time, space } => Some(nodes(time)?.saturating_mul(nodes(space)?)),
    }
}

/// Each term's design, checked.
fn designs(response: &Response, terms: &[Term]) -> Result<Vec<Csr>> {
    let rows_of = |term: &Term| term.design.as_ref().map(Csr::rows).or(nodes(&term.effect));
    let rows = response.rows().or(rows_of(&terms[0])).unwrap_or(0);
    let checked = |(at, term): (usize, &Term)| {
        let (name, nodes) = (&term.name, nodes(&term.effect));
        require!(
            !name.is_empty() && !name.contains('.') && name != PREFIX,
            "a term cannot be called {name:?}: a name is not empty, has no dot, and is not {PREFIX:?}"
        );
        require!(terms[..at].iter().all(|other| other.name != *name), "two terms are called {name:?}");
        memory::ensure_fits(BYTES_PER_VALUE * nodes.unwrap_or(0) as f64, &format!("term {name:?}"))?;
        let Some(design) = &term.design else {
            require!(
                nodes == Some(rows) && rows > 0,
                "term {name:?} has {} values, and there are {rows} observations; give index= or at= to say which \
                 observation sees which",
                nodes.unwrap_or(0)
            );
            return Ok(Csr::identity(rows));
        };
        let (own, cols) = (design.rows(), design.cols());
        require!(own == rows && rows > 0, "term {name:?} is given for {own} observations, and there are {rows}");
        require!(cols > 0, "term {name:?} has no columns");
        let nodes = nodes.unwrap_or(cols);
        require!(cols == nodes, "the design of term {name:?} has {cols} columns, and the term has {nodes} values");
        check_design(&format!("the design of term {name:?}"), design)?;
        Ok(design.clone())
    };
    terms.iter().enumerate().map(checked).collect()
}

struct Maker<'a> {
    parameters: Parameters,
    data: &'a Data,
    covariates: Vec<&'a Csr>,
    /// Whether some term already gives the predictor a free level.
    has_level: bool,
    options: &'a Options,
    watch: &'a Watch,
}

/// Whether an effect is a term, or a part of a space-time term.
#[derive(Clone, Copy, PartialEq)]
enum Role {
    Alone,
    Part,
    /// Space, at too many times for each to have constraints.
    OftenRepeated,
}

/// A field whose scale is not yet registered, with the deviation that it has at unit scale.
struct Unscaled {
    field: Field,
    scale: Scale,
    typical: f64,
}

impl Maker<'_> {
    fn parts(&mut self, Term { name, effect, .. }: &Term, design: &Csr) -> Result<Vec<(Field, Strength)>> {
        let Unscaled { field, scale, typical } = match effect {
            Effect::Fixed { sd } => {
                return Ok(vec![(self.fixed(name, sd.as_deref(), design)?, Strength::Tau(Value::Known(1.0)))]);
            }
            Effect::Bym2 { graph, mixing, scale } => return self.bym2(name, graph, *mixing, *scale),
            Effect::Ridge { scale } => {
                self.unscaled(name, &Effect::Iid { n: design.cols(), scale: *scale }, Role::Alone)?
            }
            Effect::SpaceTime { time, space } => self.space_time(name, time, space)?,
            _ => self.unscaled(name, effect, Role::Alone)?,
        };
        Ok(vec![(field, self.strength(name, scale, typical)?)])
    }

    fn strength(&mut self, name: &str, scale: Scale, typical: f64) -> Result<Strength> {
        let natural = self.data.spread / typical;
        let strength = match scale {
            Scale::Sd(sd) => {
                Strength::Sd(self.parameters.add(format!("{name}.sd"), sd, &Meaning::Deviation(natural))?)
            }
            Scale::Tau(tau) => {
                Strength::Tau(self.parameters.add(format!("{name}.tau"), tau, &Meaning::Precision(natural))?)
            }
        };
        let start = strength.at(&self.parameters.values(&self.parameters.start()));
        require!(start.is_normal(), "its precision is {start:e}, which is out of a double's range");
        Ok(strength)
    }

    fn fixed(&mut self, name: &str, given: Option<&[f64]>, design: &Csr) -> Result<Field> {
        let by_default = || default_deviations(design, &self.covariates, self.data.spread + self.data.level);
        let (sd, count) = (given.map_or_else(by_default, <[f64]>::to_vec), design.cols());
        require!([1, count].contains(&sd.len()), "sd has length {}, and there are {count} columns", sd.len());
        if let Some(bad) = sd.iter().find(|&&sd| !(sd > 0.0 && sd.powi(-2).is_normal())) {
            require!(false, "sd must be positive and finite, not {bad}");
        }
        let mut listed: Vec<String> = sd.iter().take(MOST_LISTED).map(f64::to_string).collect();
        listed.extend((sd.len() > MOST_LISTED).then(|| "...".into()));
        let shown = if sd.len() == 1 { listed.concat() } else { format!("[{}]", listed.join(", ")) };
        let prior = format!("Normal(0, {shown})");
        self.parameters.assumptions.push(Assumption { name: name.into(), prior, is_default: given.is_none() });
        Ok(Field::diagonal(&sd.iter().cycle().take(count).map(|sd| sd.powi(-2)).collect::<Vec<_>>()))
    }

    fn bym2(&mut self, name: &str, graph: &Csr, mixing: Hyper, scale: Scale) -> Result<Vec<(Field, Strength)>> {
        let (graph, options) = (Graph::new(graph.clone())?, self.options);
        let (whole, factors) = (Box::new(self.strength(name, scale, 1.0)?), graph.scaling_factors(options)?);
        let distance = || mixing_distance(&graph, &factors, options);
        let mixing = self.parameters.add(format!("{name}.mixing"), mixing, &Meaning::Mixing(&distance))?;
        let fields = [Field::diagonal(&vec![1.0; graph.size()]), Field::icar(&graph, Some(&factors), true)?];
        let has_variance =
            |&(_, rest): &(Field, bool)| !matches!(mixing, Value::Known(share) if share == f64::from(rest));
        let parts = fields.into_iter().zip([true, false]).filter(has_variance);
        Ok(parts.map(|(field, rest)| (field, Strength::Share { whole: whole.clone(), mixing, rest })).collect())
    }

    fn space_time(&mut self, name: &str, time: &Effect, space: &Effect) -> Result<Unscaled> {
        require!(
            matches!(time, Effect::Iid { .. } | Effect::RandomWalk { .. } | Effect::Ar1 { .. }),
            "time must be IID, RandomWalk or AR1"
        );
        require!(
            matches!(space, Effect::Iid { .. } | Effect::Car { .. } | Effect::Icar { .. } | Effect::Matern { .. }),
            "space must be IID, CAR, ICAR or Matern"
        );
        // A walk of a higher order has no digits to spare for more differences, and is short.
        let is_long = match *time {
            Effect::Iid { n, .. } => n > MOST_CONSTRAINED_TIMES / 4,
            Effect::RandomWalk { order: 2.., .. } => false,
            _ => nodes(time) > Some(MOST_CONSTRAINED_TIMES),
        };
        let role = if is_long { Role::OftenRepeated } else { Role::Part };
        let (time, space) = (self.unscaled(name, time, Role::Part)?, self.unscaled(name, space, role)?);
        let known = |scale: Scale| match scale {
            Scale::Sd(Hyper::Fixed(sd)) => Some(if sd > 0.0 { sd.powi(-2) } else { sd }),
            Scale::Tau(Hyper::Fixed(tau)) => Some(tau),
            _ => None,
        };
        let is_default = |scale| matches!(scale, Scale::Sd(Hyper::Default) | Scale::Tau(Hyper::Default));
        let (scale, factor) = match (known(time.scale), known(space.scale)) {
            _ if is_default(time.scale) => (space.scale, 1.0),
            (Some(factor), _) => (space.scale, factor),
            (None, Some(factor)) => (time.scale, factor),
            (None, None) if is_default(space.scale) => (time.scale, 1.0),
            (None, None) => {
                return Err(Error::Input(
                    "time and space have one scale between them, so give only one a prior".into(),
                ));
            }
        };
        require!(factor > 0.0 && factor.is_normal(), "the scales of time and space must be positive and finite");
        let typical = time.typical * space.typical / factor.sqrt();
        Ok(Unscaled { field: Field::product(time.field, space.field, factor)?, scale, typical })
    }

    fn unscaled(&mut self, name: &str, effect: &Effect, role: Role) -> Result<Unscaled> {
        let is_part = role != Role::Alone;
        let mut add = |suffix: &str, hyper, meaning| self.parameters.add(format!("{name}.{suffix}"), hyper, &meaning);
        let (field, scale, typical) = match *effect {
            Effect::Iid { n, scale } => (Field::diagonal(&vec![1.0; n]), scale, 1.0),
            Effect::RandomWalk { n, order, cyclic, centred, scale } => {
                let (walk, centred) = (Walk::new(n, order, cyclic)?, centred.unwrap_or(self.has_level));
                self.has_level |= !is_part && !centred;
                let field = if is_part { Field::proper_walk(walk, order) } else { Field::walk(walk, centred) };
                (field?, scale, typical_deviation(walk, self.options, self.watch)?)
            }
            Effect::Ar1 { n, rho, scale } => (Field::ar1(n, add("rho", rho, Meaning::Correlation)?)?, scale, 1.0),
            Effect::Car { ref graph, alpha, scale } => {
                (Field::car(Graph::new(graph.clone())?, add("alpha", alpha, Meaning::Dependence)?)?, scale, 1.0)
            }
            Effect::Icar { ref graph, scaled, scale } => {
                let graph = Graph::new(graph.clone())?;
                let factors = scaled.then(|| graph.scaling_factors(self.options)).transpose()?;
                (Field::icar(&graph, factors.as_deref(), role != Role::OftenRepeated)?, scale, 1.0)
            }
            Effect::Matern { ref domain, alpha, ref anisotropy, range, scale } => {
                let family = Matern::new(&**domain, alpha, anisotropy, &self.options.runtime)?;
                let range = add("range", range, Meaning::Range(diameter(&**domain)?, domain.dimension()))?;
                (Field::matern(family, domain.size(), range)?, scale, 1.0)
            }
            _ => unreachable!("the callers take the other effects"),
        };
        Ok(Unscaled { field, scale, typical })
    }
}

/// The diagonal of the box around a domain.
fn diameter(domain: &dyn Domain) -> Result<f64> {
    let (coordinates, axes) = (domain.coordinates()?, domain.axes());
    let along = |axis: usize| coordinates.iter().skip(axis).step_by(axes).copied();
    let side = |axis| along(axis).fold(f64::MIN, f64::max) - along(axis).fold(f64::MAX, f64::min);
    Ok((0..axes).map(side).fold(0.0, f64::hypot))
}
