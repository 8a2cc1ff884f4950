//! NumPy arrays as the core's rows and results.

use ferroshap_core::ensemble::{Rows, SparseRows};
use numpy::{PyArrayDyn, PyReadonlyArray1, PyReadonlyArray2, prelude::*};
use pyo3::prelude::*;

use crate::call::InputError;

type Sparse<'py> = (PyReadonlyArray1<'py, i64>, PyReadonlyArray1<'py, i32>, PyReadonlyArray1<'py, f64>, usize, f64);

pub enum PyRows<'py> {
    Double(PyReadonlyArray2<'py, f64>),
    Single(PyReadonlyArray2<'py, f32>),
    Sparse(Sparse<'py>),
}

impl<'py> FromPyObject<'_, 'py> for PyRows<'py> {
    type Error = PyErr;

    fn extract(rows: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let dense = || rows.extract().ok().map(Self::Double).or_else(|| rows.extract().ok().map(Self::Single));
        let found = dense().or_else(|| rows.extract().ok().map(Self::Sparse));
        found
            .ok_or_else(|| InputError::new_err("rows must be an aligned 2-D float32 or float64 array, or sparse parts"))
    }
}

impl PyRows<'_> {
    pub fn view(&self) -> PyResult<Rows<'_>> {
        Ok(match self {
            Self::Double(cells) => Rows::Double(cells.as_array()),
            Self::Single(cells) => Rows::Single(cells.as_array()),
            Self::Sparse((starts, columns, values, width, absent)) => Rows::Sparse(SparseRows {
                starts: starts.as_slice()?,
                columns: columns.as_slice()?,
                values: values.as_slice()?,
                width: *width,
                absent: *absent,
            }),
        })
    }
}

/// Allocates through Python, so that a lack of memory is a `MemoryError`.
pub fn zeros<'py>(py: Python<'py>, shape: &[usize]) -> PyResult<Bound<'py, PyArrayDyn<f64>>> {
    Ok(py.import("numpy")?.call_method1("zeros", (shape,))?.cast_into()?)
}

/// Lends an array's cells to `write`.
pub fn filled<T>(array: &Bound<PyArrayDyn<f64>>, write: impl FnOnce(&mut [f64]) -> PyResult<T>) -> PyResult<T> {
    let unfit = || InputError::new_err("out must be a writable float64 array in C order");
    let mut cells = array.try_readwrite().ok().filter(|_| array.is_c_contiguous()).ok_or_else(unfit)?;
    write(cells.as_slice_mut()?)
}
