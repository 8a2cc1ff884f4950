//! Ensembles and their explainer.

use std::sync::Arc;

use ferroshap_core::ensemble::{self, Draft, Precision};
use ferroshap_core::formats::{Model, arrays::Nodes, catboost, lightgbm, xgboost};
use ferroshap_core::treeshap::{self, Request};
use ferroshap_core::vectors::{Level, levels};
use numpy::{PyArray1, PyArrayDyn, PyReadonlyArray1, PyReadonlyArray2, PyUntypedArrayMethods};
use pyo3::prelude::*;

use crate::call::{InputError, detached, guarded};
use crate::rows::{PyRows, filled, zeros};

/// An ensemble's bytes and its header.
type Pickled = (Vec<u8>, String);

#[pyclass(frozen, module = "ferroshap.core")]
pub struct Ensemble {
    pub inner: Arc<ensemble::Ensemble>,
    #[pyo3(get)]
    header: String,
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct NodeArrays<'py> {
    trees: Vec<(usize, usize)>,
    left: PyReadonlyArray1<'py, i64>,
    right: PyReadonlyArray1<'py, i64>,
    column: PyReadonlyArray1<'py, i64>,
    threshold: PyReadonlyArray1<'py, f64>,
    missing_left: PyReadonlyArray1<'py, u8>,
    cover: PyReadonlyArray1<'py, f64>,
    values: PyReadonlyArray2<'py, f64>,
    #[pyo3(default)]
    categories: Option<(PyReadonlyArray1<'py, u8>, PyReadonlyArray2<'py, u32>)>,
}

impl NodeArrays<'_> {
    fn view(&self) -> Nodes<'_> {
        Nodes {
            trees: self.trees.clone(),
            left: self.left.as_array(),
            right: self.right.as_array(),
            column: self.column.as_array(),
            threshold: self.threshold.as_array(),
            missing_left: self.missing_left.as_array(),
            cover: self.cover.as_array(),
            values: self.values.as_array(),
            categories: self.categories.as_ref().map(|(kinds, words)| (kinds.as_array(), words.as_array())),
        }
    }
}

fn loaded(py: Python, load: impl FnOnce() -> ferroshap_core::Result<Model> + Send) -> PyResult<Ensemble> {
    let Model { ensemble, header } = detached(py, None, None, |_| load())?;
    Ok(Ensemble { inner: Arc::new(ensemble), header: serde_json::to_string(&header).unwrap_or_default() })
}

#[pymethods]
impl Ensemble {
    #[staticmethod]
    #[pyo3(signature = (data, *, as_wrapper=None))]
    fn from_xgboost(py: Python, data: &[u8], as_wrapper: Option<bool>) -> PyResult<Self> {
        loaded(py, || xgboost::load(data, as_wrapper))
    }

    #[staticmethod]
    fn from_lightgbm(py: Python, data: &[u8]) -> PyResult<Self> {
        loaded(py, || lightgbm::load(data))
    }

    #[staticmethod]
    fn from_catboost(py: Python, data: &[u8]) -> PyResult<Self> {
        loaded(py, || catboost::load(data))
    }

    #[staticmethod]
    #[pyo3(signature = (batches, *, columns, base, float32))]
    fn from_arrays(batches: &Bound<PyAny>, columns: usize, base: Vec<f64>, float32: bool) -> PyResult<Self> {
        let mut draft = Draft::new(columns, if float32 { Precision::Single } else { Precision::Double }, base);
        for batch in batches.try_iter()? {
            let arrays: NodeArrays = batch?.extract()?;
            guarded(|| arrays.view().add_to(&mut draft))?;
        }
        loaded(batches.py(), || Ok(Model { ensemble: draft.finish()?, header: Default::default() }))
    }

