//! What each controller should do next.
//!
//! ```text
//! (what was observed, checked answers, now) ──► Plan { status, effects, wake_at }
//! ```
//!
//! Nothing here does I/O or reads a clock, so a test of a rule needs no cluster. The operator crate
//! observes, and the runtime's executor carries out each [`Effect`].

// One module for each controller, and one for swapping policies.
pub mod driver;
pub mod migration;
pub mod policy;
pub mod rollout;
pub mod rollup;
pub mod standby;
pub mod uninstall;

// What they share.
pub mod accounts;
mod cause;
pub mod conditions;
pub mod config_map;
pub mod duration;
pub mod effect;
mod field_set;
pub mod fingerprint;
pub mod hash;
pub mod health;
pub mod inventory;
mod jobs;
pub mod json;
pub mod metadata;
pub mod object;
mod pod_spec;
pub mod selection;
pub mod summary;
pub mod time;

use trimtab_decision::Timestamp;

pub use self::{
    cause::{Cause, fault_reason},
    effect::Effect,
};

/// What one pass over an object should do.
#[derive(Clone, Debug, PartialEq)]
pub struct Plan<S> {
    /// The status that the object should have.
    pub status: S,
    /// The writes to make, in order.
    pub effects: Vec<Effect>,
    /// When to plan again even if nothing changes.
    pub wake_at: Option<Timestamp>,
}

impl<S> Plan<S> {
    /// A plan that only reports.
    pub fn new(status: S) -> Self {
        Self { status, effects: Vec::new(), wake_at: None }
    }

    /// Makes sure that the next pass is no later than `time`, if there is one.
    pub fn wake_by(&mut self, time: Option<Timestamp>) {
        self.wake_at = time::earliest(self.wake_at, time);
    }
}
