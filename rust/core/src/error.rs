//! Everything that can go wrong in the core.

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the model is damaged or incomplete: {0}")]
    Damaged(String),
    #[error("{0} is not supported")]
    Unsupported(String),
    #[error("{0}")]
    Input(String),
    #[error("{0}")]
    Limit(String),
    #[error("worker threads could not start ({0}); pass a smaller n_jobs")]
    Threads(#[from] rayon::ThreadPoolBuildError),
    #[error("the work was cancelled")]
    Cancelled,
}

pub type Result<T> = std::result::Result<T, Error>;

/// Returns the given kind of error, with a formatted message, unless the condition holds.
macro_rules! require {
    ($condition:expr, $kind:ident, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::Error::$kind(format!($($message)+)));
        }
    };
}
pub(crate) use require;

pub(crate) fn damaged(cause: impl Into<String>) -> Error {
    Error::Damaged(cause.into())
}

/// `items[index]`, where the index comes from a model file.
pub(crate) fn item<T: Copy>(items: &[T], index: usize, what: &str) -> Result<T> {
    let missing = || damaged(format!("{what} has no entry {index}"));
    items.get(index).copied().ok_or_else(missing)
}
