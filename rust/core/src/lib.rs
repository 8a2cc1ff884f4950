//! Shapley values of tree ensembles and of cooperative games.
//!
//! [`formats`] turns a library's bytes into an [`ensemble::Ensemble`], [`treeshap`] explains it,
//! [`walks`] explains a [`head`] over it, and [`games`] holds the parts of the black-box estimators that are too slow in Python.

pub mod ensemble;
mod error;
pub mod formats;
pub mod games;
pub mod head;
pub mod parallel;
pub mod treeshap;
pub mod vectors;
pub mod walks;

pub use error::{Error, Result};
