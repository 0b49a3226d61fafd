//! A built-in likelihood on a device.

use std::sync::Arc;

use cubecl::prelude::Runtime;
use splitgauss::Result;
use splitgauss::backend::{Block, Family, Parameters, Pointwise, PointwiseSpec, Scalars};

use super::device::{Buffer, Device, cube, cubes};
use super::kernels::pointwise::{self as kernel, FIELDS, Form, LikelihoodLaunch};
use super::storage::DeviceBlock;

pub struct Terms<R: Runtime> {
    family: Family,
    parameters: Parameters,
    rows: usize,
    table: Buffer<R>,
}

impl<R: Runtime> Terms<R> {
    pub fn new(device: &Arc<Device<R>>, spec: &PointwiseSpec) -> Result<Self> {
        let table: Vec<[f64; FIELDS]> = std::iter::zip(&spec.data, &spec.expansions)
            .map(|(datum, near)| [datum.y, datum.size, datum.constant, near.centre, near.slope, near.curvature])
            .collect();
        let (family, parameters) = (spec.family, spec.parameters);
        Ok(Self { family, parameters, rows: table.len(), table: device.upload(table.as_flattened())? })
    }
}

impl<R: Runtime> Pointwise for Terms<R> {
    fn evaluate(&self, d: &Block, gradient: Option<&mut Block>) -> Scalars {
        let (width, d, Parameters { scale, dof }) = (d.width(), d.storage::<DeviceBlock<R>>(), self.parameters);
        let likelihood = LikelihoodLaunch::new(self.table.array(), scale, scale.ln(), dof, Form(self.family));
        let (client, count, has_gradient) = (d.device().client(), d.elements(), gradient.is_some().into());
        let gradient = d.device().or_unused(gradient.map(|gradient| d.alike(gradient)));
        let deviations = d.shaped(self.rows, width);
        // SAFETY: the blocks have a row for each of the table's, and `sums` has one for each cube.
        d.sum_columns(|grid, sums| unsafe {
            kernel::missed_terms::launch_unchecked(
                client,
                cubes(grid),
                cube(),
                count,
                width,
                likelihood,
                deviations,
                has_gradient,
                gradient,
                sums,
            );
        })
    }
}
