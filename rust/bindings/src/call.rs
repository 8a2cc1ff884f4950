//! The one way into the core: without the GIL, open to Ctrl-C, and with typed errors.

use std::cell::RefCell;
use std::panic::{AssertUnwindSafe, catch_unwind};

use ferroshap_core::Error;
use ferroshap_core::parallel::Workers;
use pyo3::import_exception;
use pyo3::prelude::*;

import_exception!(ferroshap.errors, FerroshapError);
import_exception!(ferroshap.errors, InputError);
import_exception!(ferroshap.errors, LimitError);
import_exception!(ferroshap.errors, ModelError);
import_exception!(ferroshap.errors, UnsupportedError);

fn to_python(error: Error) -> PyErr {
    let message = error.to_string();
    match error {
        Error::Damaged(_) => ModelError::new_err(message),
        Error::Unsupported(_) => UnsupportedError::new_err(message),
        Error::Input(_) => InputError::new_err(message),
        Error::Limit(_) | Error::Threads(_) => LimitError::new_err(message),
        Error::Cancelled => FerroshapError::new_err(message),
    }
}

/// Runs short work while holding the GIL.
pub fn guarded<T>(work: impl FnOnce() -> ferroshap_core::Result<T>) -> PyResult<T> {
    let outcome = catch_unwind(AssertUnwindSafe(work));
    outcome.map_err(|_| FerroshapError::new_err("ferroshap's core failed; please report this"))?.map_err(to_python)
}

/// Runs work without the GIL. An exception from a signal handler or from `progress` cancels it.
pub fn detached<T: Send>(
    py: Python,
    threads: Option<usize>,
    progress: Option<Py<PyAny>>,
    work: impl FnOnce(&Workers) -> ferroshap_core::Result<T> + Send,
) -> PyResult<T> {
    py.detach(|| {
        let interruption = RefCell::new(None);
        let watcher = |share: f64| {
            let outcome = Python::attach(|py| {
                py.check_signals()?;
                progress.as_ref().map_or(Ok(()), |progress| progress.call1(py, (share,)).map(drop))
            });
            outcome.map_err(|error| interruption.replace(Some(error))).is_ok()
        };
        let result = guarded(|| work(&Workers { threads, watcher: Some(&watcher) }));
        interruption.into_inner().map_or(result, Err)
    })
}
