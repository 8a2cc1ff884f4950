//! Enumeration, sampling and masking.

use ferroshap_core::games::mask::{Draws, Source};
use ferroshap_core::games::{enumerate, sample};
use numpy::{Element, PyArray1, PyArray2, PyReadonlyArray1, PyReadonlyArray2, prelude::*};
use pyo3::prelude::*;

use crate::call::{InputError, detached, guarded};

#[pyfunction]
#[pyo3(signature = (worth, *, pairs=false, threads=None))]
pub fn enumerate_game<'py>(
    worth: PyReadonlyArray1<'py, f64>,
    pairs: bool,
    threads: Option<usize>,
) -> PyResult<Bound<'py, PyArray1<f64>>> {
    let (py, worth) = (worth.py(), worth.as_slice()?);
    let solve = if pairs { enumerate::interaction_values } else { enumerate::shapley_values };
    Ok(PyArray1::from_vec(py, detached(py, threads, None, |workers| solve(worth, workers))?))
}

#[pyclass(module = "ferroshap.core")]
pub struct Sampler(sample::Sampler);

#[pymethods]
impl Sampler {
    #[new]
    fn new(key: Vec<u64>) -> Self {
        Self(sample::Sampler::new(&key))
    }

    fn uniform<'py>(&mut self, py: Python<'py>, count: usize) -> Bound<'py, PyArray1<f64>> {
        PyArray1::from_iter(py, (0..count).map(|_| self.0.uniform()))
    }

    fn permutations<'py>(
        &mut self,
        py: Python<'py>,
        count: usize,
        length: usize,
    ) -> PyResult<Bound<'py, PyArray2<u32>>> {
        let orders: Bound<PyArray2<u32>> =
            py.import("numpy")?.call_method1("empty", ((count, length), "uint32"))?.cast_into()?;
        orders.readwrite().as_slice_mut()?.chunks_exact_mut(length.max(1)).for_each(|order| self.0.permutation(order));
        Ok(orders)
    }

    fn coalitions<'py>(
        &mut self,
        py: Python<'py>,
        players: usize,
        counts: Vec<usize>,
    ) -> PyResult<Bound<'py, PyArray2<bool>>> {
        let flags = guarded(|| self.0.coalitions(players, &counts))?;
        PyArray1::from_vec(py, flags).reshape([counts.iter().sum(), players])
    }
}

type PyDraws<'py> = (PyReadonlyArray2<'py, bool>, PyReadonlyArray2<'py, u32>, PyReadonlyArray1<'py, u32>);
type PySource<'py> = (Bound<'py, PyAny>, Bound<'py, PyAny>, PyReadonlyArray1<'py, u32>);

#[pyfunction]
pub fn fill_masked(draws: PyDraws, source: PySource, out: &Bound<PyAny>) -> PyResult<()> {
    let draws = Draws { design: draws.0.as_array(), places: draws.1.as_array(), backgrounds: draws.2.as_slice()? };
    let fillers = [fill::<u64>, fill::<u32>, fill::<u16>, fill::<u8>];
    let filled = fillers.iter().find_map(|fill| fill(&draws, &source, out).transpose());
    filled.unwrap_or_else(|| Err(InputError::new_err("out must be a 2-D array of unsigned integers")))
}

/// `None` if the output's cells are of another type.
fn fill<T: Element + Copy>(draws: &Draws, source: &PySource, out: &Bound<PyAny>) -> PyResult<Option<()>> {
    let Ok(out) = out.cast::<PyArray2<T>>() else { return Ok(None) };
    let (row, background): (PyReadonlyArray1<T>, PyReadonlyArray2<T>) = (source.0.extract()?, source.1.extract()?);
    let source = Source { row: row.as_slice()?, background: background.as_array(), player_of: source.2.as_slice()? };
    let mut out = out.try_readwrite()?;
    guarded(|| draws.fill(&source, out.as_array_mut())).map(Some)
}
