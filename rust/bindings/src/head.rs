//! Heads, from the layers that describe them.

use ferroshap_core::head::{self, Function, Layer};
use ferroshap_core::vectors::Level;
use numpy::{PyArray2, PyReadonlyArray2};
use pyo3::prelude::*;

use crate::call::{InputError, detached, guarded};

/// A layer's kind, the start and the end of what it reads, and its own numbers.
type PyLayer<'py> = (String, usize, usize, PyReadonlyArray2<'py, f64>);

#[pyclass(frozen, module = "ferroshap.core")]
pub struct Head(pub head::Head);

fn layer((kind, start, stop, numbers): PyLayer) -> PyResult<Layer> {
    let numbers = numbers.as_array();
    let function = match (kind.as_str(), numbers.first().copied()) {
        ("affine", _) => Function::Affine(numbers.to_owned()),
        ("logistic", _) => Function::Logistic,
        ("logit", Some(margin)) => Function::Logit(margin),
        ("exp", _) => Function::Exp,
        ("log", Some(least)) => Function::Log(least),
        ("softplus", _) => Function::Softplus,
        ("signed square", _) => Function::SignedSquare,
        ("interpolate", _) if numbers.nrows() == 2 => {
            Function::Interpolate { knots: numbers.row(0).to_vec(), heights: numbers.row(1).to_vec() }
        }
        ("softmax", _) => Function::Softmax,
        ("normalise", _) => Function::Normalise,
        ("sort", _) => Function::Sort,
        ("log loss", Some(target)) => Function::LogLoss(target as usize),
        ("squared error", Some(target)) => Function::SquaredError(target as usize),
        _ => return Err(InputError::new_err(format!("{kind:?} is no kind of layer, or lacks its numbers"))),
    };
    Ok(Layer { reads: start..stop, function })
}

#[pymethods]
impl Head {
    #[new]
    fn new(margins: usize, layers: Vec<PyLayer>) -> PyResult<Self> {
        let layers = layers.into_iter().map(layer).collect::<PyResult<_>>()?;
        guarded(|| head::Head::new(margins, layers)).map(Self)
    }

    #[getter]
    fn targets(&self) -> usize {
        self.0.targets
    }

    fn apply<'py>(
        &self,
        margins: PyReadonlyArray2<'py, f64>,
        targets: PyReadonlyArray2<'py, f64>,
    ) -> PyResult<Bound<'py, PyArray2<f64>>> {
        let (py, margins, targets) = (margins.py(), margins.as_array(), targets.as_array());
        let outputs = detached(py, None, None, |_| self.0.of_rows(Level::new(), margins, targets))?;
        Ok(PyArray2::from_owned_array(py, outputs))
    }
}
