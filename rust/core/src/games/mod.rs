//! The inner loops of methods that treat a model as a black box.

pub mod enumerate;
pub mod mask;
pub mod sample;
