//! Meshing around points, by cutting each cell of a grid into simplices along its diagonal.
//!
//! In the plane the grid is skewed, so that the triangles are equilateral. In space it is cubic: the rounder cells of
//! the body-centred lattice would more than double the error in a Matérn field's variance, for as many vertices.

use std::ops::Range;

use rayon::prelude::*;

use super::Points;
use super::points::{IDENTITY, Vector, add_scaled, dot, minus, norm};
use super::simplex::Simplex;
use crate::Result;
use crate::error::require;
use crate::model::{check_positive, check_size};
use crate::runtime::Watch;

/// The share of an edge by which the cover errs on the safe side of rounding.
const SLACK: f64 = 1e-9;
/// The memory that a cell takes, with its share of the vertices.
const CELL_BYTES: f64 = 80.0;

/// A vertex, as whole steps along the grid's axes, last axis first so that lines of vertices sort together.
type Steps = [i32; 3];

/// Cells of one shape, at `along` steps on the line that starts at `line`.
struct Run {
    line: Steps,
    along: Range<i32>,
    shape: usize,
}

/// The vertices and cells of the lattice that meet the convex hull of `points`, grown by `margin`.
pub(super) fn cover(points: Points, max_edge: f64, margin: f64, watch: &Watch) -> Result<(Vec<Vector>, Vec<u32>)> {
    check_positive("max_edge", max_edge)?;
    let (axes, bounds) = (points.axes(), points.bounds_to_surround(margin)?);
    let rounding = bounds.grown(margin).rounding();
    require!(max_edge > 1e3 * rounding, "max_edge is {max_edge:e}, too short to tell from rounding in the coordinates");
    let edge = max_edge * (1.0 - SLACK) - rounding;
    let grid = Simplex {
        dimension: axes,
        origin: add_scaled(bounds.low, 0.5, minus(bounds.high, bounds.low)),
        edges: unit_steps(axes).map(|step| step.map(|x| x * edge)),
    };
    let reach = |direction: Vector| {
        let furthest = points.iter().map(|point| dot(direction, minus(point, grid.origin))).fold(f64::MIN, f64::max);
        furthest + (margin + SLACK * edge + rounding) * norm(direction)
    };
    // The grown hull is taken as the space behind its supporting planes in many directions.
    let planes: Vec<(Vector, f64)> = directions(axes).into_par_iter().map(|normal| (normal, reach(normal))).collect();
    let duals = grid.gradients().0;
    let spans: [Range<f64>; 3] = std::array::from_fn(|axis| match duals[axis + 1] {
        dual if axis < axes => (-reach(dual.map(|x| -x))).floor()..reach(dual).ceil(),
        _ => 0.0..1.0,
    });
    let lengths = spans.clone().map(|span| span.end - span.start);
    check_size("a mesh with so short a max_edge", lengths[0].max(lengths[1] * lengths[2]), 0.0)?;
    let shapes = shapes(axes);
    let runs = runs(&grid, &planes, &shapes, &spans, watch)?;
    number(&grid, &runs, &shapes, watch)
}

/// The steps of the grid whose simplices have a longest edge of 1.
fn unit_steps(axes: usize) -> [Vector; 3] {
    match axes {
        1 => [[1.0, 0.0, 0.0], [0.0; 3], [0.0; 3]],
        2 => [[1.0, 0.0, 0.0], [-0.5, 0.75f64.sqrt(), 0.0], [0.0; 3]],
        _ => IDENTITY.map(|step| step.map(|x| x / 3f64.sqrt())),
    }
}

/// The directions to the points on the surface of a cube of whole numbers.
fn directions(axes: usize) -> Vec<Vector> {
    let half: i32 = [1, 8, 2][axes - 1];
    let span = |axis: usize| if axis < axes { -half..=half } else { 0..=0 };
    let cube = span(0).flat_map(|x| span(1).flat_map(move |y| span(2).map(move |z| [x, y, z])));
    cube.filter(|point| point.iter().any(|x| x.abs() == half)).map(|point| point.map(f64::from)).collect()
}

