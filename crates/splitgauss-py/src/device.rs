//! Draws on a GPU, lent to other libraries through DLPack.

use std::ffi::{CStr, c_void};
use std::ptr::NonNull;
use std::sync::Arc;

use numpy::IntoPyArray;
use pyo3::exceptions::PyBufferError;
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;
use splitgauss::Stream;
use splitgauss_gpu::CudaAddress;

use crate::arrays::Vector;
use crate::errors::released;
use crate::gaussian::Gaussian;

/// A consumer renames the capsule when it takes over the tensor.
const UNUSED: &CStr = c"dltensor";
const CUDA: i32 = 2;
const FLOAT: u8 = 2;

/// `DLManagedTensor` of dlpack.h, with its inner structs written out, and then what it keeps alive.
#[repr(C)]
struct Tensor {
    data: *mut c_void,
    device_type: i32,
    device_id: i32,
    ndim: i32,
    code: u8,
    bits: u8,
    lanes: u16,
    shape: *const i64,
    strides: *const i64,
    byte_offset: u64,
    manager_context: *mut c_void,
    deleter: unsafe extern "C" fn(*mut Tensor),
    kept: (Vec<i64>, Arc<dyn splitgauss_gpu::DeviceDraws>),
}

unsafe extern "C" fn delete(tensor: *mut Tensor) {
    // SAFETY: the tensor came from a box, and its one owner calls this once.
    drop(unsafe { Box::from_raw(tensor) });
}

unsafe extern "C" fn delete_if_unused(capsule: *mut ffi::PyObject) {
    // SAFETY: Python passes the capsule, which owns its tensor while it has this name.
    unsafe {
        if ffi::PyCapsule_IsValid(capsule, UNUSED.as_ptr()) == 1 {
            delete(ffi::PyCapsule_GetPointer(capsule, UNUSED.as_ptr()).cast());
        }
    }
}

#[pyclass(frozen, module = "splitgauss._core")]
pub struct DeviceDraws {
    draws: Arc<dyn splitgauss_gpu::DeviceDraws>,
    shape: Vec<i64>,
}

impl DeviceDraws {
    fn address(&self) -> PyResult<CudaAddress> {
        self.draws.address().ok_or_else(|| PyBufferError::new_err("only draws on a CUDA device can be shared"))
    }
}

#[pymethods]
impl DeviceDraws {
    /// One draw with no axis of its own, for no `count`.
    #[new]
    fn new(py: Python, gaussian: &Gaussian, count: Option<usize>, key: u64, start: u64) -> PyResult<Self> {
        let sample = || splitgauss_gpu::sample(&gaussian.0, count.unwrap_or(1), Stream::from_key(key), start);
        let shape = count.into_iter().chain([gaussian.0.size()]).map(|length| length as i64).collect();
        Ok(Self { draws: released(py, sample)?.into(), shape })
    }

    fn shape(&self) -> Vec<i64> {
        self.shape.clone()
    }

    fn to_host<'py>(&self, py: Python<'py>) -> PyResult<Vector<'py>> {
        Ok(released(py, || self.draws.to_host())?.into_pyarray(py))
    }

    /// The kind of device and its number, as DLPack has them.
    fn device(&self) -> PyResult<(i32, usize)> {
        Ok((CUDA, self.address()?.device))
    }

    fn capsule<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyCapsule>> {
        let (CudaAddress { device, pointer }, shape) = (self.address()?, self.shape.clone());
        let tensor = Box::new(Tensor {
            data: pointer as *mut c_void,
            device_type: CUDA,
            device_id: device as i32,
            ndim: shape.len() as i32,
            code: FLOAT,
            bits: 64,
            lanes: 1,
            shape: shape.as_ptr(),
            strides: std::ptr::null(),
            byte_offset: 0,
            manager_context: std::ptr::null_mut(),
            deleter: delete,
            kept: (shape, self.draws.clone()),
        });
        let pointer = NonNull::from(Box::leak(tensor)).cast();
        // SAFETY: the tensor lives until the capsule's destructor or a consumer deletes it.
        unsafe { PyCapsule::new_with_pointer_and_destructor(py, pointer, UNUSED, Some(delete_if_unused)) }
    }
}
