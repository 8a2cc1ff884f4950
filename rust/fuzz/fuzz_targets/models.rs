//! Feeds bytes to the parser that their start names, and explains whatever it accepts.
#![no_main]

use std::sync::Arc;

use ferroshap_core::ensemble::Rows;
use ferroshap_core::formats::{catboost, lightgbm, xgboost};
use ferroshap_core::parallel::Workers;
use ferroshap_core::treeshap::{Request, TreeExplainer};
use ferroshap_core::vectors::Level;
use ndarray::Array2;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let loaded = match bytes.first() {
        Some(b'C') => catboost::load(bytes),
        Some(b't') => lightgbm::load(bytes),
        _ => xgboost::load(bytes, Some(true)),
    };
    let Ok(model) = loaded else { return };
    let (columns, outputs) = (model.ensemble.columns(), model.ensemble.outputs());
    if columns * outputs > 10_000 {
        return;
    }
    let cells = Array2::from_shape_fn((3, columns), |(row, column)| [0.0, 1.5, -2.0, f64::NAN][(row + column) % 4]);
    let (rows, ensemble, workers) = (Rows::Double(cells.view()), Arc::new(model.ensemble), Workers::default());
    ensemble.predict(&rows, &mut vec![0.0; 3 * outputs], &workers).unwrap();
    let players: Vec<u32> = (0..columns as u32).collect();
    for background in [None, Some((rows, &[1.0; 3][..]))] {
        if let Ok(explainer) =
            TreeExplainer::new(ensemble.clone(), (&players, columns), background, Level::new(), &workers)
        {
            explainer.explain(&rows, &Request::Values, &mut vec![0.0; 3 * columns * outputs], &workers).unwrap();
        }
    }
});