/// The corners of each simplex of a grid cell: a path along the axes in one of their orders. All turn the same way.
fn shapes(axes: usize) -> Vec<Vec<Steps>> {
    let orders: &[&[usize]] = match axes {
        1 => &[&[0]],
        2 => &[&[0, 1], &[1, 0]],
        _ => &[&[0, 1, 2], &[0, 2, 1], &[1, 2, 0], &[1, 0, 2], &[2, 0, 1], &[2, 1, 0]],
    };
    let path = |(number, order): (usize, &&[usize])| {
        let corner = |taken: usize| [2, 1, 0].map(|axis| i32::from(order[..taken].contains(&axis)));
        let mut corners: Vec<Steps> = (0..=axes).map(corner).collect();
        corners.swap(0, number % 2);
        corners
    };
    orders.iter().enumerate().map(path).collect()
}

fn lag(grid: &Simplex, steps: Steps) -> Vector {
    (0..3).fold([0.0; 3], |sum, axis| add_scaled(sum, steps[2 - axis].into(), grid.edges[axis]))
}

/// On each line of the grid, the cells that no plane parts from the hull.
fn runs(
    grid: &Simplex,
    planes: &[(Vector, f64)],
    shapes: &[Vec<Steps>],
    spans: &[Range<f64>; 3],
    watch: &Watch,
) -> Result<Vec<Run>> {
    let allowance = |shape: &Vec<Steps>, &(normal, reach): &(Vector, f64)| {
        reach - shape.iter().map(|&corner| dot(normal, lag(grid, corner))).fold(f64::MAX, f64::min)
    };
    let allowances: Vec<Vec<f64>> =
        shapes.iter().map(|shape| planes.iter().map(|plane| allowance(shape, plane)).collect()).collect();
    let whole = |axis: usize| spans[axis].start as i32..spans[axis].end as i32;
    let (mut runs, mut cells) = (Vec::new(), 0.0);
    for line in whole(2).flat_map(|z| whole(1).map(move |y| [z, y, 0])) {
        watch.check()?;
        for (shape, allowances) in allowances.iter().enumerate() {
            let (start, mut first, mut last) = (lag(grid, line), spans[0].start, spans[0].end - 1.0);
            for (&(normal, _), allowance) in planes.iter().zip(allowances) {
                let (slope, room) = (dot(normal, grid.edges[0]), allowance - dot(normal, start));
                if slope < 0.0 {
                    first = first.max((room / slope).ceil());
                } else if slope > 0.0 || room < 0.0 {
                    last = last.min((room / slope.abs()).floor());
                }
                if first > last {
                    break;
                }
            }
            if first <= last {
                runs.push(Run { line, along: first as i32..last as i32 + 1, shape });
                cells += last + 1.0 - first;
            }
        }
        if cells > f64::from(i32::MAX) {
            break;
        }
    }
    check_size("a mesh with so short a max_edge", cells, CELL_BYTES)?;
    Ok(runs)
}

/// Numbers the vertices line by line, and lists the cells by those numbers.
fn number(grid: &Simplex, runs: &[Run], shapes: &[Vec<Steps>], watch: &Watch) -> Result<(Vec<Vector>, Vec<u32>)> {
    let at =
        |run: &Run, along: i32, corner: &Steps| [run.line[0] + corner[0], run.line[1] + corner[1], along + corner[2]];
    // Each corner of a run of cells passes along a stretch of vertices: its first, and its length.
    let mut stretches: Vec<(Steps, usize)> = runs
        .iter()
        .flat_map(|run| shapes[run.shape].iter().map(move |corner| (at(run, run.along.start, corner), run.along.len())))
        .collect();
    stretches.sort_unstable();
    let mut vertices: Vec<Steps> = Vec::new();
    for ([z, y, x], length) in stretches {
        let first_new = vertices.last().filter(|last| last[..2] == [z, y]).map_or(x, |last| x.max(last[2] + 1));
        vertices.extend((first_new..x + length as i32).map(|x| [z, y, x]));
    }
    let mut cells = Vec::with_capacity(runs.iter().map(|run| run.along.len() * (grid.dimension + 1)).sum());
    for run in runs {
        watch.check()?;
        let number = |corner| vertices.partition_point(|&vertex| vertex < at(run, run.along.start, corner)) as u32;
        let firsts: Vec<u32> = shapes[run.shape].iter().map(number).collect();
        (0..run.along.len() as u32).for_each(|step| cells.extend(firsts.iter().map(|first| first + step)));
    }
    Ok((vertices.par_iter().map(|&steps| add_scaled(grid.origin, 1.0, lag(grid, steps))).collect(), cells))
}
