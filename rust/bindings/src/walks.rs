//! Values of a head over trees and linear terms.

use std::sync::{Arc, OnceLock};

use ferroshap_core::Error;
use ferroshap_core::parallel::Workers;
use ferroshap_core::walks::{self, Background, Call, Foreign, Part, Sample, Top};
use numpy::{PyArray2, PyReadonlyArray1, PyReadonlyArray2, PyReadonlyArray3, PyReadwriteArray2, PyReadwriteArray3};
use pyo3::prelude::*;

use crate::call::{detached, guarded};
use crate::head::Head;
use crate::rows::PyRows;
use crate::trees::{Ensemble, level_named};

/// An ensemble, the player of each of its columns, its first margin, and the background as it reads it.
type PyPart<'py> = (Bound<'py, Ensemble>, Vec<u32>, usize, PyRows<'py>);
/// Weights, margins and linear terms.
type PyBackground<'py> = (PyReadonlyArray1<'py, f64>, PyReadonlyArray2<'py, f64>, Option<PyReadonlyArray3<'py, f64>>);

#[derive(FromPyObject)]
struct PyCall<'py>(
    Vec<PyRows<'py>>,
    Option<PyReadonlyArray3<'py, f64>>,
    PyReadonlyArray2<'py, f64>,
    PyReadonlyArray2<'py, f64>,
);

impl PyCall<'_> {
    fn view(&self) -> PyResult<Call<'_>> {
        let Self(rows, terms, offsets, targets) = self;
        Ok(Call {
            rows: rows.iter().map(PyRows::view).collect::<PyResult<_>>()?,
            terms: terms.as_ref().map(|terms| terms.as_array()),
            offsets: offsets.as_array(),
            targets: targets.as_array(),
        })
    }
}

#[pyclass(frozen, module = "ferroshap.core")]
pub struct Walker {
    inner: walks::Walker,
    threads: Option<usize>,
}

#[pymethods]
impl Walker {
    #[new]
    #[pyo3(signature = (parts, players, background, *, threads=None, level=None))]
    fn new(
        parts: Vec<PyPart>,
        players: usize,
        background: PyBackground,
        threads: Option<usize>,
        level: Option<&str>,
    ) -> PyResult<Self> {
        let mut own = Vec::new();
        for (ensemble, player_of_column, first_margin, rows) in &parts {
            let ensemble = Arc::clone(&ensemble.get().inner);
            own.push(Part { ensemble, player_of_column, first_margin: *first_margin, background: rows.view()? });
        }
        let (weights, margins, terms) = &background;
        let terms = terms.as_ref().map(|terms| terms.as_array());
        let background = Background { weights: weights.as_slice()?, margins: margins.as_array(), terms };
        let level = level_named(level)?;
        Ok(Self { inner: guarded(|| walks::Walker::new(own, players, background, level))?, threads })
    }

    #[pyo3(signature = (rows, head, sample, out, *, progress=None))]
    fn sample(
        &self,
        rows: PyCall,
        head: &Bound<PyAny>,
        sample: (u64, u64, u64, PyReadonlyArray3<f64>),
        mut out: (PyReadwriteArray3<f64>, PyReadwriteArray3<f64>, PyReadwriteArray2<f64>),
        progress: Option<Py<PyAny>>,
    ) -> PyResult<()> {
        let (call, sample) =
            (rows.view()?, Sample { seed: sample.0, rounds: sample.1..sample.2, exact: sample.3.as_array() });
        let out = (out.0.as_array_mut(), out.1.as_array_mut(), out.2.as_array_mut());
        self.run(head, out.2.ncols(), progress, |top, workers| self.inner.sample(&call, &sample, top, out, workers))
    }

    #[pyo3(signature = (rows, head, out, *, pairs=false, progress=None))]
    fn enumerate(
        &self,
        rows: PyCall,
        head: &Bound<PyAny>,
        mut out: (PyReadwriteArray3<f64>, PyReadwriteArray2<f64>),
        pairs: bool,
        progress: Option<Py<PyAny>>,
    ) -> PyResult<()> {
        let (call, out) = (rows.view()?, (out.0.as_array_mut(), out.1.as_array_mut()));
        self.run(head, out.1.ncols(), progress, |top, workers| self.inner.enumerate(&call, pairs, top, out, workers))
    }
}

impl Walker {
    /// `head` is a `Head`, or a Python function whose exception passes through.
    fn run(
        &self,
        head: &Bound<PyAny>,
        outputs: usize,
        progress: Option<Py<PyAny>>,
        work: impl FnOnce(Top, &Workers) -> ferroshap_core::Result<()> + Send,
    ) -> PyResult<()> {
        let py = head.py();
        if let Ok(head) = head.cast::<Head>().map(Bound::get) {
            return detached(py, self.threads, progress, |workers| work(Top::Native(&head.0), workers));
        }
        let (function, failure) = (head.clone().unbind(), OnceLock::new());
        let call = |margins, targets| {
            let outcome = Python::attach(|py| -> PyResult<_> {
                let arguments = (PyArray2::from_owned_array(py, margins), PyArray2::from_owned_array(py, targets));
                let found: PyReadonlyArray2<f64> = function.bind(py).call1(arguments)?.extract()?;
                Ok(found.as_array().to_owned())
            });
            outcome.map_err(|error| {
                failure.get_or_init(|| error);
                Error::Cancelled
            })
        };
        let result = detached(py, self.threads, progress, |workers| {
            work(Top::Foreign(&Foreign { outputs, call: &call }), workers)
        });
        failure.into_inner().map_or(result, Err)
    }
}