    #[staticmethod]
    fn from_state(state: &[u8], header: String) -> PyResult<Self> {
        Ok(Self { inner: Arc::new(guarded(|| ensemble::Ensemble::from_state(state))?), header })
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<(Bound<'py, PyAny>, Pickled)> {
        let state = guarded(|| self.inner.to_state())?;
        Ok((py.get_type::<Self>().getattr("from_state")?, (state, self.header.clone())))
    }

    fn has_seen(&self, column: u32, labels: Vec<i32>) -> Vec<Option<bool>> {
        self.inner.has_seen(column, &labels)
    }

    #[getter]
    fn columns(&self) -> usize {
        self.inner.columns()
    }

    #[getter]
    fn used_columns(&self) -> Vec<u32> {
        self.inner.read_columns().iter().flat_map(|&column| self.inner.sources(column)).collect()
    }

    #[getter]
    fn base(&self) -> Vec<f64> {
        self.inner.base().to_vec()
    }

    #[getter]
    fn magnitude(&self) -> f64 {
        self.inner.magnitude()
    }

    #[getter]
    fn has_linear_leaves(&self) -> bool {
        self.inner.has_linear_leaves()
    }

    #[getter]
    fn has_combinations(&self) -> bool {
        self.inner.has_combinations()
    }

    #[pyo3(signature = (rows, *, threads=None))]
    fn predict<'py>(
        &self,
        py: Python<'py>,
        rows: PyRows,
        threads: Option<usize>,
    ) -> PyResult<Bound<'py, PyArrayDyn<f64>>> {
        let rows = rows.view()?;
        let result = zeros(py, &[rows.count(), self.inner.outputs()])?;
        filled(&result, |out| detached(py, threads, None, |workers| self.inner.predict(&rows, out, workers)))?;
        Ok(result)
    }
}

#[pyclass(frozen, module = "ferroshap.core")]
pub struct TreeExplainer {
    inner: treeshap::TreeExplainer,
    threads: Option<usize>,
}

type Explained<'py> = (Bound<'py, PyArrayDyn<f64>>, Bound<'py, PyArray1<f64>>);

#[pymethods]
impl TreeExplainer {
    #[new]
    #[pyo3(signature = (ensemble, background=None, *, weights=None, players=None, threads=None, level=None))]
    fn new(
        ensemble: &Bound<Ensemble>,
        background: Option<PyRows>,
        weights: Option<PyReadonlyArray1<f64>>,
        players: Option<(Vec<u32>, usize)>,
        threads: Option<usize>,
        level: Option<&str>,
    ) -> PyResult<Self> {
        let (py, ensemble) = (ensemble.py(), Arc::clone(&ensemble.get().inner));
        let level = level_named(level)?;
        let (player_of, count) =
            players.unwrap_or_else(|| ((0..ensemble.columns() as u32).collect(), ensemble.columns()));
        let rows = background.as_ref().map(PyRows::view).transpose()?;
        let weights = weights
            .map_or_else(|| vec![1.0; rows.map_or(0, |rows| rows.count())], |weights| weights.as_array().to_vec());
        let inner = detached(py, threads, None, |workers| {
            treeshap::TreeExplainer::new(
                ensemble,
                (&player_of, count),
                rows.map(|rows| (rows, &weights[..])),
                level,
                workers,
            )
        })?;
        Ok(Self { inner, threads })
    }

    #[getter]
    fn shares_combinations(&self) -> bool {
        self.inner.shares_combinations()
    }

    #[pyo3(signature = (rows, *, pairs_of=None, out=None, progress=None))]
    fn explain<'py>(
        &self,
        py: Python<'py>,
        rows: PyRows,
        pairs_of: Option<Vec<u32>>,
        out: Option<Bound<'py, PyArrayDyn<f64>>>,
        progress: Option<Py<PyAny>>,
    ) -> PyResult<Explained<'py>> {
        let (rows, request) = (rows.view()?, pairs_of.map_or(Request::Values, Request::Interactions));
        let shape = [vec![rows.count()], self.inner.row_shape(&request)].concat();
        let values = out.map_or_else(|| zeros(py, &shape), Ok)?;
        if values.shape() != shape {
            return Err(InputError::new_err(format!("out must have the shape {shape:?}")));
        }
        let base = filled(&values, |out| {
            detached(py, self.threads, progress, |workers| self.inner.explain(&rows, &request, out, workers))
        })?;
        Ok((values, PyArray1::from_vec(py, base)))
    }
}

/// The best level, unless one is named.
pub fn level_named(wanted: Option<&str>) -> PyResult<Level> {
    let found = levels().into_iter().find(|(name, _)| wanted.is_none_or(|wanted| wanted == *name));
    let lacking =
        || InputError::new_err(format!("this processor lacks the vector level {:?}", wanted.unwrap_or_default()));
    found.map(|(_, level)| level).ok_or_else(lacking)
}

#[pyfunction]
pub fn hash_labels(labels: Vec<String>) -> Vec<i32> {
    labels.iter().map(|label| catboost::hash_label(label.as_bytes())).collect()
}
