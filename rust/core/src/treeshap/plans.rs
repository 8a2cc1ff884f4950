//! The plans that an explainer keeps, so that calls of mixed sizes need not plan again.

use std::sync::{Arc, Mutex};

use super::layout::Request;
use super::wave::Wave;

/// By the planner's cautious estimate. The plans that were used longest ago go first.
const KEPT_BYTES: f64 = 512e6;
/// A larger plan is kept only once it has been needed twice, so that a single call holds one wave at a time.
const KEPT_AT_ONCE_BYTES: f64 = 64e6;
const MOST_PLANS: usize = 32;

/// What was asked for, and about how many rows.
pub type Key = (Request, usize);

struct Plan {
    key: Key,
    waves: Option<Arc<[Wave]>>,
    bytes: f64,
}

/// The latest comes last. Nothing waits for the lock, which a fork may have copied while it was held.
#[derive(Default)]
pub struct Plans(Mutex<Vec<Plan>>);

impl Plans {
    pub fn find(&self, key: &Key) -> Option<Arc<[Wave]>> {
        let mut plans = self.0.try_lock().ok()?;
        let at = plans.iter().position(|plan| plan.key == *key)?;
        plans[at..].rotate_left(1);
        plans.last()?.waves.clone()
    }

    pub fn would_keep(&self, key: &Key, bytes: f64) -> bool {
        let was_needed = || self.0.try_lock().is_ok_and(|plans| plans.iter().any(|plan| plan.key == *key));
        bytes <= KEPT_AT_ONCE_BYTES || (bytes <= KEPT_BYTES && was_needed())
    }

    /// Without waves, this only records that the plan was needed.
    pub fn keep(&self, key: Key, waves: Vec<Wave>, bytes: f64) {
        let Ok(mut plans) = self.0.try_lock() else { return };
        plans.retain(|plan| plan.key != key);
        let (waves, bytes) = if waves.is_empty() { (None, 0.0) } else { (Some(waves.into()), bytes) };
        plans.push(Plan { key, waves, bytes });
        while plans.len() > MOST_PLANS || plans.iter().map(|plan| plan.bytes).sum::<f64>() > KEPT_BYTES {
            plans.remove(0);
        }
    }
}
