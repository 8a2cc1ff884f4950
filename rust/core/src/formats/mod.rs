//! Readers for each library's models. They trust no length or index that they read.

pub mod arrays;
pub mod catboost;
mod catboost_counts;
mod document;
mod flatbuffer;
pub mod lightgbm;
pub mod xgboost;

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::Value;

use crate::Result;
use crate::ensemble::Ensemble;
use crate::error::require;

const MAX_OUTPUTS: usize = 1 << 16;

/// An ensemble, and what its file says about the rows that it takes and the output that it gives.
pub struct Model {
    pub ensemble: Ensemble,
    pub header: Header,
}

#[derive(Default, Serialize)]
pub struct Header {
    /// Empty if the model was trained without names.
    pub feature_names: Vec<String>,
    pub categorical: Vec<usize>,
    /// Training labels in the order of their codes. XGBoost keys them by column, and LightGBM by
    /// position among the category columns.
    pub labels: BTreeMap<usize, Vec<Value>>,
    /// LightGBM's numeric columns that ran from zero to a whole number, as codes do, with that number.
    pub largest_codes: BTreeMap<usize, u32>,
    pub link: Option<Link>,
    pub classes: Vec<Value>,
    /// For a linear booster, shaped (columns, outputs).
    pub coefficients: Option<Vec<f64>>,
    pub objective: String,
    /// The release of XGBoost that saved the model.
    pub version: Vec<i64>,
    /// The part of each intercept that XGBoost leaves out when it is given a margin for each row.
    pub base_score: Vec<f64>,
    /// What an old XGBoost wrapper recorded of itself, as JSON.
    pub wrapper: Option<String>,
}

/// How the additive output becomes a probability or a prediction.
#[derive(Clone, Copy, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Link {
    /// Each output is a target of its own.
    Logistic {
        scale: f64,
    },
    /// Each output is a class, with a logistic of its own.
    OneVsRest {
        scale: f64,
    },
    Softmax,
    Exp,
    Softplus,
    SignedSquare,
    /// The output is a score, whose sign is the class.
    Sign,
    Quantiles,
    /// The first expectile, and then the inverse softplus of each gap.
    Expectiles,
    /// A mean, and the logarithm of a standard deviation.
    MeanAndSpread,
}

const LOGISTIC: Link = Link::Logistic { scale: 1.0 };

/// Refuses a declared number of outputs before anything is allocated for them.
fn checked_outputs(outputs: usize) -> Result<usize> {
    require!(outputs <= MAX_OUTPUTS, Limit, "the model has {outputs} outputs; the limit is {MAX_OUTPUTS}");
    Ok(outputs.max(1))
}
