//! The Python module `ferroshap.core`. It only converts; `core.pyi` documents it.

mod call;
mod games;
mod head;
mod rows;
mod trees;
mod walks;

use pyo3::prelude::*;

/// Planning makes many small allocations, for which the system's allocator is slow.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[pymodule(name = "core")]
mod core_module {
    #[pymodule_export]
    use super::games::{Sampler, enumerate_game, fill_masked};
    #[pymodule_export]
    use super::head::Head;
    #[pymodule_export]
    use super::trees::{Ensemble, TreeExplainer, hash_labels};
    #[pymodule_export]
    use super::walks::Walker;
    #[pymodule_export]
    use super::{available_threads, vector_levels};

    #[pymodule_export]
    #[expect(non_upper_case_globals)]
    const __version__: &str = env!("CARGO_PKG_VERSION");
}

#[pyfunction]
fn vector_levels() -> Vec<&'static str> {
    ferroshap_core::vectors::levels().into_iter().map(|(name, _)| name).collect()
}

#[pyfunction]
fn available_threads() -> usize {
    ferroshap_core::parallel::available_threads()
}
